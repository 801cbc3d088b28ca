"""Writes synthetic blocks to a changelog topic, as other scorers would."""

import time
import uuid
from collections.abc import Sequence

import numpy as np
from confluent_kafka import Producer

from benchmarks.aggregates.payments import convert_to_merchants
from skewline.aggregates.event_columns import EventColumns

LARGE_BLOCK_SIZE = 4000


def _hash_indices(indices: np.ndarray, field_index: int) -> np.ndarray:
    """SplitMix64's finaliser, which is a bijection with uniformly distributed results."""
    hashes = indices.astype(np.uint64) + np.uint64((field_index + 1) << 48)
    hashes = (hashes ^ hashes >> 30) * np.uint64(0xBF58_476D_1CE4_E5B9)
    hashes = (hashes ^ hashes >> 27) * np.uint64(0x94D0_49BB_1331_11EB)
    return hashes ^ hashes >> 31


def build_events(
    indices: np.ndarray, field_count: int, *, shares_merchants: bool = False
) -> EventColumns:
    """Return an event for each index. Equal indices have the same entities, and others share none.

    With `shares_merchants`, the last field has the skewed distribution of merchants instead.
    """
    hashes = np.array([_hash_indices(indices, index) for index in range(field_count)])
    if shares_merchants:
        hashes[-1] = _hash_indices(convert_to_merchants(hashes[-1] / 2.0**64), field_count)
    times = time.time() + np.arange(len(indices)) * 1e-7
    return EventColumns(times, 10.0 + indices % 100, hashes)


class ChangelogWriter:
    def __init__(self, client_config: dict, topic: str, field_ids: Sequence[str]) -> None:
        config = {"enable.idempotence": True, "queue.buffering.max.messages": 10**6}
        self._producer = Producer(client_config | config)
        self._topic, self._field_ids = topic, field_ids
        self._event_counts_by_offset: dict[int, int] = {}

    def count_events(self, start_offset: int = 0) -> int:
        """Return how many events this writer has written from `start_offset` on."""
        counts = self._event_counts_by_offset
        return sum(count for offset, count in counts.items() if offset >= start_offset)

    def write_events(self, events: EventColumns, block_size: int = LARGE_BLOCK_SIZE) -> None:
        errors = []
        for part in events.split_events(block_size):
            [block] = part.build_blocks(self._field_ids, time.time())

            def record_delivery(error, message, event_count=len(part)) -> None:  # noqa: B008
                errors.extend(filter(None, [error]))
                self._event_counts_by_offset[message.offset()] = event_count

            self._producer.produce(
                self._topic, block.encode(), uuid.uuid4().bytes, on_delivery=record_delivery
            )
        if self._producer.flush(120) or errors:
            raise SystemExit(f"could not write to {self._topic}: {errors[:1] or 'timeout'}")
