"""The base class of the readers of each file format."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl

from skewline.datasets.columns import ColumnSelection, RowChunk
from skewline.datasets.identifiers import convert_id_column, read_identifiers
from skewline.datasets.label_parser import LabelParser
from skewline.datasets.parquet_types import flatten_structs
from skewline.datasets.pattern_names import unescape_name
from skewline.events.masking import mask_key
from skewline.features.event_selector import EventSelector, Selection
from skewline.messages.public import normalize_id
from skewline.settings.filters import FilterSettings

CHUNK_ROW_COUNT = 5000
_MAX_LISTED_ITEM_COUNT = 20


class TableReader(ABC):
    """Makes one pass over one file."""

    position_noun = "line"

    def __init__(self, columns: ColumnSelection) -> None:
        self.columns = columns
        self.column_names: list[str] = []
        self.skipped_lines: list[int] = []
        self.warnings: list[str] = []
        self.fraction_read = 0.0
        """Set by a reader whose progress the position in the file does not show."""
        self._row_count = 0

    def __iter__(self) -> Iterator[RowChunk]:
        yield from self._iter_chunks()
        if self._row_count:
            self.warnings += self._label_parser.check_fraud_values()

    @abstractmethod
    def _iter_chunks(self) -> Iterator[RowChunk]:
        """Call `_resolve_columns`, and then `_build_chunk` or `_convert_frame` for each chunk."""

    def _resolve_columns(self, column_names: list[str]) -> None:
        self.column_names, self.columns = column_names, self.columns.resolve_names(column_names)
        self._label_parser = LabelParser(self.columns)
        self._selector = EventSelector(
            FilterSettings(where=self.columns.where), self.columns.list_field_names()
        )

    def _build_chunk(
        self,
        events: list[bytes],
        selection: Selection,
        label_cells: pl.Series,
        id_cells: Sequence[object] | None,
        times: pl.DataFrame | None,
        line_numbers: Sequence[int] | None,
        identifiers: dict[str, list[str | None]],
    ) -> RowChunk:
        first_row = self._row_count
        self._row_count += len(events)
        return RowChunk(
            range(first_row, self._row_count),
            events,
            self._label_parser.parse_cells(label_cells, first_row, selection.skip_reasons),
            None if id_cells is None else list(map(normalize_id, id_cells)),
            times,
            line_numbers,
            identifiers,
            selection,
        )

    def _convert_frame(
        self,
        events: pl.DataFrame,
        label_cells: pl.Series,
        text_frame: pl.DataFrame | None = None,
        line_numbers: list[int] | None = None,
    ) -> RowChunk:
        """`text_frame` has the cells of a delimited file before their conversion to `events`."""
        columns, id_cells = flatten_structs(events), None
        if id_column := self.columns.id:
            id_cells = convert_id_column(columns[id_column], self._row_count)
        events = events.with_columns(id_cells) if id_column in events.columns else events.clone()
        events.columns = list(map(unescape_name, events.columns))
        events.write_ndjson(event_buffer := io.BytesIO())
        time_cells = [columns[name] for name in self.columns.time_columns]
        # A pattern or a part of a time, such as 12.30 or 0930, is not a number.
        if text_frame is not None and (
            len(time_cells) > 1 or "%" in (self.columns.time_format or "")
        ):
            time_cells = [text_frame[cells.name].str.strip_chars() for cells in time_cells]
        # Reading lines is several times faster than `bytes.split`.
        event_buffer.seek(0)
        lines = [line[:-1] for line in event_buffer]
        return self._build_chunk(
            lines,
            self._selector.select_events(lines),
            label_cells,
            None if id_cells is None else id_cells.to_list(),
            pl.DataFrame(time_cells) if time_cells else None,
            line_numbers,
            read_identifiers(self.columns.identifiers, columns, text_frame, self._row_count),
        )


def format_list(items: Sequence[object]) -> str:
    listed_items = ", ".join(mask_key(str(item)) for item in items[:_MAX_LISTED_ITEM_COUNT])
    remaining_count = len(items) - _MAX_LISTED_ITEM_COUNT
    return listed_items + (f" and {remaining_count:,} more" if remaining_count > 0 else "")
