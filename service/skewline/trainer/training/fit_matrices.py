"""The labels and the uniform sample of one fit as arrays, with the current model's margins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from skewline.aggregates.time_aggregates import add_time_aggregates
from skewline.events.parsing import parse_event
from skewline.features.aggregate_columns import NOT_COMPUTED, TIME_NAMES
from skewline.features.aggregate_encoder import read_stored_values
from skewline.features.decoder import Decoder, Matrix
from skewline.features.feature_cache import FeatureCache
from skewline.learn.predictors import FloatArray, IntArray
from skewline.messages.layout import Layout
from skewline.messages.state import Case, SampledEvent, list_events
from skewline.messages.stored_event import StoredEvent
from skewline.model.serving_model import Model
from skewline.names import Path
from skewline.settings.aggregates import EntitySettings
from skewline.trainer.training.time_coverage import find_incomparable_times

_DEFAULT_MARGIN = -10.0
"""Without a current predictor, every row is treated as a confident genuine prediction."""


@dataclass(frozen=True)
class FitMatrices:
    features: Matrix
    """A row for each label, followed by one for each sampled event."""
    current_label_margins: FloatArray
    """The current model's margins, which the samplers use."""
    y: IntArray
    is_outcome_selected: NDArray[np.bool_]
    """True for chargebacks and the like. They are unfit to calibrate the threshold."""

    @property
    def label_features(self) -> Matrix:
        return self.features[: len(self.y)]

    @property
    def sample_features(self) -> Matrix:
        return self.features[len(self.y) :]


def build_fit_matrices(
    cases: Sequence[Case],
    uniform_sample: Sequence[SampledEvent],
    decoder: Decoder,
    rng: np.random.Generator,
    *,
    current_model: Model | None,
    settings: EntitySettings | None = None,
    feature_cache: FeatureCache | None = None,
) -> FitMatrices:
    events = list_events(cases)
    events += [sampled_event.event for sampled_event in uniform_sample]
    if settings and decoder.layout.aggregates:
        events = add_time_aggregates(events, settings)
    features = (feature_cache or FeatureCache()).decode_features(decoder, events).copy()
    current_margins: FloatArray = np.full(len(cases), _DEFAULT_MARGIN)
    if current_model and current_model.predictor:
        current_margins = current_model.predict_margins(
            features[: len(cases)]
            if current_model.decoder is decoder
            else current_model.decoder.decode_features(events[: len(cases)])
        )
    _impute_unread_fields(features, decoder, cases, rng)
    if any(field.added_late for field in decoder.layout.features):
        missing_masks = decoder.find_missing_masks(events)
        _impute_late_fields(features, decoder.layout, missing_masks, rng)
    _impute_aggregates(features, decoder.layout, events, cases, rng)
    return FitMatrices(
        features=features,
        current_label_margins=current_margins,
        y=np.array([bool(case.label) for case in cases], int),
        is_outcome_selected=_find_outcome_selected_labels(cases),
    )


def _find_outcome_selected_labels(cases: Sequence[Case]) -> NDArray[np.bool_]:
    """Non-final labels without a query can also be a team's reviews, which have both classes."""
    is_mostly_fraud = _is_mostly_fraud(c for c in cases if c.is_reported and not c.final)
    is_fraud_import = _is_mostly_fraud(c for c in cases if c.is_imported and not c.final)
    has_other_frauds = any(case.label and not case.is_reported for case in cases)
    return np.array(
        [
            (case.final or is_mostly_fraud or (has_other_frauds and case.label))
            if case.is_reported
            else case.is_imported and is_fraud_import
            for case in cases
        ],
        bool,
    )


def _is_mostly_fraud(cases: Iterable[Case]) -> bool:
    return sum(1 if case.label else -1 for case in cases) > 0


def _impute_unread_fields(
    features: Matrix, decoder: Decoder, cases: Sequence[Case], rng: np.random.Generator
) -> None:
    """Copy the fields that an archive event has no key for from one sampled row each."""
    rows = np.flatnonzero([case.origin == "archive" for case in cases])
    if not len(rows) or len(features) == len(cases):
        return
    events = list_events(cases[row] for row in rows.tolist())
    donor_rows = rng.integers(len(cases), len(features), len(rows))
    missing_masks = decoder.find_missing_masks(events)
    parse_row = cache(lambda index: parse_event(events[index].json))
    for field, column_slice in decoder.layout.iter_column_slices():
        missing_indices = np.flatnonzero(missing_masks.get(field.path, False)).tolist()
        indices = [i for i in missing_indices if not _has_path(parse_row(i), field.path)]
        features[rows[indices], column_slice] = features[donor_rows[indices], column_slice]


def _has_path(node: object, path: Path) -> bool:
    return not path or (
        type(node) is dict and path[0] in node and _has_path(node[path[0]], path[1:])
    )


def _impute_late_fields(
    features: Matrix,
    layout: Layout,
    missing_masks: dict[Path, NDArray[np.bool_]],
    rng: np.random.Generator,
) -> None:
    """Fill each `added_late` field in place from random donor rows, so row age is not a feature."""
    for field, column_slice in layout.iter_column_slices():
        is_missing = missing_masks.get(field.path)
        if field.added_late and is_missing is not None and not is_missing.all():
            donor_indices = rng.choice(np.flatnonzero(~is_missing), is_missing.sum())
            features[is_missing, column_slice] = features[donor_indices, column_slice]


def _impute_aggregates(
    features: Matrix,
    layout: Layout,
    events: Sequence[StoredEvent],
    cases: Sequence[Case],
    rng: np.random.Generator,
) -> None:
    """Copy uncomputed aggregates from sampled rows, so that their absence predicts nothing."""
    names = tuple(field.name for field in layout.aggregates)
    if not names:
        return
    values, label_count = read_stored_values(events, names), len(cases)
    is_absent = values == NOT_COMPUTED
    if set(TIME_NAMES) <= set(names):
        time_rows = list(map(names.index, TIME_NAMES))
        is_absent[time_rows, :label_count] |= find_incomparable_times(values[time_rows], cases)
    if not is_absent.any():
        return
    # One draw for each row keeps its imputed aggregates consistent with one another.
    draws = rng.random(len(events))
    column_slices = list(layout.iter_column_slices())[len(layout.features) :]
    for (_, column_slice), absent_mask in zip(column_slices, is_absent, strict=True):
        if len(donor_rows := label_count + np.flatnonzero(~absent_mask[label_count:])):
            selected_rows = donor_rows[(draws[absent_mask] * len(donor_rows)).astype(int)]
            features[absent_mask, column_slice] = features[selected_rows, column_slice]
