"""Decides when a scorer writes a snapshot of its aggregates, and adds it to its transactions."""

import uuid

from skewline import metrics
from skewline.aggregates.event_time import DAY_SECONDS
from skewline.aggregates.snapshot import SnapshotWriter
from skewline.bus.port import Bus
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.drivers.snapshot_reader import SnapshotState, read_snapshot_state
from skewline.messages.aggregates import SnapshotManifest
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput

_MIN_TAIL_FRACTION = 0.2
"""A snapshot is replaced once as many events follow it as it has rows, or this much of the cap."""


class SnapshotDriver:
    """The writer is the owner of the events topic's partition 0: the group elects and fences it."""

    def __init__(self, bus: Bus, topics: Topics, changelog: ChangelogDriver) -> None:
        self._bus, self._topic, self._changelog = bus, topics.snapshots, changelog
        self._store, self._manifest = changelog.store, changelog.manifest
        self._writer: SnapshotWriter | None = None
        self._work_at_start = 0

    def append_records_if_due(self, now: float, output: StepOutput) -> None:
        """Nothing may be uncommitted."""
        if not self._writer and self._is_snapshot_due(now):
            state = read_snapshot_state(self._bus, self._topic, output)
            if state.manifest and state.manifest != self._manifest:
                # Another scorer has written one meanwhile, at an unknown point of this count.
                self._store.tail_work //= 2
            self._manifest = state.manifest
            if self._is_snapshot_due(now):
                self._writer, self._work_at_start = (
                    self._create_writer(state, now),
                    self._store.tail_work,
                )
        if self._writer:
            output.records.append(self._writer.build_next_records(self._topic))
        if self._manifest:
            output.metrics.set_gauge(metrics.SNAPSHOT_TIMESTAMP, self._manifest.created_at)

    def _is_snapshot_due(self, now: float) -> bool:
        manifest, changelog, row_count = (
            self._manifest,
            self._changelog,
            self._store.tables.row_count,
        )
        erasure_ids = self._store.erasures.ids
        if manifest is None:
            return bool(self._store.coverage.fields or erasure_ids)
        return (
            self._store.tail_work >= max(row_count, _MIN_TAIL_FRACTION * self._store.max_row_count)
            or now - manifest.created_at >= DAY_SECONDS
            or (bool(erasure_ids) and erasure_ids[-1] not in manifest.erasure_ids)
            or manifest.changelog_topic_id != changelog.topic_id
            or not set(changelog.gaps) <= set(manifest.changelog_gaps)
        )

    def _create_writer(self, state: SnapshotState, now: float) -> SnapshotWriter:
        store, changelog = self._store, self._changelog
        manifest = SnapshotManifest(
            snapshot_id=uuid.uuid4().hex[:16],
            created_at=now,
            start_offset=state.end_offset,
            shard_count=0,
            field_ids=store.field_ids,
            changelog_topic_id=changelog.topic_id,
            next_changelog_offset=changelog.next_offset,
            applied_block_ids=tuple(store.applied_block_ids),
            changelog_gaps=changelog.gaps,
            coverage=dict(store.coverage.fields),
            erasure_ids=tuple(store.erasures.ids),
        )
        return SnapshotWriter(store.tables.all_tables, manifest, state.shard_keys)

    def on_commit(self) -> None:
        if self._writer and self._writer.is_complete:
            self._manifest = self._writer.manifest
            self._store.tail_work -= self._work_at_start
            self.close()

    def close(self) -> None:
        """Abandon the snapshot in progress, if any. The next one deletes its shards."""
        if self._writer:
            self._writer.close()
            self._writer = None
