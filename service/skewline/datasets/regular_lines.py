"""Decides whether polars, which is fast but lenient, parses delimited text correctly."""

import numpy as np
import polars as pl

_MAX_COUNTED_COLUMNS = 500
"""The size of a regex that counts cells grows with the number of columns."""


def has_one_row_per_line(data: bytes, separator: str, column_count: int) -> bool:
    r"""Return True if each line has `column_count` cells, and each quote encloses a whole cell.

    >>> [has_one_row_per_line(data, ",", 2) for data in (b'"a,b",1\n', b'"a,b"\n', b'"a,1\n')]
    [True, False, False]
    """
    has_quotes = b'"' in data
    unquoted_regex = rf'[^"{separator}\n]*'
    if has_quotes and column_count <= _MAX_COUNTED_COLUMNS:
        cell_regex = rf'(?:(?:"[^"\n]*")+|{unquoted_regex})'
        row_regex = rf"(?:{cell_regex}[{separator}]){{{column_count - 1}}}{cell_regex}\n"
        return _is_repetition(data, row_regex)
    # Unlike the methods of bytes, numpy releases the GIL.
    codes = np.frombuffer(data, np.uint8)
    line_ends, separators = (np.flatnonzero(codes == ord(text)) for text in ("\n", separator))
    if (np.diff(separators.searchsorted(line_ends), prepend=0) != column_count - 1).any():
        return False
    return not has_quotes or _is_repetition(
        data, rf'(?:(?:"{unquoted_regex}")+|{unquoted_regex})[{separator}\n]'
    )


def _is_repetition(data: bytes, regex: str) -> bool:
    return bool(pl.Series([data.decode()]).str.contains(rf"\A(?:{regex})*\z").item())
