"""Collects what a deployment stores about one event id: its archived scores and its case."""

from collections.abc import Callable
from dataclasses import dataclass

from skewline.admin.label_export import format_time
from skewline.admin.labels import load_trainer_state
from skewline.archive.block_reader import ArchivedEvent, redact_archived_event
from skewline.bus.port import Bus
from skewline.drivers.archive_lookup import find_archived_events
from skewline.drivers.archive_search import read_archive_start
from skewline.errors import SkewlineError
from skewline.events.redaction import EventRedactor
from skewline.messages.state import Case
from skewline.messages.topics import Topics
from skewline.settings.explain import ExplainSettings
from skewline.step_output import StepOutput
from skewline.trainer.labels.label_events import LabelEventBuilder
from skewline.trainer.state.trainer_state import TrainerState

MAX_EVENT_COUNT = 20
_ERASED_MESSAGE = "the event was erased by `skewline labels forget`, so nothing is shown"


@dataclass(frozen=True)
class Explanation:
    event_id: str
    events: list[ArchivedEvent]
    """The first MAX_EVENT_COUNT events with that id, redacted, oldest first."""
    is_truncated: bool
    case: Case | None
    lookup_error: str | None
    """Why `events` is empty."""


def load_explanation(
    bus: Bus, settings: ExplainSettings, event_id: str, now: float, output: StepOutput
) -> Explanation:
    """Erasures and labels count as soon as they are sent, whether or not a trainer runs."""
    topics = Topics(settings.name)
    state = load_trainer_state(bus, topics, EventRedactor(settings.redact), now, output, {event_id})
    if (case := state.cases.get(event_id)) and case.forgotten:
        raise SkewlineError(_ERASED_MESSAGE)
    redactor = EventRedactor([*settings.redact, *state.checkpoint.redacted_fields])
    is_erased = _build_erasure_check(state, redactor, settings)
    events, has_erased_events = [], False
    for archived in find_archived_events(bus, topics, event_id, output):
        if is_erased(archived):
            has_erased_events = True
        else:
            events.append(redact_archived_event(archived, redactor))
        if len(events) > MAX_EVENT_COUNT:
            break
    if has_erased_events and not events:
        raise SkewlineError(_ERASED_MESSAGE)
    lookup_error = None if events else _describe_missing_event(bus, topics)
    is_truncated = len(events) > MAX_EVENT_COUNT
    return Explanation(event_id, events[:MAX_EVENT_COUNT], is_truncated, case, lookup_error)


def _build_erasure_check(
    state: TrainerState, redactor: EventRedactor, settings: ExplainSettings
) -> Callable[[ArchivedEvent], bool]:
    if not state.erasures.records:
        return lambda _: False
    # A row from before its field was an entity has the value in place of a hash.
    sampled_events = [item.event for item in state.uniform_sample.list_events()]
    sampled_names = [name for event in sampled_events for name, _ in event.entity_hashes]
    entity_names = tuple(dict.fromkeys([*settings.entity_names, *sampled_names]))
    builder = LabelEventBuilder(redactor, settings.model_copy(update={"entity": entity_names}))

    def is_erased(archived: ArchivedEvent) -> bool:
        value_hashes = builder.hash_entities(archived.event.json).values()
        hashes = (*value_hashes, *archived.list_erasure_hashes())
        return state.is_entity_erased(hashes, archived.scored_at)

    return is_erased


def _describe_missing_event(bus: Bus, topics: Topics) -> str:
    if not bus.get_partition_count(topics.archive):
        return (
            f"topic {topics.archive} does not exist, so no score is kept; check --name, and that "
            "the scorers do not run with --archive-retention 0"
        )
    if not (oldest := read_archive_start(bus, topics)):
        return f"topic {topics.archive} is empty; no event was scored within --archive-retention"
    return (
        f"no event with this id is in the archive, which starts at "
        f"{format_time(int(oldest.timestamp))}. Pass the `id` of the event's score, which is "
        "topic:partition:offset if the service has no --id"
    )
