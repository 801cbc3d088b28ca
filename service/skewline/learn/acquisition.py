"""Acquisition functions: rows with higher scores are queried first."""

from functools import cached_property
from typing import Any

import numpy as np

from skewline.learn.predictors import FloatArray, IntArray

# Keeps each block of the distance matrix in the CPU cache.
_POINTS_PER_BLOCK = 64


def compute_classifier_margins(classifier: Any, X: Any) -> FloatArray:
    """Return a binary classifier's `decision_function`, or else its `predict_proba` minus 0.5."""
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(X)
    return classifier.predict_proba(X)[:, 1] - 0.5


def compute_uncertainty(margins: FloatArray) -> FloatArray:
    return -np.abs(margins)


def compute_squared_distances(x: FloatArray, point: FloatArray) -> FloatArray:
    """Return each row's squared distance to `point`, without allocating `x - point`."""
    return np.maximum(np.einsum("ij,ij->i", x, x) - 2 * (x @ point) + point @ point, 0)


def compute_novelty(
    x: FloatArray, baseline_row: FloatArray, reference_rows: FloatArray
) -> FloatArray:
    """Return each row's squared distance to the nearest of `baseline_row` and `reference_rows`."""
    return NearestPointDistances(x, baseline_row, reference_rows).squared_distances


class NearestPointDistances:
    """Incremental `compute_novelty`, evaluated lazily when `squared_distances` is read."""

    def __init__(self, x: FloatArray, baseline_row: FloatArray, reference_rows: FloatArray) -> None:
        self._x = x
        self._pending_points = [reference_rows, baseline_row[None]]
        self._squared_distances: FloatArray = np.full(len(x), np.inf, np.float32)

    def add_reference_row(self, row_index: int) -> None:
        self._pending_points.append(self._x[row_index : row_index + 1])

    @cached_property
    def _squared_norms(self) -> FloatArray:
        return np.einsum("ij,ij->i", self._x, self._x)

    @property
    def squared_distances(self) -> FloatArray:
        if self._pending_points:
            points, self._pending_points = np.concatenate(self._pending_points), []
            for start in range(0, len(points), _POINTS_PER_BLOCK):
                block = points[start : start + _POINTS_PER_BLOCK]
                partial_distances = (-2 * block) @ self._x.T
                partial_distances += np.vecdot(block, block)[:, None]
                distances = np.maximum(partial_distances.min(axis=0) + self._squared_norms, 0)
                self._squared_distances = np.minimum(self._squared_distances, distances)
        return self._squared_distances


def select_landmarks(x: FloatArray, baseline_row: FloatArray, count: int) -> FloatArray:
    """Return up to `count` representative outliers of `x`, by farthest-first traversal."""
    distances, landmark_indices = NearestPointDistances(x, baseline_row, x[:0]), []
    for _ in range(min(count, len(x))):
        landmark_indices.append(int(distances.squared_distances.argmax()))
        distances.add_reference_row(landmark_indices[-1])
    return x[landmark_indices]


def select_top_k(scores: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` highest `scores`, in descending order of score.

    >>> select_top_k(compute_uncertainty(np.array([3.0, -0.1, 0.5, -2.0])), 2).tolist()
    [1, 2]
    """
    indices = (
        np.arange(len(scores)) if count >= len(scores) else np.argpartition(-scores, count)[:count]
    )
    return indices[np.argsort(-scores[indices], stable=True)]
