"""Ranking and classification metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.learn.predictors import FloatArray


class PrecisionRecallCurve:
    """An exact precision-recall curve. Negatives are added in chunks; memory is O(positives)."""

    def __init__(self, positive_scores: FloatArray) -> None:
        self.thresholds, self._positive_counts = np.unique(positive_scores, return_counts=True)
        self._negative_counts = np.zeros(len(self.thresholds) + 1, int)

    def add_negatives(self, scores: FloatArray) -> None:
        bin_indices = self.thresholds.searchsorted(scores, side="right")
        self._negative_counts += np.bincount(bin_indices, minlength=len(self._negative_counts))

    def compute_curve(self) -> tuple[FloatArray, FloatArray]:
        """Return precision and recall at each of `thresholds`, in descending order of threshold."""
        true_positives, false_positives = (
            self._positive_counts[::-1].cumsum(),
            self._negative_counts[:0:-1].cumsum(),
        )
        return true_positives / (true_positives + false_positives), true_positives / max(
            1, int(self._positive_counts.sum())
        )

    def compute_average_precision(self) -> float:
        precision, recall = self.compute_curve()
        return float(precision @ np.diff(recall, prepend=0))


def compute_average_precision(y: NDArray[Any], scores: FloatArray) -> float:
    """
    >>> round(compute_average_precision(np.array([1, 0, 1]), np.array([0.9, 0.8, 0.7])), 3)
    0.833
    """
    curve = PrecisionRecallCurve(scores[y == 1])
    curve.add_negatives(scores[y == 0])
    return curve.compute_average_precision()


@dataclass(frozen=True)
class ClassificationMetrics:
    accuracy: float
    recall: float
    specificity: float
    gmean: float

    @classmethod
    def from_margins(cls, y: NDArray[Any], margins: FloatArray) -> ClassificationMetrics:
        is_correct = (margins > 0) == (y == 1)
        recall, specificity = float(is_correct[y == 1].mean()), float(is_correct[y == 0].mean())
        return cls(float(is_correct.mean()), recall, specificity, (recall * specificity) ** 0.5)
