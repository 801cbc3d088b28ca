"""A buffer for the metric updates of one step."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skewline.metrics.registry import Metric


@dataclass
class MetricsBuffer:
    """Metric updates in a StepOutput. They are exported only after the output is committed."""

    counters: Counter[tuple[Metric, str]] = field(default_factory=Counter)
    gauges: dict[Metric, dict[str, float]] = field(default_factory=dict)
    histograms: dict[Metric, NDArray[np.float64]] = field(default_factory=dict)
    """Cumulative bucket counts, then the count and the sum."""

    def increment_counter(self, metric: Metric, amount: float = 1, label: str = "") -> None:
        self.counters[metric, label] += amount  # type: ignore[assignment]

    def set_gauge(self, metric: Metric, value: float | dict[str, float]) -> None:
        self.gauges[metric] = value if isinstance(value, dict) else {"": value}

    def observe_histogram(self, metric: Metric, values: ArrayLike, weight: int = 1) -> None:
        sorted_values = np.sort(values, axis=None)
        cumulative_counts = sorted_values.searchsorted(metric.buckets, side="right")
        self._add_histogram_values(
            metric, np.append(cumulative_counts, [len(sorted_values), sorted_values.sum()]) * weight
        )

    def merge(self, other: MetricsBuffer) -> None:
        self.counters.update(other.counters)
        self.gauges.update(other.gauges)
        for metric, histogram_values in other.histograms.items():
            self._add_histogram_values(metric, histogram_values)

    def _add_histogram_values(self, metric: Metric, histogram_values: NDArray[np.float64]) -> None:
        self.histograms[metric] = self.histograms.get(metric, 0) + histogram_values
