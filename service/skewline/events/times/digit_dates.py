"""Finds the numbers whose digits also spell a recent date, such as 2027013109."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewline.events.times.text import DIRECTIVE_WIDTHS

COMPACT_DATE_PATTERN = "%Y%m%d"


class _DigitFormat(NamedTuple):
    pattern: str
    min_number: float
    max_number: float
    fraction_digit_count: int = 0


# No range has a time since 1970, in any unit, between 1987 and 2033.
_DIGIT_FORMATS = (
    _DigitFormat(COMPACT_DATE_PATTERN, 2e7, 2.04e7),
    _DigitFormat("%Y%m%d%H", 2e9, 2.04e9),
    _DigitFormat("%y%m%d%H%M", 2e9, 4e9),
    _DigitFormat("%y%m%d%H%M%S", 1e11, 5e11),
    _DigitFormat("%d%m%Y%H%M", 1e10, 3.2e11),
    _DigitFormat("%m%d%Y%H%M", 1e10, 1.3e11),
    _DigitFormat("%y%m%d%H%M%S", 1e14, 5e14, 3),
    _DigitFormat("%y%m%d%H%M%S", 1e17, 5e17, 6),
    _DigitFormat("%Y%m%d%H%M%S", 2e16, 2.04e16, 3),
    _DigitFormat("%Y%m%d%H%M%S", 2e19, 2.04e19, 6),
)
_RANGES_BY_DIRECTIVE = {
    **{"Y": (2000, 2039), "y": (0, 99), "m": (1, 12), "d": (1, 31)},
    **{"H": (0, 23), "M": (0, 59), "S": (0, 60)},
}


def iter_digit_dates(
    numbers: NDArray[np.float64], min_number: float, max_number: float
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield each pattern whose range overlaps that of `numbers`, and a mask of those that fit it.

    >>> [pattern for pattern, mask in iter_digit_dates(np.array([2027013109.0]), 0, 3e9) if mask[0]]
    ['%Y%m%d%H']
    """
    for pattern, low, high, fraction_digit_count in _DIGIT_FORMATS:
        if min_number < high and max_number >= low:
            mask = (numbers >= low) & (numbers < high) & (numbers == np.rint(numbers))
            # A float lacks the last of 17 or more digits, so the fraction is rounded.
            digits = np.rint(np.where(mask, numbers, 0) / 10**fraction_digit_count).astype(np.int64)
            for directive in reversed(pattern[1::2]):
                digits, parts = np.divmod(digits, 10 ** DIRECTIVE_WIDTHS[directive])
                min_part, max_part = _RANGES_BY_DIRECTIVE[directive]
                mask &= (parts >= min_part) & (parts <= max_part)
            yield pattern + "%f" * bool(fraction_digit_count), mask
