"""Finds the rows of a delimited file that are not events: units, totals and footers."""

import math
import re
from collections import Counter
from contextlib import suppress
from functools import partial

import polars as pl

from skewline.datasets.columns import (
    NULL_MARKERS,
    UNKNOWN_LABEL,
    ColumnSelection,
    get_label,
    split_label_column,
)
from skewline.datasets.numbers import NumberReader
from skewline.errors import SkewlineError

_KEYWORDS = (
    r"(grand |sub[ -]?)?total(s|e|es|t)?|totaal|sum|summe|somme|suma|gesamt(summe)?|razem|итого"
    r"|合计|合計|average|avg|mean|count|(opening|closing) balance"
)
TOTALS_REGEX = rf"(?i)^\W*(({_KEYWORDS})(\W*|\s\D*|\s*[(:].*)|\D+ total\W*)$"
PROSE_PATTERN = re.compile(r"[^\W\d]{2}:? \S")
_NUMBER_PATTERN = re.compile(r"([A-Z]{3} )?\W*\d[\d\s.,'’]*([eE][-+]?\d+)?\W*( [A-Z]{3})?")  # noqa: RUF001
_DIGIT_PATTERN = re.compile(r"\d")
_UNIT_PATTERN = re.compile(
    r"(?i)[(\[].*[)\]]|in .*|iso.*|\D{1,4}|\w+/\w+|count|number|(milli)?seconds|minutes|hours|days"
    r"|years|cents|euros?|dollars|percent|units?|integer|float\d*|double|decimal|numeric"
)
_MIN_SAMPLE_ROW_COUNT, _SAMPLE_ROW_COUNT, _SAMPLE_CELL_COUNT = 40, 200, 20_000
_MAX_UNITS_ROW_COUNT = 2
MAX_FOOTER_ROW_COUNT = 4
_MIN_TYPICAL_FRACTION = 0.95

type Row = dict[str, str]
"""The cells that are not blank, without the label."""


class SummaryRowDetector:
    """A keyword alone is no evidence, since a merchant can be named Total.

    A summary row also differs from the other rows in structure, or contains a column's sum.
    """

    def __init__(self, columns: ColumnSelection, separator: str) -> None:
        self._label_column, self._separator = columns.label, separator
        self._get_label = partial(get_label, fraud_values=columns.fraud_values)
        self._sums: Counter[str] = Counter()
        self._is_first_frame = True
        self._filled_columns: set[str] = set()
        self._digit_columns: set[str] = set()
        self._number_columns: set[str] = set()

    def add_to_sums(self, converted_frame: pl.DataFrame) -> None:
        numbers = converted_frame.select(pl.selectors.numeric().cast(pl.Float64).sum())
        self._sums.update(numbers.row(0, named=True) if numbers.width else {})

    def find_summary_rows(self, frame: pl.DataFrame) -> list[int]:
        """Return row indices of `frame`, whose cells are strings."""
        if frame.is_empty():
            return []
        frame, labels = split_label_column(frame, self._label_column)
        if not frame.width:
            return []
        keyword_mask = frame.select(pl.coalesce(pl.all()).str.contains(TOTALS_REGEX)).to_series()
        keyword_indices = set(keyword_mask.arg_true())
        footer_indices = range(frame.height)[-MAX_FOOTER_ROW_COUNT:]
        indices: list[int] = []
        if self._is_first_frame:
            self._is_first_frame = False
            for index in range(min(_MAX_UNITS_ROW_COUNT, frame.height - 1)):
                self._profile_columns(frame, {*range(index + 1), *keyword_indices})
                if not self._is_units_row(_get_row(frame, index), self._get_label(labels[index])):
                    break
                indices.append(index)
            self._profile_columns(frame, {*indices, *keyword_indices})
        for index in sorted({*keyword_indices, *footer_indices} - {*indices}):
            row, label = _get_row(frame, index), self._get_label(labels[index])
            is_footer = index in footer_indices
            if index in keyword_indices:
                is_summary = self._is_keyword_total(row, label, is_footer=is_footer) or (
                    is_footer and _is_numeric(row) and self._has_sum(frame, index, indices)
                )
            else:
                is_summary = is_footer and (
                    self._is_footer_text(row, label)
                    or (
                        _is_numeric(row)
                        and not _starts_with_identifier(row)
                        and (self._has_blank_cell(row) or self._has_misplaced_text(row))
                        and self._has_sum(frame, index, indices)
                    )
                )
            if is_summary:
                indices.append(index)
        return indices

    def _profile_columns(self, frame: pl.DataFrame, excluded_indices: set[int]) -> None:
        row_count = max(
            _MIN_SAMPLE_ROW_COUNT, min(_SAMPLE_ROW_COUNT, _SAMPLE_CELL_COUNT // frame.width)
        )
        # The last row may be a total without a keyword.
        indices = range(min(row_count, frame.height - (frame.height > 2)))
        rows = [_get_row(frame, index) for index in indices if index not in excluded_indices]
        self._filled_columns, self._digit_columns, self._number_columns = set(), set(), set()
        for column in frame.columns:
            if cells := [row[column] for row in rows if column in row]:
                min_count = _MIN_TYPICAL_FRACTION * len(cells)
                if len(cells) == len(rows):
                    self._filled_columns.add(column)
                if sum(map(bool, map(_DIGIT_PATTERN.search, cells))) >= min_count:
                    self._digit_columns.add(column)
                if sum(map(bool, map(_NUMBER_PATTERN.fullmatch, cells))) >= min_count:
                    self._number_columns.add(column)

    def _is_units_row(self, row: Row, label: int | None) -> bool:
        units = [cell for column, cell in row.items() if column in self._number_columns]
        has_data = any(
            _is_number(cell) or (_has_digit(cell) and not _is_format(cell))
            for column, cell in row.items()
            if column in self._digit_columns
        )
        if label not in (None, UNKNOWN_LABEL) or has_data or not units:
            return False
        return label is None or any(map(_UNIT_PATTERN.fullmatch, units))

    def _is_keyword_total(self, row: Row, label: int | None, *, is_footer: bool) -> bool:
        if not _is_numeric(row):
            return False
        has_blank_cell = self._has_blank_cell(row)
        has_misplaced_text = next(iter(row), None) in self._digit_columns
        if label is None:
            return is_footer or has_blank_cell or has_misplaced_text
        if label == UNKNOWN_LABEL:
            return has_blank_cell or has_misplaced_text
        return has_misplaced_text and (has_blank_cell or (is_footer and len(row) > 1))

    def _is_footer_text(self, row: Row, label: int | None) -> bool:
        return (
            label == UNKNOWN_LABEL
            and len(row) == 1
            and row.keys() <= self._digit_columns
            and self._has_blank_cell(row)
            and bool(PROSE_PATTERN.search("".join(row.values())))
        )

    def _has_blank_cell(self, row: Row) -> bool:
        return not self._filled_columns <= row.keys()

    def _has_misplaced_text(self, row: Row) -> bool:
        return any(not _has_digit(row[column]) for column in self._digit_columns & row.keys())

    def _has_sum(self, frame: pl.DataFrame, index: int, skipped_indices: list[int]) -> bool:
        """Return True if most numbers in the row are the sums of the cells above them."""
        columns = [column for column, cell in _get_row(frame, index).items() if _is_number(cell)]
        if not columns:
            return False
        frame = frame.head(index + 1).select(columns)
        frame = frame.filter(~pl.int_range(pl.len()).is_in(skipped_indices))
        match_count = 0
        with suppress(SkewlineError):
            for cells in NumberReader(self._separator).convert_frame(frame):
                if cells.dtype.is_numeric() and cells[-1]:
                    addends = cells.head(-1).cast(pl.Float64)
                    total = self._sums[cells.name] + addends.sum()
                    has_addends = self._sums[cells.name] or (addends != 0).sum() > 1
                    match_count += bool(has_addends) and math.isclose(
                        total, cells[-1], rel_tol=1e-9, abs_tol=0.005
                    )
        return 2 * match_count >= len(columns)


def _get_row(frame: pl.DataFrame, index: int) -> Row:
    return {
        column: text
        for column, cell in frame.row(index, named=True).items()
        if (text := (cell or "").strip()).lower() not in NULL_MARKERS
    }


def _has_digit(cell: str) -> bool:
    return bool(_DIGIT_PATTERN.search(cell))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_PATTERN.fullmatch(cell))


def _starts_with_identifier(row: Row) -> bool:
    first_cell = next(iter(row.values()), "")
    return _has_digit(first_cell) and not _is_number(first_cell)


def _is_format(cell: str) -> bool:
    return bool(re.match(r"(?i)[(\[]|in |iso|(int|float)\d+$", cell))


def _is_numeric(row: Row) -> bool:
    """Return True if every cell after the first is a number or a currency code."""
    return all(_is_number(cell) or re.fullmatch("[A-Z]{3}", cell) for cell in [*row.values()][1:])
