"""`port.Consumer` for kafka-python."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition

from skewline.bus.kafka_python import patches
from skewline.bus.kafka_python.errors import translate_errors
from skewline.bus.port import LEAVE_GROUP_TIMEOUT_SECONDS, BusError, Offsets
from skewline.bus.timeouts import Timeouts, convert_to_ms
from skewline.messages.records import ConsumerBatch, LazyColumn


class _RebalanceListener(ConsumerRebalanceListener):
    """Runs on the client's I/O thread, where it must not block, so it only sets a flag."""

    has_rebalanced = False

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.has_rebalanced = True

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.has_rebalanced = True


class KafkaPythonConsumer:
    def __init__(self, client: Any, topic: str, timeouts: Timeouts) -> None:
        self._client, self._topic = client, topic
        self._request_timeout_ms = convert_to_ms(timeouts.request_seconds)
        self._rebalance_timeout_ms = convert_to_ms(timeouts.rebalance_seconds)
        self._listener = _RebalanceListener()
        self._on_assign: Callable[[list[int]], Offsets] | None = None
        self._action = f"read {topic}"

    def assign(self, offsets: Offsets) -> None:
        self._client.assign(self._build_topic_partitions(list(offsets)))
        self._seek_partitions(offsets)

    def subscribe(
        self, on_assign: Callable[[list[int]], Offsets], on_revoke: Callable[[], None]
    ) -> None:
        # A join always completes inside `poll`, so `on_revoke` is never needed.
        self._on_assign = on_assign
        self._action += f" as the group {self._client.config['group_id']}"
        self._client.subscribe([self._topic], listener=self._listener)
        with translate_errors(self._action):
            # A group leader without topic metadata assigns no partitions and rebalances again.
            self._client.partitions_for_topic(self._topic)

    def poll(self, timeout_seconds: float) -> ConsumerBatch:
        with translate_errors(self._action):
            if self._handle_rebalance():
                return ConsumerBatch(self._topic)
            records_by_partition = self._client.poll(timeout_ms=timeout_seconds * 1000)
            if self._handle_rebalance() or not records_by_partition:
                return ConsumerBatch(self._topic)
        records = list(chain.from_iterable(records_by_partition.values()))
        columns: list[Any] = [
            list(map(attrgetter(name), records)) for name in ("partition", "offset", "key", "value")
        ]
        columns.append(LazyColumn(records, lambda record: record.timestamp / 1000))
        columns.append(LazyColumn(records, attrgetter("headers")))
        return ConsumerBatch(self._topic, *columns)

    def _handle_rebalance(self) -> bool:
        """Returns True if it applied a new assignment."""
        if self._on_assign is None:
            return False
        if not patches.complete_join(self._client, self._rebalance_timeout_ms):
            raise BusError(
                f"could not {self._action}: the rebalance did not complete in "
                f"{self._rebalance_timeout_ms} ms"
            )
        if not self._listener.has_rebalanced:
            return False
        self._listener.has_rebalanced = False
        # The client keeps its old positions, although another member may have advanced them.
        self._seek_partitions(
            self._on_assign(
                sorted(topic_partition.partition for topic_partition in self._client.assignment())
            )
        )
        return True

    def get_group_metadata(self) -> object:
        group_metadata = self._client.group_metadata()
        # The broker would accept a commit from generation −1 without validating it.
        if group_metadata.generation_id < 0:
            raise BusError("this process was evicted from its consumer group")
        return group_metadata

    def get_committed_offsets(self, partitions: Sequence[int]) -> Offsets:
        with translate_errors(self._action):
            coordinator = self._client._coordinator
            committed_offsets = coordinator.fetch_committed_offsets(
                self._build_topic_partitions(partitions), self._rebalance_timeout_ms
            )
        return {
            topic_partition.partition: result.offset
            for topic_partition, result in committed_offsets.items()
        }

    def get_log_start_offsets(self, partitions: Sequence[int]) -> Offsets:
        return self._list_offsets(self._client.beginning_offsets, partitions)

    def get_end_offsets(self, partitions: Sequence[int]) -> Offsets:
        return self._list_offsets(self._client.end_offsets, partitions)

    def _list_offsets(self, send_request: Callable[..., Any], partitions: Sequence[int]) -> Offsets:
        with translate_errors(self._action):
            topic_partitions = self._build_topic_partitions(partitions)
            return _index_by_partition(send_request(topic_partitions, self._request_timeout_ms))

    def get_offsets_for_time(self, partitions: Sequence[int], timestamp: float) -> Offsets:
        with translate_errors(self._action):
            timestamps_ms = dict.fromkeys(
                self._build_topic_partitions(partitions), int(timestamp * 1000)
            )
            results = self._client.offsets_for_times(timestamps_ms, self._request_timeout_ms)
        return {
            topic_partition.partition: result.offset
            for topic_partition, result in results.items()
            if result
        }

    def get_positions(self) -> Offsets:
        partition_states = self._client._subscription.assignment.items()
        return {
            topic_partition.partition: state.position.offset
            for topic_partition, state in list(partition_states)
            if state.position
        }

    def get_cached_end_offsets(self) -> Offsets:
        partition_states = self._client._subscription.assignment.items()
        return {
            topic_partition.partition: state.highwater
            for topic_partition, state in list(partition_states)
            if state.highwater
        }

    def close(self) -> None:
        patches.close_consumer(self._client, convert_to_ms(LEAVE_GROUP_TIMEOUT_SECONDS))

    def _build_topic_partitions(self, partitions: Sequence[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _seek_partitions(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._client.seek(TopicPartition(self._topic, partition), offset)


def _index_by_partition(offsets: dict[TopicPartition, int]) -> Offsets:
    return {topic_partition.partition: offset for topic_partition, offset in offsets.items()}
