"""Hashes of event ids. They never depend on the entity hash key."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skewline.aggregates.hashing import EntityHasher
from skewline.messages.aggregates import HashArray
from skewline.messages.records import ConsumerBatch

_POSITION_ID_PATTERN = re.compile(r"(.+):(0|[1-9][0-9]{0,4}):(0|[1-9][0-9]{0,13})")
_ODD_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)
_OFFSET_BIT_COUNT = 47


class IdHasher:
    """A default id, `topic:partition:offset`, is hashed from its parts without being formatted."""

    def __init__(self) -> None:
        self._hash_texts = EntityHasher("event id", None).hash_texts

    def hash_events(self, batch: ConsumerBatch, ids: Sequence[str | None] | None) -> HashArray:
        if ids is not None and None not in ids:
            return self._hash_texts(ids)  # type: ignore[arg-type]
        hashes = self._hash_positions([batch.topic], batch.partitions, batch.offsets)
        rows = [row for row, event_id in enumerate(ids or ()) if event_id]
        hashes[rows] = self._hash_texts(list(filter(None, ids or ())))
        return hashes

    def hash_ids(self, ids: Sequence[str]) -> dict[int, str]:
        """Map each hash that an event with one of `ids` can have to that id."""
        hashes = self._hash_texts(ids)
        ids_by_hash = dict(zip(hashes.tolist(), ids, strict=True))
        if matches := list(filter(None, map(_POSITION_ID_PATTERN.fullmatch, ids))):
            partitions, offsets = ([int(match[group]) for match in matches] for group in (2, 3))
            hashes = self._hash_positions([match[1] for match in matches], partitions, offsets)
            ids_by_hash |= zip(hashes.tolist(), (match[0] for match in matches), strict=True)
        return ids_by_hash

    def _hash_positions(
        self, topics: Sequence[str], partitions: Sequence[int], offsets: Sequence[int]
    ) -> HashArray:
        positions = np.fromiter(partitions, np.uint64, len(partitions)) << np.uint64(
            _OFFSET_BIT_COUNT
        )
        positions += np.fromiter(offsets, np.uint64, len(offsets))
        return (self._hash_texts(topics) + positions) * _ODD_MULTIPLIER


def shorten_hashes(hashes: HashArray) -> NDArray[np.uint32]:
    return (hashes >> np.uint64(32)).astype("<u4")
