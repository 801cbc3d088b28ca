"""Collects each field's values from events, in bounded memory and time."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any

import numpy as np

from skewline.events.parsing import Event, iter_leaves, parse_event
from skewline.features.derivations import get_address_path, get_derived_path, iter_derived_values
from skewline.features.values import MAX_TEXT_LENGTH
from skewline.messages.layout import Derivation
from skewline.names import Path, PathIndex

MAX_PATHS = 20_000
MAX_SAMPLE_BYTES = 128 * 2**20
"""The estimated size of the retained values. It holds 2,000 events of about 1,100 numbers."""
MAX_FRAUD_COUNT, _MAX_GENUINE_COUNT = 1000, 200
_VALUE_OVERHEAD_BYTES = 40
_NUMBER_TYPES = (float, int)
_CONTAINER: list[Any] = []
"""Replaces every array and deep object, whose contents are kept only as derived values."""


@dataclass
class FieldValues:
    event_count: int = 0
    """The number of events that were read."""
    by_path: dict[Path, list[Any]] = field(default_factory=lambda: defaultdict(list))
    derivations: dict[Path, Derivation] = field(default_factory=dict)
    """For those paths of `by_path` that are derived."""
    by_key: dict[str, list[Any]] = field(default_factory=dict)
    """The lists of `by_path` for the first event's top-level keys."""
    skipped_keys: Sequence[str] = ()


class Observations:
    """Each field's values in the live sample, and in the labelled events of each class."""

    def __init__(
        self,
        sample: Sequence[bytes],
        frauds: Sequence[bytes],
        genuine: Sequence[bytes],
        skipped_keys: Collection[str] = (),
    ) -> None:
        """Of the sample, those of `skipped_keys` that its first event has are read only there."""
        self.live = _collect_values(sample, MAX_SAMPLE_BYTES, skipped_keys)
        self.live_paths = PathIndex(self.live.by_path)
        self.has_frauds = bool(frauds)
        self.fraud_values = collect_label_values(frauds, self.live_paths, is_fraud=True)
        self.genuine_values = collect_label_values(genuine, self.live_paths, is_fraud=False)
        self.paths = list(self.live.by_path | self.fraud_values | self.genuine_values)

    def list_addresses(self, derivation: Derivation) -> list[Any]:
        path = get_address_path(derivation)
        return [*self.live.by_path.get(path, ()), *self.fraud_values.get(path, ())]


def collect_sample_values(sample: Sequence[bytes]) -> FieldValues:
    return _collect_values(sample, MAX_SAMPLE_BYTES)


def collect_label_values(
    events: Sequence[bytes], live_paths: PathIndex, *, is_fraud: bool
) -> dict[Path, list[Any]]:
    """Return the values of the newest `events` of one class, under the live stream's spelling."""
    max_count = MAX_FRAUD_COUNT if is_fraud else _MAX_GENUINE_COUNT
    values = _collect_values(events[-max_count:], MAX_SAMPLE_BYTES * max_count // 2000)
    values_by_path: dict[Path, list[Any]] = {}
    for path, path_values in values.by_path.items():
        values_by_path.setdefault(live_paths.resolve(path) or path, []).extend(path_values)
        path_values.clear()
    return values_by_path


def _collect_values(
    events: Sequence[bytes], max_bytes: int, skipped_keys: Collection[str] = ()
) -> FieldValues:
    """Read all of `events`, or a random subset if their values would exceed `max_bytes`."""
    event_count = len(events)
    if event_count > 2:
        probes = (events[0], events[event_count // 2], events[-1])
        event_bytes = min(_add_event(FieldValues(), event) for event in probes)
        if event_bytes * event_count > max_bytes:
            event_count = max(1, int(0.9 * max_bytes / event_bytes))
    while True:
        # A fixed stride would select one type of event from a stream that alternates between two.
        indices = np.sort(np.random.default_rng(0).permutation(len(events))[:event_count])
        values, byte_count = FieldValues(), 0
        for index in indices.tolist():
            byte_count += _add_event(values, events[index])
            if values.event_count == 1:
                values.skipped_keys = [key for key in skipped_keys if key in values.by_key]
            if byte_count > max_bytes and event_count > 1:
                break
        else:
            return values
        event_count = max(1, min(values.event_count, event_count // 2))


def _add_event(values: FieldValues, encoded_event: bytes) -> int:
    """Return the estimated number of bytes that `values` retains of the event."""
    sources: list[tuple[Path, Any]] = []
    event = parse_event(encoded_event)
    deque(map(event.pop, values.skipped_keys, repeat(None)), maxlen=0)
    leaf_count = _move_known_numbers(event, values.by_key)
    leaf_count += _add_leaves(values.by_path, iter_leaves(event), sources)
    if not values.event_count:
        values.by_key = {path[0]: items for path, items in values.by_path.items() if len(path) == 1}
    if sources:
        # The unwrapper copies a list's field that an option names, and it must not count twice.
        derived_leaves = (
            (path, value)
            for path, value in _iter_derived_leaves(sources, values.derivations)
            if len(path) > 1 or path[0] not in event
        )
        leaf_count += _add_leaves(values.by_path, derived_leaves, [])
    values.event_count += 1
    text_bytes = min(len(encoded_event), leaf_count * MAX_TEXT_LENGTH)
    return leaf_count * _VALUE_OVERHEAD_BYTES + text_bytes


def _move_known_numbers(event: Event, values_by_key: dict[str, list[Any]]) -> int:
    """A shortcut for wide events, which are mostly numbers. Return how many were set to None."""
    count = 0
    for key, value in event.items():
        if type(value) in _NUMBER_TYPES and (key_values := values_by_key.get(key)):
            key_values.append(value)
            event[key] = None
            count += 1
    return count


def _add_leaves(
    values_by_path: dict[Path, list[Any]],
    leaves: Iterator[tuple[Path, Any]],
    sources: list[tuple[Path, Any]],
) -> int:
    """Return the number of values. Append the lists and e-mail addresses to `sources`."""
    leaf_count = 0
    for path, value in islice(leaves, MAX_PATHS):
        leaf_count += 1
        value_type = type(value)
        if value_type is str:
            if not value:
                continue
            value = value[: MAX_TEXT_LENGTH + 1]
            if "@" in value:
                sources.append((path, value))
        elif value_type is list or value_type is dict:
            sources.append((path, value))
            value = _CONTAINER
        elif value_type is tuple:
            leaf_count += len(value)
        if (path_values := values_by_path.get(path)) is None:
            if len(values_by_path) >= MAX_PATHS or max(map(len, path)) > MAX_TEXT_LENGTH:
                continue
            path_values = values_by_path[path]
        path_values.append(value)
    return leaf_count


def _iter_derived_leaves(
    sources: list[tuple[Path, Any]], derivations: dict[Path, Derivation]
) -> Iterator[tuple[Path, Any]]:
    """Also add each derived path to `derivations`."""
    for source_path, source_value in sources:
        for derivation, value in iter_derived_values(source_path, source_value):
            path = get_derived_path(derivation)
            if path in derivations or len(derivations) < MAX_PATHS:
                derivations.setdefault(path, derivation)
                yield path, value
