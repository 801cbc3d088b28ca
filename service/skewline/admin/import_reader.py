"""Converts an export, or a table of past cases, to labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import batched
from pathlib import Path

import msgspec
from pydantic import ValidationError

from skewline.admin.event_detection import EventDetector, is_annotation, load_live_fields
from skewline.admin.import_entities import ImportedEntities
from skewline.admin.import_final import FinalLabelColumns
from skewline.admin.import_ids import ImportIdGenerator
from skewline.admin.label_export import REVISION_COLUMNS, read_export
from skewline.admin.labels import build_label
from skewline.bus.port import Bus
from skewline.datasets.columns import (
    UNKNOWN_LABEL,
    ColumnSelection,
    RowChunk,
    reject_card_number_ids,
)
from skewline.datasets.csv_escaping import unescape_formula
from skewline.datasets.file_content import describe_remedy, translate_read_errors
from skewline.datasets.json_lines import iter_fields
from skewline.datasets.skip_counts import describe_skip_counts, reject_empty_selection
from skewline.datasets.table import Table
from skewline.errors import SkewlineError
from skewline.events.masking import mask_text
from skewline.events.parsing import Event, InvalidEventError, parse_event
from skewline.events.redaction import EventRedactor
from skewline.events.unwrapper import EventUnwrapper
from skewline.features.derivations import is_currency_path
from skewline.messages.public import Label, describe_validation_error
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.names import Path as FieldPath
from skewline.names import normalize_name, resolve_name
from skewline.settings.commands import ImportSettings

_EXPORT_CHUNK_ROWS = 5000
_MAX_SOURCE_LENGTH = 512


@dataclass
class ImportSummary:
    with_event_count: int = 0
    without_event_count: int = 0
    with_aggregates_count: int = 0
    forgotten_count: int = 0
    unlabelled_count: int = 0
    unused_columns: dict[str, None] = field(default_factory=dict)
    """The columns of the rows that were sent without an event."""
    file_warnings: list[str] = field(default_factory=list)
    backfill_command: str | None = None
    """It attaches the aggregates that labels lack, if the deployment uses them."""
    final_ids: set[str] = field(default_factory=set)
    """With --final, the id of every label that was sent."""
    end_offset: int = 0
    """The offset in the labels topic after the last label that was sent."""


class LabelReader:
    def __init__(
        self,
        path: Path,
        content_path: Path,
        columns: ColumnSelection,
        settings: ImportSettings,
        bus: Bus,
        *,
        is_export: bool,
    ) -> None:
        self._is_export, self._is_final = is_export, isinstance(columns, FinalLabelColumns)
        self._path, self._content_path, self._position = path, content_path, ""
        self._redactor = EventRedactor(settings.redact)
        self._unwrapper = EventUnwrapper(columns.list_field_names())
        self._id_generator = ImportIdGenerator(bus, Topics(settings.name), settings.redact)
        self._table = Table(path, columns, content_path)
        self._entities: ImportedEntities | None = None
        if settings.entity and not is_export and not self._is_final:
            self._entities = ImportedEntities(bus, self._table, settings)
        self._detector = EventDetector(
            []
            if self._is_export or self._is_final
            else load_live_fields(bus, Topics(settings.name))
        )
        self._classify_fields = lru_cache(1024)(self._classify_fields_uncached)
        self.summary = ImportSummary()

    def iter_labels(self) -> Iterator[Label]:
        self.summary = ImportSummary()
        try:
            for label in (
                self._iter_export_labels() if self._is_export else self._iter_table_labels()
            ):
                if self._is_final and not label.forget:
                    self.summary.final_ids.add(label.id)
                    label = label.model_copy(update={"final": True})
                yield label
        except (InvalidEventError, ValidationError) as error:
            cause = describe_validation_error(error) if type(error) is ValidationError else error
            raise SkewlineError(
                f"{self._path}: {self._position} cannot be imported: {cause}; "
                f"{describe_remedy(error)}. Nothing was sent"
            ) from None

    def _iter_export_labels(self) -> Iterator[Label]:
        """An export has fixed columns, so --id and --label do not apply.

        Its ids are not checked for card numbers: they are already stored, and cannot be changed.
        """
        with translate_read_errors(self._path):
            for rows in batched(read_export(self._content_path), _EXPORT_CHUNK_ROWS, strict=False):
                self._redactor.observe_events(row.event.encode() for row in rows if row.event)
                for row in rows:
                    self._position = f"line {row.line_number}"
                    yield from map(self._build_erasure, row.forgotten_ids)
                    if row.label is None and not row.metadata.get("inconclusive"):
                        self.summary.unlabelled_count += bool(row.id or row.event)
                    else:
                        event = parse_event(row.event.encode()) if row.event else None
                        note = self._redactor.mask_note(row.metadata.get("note"))
                        yield self._build_label(
                            row.id, row.label, row.source, event, row.entity_data
                        ).model_copy(update=row.metadata | {"note": note})

    def _iter_table_labels(self) -> Iterator[Label]:
        skip_counts, row_count = Counter[str](), 0
        for chunk in self._table:
            if set(self._table.column_names) >= set(REVISION_COLUMNS):
                raise SkewlineError(
                    f"{self._path} is an audit trail; import an export made without --revisions"
                )
            if chunk.ids and self._table.columns.id:
                with translate_read_errors(self._path):
                    reject_card_number_ids(chunk.ids, self._table.columns.id)
            yield from self._iter_chunk_labels(chunk)
            skip_counts.update(chunk.skip_reasons.values())
            row_count += len(chunk)
        self.summary.file_warnings += self._table.list_warnings()
        reject_empty_selection(skip_counts, row_count)
        if skip_counts:
            self.summary.file_warnings.append(
                f"Skipped, as the service does: {describe_skip_counts(skip_counts)}."
            )

    def _iter_chunk_labels(self, chunk: RowChunk) -> Iterator[Label]:
        self._redactor.observe_events(filter(None, chunk.plain_events))
        labels = chunk.labels.tolist() if self._table.columns.label else [1] * len(chunk)
        ids = next(iter(chunk.identifiers.values()), chunk.ids) if self._is_final else chunk.ids
        for index, label in enumerate(labels):
            if index in chunk.skip_reasons:
                continue
            self._position = chunk.describe_position(index)
            if chunk.selection and index in chunk.selection.errors:
                raise chunk.selection.errors[index]
            row = parse_event(plain_json := chunk.plain_events[index])
            event_id = unescape_formula((ids and ids[index]) or "")
            if event_id and row.get("forget") is True:
                yield self._build_erasure(event_id)
            elif label == UNKNOWN_LABEL:
                self.summary.unlabelled_count += 1
            else:
                source, event = self._split_row(row)
                original_event, entity_data = None, None
                if event is row and plain_json is not chunk.events[index]:
                    original_event = parse_event(chunk.events[index])
                elif event is not row and event is not None:
                    [event_json] = self._unwrapper.unwrap_stored_values(
                        [msgspec.json.encode(event)]
                    )
                    original_event, event = event, parse_event(event_json)
                if self._entities and event is row:
                    entity_data = self._entities.describe_row(chunk.row_numbers[index])
                elif self._entities and event is not None:
                    entity_data = self._entities.describe_embedded_event(event)
                if event is not None and not event_id:
                    event_id = self._id_generator.generate_id(event, original_event)
                yield self._build_label(event_id, bool(label), source, event, entity_data)

    def _split_row(self, row: Event) -> tuple[str, Event | None]:
        """Return the label's source and its event."""
        cells = {normalize_name(key): cell for key, cell in row.items()}
        event = cells.get("event")
        if isinstance(event, str) and event.lstrip().startswith("{"):
            event = parse_event(event.encode())
        event = event if isinstance(event, dict) else None
        paths = tuple(path for path, _ in iter_fields(row) if not is_currency_path(path))
        is_event, unused_columns = self._classify_fields(paths, has_event_column=event is not None)
        if is_event:
            return "import", row
        if event is None:
            self.summary.unused_columns |= unused_columns
        source = cells.get("source", "import")
        return unescape_formula("" if source is None else str(source)), event

    def _classify_fields_uncached(
        self, paths: tuple[FieldPath, ...], *, has_event_column: bool
    ) -> tuple[bool, dict[str, None]]:
        """Return whether a row with `paths` is an event, and the names of its other columns."""
        id_path = resolve_name(self._table.columns.id or "id", paths)
        other_paths = [
            path for path in paths if path != id_path and normalize_name(path[0]) != "source"
        ]
        names = dict.fromkeys(mask_text(".".join(path)) for path in other_paths)
        if self._is_final:
            return False, names
        if has_event_column and not self._detector.live_names:
            outer_paths = [path for path in other_paths if normalize_name(path[0]) != "event"]
            return not all(map(is_annotation, outer_paths)), names
        return self._detector.is_event([path for path in paths if path != id_path]), names

    def _build_erasure(self, event_id: str) -> Label:
        self.summary.forgotten_count += 1
        return Label(id=event_id, label=None, forget=True)

    def _build_label(
        self,
        event_id: str,
        label: bool | None,
        source: str,
        event: Event | None,
        entity_data: StoredEvent | None,
    ) -> Label:
        if event is None and not event_id and self._is_final:
            raise InvalidEventError("bad_label", "it has no id (see --id)")
        if event is None and not event_id:
            live_names = ", ".join(sorted(self._detector.live_names)[:10])
            raise InvalidEventError(
                "bad_label",
                "it has no id (see --id), and its columns are not "
                + (f"the fields of live events ({live_names})" if live_names else "an event"),
            )
        stored_event = None
        if event is not None:
            event_json = self._redactor.redact_event(event)
            stored_event = self._redactor.remove_reversible_hashes(
                replace(entity_data, json=event_json) if entity_data else StoredEvent(event_json)
            )
            self.summary.with_aggregates_count += bool(stored_event.aggregates)
        self.summary.with_event_count += event is not None
        self.summary.without_event_count += event is None
        return build_label(
            event_id or self._id_generator.generate_id(event or {}),
            label,
            mask_text(source)[:_MAX_SOURCE_LENGTH] or None,
            stored_event,
        )
