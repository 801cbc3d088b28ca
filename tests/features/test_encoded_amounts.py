"""Amounts whose currency is only in their text, and Debezium decimals without a schema."""

import base64
import json

import numpy as np
import polars as pl
import pytest

from skewline.aggregates.event_reader import EventColumnReader
from skewline.model.aggregate_descriptions import find_amount_unit
from skewline.settings.aggregates import EntitySettings
from tests.admin.backfill_support import Deployment, write_csv
from tests.aggregates.test_currencies import FLAGS, generate_payments, read_amounts
from tests.archive.test_join import report_frauds, start_pipeline
from tests.features.field_helpers import build_layout, decode_events, get_field, get_kinds
from tests.support.in_process_cli import invoke_cli
from tests.support.pipeline import encode_values

SETTINGS = {"id": "id", "time": "at", "amount": "amount", "entity": ["card"]}


def generate_text_payments(*arguments):
    return [
        {name: value for name, value in payment.items() if name != "currency"}
        for payment in generate_payments(*arguments)
    ]


def assert_one_scale(amounts):
    assert 20 < amounts.min() < amounts.max() < 70


def encode_decimal(cents):
    return base64.b64encode(cents.to_bytes(cents.bit_length() // 8 + 1, signed=True)).decode()


@pytest.mark.parametrize("is_in_list", [False, True])
def test_amounts_are_scaled_by_the_currency_in_their_text(is_in_list):
    events = [{"amount": payment["amount"]} for payment in generate_payments(200)]
    events = [{"tenders": [event]} for event in events] if is_in_list else events
    assert_one_scale(decode_events(build_layout(events), events).converted_numbers)


def test_aggregates_read_amounts_on_one_scale():
    events = generate_text_payments(200)
    reader = EventColumnReader(EntitySettings(amount="amount", entity=["card"]))
    reader.set_layout(build_layout(events, **SETTINGS))
    assert_one_scale(reader.build_columns(reader.read_values(encode_values(events))).amounts)


def test_factors_survive_a_sample_with_one_currency():
    previous_layout = build_layout(generate_text_payments(200))
    yen_events = generate_text_payments(200, 1, ["JPY"])
    layout = build_layout(yen_events, previous=previous_layout)
    assert_one_scale(decode_events(layout, yen_events).converted_numbers)


@pytest.mark.parametrize(
    ("events", "settings"),
    [
        (generate_payments(200), {}),
        (generate_text_payments(200, 0, ["JPY"]), {}),
        ([{"amount": f"{sign}{n}.50"} for sign in "$€" for n in range(50)], {}),
        (generate_text_payments(200), {"amount": "amount", "redact": ["amount"]}),
    ],
    ids=["currency field", "one currency", "one scale", "redacted"],
)
def test_currency_is_derived_only_if_it_is_needed_and_allowed(events, settings):
    kinds = get_kinds(build_layout(events, **settings))
    assert "amount" in kinds
    assert "amount.currency()" not in kinds


def test_archived_event_keeps_its_currency():
    pipeline = start_pipeline(generate_text_payments(1000), **SETTINGS)
    [payment] = generate_text_payments(1, 1, ["JPY"])
    pipeline.score_events([payment])
    [case] = report_frauds(pipeline, [payment["id"]])
    event, record = json.loads(case.event.json), pipeline.scorer.model_registry.serving_model.record
    assert (type(event["amount"]), event["amount.currency()"]) == (float, "JPY")
    assert 20 < decode_events(record.layout, [event]).converted_numbers[0, 0] < 70
    unit = find_amount_unit(record, {("amount",): payment["amount"]})
    assert unit.factor == pytest.approx(1 / 150, rel=0.2)


def test_backfill_scales_by_the_currency_in_the_text(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.backfill_rows(generate_text_payments(300), fields=FLAGS)
    assert_one_scale(read_amounts(deployment.read_blocks()))


def test_backfill_scales_a_csv_with_one_currency_by_the_factors_of_the_service(tmp_path):
    pipeline = start_pipeline(generate_text_payments(1000), **SETTINGS)
    deployment = Deployment(tmp_path, pipeline.bus, pipeline.topics.name)
    payments = [p | {"at": p["at"] - 500_000} for p in generate_text_payments(50, 1, ["JPY"])]
    deployment.backfill_rows(payments, fields=FLAGS)
    assert_one_scale(read_amounts(block for block in deployment.read_blocks() if block.is_backfill))


def test_score_of_a_csv_row_does_not_depend_on_the_currencies_of_other_rows(tmp_path):
    pipeline = start_pipeline(generate_text_payments(1000), id="id")
    model_path, scores_path = tmp_path / "model.json", tmp_path / "scores.csv"
    Deployment(tmp_path, pipeline.bus, pipeline.topics.name).run_command(
        "models", "export", pipeline.model.version, model_path
    )

    def score_payments(payments):
        path = write_csv(tmp_path / "in.csv", payments)
        invoke_cli("score", path, "--model-file", model_path, "--scores", scores_path)
        return pl.read_csv(scores_path)["score"].to_list()

    yen_payments = generate_text_payments(20, 1, ["JPY"])
    expected = score_payments(yen_payments + generate_text_payments(20, 2, ["EUR"]))[:20]
    assert score_payments(yen_payments) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("currencies", "is_scaled"), [(["EUR", "JPY"], True), (["JPY"], False)])
def test_csv_keeps_the_currencies_of_its_amounts(tmp_path, currencies, is_scaled):
    frame = pl.DataFrame(generate_text_payments(100, 0, currencies))
    frame.with_columns(fraud=pl.int_range(100) % 2).write_csv(tmp_path / "in.csv")
    summary = invoke_cli("replay", tmp_path / "in.csv", "--label", "fraud")
    assert ("amount.currency()" in summary) == is_scaled


@pytest.mark.parametrize(("name", "settings"), [("amount", {}), ("x", {"amount": "x"})])
def test_decimal_without_a_schema_is_read_as_its_unscaled_integer(name, settings):
    # The base64 of the last amount is "1250".
    cents = [*np.random.default_rng(0).integers(-500, 90_000, 200).tolist(), -2_658_700]
    events = [{name: encode_decimal(value)} for value in cents]
    batch = decode_events(build_layout(events, **settings), events)
    assert batch.unscaled_numbers[:, 0].tolist() == cents


def test_decimal_strings_replace_base64_when_the_connector_changes():
    previous_layout = build_layout([{"amount": encode_decimal(n * 37)} for n in range(200)])
    assert get_field(previous_layout, "amount").money_format == "base64"
    events = [{"amount": str(1000 + n * 37 % 101)} for n in range(200)]
    layout = build_layout(events, previous=previous_layout)
    assert decode_events(layout, events).unscaled_numbers[0, 0] == 1000


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("size", ["tiny", "huge"] * 50),
        ("token", [encode_decimal(n * 37) for n in range(100)]),
        ("amount", [encode_decimal(2**120 + n) for n in range(100)]),
    ],
)
def test_other_base64_is_no_number(name, values):
    assert get_field(build_layout([{name: value} for value in values]), name).kind != "number"
