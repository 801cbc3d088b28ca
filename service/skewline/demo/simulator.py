"""A simulated stream of raw card payments, with fraud that shows in its entities' history."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from skewline.datasets.columns import RowChunk
from skewline.demo.episodes import FRAUD_EPISODE_TYPES, GENUINE_EPISODE_TYPES
from skewline.demo.population import (
    CATEGORIES,
    NO_DEVICE,
    IntArray,
    Payments,
    Population,
    Trait,
    compute_category_indices,
    compute_online_mask,
    compute_trait,
    hash_trait,
)

PATTERNS = ("genuine", *(episode_type.name for episode_type in FRAUD_EPISODE_TYPES))
"""The last pattern occurs only from row `new_pattern_at`."""

AGGREGATE_SETTINGS: dict[str, Any] = {
    "time": "created",
    "amount": "amount.minor_units",
    "entity": ("card.id", "merchant.id", "device.id"),
}
AGGREGATE_FLAGS = " ".join(
    f"--{name} {value}"
    for name, values in AGGREGATE_SETTINGS.items()
    for value in ([values] if isinstance(values, str) else values)
)
"""`AGGREGATE_SETTINGS` as they are written on a command line."""

_CHUNK_ROW_COUNT = 1000
_DAILY_PAYMENTS_PER_CARD = 4
_GENUINE_EPISODE_FRACTION = 0.02
"""The fraction of rows in each of `GENUINE_EPISODE_TYPES`."""
_START_TIMESTAMP = int(datetime(2025, 1, 6, tzinfo=UTC).timestamp())

_EVENT_TEMPLATE = (
    b'{"id":"pay_%08d","created":%d,"amount":{"minor_units":%d,"currency":"EUR"},"channel":"%b",'
    b'"card":{"id":"%b","type":"%b"},"merchant":{"id":"%b","category":"%b"},"device":%b}'
)
_DEVICE_TEMPLATE = b'{"id":"%b","platform":"%b"}'
_ID_LENGTH = 12


@dataclass(frozen=True)
class CardStream:
    """The first rows are the same for every `row_count`."""

    seed: int = 0
    fraud_rate: float = 0.01
    new_pattern_at: int = 60_000
    card_count: int = 1000
    """There are about 1.3 regular devices for each card, and a shop for ten cards."""

    def generate_rows(self, row_count: int) -> Iterator[RowChunk]:
        return (chunk for chunk, _ in self.generate_rows_and_patterns(row_count))

    def generate_rows_and_patterns(self, row_count: int) -> Iterator[tuple[RowChunk, IntArray]]:
        population = Population(self.card_count, np.random.default_rng(self.seed))
        seconds_per_event = 86_400 / (_DAILY_PAYMENTS_PER_CARD * self.card_count)
        for first_row in range(0, row_count, _CHUNK_ROW_COUNT):
            payments, patterns = self._draw_chunk(population, first_row)
            row_numbers = first_row + np.arange(_CHUNK_ROW_COUNT)
            times = _START_TIMESTAMP + (row_numbers * seconds_per_event).astype(np.int64)
            events = _encode_events(row_numbers, times, payments)[: row_count - first_row]
            patterns = patterns[: len(events)]
            labels = (patterns > 0).astype(np.int8)
            yield RowChunk(range(first_row, first_row + len(events)), events, labels), patterns

    def _draw_chunk(self, population: Population, first_row: int) -> tuple[Payments, IntArray]:
        payments = population.draw_payments(population.draw_cards(_CHUNK_ROW_COUNT))
        for episode_type in GENUINE_EPISODE_TYPES:
            payments.overwrite_rows(
                *episode_type.draw_episodes(population, _CHUNK_ROW_COUNT, _GENUINE_EPISODE_FRACTION)
            )
        patterns = np.zeros(_CHUNK_ROW_COUNT, np.int64)
        row_fraction = self.fraud_rate / (len(FRAUD_EPISODE_TYPES) - 1)
        for pattern, episode_type in enumerate(FRAUD_EPISODE_TYPES, 1):
            rows, frauds = episode_type.draw_episodes(population, _CHUNK_ROW_COUNT, row_fraction)
            is_new_pattern = pattern == len(FRAUD_EPISODE_TYPES)
            if not is_new_pattern or first_row >= self.new_pattern_at:
                payments.overwrite_rows(rows, frauds)
                patterns[rows] = pattern
        return payments, patterns


def _encode_events(row_numbers: IntArray, times: IntArray, payments: Payments) -> list[bytes]:
    is_online = compute_online_mask(payments.shops)
    devices = [
        _DEVICE_TEMPLATE % (device_id, platform) if is_reported else b"null"
        for device_id, platform, is_reported in zip(
            _format_ids(b"dev_", payments.devices, Trait.DEVICE_ID),
            _select_texts(payments.devices, Trait.PLATFORM, [b"android", b"ios", b"desktop"]),
            (is_online & (payments.devices != NO_DEVICE)).tolist(),
            strict=True,
        )
    ]
    category_names = np.array([category.name for category in CATEGORIES], "S")
    columns = (
        row_numbers.tolist(),
        times.tolist(),
        np.ceil(payments.amounts * 100).astype(np.int64).tolist(),
        np.where(is_online, b"online", b"in_person").tolist(),
        _format_ids(b"card_", payments.cards, Trait.CARD_ID),
        _select_texts(payments.cards, Trait.CARD_TYPE, [b"debit", b"credit"]),
        _format_ids(b"shop_", payments.shops, Trait.SHOP_ID),
        category_names[compute_category_indices(payments.shops)].tolist(),
        devices,
    )
    return [_EVENT_TEMPLATE % values for values in zip(*columns, strict=True)]


def _format_ids(prefix: bytes, entities: IntArray, trait: Trait) -> list[bytes]:
    """Ids have only letters, so that none resembles a card number or an IBAN."""
    shifts = 5 * np.arange(_ID_LENGTH, dtype=np.uint64)
    alphabet = np.frombuffer(b"bcdfghjkmnqrtvwxBCDFGHJKMNQRTVWX", "S1")
    letters = alphabet[hash_trait(entities, trait)[:, None] >> shifts & 31]
    return np.strings.add(prefix, letters.view(f"S{_ID_LENGTH}").ravel()).tolist()


def _select_texts(entities: IntArray, trait: Trait, texts: list[bytes]) -> list[bytes]:
    return np.array(texts)[(compute_trait(entities, trait) * len(texts)).astype(int)].tolist()


def format_payment_id(row_number: int) -> str:
    return f"pay_{row_number:08d}"
