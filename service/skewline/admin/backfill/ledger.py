"""Reads the ledger of backfilled events, and writes it in one transaction with their blocks."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched, compress

import msgspec
import numpy as np

from skewline.admin.backfill.fingerprints import SALT_SECONDS, Fingerprints, Mask
from skewline.admin.backfill.service_state import ServiceState
from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.event_time import DAY_SECONDS
from skewline.aggregates.eviction import MAX_IDLE_SECONDS
from skewline.aggregates.hash_index import RowArray
from skewline.bus.group_member import commit_transaction
from skewline.bus.port import Bus, BusError
from skewline.bus.topic_reader import TopicReader
from skewline.errors import SkewlineError
from skewline.messages.aggregates import MAX_ARRAY_BYTES, ValueArray, decode_record, unpack_values
from skewline.messages.backfill import BARRIER_KEY, LEDGER_KEY_PREFIX, LedgerRecord
from skewline.messages.records import ProducerBatch
from skewline.messages.stored import UnreadableRecordError
from skewline.messages.topics import Topics

_BLOCKS_PER_TRANSACTION = 4
"""Scorers cannot read past an open transaction, so each is short."""
_BLOCK_SECONDS = 7 * DAY_SECONDS
"""A block's entities share one time of last use, from which they are evicted."""


class Ledger:
    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        service: ServiceState,
        time_range: tuple[float, float],
        barrier: bytes | None = None,
    ) -> None:
        """Read at least up to `barrier`, and keep the records that overlap `time_range`."""
        self._service, self._time_range = service, time_range
        self._records: dict[bytes, LedgerRecord] = {}
        self.corrections: dict[bytes, bytes | None] = {}
        """New values for the records whose blocks were lost, for some or all of their fields."""
        deadline = time.monotonic() + 4 * bus.timeouts.transaction_seconds
        with closing(TopicReader(bus, topics.snapshots)) as reader:
            # A scorer's open transaction hides the records after it.
            while not self._read_records(reader, barrier):
                if time.monotonic() > deadline:
                    raise BusError(f"could not read {topics.snapshots} to its end")
                time.sleep(0.05)
                reader.refresh_end_offsets()

    @property
    def records(self) -> list[LedgerRecord]:
        return list(self._records.values())

    def _read_records(self, reader: TopicReader, barrier: bytes | None) -> bool:
        """Return whether `barrier` was read."""
        has_barrier = barrier is None
        for batch in reader.read_to_end():
            for key, value in zip(batch.keys, batch.values, strict=True):
                has_barrier |= key == BARRIER_KEY and value == barrier
                if key and key.startswith(LEDGER_KEY_PREFIX):
                    self._records.pop(key, None)
                    self.corrections.pop(key, None)
                    if value:
                        self._add_record(key, decode_ledger_record(value, batch.topic))
        return has_barrier

    def _add_record(self, key: bytes, record: LedgerRecord) -> None:
        field_ids = self._service.find_retained_field_ids(record)
        if field_ids != record.counted_field_ids:
            record = msgspec.structs.replace(record, counted_field_ids=field_ids)
            self.corrections[key] = record.encode() if field_ids else None
        times, (start_time, end_time) = unpack_values(record.times), self._time_range
        if times.max() >= start_time - SALT_SECONDS and times.min() <= end_time + SALT_SECONDS:
            self._records[key] = record


def decode_ledger_record(value: bytes, topic: str) -> LedgerRecord:
    try:
        return decode_record(value, LedgerRecord)
    except UnreadableRecordError as error:
        raise SkewlineError(
            f"the events that were backfilled are unknown, because {topic} has an unreadable "
            f"record: {error}"
        ) from None


class BackfillWriter:
    """Creating one fences any other backfill of the deployment."""

    def __init__(self, bus: Bus, topics: Topics) -> None:
        self._bus, self._topics = bus, topics
        self._producer = bus.create_transactional_producer(f"{topics.name}.backfill")

    def load_ledger(self, service: ServiceState, time_range: tuple[float, float]) -> Ledger:
        topic, barrier = self._topics.snapshots, uuid.uuid4().bytes
        self._commit([ProducerBatch(topic, [BARRIER_KEY], [barrier])])
        ledger = Ledger(self._bus, self._topics, service, time_range, barrier)
        for records in batched(ledger.corrections.items(), _BLOCKS_PER_TRANSACTION, strict=False):
            self._commit([ProducerBatch(topic, *zip(*records, strict=True))])
        return ledger

    def write_events(
        self,
        events: EventColumns,
        fingerprints: Fingerprints,
        field_ids: Sequence[str],
        is_new: Mask,
        now: float,
        *,
        is_amount_only: bool = False,
    ) -> None:
        """`events` are in time order. `is_new` has the shape of their hashes.

        With `is_amount_only`, `is_new` marks counted events, and only their amounts are added.
        """
        ages = events.times[-1] - events.times
        is_uncounted = ~is_new & (events.hashes != 0)
        max_event_count = MAX_ARRAY_BYTES // (8 * (2 + len(fingerprints.columns)))
        block_rows = _split_rows(ages, is_new.any(axis=0), is_uncounted, max_event_count)
        offset, topics = 0, self._topics
        with closing(TopicReader(self._bus, topics.changelog, tail_offset_count=1)) as reader:
            for transaction_rows in batched(block_rows, _BLOCKS_PER_TRANSACTION, strict=False):
                reader.refresh_end_offsets()
                offset, batches = max(offset, reader.end_offsets[0]), []
                for rows in transaction_rows:
                    uncounted_ids = tuple(compress(field_ids, is_uncounted[:, rows[0]]))
                    counted_ids = tuple(key for key in field_ids if key not in uncounted_ids)
                    [block] = events.select_events(rows).build_blocks(
                        field_ids,
                        max(now - float(ages[rows[-1]]), 0),
                        is_backfill=True,
                        uncounted_field_ids=tuple(field_ids) if is_amount_only else uncounted_ids,
                        amount_field_ids=counted_ids if is_amount_only else (),
                    )
                    record = LedgerRecord(
                        changelog_topic_id=reader.topic_id,
                        min_changelog_offset=offset,
                        counted_field_ids=counted_ids,
                        is_amount_only=is_amount_only,
                        **fingerprints.select_events(rows).pack_columns(),
                    )
                    block_id, offset = uuid.uuid4(), offset + 1
                    ledger_key = LEDGER_KEY_PREFIX + block_id.hex.encode()
                    batches += [
                        ProducerBatch(topics.changelog, [block_id.bytes], [block.encode()]),
                        ProducerBatch(topics.snapshots, [ledger_key], [record.encode()]),
                    ]
                self._commit(batches)

    def _commit(self, batches: Sequence[ProducerBatch]) -> None:
        commit_transaction(self._producer, [(batch, [0] * len(batch.keys)) for batch in batches])

    def close(self) -> None:
        self._producer.close()


def _split_rows(
    ages: ValueArray, is_selected: Mask, is_uncounted: Mask, max_event_count: int
) -> Iterator[RowArray]:
    """Yield each block's rows: those of one period that have the same uncounted fields."""
    if not len(rows := np.flatnonzero(is_selected)):
        return
    periods = ages[rows].clip(max=MAX_IDLE_SECONDS + _BLOCK_SECONDS) // _BLOCK_SECONDS
    patterns = (1 << np.arange(len(is_uncounted))) @ is_uncounted[:, rows]
    group_keys = patterns - (periods.astype(int) << len(is_uncounted))
    order = np.argsort(group_keys, stable=True)
    for group in np.split(rows[order], np.flatnonzero(np.diff(group_keys[order])) + 1):
        yield from np.split(group, range(max_event_count, len(group), max_event_count))
