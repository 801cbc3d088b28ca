"""A scorer's tables, kept equal to the changelog topic plus its own uncommitted events."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import groupby

import numpy as np

from skewline import metrics
from skewline.aggregates.coverage import Coverage
from skewline.aggregates.entity_tables import EntityTables
from skewline.aggregates.erasures import RecentErasures
from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.eviction import RowEvictor
from skewline.aggregates.hashing import EntityHasher
from skewline.aggregates.recent_aggregates import RecentAggregates
from skewline.features.aggregate_columns import NOT_COMPUTED, AggregateBatch
from skewline.messages.aggregates import (
    ChangelogBlock,
    ErasureBlock,
    EventBlock,
    LabelBlock,
    decode_record,
    unpack_hashes,
)
from skewline.messages.records import ConsumerBatch, ProducerBatch
from skewline.messages.stored import UnreadableRecordError
from skewline.settings.aggregates import AggregateSettings
from skewline.step_output import StepOutput

_CHUNK_EVENT_COUNT = 4096
"""A chunk's arrays stay in the CPU cache."""
_BLOCK_COST_IN_EVENTS = 50


class AggregateStore:
    def __init__(
        self,
        settings: AggregateSettings,
        changelog_topic: str,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        """With a reentrant `lock`, another thread may call `read_aggregates`."""
        self._lock = lock or nullcontext()
        self.recent_aggregates = RecentAggregates(settings) if lock else None
        secret_key = settings.get_entity_hash_key()
        self.field_ids = {
            name: EntityHasher(name, secret_key).field_id for name in settings.entity_names
        }
        self.tables = EntityTables(settings, list(self.field_ids.values()))
        self._topic, self.max_row_count = changelog_topic, settings.max_aggregate_rows
        self.applied_block_ids: set[bytes] = set()
        """Committed blocks that the tables include, and that `apply_changelog` has not reached."""
        self._uncommitted_block_ids: list[bytes] = []
        self.coverage = Coverage()
        self.erasures = RecentErasures()
        self.tail_work = 0
        """The cost of merging the blocks since the last snapshot, in units of one event."""
        self._evictor = RowEvictor(self.tables, self.max_row_count)

    def add_events(
        self,
        events: EventColumns,
        now: float,
        output: StepOutput,
        timestamps: Sequence[float] = (),
        recent_keys: Sequence[int] = (),
    ) -> AggregateBatch:
        """Return the aggregates of `events`. The caller then commits `output` or rolls back."""
        with self._lock:
            aggregates, parts = self._compute_aggregates(events, now, timestamps)
            if self.recent_aggregates:
                self.recent_aggregates.add_events(recent_keys, aggregates.values, now)
        for part, uncounted_ids in parts:
            for block in part.build_blocks(
                self.tables.field_ids, now, uncounted_field_ids=uncounted_ids
            ):
                self._uncommitted_block_ids.append(block_id := uuid.uuid4().bytes)
                output.records.append(ProducerBatch(self._topic, [block_id], [block.encode()]))
                self._observe_block(block)
        return aggregates

    def preview_events(
        self, events: EventColumns, now: float, timestamps: Sequence[float] = ()
    ) -> AggregateBatch:
        """Return what `add_events` would, and leave the tables unchanged."""
        undo_counts = {table: len(table.undo_log) for table in self.tables.event_tables.values()}
        with self._lock:
            aggregates, _ = self._compute_aggregates(events, now, timestamps)
            for table, undo_count in undo_counts.items():
                table.roll_back(undo_count)
        return aggregates

    def read_aggregates(
        self, events: EventColumns, ids: Sequence[str | None], now: float
    ) -> AggregateBatch:
        """Count nothing. An event that was just added gets the aggregates that it had then."""
        timed_events = replace(events, times=np.nan_to_num(events.times, nan=now))
        with self._lock:
            aggregates = self.tables.read_aggregates(timed_events)
            if self.recent_aggregates:
                for index, values in self.recent_aggregates.find_values(events, ids, now).items():
                    aggregates.values[:, index] = values
        return aggregates

    def _compute_aggregates(
        self, events: EventColumns, now: float, timestamps: Sequence[float]
    ) -> tuple[AggregateBatch, list[tuple[EventColumns, tuple[str, ...]]]]:
        """Also return the events in parts, each with the fields that it was not counted for."""
        mask, field_ids = self.coverage.find_backfilled_events(
            self.tables.field_ids, events.times, timestamps
        )
        parts: list[tuple[EventColumns, tuple[str, ...]]] = [(events, ())]
        if mask.any():
            parts = [(events.select_events(~mask), ()), (events.select_events(mask), field_ids)]
        batches = [
            self.tables.compute_aggregates(chunk, now, uncounted_ids)
            for part, uncounted_ids in parts
            for chunk in part.split_events(_CHUNK_EVENT_COUNT)
        ]
        aggregates = batches[0] if len(batches) == 1 else AggregateBatch.concatenate(batches)
        if mask.any():
            aggregates = aggregates.select_events(mask.argsort(stable=True).argsort())
            # The tables already include these events and later ones.
            aggregates.values[:, mask] = NOT_COMPUTED
        return aggregates, parts

    def _observe_block(self, block: EventBlock) -> None:
        self.tail_work += len(block.times) // 8 + _BLOCK_COST_IN_EVENTS
        self.coverage.observe_block(block)

    def commit(self) -> None:
        self.applied_block_ids.update(self._uncommitted_block_ids)
        self._uncommitted_block_ids.clear()
        for table in self.tables.event_tables.values():
            table.undo_log.clear()

    def roll_back(self) -> None:
        """If the commit succeeded after all, its blocks are applied from the changelog."""
        self._uncommitted_block_ids.clear()
        with self._lock:
            for table in self.tables.event_tables.values():
                table.roll_back()

    def apply_changelog(self, batch: ConsumerBatch, output: StepOutput) -> None:
        """Nothing may be uncommitted, because the undo log would also revert these blocks."""
        # Blocks are tiny at low event rates, so those of one minute are merged at once.
        for group_key, blocks in groupby(self._decode_new_blocks(batch, output), _get_group_key):
            parts = []
            for block in blocks:
                if isinstance(block, LabelBlock):
                    with self._lock:
                        self.tables.apply_label_block(block)
                    self.tail_work += len(block.hashes) // 8 + _BLOCK_COST_IN_EVENTS
                elif isinstance(block, ErasureBlock):
                    self._apply_erasure(block)
                else:
                    parts.append(part := EventColumns.from_block(block, self.tables.field_ids))
                    if self.erasures.clear_erased_hashes(block, part.hashes):
                        # A restore could count this block whole, so a snapshot must follow it.
                        self.tail_work += self.max_row_count
                    self._observe_block(block)
            if group_key:
                events = EventColumns.concatenate(parts)
                for chunk in events.split_events(_CHUNK_EVENT_COUNT):
                    self._merge_events(chunk, block.created_at, *group_key[1:])
                    self.commit()
                self.enforce_row_limit(output)
                output.metrics.increment_counter(metrics.CHANGELOG_EVENTS, len(events))

    def _apply_erasure(self, block: ErasureBlock) -> None:
        with self._lock:
            self.tables.erase_entities(unpack_hashes(block.hashes))
            if self.recent_aggregates:
                self.recent_aggregates.clear()
        self.erasures.add_block(block)

    def _merge_events(
        self,
        events: EventColumns,
        now: float,
        uncounted_ids: Sequence[str],
        amount_ids: Sequence[str],
    ) -> None:
        with self._lock:
            if (recent := self.recent_aggregates) and not uncounted_ids:
                values = self.tables.compute_aggregates(events, now).values
                recent.add_events(recent.build_keys(events), values, now)
            else:
                self.tables.add_events(events, now, uncounted_ids, amount_ids)

    def _decode_new_blocks(
        self, batch: ConsumerBatch, output: StepOutput
    ) -> Iterator[ChangelogBlock]:
        for offset, block_id, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
            if block_id in self.applied_block_ids:
                self.applied_block_ids.remove(block_id)
                continue
            try:
                yield decode_record(value, ChangelogBlock)
            except UnreadableRecordError as error:
                output.report_unreadable(batch.topic, offset, error)

    def evict_rows(self, now: float, output: StepOutput) -> None:
        with self._lock:
            self._evictor.evict_rows(now, output)

    def enforce_row_limit(self, output: StepOutput) -> None:
        with self._lock:
            self._evictor.enforce_row_limit(output)


def _get_group_key(block: ChangelogBlock) -> tuple[int, tuple[str, ...], tuple[str, ...]] | None:
    if not isinstance(block, EventBlock):
        return None
    return int(block.created_at) // 60, block.uncounted_field_ids, block.amount_field_ids
