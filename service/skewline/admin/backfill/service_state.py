"""What the snapshots and changelog topics show of the scorers' aggregates."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress

from skewline.aggregates.coverage import Coverage
from skewline.bus.port import Bus
from skewline.bus.topic_id import is_other_topic
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.snapshot_reader import iter_records, read_snapshot_state
from skewline.errors import SkewlineError
from skewline.messages.aggregates import EventBlock, LabelBlock, decode_record
from skewline.messages.backfill import LedgerRecord
from skewline.messages.stored import UnreadableRecordError
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput


class ServiceState:
    def __init__(self, bus: Bus, topics: Topics) -> None:
        manifest = self._manifest = read_snapshot_state(
            bus, topics.snapshots, StepOutput()
        ).manifest
        self._coverage = Coverage(manifest.coverage if manifest else None)
        self.live_field_ids = tuple(manifest.field_ids.values()) if manifest else ()
        """The fields that scorers counted last. It is empty before their first event."""
        is_current = manifest and not is_other_topic(
            manifest.changelog_topic_id, bus.get_topic_id(topics.changelog)
        )
        start_offset = manifest.next_changelog_offset if manifest and is_current else 0
        with closing(TopicReader(bus, topics.changelog, {0: start_offset})) as reader:
            self.topic_id, self._log_start_offset = reader.topic_id, reader.log_start_offsets[0]
            for _, _, value in iter_records(reader):
                with suppress(UnreadableRecordError):
                    self._observe_block(decode_record(value, EventBlock | LabelBlock))

    def _observe_block(self, block: EventBlock | LabelBlock) -> None:
        if isinstance(block, EventBlock) and not block.is_backfill:
            self.live_field_ids = block.field_ids
            self._coverage.observe_block(block)

    def get_live_start_times(self, field_ids: Sequence[str]) -> list[float]:
        times = (self._coverage.get_field(field_id).live_start_time for field_id in field_ids)
        return [math.inf if time is None else time for time in times]

    def validate_hash_key(self, names: Sequence[str], field_ids: Sequence[str]) -> None:
        """A manifest can be a day old, so the scorers' latest block takes precedence."""
        for name, field_id in zip(names, field_ids, strict=True):
            service_id = self._manifest.field_ids.get(name) if self._manifest else None
            if service_id and field_id not in self.live_field_ids:
                alternative = " or no longer aggregates it" if service_id == field_id else ""
                raise SkewlineError(
                    f"the service hashes --entity {name} with another key{alternative}, so no "
                    "entity would match; pass the service's --entity-hash-key-file, or omit it if "
                    "the service has none"
                )

    def find_retained_field_ids(self, record: LedgerRecord) -> tuple[str, ...]:
        """Return the fields for which the record's block is in the snapshot or will be read."""
        manifest, offset = self._manifest, record.min_changelog_offset
        is_current_topic = not is_other_topic(record.changelog_topic_id, self.topic_id)
        if manifest and is_other_topic(record.changelog_topic_id, manifest.changelog_topic_id):
            # The block is newer than the snapshot, or it was in a topic that scorers read earlier.
            is_in_snapshot = not is_current_topic
        elif manifest and offset < manifest.next_changelog_offset:
            if any(start <= offset < stop for start, stop in manifest.changelog_gaps):
                return ()
            is_in_snapshot = True
        else:
            is_in_snapshot = False
        if manifest and is_in_snapshot:
            snapshot_ids = manifest.field_ids.values()
            return tuple(
                key
                for key in record.counted_field_ids
                if key in snapshot_ids and offset >= self._coverage.get_field(key).start_offset
            )
        is_readable = is_current_topic and offset >= self._log_start_offset
        return record.counted_field_ids if is_readable else ()
