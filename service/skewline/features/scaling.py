"""Estimates a number field's scaling parameters from a sample of its values."""

import numpy as np
from numpy.typing import NDArray

from skewline.features.values import MAX_NUMBER_MAGNITUDE

_LIGHT_TAIL_RATIO = 3.0
_MAX_KNEE = 4.0


def fit_scaling(numbers: NDArray[np.float64]) -> dict[str, float]:
    """Return the `Field` attributes `centre`, `spread`, `knee` and `median_magnitude`."""
    low_quantile, centre, high_quantile = _get_lower_quantiles(np.sort(numbers), 0.1, 0.5, 0.9)
    deviations = np.sort(np.abs(numbers - centre))
    nonzero_deviations = deviations[deviations > 0]
    # For a normal distribution, the interdecile range / 2.56 is the standard deviation. Binary
    # and sparse fields have no such range, and use their median non-zero deviation.
    spread: float
    if high_quantile > low_quantile and nonzero_deviations[-1] > nonzero_deviations[0]:
        spread = (high_quantile - low_quantile) / 2.56
    else:
        spread = (
            _get_median(nonzero_deviations) / 2
            if len(nonzero_deviations)
            else max(abs(centre), 1) / 2
        )
    spread = max(float(spread), 1 / MAX_NUMBER_MAGNITUDE)
    # Compress heavy tails only: compressing a light tail would hide how rare an outlier is.
    tail_ratio = _get_lower_quantiles(deviations, 0.99)[0] / spread
    # If most values are equal, `spread` is small and inflates `tail_ratio`.
    tail_ratio = max(
        tail_ratio / 10 if 2 * len(nonzero_deviations) < len(numbers) else tail_ratio,
        _LIGHT_TAIL_RATIO,
    )
    magnitudes = np.sort(np.abs(numbers[numbers != 0]))
    return {
        "centre": float(centre),
        "spread": spread,
        "knee": max(1.0, float(_MAX_KNEE * (_LIGHT_TAIL_RATIO / tail_ratio) ** 2)),
        "median_magnitude": _get_median(magnitudes) if len(magnitudes) else 0.0,
    }


# np.quantile and np.median cost ten times a sort of a sample, and a layout can have 1,200 fields.
def _get_lower_quantiles(sorted_values: NDArray[np.float64], *quantiles: float) -> list[float]:
    return [float(sorted_values[int((len(sorted_values) - 1) * q)]) for q in quantiles]


def _get_median(sorted_values: NDArray[np.float64]) -> float:
    count = len(sorted_values)
    return float(sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
