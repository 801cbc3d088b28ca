"""The records of the changelog and snapshots topics: MessagePack around little-endian arrays."""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.messages.stored import NewerFormatError, UnreadableRecordError

type HashArray = NDArray[np.uint64]
type ValueArray = NDArray[np.float64]

FORMAT = 1
MANIFEST_KEY = b"manifest"
SHARD_KEY_PREFIX = b"shard/"
MAX_ARRAY_BYTES = 900_000
"""The arrays of one record. It keeps a record under Kafka's default limit of 1 MiB."""
MAX_TIME = 1e11
"""The latest event time in seconds, in the year 5138. The earliest is 0."""
MAX_AMOUNT = 1e15

_Time = Annotated[float, msgspec.Meta(ge=0, le=MAX_TIME)]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class BinaryRecord(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class EventBlock(BinaryRecord, frozen=True):
    """Events in the order in which they were counted. The key is a random id of the block."""

    created_at: _Time
    field_ids: tuple[str, ...]
    """Each entity field's id, which depends on its name and on the hash key."""
    times: bytes
    amounts: bytes
    hashes: bytes
    """One array for each field. 0 means that the event has no such entity."""
    is_backfill: bool = False
    uncounted_field_ids: tuple[str, ...] = ()
    """Fields whose own tables have these events already. Their hashes only complete pairs."""
    amount_field_ids: tuple[str, ...] = ()
    """The `uncounted_field_ids` whose tables lack these events' amounts."""

    def __post_init__(self) -> None:
        times, amounts = unpack_values(self.times), unpack_values(self.amounts)
        if len(amounts) != len(times) or len(self.hashes) != len(self.times) * len(self.field_ids):
            raise ValueError("the arrays differ in length")
        if not 0 <= times.min() <= times.max() <= MAX_TIME or (abs(amounts) > MAX_AMOUNT).any():
            raise ValueError("a time or an amount is out of range")


LABEL_COLUMNS = ("fraud_count", "latest_fraud_time", "latest_genuine_time", "missed_fraud_count")


class LabelBlock(BinaryRecord, frozen=True):
    """The whole label aggregates of some entities. A `fraud_count` of 0 deletes an entity's."""

    created_at: _Time
    hashes: bytes
    values: bytes
    """A row of LABEL_COLUMNS for each hash."""
    replaces_all: bool = False

    def __post_init__(self) -> None:
        _validate_rows(self.hashes, self.values, len(LABEL_COLUMNS))


class ErasureBlock(BinaryRecord, frozen=True):
    """Deletes the rows of some entities, of their pairs and of their label aggregates."""

    created_at: _Time
    erasure_id: str
    hashes: bytes

    def __post_init__(self) -> None:
        unpack_hashes(self.hashes)


type ChangelogBlock = EventBlock | LabelBlock | ErasureBlock


class SnapshotShard(BinaryRecord, frozen=True):
    """Rows of one table. The key is `shard/<snapshot id>/<index>`."""

    table: str
    columns: tuple[str, ...]
    hashes: bytes
    values: bytes

    def __post_init__(self) -> None:
        _validate_rows(self.hashes, self.values, len(self.columns))


class FieldCoverage(NamedTuple):
    start_offset: int = 0
    """The field's table has no block from before this offset of the changelog topic."""
    live_start_time: float | None = None
    """The event time from which scorers have counted events."""
    live_started_at: float = 0.0
    backfill_end_time: float = 0.0
    """The time of the latest backfilled event."""
    backfilled_at: float = 0.0


class SnapshotManifest(BinaryRecord, frozen=True):
    """It is written after the last shard, and makes that snapshot the current one."""

    snapshot_id: str
    created_at: _Time
    start_offset: _Count
    """No shard has a lower offset."""
    shard_count: _Count
    field_ids: dict[str, str]
    """The id of each entity field, by name."""
    changelog_topic_id: str | None
    next_changelog_offset: _Count
    applied_block_ids: tuple[bytes, ...]
    """The blocks from `next_changelog_offset` on that the snapshot includes."""
    changelog_gaps: tuple[tuple[int, int], ...] = ()
    """The offset ranges that retention deleted before they were read."""
    coverage: dict[str, FieldCoverage] = {}
    """By field id."""
    erasure_ids: tuple[str, ...] = ()
    """The latest erasures that the snapshot includes."""


def unpack_hashes(data: bytes) -> HashArray:
    return np.frombuffer(data, "<u8")


def unpack_values(data: bytes) -> ValueArray:
    return np.frombuffer(data, "<f8")


def _validate_rows(hashes: bytes, values: bytes, column_count: int) -> None:
    if len(values) != unpack_hashes(hashes).nbytes * column_count:
        raise ValueError("the arrays differ in length")
    if not np.isfinite(unpack_values(values)).all():
        raise ValueError("a value is not finite")


class _FormatHeader(msgspec.Struct):
    format: int


def decode_record(value: bytes | None, record_type: Any) -> Any:
    """`record_type` is a record class or a union of them."""
    try:
        version = msgspec.msgpack.decode(value or b"", type=_FormatHeader).format
        if version > FORMAT:
            raise NewerFormatError(
                f"format={version} exceeds {FORMAT}, the latest supported format of these "
                "records; upgrade skewline"
            )
        return msgspec.msgpack.decode(value or b"", type=record_type)
    except ValueError, RecursionError, msgspec.MsgspecError:
        raise UnreadableRecordError("not a valid record of this topic") from None
