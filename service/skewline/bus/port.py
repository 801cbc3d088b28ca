"""The interface to Kafka. Adapters only translate; the commit protocol is in `group_member`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from skewline.bus.timeouts import Timeouts
from skewline.messages.records import ConsumerBatch, ProducerBatch

MAX_POLL_RECORDS = 8000
LEAVE_GROUP_TIMEOUT_SECONDS = 2.0

Offsets = dict[int, int]


class BusError(Exception):
    """A retriable failure. Close every client and restart from the committed offsets."""


class Consumer(Protocol):
    """Reads one topic's committed records."""

    def poll(self, timeout_seconds: float) -> ConsumerBatch:
        """Returns as soon as records are available. The batch is empty after a rebalance."""

    def assign(self, offsets: Offsets) -> None:
        """Reads each partition in `offsets` from its offset, without joining a group."""

    def subscribe(
        self, on_assign: Callable[[list[int]], Offsets], on_revoke: Callable[[], None]
    ) -> None:
        """Joins the group. `poll` calls `on_assign` for the start offsets of each assignment."""

    def get_group_metadata(self) -> object:
        """Returns the member id and generation, for `TransactionalProducer.send_offsets`."""

    def get_committed_offsets(self, partitions: Sequence[int]) -> Offsets: ...

    def get_log_start_offsets(self, partitions: Sequence[int]) -> Offsets: ...

    def get_end_offsets(self, partitions: Sequence[int]) -> Offsets:
        """A partition ends at its first open transaction."""

    def get_offsets_for_time(self, partitions: Sequence[int], timestamp: float) -> Offsets:
        """Omits partitions that have no record at or after `timestamp`, in seconds."""

    def get_positions(self) -> Offsets:
        """Returns the next offsets to fetch, which also advance past transaction markers."""

    def get_cached_end_offsets(self) -> Offsets:
        """Returns the end offsets from the last fetch, without a request to the broker."""

    def close(self) -> None: ...


class TransactionalProducer(Protocol):
    """Creating one fences earlier producers with the same id and aborts their open transaction."""

    def begin(self) -> None: ...

    def send(self, batch: ProducerBatch, partitions: Sequence[int]) -> None: ...

    def send_offsets(self, topic: str, offsets: Offsets, group_metadata: object) -> None: ...

    def flush(self) -> None:
        """Raises unless the broker has acknowledged every record."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


class Writer(Protocol):
    def write(self, batch: ProducerBatch) -> list[int]:
        """Blocks until the broker acknowledges every record, and returns their offsets."""

    def close(self) -> None: ...


class Bus(Protocol):
    timeouts: Timeouts

    def get_broker_count(self) -> int:
        """Counts the brokers that are in service."""

    def get_replica_count(self, topic: str) -> int:
        """Returns the lowest replication factor among the partitions of an existing topic."""

    def get_partition_count(self, topic: str) -> int | None:
        """Returns None if `topic` does not exist."""

    def get_topic_id(self, topic: str) -> str | None:
        """Requests the topic id (KIP-516) from a broker. A recreated topic has a new id.

        Returns None if `topic` does not exist or the broker reports no id.
        """

    def get_topic_config(self, topic: str) -> Mapping[str, str]: ...

    def create_topic(
        self,
        topic: str,
        partition_count: int,
        config: Mapping[str, str],
        *,
        validate_only: bool = False,
    ) -> None:
        """Uses `REPLICA_COUNT` replicas, or one for each broker. A no-op if `topic` exists."""

    def create_consumer(self, topic: str, group: str | None = None) -> Consumer: ...

    def create_transactional_producer(self, transactional_id: str) -> TransactionalProducer: ...

    def create_writer(self) -> Writer: ...

    def close(self) -> None: ...


def require_partition_count(bus: Bus, topic: str) -> int:
    if not (partition_count := bus.get_partition_count(topic)):
        raise BusError(f"the topic {topic} does not exist")
    return partition_count
