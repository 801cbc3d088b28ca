"""Chooses between the current model's layout and a newly inferred one."""

from collections.abc import Sequence

from skewline.features.aggregate_encoder import infer_aggregate_fields
from skewline.features.import_leakage import uses_leaking_field
from skewline.features.layout_inference import infer_layout
from skewline.features.observations import MAX_FRAUD_COUNT
from skewline.messages.layout import Layout
from skewline.messages.models import ModelRecord
from skewline.messages.state import Case, SampledEvent, list_events
from skewline.messages.stored_event import StoredEvent
from skewline.settings.learning import LearningSettings
from skewline.trainer.training.staleness import is_layout_stale, lacks_aggregates


def select_layout(
    settings: LearningSettings,
    uniform_sample: Sequence[SampledEvent],
    sampled_count: int,
    labelled_cases: Sequence[Case],
    *,
    current_record: ModelRecord | None,
    is_reusable: bool,
) -> Layout:
    """A reused layout is returned as the same object, which lets the fit reuse its decoder."""
    fraud_events = _list_fraud_events(labelled_cases)
    imported_cases = [case for case in labelled_cases if case.is_imported]
    previous_layout = current_record.layout if current_record else Layout()
    is_sample_current = (
        current_record is not None
        and is_reusable
        and not lacks_aggregates(previous_layout, settings)
        and not is_layout_stale(previous_layout, sampled_count, fraud_count=0)
    )
    reusable_layout = None
    if (
        current_record
        and is_sample_current
        and not is_layout_stale(previous_layout, sampled_count, len(fraud_events))
    ):
        reusable_layout = previous_layout
        # A new import can show that a feature leaks the label.
        if all(case.label_sequence <= current_record.label_sequence for case in imported_cases):
            return reusable_layout
    reuses_measurements = is_sample_current and not imported_cases
    fields = infer_layout(
        [sampled_event.event.json for sampled_event in uniform_sample],
        settings,
        frauds=[event.json for event in fraud_events],
        genuine=[event.json for event in list_events(c for c in labelled_cases if not c.label)],
        imported=[event.json for event in list_events(imported_cases)],
        previous=previous_layout,
        reuses_measurements=reuses_measurements,
    )
    if reusable_layout and not uses_leaking_field(reusable_layout, fields):
        return reusable_layout
    aggregates = infer_aggregate_fields([item.event for item in uniform_sample], settings)
    if reuses_measurements and not set(map(id, fields)).isdisjoint(map(id, previous_layout.fields)):
        # The layout is as old as the oldest sample that it describes.
        sampled_count = previous_layout.sampled_count
    return Layout(
        fields=fields,
        aggregates=aggregates,
        sampled_count=sampled_count,
        fraud_count=len(fraud_events),
    )


def _list_fraud_events(cases: Sequence[Case]) -> list[StoredEvent]:
    """Inference reads the last MAX_FRAUD_COUNT, so reported and other frauds each get half."""
    reported_events = list_events(case for case in cases if case.label and case.is_reported)
    other_events = list_events(case for case in cases if case.label and not case.is_reported)
    index = -MAX_FRAUD_COUNT // 2
    return [
        *reported_events[:index],
        *other_events[:index],
        *reported_events[index:],
        *other_events[index:],
    ]
