"""`skewline score` and `load_model` give the scores of a scorer."""

import csv
import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import skewline
from skewline.settings.filters import Condition
from skewline.settings.tiers import Tier
from tests.support.decisions import TIERS, build_linear_record, generate_features
from tests.support.in_process_cli import invoke_cli
from tests.support.models import (
    SETTINGS,
    START_TIME,
    build_record,
    generate_events,
    write_model_file,
)
from tests.support.pipeline import PipelineHarness

EVENTS = generate_events(60)
FLAT_FRAME = pd.json_normalize(EVENTS)


@pytest.fixture(scope="module")
def stream_messages():
    pipeline = PipelineHarness(**SETTINGS)
    pipeline.now = START_TIME + 10**6
    pipeline.write_record("models", b"7", build_record().encode())
    pipeline.score_events(EVENTS)
    return pipeline.read_messages("scores")


@pytest.fixture
def expected_scores(stream_messages):
    return pytest.approx([message["score"] for message in stream_messages], rel=1e-5)


def run_score(tmp_path, frame, *options, expected_exit_code=0, **model_options):
    """Return the command's output and the rows that it wrote."""
    frame.to_csv(input_path := tmp_path / "rows.csv", index=False)
    model_path, scores_path = write_model_file(tmp_path, **model_options), tmp_path / "scores.csv"
    arguments = [input_path, "--model-file", model_path, "--scores", scores_path, *options]
    output = invoke_cli("score", *arguments, expected_exit_code=expected_exit_code)
    assert scores_path.exists() == (expected_exit_code == 0)
    lines = scores_path.read_text().splitlines() if scores_path.exists() else []
    return output, list(csv.DictReader(lines))


def test_flat_file_out_of_time_order_gets_the_scores_of_the_nested_stream(
    tmp_path, expected_scores, stream_messages
):
    output, rows = run_score(tmp_path, FLAT_FRAME[::-1].rename(columns=str.upper))
    assert [int(row["row"]) for row in rows] == list(range(60))
    assert [float(row["score"]) for row in rows[::-1]] == expected_scores
    assert [(row["id"], row["flagged"] == "true") for row in rows[::-1]] == [
        (message["id"], message["flagged"]) for message in stream_messages
    ]
    assert output == "Scored 60 rows with model 7: 6 flagged.\n"


@pytest.mark.parametrize(
    "events",
    [EVENTS, list(map(json.dumps, EVENTS)), FLAT_FRAME, pl.DataFrame(EVENTS)],
    ids=["dicts", "texts", "pandas", "polars"],
)
def test_library_gives_the_scores_and_reasons_of_the_stream(
    tmp_path, events, expected_scores, stream_messages
):
    model = skewline.load_model(write_model_file(tmp_path))
    assert model.score(events).tolist() == expected_scores
    reasons = [message.get("reasons") for message in model.decide(events)]
    assert reasons == [message.get("reasons") for message in stream_messages]
    assert (reasons[0][0]["field"], reasons[0][0]["value"]) == ("buyer.country", "XX")


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_amounts_as_text_in_a_frame_are_read_as_in_a_file(tmp_path, frame_class):
    model = skewline.load_model(write_model_file(tmp_path, build_record({"id": "id"})))
    scores = [
        model.score(frame_class({"amount": amounts, "buyer.country": ["FR"] * 3})).tolist()
        for amounts in (["1 234,50 PLN", None, "7,25 PLN"], [1234.5, None, 7.25])
    ]
    assert scores[0] == scores[1]


def test_amounts_as_text_in_dicts_are_read_as_in_a_file(tmp_path):
    model = skewline.load_model(write_model_file(tmp_path, build_record({"id": "id"})))
    text_events, number_events = (
        [{"amount": amount, "buyer.country": "FR"} for amount in amounts]
        for amounts in (["$1,234.50", np.nan, "", "$7.25"], [1234.5, None, None, 7.25])
    )
    assert model.score(text_events).tolist() == model.score(number_events).tolist()
    assert model.score(text_events[0]) == model.score(number_events[0])
    assert text_events[0]["amount"] == "$1,234.50"


def test_tiers_keep_their_shares_of_a_file_whose_scores_exceed_the_sample(tmp_path):
    model = skewline.load_model(write_model_file(tmp_path, build_linear_record(), tiers=TIERS))
    frame = pl.DataFrame(generate_features(30_000) + 0.5, list("abc"))
    decision_counts = Counter(message["decision"] for message in model.decide(frame)[2000:])
    assert 7 <= decision_counts["block"] <= 21
    assert 100 <= decision_counts["block"] + decision_counts["review"] <= 180


def test_short_list_gets_the_decisions_of_its_rows_alone(tmp_path):
    model = skewline.load_model(write_model_file(tmp_path, build_linear_record(), tiers=TIERS))
    fraud = {"a": 9, "b": 0, "c": 0}
    assert {message["decision"] for message in model.decide([fraud] * 20)} == {"block"}


def test_library_takes_a_path_one_dict_or_nothing(tmp_path, expected_scores):
    model = skewline.load_model(str(write_model_file(tmp_path)))
    pl.DataFrame(EVENTS).write_parquet(path := tmp_path / "rows.parquet")
    assert (scores := model.score(path)).tolist() == expected_scores
    assert model.score(EVENTS[0]) == pytest.approx(scores[0])
    assert model.decide(EVENTS[0]).keys() == {"id", "score", "flagged", "stage", "model", "reasons"}
    assert model.decide([]) == []


def test_tiers_and_conditions_come_from_the_file_unless_they_are_given(tmp_path):
    options = {"tiers": [Tier("block", 0.01)], "where": [Condition.parse("buyer.country!=DE")]}
    output, rows = run_score(tmp_path, FLAT_FRAME, **options)
    assert [row["decision"] for row in rows] == ["" if i % 11 else "block" for i in range(60)]
    assert [not row["score"] for row in rows] == [i % 11 > 6 for i in range(60)]
    assert [row["id"] for row in rows] == [event["id"] for event in EVENTS]
    assert "20 rows have an empty score" in output
    _, rows = run_score(tmp_path, FLAT_FRAME, "--tier", "review=99%", "--where", "id!=x", **options)
    assert {row["decision"] for row in rows} == {"review"}
    assert np.isnan(skewline.load_model(tmp_path / "model.json").score(EVENTS)).sum() == 20
    assert not np.isnan(skewline.load_model(tmp_path / "model.json", where=[]).score(EVENTS)).any()


@pytest.mark.parametrize("column", ["buyer.country", "device", "amount"])
def test_missing_column_is_named(tmp_path, column):
    frame = FLAT_FRAME.drop(columns=column)
    assert f"value of {column}," in run_score(tmp_path, frame, expected_exit_code=1)[0]
    assert len(run_score(tmp_path, frame, "--allow-missing-fields")[1]) == 60
    with pytest.warns(UserWarning, match=column):
        skewline.load_model(tmp_path / "model.json").score(frame)


def test_category_in_another_spelling_is_named(tmp_path):
    frame = FLAT_FRAME.assign(**{"buyer.country": FLAT_FRAME["buyer.country"].str.lower()})
    output, _ = run_score(tmp_path, frame)
    assert "100% of the rows have a buyer.country that the model does not know" in output


def test_summary_says_how_much_weight_rests_on_labels_that_a_file_lacks(tmp_path):
    names = [field.name for field in build_record().layout.inputs]
    weights = [{"amount": 0.7, "fraud_count(card)": 0.3}.get(name, 0) for name in names]
    record = build_record(statistics={"quality": None, "field_weights": weights})
    assert "earlier frauds have 30%" in run_score(tmp_path, FLAT_FRAME, record=record)[0]
    with pytest.warns(UserWarning, match="earlier frauds have 30%"):
        skewline.load_model(tmp_path / "model.json").score(EVENTS)


def test_model_without_aggregates_needs_no_time_or_id(tmp_path):
    frame = FLAT_FRAME[["amount", "buyer.country"]]
    _, rows = run_score(tmp_path, frame, record=build_record({"id": "id"}))
    assert [row["id"] for row in rows[:2]] == ["rows:0:0", "rows:0:1"]
    assert [row["flagged"] for row in rows[:2]] == ["true", "false"]


def test_header_is_found_by_the_fields_of_the_model(tmp_path):
    model = skewline.load_model(write_model_file(tmp_path, build_record({"id": "id"})))
    (path := tmp_path / "rows.csv").write_text(f"March,export\n{FLAT_FRAME.to_csv()}")
    assert model.score(path).tolist() == pytest.approx(model.score(EVENTS).tolist())


def test_model_fitted_on_record_timestamps_needs_a_time_column(tmp_path, expected_scores):
    record = build_record(SETTINGS | {"time": None})
    assert "set --time" in run_score(tmp_path, FLAT_FRAME, record=record, expected_exit_code=1)[0]
    _, rows = run_score(tmp_path, FLAT_FRAME, "--time", "time", record=record)
    assert [float(row["score"]) for row in rows] == expected_scores


def test_invalid_line_gets_an_empty_score_and_the_others_are_scored(tmp_path):
    model_path = write_model_file(tmp_path, build_record({"id": "id"}))
    lines = [json.dumps({"id": "=1+1", "Amount": 5, "buyer.country": "XX"}), "{oops"]
    (path := tmp_path / "rows.jsonl").write_text("\n".join([*lines, json.dumps(EVENTS[1])]))
    scores_path = tmp_path / "scores.csv"
    output = invoke_cli("score", path, "--model-file", model_path, "--scores", scores_path)
    rows = list(csv.DictReader(scores_path.read_text().splitlines()))
    assert [(row["id"], bool(row["score"]), row["flagged"]) for row in rows] == [
        ("'=1+1", True, "true"),
        ("rows:0:1", False, "false"),
        (EVENTS[1]["id"], True, "false"),
    ]
    assert "row 1: the value is not JSON" in output
    arguments = ["score", path, "--model-file", model_path, "--scores", model_path]
    assert "must differ" in invoke_cli(*arguments, expected_exit_code=1)
