"""Parses a batch of ISO 8601 times that one producer wrote, with no object for each time."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

_SHAPE_PATTERN = re.compile(rb"(0000-00-00[T ]00:00:00(?:\.0{1,6}|(?!0)))0*(Z|[-+]00:00|)\n")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def parse_fixed_width_times(texts: Sequence[str]) -> NDArray[np.float64] | None:
    """Return seconds since 1970, or None unless `texts` are valid, with one shape and offset.

    >>> parse_fixed_width_times(["1970-01-01T01:00:00.5+01:00"]).tolist()
    [0.5]
    """
    shape = f"{texts[0]}\n".encode().translate(_DIGITS_TO_ZERO)
    if not (match := _SHAPE_PATTERN.fullmatch(shape)):
        return None
    data = "\n".join([*texts, ""]).encode()
    if data.translate(_DIGITS_TO_ZERO) != shape * len(texts):
        return None
    codes = np.frombuffer(data, np.uint8).reshape(len(texts), -1)
    if len(match[2]) > 1 and (codes[:, match.start(2) :] != codes[0, match.start(2) :]).any():
        return None
    try:
        offset = datetime.fromisoformat(texts[0]).utcoffset() or timedelta()
        local_times = codes[:, : match.end(1)].view(f"S{match.end(1)}").ravel().astype("M8[us]")
    except ValueError:
        return None
    microseconds = (local_times - np.timedelta64(offset)).view(np.int64)
    # Beyond this range the division is not exact, and numpy accepts years that Python refuses.
    return microseconds / 1e6 if 0 <= microseconds.min() <= microseconds.max() < 2**53 else None
