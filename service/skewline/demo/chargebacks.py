"""Reports some of the simulator's frauds by id, later, as a payment processor would."""

from collections import deque

import numpy as np

from skewline.datasets.columns import RowChunk
from skewline.demo.simulator import format_payment_id
from skewline.messages.public import Label

REPORTED_FRACTION = 0.5
DELAY_EVENT_COUNT = 8000


class ChargebackSimulator:
    def __init__(self) -> None:
        self._rng, self._row_count = np.random.default_rng(0), 0
        self._pending_rows: deque[int] = deque()

    def advance(self, chunk: RowChunk) -> list[Label]:
        """Return the chargebacks that are due when `chunk` is sent."""
        is_reported = (chunk.labels == 1) & (self._rng.random(len(chunk)) < REPORTED_FRACTION)
        self._pending_rows.extend((self._row_count + np.flatnonzero(is_reported)).tolist())
        self._row_count += len(chunk)
        labels = []
        while self._pending_rows and self._pending_rows[0] < self._row_count - DELAY_EVENT_COUNT:
            event_id = format_payment_id(self._pending_rows.popleft())
            labels.append(Label(id=event_id, label=True, final=True, source="chargeback"))
        return labels
