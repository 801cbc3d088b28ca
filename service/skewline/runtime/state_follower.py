"""Follows the state topic for the review role, on a thread that starts when it is first needed."""

import threading
import time
from contextlib import closing

from skewline.bus.errors import AuthorizationError
from skewline.bus.port import Bus, BusError
from skewline.bus.topic_reader import TopicReader
from skewline.errors import SkewlineError
from skewline.review.review_state import ReviewState
from skewline.review.stored_cases import StoredCaseIndex
from skewline.runtime.monitor import log

_POLL_SECONDS = 0.5
_TOPIC_CHECK_INTERVAL_SECONDS = 10.0
_RETRY_SECONDS = 2.0
_LOCKED_RECORD_COUNT = 200
"""Requests wait for the lock while this many records are applied."""


def describe_missing_acl(*topics: str) -> str:
    return (
        f"Kafka's ACLs do not allow the review role to read {' and '.join(topics)}; grant it Read, "
        "as docs/security.md lists"
    )


class StateFollower:
    """A failure affects only the features that need the state, so it never fails the role."""

    def __init__(
        self,
        bus: Bus,
        topic: str,
        state: ReviewState,
        state_lock: threading.Condition,
        stop_event: threading.Event,
    ) -> None:
        self._bus, self._topic, self._state = bus, topic, state
        self._state_lock, self._stop_event = state_lock, stop_event
        self._thread = threading.Thread(target=self._run, name="review-state", daemon=True)
        self._first_attempt_event = threading.Event()
        self._error_message: str | None = "the stored cases are still being read; retry shortly"

    def start(self) -> None:
        """Idempotent."""
        with self._state_lock:
            if self._thread.ident is None:
                self._thread.start()

    def wait_for_first_attempt(self, timeout_seconds: float) -> bool:
        """Return True once the topic has been read to its end, or that has failed."""
        self.start()
        return self._first_attempt_event.wait(timeout_seconds)

    def wait_until_loaded(self, timeout_seconds: float) -> str | None:
        """Return None if the stored cases are current, and otherwise the cause."""
        self.wait_for_first_attempt(timeout_seconds)
        return self._error_message

    def _run(self) -> None:
        while not self._stop_event.is_set():
            try:
                # The topic does not exist until a trainer has run, and then nothing is stored.
                if self._bus.get_partition_count(self._topic):
                    self._follow_topic()
                self._set_error(None)
            except AuthorizationError:
                self._set_error(describe_missing_acl(self._topic))
            except (BusError, SkewlineError) as error:
                self._set_error(f"{self._topic} cannot be read: {error}")
            self._stop_event.wait(_RETRY_SECONDS)

    def _set_error(self, message: str | None) -> None:
        if message and message != self._error_message and not self._stop_event.is_set():
            log.warning("The review page has no lookup and no history: %s.", message)
        self._error_message = message
        self._first_attempt_event.set()

    def _follow_topic(self) -> None:
        """Return when the topic is replaced, or the service stops."""
        index = StoredCaseIndex()
        with closing(TopicReader(self._bus, self._topic)) as reader:
            for batch in reader.read_to_end():
                index.apply_records(batch.keys, batch.values)
            with self._state_lock:
                self._state.set_stored_cases(index)
            self._set_error(None)
            while self._bus.get_topic_id(self._topic) == reader.topic_id:
                deadline = time.monotonic() + _TOPIC_CHECK_INTERVAL_SECONDS
                while time.monotonic() < deadline:
                    if self._stop_event.is_set():
                        return
                    batch = reader.poll(_POLL_SECONDS)
                    for start in range(0, len(batch), _LOCKED_RECORD_COUNT):
                        rows = slice(start, start + _LOCKED_RECORD_COUNT)
                        with self._state_lock:
                            index.apply_records(batch.keys[rows], batch.values[rows])
                with self._state_lock:
                    if self._state.queue.labels.has_evicted_labels:
                        self._state.set_stored_cases(index)
