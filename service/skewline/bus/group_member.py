"""A consumer group member that commits its output and its offsets in one transaction."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from skewline.bus.port import Bus, BusError, Offsets, TransactionalProducer, require_partition_count
from skewline.messages.records import ConsumerBatch, ProducerBatch


@dataclass
class Assignment:
    partitions: list[int] = field(default_factory=list)
    partition_count: int = 1
    is_rebalance_complete: bool = False
    """False for the revocation that starts a rebalance."""
    is_new_group: bool = False
    """True if the group is consuming the topic for the first time."""
    has_backlog: bool = False
    skipped_offset_count: int = 0
    """Offsets skipped because their timestamps precede `start_timestamp`."""
    expired_offset_count: int = 0
    """Offsets that retention deleted before they were consumed."""
    rewound_partition_count: int = 0
    """Partitions whose committed offset exceeds their end offset. They restart at the log start."""


def commit_transaction(
    producer: TransactionalProducer,
    routed_batches: Iterable[tuple[ProducerBatch, Sequence[int]]],
    consumed_offsets: tuple[str, Offsets, object] | None = None,
) -> None:
    """Runs a whole transaction. No other code commits.

    `routed_batches` pairs each batch with its records' partitions. `consumed_offsets` holds the
    topic, the offsets and the group metadata.
    """
    producer.begin()
    for batch, partitions in routed_batches:
        producer.send(batch, partitions)
    if consumed_offsets:
        producer.send_offsets(*consumed_offsets)
    producer.flush()
    producer.commit()


class TransactionalGroupMember:
    def __init__(
        self,
        bus: Bus,
        topic: str,
        group: str,
        *,
        start_timestamp: float = 0.0,
        is_established: bool = False,
        recover_offsets: Callable[[list[int], Offsets], Offsets] = lambda _, offsets: offsets,
    ) -> None:
        """`recover_offsets` takes the assigned partitions and corrects their committed offsets.

        A partition that still has none starts at the log start offset if `is_established` is True,
        so that nothing is skipped, and otherwise at `start_timestamp`.
        """
        self._recover_offsets = recover_offsets
        self._bus, self._topic = bus, topic
        self._start_timestamp, self._is_established = start_timestamp, is_established
        self._producer: TransactionalProducer | None = None
        self._partition_counts: dict[str, int] = {}
        self._offsets: Offsets = {}
        self._group_metadata: object = None
        self._pending_assignment: Assignment | None = None
        self._consumer = bus.create_consumer(topic, group)
        self._consumer.subscribe(self._on_assign, self._on_revoke)

    def fence_producers(self, transactional_id: str) -> None:
        """Creates this member's producer, which fences all others with `transactional_id`."""
        self.close_producer()
        self._producer = self._bus.create_transactional_producer(transactional_id)

    def close_producer(self) -> None:
        if producer := self._producer:
            self._producer = None
            producer.close()

    def poll(self, timeout_seconds: float) -> ConsumerBatch | Assignment:
        """After an Assignment, records that were polled but not committed are delivered again."""
        batch = self._consumer.poll(timeout_seconds)
        assignment, self._pending_assignment = self._pending_assignment, None
        return batch if assignment is None else assignment

    def commit(self, batches: Iterable[ProducerBatch], offsets: Offsets) -> None:
        """Runs a whole transaction, so none stays open across a poll."""
        producer = self._producer
        if producer is None or not self._offsets:
            raise BusError(
                f"could not commit: this process has no producer or no assigned partition of "
                f"{self._topic}"
            )
        routed_batches = [(batch, self._resolve_partitions(batch)) for batch in batches]
        # Unchanged offsets are sent too, so that the broker validates the group generation.
        offsets = self._offsets | offsets
        commit_transaction(producer, routed_batches, (self._topic, offsets, self._group_metadata))
        self._offsets = offsets

    @property
    def offsets(self) -> Offsets:
        """Each assigned partition's last committed offset, or its start offset before a commit."""
        return self._offsets

    def get_lag(self) -> int:
        end_offsets = self._consumer.get_cached_end_offsets()
        positions = self._offsets | self._consumer.get_positions()
        return sum(
            max(0, end_offsets[partition] - positions[partition])
            for partition in self._offsets.keys() & end_offsets.keys()
        )

    def close(self) -> None:
        self.close_producer()
        self._consumer.close()

    def _resolve_partitions(self, batch: ProducerBatch) -> Sequence[int]:
        if not batch.partitions:
            return [0] * len(batch.values)
        if batch.topic not in self._partition_counts:
            self._partition_counts[batch.topic] = require_partition_count(self._bus, batch.topic)
        partition_count = self._partition_counts[batch.topic]
        if max(self._offsets) < partition_count:
            return batch.partitions
        return [partition % partition_count for partition in batch.partitions]

    def _on_revoke(self) -> None:
        self._offsets, self._pending_assignment = {}, Assignment()

    def _on_assign(self, partitions: list[int]) -> Offsets:
        # Captured at assignment, so that a commit carries the generation that read the records.
        self._group_metadata = self._consumer.get_group_metadata()
        partition_count = require_partition_count(self._bus, self._topic)
        assignment = Assignment(partitions, partition_count, is_rebalance_complete=True)
        self._offsets = self._resolve_start_offsets(assignment) if partitions else {}
        self._pending_assignment = assignment
        return self._offsets

    def _resolve_start_offsets(self, assignment: Assignment) -> Offsets:
        group_offsets = self._consumer.get_committed_offsets(assignment.partitions)
        committed_offsets = self._recover_offsets(assignment.partitions, group_offsets)
        uncommitted_partitions = [
            partition for partition in assignment.partitions if partition not in committed_offsets
        ]
        log_start_offsets = self._consumer.get_log_start_offsets(assignment.partitions)
        end_offsets = self._consumer.get_end_offsets(assignment.partitions)
        start_offsets = dict(log_start_offsets)
        if uncommitted_partitions and self._start_timestamp and not self._is_established:
            timestamp_offsets = self._consumer.get_offsets_for_time(
                uncommitted_partitions, self._start_timestamp
            )
            for partition in uncommitted_partitions:
                end_offset = end_offsets[partition]
                start_offsets[partition] = min(
                    timestamp_offsets.get(partition, end_offset), end_offset
                )
        assignment.is_new_group = bool(uncommitted_partitions and not self._is_established)
        assignment.skipped_offset_count = sum(
            start_offsets[partition] - log_start_offsets[partition]
            for partition in uncommitted_partitions
        )
        for partition, offset in committed_offsets.items():
            log_start_offset, end_offset = log_start_offsets[partition], end_offsets[partition]
            assignment.expired_offset_count += max(0, log_start_offset - offset)
            assignment.rewound_partition_count += offset > end_offset
            start_offsets[partition] = (
                offset if log_start_offset <= offset <= end_offset else log_start_offset
            )
        assignment.has_backlog = start_offsets != end_offsets
        return start_offsets
