"""Collects the roles' metrics and health state for `/metrics`, `/healthz` and `/readyz`."""

import logging
import threading
import time

from skewline.metrics import MetricsBuffer
from skewline.step_output import StepOutput

log = logging.getLogger("skewline")

_MIN_HEARTBEAT_TIMEOUT_SECONDS = 120.0
_SESSION_TIMEOUTS_PER_HEARTBEAT = 15
"""Exceeds the maximum time for which the Kafka calls between two heartbeats can block."""


class Monitor:
    def __init__(self, session_timeout_seconds: float) -> None:
        self._heartbeat_timeout_seconds = max(
            _MIN_HEARTBEAT_TIMEOUT_SECONDS,
            _SESSION_TIMEOUTS_PER_HEARTBEAT * session_timeout_seconds,
        )
        self._lock = threading.Lock()
        self.has_scorer_backlog = False
        """True while this process's scorer is behind, so that the other roles leave it the CPU."""
        self._metrics = MetricsBuffer()
        self._heartbeat_times: dict[str, float] = {}
        self._readiness_errors: dict[str, str | None] = {}

    def record_output(self, output: StepOutput) -> None:
        """Emit the logs and metrics of `output`. Call after the commit to avoid double counting."""
        for message in output.log_messages:
            log.log(logging.WARNING if message.is_warning else logging.INFO, message.text)
        self.merge_metrics(output.metrics)

    def merge_metrics(self, metrics_buffer: MetricsBuffer) -> None:
        with self._lock:
            self._metrics.merge(metrics_buffer)

    def get_metrics(self) -> MetricsBuffer:
        snapshot = MetricsBuffer()
        with self._lock:
            snapshot.merge(self._metrics)
        return snapshot

    def record_heartbeat(self, role_name: str) -> None:
        self._heartbeat_times[role_name] = time.monotonic()

    def set_readiness_error(self, component: str, error_message: str | None) -> bool:
        """Return True if `error_message` differs from the previous value for `component`."""
        has_changed = self._readiness_errors.get(component) != error_message
        self._readiness_errors[component] = error_message
        return has_changed

    def get_liveness_error(self) -> str | None:
        for role_name, heartbeat_time in self._heartbeat_times.copy().items():
            if time.monotonic() - heartbeat_time > self._heartbeat_timeout_seconds:
                return (
                    f"the {role_name} role's poll loop has stalled: "
                    f"no heartbeat for {self._heartbeat_timeout_seconds:.0f} s"
                )
        return None

    def get_readiness_error(self) -> str | None:
        return (
            next(filter(None, self._readiness_errors.copy().values()), None)
            if self._readiness_errors
            else "starting"
        )
