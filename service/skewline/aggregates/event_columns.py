"""What the tables need of a batch of events, and its form in the changelog topic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skewline.messages.aggregates import (
    MAX_ARRAY_BYTES,
    EventBlock,
    HashArray,
    ValueArray,
    unpack_hashes,
    unpack_values,
)


@dataclass(frozen=True)
class EventColumns:
    times: ValueArray
    amounts: ValueArray
    """NaN where the amount is missing."""
    hashes: HashArray
    """A row for each entity field and a column for each event. 0 means no entity."""

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def create_missing(cls, event_count: int, field_count: int) -> Self:
        times, amounts = np.full((2, event_count), np.nan)
        return cls(times, amounts, np.zeros((field_count, event_count), np.uint64))

    def select_events(self, indices: Any) -> EventColumns:
        return EventColumns(self.times[indices], self.amounts[indices], self.hashes[:, indices])

    def split_events(self, max_event_count: int) -> Iterator[EventColumns]:
        for start in range(0, len(self), max_event_count):
            yield self.select_events(slice(start, start + max_event_count))

    @classmethod
    def concatenate(cls, parts: Sequence[EventColumns]) -> Self:
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.amounts for part in parts]),
            np.concatenate([part.hashes for part in parts], axis=1),
        )

    @classmethod
    def from_block(cls, block: EventBlock, field_ids: Sequence[str]) -> Self:
        """A field that the block's writer did not have is missing from every event."""
        times = unpack_values(block.times)
        block_hashes = unpack_hashes(block.hashes).reshape(-1, len(times))
        hashes = np.zeros((len(field_ids), len(times)), np.uint64)
        for index, field_id in enumerate(field_ids):
            if field_id in block.field_ids:
                hashes[index] = block_hashes[block.field_ids.index(field_id)]
        return cls(times, unpack_values(block.amounts), hashes)

    def build_blocks(
        self, field_ids: Sequence[str], created_at: float, **attributes: Any
    ) -> Iterator[EventBlock]:
        for part in self.split_events(MAX_ARRAY_BYTES // (8 * (2 + len(field_ids)))):
            yield EventBlock(
                created_at=created_at,
                field_ids=tuple(field_ids),
                times=part.times.astype("<f8").tobytes(),
                amounts=part.amounts.astype("<f8").tobytes(),
                hashes=part.hashes.astype("<u8").tobytes(),
                **attributes,
            )
