"""Requests the erasure of events, and reports what the service stores of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from skewline.admin.labels import load_saved_state, require_topic, send_labels
from skewline.admin.models import load_model_registry
from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.errors import SkewlineError
from skewline.events.label_parsing import parse_label_record
from skewline.events.parsing import InvalidEventError
from skewline.messages.candidates import CandidateBatch
from skewline.messages.public import Label
from skewline.messages.stored import UnreadableRecordError
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState

_POSITION_ID_PATTERN = re.compile(r".+:\d+:\d+")


def request_erasure(bus: Bus, deployment_name: str, event_ids: Sequence[str]) -> list[str]:
    """Send a request for every id, found or not, and return the lines of a report."""
    topics = Topics(deployment_name)
    require_topic(bus, topics.labels)
    try:
        lines = list(_describe_stored_data(bus, topics, event_ids))
    except SkewlineError as error:
        lines = [f"What is stored under these ids is unknown: {error}."]
    send_labels(bus, deployment_name, (Label(id=key, label=None, forget=True) for key in event_ids))
    return [*lines, "From now on, events and labels with these ids are not stored."]


def _describe_stored_data(bus: Bus, topics: Topics, event_ids: Sequence[str]) -> Iterator[str]:
    requested_ids = set(event_ids)
    state = load_saved_state(bus, topics, StepOutput(), requested_ids)
    items_by_id: dict[str, dict[str, None]] = defaultdict(dict)
    for event_id, item in _find_stored_items(bus, topics, state, event_ids):
        if event_id in requested_ids:
            items_by_id[event_id][item] = None
    for event_id in event_ids:
        if (case := state.cases.get(event_id)) and case.forgotten:
            items_by_id[event_id] = {}
            yield f"{event_id}: already erased."
        elif event_id in items_by_id:
            yield f"{event_id}: found {', '.join(items_by_id[event_id])}."
        else:
            yield f"{event_id}: nothing is stored under this id."
    found_count = sum(map(bool, items_by_id.values()))
    yield f"The trainer will erase {found_count:,} of {len(event_ids):,} when it reads the request."
    if len(items_by_id) < len(event_ids):
        yield _describe_id_format(state)


def _find_stored_items(
    bus: Bus, topics: Topics, state: TrainerState, event_ids: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield (id, kind of data) pairs, which include all those of `event_ids`."""
    for event_id in event_ids:
        if case := state.cases.get(event_id):
            items = {
                "a label": case.label is not None or case.inconclusive,
                "a query": case.query,
                "the event": case.event,
            }
            yield from ((event_id, item) for item, is_stored in items.items() if is_stored)
        if state.uniform_sample.get_event(event_id):
            yield event_id, "a sampled copy"
    for value in read_values(bus, topics.labels):
        with suppress(InvalidEventError):
            if (label := parse_label_record(value)).label is not None or label.inconclusive:
                yield label.id, "a label"
    for value in read_values(bus, topics.candidates):
        with suppress(UnreadableRecordError):
            for candidate in CandidateBatch.decode(value).candidates:
                yield candidate.id, "a recent candidate"
    if bus.get_partition_count(topics.models):
        registry = load_model_registry(bus, topics, StepOutput())
        yield from (
            (key, "a model fitted on it") for key in filter(registry.has_sampled_id, event_ids)
        )


def read_values(bus: Bus, topic: str, start_offset: int = 0) -> Iterator[bytes]:
    if bus.get_partition_count(topic):
        with closing(TopicReader(bus, topic, {0: start_offset})) as reader:
            for batch in reader.read_to_end():
                yield from filter(None, batch.values)


def _describe_id_format(state: TrainerState) -> str:
    sampled_events = state.uniform_sample.list_events()
    if sampled_events and _POSITION_ID_PATTERN.fullmatch(sampled_events[-1].id):
        return (
            "The service runs without --id, so its ids have the form topic:partition:offset. "
            "Use the `id` of the event's score, not an id inside the event."
        )
    return (
        "Most events are scored and never stored. If you expected a match, check that the id is "
        "the `id` of the event's score, and not that of a customer or a card."
    )
