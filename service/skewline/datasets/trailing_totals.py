"""Finds the totals rows at the end of a JSON Lines or Parquet file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from skewline.datasets.columns import ColumnSelection
from skewline.datasets.pattern_names import escape_name, unescape_name
from skewline.datasets.summary_rows import MAX_FOOTER_ROW_COUNT, TOTALS_REGEX, SummaryRowDetector

SAMPLE_ROW_COUNT = 200

_is_totals_keyword = re.compile(TOTALS_REGEX).match


def count_trailing_totals(rows: Sequence[dict[str, Any]], columns: ColumnSelection) -> int:
    """`rows` are the file's last rows, flattened. They are judged as the rows of a CSV file are."""
    if len(rows) < 2 or not any(map(_has_keyword, rows[-MAX_FOOTER_ROW_COUNT:])):
        return 0
    names = dict.fromkeys(name for row in rows[:-1] for name in row)
    # A trailer such as {"total_amount": 12.5, "count": 40} shares no field with the events.
    if _has_keyword(rows[-1]) and names.keys().isdisjoint(rows[-1]):
        return 1
    label = columns.label and unescape_name(columns.label)
    cells_by_name = {
        escape_name(name): [None if (cell := row.get(name)) is None else str(cell) for row in rows]
        for name in [*names, *filter(None, [label])]
    }
    frame = pl.DataFrame(cells_by_name, schema=dict.fromkeys(cells_by_name, pl.String))
    columns = replace(columns, label=label and escape_name(label))
    indices = SummaryRowDetector(columns, ",").find_summary_rows(frame)
    totals_count = 0
    while len(rows) - 1 - totals_count in indices:
        totals_count += 1
    return totals_count


def _has_keyword(row: dict[str, Any]) -> bool:
    texts = [*row, *(cell for cell in row.values() if type(cell) is str)]
    return any(_is_totals_keyword(text[:64].replace("_", " ")) for text in texts)
