"""The type of a metric, and the list of all defined metrics."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    role: Literal["scorer", "trainer", "both"]
    description: str
    label_name: str = ""
    label_values: tuple[str, ...] = ()
    """The label values, if known in advance. A counter is initialized to 0 for each."""
    buckets: tuple[float, ...] = ()


METRIC_DEFINITIONS: list[Metric] = []


def define_metric(
    name: str,
    role: Literal["scorer", "trainer", "both"],
    description: str,
    label_spec: str = "",
    buckets: tuple[float, ...] = (),
) -> Metric:
    """`label_spec` is the label name followed by its known values, separated by spaces."""
    label_name, *label_values = label_spec.split() or [""]
    kind: Literal["counter", "gauge", "histogram"] = (
        "histogram" if buckets else "counter" if name.endswith("_total") else "gauge"
    )
    metric = Metric(
        f"skewline_{name}", kind, role, description, label_name, tuple(label_values), buckets
    )
    METRIC_DEFINITIONS.append(metric)
    return metric
