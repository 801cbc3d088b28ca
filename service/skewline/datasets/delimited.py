"""Reads delimited text: comma, semicolon, tab or pipe."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from skewline.datasets.columns import KeyColumn
from skewline.datasets.header import (
    find_header,
    infer_last_column_name,
    number_duplicate_names,
    split_line,
)
from skewline.datasets.pattern_names import escape_name
from skewline.datasets.regular_lines import has_one_row_per_line
from skewline.datasets.summary_rows import PROSE_PATTERN, TOTALS_REGEX
from skewline.errors import SkewlineError

_MIN_CHUNK_CHARACTERS = 4_000_000
_CHARACTERS_PER_COLUMN = 20_000
"""Each column of a chunk has a fixed cost, so a file with more columns uses larger chunks."""
_MAX_LINES_PER_ROW = 100_000

csv.field_size_limit(2**27)


class DelimitedReader:
    """The header is the first line that contains `key_column`; it determines the separator.

    If it has no name, the header is the first line with the maximum number of cells.
    """

    def __init__(self, text_stream: TextIO, key_column: KeyColumn) -> None:
        self._text_stream, self._is_key_value = text_stream, key_column.is_value
        self._unparsed_lines: deque[str] = deque()
        self._last_row_line = 0
        self._footer_error: SkewlineError | None = None
        self.skipped_lines: list[int] = []
        """The numbers of the totals and footer lines that have fewer cells than the header."""
        if not key_column.name:
            key_column = key_column._replace(name=infer_last_column_name(text_stream))
        self._line_count, self.separator, names = find_header(text_stream, key_column)
        self._key_index = names.index(key_column.find(names))
        self._column_count = len(names)
        unique_names = number_duplicate_names(names)
        self.renamed_columns = {
            unique_name: name
            for name, unique_name in zip(names, unique_names, strict=True)
            if name != unique_name
        }
        """By its new name, the header's name of each column that repeats an earlier one's."""
        # A column with no name is a row index or a trailing separator.
        self._column_indices = {
            escape_name(name): index for index, name in enumerate(unique_names) if name
        }
        if key_column.option == "label" and names.count(names[self._key_index]) > 1:
            raise SkewlineError(
                f"the header contains {names[self._key_index]!r} twice, and the second column "
                "would reveal the label; rename or remove one"
            )

    @property
    def column_names(self) -> list[str]:
        return list(self._column_indices)

    def iter_frames(self) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Yield frames of strings, and the line number of each row. Empty rows are skipped."""
        while chunk := self._read_chunk():
            frame, line_numbers = self._parse_regular_chunk(chunk) or self._parse_lines(chunk)
            row_mask = frame.select(
                pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False)
            ).to_series()
            yield frame.filter(row_mask), pl.Series(line_numbers, dtype=pl.Int64).filter(row_mask)

    def _read_chunk(self) -> str:
        character_count = max(
            _MIN_CHUNK_CHARACTERS, _CHARACTERS_PER_COLUMN * min(self._column_count, 2000)
        )
        lines = [*self._unparsed_lines, self._text_stream.read(character_count)]
        self._unparsed_lines.clear()
        chunk = "".join([*lines, self._text_stream.readline()])
        return chunk if chunk.endswith("\n") or not chunk else chunk + "\n"

    def _parse_regular_chunk(self, chunk: str) -> tuple[pl.DataFrame, Sequence[int]] | None:
        """Parse with polars, which is fast but lenient, if each line is exactly one row."""
        data, line_count = chunk.encode(), chunk.count("\n")
        if self._footer_error or not has_one_row_per_line(data, self.separator, self._column_count):
            return None
        schema = {str(index): pl.String for index in range(self._column_count)}
        try:
            # The header keeps polars from detecting a byte order mark or compression in a cell.
            header = f"{self.separator.join(schema)}\n".encode()
            frame = pl.read_csv(header + data, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != line_count:
            return None
        first_line = self._line_count + 1
        self._line_count = self._last_row_line = self._line_count + line_count
        columns = {name: frame[str(index)] for name, index in self._column_indices.items()}
        return pl.DataFrame(columns), range(first_line, first_line + line_count)

    def _parse_lines(self, chunk: str) -> tuple[pl.DataFrame, Sequence[int]]:
        self._unparsed_lines.extend(line + "\n" for line in chunk[:-1].split("\n"))
        last_line = self._line_count + len(self._unparsed_lines)
        rows, line_numbers = [], []
        while self._line_count < last_line:
            line_number = self._line_count + 1
            row = self._read_row()
            if not "".join(row).strip():
                continue
            if not self._has_all_cells(row):
                self._skip_footer_line(row, line_number)
            elif self._footer_error:
                raise self._footer_error
            else:
                rows.append(row)
                line_numbers.append(line_number)
                self._last_row_line = self._line_count
        columns = {
            name: [row[index] or None for row in rows]
            for name, index in self._column_indices.items()
        }
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)), line_numbers

    def _read_row(self) -> list[str]:
        """Parse a row as RFC 4180 if it is valid, and otherwise as a line with literal quotes."""
        lines: list[str] = []

        def iter_lines() -> Iterator[str]:
            while len(lines) < _MAX_LINES_PER_ROW and (
                line := self._unparsed_lines.popleft()
                if self._unparsed_lines
                else self._text_stream.readline()
            ):
                lines.append(line)
                yield line

        try:
            row = next(
                csv.reader(
                    iter_lines(), delimiter=self.separator, skipinitialspace=True, strict=True
                )
            )
        except csv.Error:
            row = []
        if not self._has_all_cells(row):
            self._unparsed_lines.extendleft(reversed(lines[1:]))
            self._line_count += 1
            return split_line(lines[0], self.separator)
        if len(lines) > 1 and self._are_separate_rows(lines):
            raise SkewlineError(
                f"line {self._line_count + 1} opens a quote that line "
                f"{self._line_count + len(lines)} closes, but these lines look like separate rows; "
                "remove the quote, or quote the whole cell and double the quotes inside it"
            )
        self._line_count += len(lines)
        return row

    def _has_all_cells(self, row: list[str]) -> bool:
        return len(row) >= self._column_count and not any(row[self._column_count :])

    def _are_separate_rows(self, lines: list[str]) -> bool:
        """Return True if the first line and a later one are both rows with literal quotes."""
        first_row, *later_rows = (split_line(line, self.separator) for line in lines)
        return self._is_row(first_row) and any(
            self._is_row(row)
            # A line of text that ends with the separator resembles a row with an empty key.
            and (first_row[self._key_index] or _get_shape(row[0]) == _get_shape(first_row[0]))
            for row in later_rows
        )

    def _is_row(self, row: list[str]) -> bool:
        return self._has_all_cells(row) and self._is_key_value(row[self._key_index].strip('"'))

    def _skip_footer_line(self, row: list[str], line_number: int) -> None:
        """Skip a total, or text that is set apart after the last row. Raise for any other line."""
        error = SkewlineError(
            f"line {line_number} has {len(row)} cells and the header has {self._column_count}; "
            f"remove the line, or quote cells that contain {self.separator!r}"
        )
        cells = [cell for cell in row if cell.strip()]
        is_detached = 0 < self._last_row_line < line_number - 1
        if len(row) > self._column_count:
            raise error
        if len(cells) > 2 or not re.match(TOTALS_REGEX, cells[0]):
            is_text = is_detached and len(cells) == 1 and PROSE_PATTERN.search(cells[0])
            if not is_text and not re.match(TOTALS_REGEX, cells[0]):
                raise error
            self._footer_error = self._footer_error or error
        self.skipped_lines.append(line_number)


def _get_shape(cell: str) -> tuple[bool, bool]:
    return bool(re.search(r"\d", cell)), bool(re.search(r"[^\W\d]", cell))
