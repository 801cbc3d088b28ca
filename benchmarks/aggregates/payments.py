"""Generates raw payments with a card, a device and a merchant."""

from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import streams
from benchmarks.aggregates.peer_features import CATEGORY_VALUES, ENTITY_FIELDS
from benchmarks.throughput.harness import PARTITION_COUNT
from skewline.datasets.columns import RowChunk
from skewline.settings.aggregates import AggregateSettings

MERCHANT_COUNT = 10_000
_START_TIME = np.datetime64("2026-01-01", "ms")
_DURATION_MS = 30 * 86_400_000
_FRAUD_FRACTION, _MISSING_DEVICE_FRACTION, _USUAL_MERCHANT_FRACTION = 0.01, 0.1, 0.7


class Payments(NamedTuple):
    rows: RowChunk
    keys: list[bytes]
    """The cards. All of a card's payments have the same index modulo PARTITION_COUNT."""


def create_settings(field_count: int = len(ENTITY_FIELDS)) -> AggregateSettings:
    return AggregateSettings(time="created", amount="amount", entity=ENTITY_FIELDS[:field_count])


def list_entity_options(field_count: int = len(ENTITY_FIELDS)) -> list[str]:
    settings = create_settings(field_count)
    entity_options = [f"--entity={name}" for name in settings.entity]
    return [f"--time={settings.time}", f"--amount={settings.amount}", *entity_options]


def convert_to_merchants(quantiles: np.ndarray) -> np.ndarray:
    """Map uniform values in [0, 1) to Zipf-distributed indices. The first gets 7.5% of them."""
    return (MERCHANT_COUNT**quantiles).astype(int)


def generate_payments(event_count: int, card_count: int = 100_000) -> Payments:
    """Return 30 days of payments. A fraud is a large online payment from a shared device."""
    rng, indices = np.random.default_rng(0), np.arange(event_count)
    cards = rng.integers(card_count // PARTITION_COUNT, size=event_count) * PARTITION_COUNT
    cards += indices % PARTITION_COUNT
    is_fraud = rng.random(event_count) < _FRAUD_FRACTION
    own_devices = 2 * cards + (rng.random(event_count) < 0.15)
    devices = np.where(is_fraud, 2 * card_count + rng.integers(200, size=event_count), own_devices)
    usual_quantiles = rng.random((card_count, 5))[cards, rng.integers(5, size=event_count)]
    is_usual = (rng.random(event_count) < _USUAL_MERCHANT_FRACTION) & ~is_fraud
    merchants = convert_to_merchants(np.where(is_usual, usual_quantiles, rng.random(event_count)))
    log_amounts = rng.normal(rng.normal(3, 0.5, card_count)[cards] + 3 * is_fraud, 0.7)
    codes = {
        "channel": np.where(is_fraud, 0, rng.integers(100, size=event_count)),
        "category": merchants,
        "country": cards // PARTITION_COUNT,
    }
    table = pl.DataFrame(
        {
            "created": _START_TIME + np.sort(rng.integers(_DURATION_MS, size=event_count)),
            "amount": np.exp(log_amounts).round(2),
            "card": cards,
            "device": devices,
            "merchant": merchants,
            **{
                name: pl.Series(values).gather(codes[name] % len(values))
                for name, values in CATEGORY_VALUES.items()
            },
            "label": is_fraud,
        }
    ).with_columns(
        created=pl.col("created").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        card=pl.format("card_{}", "card"),
        device=pl.when(pl.Series(rng.random(event_count) >= _MISSING_DEVICE_FRACTION)).then(
            pl.format("device_{}", "device")
        ),
        merchant=pl.format("merchant_{}", "merchant"),
    )
    return Payments(streams.convert_to_row_chunk(table), table["card"].cast(pl.Binary).to_list())
