"""Slows the demo's feed on a busy machine, where it would outrun scoring and training."""

import threading
import time
from collections.abc import Callable

from skewline import metrics
from skewline.runtime.monitor import Monitor

_MAX_UNSCORED_EVENT_COUNT = 4000
_MAX_UNFITTED_LABEL_COUNT = 12
_MAX_UNFITTED_LABEL_FRACTION = 0.15
_MAX_CATCH_UP_FACTOR = 1.25
_POLL_INTERVAL_SECONDS = 0.05
_TIMEOUT_SECONDS = 30.0


class FeedThrottle:
    def __init__(
        self,
        monitor: Monitor,
        get_scored_count: Callable[[], int],
        stop_event: threading.Event,
        *,
        rate: float,
    ) -> None:
        self._monitor, self._get_scored_count = monitor, get_scored_count
        self._stop_event, self._max_rate = stop_event, _MAX_CATCH_UP_FACTOR * rate
        self._sent_count = self._fit_count = self._fitted_label_count = 0.0
        self._next_send_time = 0.0

    def wait_to_send(self, event_count: int) -> None:
        # After a pause the feed is behind its schedule, and would send the difference at once.
        self._stop_event.wait(self._next_send_time - time.monotonic())
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self._is_service_behind() and time.monotonic() < deadline:
            if self._stop_event.wait(_POLL_INTERVAL_SECONDS):
                return
        self._sent_count += event_count
        self._next_send_time = time.monotonic() + event_count / self._max_rate

    def _is_service_behind(self) -> bool:
        values = self._monitor.get_metrics()
        label_counts = values.gauges.get(metrics.LABELS, {})
        label_count = sum(label_counts.values())
        fit_count = sum(
            count for (metric, _), count in values.counters.items() if metric == metrics.MODELS
        )
        # No fit is due before the first fraud label.
        if fit_count > self._fit_count or not label_counts.get("fraud"):
            self._fit_count, self._fitted_label_count = fit_count, label_count
        max_unfitted_count = max(
            _MAX_UNFITTED_LABEL_COUNT, _MAX_UNFITTED_LABEL_FRACTION * label_count
        )
        return (
            label_count - self._fitted_label_count > max_unfitted_count
            or self._sent_count - self._get_scored_count() > _MAX_UNSCORED_EVENT_COUNT
        )
