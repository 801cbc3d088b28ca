"""Converts the monitor's metrics to Prometheus metric families."""

from collections.abc import Collection, Iterator

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as MetricFamily
from prometheus_client.registry import Collector

from skewline.metrics import METRIC_DEFINITIONS, Metric, MetricsBuffer
from skewline.runtime.monitor import Monitor

MAX_LABEL_VALUES = 50
"""Limits label cardinality, because the `field` label takes its values from user data."""


class MetricsCollector(Collector):
    def __init__(self, monitor: Monitor, deployment_name: str, roles: Collection[str]) -> None:
        self._monitor, self._deployment_name = monitor, deployment_name
        self._metric_definitions = [
            metric for metric in METRIC_DEFINITIONS if metric.role in {*roles, "both"}
        ]

    def collect(self) -> Iterator[MetricFamily]:
        snapshot = self._monitor.get_metrics()
        for metric in self._metric_definitions:
            family = (
                _build_histogram_family(metric, snapshot)
                if metric.buckets
                else _build_scalar_family(metric, snapshot)
            )
            # The `name` label distinguishes deployments that share a namespace.
            family.samples = [
                sample._replace(labels=sample.labels | {"name": self._deployment_name})
                for sample in family.samples
            ]
            yield family


def _build_histogram_family(metric: Metric, snapshot: MetricsBuffer) -> MetricFamily:
    *cumulative_counts, value_sum = snapshot.histograms.get(
        metric, np.zeros(len(metric.buckets) + 2)
    )
    upper_bounds = [*map(str, map(float, metric.buckets)), "+Inf"]
    return HistogramMetricFamily(
        metric.name,
        metric.description,
        list(zip(upper_bounds, cumulative_counts, strict=True)),
        value_sum,
    )


def _build_scalar_family(metric: Metric, snapshot: MetricsBuffer) -> MetricFamily:
    label_names = [metric.label_name] if metric.label_name else []
    family: CounterMetricFamily | GaugeMetricFamily
    if metric.kind == "counter":
        family = CounterMetricFamily(metric.name, metric.description, labels=label_names)
        values: dict[str, float] = dict.fromkeys(metric.label_values if label_names else [""], 0)
        values |= {
            label_value: count
            for (counter_metric, label_value), count in snapshot.counters.items()
            if counter_metric is metric
        }
    else:
        family = GaugeMetricFamily(metric.name, metric.description, labels=label_names)
        values = snapshot.gauges.get(metric, {})
    for label_value, value in list(values.items())[:MAX_LABEL_VALUES]:
        family.add_metric([label_value] if label_names else [], value)
    return family
