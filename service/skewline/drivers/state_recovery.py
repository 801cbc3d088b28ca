"""Restores the trainer's state, and relates its saved offsets to the topics that exist now."""

from collections.abc import Callable, Container
from contextlib import closing, suppress

from skewline.bus.port import Bus
from skewline.bus.topic_id import is_other_topic
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.model_reader import read_model_registry
from skewline.errors import SkewlineError
from skewline.events.label_parsing import parse_label_record
from skewline.events.parsing import InvalidEventError
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState


def restore_state(
    bus: Bus,
    topics: Topics,
    state: TrainerState,
    output: StepOutput,
    on_progress: Callable[[], None] = lambda: None,
    case_ids: Container[str] | None = None,
) -> None:
    """With `case_ids`, only those cases and erased ones are restored."""
    with closing(TopicReader(bus, topics.state)) as reader:
        for batch in reader.read_to_end():
            state.restore(batch, output, case_ids)
            on_progress()
    state.restore_counters()


def check_state_is_complete(bus: Bus, topics: Topics, state: TrainerState) -> None:
    """Raise `SkewlineError` if the models or the checkpoint show that `state` has lost labels."""
    checkpoint, expected_count = state.checkpoint, 0
    if not state.has_checkpoint and bus.get_partition_count(topics.models):
        if model := read_model_registry(bus, topics, StepOutput()).latest_model:
            expected_count = model.record.fraud_count + model.record.genuine_count
    elif state.has_checkpoint and not _is_state_topic_intact(bus, topics, state):
        # A trainer went on writing to a topic that had been recreated or truncated.
        expected_count = checkpoint.label_count - state.unreadable_case_count
    if state.cases.label_count < expected_count:
        raise SkewlineError(
            f"the topic {topics.state} has {state.cases.label_count:,} of {expected_count:,} "
            "labels, so it was deleted or truncated. The models are unchanged. Restore the "
            f"topic from a backup; or, to continue without it, delete {topics.state} and "
            f"{topics.models}, and run `skewline labels import` on your latest export"
        )


def _is_state_topic_intact(bus: Bus, topics: Topics, state: TrainerState) -> bool:
    """False if that is in doubt, as on a broker that reports no topic ids."""
    with closing(TopicReader(bus, topics.state)) as reader:
        has_same_id = reader.topic_id and reader.topic_id == state.checkpoint.state_topic_id
        return bool(has_same_id) and not reader.log_start_offsets[0]


def is_recreated(reader: TopicReader, saved_topic_id: str | None, saved_offset: int) -> bool:
    """Return whether the topic that `saved_offset` refers to was replaced or truncated."""
    return is_other_topic(saved_topic_id, reader.topic_id) or saved_offset > reader.end_offsets[0]


def find_first_unread_label_offset(
    bus: Bus, topic: str, state: TrainerState, group_offset: int | None = None
) -> int:
    """Return where to continue in the labels topic, which is its start if that is in doubt.

    The last label for an id wins, so reading labels twice is harmless, and skipping any is not.
    Without a topic id, `group_offset` identifies the topic, since Kafka deletes it with the topic.
    So does finding the latest label at the offset that its case has.
    """
    saved_offset, saved_id = state.checkpoint.next_label_offset, state.checkpoint.labels_topic_id
    with closing(TopicReader(bus, topic, {0: state.cases.label_sequence})) as reader:
        is_valid = not is_recreated(reader, saved_id, saved_offset) and (
            (saved_id and reader.topic_id)
            or group_offset == saved_offset
            or _starts_with_stored_label(reader, state)
        )
        return reader.clamp_offset(0, saved_offset if is_valid else 0)


def _starts_with_stored_label(reader: TopicReader, state: TrainerState) -> bool:
    if batch := next(filter(None, reader.read_to_end()), None):
        with suppress(InvalidEventError):
            case = state.cases.get(parse_label_record(batch.values[0]).id)
            return case is not None and case.label_sequence == batch.offsets[0]
    return False
