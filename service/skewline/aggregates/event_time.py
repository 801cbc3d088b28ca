"""Parses event times, and replaces those that are missing or would corrupt a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skewline.events.times.parser import parse_seconds
from skewline.messages.aggregates import MAX_TIME, ValueArray

DAY_SECONDS = 86_400.0
_MAX_PAST_JUMP_SECONDS = 90 * DAY_SECONDS
_MAX_CLOCK_SKEW_SECONDS = 600.0
_RECENT_TIME_COUNT = 9


def parse_times(values: Sequence[Any], time_format: str | None = None) -> ValueArray:
    """Return seconds since 1970, or NaN. A time before 1970 is a placeholder, so it is NaN too."""
    times = parse_seconds(values, time_format)
    return np.where(times >= 0, times, np.nan)


class _PartitionClock(NamedTuple):
    recent_times: ValueArray
    """The last parsed times, plausible or not, so that a real change of the clock is accepted."""
    last_time: float = -np.inf
    """The last plausible time."""
    timestamp_offset: float | None = None
    """`last_time` minus its record's timestamp."""


class EventClock:
    """A row's sums are as of its latest event, so one time far ahead would freeze them.

    A time in the future is plausible only if the partition's recent times are too, as local times
    are. One over a day ahead must also follow on from the last plausible time, so a wrong year
    never is. In a stream of past events, a single jump of over 90 days is implausible.
    """

    def __init__(
        self, *, has_wall_clock: bool = True, partition_clocks: Mapping[int, _PartitionClock] = {}
    ) -> None:
        self._has_wall_clock, self._partition_clocks = has_wall_clock, dict(partition_clocks)

    def copy(self) -> EventClock:
        return EventClock(
            has_wall_clock=self._has_wall_clock, partition_clocks=self._partition_clocks
        )

    def correct_times(
        self, times: ValueArray, partitions: Sequence[int], timestamps: Sequence[float], now: float
    ) -> int:
        """Replace NaN and implausible `times` in place, and return how many they are."""
        partition_array = np.fromiter(partitions, int, len(partitions))
        # Partitions can be read far apart in time, so each has its own clock.
        order = np.argsort(partition_array, stable=True)
        boundaries = np.flatnonzero(np.diff(partition_array[order])) + 1
        return sum(
            self._correct_partition(times, rows, partitions[rows[0]], timestamps, now)
            for rows in np.split(order, boundaries)
        )

    def _correct_partition(
        self, times: ValueArray, rows: Any, partition: int, timestamps: Sequence[float], now: float
    ) -> int:
        clock = self._partition_clocks.get(partition) or _PartitionClock(np.empty(0))
        is_usable = ~np.isnan(times[rows])
        history = np.append(clock.recent_times, times[rows[is_usable]])
        wall_time = now if self._has_wall_clock else np.inf
        is_usable[is_usable] = _find_plausible_times(history, clock, wall_time)

        def get_offset(row: int) -> float:
            # A new partition has no earlier time, and the wall clock may be years from the stream.
            if row < 0 and (clock.timestamp_offset is not None or not is_usable.any()):
                return clock.timestamp_offset or 0.0
            row = rows[is_usable.argmax()] if row < 0 else row
            return times[row] - _get_timestamp(timestamps, row, now)

        # A replacement is as far from its record's timestamp as the last plausible time was.
        previous_rows = np.maximum.accumulate(np.where(is_usable, rows, -1))
        replaced_rows = rows[~is_usable].tolist()
        for row, previous_row in zip(
            replaced_rows, previous_rows[~is_usable].tolist(), strict=True
        ):
            time = _get_timestamp(timestamps, row, now) + get_offset(previous_row)
            times[row] = min(max(time, 0), MAX_TIME)
        if (last_row := previous_rows[-1]) >= 0:
            clock = clock._replace(last_time=times[last_row], timestamp_offset=get_offset(last_row))
        self._partition_clocks[partition] = clock._replace(
            recent_times=history[-_RECENT_TIME_COUNT:].copy()
        )
        return len(replaced_rows)


def _get_timestamp(timestamps: Sequence[float], row: int, now: float) -> float:
    """A producer sets the record's timestamp, so it is untrusted too."""
    timestamp = timestamps[row] if len(timestamps) else now
    return timestamp if 0 <= timestamp <= now + _MAX_CLOCK_SKEW_SECONDS else now


def _find_plausible_times(history: ValueArray, clock: _PartitionClock, now: float) -> Any:
    """Return a mask for the times in `history` that follow the clock's recent ones."""
    start, max_present_time = len(clock.recent_times), now + _MAX_CLOCK_SKEW_SECONDS
    times = history[start:]
    if not len(times) or (
        times.max() <= max_present_time and np.ptp(history) <= _MAX_PAST_JUMP_SECONDS
    ):
        return np.ones(len(times), bool)
    padded_history = np.append(np.full(_RECENT_TIME_COUNT, np.inf), history[:-1])
    windows = np.sort(sliding_window_view(padded_history, _RECENT_TIME_COUNT)[start:])
    known_counts = np.minimum(np.arange(start, len(history)), _RECENT_TIME_COUNT)
    # It is infinite for a partition's first time.
    medians = windows[np.arange(len(times)), (known_counts - 1) // 2]
    is_plausible = np.where(
        times > max_present_time,
        medians > max_present_time,
        (times >= now - DAY_SECONDS) | (times - medians <= _MAX_PAST_JUMP_SECONDS),
    )
    if times.max() > now + DAY_SECONDS:
        last_time = clock.last_time
        for index in np.flatnonzero(is_plausible).tolist():
            is_plausible[index] = times[index] <= max(now, last_time) + DAY_SECONDS
            last_time = times[index] if is_plausible[index] else last_time
    return is_plausible
