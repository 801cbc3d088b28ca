"""Feature importances from extremely randomised trees."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from skewline.learn.predictors import FloatArray, IntArray

_MAX_ROW_COUNT = 3000
_TREE_COUNT = 30


def sample_weighted_rows(weight: FloatArray, max_count: int, rng: np.random.Generator) -> IntArray:
    """Sample up to `max_count` row indices without replacement, in proportion to `weight`."""
    return np.argsort(rng.exponential(size=len(weight)) / weight)[:max_count]


def compute_feature_importances(
    x: FloatArray, y: IntArray, weight: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return a strictly positive importance for each column of `x`. They sum to 1."""
    uniform_importances = np.full(x.shape[1], 1 / x.shape[1])
    if min(np.bincount(y, minlength=2)) < 3:
        return uniform_importances
    balanced_weight = weight / np.bincount(y, weight)[y]
    row_indices = sample_weighted_rows(balanced_weight, _MAX_ROW_COUNT, rng)
    forest = ExtraTreesClassifier(_TREE_COUNT, random_state=int(rng.integers(2**31)))
    importances = forest.fit(
        x[row_indices], y[row_indices], balanced_weight[row_indices] * len(row_indices)
    ).feature_importances_
    importances = importances + 1e-6 * uniform_importances
    return importances / importances.sum()
