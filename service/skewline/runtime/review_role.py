"""The review role: an ordinary client of the topics, called from the web server's threads."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import batched

from skewline.bus.port import Bus, BusError
from skewline.bus.topic_reader import TopicReader
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.model.model_registry import ModelRegistry
from skewline.review.review_case import ReviewCase
from skewline.review.review_queue import MAX_OPEN_QUERY_BYTES, rescore_queries
from skewline.review.review_state import ReviewState
from skewline.runtime.archive_searcher import ArchiveSearcher, LookupUnavailableError
from skewline.runtime.label_publisher import LabelPublisher
from skewline.runtime.monitor import Monitor, log
from skewline.runtime.role import Role
from skewline.runtime.state_follower import StateFollower
from skewline.settings.commands import RunSettings
from skewline.step_output import StepOutput

_POLL_SECONDS = 0.3
_RESCORE_CHUNK_SIZE = 100
_CHUNK_PAUSE_SECONDS = 0.004
_RESCORE_PAUSE_FACTOR = 5
"""The pause after rescoring, as a multiple of its duration."""
_STATE_WAIT_SECONDS = 10.0


class ReviewRole(Role):
    name = "review"

    def __init__(
        self, bus: Bus, settings: RunSettings, monitor: Monitor, stop_event: threading.Event
    ):
        super().__init__(bus, settings, monitor, stop_event)
        self._topics, self._state = Topics(settings.name), ReviewState(settings.redact)
        self._state_lock, self._archive = threading.Condition(), ArchiveSearcher(bus, self._topics)
        self._is_state_loaded, self._next_rescore_time = False, 0.0
        self.label_publisher = LabelPublisher(
            bus, self._topics, self._state.queue, self._state_lock
        )
        self.state_follower = StateFollower(
            bus, self._topics.state, self._state, self._state_lock, stop_event
        )

    @contextmanager
    def lock_review_state(self) -> Iterator[ReviewState]:
        if not self._is_state_loaded:
            raise BusError("the open queries have not been read from Kafka yet")
        with self._state_lock:
            self._state.model_registry.select_serving_model(StepOutput())
            yield self._state

    def is_leased(self, event_id: str) -> bool:
        with self._state_lock:
            return self._state.queue.leases.get_holder(event_id, time.time()) is not None

    def require_label_state(self, event_id: str) -> None:
        """Raise `BusError` if an answer cannot be checked. Call it in `lock_review_state`."""
        if self._state.queue.labels.has_label_gap(event_id, self._state.stored_cases.checkpoint):
            cause = self.state_follower.wait_until_loaded(0) or "the trainer is behind; retry"
            raise BusError(f"this id's label must be read from {self._topics.state}, but {cause}")

    def find_case(self, event_id: str) -> ReviewCase | None:
        """Search the queries, the stored cases and the archive, in that order."""
        with self.lock_review_state() as state:
            if case := state.find_case(event_id):
                return case
        # Only the state topic has every erasure, so the archive is not shown without it.
        if error_message := self.state_follower.wait_until_loaded(_STATE_WAIT_SECONDS):
            raise LookupUnavailableError(error_message)
        with self.lock_review_state() as state:
            if case := state.find_case(event_id):
                return case
        if not self._settings.uses_archive or not (archived := self._archive.find_event(event_id)):
            return None
        with self.lock_review_state() as state:
            return state.convert_archived_event(event_id, archived)

    def _run_session(self, exit_stack: ExitStack) -> None:
        topics = self._provision_topics()
        # Read labels first; otherwise answered queries would be listed as open.
        topic_names = (topics.labels, topics.queries, topics.models)
        readers = [
            exit_stack.enter_context(closing(TopicReader(self._bus, topic)))
            for topic in topic_names
        ]
        self._topic_ids = {
            topic: reader.topic_id for topic, reader in zip(topic_names, readers, strict=True)
        }
        self._load_state(*readers)
        self._mark_session_started()
        while self._is_running():
            self._report_health()
            # Block on the labels, because each answer is checked against them.
            self._apply_batch(readers[0].poll(_POLL_SECONDS))
            for reader in readers[1:]:
                while (batch := reader.poll()) and self._is_running():
                    self._report_health()
                    self._apply_batch(batch)
            if time.monotonic() >= self._next_rescore_time:
                self._rescore_open_queries(readers[0])

    def _load_state(
        self, label_reader: TopicReader, query_reader: TopicReader, model_reader: TopicReader
    ) -> None:
        with self._state_lock:
            self._state.queue.labels.set_topic(label_reader.topic_id, label_reader.end_offsets[0])
        first_label_time = self._apply_all_records(label_reader)
        self._apply_all_records(query_reader)
        if not self._is_state_loaded:
            self._close_queries_with_deleted_labels(first_label_time)
        # The previous registry may hold models of a topic that has been recreated.
        model_registry = ModelRegistry(redact=self._settings.redact)
        for batch in model_reader.read_to_end():
            model_registry.apply_records(batch, StepOutput())
        with self._state_lock:
            self._state.model_registry = model_registry
        self._rescore_open_queries(label_reader)
        if not self._is_state_loaded:
            self._state.queue.leases.started_at, self._is_state_loaded = time.time(), True

    def _apply_all_records(self, reader: TopicReader) -> float:
        """Return the timestamp of the first record, or infinity if there is none."""
        first_timestamp = math.inf
        for batch in reader.read_to_end():
            self._report_health()
            self._apply_batch(batch)
            if first_timestamp == math.inf and batch.timestamps and batch.timestamps[0] > 0:
                first_timestamp = batch.timestamps[0]
        return first_timestamp

    def _close_queries_with_deleted_labels(self, first_label_time: float) -> None:
        """A query that predates the labels topic may have an answer that only `state` holds."""
        with self._state_lock:
            open_queries = self._state.queue.get_open_queries(time.time())
            if not self._state.queue.labels.has_evicted_labels and all(
                query.queried_at > first_label_time for query in open_queries
            ):
                return
        while self._is_running() and not self.state_follower.wait_for_first_attempt(_POLL_SECONDS):
            self._report_health()

    def _apply_batch(self, batch: ConsumerBatch) -> None:
        with self._state_lock:
            if batch.topic == self._topics.queries:
                if evicted_count := self._state.queue.apply_query_records(batch, time.time()):
                    log.warning(
                        f"The open queries exceed {MAX_OPEN_QUERY_BYTES >> 20} MiB, so the review "
                        f"page omits the {evicted_count:,} with the lowest scores; "
                        "lower --max-open."
                    )
            elif batch.topic == self._topics.labels:
                self._state.queue.apply_label_records(batch)
                self._state_lock.notify_all()
            else:
                self._state.model_registry.apply_records(batch, StepOutput())
            if self._state.queue.labels.has_evicted_labels:
                self.state_follower.start()

    def _rescore_open_queries(self, label_reader: TopicReader) -> None:
        start_time = time.monotonic()
        with self._state_lock:
            if not (open_queries := self._state.queue.get_open_queries(time.time())):
                return
            self._state.model_registry.select_serving_model(StepOutput())
            if not (model := self._state.model_registry.serving_model):
                return
            stale_queries = [query for query in open_queries if query.model != model.record.version]
        for queries in batched(stale_queries, _RESCORE_CHUNK_SIZE, strict=False):
            self._report_health()
            with self._state_lock:
                rescore_queries(queries, model)
            # It pauses too. Locks are not fair, so a request would otherwise wait for every chunk.
            self._apply_batch(label_reader.poll(_CHUNK_PAUSE_SECONDS))
        end_time = time.monotonic()
        self._next_rescore_time = end_time + _RESCORE_PAUSE_FACTOR * (end_time - start_time)
