"""Amounts in text and in several currencies, in the aggregates."""

import json

import numpy as np
import pytest

from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.event_reader import EventColumnReader
from skewline.events.unwrapper import EventUnwrapper
from skewline.messages.aggregates import ChangelogBlock, EventBlock, decode_record
from skewline.model.aggregate_descriptions import describe_aggregate, find_amount_unit
from skewline.settings.aggregates import EntitySettings
from tests.admin.backfill_support import Deployment
from tests.aggregates.test_time_features import start_pipeline
from tests.features.field_helpers import build_layout
from tests.support.pipeline import encode_values

FLAGS = ("--time", "at", "--amount", "amount", "--entity", "card")
RATES = {"EUR": 1, "JPY": 150}


def generate_payments(count, seed=0, currencies=("EUR", "EUR", "EUR", "JPY")):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": f"p{seed}-{index}",
            "at": 900_000 + 1000 * seed + index,
            "card": f"c{index % 7}",
            "amount": f"{RATES[currency] * rng.uniform(30, 50):,.2f} {currency}",
            "currency": currency,
        }
        for index, currency in enumerate(rng.choice(currencies, count).tolist())
    ]


def read_amounts(blocks):
    return np.concatenate([EventColumns.from_block(block, ()).amounts for block in blocks])


@pytest.fixture
def pipeline():
    return start_pipeline(generate_payments(400), amount="amount", entity=["card"])


def test_changelog_carries_amounts_on_one_scale_and_none_in_an_unknown_currency(pipeline):
    pipeline.score_events([generate_payments(1, 1)[0] | {"currency": "IDR"}])
    blocks = [decode_record(r[1], ChangelogBlock) for r in pipeline.read_records("changelog")]
    amounts = read_amounts(block for block in blocks if isinstance(block, EventBlock))
    assert len(amounts) == 401
    assert ((amounts[:-1] > 25) & (amounts[:-1] < 60)).all()
    assert np.isnan(amounts[-1])


def test_scaled_amount_is_described_in_the_currency_of_the_event(pipeline):
    def describe_mean(currency):
        unit = find_amount_unit(pipeline.model, {("currency",): currency})
        return describe_aggregate("mean_amount(card)", 40, unit).value

    assert describe_mean("EUR") == describe_mean("IDR") == "comparable to 40.00 EUR"
    yen_text = describe_mean("jpy").removeprefix("comparable to ").removesuffix(" JPY")
    assert float(yen_text.replace(",", "")) == pytest.approx(6000, rel=0.1)


def test_backfill_uses_the_factors_of_the_serving_model(pipeline, tmp_path):
    deployment = Deployment(tmp_path, pipeline.bus, pipeline.topics.name)
    payments = [p | {"at": p["at"] - 500_000} for p in generate_payments(50, 1, ["JPY"])]
    summary = deployment.backfill_rows(payments, fields=FLAGS)
    amounts = read_amounts(block for block in deployment.read_blocks() if block.is_backfill)
    assert len(amounts) == 50
    assert ((amounts > 25) & (amounts < 60)).all()
    assert "the service's factors" in summary


def test_backfill_before_the_first_model_estimates_factors_and_counts_no_event_twice(tmp_path):
    deployment, payments = Deployment(tmp_path), generate_payments(300)
    assert "estimated from the file" in deployment.backfill_rows(payments, fields=FLAGS)
    deployment.backfill_rows([p for p in payments if p["currency"] == "JPY"], fields=FLAGS)
    amounts = read_amounts(deployment.read_blocks())
    assert len(amounts) == 300
    assert ((amounts > 25) & (amounts < 60)).all()


def test_amount_and_currency_in_a_list_of_one_are_scaled():
    events = [{"card": "c", "tenders": [payment]} for payment in generate_payments(200)]
    settings = {"entity": ["card"], "amount": "tenders.amount"}
    values = EventUnwrapper(["tenders.amount"]).unwrap_values(encode_values(events)).values
    reader = EventColumnReader(EntitySettings(**settings))
    reader.set_layout(build_layout(list(map(json.loads, values)), **settings))
    amounts = reader.build_columns(reader.read_values(values)).amounts
    assert 20 < amounts.min() < amounts.max() < 70
