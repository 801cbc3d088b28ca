"""Publishes each entity's label aggregates to the scorers, through the changelog topic."""

from skewline.aggregates.event_time import DAY_SECONDS
from skewline.messages.aggregates import LABEL_COLUMNS, MAX_ARRAY_BYTES, LabelBlock
from skewline.messages.records import ProducerBatch
from skewline.step_output import StepOutput
from skewline.trainer.state.entity_labels import EntityLabels

_BLOCK_ROW_COUNT = MAX_ARRAY_BYTES // (8 * (1 + len(LABEL_COLUMNS)))


class LabelAggregatePublisher:
    """It publishes whole values, so a corrected, retracted or forgotten label is reverted."""

    def __init__(self, topic: str, entity_labels: EntityLabels) -> None:
        self._topic, self._entity_labels = topic, entity_labels
        self._last_day: float | None = None

    def publish_changes(self, now: float, output: StepOutput) -> None:
        # Replacing everything at a start and daily repairs scorers that have missed an update.
        replaces_all, self._last_day = now // DAY_SECONDS != self._last_day, now // DAY_SECONDS
        hashes, values = self._entity_labels.drain_changes(select_all=replaces_all)
        for start in range(0, max(len(hashes), replaces_all), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            block = LabelBlock(
                created_at=max(now, 0),
                hashes=hashes[rows].astype("<u8").tobytes(),
                values=values[rows].astype("<f8").tobytes(),
                replaces_all=replaces_all and not start,
            )
            output.records.append(ProducerBatch.from_record(self._topic, None, block.encode()))
