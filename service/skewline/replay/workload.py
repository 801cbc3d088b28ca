"""Counts the cases that a team would handle: flagged events and queries, each event once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from skewline.model.decision_policy import NO_TIER
from skewline.replay.score_log import ScoreLog
from skewline.settings.values import DAY_SECONDS

_MAX_GAP_SECONDS = 7 * DAY_SECONDS
_MIN_ROWS_PER_GAP = 100
"""If long gaps are more frequent than this, they are the stream's own rate."""


@dataclass
class Workload:
    flagged_count: int = 0
    unflagged_query_count: int = 0
    case_counts_by_day: Counter[int] = field(default_factory=Counter)
    """By the event's day since 1970, in UTC. It is empty without --time."""
    start_time: float = np.inf
    end_time: float = -np.inf
    gaps: list[tuple[float, float]] = field(default_factory=list)
    """The start and end of each rare gap of over a week, as before a row with a wrong year."""

    @property
    def gap_seconds(self) -> float:
        return sum(end_time - start_time for start_time, end_time in self.gaps)

    @property
    def case_count(self) -> int:
        return self.flagged_count + self.unflagged_query_count

    @property
    def duration_days(self) -> float:
        return max(0.0, self.end_time - self.start_time - self.gap_seconds) / DAY_SECONDS

    def get_day_index(self, day: int) -> int:
        """Count the days from the first event to `day`, except those that lie within a gap."""
        gap_day_count = sum(
            end_time // DAY_SECONDS - start_time // DAY_SECONDS - 1
            for start_time, end_time in self.gaps
            if end_time // DAY_SECONDS <= day
        )
        return int(day - self.start_time // DAY_SECONDS - gap_day_count)


def count_workload(
    score_log: ScoreLog, start: int, stop: int, queried_rows: Sequence[int]
) -> Workload:
    workload = Workload()
    for rows in score_log.iter_rows(start, stop):
        is_flagged = rows["tier"] != NO_TIER
        is_case = is_flagged | np.isin(rows["row_number"], queried_rows)
        workload.flagged_count += int(is_flagged.sum())
        workload.unflagged_query_count += int((is_case & ~is_flagged).sum())
        if not np.isnan(times := rows["time"]).any():
            workload.case_counts_by_day.update((times[is_case] // DAY_SECONDS).astype(int).tolist())
            gaps = np.diff(
                times, prepend=times[0] if np.isinf(workload.end_time) else workload.end_time
            )
            is_long = gaps > _MAX_GAP_SECONDS
            workload.gaps += zip(
                (times - gaps)[is_long].tolist(), times[is_long].tolist(), strict=True
            )
            workload.start_time = min(workload.start_time, float(times.min()))
            workload.end_time = max(workload.end_time, float(times.max()))
    if len(workload.gaps) * _MIN_ROWS_PER_GAP > stop - start:
        workload.gaps.clear()
    return workload
