"""Reports a share of a replay's frauds by id, some time after each."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from skewline.datasets.windows import Window
from skewline.messages.public import Label
from skewline.messages.score_decoding import ScoreMessage
from skewline.settings.commands import ReplaySettings

_SEED_STREAM = 1


class ChargebackSchedule:
    def __init__(self, settings: ReplaySettings) -> None:
        self._fraction, self._delay = settings.chargebacks or 0.0, settings.chargeback_delay
        self._rng = np.random.default_rng([settings.seed, _SEED_STREAM])
        self._pending: deque[tuple[int, float, str]] = deque()
        """The row count and the time at which each id is due."""

    def add_window(
        self, window: Window, scores: Sequence[ScoreMessage], row_count: int, now: float
    ) -> None:
        """`row_count` includes the window."""
        # One draw for every row, so that a row's outcome does not depend on the other labels.
        is_reported = (self._rng.random(len(scores)) < self._fraction) & (window.labels == 1)
        for index in np.flatnonzero(is_reported).tolist():
            due_row = row_count - len(scores) + index + 1 + self._delay.event_count
            time = now if window.times is None else float(window.times[index])
            if scores[index].id:
                self._pending.append((due_row, time + self._delay.seconds, scores[index].id))

    def pop_due_labels(self, row_count: int, now: float) -> list[bytes]:
        values, pending = [], self._pending
        while pending and pending[0][0] <= row_count and pending[0][1] <= now:
            label = Label(id=pending.popleft()[2], label=True, final=True, source="chargeback")
            values.append(label.encode())
        return values
