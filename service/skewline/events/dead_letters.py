"""Publishes invalid records to the dead-letter topic."""

from skewline import metrics
from skewline.events.card_numbers import is_card_number, mask_digits
from skewline.events.masking import mask_bytes, mask_key
from skewline.events.parsing import InvalidEventError
from skewline.messages.records import ConsumerBatch, ProducerBatch
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput

MAX_KEY_BYTES = 64 * 2**10


def _mask_record_key(key: bytes) -> bytes:
    # Kafka's LongSerializer writes a number as 8 big-endian bytes.
    if len(key) == 8 and is_card_number(digits := str(int.from_bytes(key))):
        return mask_digits(digits).encode()
    return mask_bytes(key)


class DeadLetterPublisher:
    def __init__(self, topics: Topics, *, include_payload: bool) -> None:
        self._topic = topics.dead_letters
        self._max_payload_bytes = topics.get_max_payload_bytes(self._topic)
        self._include_payload = include_payload

    def publish(
        self,
        batch: ConsumerBatch,
        row_index: int,
        error: InvalidEventError,
        output: StepOutput,
        *,
        is_sensitive: bool = True,
    ) -> None:
        headers = {
            "cause": error.cause,
            "detail": mask_key(str(error))[:500],
            "topic": batch.topic,
            "partition": batch.partitions[row_index],
            "offset": batch.offsets[row_index],
        }
        key, value = batch.keys[row_index], batch.values[row_index]
        if is_sensitive and not self._include_payload:
            # Fields cannot be redacted in unparsable bytes, so omit the key and the value.
            key, value = None, b""
        key = key and _mask_record_key(key)[:MAX_KEY_BYTES]
        max_value_bytes = self._max_payload_bytes - len(key or b"")
        if value and len(value) > max_value_bytes:
            headers["truncated_from"] = len(value)
        value = mask_bytes(value)[:max_value_bytes] if value else b""
        encoded_headers = tuple(
            (name, str(header_value).encode()) for name, header_value in headers.items()
        )
        output.records.append(ProducerBatch(self._topic, [key], [value], headers=encoded_headers))
        output.metrics.increment_counter(metrics.DEAD_LETTERS, label=error.cause)
