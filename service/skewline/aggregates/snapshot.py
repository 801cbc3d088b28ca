"""Writes the tables as shards over several transactions, and loads them again."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from skewline.aggregates.row_table import RowTable
from skewline.messages.aggregates import (
    MANIFEST_KEY,
    MAX_ARRAY_BYTES,
    SHARD_KEY_PREFIX,
    SnapshotManifest,
    SnapshotShard,
    unpack_hashes,
    unpack_values,
)
from skewline.messages.records import ProducerBatch

SHARDS_PER_TRANSACTION = 8


def format_shard_key(snapshot_id: str, index: int | str) -> bytes:
    return SHARD_KEY_PREFIX + f"{snapshot_id}/{index}".encode()


class SnapshotWriter:
    """The snapshot holds the tables as they were at its creation, while scoring continues."""

    def __init__(
        self,
        tables: Mapping[str, RowTable],
        manifest: SnapshotManifest,
        obsolete_keys: Sequence[bytes],
    ) -> None:
        """Nothing may be uncommitted. `obsolete_keys` are deleted together with the last shard."""
        self._tables, self.manifest, self._obsolete_keys = tables, manifest, obsolete_keys
        self.is_complete = False
        for table in tables.values():
            table.begin_snapshot()

    def build_next_records(self, topic: str) -> ProducerBatch:
        shards, first_index = list(self._iter_next_shards()), self.manifest.shard_count
        indices = range(first_index, first_index + len(shards))
        self.manifest = msgspec.structs.replace(self.manifest, shard_count=indices.stop)
        keys = [format_shard_key(self.manifest.snapshot_id, index) for index in indices]
        records: dict[bytes, bytes | None] = dict(zip(keys, shards, strict=True))
        self.is_complete = not any(table.has_snapshot_rows for table in self._tables.values())
        if self.is_complete:
            records |= dict.fromkeys(self._obsolete_keys) | {MANIFEST_KEY: self.manifest.encode()}
        return ProducerBatch(topic, list(records), list(records.values()))

    def _iter_next_shards(self) -> Iterator[bytes]:
        remaining_count = SHARDS_PER_TRANSACTION
        for name, table in self._tables.items():
            shard_row_count = MAX_ARRAY_BYTES // (8 + table.empty_row.nbytes)
            keys, values = table.take_snapshot_rows(max(remaining_count, 0) * shard_row_count)
            for start in range(0, len(keys), shard_row_count):
                rows, remaining_count = slice(start, start + shard_row_count), remaining_count - 1
                yield SnapshotShard(
                    table=name,
                    columns=table.column_names,
                    hashes=keys[rows].astype("<u8").tobytes(),
                    values=values[rows].astype("<f8").tobytes(),
                ).encode()

    def close(self) -> None:
        for table in self._tables.values():
            table.end_snapshot()


def load_shard(tables: Mapping[str, RowTable], shard: SnapshotShard) -> None:
    """Tables and columns are matched by name, since the settings may have changed."""
    if table := tables.get(shard.table):
        keys = unpack_hashes(shard.hashes)
        stored_values = unpack_values(shard.values).reshape(len(keys), len(shard.columns))
        values = np.tile(table.empty_row, (len(keys), 1))
        for name, column in zip(shard.columns, stored_values.T, strict=True):
            if name in table.column_names:
                values[:, table.column_names.index(name)] = column
        table.write_rows(table.find_or_add_rows(keys), values)
