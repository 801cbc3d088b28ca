"""Polls the events topic, and withholds the records that cannot be decoded yet."""

import math
import threading
import time

from skewline.bus.group_member import Assignment, TransactionalGroupMember
from skewline.messages.records import ConsumerBatch
from skewline.runtime.monitor import Monitor, log
from skewline.schema_registry.connect import create_wire_decoder
from skewline.schema_registry.errors import RegistryUnavailableError
from skewline.scorer.binary_record_buffer import BinaryRecordBuffer
from skewline.settings.commands import RunSettings

_RETRY_INTERVAL_SECONDS = 1.0
_READINESS_COMPONENT = "schemas"


class EventSource:
    """It outlives the role's sessions, so that a Kafka failure does not drop the cached schemas."""

    def __init__(self, settings: RunSettings, monitor: Monitor, stop_event: threading.Event):
        self._topic, self._monitor, self._stop_event = settings.events, monitor, stop_event
        self.decoder = create_wire_decoder(settings, lambda: monitor.record_heartbeat("scorer"))
        self._has_registry_setting = settings.schema_registry_url is not None
        self._binary_buffer = BinaryRecordBuffer(self.decoder, self._topic)
        self._blocked_batch: ConsumerBatch | None = None
        self._block_start_time = math.inf
        # /readyz reports the first component that was set, and this one explains a missing model.
        monitor.set_readiness_error(_READINESS_COMPONENT, None)

    @property
    def fatal_error(self) -> str | None:
        return self._binary_buffer.fatal_error

    @property
    def is_blocked(self) -> bool:
        """True while a polled batch waits for the registry. The consumer is not polled then."""
        return self._blocked_batch is not None

    def get_blocked_seconds(self) -> float:
        return max(0.0, time.monotonic() - self._block_start_time)

    def count_withheld_records(self) -> int:
        return len(self._binary_buffer) + len(self._blocked_batch or ())

    def discard_records(self) -> None:
        """Call it when reading resumes from the committed offsets."""
        self._binary_buffer.clear()
        self._blocked_batch, self._block_start_time = None, math.inf

    def poll(
        self, member: TransactionalGroupMember, timeout_seconds: float, *, has_model: bool
    ) -> ConsumerBatch | Assignment:
        """`decoder.decode_values` does not raise for a batch that this returns."""
        if self.is_blocked:
            return self.retry_blocked_batch()
        poll_result = member.poll(timeout_seconds)
        if isinstance(poll_result, Assignment):
            self.discard_records()
            return poll_result
        if self._has_registry_setting:
            return self._decode_or_block(poll_result)
        batch = self._binary_buffer.release_records(
            poll_result, time.monotonic(), has_model=has_model
        )
        self._report_wait_reason(self._binary_buffer.wait_reason)
        return batch

    def retry_blocked_batch(self) -> ConsumerBatch:
        """Return the blocked batch once its schemas are cached, and otherwise an empty batch."""
        if self._blocked_batch is None or self._stop_event.wait(_RETRY_INTERVAL_SECONDS):
            return ConsumerBatch(self._topic)
        return self._decode_or_block(self._blocked_batch)

    def _decode_or_block(self, batch: ConsumerBatch) -> ConsumerBatch:
        try:
            self.decoder.preview_values(batch)
        except RegistryUnavailableError as error:
            self._blocked_batch = batch
            self._block_start_time = min(self._block_start_time, time.monotonic())
            self._report_wait_reason(str(error))
            return ConsumerBatch(self._topic)
        self.discard_records()
        self._report_wait_reason(None)
        return batch

    def _report_wait_reason(self, reason: str | None) -> None:
        if not self._monitor.set_readiness_error(_READINESS_COMPONENT, reason):
            return
        if reason:
            log.warning("Not scoring: %s. The events stay in their topic.", reason)
        else:
            log.info("Scoring resumes.")
