"""Converts the cells of a label column to 0, 1 and UNKNOWN_LABEL."""

import difflib
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.datasets.columns import (
    LABELS_BY_SPELLING,
    NULL_MARKERS,
    UNKNOWN_LABEL,
    WHOLE_NUMBER_REGEX,
    ColumnSelection,
    normalize_label,
)
from skewline.errors import SkewlineError
from skewline.events.masking import mask_text

_MAX_TRACKED_VALUE_COUNT = 1000
_MAX_LISTED_VALUE_COUNT = 8
_MIN_TYPO_SIMILARITY = 0.85


class LabelParser:
    """Parses the chunks of one file, and records which values it has."""

    def __init__(self, columns: ColumnSelection) -> None:
        self._columns = columns
        self._fraud_values = list(dict.fromkeys(map(normalize_label, columns.fraud_values)))
        self._unseen_fraud_values = dict.fromkeys(self._fraud_values)
        self._other_values: dict[str, None] = {}

    def parse_cells(
        self, cells: pl.Series, first_row: int, skipped_rows: Collection[int]
    ) -> NDArray[np.int8]:
        if self._columns.label is None:
            return np.full(len(cells), UNKNOWN_LABEL, np.int8)
        if cells.dtype.is_nested():
            raise SkewlineError(
                f"column {self._columns.label} contains objects or arrays; "
                "--label requires a scalar column"
            )
        text = cells.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
        text = text.str.replace(WHOLE_NUMBER_REGEX, "${1}")
        spellings = {} if self._fraud_values else LABELS_BY_SPELLING
        labels = text.replace_strict(
            spellings
            | dict.fromkeys(NULL_MARKERS, 0 if self._columns.is_empty_genuine else UNKNOWN_LABEL)
            | dict.fromkeys(self._fraud_values, 1),
            default=0 if self._fraud_values else None,
            return_dtype=pl.Int8,
        )
        if labels.has_nulls():
            is_skipped = pl.int_range(len(labels), eager=True).is_in(list(skipped_rows))
            labels = labels.set(labels.is_null() & is_skipped, UNKNOWN_LABEL)
        if labels.has_nulls():
            row_index = labels.is_null().arg_true()[0]
            raise SkewlineError(
                f"{self._columns.label} is {_quote_value(str(cells[row_index]))} in data row "
                f"{first_row + row_index + 1}, which is not a valid label; use true or false, "
                "1 or 0, yes or no, fraud or genuine, or an empty cell, or name each value that "
                "means fraud with --fraud-value"
            )
        if self._unseen_fraud_values:
            self._record_values(text.unique(maintain_order=True).to_list())
        return labels.to_numpy()

    def _record_values(self, values: list[str]) -> None:
        for value in values:
            if value in self._fraud_values:
                self._unseen_fraud_values.pop(value, None)
            elif value and len(self._other_values) < _MAX_TRACKED_VALUE_COUNT:
                self._other_values[value] = None

    def check_fraud_values(self) -> list[str]:
        """After the last chunk, return a warning for each --fraud-value that did not occur.

        Raise instead if none occurred, or one looks misspelled: frauds would become genuine.
        """
        warnings = []
        for value in self._unseen_fraud_values:
            message = f"--fraud-value {value!r} never occurs in {self._columns.label}"
            if similar_values := difflib.get_close_matches(
                value, self._other_values, 1, _MIN_TYPO_SIMILARITY
            ):
                raise SkewlineError(
                    f"{message}; did you mean {_quote_value(similar_values[0])}? "
                    "Correct or omit the value"
                )
            if len(self._unseen_fraud_values) == len(self._fraud_values):
                raise SkewlineError(
                    f"{message}, {self._describe_values()}; repeat --fraud-value for each value "
                    "that means fraud"
                )
            warnings.append(f"{message}.")
        return warnings

    def _describe_values(self) -> str:
        if not (values := list(self._other_values)):
            return "which is empty in every row"
        value_list = ", ".join(map(_quote_value, values[:_MAX_LISTED_VALUE_COUNT]))
        return f"whose values are {value_list}{', …' * (len(values) > _MAX_LISTED_VALUE_COUNT)}"


def _quote_value(value: str) -> str:
    return repr(mask_text(value)[:40])
