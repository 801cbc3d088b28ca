"""Scheduling of fit jobs and publication of their models."""

from skewline import metrics
from skewline.features.aggregate_encoder import MIN_SAMPLE_COUNT
from skewline.features.feature_cache import FeatureCache
from skewline.messages.candidates import INITIAL_SAMPLE_SIZE
from skewline.messages.layout import Layout
from skewline.messages.models import ModelRecord
from skewline.messages.state import FitAttempt
from skewline.messages.topics import Topics
from skewline.model.model_registry import ModelRegistry
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState
from skewline.trainer.training.fit_job import FitJob, FitResult
from skewline.trainer.training.flag_suggester import FlagSuggester
from skewline.trainer.training.model_publisher import ModelPublisher
from skewline.trainer.training.staleness import (
    get_model_settings,
    is_layout_stale,
    lacks_aggregates,
)

INITIAL_FIT_DELAY_SECONDS = 5.0
_REFIT_INTERVAL_SECONDS = 60.0
_REFIT_LABEL_CHANGE_FRACTIONS = {"elm": 0.01, "svm": 0.05, "isvm": 0.05}


class Retrainer:
    def __init__(
        self,
        settings: LearningSettings,
        topics: Topics,
        state: TrainerState,
        model_registry: ModelRegistry,
    ):
        self._settings = settings
        self.model_publisher = ModelPublisher(topics, model_registry, state.cases)
        self._state = state
        self._model_registry = model_registry
        self._model_settings = get_model_settings(settings)
        self._flag_suggester = FlagSuggester(settings)
        self._feature_cache = FeatureCache()
        self._last_fit: FitAttempt | None = None
        """It is stored only with its result, so a fit that a crash interrupts is repeated."""

    def resume(self) -> None:
        if model := self._model_registry.latest_model:
            self._last_fit = self._state.checkpoint.last_fit or self._infer_last_fit(model.record)

    def _infer_last_fit(self, record: ModelRecord) -> FitAttempt:
        """For a checkpoint that has no `last_fit`."""
        cases = self._state.cases
        label_count = record.fraud_count + record.genuine_count
        is_current = (record.label_sequence, label_count) == (
            cases.label_sequence,
            cases.label_count,
        )
        return FitAttempt(
            created_at=record.created_at,
            settings=record.settings,
            label_revision=cases.revision if is_current else cases.revision - 1,
            label_sequence=record.label_sequence,
            sampled_count=record.layout.sampled_count,
        )

    def create_job_if_due(self, now: float, min_change_fraction: float = 0.0) -> FitJob | None:
        """Label changes cause no fit while they are under `min_change_fraction` of the labels."""
        state, cases = self._state, self._state.cases
        model = self._model_registry.latest_model
        must_replace = model is not None and self.model_publisher.must_erase(model.record)
        if not (state.uniform_sample or must_replace) or not self._is_fit_due(
            now, must_replace, min_change_fraction
        ):
            return None
        self._last_fit = FitAttempt(
            created_at=now,
            settings=self._model_settings,
            label_revision=cases.revision,
            label_sequence=cases.label_sequence,
            sampled_count=state.uniform_sample.total_count,
        )
        if must_replace:
            # A fit without both classes would leave the erased events in the cache.
            self._feature_cache = FeatureCache()
        labelled_cases = cases.get_recent_labelled_cases()
        return FitJob(
            settings=self._settings,
            version=self._model_registry.next_version,
            created_at=now,
            uniform_sample=state.uniform_sample.list_events(),
            sampled_count=state.uniform_sample.total_count,
            labelled_cases=labelled_cases,
            omitted_label_count=cases.label_count - len(labelled_cases),
            omitted_fraud_count=cases.fraud_count - sum(bool(c.label) for c in labelled_cases),
            label_sequence=cases.label_sequence,
            current_model=model,
            must_replace=must_replace,
            waiting_label_count=cases.waiting_label_count,
            labels_topic_id=state.checkpoint.labels_topic_id,
            next_label_offset=state.checkpoint.next_label_offset,
            has_layout_changed=state.checkpoint.layout_change is not None,
            must_replace_layout=model is not None
            and self._is_before_layout_change(model.record.layout.sampled_count),
            feature_cache=self._feature_cache,
        )

    @property
    def is_layout_replacement_due(self) -> bool:
        """True while scorers may be buffering events for the next fit."""
        last_fit = self._last_fit
        return last_fit is not None and self._is_before_layout_change(last_fit.sampled_count)

    def _is_before_layout_change(self, sampled_count: int) -> bool:
        change = self._state.checkpoint.layout_change
        return change is not None and sampled_count < change.end_sampled_count

    def _is_fit_due(self, now: float, must_replace: bool, min_change_fraction: float) -> bool:
        cases, uniform_sample = self._state.cases, self._state.uniform_sample
        model, last_fit = self._model_registry.latest_model, self._last_fit
        if last_fit is None:
            sampling_seconds = now - (self._state.checkpoint.sampling_started_at or 0)
            return (
                sampling_seconds >= INITIAL_FIT_DELAY_SECONDS
                or len(uniform_sample) >= INITIAL_SAMPLE_SIZE
            )
        has_interval_elapsed = now - last_fit.created_at >= _REFIT_INTERVAL_SECONDS
        if model is None:
            return has_interval_elapsed
        if (
            cases.last_forget_sequence > last_fit.label_sequence
            or self.is_layout_replacement_due
            or last_fit.settings != self._model_settings
            or (has_interval_elapsed and model.record.settings != self._model_settings)
            or (has_interval_elapsed and must_replace)
        ):
            return True
        new_sample_count = uniform_sample.total_count - last_fit.sampled_count
        if new_sample_count >= MIN_SAMPLE_COUNT and lacks_aggregates(
            model.record.layout, self._settings
        ):
            return True
        change_count = cases.revision - last_fit.label_revision
        if change_count and (cases.fraud_count or model.predictor):
            fraction = (
                0 if has_interval_elapsed else _REFIT_LABEL_CHANGE_FRACTIONS[self._settings.model]
            )
            return change_count >= max(fraction, min_change_fraction) * cases.label_count
        # A rejected model leaves the layout stale, so retry only after the sample has grown again.
        last_fit_layout = Layout(
            sampled_count=max(model.record.layout.sampled_count, last_fit.sampled_count)
        )
        return is_layout_stale(last_fit_layout, uniform_sample.total_count, fraud_count=0)

    def publish_model(self, result: FitResult, output: StepOutput) -> None:
        previous_model = self._model_registry.latest_model
        record = self.model_publisher.publish_record(result.record, output)
        self._state.update_checkpoint(last_fit=self._last_fit)
        self._state.save(output)
        output.metrics.increment_counter(
            metrics.MODELS, label="promoted" if record.promoted else "rejected"
        )
        output.metrics.set_gauge(metrics.LABELS_QUARANTINED, result.quarantined_label_count)
        output.metrics.set_gauge(metrics.TRAINING_FRAUD_RATIO, result.fraud_fractions)
        output.metrics.set_gauge(metrics.LABELS_INAPPLICABLE, result.inapplicable_label_count)
        if result.is_layout_replaced and record.promoted:
            output.metrics.increment_counter(metrics.LAYOUT_CHANGES)
            output.log_warning(
                f"The fields of the events have changed, so model {record.version} "
                f"({record.stage}) has a new layout. "
                f"{record.fraud_count + record.genuine_count:,} labels still apply; "
                f"{result.inapplicable_label_count:,} are kept but excluded from training."
            )
        _log_model(record, previous_model.record if previous_model else None, output)
        self._flag_suggester.log_if_changed(record.layout, self._state.uniform_sample, output)


def _log_model(record: ModelRecord, previous: ModelRecord | None, output: StepOutput) -> None:
    if not record.promoted:
        output.log_warning(f"Model {record.version} was not promoted: {record.verdict}.")
        return
    names_by_kind = record.layout.group_names_by_kind()
    if previous is None or names_by_kind != previous.layout.group_names_by_kind():
        field_groups = [f"{kind}: {', '.join(names)}" for kind, names in names_by_kind.items()]
        output.log_info(f"Fields of model {record.version}. " + "; ".join(field_groups))
        if not record.layout.inputs:
            output.log_warning(
                "No field can be a feature yet; see --number, --category and --ignore."
            )
    label_count = record.fraud_count + record.genuine_count
    # Log once per doubling of label_count. The metrics and `models list` report every model.
    if (
        previous is None
        or (previous.stage, previous.settings) != (record.stage, record.settings)
        or label_count.bit_length() != (previous.fraud_count + previous.genuine_count).bit_length()
    ):
        output.log_info(
            f"Model {record.version} ({record.stage}): "
            f"{label_count} labels, {record.fraud_count} fraud."
        )
