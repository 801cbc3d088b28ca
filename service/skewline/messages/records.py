"""Record batches that the bus consumes and produces: parallel lists, with no per-record object."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any

import numpy as np

type Headers = Sequence[tuple[str, bytes | None]]


class LazyColumn[T](Sequence[T]):
    """Reads an attribute of a client's records only on access, so an unused column is free."""

    def __init__(self, records: Sequence[Any], get_value: Callable[[Any], T]) -> None:
        self.records, self.get_value = records, get_value

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[T]:
        return map(self.get_value, self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazyColumn(self.records[index], self.get_value)
        return self.get_value(self.records[index])


def _select_items(column: Sequence[Any], mask: list[bool]) -> Sequence[Any]:
    if isinstance(column, LazyColumn):
        return LazyColumn(_select_items(column.records, mask), column.get_value)
    return list(compress(column, mask))


@dataclass(frozen=True, slots=True)
class ConsumerBatch:
    """Records read from one topic, in order within each partition."""

    topic: str
    partitions: Sequence[int] = ()
    offsets: Sequence[int] = ()
    keys: Sequence[bytes | None] = ()
    values: Sequence[bytes | None] = ()
    timestamps: Sequence[float] = ()
    """In seconds. Like `headers`, it is empty for records that did not come from a bus."""
    headers: Sequence[Headers] = ()

    def __len__(self) -> int:
        return len(self.values)

    def count_value_bytes(self) -> int:
        return sum(map(len, filter(None, self.values)))

    def get_next_offsets(self) -> dict[int, int]:
        last_rows = np.flatnonzero(np.diff(np.fromiter(self.partitions, int), append=-1))
        return {self.partitions[row]: self.offsets[row] + 1 for row in last_rows.tolist()}

    def concatenate(self, other: ConsumerBatch) -> ConsumerBatch:
        if not other:
            return self
        names = [field.name for field in fields(self)[1:]]
        return ConsumerBatch(
            self.topic, *([*getattr(self, name), *getattr(other, name)] for name in names)
        )

    def remove_rows(self, row_indices: Collection[int]) -> ConsumerBatch:
        if not row_indices:
            return self
        mask = [True] * len(self)
        for row in row_indices:
            mask[row] = False
        columns = (getattr(self, field.name) for field in fields(self)[1:])
        return ConsumerBatch(self.topic, *(_select_items(column, mask) for column in columns))


@dataclass(frozen=True, slots=True)
class ProducerBatch:
    """Records to write to one topic."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partitions: Sequence[int] | None = None
    """Applied modulo the topic's partition count. If None, all records go to partition 0."""
    headers: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def from_record(cls, topic: str, key: str | None, value: bytes | None) -> ProducerBatch:
        return cls(topic, [None if key is None else key.encode()], [value])
