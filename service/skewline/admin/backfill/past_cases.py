"""Resends stored labels together with the aggregates that their events had."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import batched

import numpy as np

from skewline.admin.backfill.history import History, iter_past_aggregates
from skewline.admin.event_detection import load_live_fields
from skewline.admin.labels import build_label, load_stored_cases
from skewline.aggregates.hash_index import RowArray
from skewline.bus.port import Bus, Writer
from skewline.bus.topic_reader import TopicReader
from skewline.datasets.csv_escaping import unescape_formula
from skewline.datasets.table import Table
from skewline.events.label_parsing import parse_label_record
from skewline.events.parsing import MAX_FEATURE_DEPTH, Event, InvalidEventError, parse_event
from skewline.events.redaction import EventRedactor
from skewline.messages.labels import build_label_records
from skewline.messages.public import Label
from skewline.messages.state import Case
from skewline.messages.topics import Topics
from skewline.names import FieldNames, Path, PathIndex
from skewline.settings.commands import BackfillSettings
from skewline.step_output import StepOutput

_LABELS_PER_WRITE = 3000
"""Each write is followed by a request for the end offset, which waits behind an idle fetch."""
_OUTCOME_PATTERN = re.compile(
    r"(?i)fraud|label|charge_?back|cbk|disput|verdict|outcome|(^|\.)(class|target|y)$"
)


def attach_aggregates(
    bus: Bus, table: Table, history: History, rows: RowArray, settings: BackfillSettings
) -> int:
    """Return the number of labels that were resent. `rows` are `history`'s, in time order."""
    topics = Topics(settings.name)
    if not bus.get_partition_count(topics.labels):
        return 0
    # The reader starts before the cases are loaded, so it sees every label that they lack.
    with closing(TopicReader(bus, topics.labels, {0: sys.maxsize})) as reader:
        labels = _build_labels(bus, table, history, rows, settings)
        with closing(bus.create_writer()) as writer:
            return _resend_labels(labels, reader, writer, topics)


def _build_labels(
    bus: Bus, table: Table, history: History, rows: RowArray, settings: BackfillSettings
) -> list[Label]:
    """They are in the order of the stored labels."""
    topics, redactor = Topics(settings.name), EventRedactor(settings.redact)
    # A queried event is the one that was scored, and no label replaces it.
    cases = {
        case.id: case
        for case in load_stored_cases(bus, topics, redactor, StepOutput())
        if case.label is not None
        and not case.query
        and not (case.event and case.event.aggregates and case.event.time is not None)
    }
    if not cases:
        return []
    matches = _find_case_rows(table, cases, rows, len(history.events))
    selected_rows = np.array([row for row, _ in matches.values()], int)
    events_by_row = dict(iter_past_aggregates(history, rows, selected_rows, settings))
    redactor.observe_events(event_json for _, event_json in matches.values())
    outcome_filter = _OutcomeFilter(load_live_fields(bus, topics), settings)
    labels = []
    for case in cases.values():
        if case.id in matches:
            row, event_json = matches[case.id]
            # A row that exceeds the limits of a stored event leaves its case unchanged.
            with suppress(InvalidEventError):
                event = parse_event(event_json)
                event = event if case.event else outcome_filter.remove_outcomes(event)
                stored_event = replace(events_by_row[row], json=redactor.redact_event(event))
                labels.append(build_label(case.id, case.label, case.source, stored_event))
    return labels


def _find_case_rows(
    table: Table, cases: Mapping[str, Case], rows: RowArray, row_count: int
) -> dict[str, tuple[int, bytes]]:
    """Return, by id, the earliest row with that id, and the case's event or else that row's."""
    ranks = np.full(row_count, -1)
    ranks[rows] = np.arange(len(rows))
    matches: dict[str, tuple[int, bytes]] = {}
    for chunk in table:
        ids = chunk.ids or []
        normalized_ids = next(iter(chunk.identifiers.values()), ids)
        for row, event_id, normalized_id, event_json in zip(
            chunk.row_numbers, ids, normalized_ids, chunk.plain_events, strict=True
        ):
            case = cases.get(unescape_formula(event_id or "")) or cases.get(normalized_id or "")
            if not case or not event_json or ranks[row] < 0:
                continue
            if case.id not in matches or ranks[row] < ranks[matches[case.id][0]]:
                matches[case.id] = row, case.event.json if case.event else event_json
    return matches


class _OutcomeFilter:
    """Removes --label, and the fields that are named like an outcome unless the model uses them."""

    def __init__(self, live_paths: Sequence[Path], settings: BackfillSettings) -> None:
        self._live_paths = PathIndex(live_paths)
        self._label_names = FieldNames(filter(None, [settings.label]))

    def remove_outcomes(self, event: Event, parent_path: Path = ()) -> Event:
        result = {}
        for key, value in event.items():
            path = (*parent_path, key)
            if type(value) is dict and len(path) < MAX_FEATURE_DEPTH:
                result[key] = self.remove_outcomes(value, path)
            elif path not in self._label_names and (
                self._live_paths.resolve(path) or not _OUTCOME_PATTERN.search(".".join(path))
            ):
                result[key] = value
        return result


def _resend_labels(
    labels: Sequence[Label], reader: TopicReader, writer: Writer, topics: Topics
) -> int:
    """The last label for an id wins, so one that arrives just before a write is sent again."""
    newer_ids = {label.id for _, label in _iter_new_labels(reader)}
    sent_count = 0
    for chunk in batched(labels, _LABELS_PER_WRITE, strict=False):
        pending_labels = [label for label in chunk if label.id not in newer_ids]
        sent_count += len(pending_labels)
        while pending_labels:
            own_offsets = set(writer.write(build_label_records(topics, pending_labels)))
            latest_labels: dict[str, Label] = {}
            overwritten_labels: dict[str, Label] = {}
            for offset, label in _iter_new_labels(reader):
                if offset not in own_offsets:
                    latest_labels[label.id] = label
                    overwritten_labels.pop(label.id, None)
                elif label.id in latest_labels:
                    overwritten_labels[label.id] = latest_labels[label.id]
            newer_ids.update(latest_labels)
            pending_labels = list(overwritten_labels.values())
    return sent_count


def _iter_new_labels(reader: TopicReader) -> Iterator[tuple[int, Label]]:
    reader.refresh_end_offsets()
    for batch in reader.read_to_end():
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            with suppress(InvalidEventError):
                yield offset, parse_label_record(value)
