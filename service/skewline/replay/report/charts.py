"""The report's charts, as SVG data URIs."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from skewline import plots
from skewline.replay.result import ReplayResult, RunSummary
from skewline.replay.workload import Workload
from skewline.settings.values import Budget


def _render_svg_data_uri(draw_panel: Callable[[Any], None]) -> str:
    with plots.create_panels(1, 1, (4.5, 2.4)) as (figure, [panel]):
        draw_panel(panel)
        figure.savefig(
            svg_buffer := io.BytesIO(),
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(["Date", "Creator"]),
        )
    return "data:image/svg+xml;base64," + base64.b64encode(svg_buffer.getvalue()).decode()


def plot_learning_curve(
    runs_by_budget: Mapping[Budget, list[RunSummary]], own_budget: Budget
) -> str:
    def draw_panel(panel: Any) -> None:
        comparison_colors = iter([plots.ORANGE, plots.GREEN])
        for budget, runs in runs_by_budget.items():
            color = plots.BLUE if budget == own_budget else next(comparison_colors)
            _draw_seed_curves(panel, runs, color, str(budget))
        if runs_by_budget:
            curve = runs_by_budget[own_budget][0].curve
            row_counts, _, fraud_rates = np.reshape(curve, (-1, 3)).T
            panel.plot(row_counts, fraud_rates, ":", color=plots.GREY, label="guessing")
            plots.add_legend_below(panel.figure)
        panel.set(xlabel="events seen", ylabel="average precision", ylim=(0, 1.02), xlim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panel.xaxis.set_major_formatter("{x:,.0f}")

    return _render_svg_data_uri(draw_panel)


def _draw_seed_curves(panel: Any, runs: list[RunSummary], color: str, label: str) -> None:
    """Draw the mean over seeds, in a band from the lowest seed to the highest."""
    row_counts = [point.row_count for point in runs[0].curve]
    values = np.array([[point.average_precision for point in run.curve] for run in runs])
    panel.plot(row_counts, values.mean(axis=0), marker=".", color=color, label=label)
    panel.fill_between(
        row_counts, values.min(axis=0), values.max(axis=0), color=color, alpha=0.2, linewidth=0
    )


def plot_workload(workload: Workload) -> str | None:
    """Return None unless the cases are on several days."""
    if len(workload.case_counts_by_day) < 2:
        return None

    def draw_panel(panel: Any) -> None:
        days = np.array(list(map(workload.get_day_index, workload.case_counts_by_day)))
        # One polygon, so that its size depends on the days that have cases, not on their range.
        edges = np.union1d(days, days + 1)
        heights = np.zeros(len(edges) - 1)
        heights[edges.searchsorted(days)] = list(workload.case_counts_by_day.values())
        panel.stairs(heights, edges, fill=True, color=plots.BLUE)
        x_label = "days from the start" + (", without long gaps" if workload.gaps else "")
        panel.set(xlabel=x_label, ylabel="cases", xlim=(0, None))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))

    return _render_svg_data_uri(draw_panel)


def plot_precision_recall(result: ReplayResult) -> str:
    def draw_panel(panel: Any) -> None:
        if (live_quality := result.live_quality) and live_quality.fraud_count:
            precision, recall = live_quality.precision_recall.compute_curve()
            panel.step(
                [0, *recall], [precision[0], *precision], color=plots.BLUE, label="every threshold"
            )
            if live_quality.flagged_count:
                point = (
                    live_quality.true_positive_count / live_quality.fraud_count,
                    live_quality.true_positive_count / live_quality.flagged_count,
                )
                panel.plot(*point, "o", color=plots.RED, label="flagged")
            panel.legend()
        panel.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))

    return _render_svg_data_uri(draw_panel)


def plot_frauds_by_reason(result: ReplayResult) -> str:
    def draw_panel(panel: Any) -> None:
        reasons = ["random", "novel", "risky", "uncertain"]
        reasons += ["flagged"] if result.query_counts["flagged"] else []
        query_counts, fraud_counts = (
            [counts[reason] for reason in reasons]
            for counts in (result.query_counts, result.fraud_counts_by_reason)
        )
        bars = panel.barh(reasons, query_counts, color="#b5b5b5", label="asked")
        panel.barh(reasons, fraud_counts, color=plots.RED, label="fraud")
        panel.bar_label(
            bars,
            [
                f"{fraud_count:,} of {query_count:,}"
                for fraud_count, query_count in zip(fraud_counts, query_counts, strict=True)
            ],
            padding=3,
        )
        panel.set(xlabel="queries", xlim=(0, 1.3 * max(*query_counts, 1)))
        panel.grid(False, axis="y")
        plots.add_legend_below(panel.figure)

    return _render_svg_data_uri(draw_panel)
