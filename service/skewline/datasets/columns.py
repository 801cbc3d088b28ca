"""Resolves the column names given in options, and defines a chunk of rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.errors import SkewlineError
from skewline.events.masking import holds_card_numbers, mask_key
from skewline.features.event_selector import Selection, SkipReason
from skewline.messages.public import LABEL_ALIASES
from skewline.names import resolve_name, suggest_names
from skewline.settings.files import LabelValueSettings
from skewline.settings.filters import Condition

UNKNOWN_LABEL = -1
"""The label of a row whose cell is empty."""
NULL_MARKERS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"]
LABELS_BY_SPELLING = dict.fromkeys(NULL_MARKERS, UNKNOWN_LABEL) | {
    spelling: int(label) for spelling, label in LABEL_ALIASES.items()
}
WHOLE_NUMBER_REGEX = r"^(-?\d+)[.,]0+$"


class KeyColumn(NamedTuple):
    """The column whose name identifies a table's header, and whose cells identify its rows."""

    option: str
    name: str | None
    is_value: Callable[[str], bool] = bool

    def match(self, names: Sequence[str]) -> str | None:
        return match_column(self._get_name(names), names)

    def find(self, names: Sequence[str]) -> str:
        return find_column(self.option, self._get_name(names), names)

    def _get_name(self, names: Sequence[str]) -> str:
        name = self.name or ""
        return split_time_names(name, names)[0] if self.option == "time" else name


@dataclass(frozen=True)
class ColumnSelection:
    """The label, id and time columns, and how to read them, as given in the options."""

    label: str | None
    """If it is None, every label is UNKNOWN_LABEL and `time` is required."""
    id: str | None = None
    time: str | None = None
    """One name, or several that commas separate."""
    id_is_optional: bool = False
    time_is_optional: bool = False
    identifiers: tuple[str, ...] = ()
    """The fields to return in `RowChunk.identifiers`."""
    time_format: str | None = None
    fraud_values: tuple[str, ...] = ()
    is_empty_genuine: bool = False
    where: tuple[Condition, ...] = ()
    amount_names: tuple[str, ...] = ()
    """Like `identifiers`, these stay readable in `RowChunk.plain_events`."""
    time_columns: tuple[str, ...] = ()
    """The columns that `time` names. `resolve_names` sets it."""

    def add_label_values(self, settings: LabelValueSettings) -> Self:
        default_meaning = "genuine" if settings.fraud_value else "unknown"
        return replace(
            self,
            fraud_values=settings.fraud_value,
            is_empty_genuine=(settings.empty_label or default_meaning) == "genuine",
        )

    def list_field_names(self) -> list[str]:
        time_names = self.time_columns or (self.time or "").split(",")
        names = [self.id, *time_names, *self.identifiers, *self.amount_names]
        return list(dict.fromkeys(name.strip() for name in names if name))

    def has_required_columns(self, column_names: Sequence[str]) -> bool:
        names = [self.label, None if self.id_is_optional else self.id]
        if self.time and not self.time_is_optional:
            names += split_time_names(self.time, column_names)
        return all(match_column(name, column_names) for name in names if name)

    def get_key_column(self) -> KeyColumn:
        if self.label is None:
            return KeyColumn("time", self.time, lambda cell: any(map(str.isdigit, cell)))
        return KeyColumn(
            "label",
            self.label,
            lambda cell: bool(self.fraud_values) or get_label(cell) is not None,
        )

    def resolve_names(self, column_names: Sequence[str]) -> Self:
        """Return the file's spellings. An optional column that the file lacks becomes None."""

        def resolve_columns(option: str, names: list[str], *, is_optional: bool) -> list[str]:
            if is_optional and not all(match_column(name, column_names) for name in names):
                return []
            return [find_column(option, name, column_names) for name in names]

        label = None if self.label is None else find_column("label", self.label, column_names)
        id_columns = resolve_columns(
            "id", [self.id] if self.id else [], is_optional=self.id_is_optional
        )
        time_columns = resolve_columns(
            "time",
            split_time_names(self.time, column_names) if self.time else [],
            is_optional=self.time_is_optional,
        )
        if label in id_columns + time_columns:
            raise SkewlineError(f"{label} is the --label column; it cannot be --id or --time")
        if len(set(time_columns)) < len(time_columns):
            raise SkewlineError(f"--time {self.time} names a column twice; name it once")
        return replace(
            self,
            label=label,
            id=next(iter(id_columns), None),
            time=",".join(time_columns) or None,
            time_columns=tuple(time_columns),
        )


@dataclass(frozen=True)
class RowChunk:
    """Consecutive rows of a file."""

    row_numbers: Sequence[int]
    """Zero-based indices among the file's data rows."""
    events: list[bytes]
    """JSON, without the label, and with any envelope."""
    labels: NDArray[np.int8]
    ids: list[str | None] | None = None
    times: pl.DataFrame | None = None
    """The cells of `ColumnSelection.time_columns`."""
    line_numbers: Sequence[int] | None = None
    """One-based, if the file is text."""
    identifiers: dict[str, list[str | None]] = field(default_factory=dict)
    """By name, the exact text of the requested fields that `events` may hold inexactly."""
    selection: Selection | None = None
    """What a scorer would make of `events`."""

    @property
    def plain_events(self) -> Sequence[bytes | None]:
        """`events` without their envelopes."""
        return self.selection.values if self.selection else self.events

    @property
    def skip_reasons(self) -> dict[int, SkipReason]:
        """By index, the rows that a scorer skips. They need no valid label, id or time."""
        return self.selection.skip_reasons if self.selection else {}

    def get_skipped_mask(self) -> NDArray[np.bool_]:
        is_skipped = np.zeros(len(self), bool)
        is_skipped[list(self.skip_reasons)] = True
        return is_skipped

    def describe_position(self, index: int) -> str:
        if self.line_numbers is None:
            return f"data row {self.row_numbers[index] + 1}"
        return f"line {self.line_numbers[index]}"

    def __len__(self) -> int:
        return len(self.events)


def split_time_names(time: str, columns: Sequence[str]) -> list[str]:
    """Split `time` at its commas, unless it is the name of a column."""
    names = list(filter(None, map(str.strip, time.split(","))))
    return [time] if not names or match_column(time, columns) else names


def match_column(name: str, columns: Sequence[str]) -> str | None:
    path = resolve_name(name, [(column,) for column in columns])
    return path[0] if path else None


def find_column(option: str, name: str, columns: Sequence[str]) -> str:
    if matched_column := match_column(name, columns):
        return matched_column
    raise SkewlineError(
        f"the file has no column {name!r} for --{option}; {describe_nearest_names(name, columns)}"
    )


def describe_nearest_names(name: str, columns: Sequence[str]) -> str:
    if nearest_names := suggest_names(name, columns):
        return f"did you mean {' or '.join(map(mask_key, nearest_names))}?"
    column_list = ", ".join(mask_key(column)[:40] for column in columns[:40])
    return f"its columns are {column_list}{', …' if len(columns) > 40 else ''}"


def reject_card_number_ids(ids: Sequence[str | None], column: str) -> None:
    if holds_card_numbers(list(filter(None, ids)), column):
        raise SkewlineError(
            f"the id column {column} contains card numbers, and ids are published unmasked; "
            "set --id to a column that identifies the payment, or rename the column and omit --id"
        )


def split_label_column(frame: pl.DataFrame, column: str | None) -> tuple[pl.DataFrame, pl.Series]:
    """Return the other columns and the label cells, which are null if `column` is None."""
    if column is None:
        return frame, pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return frame.drop(column), frame[column]


def normalize_label(cell: str | None) -> str:
    return re.sub(WHOLE_NUMBER_REGEX, r"\1", (cell or "").strip().lower())


def get_label(cell: str | None, fraud_values: Iterable[str] = ()) -> int | None:
    """Return 0, 1 or UNKNOWN_LABEL, or None if `cell` is neither a label nor a fraud value."""
    text = normalize_label(cell)
    return 1 if text in map(normalize_label, fraud_values) else LABELS_BY_SPELLING.get(text)
