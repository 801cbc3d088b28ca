"""Dead-letters invalid events, and detects a topic on which nearly every record is invalid."""

from collections import Counter
from dataclasses import replace

from skewline.events.dead_letters import DeadLetterPublisher
from skewline.events.parsing import InvalidEventError
from skewline.events.wire_format import (
    BINARY_CAUSES,
    is_binary_record,
    match_prefix,
    prepend_header_id,
)
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput

_MAX_INVALID_FRACTION = 0.99
_INITIAL_VALIDITY_WINDOW_SIZE = 500
_VALIDITY_WINDOW_SIZE = 5000


class EventValidator:
    def __init__(self, topics: Topics, *, include_payload: bool) -> None:
        self._dead_letter_topic = topics.dead_letters
        self._dead_letter_publisher = DeadLetterPublisher(topics, include_payload=include_payload)
        self._outcome_counts: Counter[str] = Counter()

    def reject_rows(
        self, batch: ConsumerBatch, errors_by_row: dict[int, InvalidEventError], output: StepOutput
    ) -> None:
        """Dead-letter the rows in `errors_by_row`, and count the others as valid."""
        published_batch = _remove_binary_payloads(batch, errors_by_row)
        for row, error in errors_by_row.items():
            self._dead_letter_publisher.publish(published_batch, row, error, output)
        self._outcome_counts.update(error.cause for error in errors_by_row.values())
        self._outcome_counts["valid"] += len(batch) - len(errors_by_row)

    def check_invalid_fraction(self, topic: str, *, has_model: bool) -> str | None:
        """Return an error message if nearly all recent records are invalid."""
        outcome_counts = self._outcome_counts
        record_count = outcome_counts.total()
        min_valid_count = (1 - _MAX_INVALID_FRACTION) * max(
            record_count, _INITIAL_VALIDITY_WINDOW_SIZE
        )
        if outcome_counts["valid"] > min_valid_count:
            outcome_counts.clear()
            return None
        if record_count < (_VALIDITY_WINDOW_SIZE if has_model else _INITIAL_VALIDITY_WINDOW_SIZE):
            return None
        return (
            f"at least {_MAX_INVALID_FRACTION:.0%} of the last {record_count:,} records of "
            f"topic {topic} are not valid events (most frequent cause: "
            f"{outcome_counts.most_common(1)[0][0]}). Is it the right topic? Check --events; "
            "for Avro and Protobuf, check --schema-registry-url. "
            f"The records were written to {self._dead_letter_topic}."
        )


def _remove_binary_payloads(
    batch: ConsumerBatch, errors_by_row: dict[int, InvalidEventError]
) -> ConsumerBatch:
    """Keep only the schema id: masking needs field names, and numbers that are written as text."""
    if not errors_by_row:
        return batch
    values = list(batch.values)
    for row, error in errors_by_row.items():
        value, headers = values[row] or b"", batch.headers[row] if batch.headers else ()
        prefix = match_prefix(prepend_header_id(value, headers))
        if prefix and (error.cause in BINARY_CAUSES or is_binary_record(value, headers)):
            values[row] = prefix[0]
    return replace(batch, values=values)
