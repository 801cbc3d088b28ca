"""Extracts selected fields from a batch of JSON events.

The layout is compiled twice: to msgspec Structs, which decode only its fields, and to one loop that
packs them into a row.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.events.parsing import Event, InvalidEventError, parse_event
from skewline.features.object_schema import ObjectSchema
from skewline.features.unpacker import (
    UNREADABLE_AMOUNT,
    AmountText,
    CategoryCodes,
    DerivedValue,
    compile_unpacker,
)
from skewline.features.values import Scalar
from skewline.names import Path

__all__ = ["DECODE_ERRORS", "MISSING_CODE", "CategoryCodes", "FieldColumns", "FieldReader"]

MISSING_CODE = -1
DECODE_ERRORS = (ValueError, TypeError, RecursionError, msgspec.MsgspecError)
# A Struct compares each key that it does not read with all of its own. Above this many comparisons
# per key, it is faster to hash the keys and remove the unread members first.
_MAX_COMPARISONS_PER_KEY = 100

type CategoryValues = list[Scalar] | dict[int, Scalar]
"""One category's values by row. Only a row with the default code is certain to be there."""


@dataclass(frozen=True)
class FieldColumns:
    """The fields of the valid events, in the order in which they were passed to `FieldReader`."""

    numbers: NDArray[np.float64]
    codes: NDArray[np.int64]
    scalars: list[list[Scalar]]
    rejected_rows: dict[int, InvalidEventError]
    wrong_type_counts: Counter[Path]
    category_values: list[CategoryValues]


class _NullDict(dict[int, Scalar]):
    def __setitem__(self, row: int, value: Scalar) -> None:
        """Discard `value`."""


class _NullList(list[Scalar]):
    def extend(self, values: Iterable[Scalar]) -> None:
        """Discard `values`."""


class FieldReader:
    def __init__(
        self,
        features: Mapping[Path, Any],
        scalar_paths: Sequence[Path] = (),
        untyped_paths: Collection[Path] = (),
    ) -> None:
        """`features` maps a path to `float`, `float | None` or a class of `unpacker`.

        The values at `scalar_paths` are returned unconverted. A path is dropped if it is nested
        with a feature or with an earlier path. One in `untyped_paths` may be an array or an object.
        """
        derived = {p: value for p, value in features.items() if isinstance(value, DerivedValue)}
        features = {**features, **{path: value.value_type for path, value in derived.items()}}
        source_types = {value.source_path: value.source_type for value in derived.values()}
        number_paths = [
            path
            for path, field_type in features.items()
            if not isinstance(field_type, CategoryCodes)
        ]
        amounts = {p: value for p, value in features.items() if isinstance(value, AmountText)}
        self._amount_indices = {p: index for index, p in enumerate(number_paths) if p in amounts}
        codes = {
            path: field_type
            for path, field_type in features.items()
            if isinstance(field_type, CategoryCodes)
        }
        self.scalar_paths: list[Path] = []
        for path in scalar_paths:
            other_paths = (*features, *source_types, *self.scalar_paths)
            if source_types.get(path) is not Any and not any(
                _are_paths_nested(path, other) for other in other_paths
            ):
                self.scalar_paths.append(path)
        scalar_paths = self.scalar_paths
        types = features | source_types | dict.fromkeys([*codes, *amounts, *scalar_paths], Scalar)
        types |= {path: Any for path in scalar_paths if path in untyped_paths}
        self._root_schema = ObjectSchema((), types)
        self._decode_event = msgspec.json.Decoder(self._root_schema.struct, strict=False).decode
        self._unpack_events = compile_unpacker(
            self._root_schema,
            {path: types[path] for path in number_paths} | amounts,
            codes,
            derived,
            scalar_paths,
        )
        self._number_count, self._category_codes = len(number_paths), list(codes.values())

    def read_columns(
        self, values: Sequence[bytes | None], *, keeps_values: bool = True
    ) -> FieldColumns:
        """Without `keeps_values`, there are no scalars and no category values."""
        rows: list[bytes] = []
        value_cells: list[Scalar] = [] if keeps_values else _NullList()
        other_values = [
            dict[int, Scalar]() if keeps_values else _NullDict()
            for codes in self._category_codes
            if not codes.is_open
        ]
        rejected_rows: dict[int, InvalidEventError] = {}
        wrong_type_counts: Counter[Path] = Counter()
        decode = self._decode_wide_event if self._has_wide_events(values) else self._decode_event
        decoded_events = map(decode, values)  # type: ignore[arg-type]
        while len(rows) + len(rejected_rows) < len(values):
            try:
                self._unpack_events(decoded_events, rows, value_cells, *other_values)
            except DECODE_ERRORS:
                # `decoded_events` resumes after the event that failed.
                row_index = len(rows) + len(rejected_rows)
                try:
                    coerced_event = self._root_schema.coerce_event(
                        self._parse_event(values[row_index]), wrong_type_counts
                    )
                    self._unpack_events([coerced_event], rows, value_cells, *other_values)
                except InvalidEventError as error:
                    # Copy the error: its traceback would keep the batch alive in a reference cycle.
                    rejected_rows[row_index] = InvalidEventError(error.cause, str(error))
        cell_count = self._number_count + len(self._category_codes)
        cells = np.frombuffer(b"".join(rows)).reshape(len(rows), cell_count)
        numbers, codes = np.hsplit(cells, [self._number_count])
        if self._amount_indices:
            numbers = self._replace_unreadable_amounts(numbers, wrong_type_counts)
        stride = len(self._category_codes) - len(other_values) + len(self.scalar_paths)
        columns, dicts = (value_cells[i::stride] for i in range(stride)), iter(other_values)
        category_values: list[CategoryValues] = [
            next(columns) if item.is_open else next(dicts) for item in self._category_codes
        ]
        return FieldColumns(
            numbers,
            codes.view(np.int64),
            [*columns],
            rejected_rows,
            wrong_type_counts,
            category_values,
        )

    def _replace_unreadable_amounts(
        self, numbers: NDArray[np.float64], wrong_type_counts: Counter[Path]
    ) -> NDArray[np.float64]:
        numbers = numbers.copy()
        for path, index in self._amount_indices.items():
            if (mask := numbers[:, index] == UNREADABLE_AMOUNT).any():
                numbers[mask, index] = np.nan
                wrong_type_counts[path] += int(mask.sum())
        return numbers

    def _has_wide_events(self, values: Sequence[bytes | None]) -> bool:
        """Whether `_decode_wide_event` is the faster way to the same result."""
        width = self._root_schema.max_width
        if width <= _MAX_COMPARISONS_PER_KEY:
            return False
        key_count = max(filter(None, values), key=len, default=b"").count(b":")
        unread_count = key_count - len(self._root_schema.paths)
        return unread_count * width > _MAX_COMPARISONS_PER_KEY * key_count

    def _decode_wide_event(self, value: bytes) -> Any:
        members = self._root_schema.select_members(value, by_hash=True)
        return self._decode_event(msgspec.json.encode(members))

    def _parse_event(self, value: bytes | None) -> Event:
        """Parse `value` for the slow path, accepting every event that the fast path accepts.

        The fast path checks only the syntax of a member that it does not read, so invalid UTF-8
        or an integer above Python's digit limit in such a member must not reject the event.
        """
        try:
            return parse_event(value)
        except InvalidEventError:
            if value:
                with suppress(InvalidEventError, ValueError, RecursionError, msgspec.MsgspecError):
                    return parse_event(msgspec.json.encode(self._root_schema.select_members(value)))
            raise


def _are_paths_nested(path: Path, other_path: Path) -> bool:
    """A key cannot be read both as a value and as an object."""
    return path != other_path and path[: len(other_path)] == other_path[: len(path)]
