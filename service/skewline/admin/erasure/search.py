"""Searches a deployment's topics for the events, models and aggregates that match."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from pydantic import ValidationError

from skewline.admin.erasure.by_id import read_values
from skewline.admin.erasure.matcher import EventMatcher
from skewline.archive.id_hashes import IdHasher
from skewline.bus.port import Bus
from skewline.bus.topic_id import is_other_topic
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.snapshot_reader import iter_records
from skewline.events.label_parsing import parse_label_record
from skewline.events.parsing import InvalidEventError, parse_event
from skewline.messages.aggregates import (
    SHARD_KEY_PREFIX,
    ChangelogBlock,
    ErasureBlock,
    EventBlock,
    SnapshotManifest,
    SnapshotShard,
    decode_record,
    unpack_hashes,
)
from skewline.messages.candidates import CandidateBatch
from skewline.messages.models import PIN_KEY, ModelRecord
from skewline.messages.public import Query
from skewline.messages.stored import UnreadableRecordError
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.model.model_registry import ModelRegistry
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState

STORE_NAMES = ("cases", "open queries", "sample", "candidates", "queries topic", "labels topic")

type _EventCopy = tuple[str, str, dict[str, Any], dict[str, str]]
"""The store's name, the event's id, the event, and its entity hashes."""


def find_event_ids(
    bus: Bus, topics: Topics, state: TrainerState, matcher: EventMatcher, *, is_id_field: bool
) -> dict[str, set[str]]:
    """Return, by store, the ids that match in any store and that `state` has not erased."""
    stored_ids: dict[str, set[str]] = {name: set() for name in STORE_NAMES}
    matching_ids = {matcher.value} if is_id_field else set()
    for store_name, event_id, event, hashes in _iter_event_copies(bus, topics, state):
        stored_ids[store_name].add(event_id)
        if matcher.match_event(event_id, event, hashes):
            matching_ids.add(event_id)
    if matcher.archived_id_hashes:
        # A case can lack the field that its archived row has.
        ids_by_hash = IdHasher().hash_ids(list(set().union(*stored_ids.values())))
        id_hashes = (int(text, 16) for text in matcher.archived_id_hashes)
        matching_ids.update(filter(None, map(ids_by_hash.get, id_hashes)))
    matcher.partial_case_count = sum(
        case.origin == "archive"
        and case.id not in matching_ids
        and not matcher.can_search(case.event)
        for case in state.cases
        if case.event
    )
    stored_ids["open queries"] = set(state.cases.open_queries)
    # A label can precede its event, so a case need not hold one.
    stored_ids["cases"].update(key for key in matching_ids if key in state.cases)
    matcher.masked_event_ids -= matching_ids
    for event_ids in (matching_ids, matcher.masked_event_ids):
        event_ids -= {key for key in event_ids if (case := state.cases.get(key)) and case.forgotten}
    return {name: event_ids & matching_ids for name, event_ids in stored_ids.items()}


def _iter_event_copies(bus: Bus, topics: Topics, state: TrainerState) -> Iterator[_EventCopy]:
    for case in state.cases:
        yield from _decode_event("cases", case.id, case.event)
    for sampled_event in state.uniform_sample.list_events():
        yield from _decode_event("sample", sampled_event.id, sampled_event.event)
    for value in read_values(bus, topics.candidates):
        with suppress(UnreadableRecordError):
            for candidate in CandidateBatch.decode(value).candidates:
                yield from _decode_event("candidates", candidate.id, candidate.event)
    for value in read_values(bus, topics.queries):
        with suppress(ValidationError):
            query = Query.model_validate_json(value)
            yield "queries topic", query.id, query.event, query.entity_hashes or {}
    for value in read_values(bus, topics.labels):
        with suppress(InvalidEventError):
            label = parse_label_record(value)
            yield "labels topic", label.id, label.event or {}, label.entity_hashes or {}


def _decode_event(store: str, event_id: str, event: StoredEvent | None) -> Iterator[_EventCopy]:
    if event:
        with suppress(InvalidEventError):
            yield store, event_id, parse_event(event.json), dict(event.entity_hashes)


def list_model_records(registry: ModelRegistry) -> dict[int | str, ModelRecord]:
    """Return the readable models by key, including the pin."""
    keys: list[int | str] = [*registry.list_versions(), PIN_KEY]
    return {key: record for key in keys if (record := registry.get_record(key, StepOutput()))}


def has_category_value(record: ModelRecord, matcher: EventMatcher) -> bool:
    return any(
        matcher.value in map(str.strip, field.category_frequencies)
        for field in record.layout.fields
        if matcher.is_field(field.path)
    )


def has_aggregates(
    bus: Bus, topics: Topics, manifest: SnapshotManifest | None, entity_hash: str
) -> bool:
    """Return whether a scorer that starts now would restore a row of the entity."""
    key, is_found, changelog_offset = int(entity_hash, 16), False, 0
    if manifest:
        with closing(TopicReader(bus, topics.snapshots, {0: manifest.start_offset})) as reader:
            for _, record_key, value in iter_records(reader):
                with suppress(UnreadableRecordError):
                    if record_key.startswith(SHARD_KEY_PREFIX):
                        is_found |= key in unpack_hashes(decode_record(value, SnapshotShard).hashes)
        if not is_other_topic(manifest.changelog_topic_id, bus.get_topic_id(topics.changelog)):
            changelog_offset = manifest.next_changelog_offset
    for value in read_values(bus, topics.changelog, changelog_offset):
        with suppress(UnreadableRecordError):
            block = decode_record(value, ChangelogBlock)
            if isinstance(block, EventBlock | ErasureBlock) and key in unpack_hashes(block.hashes):
                is_found = isinstance(block, EventBlock)
    return is_found
