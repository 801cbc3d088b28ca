"""Builds and searches index runs, which say in which blocks an id may be."""

import numpy as np
from numpy.typing import NDArray

from skewline.archive.id_hashes import shorten_hashes
from skewline.messages.aggregates import HashArray
from skewline.messages.archive import IndexRun

MAX_RUN_HASH_COUNT = 150_000
MAX_RUN_BLOCK_COUNT = 10_000
"""The two limits keep a run under 1 MiB, and bound what a restarted trainer reads again."""
_FILTER_BIT_COUNT = 20


class HashFilter:
    """A set of hashes that is tested against many others at once."""

    def __init__(self, hashes: HashArray) -> None:
        self._short_hashes = np.sort(shorten_hashes(hashes))
        self._has_prefix = np.zeros(2**_FILTER_BIT_COUNT, bool)
        self._has_prefix[self._short_hashes >> (32 - _FILTER_BIT_COUNT)] = True

    def find_matches(self, short_hashes: NDArray[np.uint32]) -> NDArray[np.intp]:
        """Return the indices of those in the set. Two ids can have the same short hash."""
        indices = np.flatnonzero(self._has_prefix.take(short_hashes >> (32 - _FILTER_BIT_COUNT)))
        candidates = short_hashes[indices]
        ranks = self._short_hashes.searchsorted(candidates)
        return indices[self._short_hashes.take(ranks, mode="clip") == candidates]

    def find_block_offsets(self, run: IndexRun) -> list[int]:
        indices = self.find_matches(np.frombuffer(run.short_hashes, "<u4"))
        blocks = np.frombuffer(run.block_ends, "<u4").searchsorted(indices, side="right")
        return np.frombuffer(run.block_offsets, "<i8").take(blocks, mode="clip").tolist()


class RunBuilder:
    def __init__(self) -> None:
        self._offsets: list[int] = []
        self._ends: list[int] = []
        self._short_hashes = bytearray()

    @property
    def is_full(self) -> bool:
        hash_count = len(self._short_hashes) // 4
        return hash_count >= MAX_RUN_HASH_COUNT or len(self._offsets) >= MAX_RUN_BLOCK_COUNT

    def add_block(self, offset: int, short_hashes: NDArray[np.uint32]) -> None:
        self._short_hashes += short_hashes.tobytes()
        self._offsets.append(offset)
        self._ends.append(len(self._short_hashes) // 4)

    def build_run(self, archive_topic_id: str | None) -> IndexRun:
        return IndexRun(
            archive_topic_id=archive_topic_id,
            next_offset=self._offsets[-1] + 1 if self._offsets else 0,
            block_offsets=np.array(self._offsets, "<i8").tobytes(),
            block_ends=np.array(self._ends, "<u4").tobytes(),
            short_hashes=bytes(self._short_hashes),
        )
