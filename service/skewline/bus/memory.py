"""An in-memory bus for the demo and tests. It passes the same contract tests as the real ones."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from skewline.bus import port
from skewline.bus.port import BusError, Offsets
from skewline.bus.timeouts import Timeouts
from skewline.bus.topic_id import format_topic_id
from skewline.messages.records import ConsumerBatch, ProducerBatch


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes], ...]
    timestamp: float


@dataclass
class _PartitionLog:
    records: list[Record] = field(default_factory=list)
    start_offset: int = 0
    end_offset: int = 0


@dataclass
class _ConsumerGroup:
    """As in Kafka, a rebalance completes only after every member has rejoined by polling."""

    members: list[_MemoryConsumer] = field(default_factory=list)
    pending_members: set[_MemoryConsumer] = field(default_factory=set)
    generation: int = 0
    committed_offsets: dict[tuple[str, int], int] = field(default_factory=dict)


class MemoryBus:
    timeouts = Timeouts()

    def __init__(self, *, retained_record_count: int | None = None) -> None:
        """At twice `retained_record_count` records, a partition is compacted or truncated.

        If it is set, `retention.ms` applies too.
        """
        self.condition = threading.Condition()
        self.logs: dict[str, list[_PartitionLog]] = {}
        self.groups: dict[str, _ConsumerGroup] = {}
        self.active_producers: dict[str, object] = {}
        self._topic_configs: dict[str, dict[str, str]] = {}
        self._topic_ids: dict[str, str | None] = {}
        self._id_counter = count(1)
        self._retained_record_count = retained_record_count

    def get_broker_count(self) -> int:
        return 1

    def get_replica_count(self, topic: str) -> int:
        return 1

    def get_partition_count(self, topic: str) -> int | None:
        with self.condition:
            return len(self.logs.get(topic, ())) or None

    def get_topic_id(self, topic: str) -> str | None:
        with self.condition:
            return self._topic_ids.get(topic)

    def get_topic_config(self, topic: str) -> Mapping[str, str]:
        with self.condition:
            port.require_partition_count(self, topic)
            return {"cleanup.policy": "delete"} | self._topic_configs[topic]

    def get_partition_log(self, topic: str, partition: int) -> _PartitionLog:
        with self.condition:
            if partition >= port.require_partition_count(self, topic):
                raise BusError(f"partition {partition} of the topic {topic} does not exist")
            return self.logs[topic][partition]

    def create_topic(
        self,
        topic: str,
        partition_count: int,
        config: Mapping[str, str],
        *,
        validate_only: bool = False,
    ) -> None:
        if validate_only:
            return
        with self.condition:
            self._topic_configs.setdefault(topic, dict(config))
            self.logs.setdefault(topic, [_PartitionLog() for _ in range(partition_count)])
            self._topic_ids.setdefault(topic, format_topic_id(next(self._id_counter).to_bytes(16)))

    def delete_topic(self, topic: str) -> None:
        """As in Kafka, this also deletes every group's committed offsets for `topic`."""
        with self.condition:
            partition_count = port.require_partition_count(self, topic)
            del self.logs[topic], self._topic_configs[topic], self._topic_ids[topic]
            for group in list(self.groups.values()):
                for partition in range(partition_count):
                    group.committed_offsets.pop((topic, partition), None)
            self.condition.notify_all()

    def delete_records(self, topic: str, end_offset: int | None = None) -> None:
        """Advances each log start offset to `end_offset`, by default the partition's end."""
        with self.condition:
            port.require_partition_count(self, topic)
            for log in self.logs[topic]:
                log.start_offset = log.end_offset if end_offset is None else end_offset
                del log.records[: bisect_left(log.records, log.start_offset, key=itemgetter(0))]

    def create_consumer(self, topic: str, group: str | None = None) -> port.Consumer:
        consumer_group = (
            self.groups.setdefault(group, _ConsumerGroup()) if group else _ConsumerGroup()
        )
        return _MemoryConsumer(self, topic, consumer_group)

    def create_transactional_producer(self, transactional_id: str) -> port.TransactionalProducer:
        return _MemoryProducer(self, transactional_id)

    def create_writer(self) -> port.Writer:
        return self

    def write(self, batch: ProducerBatch) -> list[int]:
        offsets, timestamp = [], time.time()
        partitions = batch.partitions or [0] * len(batch.values)
        with self.condition:
            port.require_partition_count(self, batch.topic)
            logs = self.logs[batch.topic]
            for partition, key, value in zip(partitions, batch.keys, batch.values, strict=True):
                log = logs[partition]
                log.records.append(Record(log.end_offset, key, value, batch.headers, timestamp))
                offsets.append(log.end_offset)
                log.end_offset += 1
            retained_count = self._retained_record_count
            retention_ms = int(self._topic_configs[batch.topic].get("retention.ms", -1))
            for log in logs:
                if retained_count and retention_ms >= 0:
                    _delete_expired_records(log, timestamp - retention_ms / 1000)
                if retained_count and len(log.records) > 2 * retained_count:
                    self._apply_cleanup_policy(batch.topic, log, retained_count)
            self.condition.notify_all()
        return offsets

    def _apply_cleanup_policy(self, topic: str, log: _PartitionLog, retained_count: int) -> None:
        if self.get_topic_config(topic)["cleanup.policy"] == "compact":
            log.records = sorted({record.key: record for record in log.records}.values())
        else:
            log.records = log.records[-retained_count:]
            log.start_offset = log.records[0].offset

    def close(self) -> None:
        """A no-op: the bus holds no resources and stays usable by other clients."""


def _delete_expired_records(log: _PartitionLog, min_timestamp: float) -> None:
    if count := bisect_left(log.records, min_timestamp, key=attrgetter("timestamp")):
        log.start_offset = log.records[count - 1].offset + 1
        del log.records[:count]


class _MemoryConsumer:
    def __init__(self, bus: MemoryBus, topic: str, group: _ConsumerGroup) -> None:
        self._bus, self._topic, self._group = bus, topic, group
        self._positions: Offsets = {}
        self._generation = 0
        self._callbacks: tuple[Callable[[list[int]], Offsets], Callable[[], None]] | None = None

    def assign(self, offsets: Offsets) -> None:
        self._positions = dict(offsets)

    def subscribe(
        self, on_assign: Callable[[list[int]], Offsets], on_revoke: Callable[[], None]
    ) -> None:
        with self._bus.condition:
            self._callbacks = on_assign, on_revoke
            self._group.members.append(self)
            self._begin_rebalance()

    def poll(self, timeout_seconds: float) -> ConsumerBatch:
        deadline = time.monotonic() + timeout_seconds
        with self._bus.condition:
            while not self._handle_rebalance():
                if (batch := self._fetch_batch()) or time.monotonic() >= deadline:
                    return batch
                self._bus.condition.wait(deadline - time.monotonic())
        return ConsumerBatch(self._topic)

    def _begin_rebalance(self) -> None:
        self._group.pending_members = set(self._group.members)
        self._bus.condition.notify_all()

    def _handle_rebalance(self) -> bool:
        """Returns True if it called `on_revoke` or `on_assign`."""
        if not self._callbacks:
            return False
        group, (on_assign, on_revoke) = self._group, self._callbacks
        if self in group.pending_members:
            group.pending_members.remove(self)
            group.generation += not group.pending_members
            self._positions = {}
            self._bus.condition.notify_all()
            on_revoke()
            return True
        if group.pending_members or self._generation == group.generation:
            return False
        self._generation = group.generation
        partition_slice = slice(group.members.index(self), None, len(group.members))
        partition_count = port.require_partition_count(self._bus, self._topic)
        self.assign(on_assign(list(range(partition_count))[partition_slice]))
        return True

    def _fetch_batch(self) -> ConsumerBatch:
        partitions: list[int] = []
        records: list[Record] = []
        for partition, position in self._positions.items():
            log = self._get_log(partition)
            if not log.start_offset <= position <= log.end_offset:
                raise BusError(
                    f"could not read {self._topic}: offset {position} of partition {partition} is "
                    f"outside the range {log.start_offset} to {log.end_offset}"
                )
            start_index = bisect_left(log.records, position, key=itemgetter(0))
            end_index = start_index + port.MAX_POLL_RECORDS // len(self._positions) + 1
            fetched_records = log.records[start_index:end_index]
            if fetched_records:
                self._positions[partition] = fetched_records[-1].offset + 1
            partitions += [partition] * len(fetched_records)
            records += fetched_records
        if not records:
            return ConsumerBatch(self._topic)
        offsets, keys, values, headers, timestamps = zip(*records, strict=True)
        return ConsumerBatch(self._topic, partitions, offsets, keys, values, timestamps, headers)

    def _get_log(self, partition: int) -> _PartitionLog:
        return self._bus.get_partition_log(self._topic, partition)

    def get_group_metadata(self) -> object:
        return self._group, self, self._generation

    def get_committed_offsets(self, partitions: Sequence[int]) -> Offsets:
        committed_offsets = self._group.committed_offsets
        return {
            partition: committed_offsets[self._topic, partition]
            for partition in partitions
            if (self._topic, partition) in committed_offsets
        }

    def get_log_start_offsets(self, partitions: Sequence[int]) -> Offsets:
        return {partition: self._get_log(partition).start_offset for partition in partitions}

    def get_end_offsets(self, partitions: Sequence[int]) -> Offsets:
        return {partition: self._get_log(partition).end_offset for partition in partitions}

    def get_offsets_for_time(self, partitions: Sequence[int], timestamp: float) -> Offsets:
        return {
            partition: record.offset
            for partition in partitions
            for record in reversed(self._get_log(partition).records)
            if record.timestamp >= timestamp
        }

    def get_positions(self) -> Offsets:
        return dict(self._positions)

    def get_cached_end_offsets(self) -> Offsets:
        return self.get_end_offsets(list(self._positions))

    def close(self) -> None:
        with self._bus.condition:
            if self in self._group.members:
                self._group.members.remove(self)
                self._begin_rebalance()


class _MemoryProducer:
    """Buffers records until the commit, so consumers never see an aborted transaction."""

    def __init__(self, bus: MemoryBus, transactional_id: str) -> None:
        self._bus, self._transactional_id = bus, transactional_id
        bus.active_producers[transactional_id] = self
        self.begin()

    def begin(self) -> None:
        self._batches: list[ProducerBatch] = []
        self._offsets: dict[tuple[str, int], int] = {}
        self._group_metadata: Any = None

    def send(self, batch: ProducerBatch, partitions: Sequence[int]) -> None:
        self._batches.append(replace(batch, partitions=partitions))

    def send_offsets(self, topic: str, offsets: Offsets, group_metadata: object) -> None:
        self._offsets = {(topic, partition): offset for partition, offset in offsets.items()}
        self._group_metadata = group_metadata

    def flush(self) -> None:
        if self._bus.active_producers[self._transactional_id] is not self:
            raise BusError(
                "could not write: fenced by a newer producer with the transactional id "
                f"{self._transactional_id}"
            )

    def commit(self) -> None:
        with self._bus.condition:
            self.flush()
            # Checked before any change, so that a deleted topic cannot cause a partial commit.
            for batch in self._batches:
                self._bus.get_partition_log(batch.topic, max(batch.partitions or [0]))
            for topic, partition in self._offsets:
                self._bus.get_partition_log(topic, partition)
            if self._group_metadata:
                group, member, generation = self._group_metadata
                if member not in group.members or generation != group.generation:
                    raise BusError(
                        f"could not commit offsets: the membership of generation {generation} "
                        "is no longer valid"
                    )
                group.committed_offsets.update(self._offsets)
            for batch in self._batches:
                self._bus.write(batch)

    def close(self) -> None:
        self.begin()
