"""The currencies in the amount cells of a CSV file."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skewline.aggregates.event_reader import EventColumnReader
from skewline.datasets import delimited
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.matrix_dataset import read_dataset
from skewline.datasets.table import Table
from skewline.model.layout_matcher import LayoutMatcher
from skewline.offline.exported_model import load_model
from skewline.settings.aggregates import EntitySettings
from tests.admin.backfill_support import Deployment, write_csv
from tests.aggregates.test_currencies import generate_payments
from tests.features.field_helpers import build_layout, decode_events, get_field
from tests.features.test_encoded_amounts import SETTINGS, assert_one_scale, generate_text_payments
from tests.support.in_process_cli import invoke_cli
from tests.support.pipeline import encode_values


def add_labels(payments):
    return [payment | {"fraud": int(row % 10 == 0)} for row, payment in enumerate(payments)]


def remove_currencies(payments):
    return [payment | {"amount": payment["amount"].split()[0]} for payment in payments]


def read_csv_events(directory, payments):
    table = Table(write_csv(directory / "in.csv", add_labels(payments)), ColumnSelection("fraud"))
    return [json.loads(event) for chunk in table for event in chunk.events]


def test_every_row_of_a_file_sorted_by_currency_keeps_its_currency(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_MIN_CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 1)
    payments = generate_text_payments(200, 0, ["JPY"]) + generate_text_payments(200, 1, ["EUR"])
    currencies = [event.get("amount.currency()") for event in read_csv_events(tmp_path, payments)]
    assert currencies == ["JPY"] * 200 + ["EUR"] * 200


@pytest.mark.parametrize("is_sampled", [False, True])
def test_yen_rows_are_scaled_together_with_live_amounts_in_text(tmp_path, is_sampled):
    rows = read_csv_events(tmp_path, generate_text_payments(50, 1, ["JPY"]))
    live_events = generate_text_payments(200)
    layout = build_layout(live_events + rows * is_sampled, **SETTINGS)
    events = live_events + rows
    assert_one_scale(decode_events(layout, events).converted_numbers)
    reader = EventColumnReader(EntitySettings(amount="amount", entity=["card"]))
    reader.set_layout(layout)
    values_by_name = reader.read_values([b"invalid", *encode_values(events)])
    assert_one_scale(reader.build_columns(values_by_name).amounts[1:])


def test_imported_yen_rows_are_scaled(tmp_path):
    deployment = Deployment(tmp_path)
    deployment.import_rows(add_labels(generate_text_payments(20, 1, ["JPY"])), "--label", "fraud")
    events = [json.loads(case.event.json) for case in deployment.load_cases().values()]
    layout = build_layout(
        generate_text_payments(200), frauds=events, genuine=events, imported=events, **SETTINGS
    )
    assert_one_scale(decode_events(layout, events).converted_numbers)


def test_import_keeps_the_ids_that_were_derived_without_a_currency(tmp_path):
    deployment, payments = Deployment(tmp_path), generate_text_payments(20, 1, ["JPY"])
    rows = add_labels([{"at": p["at"], "amount": p["amount"]} for p in payments])
    deployment.import_rows(remove_currencies(rows), "--label", "fraud")
    deployment.import_rows(rows, "--label", "fraud")
    assert len(deployment.load_cases()) == 20


def test_factors_survive_rows_with_one_currency(tmp_path):
    previous_layout = build_layout(read_csv_events(tmp_path, generate_text_payments(200)))
    events = read_csv_events(tmp_path, generate_text_payments(200, 1, ["JPY"]))
    layout = build_layout(events, previous=previous_layout, **SETTINGS)
    assert_one_scale(decode_events(layout, events).converted_numbers)


def test_amount_is_not_scaled_by_the_currency_of_another_column(tmp_path):
    payments = [
        {"amount": f"${payment['amount'].split()[0]}", "original_amount": payment["amount"]}
        for payment in generate_text_payments(200)
    ]
    layout = build_layout(read_csv_events(tmp_path, payments))
    assert get_field(layout, "amount").currency_path == ()
    assert get_field(layout, "original_amount").currency_path == ("original_amount.currency()",)


def test_single_currency_is_no_unexpected_field(tmp_path):
    events = read_csv_events(tmp_path, generate_text_payments(200, 0, ["JPY"]))
    assert LayoutMatcher(build_layout(events)).match_event(events[0]).unexpected_rates == {}


def test_single_currency_changes_neither_the_summary_nor_the_scores(tmp_path):
    def replay_payments(payments):
        path, scores_path = write_csv(tmp_path / "in.csv", payments), tmp_path / "scores.csv"
        flags = ("--label", "fraud", "--id", "id", "--time", "at", "--amount", "amount")
        summary = invoke_cli("replay", path, *flags, "--budget", "20%", "--scores", scores_path)
        assert "currency" not in summary
        return pl.read_csv(scores_path)["score"].to_list()

    payments = add_labels(generate_text_payments(3000, 0, ["JPY"]))
    scores = replay_payments(payments)
    assert len(set(scores)) > 1000
    assert scores == replay_payments(remove_currencies(payments))


@pytest.mark.parametrize("convert_rows", [list, pl.DataFrame, pd.DataFrame])
def test_rows_in_memory_score_as_their_csv_file_does(tmp_path, convert_rows):
    path = write_csv(tmp_path / "in.csv", add_labels(generate_text_payments(3000)))
    model_path = tmp_path / "model.json"
    invoke_cli("replay", path, "--label", "fraud", "--budget", "20%", "--save-model", model_path)
    model, payments = load_model(model_path), generate_text_payments(20, 1, ["JPY"])
    expected = model.score(write_csv(path, payments))
    np.testing.assert_array_equal(model.score(convert_rows(payments)), expected)


@pytest.mark.parametrize(("currencies", "column_count"), [(["JPY"], 1), (["EUR", "JPY"], 3)])
def test_matrix_has_columns_only_for_several_currencies(tmp_path, currencies, column_count):
    rows = [{"amount": p["amount"]} for p in generate_text_payments(60, 0, currencies)]
    dataset = read_dataset(write_csv(tmp_path / "in.csv", add_labels(rows)))
    assert dataset.x.shape == (60, column_count)


def test_import_does_not_report_a_currency_as_an_unused_column(tmp_path):
    rows = [{"id": f"p{row}", "amount": f"${row}.50"} for row in range(5)]
    summary = Deployment(tmp_path).import_rows(rows, "--final")
    assert "amount" in summary
    assert "currency" not in summary


def test_amounts_padded_with_nul_characters_are_read(tmp_path):
    rows = [{"amount": "5,000 JPY\0\0", "fee": "12.50\0"}, {"amount": "$1.50\0", "fee": "3"}]
    assert read_csv_events(tmp_path, rows) == [
        {"amount": 5000, "fee": 12.5, "amount.currency()": "JPY"},
        {"amount": 1.5, "fee": 3, "amount.currency()": "$"},
    ]


def test_aggregates_read_the_column_of_a_currency_that_live_events_have_in_a_list():
    layout = build_layout([{"tenders": [payment]} for payment in generate_payments(200)])
    reader = EventColumnReader(EntitySettings(amount="tenders.amount", entity=["card"]))
    reader.set_layout(layout)
    rows = [{"tenders.amount": amount, "tenders.currency": "JPY"} for amount in (5000, 6000)]
    assert_one_scale(reader.build_columns(reader.read_values(encode_values(rows))).amounts)
