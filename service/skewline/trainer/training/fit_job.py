"""One retraining. A job reads only its own snapshot, so it can run outside the polling thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.unwrapper import EventUnwrapper
from skewline.features.decoder import Decoder
from skewline.features.feature_cache import FeatureCache
from skewline.learn.oblivious_trees import ServingPredictor, get_network
from skewline.messages.layout import Layout
from skewline.messages.models import ModelRecord
from skewline.messages.state import Case, SampledEvent
from skewline.model.sampled_ids import pack_id_hashes
from skewline.model.serving_model import Model
from skewline.settings.learning import LearningSettings
from skewline.trainer.training.applicable_labels import (
    drop_unrelated_imports,
    select_applicable_cases,
)
from skewline.trainer.training.candidate_model import CandidateModel
from skewline.trainer.training.fit_matrices import FitMatrices, build_fit_matrices
from skewline.trainer.training.fit_statistics import count_labels_by_origin
from skewline.trainer.training.label_bursts import find_label_bursts
from skewline.trainer.training.label_selection import select_labels
from skewline.trainer.training.layout_selection import select_layout
from skewline.trainer.training.learners import fit_learner, get_margin_scale
from skewline.trainer.training.plain_events import unwrap_records
from skewline.trainer.training.promotion import (
    MAX_FLAG_RATE,
    PromotionDecision,
    compute_burst_flag_rate,
    evaluate_promotion,
)
from skewline.trainer.training.record_fields import build_record_fields
from skewline.trainer.training.staleness import (
    get_model_settings,
    is_hidden_layer_stale,
)
from skewline.trainer.training.threshold import blend_prequential_margins, select_f1_threshold
from skewline.trainer.training.training_set import build_training_set

_LEARNER_SEED_LIMIT = 2**31


@dataclass(frozen=True)
class FitResult:
    record: ModelRecord
    quarantined_label_count: int = 0
    fraud_fractions: dict[str, float] = field(default_factory=dict)
    """The fraction of fraud labels "before" and "after" rebalancing."""
    inapplicable_label_count: int = 0
    is_layout_replaced: bool = False


@dataclass(frozen=True)
class FitJob:
    settings: LearningSettings
    version: int
    created_at: float
    uniform_sample: Sequence[SampledEvent]
    sampled_count: int
    labelled_cases: Sequence[Case]
    label_sequence: int
    current_model: Model | None = None
    must_replace: bool = False
    """True if `current_model` can hold erased data."""
    waiting_label_count: int = 0
    omitted_label_count: int = 0
    """Stored labels that are too old to be in `labelled_cases`."""
    omitted_fraud_count: int = 0
    labels_topic_id: str | None = None
    next_label_offset: int = 0
    has_layout_changed: bool = False
    """True if the events have ever changed shape, so that some labels may not apply."""
    must_replace_layout: bool = False
    """True if `current_model` predates that change. It is then not reused."""
    feature_cache: FeatureCache = field(default_factory=FeatureCache)
    """Shared with earlier jobs, which have finished."""

    def run(self) -> FitResult:
        unwrapper = EventUnwrapper(self.settings.list_field_names())
        return replace(
            self,
            uniform_sample=unwrap_records(self.uniform_sample, unwrapper),
            labelled_cases=unwrap_records(self.labelled_cases, unwrapper),
        )._fit_applicable_labels()

    def _fit_applicable_labels(self) -> FitResult:
        if not self.has_layout_changed:
            cases = drop_unrelated_imports(
                self.labelled_cases, self.uniform_sample, self.settings.id
            )
            return replace(
                replace(self, labelled_cases=cases)._fit_or_use_outlier_score(),
                inapplicable_label_count=len(self.labelled_cases) - len(cases),
            )
        job = self
        if self.must_replace_layout:
            job = replace(self, current_model=None)
        model = job._compatible_model
        layout = model.record.layout if model else replace(job, labelled_cases=())._layout
        cases = select_applicable_cases(self.labelled_cases, layout)
        return replace(
            replace(job, labelled_cases=cases)._fit_or_use_outlier_score(),
            inapplicable_label_count=len(self.labelled_cases) - len(cases),
            is_layout_replaced=self.must_replace_layout,
        )

    def _fit_or_use_outlier_score(self) -> FitResult:
        result = self._fit_with_burst_quarantine()
        if result.record.promoted or (self.current_model and not self.must_replace):
            return result
        # A model is required: without one there are no queries, and so no better labels.
        return self._build_outlier_result(
            f"an outlier score, since with the labels {result.record.verdict}"
        )

    def _build_outlier_result(self, reason: str) -> FitResult:
        decision = PromotionDecision(True, reason)
        return FitResult(self._build_record(decision, kind="outlier", stage="exploring", arrays={}))

    def _fit_with_burst_quarantine(self) -> FitResult:
        bursts = find_label_bursts(self.labelled_cases)
        if (bursts.is_in_burst == bursts.is_flipped).all():
            return self._fit(bursts.is_flipped, limit_flag_rate=False)
        # A one-directional burst may be a new fraud pattern, so first fit with its labels included.
        result = self._fit(bursts.is_flipped, limit_flag_rate=True)
        if result.record.promoted:
            return result
        return self._fit(bursts.is_in_burst, limit_flag_rate=False)

    @cached_property
    def _compatible_model(self) -> Model | None:
        """`current_model`, or None if it was fitted with different model settings."""
        model = self.current_model
        is_compatible = model and model.record.settings == get_model_settings(self.settings)
        return model if is_compatible else None

    @cached_property
    def _layout(self) -> Layout:
        return select_layout(
            self.settings,
            self.uniform_sample,
            self.sampled_count,
            self.labelled_cases,
            current_record=self.current_model.record if self.current_model else None,
            is_reusable=self._compatible_model is not None and not self.must_replace,
        )

    @cached_property
    def _decoder(self) -> Decoder:
        model = self._compatible_model
        is_reused = model and model.decoder.has_same_inputs(self._layout)
        return model.decoder if model and is_reused else Decoder(self._layout)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, self.version])

    @cached_property
    def _is_unlabelled(self) -> NDArray[np.bool_]:
        """One element per event of `uniform_sample`. A quarantined label counts as a label."""
        labelled_ids = {case.id for case in self.labelled_cases}
        return np.array([event.id not in labelled_ids for event in self.uniform_sample], bool)

    def _fit(self, is_quarantined: NDArray[np.bool_], *, limit_flag_rate: bool) -> FitResult:
        layout = self._layout
        cases = select_labels(self.labelled_cases, is_quarantined, layout.width)
        if not layout.width or not self._has_both_classes(cases):
            return self._build_outlier_result("an outlier score until both classes are known")
        matrices = self._build_matrices(cases)
        candidate = self._fit_candidate(matrices)
        threshold = _select_threshold(candidate, cases, matrices, get_margin_scale(self.settings))
        max_flag_rate = MAX_FLAG_RATE
        if (
            limit_flag_rate
            and (model := self._compatible_model)
            and model.record.threshold is not None
        ):
            features = model.decoder.decode_features([item.event for item in self.uniform_sample])
            margins = model.predict_margins(features)
            max_flag_rate = compute_burst_flag_rate(margins, model.record.threshold)
        decision = evaluate_promotion(
            candidate.learner.held_out_margins, candidate.sample_margins, threshold, max_flag_rate
        )
        record = self._build_record(
            decision, **build_record_fields(candidate, threshold, matrices, layout)
        )
        return FitResult(record, int(is_quarantined.sum()), candidate.training_set.fraud_fractions)

    def _has_both_classes(self, cases: Sequence[Case]) -> bool:
        """Unlabelled sampled events count as genuine, because they become pseudo-negatives."""
        has_genuine = self._is_unlabelled.any() or not all(case.label for case in cases)
        return bool(has_genuine) and any(case.label for case in cases)

    def _build_matrices(self, cases: Sequence[Case]) -> FitMatrices:
        return build_fit_matrices(
            cases,
            self.uniform_sample,
            self._decoder,
            self._rng,
            current_model=self.current_model,
            settings=self.settings,
            feature_cache=self.feature_cache,
        )

    def _fit_candidate(self, matrices: FitMatrices) -> CandidateModel:
        seed = int(self._rng.integers(_LEARNER_SEED_LIMIT))
        balance = "none" if self.settings.model == "isvm" else self.settings.balance
        training_set = build_training_set(matrices, self._is_unlabelled, balance, seed)
        reusable_predictor, hidden_layer_label_count = self._select_hidden_layer()
        learner = fit_learner(self.settings, training_set, reusable_predictor, seed)
        sample_margins = learner.predictor.margin(matrices.sample_features)
        return CandidateModel(learner, training_set, sample_margins, hidden_layer_label_count)

    def _select_hidden_layer(self) -> tuple[ServingPredictor | None, int]:
        """Return the predictor to reuse, if any, and the label count at its layer's generation."""
        model, label_count = self._compatible_model, len(self.labelled_cases)
        if (
            model
            and model.record.layout is self._layout
            and get_network(model.predictor)
            and not is_hidden_layer_stale(model.record.hidden_layer_label_count, label_count)
        ):
            return model.predictor, model.record.hidden_layer_label_count
        return None, label_count

    def _build_record(self, decision: PromotionDecision, **model_fields: Any) -> ModelRecord:
        fraud_count = self.omitted_fraud_count + sum(bool(c.label) for c in self.labelled_cases)
        model = self.current_model
        has_same_sample = model and model.record.layout.sampled_count == self._layout.sampled_count
        inherited_record = (
            model.record if model and has_same_sample and not self.must_replace else None
        )
        sampled_ids = (sampled_event.id for sampled_event in self.uniform_sample)
        return ModelRecord(
            version=self.version,
            created_at=self.created_at,
            promoted=decision.is_promoted,
            verdict=decision.reason,
            fraud_count=fraud_count,
            genuine_count=self.omitted_label_count + len(self.labelled_cases) - fraud_count,
            label_counts=count_labels_by_origin(self.labelled_cases),
            waiting_label_count=self.waiting_label_count,
            label_sequence=self.label_sequence,
            labels_topic_id=self.labels_topic_id,
            next_label_offset=self.next_label_offset,
            settings=get_model_settings(self.settings),
            layout=self._layout,
            sampled_id_hashes=pack_id_hashes(sampled_ids, inherited_record),
            **model_fields,
        )


def _select_threshold(
    candidate: CandidateModel, cases: Sequence[Case], matrices: FitMatrices, margin_scale: float
) -> float:
    if not candidate.is_trained:
        return np.inf
    mask = ~matrices.is_outcome_selected
    margins = blend_prequential_margins(cases, np.nan_to_num(candidate.learner.held_out_margins))
    log_odds, sample_log_odds = margin_scale * margins, margin_scale * candidate.sample_margins
    threshold = select_f1_threshold(
        matrices.y[mask], log_odds[mask], sample_log_odds, log_odds[~mask & (matrices.y == 1)]
    )
    return threshold / margin_scale
