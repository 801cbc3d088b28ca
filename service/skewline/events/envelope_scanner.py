"""Finds the values that may need unwrapping, without parsing any.

An envelope or an encoded value shows in the few bytes around a `{` or a `[`. Those are compared
for a whole batch at once, so that plain events cost almost nothing. A false match costs only time.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.typed_values import WRAPPER_KEY_REGEX
from skewline.names import EVENT_LIST_KEYS

_OBJECT_KEYS = (
    *("schema", "payload", "after", "before", "dynamodb", "NewImage", "OldImage"),
    *("fullDocument", "documentKey", "NotificationRequestItem"),
)
_CHUNK_BYTES = 2**19
"""A chunk stays in the CPU's cache, and bounds the memory of the copy."""
_WINDOW_BYTES = 8
_PADDING = b"," * 2 * _WINDOW_BYTES
_MAX_TOMBSTONE_BYTES = 48
"""Connect can write one as `{"schema": null, "payload": null}`."""
_SPACE = ord(" ")
_is_wrapper_start = re.compile(rf"{WRAPPER_KEY_REGEX}|[\s\\]".encode()).match


class EnvelopeScanner:
    def __init__(self, list_keys: Iterable[str] = ()) -> None:
        """A value with a list under one of `list_keys`, in any letter case, is reported too."""
        self._key_tails = tuple(
            f'"{key}"{bracket}'.lower().encode()[-_WINDOW_BYTES:]
            for bracket, keys in [("{", _OBJECT_KEYS), ("[", (*EVENT_LIST_KEYS, *list_keys))]
            for key in keys
        )

    def find_rows(self, values: Sequence[bytes]) -> list[int]:
        ends = np.fromiter(map(len, values), np.intp, len(values)).cumsum()
        rows, start, start_offset = [], 0, 0
        while start < len(values):
            stop = max(start + 1, int(ends.searchsorted(start_offset + _CHUNK_BYTES)))
            chunk_ends = ends[start:stop] - start_offset + len(_PADDING)
            data = b"".join([_PADDING, *values[start:stop], _PADDING])
            rows += (start + self._scan_chunk(data, chunk_ends)).tolist()
            start, start_offset = stop, int(ends[stop - 1])
        return rows

    def _scan_chunk(self, data: bytes, ends: NDArray[np.intp]) -> NDArray[np.intp]:
        codes = np.frombuffer(data, np.uint8)
        starts = np.concatenate([[len(_PADDING)], ends[:-1]])
        is_match = codes[starts] != ord("{")
        is_bracket = codes == ord("{")
        if b"[" in data:
            is_bracket |= codes == ord("[")
        is_bracket[starts] = False
        if len(positions := is_bracket.nonzero()[0]):
            matched_positions = positions[self._match_brackets(data, codes, positions)]
            is_match[ends.searchsorted(matched_positions, side="right")] = True
        # Two envelopes have no bracket.
        if _contains_key(data, b'"data_base64"'):
            is_match |= np.diff(positions.searchsorted(ends), prepend=0) == 0
        if (is_short := ends - starts <= _MAX_TOMBSTONE_BYTES).any() and b'"payload"' in data:
            is_match |= is_short
        return is_match.nonzero()[0]

    def _match_brackets(
        self, data: bytes, codes: NDArray[np.uint8], positions: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        windows: Any = np.ndarray(len(data) - _WINDOW_BYTES + 1, "<u8", data, strides=(1,))
        previous_positions = positions - 1 - (codes[positions - 1] == _SPACE)
        previous_codes, brackets = codes[previous_positions], codes[positions]
        is_member = previous_codes == ord(":")
        # JSON in a string follows a quote, and indented JSON follows more white space.
        is_match = (previous_codes == ord('"')) | (previous_codes <= _SPACE)
        key_tails = windows[previous_positions - _WINDOW_BYTES] >> 8
        key_tails |= brackets.astype(np.uint64) << 56
        is_match |= _match_windows(key_tails * is_member, lambda tail: self._is_key(tail, data))
        heads = windows[positions + 1] * (brackets == ord("{"))
        return is_match | _match_windows(heads, _is_wrapper_start)

    def _is_key(self, tail: bytes, data: bytes) -> bool:
        """`tail` is the end of a key, and the bracket that opens its value."""
        # Plain events have these keys too. Debezium's truncations have only `source`.
        if tail == b'source"{':
            return b'"op"' in data
        if tail.endswith(b'"data"{'):
            return b'"specversion"' in data
        return tail[-2:-1].isspace() or tail.lower().endswith(self._key_tails)


def _contains_key(data: bytes, key: bytes) -> bool:
    """`key in data`, after two much faster tests. `key` has an underscore."""
    if b"_" not in data:
        return False
    # Wherever `key` is, one of these four parts of it is aligned.
    words = np.frombuffer(data, "<u4", len(data) // 4)
    parts = (int.from_bytes(key[start : start + 4], "little") for start in range(-9, -5))
    return any((words == part).any() for part in parts) and key in data


def _match_windows(windows: Any, is_match: Callable[[bytes], Any]) -> NDArray[np.bool_]:
    """Events repeat their keys, so few of `windows` are distinct."""
    # Several times faster than np.unique, which hashes.
    sorted_windows = np.sort(windows)
    is_last = np.append(sorted_windows[1:] != sorted_windows[:-1], True)
    matches = [
        window
        for window in sorted_windows[is_last].tolist()
        if is_match(window.to_bytes(_WINDOW_BYTES, "little"))
    ]
    return (
        np.isin(windows, np.array(matches, np.uint64)) if matches else np.zeros(len(windows), bool)
    )
