"""Formats the event rates of several rounds, and their ratios to baselines."""

import numpy as np

from benchmarks import document


def format_ratio(ratio: float, baseline: str, target: float | None) -> str:
    if target is None:
        return f"{ratio:.2f}× {baseline}"
    return f"{ratio:.2f}× {baseline} (target {target}{'' if ratio >= target else ', **missed**'})"


def _format_rate(rate: float) -> str:
    return f"{round(rate, -3 if rate >= 10_000 else -2):,.0f}"


def publish_rate_table(
    file_name: str, marker: str, rates: dict[str, list[float]], comparisons: dict, *, write: bool
) -> None:
    """`comparisons` maps each name in `rates` to its (baseline, target ratio) pairs."""
    medians = {name: float(np.median(samples)) for name, samples in rates.items()}
    table = [
        [
            name,
            _format_rate(medians[name]),
            f"{_format_rate(min(samples))} to {_format_rate(max(samples))}",
            "; ".join(
                format_ratio(medians[name] / medians[baseline], baseline, target)
                for baseline, target in comparisons[name]
            ),
        ]
        for name, samples in rates.items()
    ]
    header = ["", "events a second", "range", "ratio"]
    document.publish_table(file_name, marker, header, table, write=write)
