"""Turns polled records into plain events, and accounts for the records that are not scored."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skewline import metrics
from skewline.events.dead_letters import MAX_KEY_BYTES
from skewline.events.parsing import InvalidEventError
from skewline.events.wire_format import WireDecoder
from skewline.features.decoder import DecodedBatch
from skewline.features.event_selector import EventSelector, Selection
from skewline.messages.labels import build_label_records
from skewline.messages.public import Label
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.model.serving_model import Model
from skewline.scorer.condition_monitor import ConditionMonitor
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput

CHARGEBACK_SOURCE = "chargeback"


@dataclass(frozen=True)
class SelectedBatch:
    records: ConsumerBatch
    """As polled."""
    json_records: ConsumerBatch
    """The same, with the values as JSON that still has its envelope."""
    selection: Selection

    @cached_property
    def events(self) -> ConsumerBatch:
        """The plain events to score."""
        batch = self.json_records
        if self.has_unwrapped_values:
            batch = replace(batch, values=self.selection.values)
        return batch.remove_rows(self.selection.excluded_rows)

    @property
    def has_unwrapped_values(self) -> bool:
        return self.selection.values is not self.json_records.values

    @cached_property
    def enveloped_events(self) -> ConsumerBatch:
        """`events` before unwrapping."""
        if not self.has_unwrapped_values:
            return self.events
        return self.json_records.remove_rows(self.selection.excluded_rows)

    def decode_events(self, model: Model) -> DecodedBatch:
        """A model of the first release reads the events with their envelope."""
        decoded_batch = model.decoder.decode(self.events.values)
        if model.record.reads_envelopes and self.has_unwrapped_values:
            enveloped_batch = model.decoder.decode(self.enveloped_events.values)
            if enveloped_batch.rejected_rows.keys() == decoded_batch.rejected_rows.keys():
                return replace(enveloped_batch, ids=decoded_batch.ids)
        return decoded_batch

    def list_errors(
        self, event_errors: dict[int, InvalidEventError]
    ) -> dict[int, InvalidEventError]:
        """Return all errors by row of `records`. `event_errors` is by row of `events`."""
        errors, excluded_rows = self.selection.errors, self.selection.excluded_rows
        if event_errors:
            rows = np.delete(np.arange(len(self.records)), list(excluded_rows))
            errors = errors | {rows.item(index): error for index, error in event_errors.items()}
        return dict(sorted(errors.items()))

    def slice_rows(self, start: int, stop: int) -> SelectedBatch:
        other_rows = [*range(start), *range(stop, len(self.records))]
        return SelectedBatch(
            self.records.remove_rows(other_rows),
            self.json_records.remove_rows(other_rows),
            self.selection.slice_rows(start, stop),
        )


class Intake:
    def __init__(self, settings: LearningSettings, topics: Topics, wire_decoder: WireDecoder):
        self._topics, self._wire_decoder = topics, wire_decoder
        self._selector = EventSelector(settings, settings.list_field_names())
        self._condition_monitor = ConditionMonitor(settings)

    def select_events(self, records: ConsumerBatch) -> SelectedBatch:
        values, errors = self._wire_decoder.decode_values(records)
        selection = self._selector.select_events(values, errors | _find_oversized_keys(records))
        json_records = records if values is records.values else replace(records, values=values)
        return SelectedBatch(records, json_records, selection)

    def publish_skipped_records(self, batch: SelectedBatch, output: StepOutput) -> None:
        """Call it with the output that commits the batch's offsets, so that each counts once."""
        selection = batch.selection
        skip_counts = Counter(selection.skip_reasons.values())
        for reason, count in skip_counts.items():
            output.metrics.increment_counter(metrics.EVENTS_SKIPPED, count, reason)
        if event_ids := selection.chargeback_ids.values():
            labels = [
                Label(id=event_id, label=True, final=True, source=CHARGEBACK_SOURCE)
                for event_id in event_ids
            ]
            output.records.append(build_label_records(self._topics, labels))
        self._condition_monitor.update(
            selection.value_counts, len(batch.events), skip_counts["where"], output
        )


def _find_oversized_keys(batch: ConsumerBatch) -> dict[int, InvalidEventError]:
    if max(map(len, filter(None, batch.keys)), default=0) <= MAX_KEY_BYTES:
        return {}
    error = InvalidEventError(
        "too_large", f"the record key exceeds {MAX_KEY_BYTES // 1024} KiB; use a shorter key"
    )
    return {row: error for row, key in enumerate(batch.keys) if len(key or b"") > MAX_KEY_BYTES}
