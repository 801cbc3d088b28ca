"""Finds the labels whose hour or weekday would predict fraud only because the sample is short.

At a high event rate the sample spans minutes, while imported frauds and chargebacks span weeks.
A model would learn that every other hour and weekday means fraud.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skewline.messages.state import Case

_WEEK_HOURS = 168
_MIN_SPAN_HOURS = np.array([23, 5.5 * 24])
"""For the hour and for the weekday."""


def find_incomparable_times(
    time_values: NDArray[np.float32], cases: Sequence[Case]
) -> NDArray[np.bool_]:
    """`time_values` has the hours and the weekdays of `cases`, followed by those of the sample.

    The result has the same two rows, and a column for each case.
    """
    hours_of_week = time_values[0] + 24 * time_values[1]
    is_fraud = np.array([bool(case.label) for case in cases], bool)
    is_unqueried = np.array([case.query is None for case in cases], bool)
    span_hours = _compute_span_hours(hours_of_week[len(cases) :])
    if (~is_fraud).sum() >= (is_fraud & is_unqueried).sum():
        span_hours = max(span_hours, _compute_span_hours(hours_of_week[: len(cases)][~is_fraud]))
    return np.outer(span_hours < _MIN_SPAN_HOURS, is_unqueried)


def _compute_span_hours(hours_of_week: NDArray[np.float32]) -> float:
    """Return the length of the shortest part of a week that holds them all.

    >>> _compute_span_hours(np.array([167, 2, np.inf], np.float32))
    3.0
    """
    hours = np.sort(hours_of_week[np.isfinite(hours_of_week)])
    if not len(hours):
        return 0.0
    return _WEEK_HOURS - float(np.diff(hours, append=hours[0] + _WEEK_HOURS).max())
