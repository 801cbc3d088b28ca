"""The hour and the weekday as features, without entities."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from skewline.aggregates.time_aggregates import add_time_aggregates
from skewline.archive.block_reader import read_events
from skewline.messages.aggregates import decode_record
from skewline.messages.archive import ArchiveBlock
from skewline.messages.stored_event import StoredEvent
from skewline.model.drift_signal import count_high_margins
from skewline.settings.aggregates import EntitySettings
from skewline.settings.learning import LearningSettings
from tests.support.in_process_cli import invoke_cli
from tests.support.pipeline import PipelineHarness

HOUR, DAY = 3600, 86_400


class ArchiveSettings(LearningSettings):
    uses_archive = property(lambda _: True)


def generate_events(count, seed=0, hours=(6, 24), pattern="%Y-%m-%dT%H:%M:%SZ"):
    """The times are in the week before the harness's clock."""
    rng = np.random.default_rng(seed)
    times = DAY * rng.integers(3, 10, count) + HOUR * rng.uniform(*hours, count)
    return [
        {
            "id": f"e{seed}-{index}",
            "at": datetime.fromtimestamp(time, UTC).strftime(pattern),
            "amount": round(rng.lognormal(3), 2),
        }
        for index, time in enumerate(times.tolist())
    ]


def start_pipeline(events, **settings):
    return PipelineHarness(**{"time": "at"} | settings).score_first_events(events)


def test_replay_learns_that_fraud_is_at_night(tmp_path):
    rng = np.random.default_rng(0)
    is_fraud = rng.random(2500) < 0.04
    hours = np.where(is_fraud, rng.uniform(1, 4, 2500), rng.uniform(7, 23, 2500))
    times = 1.7e9 // DAY * DAY + DAY * (np.arange(2500) // 250) + HOUR * hours
    columns = {"at": times, "amount": rng.lognormal(3, size=2500), "fraud": is_fraud}
    pl.DataFrame(columns).write_csv(tmp_path / "in.csv")
    options = ["--budget", "10%", "--window", "250", "--label-delay", "100", "--freeze-at", "60%"]
    summary = invoke_cli(
        "replay", tmp_path / "in.csv", "--label", "fraud", "--time", "at", *options
    )
    assert float(summary.split("Frozen model")[1].split()[0]) > 0.9
    assert "left out (timestamp): at" in summary


def test_imported_frauds_get_the_hour_of_their_time_field():
    pipeline = start_pipeline(generate_events(1000))
    frauds = generate_events(40, 1, hours=(1, 4))
    pipeline.step_trainer([{"id": event["id"], "label": True, "event": event} for event in frauds])
    pipeline.score_events(generate_events(20, 2, hours=(1, 4)) + generate_events(20, 3, (9, 20)))
    scores = [message["score"] for message in pipeline.read_messages("scores", -40)]
    assert min(scores[:20]) > max(scores[20:])
    assert not pipeline.read_records("changelog")


def test_stored_event_without_a_time_field_gets_no_hour_from_its_import_time():
    scored_event = StoredEvent.from_values(b'{"at": 3600}', {"hour(time)": 5.0})
    events = [StoredEvent(b'{"at": 3600}'), StoredEvent(b"{}", time=3600.0), scored_event]
    results = add_time_aggregates(events, EntitySettings(time="at"))
    assert results[0].decode_aggregates() == {"hour(time)": 1, "weekday(time)": 3}
    assert results[1:] == events[1:]


def test_queries_and_the_archive_carry_the_hour_as_scored():
    events = [event | {"at": [1970, 1, 5, 6, 30]} for event in generate_events(200)]
    pipeline = start_pipeline(events, settings_class=ArchiveSettings, budget="20%")
    pipeline.step_trainer()
    expected = {"hour(time)": 6.5, "weekday(time)": 0}
    assert pipeline.read_messages("queries")[0]["aggregates"] == expected
    [archived] = read_events(
        decode_record(pipeline.read_records("archive")[0][1], ArchiveBlock), [0]
    )
    assert archived.event.decode_aggregates() == expected
    assert "at" not in json.loads(archived.event.json)


@pytest.mark.parametrize("settings", [{"time": None}, {"redact": ["at"]}])
def test_no_hour_is_computed_without_time_or_from_a_redacted_one(settings):
    pipeline = start_pipeline(generate_events(100), **settings)
    assert not pipeline.model.layout.aggregates
    assert pipeline.trainer.state.uniform_sample.list_events()[0].event.is_plain


@pytest.mark.parametrize(
    ("pattern", "time_format"),
    [("%H:%M:%S %b %d, %Y UTC", "%H:%M:%S %b %d, %Y %Z"), ("%m/%d/%Y %H:%M", "%m/%d/%Y %H:%M")],
)
def test_warning_names_the_pattern_that_removes_it(pattern, time_format):
    events = generate_events(600, pattern=pattern)
    assert start_pipeline(events).has_logged(f"--time-format '{time_format}'")
    assert not start_pipeline(events, time_format=time_format).has_logged("(--time)")


def test_warning_names_the_pattern_of_digits_that_are_also_a_number_since_1970():
    events = [
        event | {"at": f"26013109{index // 60:02}{index % 60:02}"}
        for index, event in enumerate(generate_events(600))
    ]
    assert start_pipeline(events).has_logged("--time-format '%y%m%d%H%M%S'")
    assert not start_pipeline(events, time_format="milliseconds").has_logged("%y%m%d")


def test_warning_names_the_unit_of_a_count_of_hours():
    events = [event | {"step": 1, "seconds": 1} for event in generate_events(600)]
    assert start_pipeline(events, time="step").has_logged("--time-format hours")
    assert not start_pipeline(events, time="seconds").has_logged("--time-format")


def test_later_hours_are_not_flagged_after_an_import_into_a_stream_of_minutes():
    def set_time(events, time):
        return [event | {"at": time + index / 100} for index, event in enumerate(events)]

    pipeline = start_pipeline(set_time(generate_events(1000), 11 * DAY))
    frauds = [event | {"amount": 5 * event["amount"]} for event in generate_events(100, 1, (0, 24))]
    pipeline.step_trainer([{"id": event["id"], "label": True, "event": event} for event in frauds])
    flagged_counts = []
    for time in (11 * DAY + 10, 13 * DAY + 6 * HOUR):
        pipeline.now = max(pipeline.now, time)
        pipeline.score_events(set_time(generate_events(300, 2), time))
        flagged_counts.append(sum(m["flagged"] for m in pipeline.read_messages("scores", -300)))
    assert pipeline.model.stage == "trained"
    assert 0 < flagged_counts[1] < 1.5 * flagged_counts[0]


def test_new_weekday_does_not_move_the_drift_signal():
    pipeline = start_pipeline(generate_events(1000))
    frauds = generate_events(40, 1, hours=(1, 4))
    pipeline.step_trainer([{"id": event["id"], "label": True, "event": event} for event in frauds])
    model, counts = pipeline.trainer.model_registry.serving_model, set()
    for time in (2 * HOUR, 3 * DAY + 15 * HOUR):
        events = [
            StoredEvent(json.dumps(e | {"at": time}).encode()) for e in generate_events(200, 2)
        ]
        features = model.decoder.decode_features(add_time_aggregates(events, pipeline.settings))
        counts.add(count_high_margins(model, features, model.predict_margins(features)))
    assert len(counts) == 1


def test_replay_warns_if_a_rate_budget_depends_on_a_doubtful_unit(tmp_path):
    columns = {"t": range(1, 41), "amount": range(40), "fraud": [0, 1] * 20}
    pl.DataFrame(columns).write_csv(tmp_path / "in.csv")
    arguments = [
        "replay",
        tmp_path / "in.csv",
        "--label",
        "fraud",
        "--time",
        "t",
        "--budget",
        "5/h",
    ]
    assert "--time-format hours" in invoke_cli(*arguments)
    assert "--time-format" not in invoke_cli(*arguments, "--time-format", "seconds")
