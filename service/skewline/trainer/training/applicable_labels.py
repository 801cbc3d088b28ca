"""Selects the labels whose events a layout can read, after the events have changed shape."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from skewline.events.parsing import Event, iter_leaves, parse_event
from skewline.features.literal_names import LiteralNames
from skewline.features.observations import collect_sample_values
from skewline.messages.layout import Layout
from skewline.messages.state import Case, SampledEvent
from skewline.model.layout_matcher import LayoutMatcher
from skewline.names import Path, PathIndex

_MAX_WRAPPER_DEPTH = 3
_MAX_PROBE_COUNT = 200


def select_applicable_cases(cases: Sequence[Case], layout: Layout) -> list[Case]:
    """An event that matches after wrapping or unwrapping is returned in that form."""
    matcher, applicable_cases = LayoutMatcher(layout), []
    root_paths = _find_root_paths(matcher)
    for case in cases:
        if case.event is None:
            continue
        event = parse_event(case.event.json)
        if _is_applicable(event, matcher):
            applicable_cases.append(case)
            continue
        variants = (_wrap_event(node, path) for node in _iter_objects(event) for path in root_paths)
        if variant := next((item for item in variants if _is_applicable(item, matcher)), None):
            stored_event = replace(case.event, json=msgspec.json.encode(variant))
            applicable_cases.append(case.model_copy(update={"event": stored_event}))
    return applicable_cases


def drop_unrelated_imports(
    cases: Sequence[Case], sample: Sequence[SampledEvent], id_field: str | None
) -> Sequence[Case]:
    """Drop each imported case that shares no field but its id with live events, such as a note."""
    if not sample or not any(case.is_imported for case in cases):
        return cases
    id_names = LiteralNames(["id", id_field])
    live_events = [item.event.json for item in sample[:: len(sample) // _MAX_PROBE_COUNT + 1]]
    live_paths = PathIndex(
        path for path in collect_sample_values(live_events).by_path if path not in id_names
    )
    return [
        case
        for case in cases
        if not case.is_imported
        or case.event is None
        or any(live_paths.resolve(path) for path, _ in iter_leaves(parse_event(case.event.json)))
    ]


def _is_applicable(event: Event, matcher: LayoutMatcher) -> bool:
    """True if the layout reads most of the event, or the event has most of the features."""
    matched_count, unexpected_rates = matcher.match_event(event)
    unknown_count = sum(rate == 0 for rate in unexpected_rates.values())
    feature_count = matched_count + len(unexpected_rates) - unknown_count
    return feature_count > unknown_count or 2 * matched_count > len(matcher.common_features)


def _find_root_paths(matcher: LayoutMatcher) -> list[Path]:
    """Return the paths of the objects that contain most of the features."""
    features = matcher.common_features
    counts = Counter(field.path[:depth] for field in features for depth in range(len(field.path)))
    return [path for path, count in counts.items() if 2 * count > len(features)]


def _iter_objects(node: Event, depth: int = 0) -> Iterator[Event]:
    yield node
    for child in node.values():
        if type(child) is dict and depth < _MAX_WRAPPER_DEPTH:
            yield from _iter_objects(child, depth + 1)


def _wrap_event(event: Event, path: Path) -> Event:
    return {path[0]: _wrap_event(event, path[1:])} if path else event
