"""Publishes a file's rows as unlabelled events, and answers queries with the rows' labels."""

import sys
import threading
import time
import zlib
from array import array
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from pydantic import ValidationError

from skewline.bus.port import Bus
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.bus.topic_reader import TopicReader
from skewline.datasets.columns import UNKNOWN_LABEL, RowChunk
from skewline.messages.labels import build_label_records
from skewline.messages.public import Label, Query
from skewline.messages.records import ProducerBatch
from skewline.settings.commands import FeedSettings

EVENT_PARTITION_COUNT = 4
_PUBLISH_INTERVAL_SECONDS = 0.01
_MAX_BATCH_SIZE = 5000


@dataclass
class FeedCounts:
    sent_count: int = 0
    answered_count: int = 0
    fraud_count: int = 0


@dataclass(frozen=True)
class SimulatedReviewer:
    delay_seconds: float = 0.0
    should_answer: Callable[[str], bool] = lambda event_id: True


class _GroundTruthIndex:
    """Maps each published row's (partition, offset) to its label, independently of --id."""

    def __init__(self) -> None:
        self._offsets: dict[int, array[int]] = defaultdict(lambda: array("q"))
        self._labels: dict[int, array[int]] = defaultdict(lambda: array("b"))

    def add_labels(self, partitions: list[int], offsets: list[int], labels: list[int]) -> None:
        for partition, offset, label in zip(partitions, offsets, labels, strict=True):
            self._offsets[partition].append(offset)
            self._labels[partition].append(label)

    def get_label(self, partition: int, offset: int) -> int:
        offsets = self._offsets[partition]
        index = bisect_left(offsets, offset)
        is_indexed = index < len(offsets) and offsets[index] == offset
        return self._labels[partition][index] if is_indexed else UNKNOWN_LABEL


class Feed:
    def __init__(
        self,
        bus: Bus,
        settings: FeedSettings,
        on_progress: Callable[[FeedCounts], None] = lambda _: None,
        reviewer: SimulatedReviewer | None = None,
    ) -> None:
        self._bus, self._settings, self._on_progress = bus, settings, on_progress
        self._ground_truth = _GroundTruthIndex()
        self.counts = FeedCounts()
        self._reviewer = reviewer or SimulatedReviewer()
        self._pending_labels: deque[tuple[float, Label]] = deque()
        self.stop_event = threading.Event()
        self.is_interrupted = False
        """Like `stop_event`, for a signal handler, which must not acquire a lock."""
        self.last_sent_position: str | None = None

    @property
    def _should_stop(self) -> bool:
        return self.is_interrupted or self.stop_event.is_set()

    def run(self, chunks: Iterable[RowChunk]) -> FeedCounts:
        self._topics = provision_topics(self._bus, self._settings.name, ("queries", "labels"))
        self._partition_count = ensure_topic(
            self._bus, self._settings.events, EVENT_PARTITION_COUNT, {}
        )
        with ExitStack() as exit_stack:
            self._writer = exit_stack.enter_context(closing(self._bus.create_writer()))
            end_offsets = dict.fromkeys(
                range(self._bus.get_partition_count(self._topics.queries) or 1), sys.maxsize
            )
            self._query_reader = exit_stack.enter_context(
                closing(TopicReader(self._bus, self._topics.queries, end_offsets))
            )
            self._start_time = time.monotonic()
            for chunk in chunks:
                self._publish_chunk(chunk)
                if self._should_stop:
                    break
            last_query_time = time.monotonic()
            while (
                time.monotonic() - last_query_time < self._settings.linger and not self._should_stop
            ):
                if self._answer_queries(0.1):
                    last_query_time = time.monotonic()
        return self.counts

    def _publish_chunk(self, chunk: RowChunk) -> None:
        start_index, rate = 0, self._settings.rate
        while start_index < len(chunk) and not self._should_stop:
            iteration_start_time = time.monotonic()
            due_event_count = (
                int((iteration_start_time - self._start_time) * rate) + 1 - self.counts.sent_count
                if rate
                else _MAX_BATCH_SIZE
            )
            row_slice = slice(start_index, start_index + min(due_event_count, _MAX_BATCH_SIZE))
            if events := chunk.events[row_slice]:
                self._write_events(
                    events, chunk.ids and chunk.ids[row_slice], chunk.labels[row_slice].tolist()
                )
                start_index += len(events)
                self.last_sent_position = chunk.describe_position(start_index - 1)
            self._answer_queries(0)
            if due_event_count < _MAX_BATCH_SIZE and start_index < len(chunk):
                self.stop_event.wait(
                    iteration_start_time + _PUBLISH_INTERVAL_SECONDS - time.monotonic()
                )

    def _write_events(
        self, events: list[bytes], event_ids: list[str | None] | None, labels: list[int]
    ) -> None:
        keys = [
            event_id.encode() if event_id else None
            for event_id in event_ids or [None] * len(events)
        ]
        partitions = [
            (zlib.crc32(key) if key else row_index) % self._partition_count
            for row_index, key in enumerate(keys, self.counts.sent_count)
        ]
        offsets = self._writer.write(ProducerBatch(self._settings.events, keys, events, partitions))
        self._ground_truth.add_labels(partitions, offsets, labels)
        self.counts.sent_count += len(events)

    def _answer_queries(self, timeout_seconds: float) -> bool:
        """Poll for queries, publish the labels that are due, and return True if any query arrived.

        Queries for events from other producers remain open.
        """
        query_batch, labels = self._query_reader.poll(timeout_seconds), []
        for value in query_batch.values:
            try:
                query = Query.model_validate_json(value or b"")
            except ValidationError:
                continue
            if (
                true_label := self._ground_truth.get_label(query.partition, query.offset)
            ) != UNKNOWN_LABEL:
                label = Label(id=query.id, label=bool(true_label), source="feed")
                self._pending_labels.append(
                    (time.monotonic() + self._reviewer.delay_seconds, label)
                )
        while self._pending_labels and self._pending_labels[0][0] <= time.monotonic():
            _, label = self._pending_labels.popleft()
            labels += [label] if self._reviewer.should_answer(label.id) else []
        if labels:
            self._writer.write(build_label_records(self._topics, labels))
            self.counts.answered_count += len(labels)
            self.counts.fraud_count += sum(bool(label.label) for label in labels)
        self._on_progress(self.counts)
        return bool(query_batch)
