"""Finds the values that an event holds under another spelling of a field's path."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from skewline.events.parsing import InvalidEventError, parse_event
from skewline.events.raw_members import split_members
from skewline.features.field_reader import DECODE_ERRORS
from skewline.features.values import Scalar, is_supported_key
from skewline.names import Path, PathIndex

_MAX_CACHED_KEY_COUNT = 2000


class SpellingScanner:
    """Caches the keys that do not match, so that an event with only those costs one decode call."""

    def __init__(self, path_index: PathIndex, is_match: Callable[[Path], bool]) -> None:
        """`is_match` may accept only paths that `path_index` resolves."""
        self._path_index, self._is_match = path_index, is_match
        self._cached_paths: dict[Path, bool] = {}
        """Maps a path that does not match to whether one of its descendants can."""
        self._compiled_path_count = self._scan_count = self._next_compile_scan_count = 0
        self._decode_cached_keys = self._compile_decoder()

    def find_values(self, events: Sequence[bytes]) -> dict[int, dict[Path, msgspec.Raw]]:
        """Return the matching values by path, for the index of each event that has any."""
        values_by_index = {}
        for index, event in enumerate(events):
            try:
                self._decode_cached_keys(event)
            except DECODE_ERRORS:
                if values := self._scan_event(event):
                    values_by_index[index] = values
                self._recompile_if_due()
        return values_by_index

    def _scan_event(self, event: bytes) -> dict[Path, msgspec.Raw]:
        with suppress(*DECODE_ERRORS):
            return dict(self._iter_matches(event, ()))
        # msgspec rejects NaN, a byte order mark, and a key that is not UTF-8.
        with suppress(InvalidEventError, *DECODE_ERRORS):
            parsed_event = parse_event(event.decode(errors="replace").encode())
            return dict(self._iter_matches(msgspec.json.encode(parsed_event), ()))
        return {}

    def _iter_matches(
        self, json_object: bytes | msgspec.Raw, parent_path: Path
    ) -> Iterator[tuple[Path, msgspec.Raw]]:
        for key, value in split_members(json_object).items():
            path = (*parent_path, key)
            is_parent = self._cached_paths.get(path)
            if is_parent is None:
                is_parent = self._path_index.has_descendant(path)
                if self._is_match(path):
                    yield path, value
                elif len(self._cached_paths) < _MAX_CACHED_KEY_COUNT and is_supported_key(key):
                    self._cached_paths[path] = is_parent
            if is_parent and memoryview(value)[0] == ord("{"):
                yield from self._iter_matches(value, path)

    def _recompile_if_due(self) -> None:
        """The interval doubles, so a stream of new keys causes few compilations."""
        self._scan_count += 1
        if (
            len(self._cached_paths) > self._compiled_path_count
            and self._scan_count >= self._next_compile_scan_count
        ):
            self._compiled_path_count = len(self._cached_paths)
            self._next_compile_scan_count = 2 * self._scan_count
            self._decode_cached_keys = self._compile_decoder()

    def _compile_decoder(self) -> Callable[[bytes], Any]:
        """Return a function that raises an error for an event with a key that is not cached."""
        members_by_parent: dict[Path, dict[str, bool]] = {}
        # Copy the cache: a fit and the polling thread can share one scanner.
        for path, is_parent in self._cached_paths.copy().items():
            members_by_parent.setdefault(path[:-1], {})[path[-1]] = is_parent

        def define_struct(path: Path) -> Any:
            members = members_by_parent.get(path, {})
            keys = {f"f{index}": key for index, key in enumerate(members)}
            fields = [
                (name, define_struct((*path, key)) | Scalar if members[key] else msgspec.Raw, None)
                for name, key in keys.items()
            ]
            return msgspec.defstruct(
                "CachedKeys", fields, rename=keys, forbid_unknown_fields=True, gc=False
            )

        return msgspec.json.Decoder(define_struct(())).decode
