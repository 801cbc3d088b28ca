"""The output of one step. The caller commits its records and offsets in one transaction."""

from dataclasses import dataclass, field

from skewline import metrics
from skewline.messages.records import ProducerBatch
from skewline.metrics import MetricsBuffer


@dataclass(frozen=True)
class LogMessage:
    """A log line. `text` must never contain an event's values."""

    text: str
    is_warning: bool = False


@dataclass
class StepOutput:
    records: list[ProducerBatch] = field(default_factory=list)
    offsets: dict[int, int] = field(default_factory=dict)
    metrics: MetricsBuffer = field(default_factory=MetricsBuffer)
    log_messages: list[LogMessage] = field(default_factory=list)

    def log_info(self, text: str) -> None:
        self.log_messages.append(LogMessage(text))

    def log_warning(self, text: str) -> None:
        self.log_messages.append(LogMessage(text, is_warning=True))

    def report_unreadable(self, topic: str, offset: int, error: Exception) -> None:
        self.metrics.increment_counter(metrics.UNREADABLE_RECORDS, label=topic.rpartition(".")[2])
        self.log_warning(
            f"Skipped the unreadable record at offset {offset} of topic {topic}: {error}"
        )

    def report_expired_offsets(self, topic: str, offset_count: int) -> None:
        if offset_count > 0:
            self.metrics.increment_counter(metrics.OFFSETS_SKIPPED, offset_count)
            self.log_warning(
                f"Retention removed {offset_count:,} offsets of {topic} before they were read. "
                "Resuming from the log start offset; increase the topic's retention.ms."
            )

    def report_recreated_topic(self, topic: str) -> None:
        self.log_warning(
            f"The topic {topic} was recreated or truncated. Reading it from the log start offset."
        )

    def get_values(self, topic: str) -> list[bytes]:
        return [
            value
            for batch in self.records
            if batch.topic == topic
            for value in batch.values
            if value is not None
        ]
