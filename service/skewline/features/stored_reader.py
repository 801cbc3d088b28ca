"""Reads stored events, which can spell a field differently from the live stream if imported."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from skewline.features.field_reader import MISSING_CODE, FieldColumns, FieldReader
from skewline.features.spelling_scanner import SpellingScanner
from skewline.messages.layout import NOT_LIVE_REASON, Layout
from skewline.names import Path, PathIndex

_MAX_CACHED_PATH_COUNT = 4096


class StoredEventReader:
    def __init__(self, layout: Layout, field_reader: FieldReader) -> None:
        self._field_reader = field_reader
        feature_paths = {path for f in layout.features for path in (f.path, f.source_path)}
        live_paths = PathIndex(
            path
            for field in layout.fields
            if field.exclusion_reason != NOT_LIVE_REASON
            for path in (field.source_path, field.path)
        )
        resolve_path = self._resolve_path = lru_cache(_MAX_CACHED_PATH_COUNT)(live_paths.resolve)
        self._scanner = SpellingScanner(
            live_paths,
            lambda path: path not in feature_paths and resolve_path(path) in feature_paths,
        )

    def read_columns(self, events: Sequence[bytes], *, keeps_values: bool = False) -> FieldColumns:
        """Fill each missing feature with the event's value under another spelling, if any."""
        columns = self._field_reader.read_columns(events, keeps_values=keeps_values)
        is_number_missing, is_code_missing = (
            np.isnan(columns.numbers),
            columns.codes == MISSING_CODE,
        )
        incomplete_rows = np.flatnonzero(is_number_missing.any(1) | is_code_missing.any(1))
        if columns.rejected_rows or not len(incomplete_rows):
            return columns
        matches = self._scanner.find_values([events[row] for row in incomplete_rows.tolist()])
        if not matches:
            return columns
        found = self._field_reader.read_columns(
            list(map(self._encode_event, matches.values())), keeps_values=keeps_values
        )
        rows = np.delete(incomplete_rows[list(matches)], list(found.rejected_rows))
        numbers, codes = columns.numbers.copy(), columns.codes.copy()
        numbers[rows] = np.where(is_number_missing[rows], found.numbers, numbers[rows])
        codes[rows] = np.where(is_code_missing[rows], found.codes, codes[rows])
        for index, column in np.argwhere(is_code_missing[rows]).tolist() if keeps_values else ():
            with suppress(KeyError):
                columns.category_values[column][int(rows[index])] = found.category_values[column][
                    index
                ]
        return replace(columns, numbers=numbers, codes=codes)

    def _encode_event(self, values_by_path: dict[Path, msgspec.Raw]) -> bytes:
        """Return an event that holds the values under the live stream's spelling."""
        event: dict[str, Any] = {}
        for path, value in values_by_path.items():
            *parent_keys, key = self._resolve_path(path) or path
            parent = event
            for parent_key in parent_keys:
                parent = parent.setdefault(parent_key, {})
            parent.setdefault(key, value)
        return msgspec.json.encode(event)
