"""Split gains that locate the false negatives of the current fit."""

import numpy as np

from skewline.learn.predictors import FloatArray, IntArray

_QUANTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)


def compute_weighted_errors(
    y: IntArray, weight: FloatArray, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's weighted contribution to the false negatives and the false positives."""
    return (weight * y * (1 - probabilities)).astype(np.float32), (
        weight * (1 - y) * probabilities
    ).astype(np.float32)


def compute_log_likelihood_ratio(
    false_negatives: FloatArray, false_positives: FloatArray
) -> FloatArray:
    """Return the one-sided Poisson log-likelihood ratio of `false_negatives > false_positives`."""
    false_negatives, false_positives = false_negatives + 0.5, false_positives + 0.5
    return np.where(
        false_negatives > false_positives,
        false_negatives * np.log(false_negatives / false_positives)
        - (false_negatives - false_positives),
        0,
    )


class ColumnSplitScorer:
    def __init__(self, x: FloatArray) -> None:
        # Several times faster than np.quantile.
        sorted_columns = np.sort(x[:: 1 + len(x) // 1000].T.copy())
        ranks = (np.array(_QUANTILES) * (sorted_columns.shape[1] - 1)).astype(int)
        self._x, self._thresholds = x, sorted_columns.T[ranks]

    def compute_max_gains(
        self, false_negatives: FloatArray, false_positives: FloatArray
    ) -> FloatArray:
        """Return each column's maximum log-likelihood ratio over both sides of every threshold."""
        errors = np.vstack([false_negatives, false_positives])
        total_errors = errors.sum(axis=1, keepdims=True)
        max_gains = np.zeros(self._x.shape[1])
        for index, threshold in enumerate(self._thresholds):
            # Use >= for low quantiles and > for high ones, to split off rare values at either end.
            is_above = (
                self._x >= threshold if index < len(self._thresholds) // 2 else self._x > threshold
            )
            errors_above = errors @ is_above.astype(np.float32)
            max_gains = np.maximum.reduce(
                [
                    max_gains,
                    compute_log_likelihood_ratio(*errors_above),
                    compute_log_likelihood_ratio(*(total_errors - errors_above).clip(0)),
                ]
            )
        return max_gains
