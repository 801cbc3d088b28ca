"""Finds and loads the current snapshot of the aggregates."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from skewline.aggregates.row_table import RowTable
from skewline.aggregates.snapshot import format_shard_key, load_shard
from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.errors import SkewlineError
from skewline.messages.aggregates import (
    MANIFEST_KEY,
    SHARD_KEY_PREFIX,
    SnapshotManifest,
    SnapshotShard,
    decode_record,
)
from skewline.messages.stored import NewerFormatError, UnreadableRecordError
from skewline.step_output import StepOutput

_INITIAL_TAIL_OFFSET_COUNT = 2
"""The manifest and its transaction's marker."""
_TAIL_GROWTH_FACTOR = 4


class SnapshotState(NamedTuple):
    manifest: SnapshotManifest | None
    shard_keys: list[bytes]
    """The shards of `manifest`, and those of later snapshots that were not completed."""
    end_offset: int


def read_snapshot_state(
    bus: Bus, topic: str, output: StepOutput, on_progress: Callable[[], None] = lambda: None
) -> SnapshotState:
    """Read ever longer tails of `topic` until one has a manifest, which is usually last."""
    tail_offset_count = _INITIAL_TAIL_OFFSET_COUNT
    while True:
        manifest, keys = None, []
        with closing(TopicReader(bus, topic, tail_offset_count=tail_offset_count)) as reader:
            for offset, key, value in iter_records(reader, on_progress):
                if key.startswith(SHARD_KEY_PREFIX):
                    keys.append(key)
                elif key == MANIFEST_KEY and (
                    record := _decode_manifest(value, topic, offset, output)
                ):
                    manifest = record
                    keys = [
                        format_shard_key(record.snapshot_id, index)
                        for index in range(record.shard_count)
                    ]
        end_offset = reader.end_offsets[0]
        if manifest or end_offset - tail_offset_count <= reader.log_start_offsets[0]:
            return SnapshotState(manifest, keys, end_offset)
        tail_offset_count *= _TAIL_GROWTH_FACTOR


def _decode_manifest(
    value: bytes, topic: str, offset: int, output: StepOutput
) -> SnapshotManifest | None:
    try:
        return decode_record(value, SnapshotManifest)
    except NewerFormatError as error:
        # Continuing would replace that snapshot with an incomplete one.
        raise SkewlineError(f"the topic {topic} cannot be read: {error}") from None
    except UnreadableRecordError as error:
        output.report_unreadable(topic, offset, error)
        return None


def load_snapshot(
    bus: Bus,
    topic: str,
    manifest: SnapshotManifest,
    tables: Mapping[str, RowTable],
    output: StepOutput,
    on_progress: Callable[[], None],
) -> bool:
    """Return whether every shard was found."""
    key_prefix, remaining_count = format_shard_key(manifest.snapshot_id, ""), manifest.shard_count
    with closing(TopicReader(bus, topic, {0: manifest.start_offset})) as reader:
        for offset, key, value in iter_records(reader, on_progress):
            try:
                if key.startswith(key_prefix):
                    load_shard(tables, decode_record(value, SnapshotShard))
                    remaining_count -= 1
            except UnreadableRecordError as error:
                output.report_unreadable(topic, offset, error)
            if remaining_count <= 0:
                break
    return remaining_count <= 0


def iter_records(
    reader: TopicReader, on_progress: Callable[[], None] = lambda: None
) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the offset, key and value of each remaining record that is not a tombstone."""
    for batch in reader.read_to_end():
        on_progress()
        for offset, key, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
            if key and value:
                yield offset, key, value
