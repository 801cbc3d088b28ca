"""The rows of one fit: rebalanced labels, plus unlabelled sampled events as pseudo-negatives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skewline.features.decoder import Matrix
from skewline.learn.predictors import FloatArray, IntArray
from skewline.learn.samplers import SAMPLERS, resample_with_margins
from skewline.trainer.training.fit_matrices import FitMatrices

FOLD_COUNT = 5
_MIN_TRAINED_FRAUD_COUNT = 5
_TARGET_CLASS_RATIO = 0.5
"""Frauds per genuine label after rebalancing. Labels at or above this ratio are not rebalanced."""
_PSEUDO_NEGATIVE_WEIGHT = 0.08
_MAX_PSEUDO_NEGATIVE_WEIGHT = 2.0
_MAX_REPORTED_WEIGHT_RATIO = 0.2
"""The total weight of reported frauds, relative to that of the genuine rows.

They come from the whole stream, of which the genuine rows are a small sample, and many resemble
genuine events. At full weight they would make fraud the prediction for an ordinary event.
"""


@dataclass(frozen=True)
class TrainingSet:
    features: Matrix
    y: IntArray
    weights: FloatArray
    source_indices: IntArray
    """Each row's source label. Indices from `len(label_features)` up denote sampled events."""
    is_original: NDArray[np.bool_]
    """False for the rows that oversampling added."""
    label_features: Matrix
    """The features of every label, including those that undersampling dropped."""
    label_classes: IntArray

    @property
    def has_enough_frauds(self) -> bool:
        """Whether a model of these rows gets trees and flags events."""
        return bool(self.label_classes.sum() >= _MIN_TRAINED_FRAUD_COUNT)

    @property
    def fold_indices(self) -> IntArray:
        """A synthetic row shares its source row's fold, or it would leak that row's label."""
        return self.source_indices % FOLD_COUNT

    @property
    def fraud_fractions(self) -> dict[str, float]:
        """The fraction of fraud labels before rebalancing, and their weighted fraction after it."""
        is_labelled = self.source_indices < len(self.label_features)
        weighted_fraction = np.average(self.y[is_labelled], weights=self.weights[is_labelled])
        return {"before": float(self.label_classes.mean()), "after": float(weighted_fraction)}


def build_training_set(
    matrices: FitMatrices, is_unlabelled: NDArray[np.bool_], balance: str, seed: int
) -> TrainingSet:
    """`is_unlabelled` marks the sampled events that may become pseudo-negatives."""
    label_features, y = matrices.label_features, matrices.y
    negative_features = matrices.sample_features[is_unlabelled]
    negative_count = len(negative_features)
    is_reported_fraud = matrices.is_outcome_selected & (y == 1)
    reported_indices, other_indices = map(np.flatnonzero, (is_reported_fraud, ~is_reported_fraud))
    features, source_indices, weights = _rebalance_labels(matrices, other_indices, balance, seed)
    reported_weight, negative_weight = _balance_reported_weights(
        len(reported_indices), negative_count, int((y == 0).sum())
    )
    is_original = np.arange(len(features)) < len(other_indices)
    return TrainingSet(
        features=np.vstack([features, label_features[reported_indices], negative_features]),
        y=np.concatenate([y[source_indices], y[reported_indices], np.zeros(negative_count, int)]),
        weights=np.concatenate(
            [
                weights,
                np.full(len(reported_indices), reported_weight),
                np.full(negative_count, negative_weight),
            ]
        ),
        source_indices=np.concatenate(
            [source_indices, reported_indices, len(y) + np.arange(negative_count)]
        ),
        is_original=np.append(is_original, np.ones(len(reported_indices) + negative_count, bool)),
        label_features=label_features,
        label_classes=y,
    )


def _rebalance_labels(
    matrices: FitMatrices, indices: IntArray, balance: str, seed: int
) -> tuple[Matrix, IntArray, FloatArray]:
    """Return the features, source indices and weights of the labels at `indices`, rebalanced."""
    features, y = matrices.label_features[indices], matrices.y[indices]
    genuine_count, fraud_count = np.bincount(y, minlength=2)
    target_fraud_count = _TARGET_CLASS_RATIO * genuine_count
    is_imbalanced = 0 < fraud_count < target_fraud_count
    if is_imbalanced and balance == "weights":
        return features, indices, np.where(y, target_fraud_count / fraud_count, 1)
    if is_imbalanced and balance in SAMPLERS:
        sampler = SAMPLERS[balance](ratio=_TARGET_CLASS_RATIO, random_state=seed)
        margins = matrices.current_label_margins[indices]
        features, _ = resample_with_margins(sampler, features, y, margins)
        indices = indices[sampler.sample_indices_]
    return features, indices, np.ones(len(indices))


def _balance_reported_weights(
    reported_count: int, negative_count: int, genuine_count: int
) -> tuple[float, float]:
    """Return the weight of a reported fraud and that of a pseudo-negative.

    The pseudo-negatives gain weight first: at a lower weight, the few reported frauds of one
    breached shop could not overcome the L2 penalty.
    """
    required_weight = reported_count / _MAX_REPORTED_WEIGHT_RATIO
    negative_weight = (required_weight - genuine_count) / max(1, negative_count)
    negative_weight = min(
        max(negative_weight, _PSEUDO_NEGATIVE_WEIGHT), _MAX_PSEUDO_NEGATIVE_WEIGHT
    )
    genuine_weight = genuine_count + negative_count * negative_weight
    is_limited = 0 < genuine_weight < required_weight
    return genuine_weight / required_weight if is_limited else 1.0, negative_weight
