"""Reads a path, a frame or dicts as the chunks of rows that a file gives."""

import math
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from skewline.datasets.columns import ColumnSelection, RowChunk
from skewline.datasets.json_reader import JsonReader
from skewline.datasets.numbers import NumberReader
from skewline.datasets.table import Table
from skewline.encoder.serialization import serialize_records, serialize_table
from skewline.learn.columns import convert_to_objects, is_pandas
from skewline.messages.layout import Layout
from skewline.names import PathIndex


class _EventReader(JsonReader):
    def _remove_totals[T](self, batches: Iterator[T]) -> Iterator[T]:
        """The caller expects a result for each of its rows."""
        return batches


def open_rows(
    events: Any, columns: ColumnSelection, layout: Layout
) -> tuple[ColumnSelection, Iterator[RowChunk]] | None:
    """Return the resolved columns and the chunks, or None if `events` is empty."""
    if isinstance(events, str | PathLike):
        chunks = (table := Table(Path(events), columns)).open_chunks()
        return table.columns, chunks
    if isinstance(events, pl.DataFrame) or (is_pandas(events) and events.ndim == 2):
        frame = _parse_frame_amounts(events, layout)
        lines = list(serialize_table(frame, list(map(str, frame.columns))))
    else:
        records = [events] if isinstance(events, Mapping) else list(events)
        lines = list(serialize_records(_parse_record_amounts(records, layout)))
    if not lines:
        return None
    reader = _EventReader(enumerate(lines, 1), columns, "row")
    chunk_list = list(reader)
    return reader.columns, iter(chunk_list)


def _parse_frame_amounts(frame: Any, layout: Layout) -> Any:
    for name in _select_number_names(frame.columns, layout):
        if (columns := _parse_amounts(name, convert_to_objects(frame[name]).tolist())) is None:
            continue
        if is_pandas(frame):
            frame = frame.assign(**columns.to_dict(as_series=False))
        else:
            frame = frame.with_columns(columns)
    return frame


def _parse_record_amounts(records: list[Any], layout: Layout) -> list[Any]:
    """`records` is modified, but not its items. JSON texts are left as they are."""
    dicts = {index: item for index, item in enumerate(records) if isinstance(item, Mapping)}
    for name in _select_number_names(set().union(*dicts.values()), layout):
        values = [item.get(name) for item in dicts.values()]
        if (columns := _parse_amounts(name, values)) is not None:
            for index, cells in zip(dicts, columns.iter_rows(named=True), strict=True):
                records[index] = {**records[index], **cells}
    return records


def _select_number_names(names: Iterable[Any], layout: Layout) -> list[str]:
    """A CSV file's `$1,234.56` is read as a number, so a model fitted on one expects no text."""
    paths = PathIndex(f.path for f in layout.features if f.kind == "number" and not f.money_format)
    return [name for name in names if type(name) is str and paths.resolve((name,))]


def _parse_amounts(name: str, values: list[Any]) -> pl.DataFrame | None:
    """Return the numbers and their currencies, or None unless every value is text or missing."""
    if str not in set(map(type, values)):
        return None
    # pandas writes a missing text as NaN.
    texts = [None if type(value) is float and math.isnan(value) else value for value in values]
    if {*map(type, texts)} - {str, type(None)}:
        return None
    # With this separator, an ambiguous comma is an error.
    return NumberReader(";").convert_frame(pl.DataFrame({name: texts}))
