"""ADWIN change detection (Bifet and Gavaldà, 2007) on a window that can be stored as JSON.

river's implementation can save its state only as a pickle. The tests compare the two.
"""

import math
from typing import NamedTuple

from skewline.messages.state import AdwinWindow

_FALSE_POSITIVE_RATE = 0.002
_MAX_BUCKETS_PER_SIZE = 5
_TEST_INTERVAL = 4
_MIN_WINDOW_SIZE = 11
_MIN_SUBWINDOW_SIZE = 5


class AdwinUpdate(NamedTuple):
    window: AdwinWindow
    mean_shift: float | None
    """On a change, the newer subwindow's mean minus the older one's. The window is then empty."""


def update_window(window: AdwinWindow, value: float) -> AdwinUpdate:
    buckets = _merge_buckets([*window.buckets, (1, value)])
    sum_of_squares = window.sum_of_squares + value**2
    if (mean_shift := _find_mean_shift(buckets, sum_of_squares)) is not None:
        return AdwinUpdate(AdwinWindow(), mean_shift)
    return AdwinUpdate(AdwinWindow(buckets=tuple(buckets), sum_of_squares=sum_of_squares), None)


def _merge_buckets(buckets: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Merge the oldest two buckets of each size that has too many, so that memory is O(log n)."""
    index, size = len(buckets) - 1 - _MAX_BUCKETS_PER_SIZE, 1
    while index >= 0 and buckets[index][0] == size:
        size *= 2
        buckets[index : index + 2] = [(size, buckets[index][1] + buckets[index + 1][1])]
        index -= _MAX_BUCKETS_PER_SIZE
    return buckets


def _find_mean_shift(buckets: list[tuple[int, float]], sum_of_squares: float) -> float | None:
    """Test each bucket boundary, oldest first, against the paper's Bernstein bound."""
    total_count = sum(count for count, _ in buckets)
    if total_count % _TEST_INTERVAL or total_count < _MIN_WINDOW_SIZE:
        return None
    total_sum = sum(bucket_sum for _, bucket_sum in buckets)
    variance = max(0.0, sum_of_squares / total_count - (total_sum / total_count) ** 2)
    log_term = math.log(2 * math.log(total_count) / _FALSE_POSITIVE_RATE)
    older_count, older_sum = 0, 0.0
    for count, bucket_sum in buckets:
        older_count, older_sum = older_count + count, older_sum + bucket_sum
        newer_count = total_count - older_count
        if min(older_count, newer_count) < _MIN_SUBWINDOW_SIZE:
            continue
        mean_shift = (total_sum - older_sum) / newer_count - older_sum / older_count
        scale = log_term * sum(
            1 / (size - _MIN_SUBWINDOW_SIZE + 1) for size in (older_count, newer_count)
        )
        if abs(mean_shift) > math.sqrt(2 * variance * scale) + 2 / 3 * scale:
            return mean_shift
    return None
