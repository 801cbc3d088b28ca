"""Reads the fields that settings name, under any spelling, together with a layout's features."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from skewline.events.ambiguous_keys import has_unmarked_key, list_ambiguous_keys, may_have_key
from skewline.features.field_reader import CategoryCodes, FieldColumns, FieldReader
from skewline.features.spelling_scanner import SpellingScanner
from skewline.features.values import Scalar, is_supported_key
from skewline.names import Path, PathIndex, get_candidate_paths, normalize_path, resolve_name

_MAX_PATH_COUNT = 32
"""The spellings of one name that are read without a scan."""


class _Spellings:
    """The paths that are read for one name, in order of precedence."""

    def __init__(self, name: str, features: Mapping[Path, Any]) -> None:
        self.name, self._features = name, features
        self.ambiguous_keys = list_ambiguous_keys([name])
        """For `data.x` it has `data`, which is either an envelope or an object of the event."""
        # Each path slows the decoding of every event, so one in an envelope is added on sight.
        self.paths = [
            path
            for path in get_candidate_paths(name)
            if ".".join(path) == name and all(map(is_supported_key, path))
        ]
        self.conventional_paths = [
            path
            for spelling in (name, name.lower(), name.upper(), name.title())
            for path in get_candidate_paths(spelling)
        ]

    def add_paths(self, paths: set[Path]) -> bool:
        """Return True if `paths` has grown."""
        paths = set(filter(self._is_new_readable_path, self.sort_paths(paths)))
        if not 0 < len(paths) <= _MAX_PATH_COUNT - len(self.paths):
            return False
        # Also read the conventional spellings that take precedence, in case an event has both.
        sorted_paths = self.sort_paths({*paths, *self.conventional_paths})
        last_index = max(map(sorted_paths.index, paths))
        paths.update(filter(self._is_new_readable_path, sorted_paths[:last_index]))
        if len(self.paths) + len(paths) > _MAX_PATH_COUNT:
            return False
        self.paths = self.sort_paths({*paths, *self.paths})
        return True

    def _is_new_readable_path(self, path: Path) -> bool:
        """A number feature is not readable: it would become missing once it is read as a scalar."""
        is_number = path in self._features and not isinstance(self._features[path], CategoryCodes)
        return path not in self.paths and not is_number and all(map(is_supported_key, path))

    def sort_paths(self, paths: Iterable[Path]) -> list[Path]:
        """Return those that spell the name, in an order independent of that of keys and events."""
        sorted_paths: list[Path] = []
        if not (paths := set(paths)):
            return []
        conventional_paths = dict.fromkeys(filter(paths.__contains__, self.conventional_paths))
        other_paths = sorted(paths.difference(conventional_paths))[:_MAX_PATH_COUNT]
        for remaining_paths in (list(conventional_paths), other_paths):
            while path := resolve_name(self.name, remaining_paths):
                remaining_paths.remove(path)
                sorted_paths.append(path)
        return sorted_paths


class NamedFieldReader:
    """`field_reader` reads the spellings seen so far. An event is scanned only if it lacks a field,
    or may have it under a spelling that takes precedence, so no result depends on earlier events.
    """

    def __init__(
        self,
        names: Iterable[str],
        features: Mapping[Path, Any] | None = None,
        untyped_names: Collection[str] = (),
    ) -> None:
        """The value of one of `untyped_names` may also be an array or an object."""
        self._features, self._untyped_names = features or {}, untyped_names
        self._spellings = [_Spellings(name, self._features) for name in names]
        self._compile()

    def read_columns(
        self, values: Sequence[bytes | None]
    ) -> tuple[FieldColumns, dict[str, list[Any]]]:
        """Also return, by name, each valid event's first usable value, or None."""
        columns = self.field_reader.read_columns(values)
        scalars_by_path = dict(zip(self.field_reader.scalar_paths, columns.scalars, strict=True))
        row_count, rejected_rows = len(columns.numbers), columns.rejected_rows

        @cache
        def get_events() -> Any:
            if not rejected_rows:
                return values
            return [value for row, value in enumerate(values) if row not in rejected_rows]

        values_by_name, uncertain_rows, fallback_rows = {}, set[int](), set[int]()
        for spellings in self._spellings:
            scalars = {p: scalars_by_path[p] for p in spellings.paths if p in scalars_by_path}
            column = self._select_first_values(scalars.values(), row_count)
            values_by_name[spellings.name] = column
            # A conventional spelling is certain, since all that precede it are read too.
            certain_columns = [scalars[p] for p in scalars if p in spellings.conventional_paths]
            if len(certain_columns) < len(scalars):
                column = self._select_first_values(certain_columns, row_count)
            uncertain_rows.update(_find_missing_rows(column))
            for key in spellings.ambiguous_keys:
                fallback_rows.update(
                    self._find_invalid_fallbacks(spellings, key, scalars, get_events)
                )
        rows = sorted(uncertain_rows | fallback_rows)
        events = get_events() if rows else []
        matches = self._scanner.find_values([events[row] for row in rows]) if rows else {}
        paths = set(chain.from_iterable(matches.values()))
        if paths and sum(spellings.add_paths(paths) for spellings in self._spellings):
            self._compile()
            return self.read_columns(values)
        # These paths conflict with a feature or with each other, or exceed _MAX_PATH_COUNT.
        matches_by_row = {rows[index]: match for index, match in matches.items()}
        for spellings in self._spellings:
            name = spellings.name
            value_type = Any if name in self._untyped_names else Scalar
            for row in {*matches_by_row, *fallback_rows}:
                values_by_path = {
                    path: scalars_by_path[path][row]
                    for path in spellings.paths
                    if path in scalars_by_path
                }
                for path, raw_value in matches_by_row.get(row, {}).items():
                    values_by_path[path] = _parse_value(raw_value, value_type)
                values_by_name[name][row] = self._select_value(
                    spellings, values_by_path, events[row]
                )
        return columns, values_by_name

    def _find_invalid_fallbacks(
        self,
        spellings: _Spellings,
        key: str,
        scalars: Mapping[Path, list[Scalar]],
        get_events: Callable[[], Sequence[bytes]],
    ) -> list[int]:
        """Return the rows that lack `<key>.x`, and have a top-level `x` and their own `key`."""
        fallback_columns = [scalars[path] for path in scalars if not _has_key(path, key)]
        if not fallback_columns:
            return []
        events = get_events()
        literal_columns = [
            scalars[p] for p in scalars if _has_key(p, key) and p in spellings.conventional_paths
        ]
        rows = _find_missing_rows(self._select_first_values(literal_columns, len(events)))
        if not rows or not may_have_key(b"".join(events), key):
            return []
        fallback_values = self._select_first_values(fallback_columns, len(events))
        return [
            row
            for row in rows
            if fallback_values[row] is not None and has_unmarked_key(events[row], key)
        ]

    def _select_value(
        self, spellings: _Spellings, values_by_path: Mapping[Path, Any], event: bytes
    ) -> Any:
        paths = [path for path, value in values_by_path.items() if value is not None]
        for key in spellings.ambiguous_keys:
            if has_unmarked_key(event, key):
                paths = [path for path in paths if _has_key(path, key)]
        columns = ([values_by_path[path]] for path in spellings.sort_paths(paths))
        return self._select_first_values(columns, 1)[0]

    def _compile(self) -> None:
        # `id.S` and `id` cannot both be read, and an unwrapped event has `id`.
        paths = dict.fromkeys(
            path
            for spellings in self._spellings
            for path in spellings.paths
            if path[:-1] not in spellings.paths
        )
        untyped_paths = {
            path
            for spellings in self._spellings
            if spellings.name in self._untyped_names
            for path in spellings.paths
        }
        self.field_reader = FieldReader(self._features, list(paths), untyped_paths)
        names = [spellings.name for spellings in self._spellings]
        read_paths = set(self.field_reader.scalar_paths)
        self._scanner = SpellingScanner(
            PathIndex((name,) for name in names),
            lambda path: path not in read_paths and any(resolve_name(n, [path]) for n in names),
        )

    def _select_first_values(self, columns: Iterable[list[Scalar]], row_count: int) -> list[Any]:
        """`columns` has one list for each spelling, in order of precedence."""
        first_values: list[Any] | None = None
        for column in columns:
            if not column or (column[0] is None and column.count(None) == len(column)):
                continue
            column = self._normalize_values(column)
            if first_values:
                value_pairs = zip(first_values, column, strict=True)
                column = [other if value is None else value for value, other in value_pairs]
            first_values = column
        return first_values or [None] * row_count

    def _normalize_values(self, values: list[Scalar]) -> list[Any]:
        """A subclass may convert `values`, and replace those that are unusable with None."""
        return values


def _has_key(path: Path, key: str) -> bool:
    return key in normalize_path(path).split(".")[:-1]


def _find_missing_rows(values: list[Any]) -> list[int]:
    return [] if all(values) else [row for row, value in enumerate(values) if value is None]


def _parse_value(raw_value: msgspec.Raw, value_type: Any) -> Any:
    with suppress(ValueError, RecursionError, msgspec.MsgspecError):
        return msgspec.json.decode(raw_value, type=value_type)
    return None
