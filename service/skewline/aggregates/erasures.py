"""The erasures that a scorer's tables include."""

from collections import deque

import numpy as np

from skewline.messages.aggregates import ErasureBlock, EventBlock, HashArray, unpack_hashes

_MAX_ERASURE_COUNT = 100


class RecentErasures:
    def __init__(self) -> None:
        self.ids: deque[str] = deque(maxlen=_MAX_ERASURE_COUNT)
        """Oldest first. A snapshot's manifest lists them."""
        self._blocks: deque[ErasureBlock] = deque(maxlen=_MAX_ERASURE_COUNT)
        self._latest_time = -1.0

    def add_block(self, block: ErasureBlock) -> None:
        self.ids.append(block.erasure_id)
        self._blocks.append(block)
        self._latest_time = max(self._latest_time, block.created_at)

    def clear_erased_hashes(self, block: EventBlock, hashes: HashArray) -> bool:
        """Handle a block that was scored before an erasure and committed after it.

        Set the erased entities in `hashes` to 0, and return whether there were any.
        """
        if block.is_backfill or block.created_at >= self._latest_time:
            return False
        erased_hashes = b"".join(
            erasure.hashes for erasure in self._blocks if block.created_at < erasure.created_at
        )
        is_erased = np.isin(hashes, unpack_hashes(erased_hashes))
        hashes[is_erased] = 0
        return bool(is_erased.any())
