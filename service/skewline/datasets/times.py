"""Converts a file's time columns to seconds, with the parser of live events."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from skewline.datasets.columns import NULL_MARKERS
from skewline.errors import SkewlineError
from skewline.events.masking import mask_text
from skewline.events.times.digit_dates import COMPACT_DATE_PATTERN
from skewline.events.times.parser import Seconds, join_time_fields, parse_seconds
from skewline.events.times.suggestions import (
    describe_format_options,
    find_digit_patterns,
    find_short_date_patterns,
    suggest_number_format,
    suggest_patterns,
)
from skewline.events.times.text import NUMERIC_DATE_REGEX, DateOrder

_CHUNK_ROW_COUNT = 50_000
_SAMPLED_VALUES_PER_CHUNK, _MAX_SAMPLED_VALUE_COUNT = 100, 1000
_TIME_OF_DAY_PATTERN = re.compile(r"\s*\d\d?:\d\d[\d:.]*\s*([AP]M)?\s*", re.IGNORECASE)
_DATE_REMEDY = "name the date's column too, as in --time Date,Time"


class _Cell(NamedTuple):
    row: int
    value: Any


class TimeColumn:
    """Converts the times of a file's chunks. An empty cell becomes NaN.

    Only the whole column shows whether the day or the month comes first, so both orders are parsed
    until one fails.
    """

    def __init__(self, time_format: str | None = None) -> None:
        self._time_format, self._name = time_format, ""
        self._seconds_by_order: dict[DateOrder, list[Seconds]] = {"day": [], "month": []}
        self._ambiguous_cell: _Cell | None = None
        self._sampled_values: list[Any] = []
        self._row_count, self._has_only_numbers = 0, True

    def add_cells(self, cells: pl.DataFrame) -> None:
        """`cells` has a column for each field of --time."""
        self._name = ",".join(cells.columns)
        for chunk in cells.iter_slices(_CHUNK_ROW_COUNT):
            if chunk.width == 1 and chunk.dtypes[0].is_temporal():
                self._has_only_numbers = False
                for parts in self._seconds_by_order.values():
                    parts.append(_convert_temporal_cells(chunk.to_series()))
            else:
                self._add_values(join_time_fields(_list_columns(chunk)))
            self._row_count += chunk.height

    def collect_seconds(self) -> Seconds:
        patterns = [] if self._time_format else self._find_other_patterns()
        # Of two patterns for a date, neither is likelier than one with the month first.
        if self._ambiguous_cell and len(self._seconds_by_order) > 1 and len(patterns) != 1:
            raise self._build_error(self._ambiguous_cell, "may have the day or the month first")
        if patterns:
            raise SkewlineError(
                f"{self._name} has values such as {self._sampled_values[0][:40]!r}, which can be "
                f"read in more than one way; set {describe_format_options(patterns)}, or the "
                "format that they have"
            )
        seconds = np.concatenate([np.empty(0), *next(iter(self._seconds_by_order.values()))])
        numbers = seconds[~np.isnan(seconds)]
        if self._time_format or not self._has_only_numbers or not len(numbers):
            return seconds
        number_format = suggest_number_format(self._name, numbers)
        if number_format == COMPACT_DATE_PATTERN:
            distinct_numbers, indices = np.unique(seconds, return_inverse=True)
            return parse_seconds(distinct_numbers.tolist(), number_format)[indices]
        if number_format:
            meaning = "a spreadsheet's day numbers" if number_format == "spreadsheet" else None
            raise SkewlineError(
                f"{self._name} runs from {numbers.min():g} to {numbers.max():g}, which seem to be "
                f"{meaning or number_format} and would be read as seconds; set "
                f"{describe_format_options([number_format])}, or the unit that they have "
                "(--time-format seconds keeps them as they are)"
            )
        return seconds

    def _find_other_patterns(self) -> list[str]:
        """Return the patterns that fit the column, if it has another reading without them."""
        texts = self._sampled_values
        if "day" not in self._seconds_by_order:
            return []
        return find_digit_patterns(texts) or find_short_date_patterns(texts)

    def _add_values(self, values: Sequence[Any]) -> None:
        sample = _remove_empty_values(values[:: 1 + len(values) // _SAMPLED_VALUES_PER_CHUNK])
        sample += self._sampled_values
        self._sampled_values = sample[:: 1 + len(sample) // _MAX_SAMPLED_VALUE_COUNT]
        texts = pl.Series(values, dtype=pl.String)
        self._has_only_numbers &= not texts.str.contains(r"\d[-/:, ]+\d|[\[{]").any()
        depends_on_order = (
            not self._time_format and texts.str.contains(rf"^\D*{NUMERIC_DATE_REGEX}").any()
        )
        results: list[Seconds] = []
        invalid_rows = []
        for order, parts in list(self._seconds_by_order.items()):
            is_parsed = results and not depends_on_order
            results.append(
                results[0] if is_parsed else parse_seconds(values, self._time_format, order)
            )
            parts.append(results[-1])
            missing_rows = np.flatnonzero(np.isnan(results[-1])).tolist()
            if rows := [row for row in missing_rows if not _is_empty(values[row])]:
                invalid_rows.append(rows[0])
                del self._seconds_by_order[order]
        if not self._seconds_by_order:
            row = max(invalid_rows)
            cause = f"does not match --time-format {self._time_format!r}"
            raise self._build_error(
                _Cell(self._row_count + row, values[row]),
                cause if self._time_format else "matches no supported time format",
            )
        if not self._ambiguous_cell and (mask := np.abs(results[0] - results[-1]) > 0).any():
            row = int(mask.argmax())
            self._ambiguous_cell = _Cell(self._row_count + row, values[row])

    def _build_error(self, cell: _Cell, cause: str) -> SkewlineError:
        if patterns := suggest_patterns([cell.value, *self._sampled_values]):
            remedy = f"set {describe_format_options(patterns)}"
        elif _TIME_OF_DAY_PATTERN.fullmatch(cell.value):
            cause, remedy = "has no date", _DATE_REMEDY
        else:
            remedy = (
                "correct the cell, or set --time-format to a unit or to the strptime pattern of "
                "every row, such as '%d/%m/%Y %H:%M'"
            )
        return SkewlineError(
            f"{self._name} is {mask_text(cell.value)[:60]!r} in data row {cell.row + 1}, "
            f"which {cause}; {remedy}"
        )


def convert_to_seconds(cells: pl.DataFrame, time_format: str | None = None) -> Seconds:
    """`cells` has a column for each field of --time. An empty cell is an error."""
    column = TimeColumn(time_format)
    column.add_cells(cells)
    seconds = column.collect_seconds()
    reject_missing_times(seconds, ",".join(cells.columns))
    return seconds


def reject_missing_times(seconds: Seconds, column: str) -> None:
    if len(missing_rows := np.flatnonzero(np.isnan(seconds))):
        raise SkewlineError(
            f"{column} is empty in data row {missing_rows[0] + 1}; "
            "add a timestamp, or remove the row if it is malformed"
        )


def _is_empty(value: str | None) -> bool:
    return value is None or value.strip().lower() in NULL_MARKERS


def _remove_empty_values(values: Sequence[str | None]) -> list[Any]:
    return [value for value in values if not _is_empty(value)]


def _convert_temporal_cells(cells: pl.Series) -> Seconds:
    if cells.dtype == pl.Time:
        raise SkewlineError(
            f"column {cells.name} has times of day without dates, which do not order the rows; "
            f"{_DATE_REMEDY}"
        )
    if cells.dtype == pl.Duration:
        return (cells.dt.total_microseconds() / 1e6).to_numpy()
    return (cells.cast(pl.Datetime("us")).dt.epoch("us") / 1e6).to_numpy()


def _list_columns(cells: pl.DataFrame) -> list[list[str | None]]:
    """Return each cell as the text that a JSON event would hold."""
    columns = []
    for index, column in enumerate(cells.iter_columns()):
        # A workbook stores a date, and a time of day too, as a datetime.
        if column.dtype == pl.Datetime:
            column = column.dt.time() if index else column.dt.date()
        elif column.dtype == pl.Duration:
            column = column.dt.total_nanoseconds().cast(pl.Time, strict=False)
        if column.dtype.is_nested():
            json_text = column.alias("v").to_frame().to_struct().struct.json_encode()
            column = json_text.str.strip_prefix('{"v":').str.strip_suffix("}")
        elif column.dtype == pl.Time:
            column = column.dt.to_string("%H:%M:%S%.f")
        texts = column.cast(pl.String)
        if column.dtype.is_float():
            texts = texts.str.strip_suffix(".0")
        columns.append(texts.to_list())
    return columns
