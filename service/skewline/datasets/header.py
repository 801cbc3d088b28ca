"""Finds the header of delimited text, and its separator."""

import re
from collections import Counter
from itertools import islice
from typing import TextIO

from skewline.datasets.columns import KeyColumn
from skewline.errors import SkewlineError

SEPARATORS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 50


def find_header(text_stream: TextIO, key_column: KeyColumn) -> tuple[int, str, list[str]]:
    """Return the number, separator and names of the first line that contains `key_column`."""
    widest_row: list[str] = []
    for line_number, line in enumerate(islice(text_stream, MAX_HEADER_SEARCH_LINES), 1):
        cells_by_separator = {separator: split_line(line, separator) for separator in SEPARATORS}
        for separator, names in sorted(cells_by_separator.items(), key=lambda item: -len(item[1])):
            if key_column.match(names) and sum(map(bool, names)) > 1:
                return line_number, separator, names
        widest_row = max(
            [widest_row, *cells_by_separator.values()], key=lambda names: sum(map(bool, names))
        )
    if not any(widest_row):
        raise SkewlineError("the file is empty; expected a header and data rows")
    name = key_column.find(list(filter(None, widest_row)))
    raise SkewlineError(f"{name} is the file's only column; add feature columns")


def number_duplicate_names(names: list[str]) -> list[str]:
    """The dot makes --redact and --ignore match every copy.

    >>> number_duplicate_names(["a", "a", "a.1", "", ""])
    ['a', 'a.2', 'a.1', '', '']
    """
    unique_names, last_numbers, header_names = [], Counter[str](), set(names)
    for name in names:
        unique_name = name
        while name in last_numbers and unique_name in header_names and name:
            last_numbers[name] += 1
            unique_name = f"{name}.{last_numbers[name]}"
        last_numbers.setdefault(name, 0)
        unique_names.append(unique_name)
    return unique_names


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into stripped cells. A quote that does not enclose a cell is literal.

    >>> split_line('1,"a, b","Big sale,0', ",")
    ['1', 'a, b', '"Big sale', '0']
    """
    pattern = rf' *+(?:"((?:[^"]|"")*+)" *|([^{separator}]*))[{separator}]'
    return [
        (quoted_text.replace('""', '"') or text).strip()
        for quoted_text, text in re.findall(pattern, line.rstrip("\r\n") + separator)
    ]


def infer_last_column_name(text_stream: TextIO) -> str:
    lines = list(islice(text_stream, MAX_HEADER_SEARCH_LINES))
    text_stream.seek(0)
    # Decimal commas can split a row, but not the header, into more cells than the separator does.
    rows_by_separator = [
        [list(filter(None, split_line(line, separator))) for line in lines]
        for separator in SEPARATORS
    ]
    max_cell_counts = [max(map(len, rows), default=0) for rows in rows_by_separator]
    headers = [
        next(row for row in rows if len(row) == cell_count)
        for rows, cell_count in zip(rows_by_separator, max_cell_counts, strict=True)
        if cell_count > 1
    ]
    return max(headers, key=lambda row: sum(cell[0].isalpha() for cell in row), default=["class"])[
        -1
    ]
