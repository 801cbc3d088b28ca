"""Reads the rows of a Parquet file, or of a directory of them, as events."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from skewline.datasets.columns import (
    ColumnSelection,
    RowChunk,
    match_column,
    split_label_column,
)
from skewline.datasets.json_lines import JsonRows, flatten_line
from skewline.datasets.parquet_parts import list_parts, scan_parts
from skewline.datasets.parquet_types import (
    convert_to_json_types,
    flatten_structs,
    remove_binary_types,
)
from skewline.datasets.pattern_names import escape_name, unescape_name
from skewline.datasets.table_reader import CHUNK_ROW_COUNT, TableReader, format_list
from skewline.datasets.trailing_totals import SAMPLE_ROW_COUNT, count_trailing_totals
from skewline.errors import SkewlineError
from skewline.events.unwrapper import EventUnwrapper

_CHUNK_CELL_COUNT = 1_000_000


class ParquetReader(TableReader):
    position_noun = "row"

    def __init__(self, path: Path, columns: ColumnSelection) -> None:
        super().__init__(columns)
        lazy_frame = self._scan_files(path)
        self._data_types = {
            name: remove_binary_types(data_type)
            for name, data_type in lazy_frame.collect_schema().items()
        }
        """None for a column of binary data, which JSON cannot hold."""
        self._lazy_frame = lazy_frame.select(
            pl.nth(index).ext.storage().cast(data_type, strict=False).alias(escape_name(name))
            for index, (name, data_type) in enumerate(self._data_types.items())
            if data_type is not None
        )

    def _iter_chunks(self) -> Iterator[RowChunk]:
        self._validate_columns()
        lazy_frame = self._lazy_frame
        row_count = lazy_frame.select(pl.len()).collect().item()
        # These rows pass through JSON, because Python's dates end at the year 9999.
        last_rows = list(
            map(flatten_line, _encode_rows(_collect_frame(lazy_frame.tail(SAMPLE_ROW_COUNT))))
        )
        totals_count = count_trailing_totals(last_rows, self.columns)
        row_count -= totals_count
        self.skipped_lines = list(range(row_count + 1, row_count + totals_count + 1))
        for frame in self._iter_frames(row_count):
            yield self._convert_frame(*split_label_column(frame, self.columns.label))

    def _iter_frames(self, row_count: int) -> Iterator[pl.DataFrame]:
        chunk_row_count = max(CHUNK_ROW_COUNT, _CHUNK_CELL_COUNT // len(self._data_types))
        for start in range(0, row_count, chunk_row_count):
            self.fraction_read = min(1.0, (start + chunk_row_count) / row_count)
            yield _collect_frame(
                self._lazy_frame.slice(start, min(chunk_row_count, row_count - start))
            )

    def requires_json_reader(self) -> bool:
        """Return True if the rows have an envelope, or the label is a member of a struct."""
        first_frame, label = _collect_frame(self._lazy_frame.head(1)), self.columns.label
        label_column = label and match_column(label, list(flatten_structs(first_frame)))
        if label_column and label_column not in first_frame.columns:
            return True
        rows = JsonRows(_encode_rows(first_frame), label)
        events = EventUnwrapper().unwrap_values(rows.events).events.values()
        return rows.has_enveloped_label or any(event.envelope for event in events)

    def iter_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each row's number and its JSON."""
        frames = self._iter_frames(self._lazy_frame.select(pl.len()).collect().item())
        return enumerate(chain.from_iterable(map(_encode_rows, frames)), 1)

    def _scan_files(self, path: Path) -> pl.LazyFrame:
        if not path.is_dir():
            return pl.scan_parquet(path, glob=False)
        parts, other_names = list_parts(path)
        if other_names:
            self.warnings.append(f"Skipped files that are not Parquet: {format_list(other_names)}.")
        return scan_parts(parts)

    def _validate_columns(self) -> None:
        empty_frame = self._lazy_frame.clear().collect()
        binary_names = [name for name, data_type in self._data_types.items() if data_type is None]
        self._resolve_columns([*flatten_structs(empty_frame), *binary_names])
        self.column_names = list(self._data_types)
        for name in filter(None, [self.columns.label, self.columns.id, *self.columns.time_columns]):
            if name in binary_names:
                raise SkewlineError(f"column {name} is binary; export it as text")
        if self.columns.label and empty_frame.width == 1:
            raise SkewlineError(
                f"{self.columns.label} is the file's only column; add feature columns"
            )


def _collect_frame(lazy_frame: pl.LazyFrame) -> pl.DataFrame:
    return convert_to_json_types(lazy_frame.collect())


def _encode_rows(frame: pl.DataFrame) -> list[bytes]:
    return frame.rename(unescape_name).write_ndjson().encode().splitlines()
