"""`port.Consumer` for confluent-kafka."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from skewline.bus.confluent.errors import translate_errors
from skewline.bus.port import LEAVE_GROUP_TIMEOUT_SECONDS, MAX_POLL_RECORDS, Offsets
from skewline.bus.timeouts import Timeouts
from skewline.bus.watchdog import call_with_timeout
from skewline.messages.records import ConsumerBatch, Headers, LazyColumn

_LEADER_ERRORS = (
    "NOT_LEADER_FOR_PARTITION",
    "LEADER_NOT_AVAILABLE",
    "FENCED_LEADER_EPOCH",
    "UNKNOWN_LEADER_EPOCH",
)


class ConfluentConsumer:
    def __init__(self, client: Any, topic: str, group: str, timeouts: Timeouts) -> None:
        self._client, self._topic, self._timeouts = client, topic, timeouts
        self._action = f"read {topic} as the group {group}"
        self._pending_callback: Callable[[], None] | None = None

    def assign(self, offsets: Offsets) -> None:
        self._client.assign(
            [
                TopicPartition(self._topic, partition, offset)
                for partition, offset in offsets.items()
            ]
        )

    def subscribe(
        self, on_assign: Callable[[list[int]], Offsets], on_revoke: Callable[[], None]
    ) -> None:
        # `consume` continues after a callback and would mix the records of two assignments,
        # so the new assignment is applied only after that call returns.
        def handle_assignment(_: Any, topic_partitions: list[TopicPartition]) -> None:
            self._client.assign([])
            partitions = sorted(topic_partition.partition for topic_partition in topic_partitions)
            self._pending_callback = lambda: self.assign(on_assign(partitions))

        def handle_revocation(*_: Any) -> None:
            self._client.unassign()
            self._pending_callback = on_revoke

        self._client.subscribe(
            [self._topic], handle_assignment, handle_revocation, handle_revocation
        )

    def poll(self, timeout_seconds: float) -> ConsumerBatch:
        with translate_errors(self._action):
            messages = self._client.consume(MAX_POLL_RECORDS, 0)
            should_block = timeout_seconds and not messages and not self._pending_callback
            # `consume` would block until the batch is full or the timeout expires.
            if should_block and (first_message := self._client.poll(timeout_seconds)) is not None:
                messages = [first_message, *self._client.consume(MAX_POLL_RECORDS - 1, 0)]
            if callback := self._pending_callback:
                messages, self._pending_callback = [], None
                callback()
            if any(map(Message.error, messages)):
                raise KafkaException(next(filter(None, map(Message.error, messages))))
        return build_consumer_batch(self._topic, messages)

    def get_group_metadata(self) -> object:
        with translate_errors(self._action):
            return self._client.consumer_group_metadata()

    def get_committed_offsets(self, partitions: Sequence[int]) -> Offsets:
        topic_partitions = [TopicPartition(self._topic, partition) for partition in partitions]
        with translate_errors(self._action):
            # The request blocks until a killed member's open transaction times out.
            results = _filter_valid_offsets(
                self._client.committed(topic_partitions, self._timeouts.rebalance_seconds)
            )
        return {topic_partition.partition: topic_partition.offset for topic_partition in results}

    def get_log_start_offsets(self, partitions: Sequence[int]) -> Offsets:
        return self._list_offsets(partitions, OFFSET_BEGINNING)

    def get_end_offsets(self, partitions: Sequence[int]) -> Offsets:
        return self._list_offsets(partitions, OFFSET_END)

    def get_offsets_for_time(self, partitions: Sequence[int], timestamp: float) -> Offsets:
        return self._list_offsets(partitions, int(timestamp * 1000))

    def get_positions(self) -> Offsets:
        with translate_errors(self._action):
            results = _filter_valid_offsets(self._client.position(self._client.assignment()))
        return {topic_partition.partition: topic_partition.offset for topic_partition in results}

    def get_cached_end_offsets(self) -> Offsets:
        with translate_errors(self._action):
            get_watermarks = self._client.get_watermark_offsets
            end_offsets = {
                topic_partition.partition: get_watermarks(topic_partition, cached=True)[1]
                for topic_partition in self._client.assignment()
            }
        return {partition: offset for partition, offset in end_offsets.items() if offset >= 0}

    def close(self) -> None:
        # Leaving the group blocks while its coordinator is unresponsive.
        with suppress(KafkaException, TimeoutError):
            call_with_timeout(self._client.close, timeout_seconds=LEAVE_GROUP_TIMEOUT_SECONDS)

    def _list_offsets(self, partitions: Sequence[int], timestamp_ms: int) -> Offsets:
        topic_partitions = [
            TopicPartition(self._topic, partition, timestamp_ms) for partition in partitions
        ]
        deadline = time.monotonic() + self._timeouts.connect_seconds
        with translate_errors(self._action):
            while True:
                try:
                    return self._request_offsets(topic_partitions, timestamp_ms)
                except KafkaException as exception:
                    # A new or newly elected leader is in the metadata before it can answer.
                    if (
                        exception.args[0].name() not in _LEADER_ERRORS
                        or time.monotonic() > deadline
                    ):
                        raise
                time.sleep(0.05)

    def _request_offsets(
        self, topic_partitions: list[TopicPartition], timestamp_ms: int
    ) -> Offsets:
        results = _filter_valid_offsets(
            self._client.offsets_for_times(topic_partitions, self._timeouts.request_seconds)
        )
        if timestamp_ms < 0 and len(results) < len(topic_partitions):
            raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        return {topic_partition.partition: topic_partition.offset for topic_partition in results}


def build_consumer_batch(topic: str, messages: list[Message]) -> ConsumerBatch:
    if not messages:
        return ConsumerBatch(topic)
    getters = (Message.partition, Message.offset, Message.key, Message.value)
    columns: list[Any] = [list(map(getter, messages)) for getter in getters]
    columns += [LazyColumn(messages, _get_timestamp), LazyColumn(messages, _get_headers)]
    return ConsumerBatch(topic, *columns)


def _get_timestamp(message: Message) -> float:
    return message.timestamp()[1] / 1000


def _get_headers(message: Any) -> Headers:
    try:
        return message.headers() or ()
    except UnicodeDecodeError, SystemError:
        # The client cannot return any header if one name is not UTF-8.
        return ()


def _filter_valid_offsets(results: list[TopicPartition]) -> list[TopicPartition]:
    """Returns the `results` that have an offset. Raises if any has an error."""
    for topic_partition in results:
        if topic_partition.error:
            raise KafkaException(topic_partition.error)
    return [topic_partition for topic_partition in results if topic_partition.offset >= 0]
