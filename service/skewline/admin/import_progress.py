"""Follows the state topic until the trainer has joined the imported final labels."""

import time
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Literal

from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.messages.records import ConsumerBatch
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.messages.stored import UnreadableRecordError
from skewline.messages.topics import Topics
from skewline.trainer.state.final_labels import JoinState, get_join_state

type ImportState = JoinState | Literal["rejected"]
"""A label is rejected if its id was erased, or if it became a dead letter."""

IDLE_TIMEOUT_SECONDS = 10.0
SEARCH_IDLE_TIMEOUT_SECONDS = 60.0
"""It applies once the trainer has read the labels: an archive search writes nothing meanwhile."""
_POLL_TIMEOUT_SECONDS = 0.2


class _JoinProgress:
    def __init__(
        self, event_ids: Collection[str], labels_topic_id: str | None, end_offset: int
    ) -> None:
        self._keys = {f"case/{event_id}".encode() for event_id in event_ids}
        self._labels_topic_id, self._end_offset = labels_topic_id, end_offset
        self._states: dict[bytes, JoinState] = {}
        self.has_read_labels = False

    def apply_records(self, batch: ConsumerBatch) -> None:
        for key, value in zip(batch.keys, batch.values, strict=True):
            with suppress(UnreadableRecordError):
                if key == b"progress" and value:
                    checkpoint = TrainerCheckpoint.decode(value)
                    self.has_read_labels = (
                        checkpoint.labels_topic_id in (None, self._labels_topic_id)
                        and checkpoint.next_label_offset >= self._end_offset
                    )
                elif key and key in self._keys:
                    self._states.pop(key, None)
                    if value and (case := Case.decode(value)).final:
                        self._states[key] = get_join_state(case)

    def count_states(self) -> Counter[ImportState]:
        counts = Counter[ImportState](self._states.values())
        counts["rejected" if self.has_read_labels else "pending"] += len(self._keys) - len(
            self._states
        )
        return counts


def wait_for_joins(
    bus: Bus, topics: Topics, event_ids: Collection[str], end_offset: int, timeout_seconds: float
) -> Counter[ImportState]:
    """Count `event_ids` by state once none is pending, the trainer is idle, or on the timeout.

    `end_offset` follows their last label. The topic's own end offset can follow a transaction
    marker, which the trainer's checkpoint never passes.
    """
    progress = _JoinProgress(event_ids, bus.get_topic_id(topics.labels), end_offset)
    if not bus.get_partition_count(topics.state):
        return progress.count_states()
    with closing(TopicReader(bus, topics.state)) as reader:
        for batch in reader.read_to_end():
            progress.apply_records(batch)
        started_at = last_record_at = time.monotonic()
        while progress.count_states()["pending"]:
            idle_timeout_seconds = (
                SEARCH_IDLE_TIMEOUT_SECONDS if progress.has_read_labels else IDLE_TIMEOUT_SECONDS
            )
            if time.monotonic() >= min(
                started_at + timeout_seconds, last_record_at + idle_timeout_seconds
            ):
                break
            if batch := reader.poll(_POLL_TIMEOUT_SECONDS):
                progress.apply_records(batch)
                last_record_at = time.monotonic()
    return progress.count_states()
