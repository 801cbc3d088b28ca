"""Compares scored events with the serving model: their values, their layout and their names."""

from skewline.events.redaction import EventRedactor
from skewline.features.decoder import DecodedBatch
from skewline.model.model_registry import ModelRegistry
from skewline.scorer.candidate_selector import CandidateSelector
from skewline.scorer.feature_monitor import FeatureMonitor
from skewline.scorer.field_name_monitor import FieldNameMonitor
from skewline.scorer.intake import SelectedBatch
from skewline.scorer.layout_monitor import LayoutMonitor
from skewline.scorer.selection_window import ScoredBatch
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput


class StreamMonitor:
    def __init__(
        self,
        settings: LearningSettings,
        redactor: EventRedactor,
        candidate_selector: CandidateSelector,
    ) -> None:
        self._candidate_selector = candidate_selector
        self._feature_monitor = FeatureMonitor()
        self._name_monitor = FieldNameMonitor(settings, redactor)
        self.layout_monitor = LayoutMonitor(settings)

    def update(
        self,
        model_registry: ModelRegistry,
        batch: SelectedBatch,
        decoded_batch: DecodedBatch,
        scored_batch: ScoredBatch,
        now: float,
        output: StepOutput,
    ) -> None:
        """Publish a sample for the trainer if the events do not match the layout."""
        if not (model := model_registry.serving_model):
            return
        self._feature_monitor.update(decoded_batch, model.decoder, output)
        if batch.has_unwrapped_values:
            if model.record.reads_envelopes:
                return  # The plain events do not match its layout, and need not.
            self._name_monitor.match_envelope_names(batch.enveloped_events.values, output)
        layout, is_pinned = model.record.layout, model_registry.pinned_model is not None
        self.layout_monitor.set_serving_layout(layout, now, is_pinned=is_pinned)
        probed_events = self.layout_monitor.update(scored_batch, decoded_batch, output)
        self._name_monitor.update(scored_batch.batch.values, probed_events, layout, now, output)
        if not is_pinned and (sample := self.layout_monitor.take_sample_if_due(now)):
            self._candidate_selector.publish_mismatch_sample(*sample, now, output)
            self._name_monitor.restart_name_check()
