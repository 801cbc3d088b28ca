"""Hidden units. A layer has a column of weights and a bias for each unit."""

import numpy as np

from skewline.learn.conjunctions import ConjunctionSearch
from skewline.learn.feature_importance import compute_feature_importances
from skewline.learn.predictors import FloatArray, IntArray
from skewline.learn.split_gain import ColumnSplitScorer, compute_weighted_errors

_MAX_FEATURES_PER_UNIT = 5
_CONJUNCTION_FRACTION = 0.2
_MIN_DIRECT_LINK_RELEVANCE = 0.003
_BASE_DIRECT_LINK_COUNT, _DIRECT_LINKS_PER_MINORITY_ROW = 128, 2
"""A few rows cannot support more links than this, and a fit is cubic in their number."""


def sample_uniform_units(
    feature_count: int, unit_count: int, rng: np.random.Generator
) -> FloatArray:
    return rng.uniform(-1, 1, (feature_count + 1, unit_count))


def sample_separating_units(
    x: FloatArray,
    y: IntArray,
    weight: FloatArray,
    feature_weights: FloatArray,
    unit_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Sample sparse units whose hyperplanes each separate a positive from a negative row."""
    positive_rows, negative_rows = (
        x[rng.choice(len(x), unit_count, p=row_weights / row_weights.sum())].astype(np.float64)
        for row_weights in (weight * y, weight * (1 - y))
    )
    differences = positive_rows - negative_rows
    # The smallest keys are a weighted sample, without replacement, of the features that differ.
    sort_keys = np.where(
        differences != 0, rng.exponential(size=differences.shape) / feature_weights, np.inf
    )
    cutoff_ranks = rng.integers(min(_MAX_FEATURES_PER_UNIT, x.shape[1]), size=(unit_count, 1))
    weights = differences * (
        sort_keys <= np.take_along_axis(np.sort(sort_keys), cutoff_ranks, axis=1)
    )
    norms = np.linalg.norm(weights, axis=1, keepdims=True)
    weights *= rng.choice([-1, 1], (unit_count, 1)) / np.where(norms > 0, norms, 1)
    crossing_points = negative_rows + rng.random((unit_count, 1)) * differences
    return np.vstack([weights.T, -(crossing_points * weights).sum(axis=1)])


class HiddenUnitGenerator:
    """Samples hidden units from the data in rounds and tracks each feature's relevance."""

    def __init__(
        self, x: FloatArray, y: IntArray, weight: FloatArray, rng: np.random.Generator
    ) -> None:
        self._features, self._y, self._weight, self._rng = x, y, weight, rng
        self._split_scorer, self._conjunction_search = ColumnSplitScorer(x), ConjunctionSearch(x, y)
        importances = compute_feature_importances(x, y, weight, rng)
        self._relevance = (importances / importances.max()) ** 2
        self._split_gains = np.zeros(x.shape[1])
        self._is_first_round = True

    @property
    def gain(self) -> FloatArray:
        gain = np.sqrt(self._relevance) * (self._relevance > _MIN_DIRECT_LINK_RELEVANCE)
        minority_count = np.bincount(self._y).min()
        link_count = _BASE_DIRECT_LINK_COUNT + _DIRECT_LINKS_PER_MINORITY_ROW * minority_count
        gain[np.lexsort((self._split_gains, gain))[:-link_count]] = 0
        return gain

    def generate_units(self, probabilities: FloatArray, unit_count: int) -> FloatArray:
        """Return a layer of `unit_count` new units.

        `probabilities` is each row's positive-class probability under the current network.
        """
        x, y, feature_count = self._features, self._y, self._features.shape[1]
        false_negatives, false_positives = compute_weighted_errors(y, self._weight, probabilities)
        split_gains = self._split_scorer.compute_max_gains(false_negatives, false_positives)
        self._split_gains = np.maximum(self._split_gains, split_gains)
        # After the first round, normalise by at least the maximum gain expected from noise.
        noise_floor = 1e-9 if self._is_first_round else 1 + 1.5 * np.log(feature_count)
        self._relevance = np.maximum(
            self._relevance, (split_gains / max(split_gains.max(), noise_floor)) ** 1.5
        )
        weight = (
            self._weight
            if self._is_first_round
            else self._weight * (0.2 + np.abs(y - probabilities))
        )
        self._is_first_round = False
        conjunction_units = self._conjunction_search.find_units(
            false_negatives, false_positives, int(_CONJUNCTION_FRACTION * unit_count)
        )
        feature_weights = self._relevance + 0.05 / feature_count
        separating_count = unit_count - conjunction_units.shape[1]
        separating_units = sample_separating_units(
            x, y, weight, feature_weights, separating_count, self._rng
        )
        return np.hstack([conjunction_units, separating_units])
