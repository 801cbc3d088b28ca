"""Records which sampled events a model was fitted on, since it can outlive them in the sample."""

import zlib
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from skewline.messages.models import Array, ModelRecord
from skewline.messages.stored import UnreadableRecordError


def hash_id(event_id: str) -> int:
    """A collision costs only an unnecessary refit and the pin, in about 1 of 100,000 erasures."""
    return zlib.crc32(event_id.encode())


def pack_id_hashes(event_ids: Iterable[str], inherited_record: ModelRecord | None) -> Array:
    """`inherited_record` is the model whose layout is reused, if any."""
    hashes = {*map(hash_id, event_ids), *unpack_id_hashes(inherited_record)}
    return Array.pack(np.array(sorted(hashes), np.int64))


def unpack_id_hashes(record: ModelRecord | None) -> list[int]:
    if record and record.sampled_id_hashes:
        with suppress(UnreadableRecordError):
            return record.sampled_id_hashes.unpack().ravel().tolist()
    return []
