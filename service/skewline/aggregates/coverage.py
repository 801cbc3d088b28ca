"""Which periods scorers and backfills have counted, so that neither counts the other's again."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skewline.aggregates.event_time import DAY_SECONDS
from skewline.messages.aggregates import EventBlock, FieldCoverage, ValueArray, unpack_values

_INITIAL_BACKLOG_SECONDS = 3600
_MIN_EARLIER_EVENT_COUNT = 2
_MAX_GAP_SECONDS = 7 * DAY_SECONDS


class Coverage:
    def __init__(self, fields: dict[str, FieldCoverage] | None = None) -> None:
        self.fields = dict(fields or {})
        """By field id."""

    def get_field(self, field_id: str) -> FieldCoverage:
        return self.fields.get(field_id) or FieldCoverage()

    def observe_block(self, block: EventBlock) -> None:
        for field_id in set(block.field_ids).difference(block.uncounted_field_ids):
            field, times = self.get_field(field_id), unpack_values(block.times)
            if block.is_backfill:
                self.fields[field_id] = field._replace(
                    backfill_end_time=max(field.backfill_end_time, float(times.max())),
                    backfilled_at=max(field.backfilled_at, block.created_at),
                )
            elif field.live_start_time is None:
                self.fields[field_id] = field._replace(
                    live_start_time=_find_start_time(times), live_started_at=block.created_at
                )
            elif (
                block.created_at - field.live_started_at < _INITIAL_BACKLOG_SECONDS
                and np.count_nonzero(times < field.live_start_time) >= _MIN_EARLIER_EVENT_COUNT
            ):
                # Another partition of the first backlog reaches farther back.
                start_time = min(field.live_start_time, _find_start_time(times))
                self.fields[field_id] = field._replace(live_start_time=start_time)

    def find_backfilled_events(
        self, field_ids: Sequence[str], times: ValueArray, timestamps: Sequence[float]
    ) -> tuple[NDArray[np.bool_], tuple[str, ...]]:
        """Return a mask of the live events that a backfill has counted, and for which fields.

        Those were in the events topic when it ran, and are no later than its file's last event.
        """
        fields = {key: field for key in field_ids if (field := self.get_field(key)).backfilled_at}
        if not fields or not len(timestamps):
            return np.zeros(len(times), bool), ()
        mask = times <= min(field.backfill_end_time for field in fields.values())
        backfilled_at = min(field.backfilled_at for field in fields.values())
        mask[mask] = [timestamps[row] <= backfilled_at for row in np.flatnonzero(mask).tolist()]
        return mask, tuple(fields)


def _find_start_time(times: ValueArray) -> float:
    """Return the earliest time, except for any that a long gap separates from the median."""
    earlier_times = np.sort(times)[: len(times) // 2 + 1]
    gap_ends = np.flatnonzero(np.diff(earlier_times) > _MAX_GAP_SECONDS) + 1
    return float(earlier_times[gap_ends.max(initial=0)])
