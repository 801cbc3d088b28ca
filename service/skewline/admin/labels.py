"""Sends labels to a deployment, and loads those that it stores."""

from collections.abc import Container, Iterable
from contextlib import closing
from datetime import UTC, datetime
from itertools import batched

from skewline.bus.port import Bus
from skewline.bus.provision import provision_topics
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.state_recovery import (
    check_state_is_complete,
    find_first_unread_label_offset,
    restore_state,
)
from skewline.errors import SkewlineError
from skewline.events.parsing import parse_event
from skewline.events.redaction import EventRedactor
from skewline.messages.labels import build_label_records
from skewline.messages.public import Label
from skewline.messages.state import Case
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from skewline.trainer.labels.label_joiner import LabelJoiner
from skewline.trainer.queries.candidate_pool import CandidatePool
from skewline.trainer.state.trainer_state import TrainerState


def require_topic(bus: Bus, topic: str) -> None:
    if not bus.get_partition_count(topic):
        raise SkewlineError(
            f"topic {topic} does not exist; check --name, or start the service first"
        )


def build_label(
    event_id: str, label: bool | None, source: str | None, event: StoredEvent | None
) -> Label:
    """Return the label from which the trainer stores `event`, which is already redacted."""
    if event is None:
        return Label(id=event_id, label=label, source=source)
    return Label(
        id=event_id,
        label=label,
        source=source,
        event=parse_event(event.json),
        event_time=None if event.time is None else datetime.fromtimestamp(event.time, UTC),
        aggregates=event.decode_aggregates(),
        entity_hashes=dict(event.entity_hashes) or None,
    )


def send_labels(bus: Bus, deployment_name: str, labels: Iterable[Label]) -> int:
    """Return the offset after the last label, or 0 if `labels` is empty."""
    topics = provision_topics(bus, deployment_name, ["labels"])
    end_offset = 0
    with closing(bus.create_writer()) as writer:
        for chunk in batched(labels, 1000, strict=False):
            end_offset = max(writer.write(build_label_records(topics, chunk))) + 1
    return end_offset


def load_stored_cases(
    bus: Bus, topics: Topics, redactor: EventRedactor, output: StepOutput
) -> list[Case]:
    """Return the trainer's cases in label order, after applying its unread label records."""
    state = load_trainer_state(bus, topics, redactor, 0.0, output)
    return sorted(state.cases, key=lambda case: case.label_sequence)


def load_trainer_state(
    bus: Bus,
    topics: Topics,
    redactor: EventRedactor,
    now: float,
    output: StepOutput,
    case_ids: Container[str] | None = None,
) -> TrainerState:
    """Return the state that the trainer would have if it read the labels topic at `now`.

    With `case_ids`, other cases may be missing, unless they are erased.
    """
    require_topic(bus, topics.labels)
    state = load_saved_state(bus, topics, output, case_ids)
    try:
        check_state_is_complete(bus, topics, state)
    except SkewlineError:
        if case_ids is None:
            raise
        # The check has counted the labels, which takes all of them.
        return load_trainer_state(bus, topics, redactor, now, output)
    label_joiner = LabelJoiner(topics, state, CandidatePool(), redactor)
    start_offset = find_first_unread_label_offset(bus, topics.labels, state)
    with closing(TopicReader(bus, topics.labels, {0: start_offset})) as reader:
        for batch in reader.read_to_end():
            label_joiner.process_labels(batch, None, now, StepOutput())
    return state


def load_saved_state(
    bus: Bus, topics: Topics, output: StepOutput, case_ids: Container[str] | None
) -> TrainerState:
    """Return the state topic's content, which is empty if the topic does not exist."""
    state = TrainerState(topics.state)
    if bus.get_partition_count(topics.state):
        restore_state(bus, topics, state, output, case_ids=case_ids)
    return state
