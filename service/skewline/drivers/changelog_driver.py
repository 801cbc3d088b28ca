"""Restores a scorer's aggregates from their topics, and follows the changelog topic."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from skewline import metrics
from skewline.aggregates.coverage import Coverage
from skewline.aggregates.store import AggregateStore
from skewline.bus.port import Bus, BusError
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.snapshot_reader import load_snapshot, read_snapshot_state
from skewline.drivers.state_recovery import is_recreated
from skewline.messages.aggregates import FieldCoverage, SnapshotManifest
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput

_MAX_MERGE_SECONDS = 0.5
"""A scorer that cannot keep up with the changelog still scores, and reports its lag."""
_MAX_GAP_COUNT = 100


class ChangelogDriver:
    """It outlives a session, so a Kafka error does not cause another restore."""

    def __init__(self, bus: Bus, topics: Topics, store: AggregateStore) -> None:
        self._bus, self._topics, self.store = bus, topics, store
        self._is_restored = False
        self.manifest: SnapshotManifest | None = None
        """The current snapshot when the session began."""
        self.topic_id: str | None = None
        self.next_offset = 0
        self.gaps: tuple[tuple[int, int], ...] = ()
        self._awaited_offset, self._awaited_since = 0, 0.0

    def open_session(
        self,
        exit_stack: ExitStack,
        output: StepOutput,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Bring the tables up to the end of the changelog. `exit_stack` closes the reader."""
        self.store.roll_back()
        topic, self._on_progress = self._topics.changelog, on_progress
        self.manifest = read_snapshot_state(
            self._bus, self._topics.snapshots, output, on_progress
        ).manifest
        is_first_session = not self._is_restored
        if self.manifest and is_first_session:
            self._restore_snapshot(self.manifest, output)
        self._is_restored = True
        reader = exit_stack.enter_context(
            closing(TopicReader(self._bus, topic, {0: self.next_offset}))
        )
        if is_recreated(reader, self.topic_id, self.next_offset):
            _report_gap(f"The topic {topic} was recreated or truncated", output)
            fields = self.store.coverage.fields
            fields |= {key: field._replace(start_offset=0) for key, field in fields.items()}
            reader, self.gaps = exit_stack.enter_context(closing(TopicReader(self._bus, topic))), ()
        # The offset after the last record that was read holds a transaction marker.
        elif (start_offset := reader.log_start_offsets[0]) > self.next_offset + 1:
            _report_gap(
                f"Retention removed {start_offset - self.next_offset:,} offsets of {topic} "
                "that no snapshot includes",
                output,
            )
            self.gaps = (*self.gaps, (self.next_offset, start_offset))[-_MAX_GAP_COUNT:]
        self._reader, self.topic_id, self._awaited_offset = reader, reader.topic_id, 0
        self.next_offset = reader.get_positions()[0]
        self.merge_to_end(output)
        if is_first_session and (row_count := self.store.tables.row_count):
            output.log_info(f"Restored the aggregates of {row_count:,} entities and pairs.")

    def _restore_snapshot(self, manifest: SnapshotManifest, output: StepOutput) -> None:
        store, topic = self.store, self._topics.snapshots
        tables = store.tables.all_tables
        if not load_snapshot(self._bus, topic, manifest, tables, output, self._on_progress):
            if read_snapshot_state(self._bus, topic, StepOutput()).manifest != manifest:
                raise BusError(f"the snapshot in {topic} was replaced while it was read")
            _report_gap(f"The snapshot in {topic} is incomplete", output)
        self.topic_id, self.next_offset = (
            manifest.changelog_topic_id,
            manifest.next_changelog_offset,
        )
        self.gaps, store.applied_block_ids = manifest.changelog_gaps, {*manifest.applied_block_ids}
        store.erasures.ids.extend(manifest.erasure_ids)
        store.coverage = Coverage(
            {
                field_id: manifest.coverage.get(field_id, FieldCoverage())
                if field_id in manifest.field_ids.values()
                else FieldCoverage(start_offset=self.next_offset)
                for field_id in store.field_ids.values()
            }
        )
        store.enforce_row_limit(output)
        for name, field_id in store.field_ids.items():
            if manifest.field_ids.get(name) != field_id:
                cause = "has another hash key" if name in manifest.field_ids else "is new"
                output.log_warning(
                    f"--entity {name} {cause}, so its aggregates start empty. "
                    "`skewline aggregates backfill` fills them from past events."
                )
        if (first_name := next(iter(store.field_ids))) != next(iter(manifest.field_ids), None):
            output.log_warning(f"{first_name} is now the first --entity, so the pairs start empty.")
        for name in manifest.field_ids.keys() - store.field_ids.keys():
            output.log_warning(f"{name} is no longer an --entity, so its aggregates are dropped.")

    def merge_to_end(self, output: StepOutput) -> None:
        """Wait for every committed block, such as the last ones of a partition's previous owner."""
        self._reader.refresh_end_offsets()
        for batch in self._reader.read_to_end():
            self.store.apply_changelog(batch, output)
            self.next_offset = self._reader.get_positions()[0]
            self._on_progress()

    def merge_available(self, now: float, output: StepOutput) -> None:
        """Merge the blocks that have arrived, and evict rows. Nothing may be uncommitted."""
        deadline, has_records = time.monotonic() + _MAX_MERGE_SECONDS, True
        while has_records and time.monotonic() < deadline:
            self.store.apply_changelog(batch := self._reader.poll(), output)
            self.next_offset, has_records = self._reader.get_positions()[0], bool(batch)
        self.store.evict_rows(now, output)
        # The high watermark passes an open transaction, which the reader cannot.
        if self.next_offset >= self._awaited_offset:
            self._awaited_offset = self._reader.get_cached_end_offsets().get(0, 0)
            self._awaited_since = now
        output.metrics.set_gauge(metrics.CHANGELOG_LAG, max(0, now - self._awaited_since))


def _report_gap(cause: str, output: StepOutput) -> None:
    output.metrics.increment_counter(metrics.CHANGELOG_GAPS)
    output.log_warning(
        f"{cause}, so the aggregates may lack some events. They recover as those events age."
    )
