"""The demo's terminal view, which compares published scores with the simulator's labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Group
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table

from skewline import metrics
from skewline.demo.simulator import PATTERNS
from skewline.learn.evaluation import compute_average_precision
from skewline.messages.records import ConsumerBatch
from skewline.messages.score_decoding import decode_score
from skewline.runtime.monitor import Monitor

_RECENT_EVENT_COUNT = 15_000
_SPARKLINE_CHARACTERS = " ▁▂▃▄▅▆▇█"
_MAX_SPARKLINE_WIDTH = 40


class DemoView:
    def __init__(self, review_url: str, monitor: Monitor, event_count: int) -> None:
        self.review_url, self._monitor = review_url, monitor
        self._patterns = np.zeros(event_count, np.int8)
        self._scores = np.full(event_count, np.nan, np.float32)
        self._flagged_mask = np.zeros(event_count, bool)
        self._generated_count = self.scored_count = 0

    def add_ground_truth(self, patterns: NDArray[Any]) -> None:
        self._patterns[self._generated_count : self._generated_count + len(patterns)] = patterns
        self._generated_count += len(patterns)

    def add_scores(self, batch: ConsumerBatch) -> None:
        messages = [decode_score(value or b"") for value in batch.values]
        row_indices = [int(message.id.removeprefix("pay_")) for message in messages]
        self._scores[row_indices] = [message.score or 0 for message in messages]
        self._flagged_mask[row_indices] = [message.flagged for message in messages]
        self.scored_count += len(row_indices)

    def format_status_line(self) -> str:
        return " | ".join(f"{name}: {text}" for name, text in self._format_statistics())

    def render_panel(self, *, final: bool = False) -> Panel:
        statistics_table = Table.grid(padding=(0, 2))
        for name, text in self._format_statistics():
            statistics_table.add_row(name, f"[bold]{text}")
        statistics_table.add_row("Caught over time", f"[green]{self._render_recall_sparkline()}")
        evaluation_indices = self._get_scored_indices(self.scored_count // 5)
        if final and self._patterns[evaluation_indices].any():
            average_precision = compute_average_precision(
                self._patterns[evaluation_indices] > 0, self._scores[evaluation_indices]
            )
            statistics_table.add_row(
                "Average precision",
                f"[bold]{average_precision:.3f} over the last 80% of the stream",
            )
        pattern_table = Table.grid(padding=(0, 2))
        recent_indices = self._get_scored_indices(self.scored_count - _RECENT_EVENT_COUNT)
        for pattern_index, name in enumerate(PATTERNS[1:], 1):
            detected_mask = self._flagged_mask[recent_indices][
                self._patterns[recent_indices] == pattern_index
            ]
            recall_bar = ProgressBar(
                1,
                detected_mask.mean() if len(detected_mask) else 0,
                30,
                complete_style="green",
                finished_style="green",
            )
            pattern_table.add_row(
                f"{name:<17}",
                recall_bar,
                f"{detected_mask.sum()} of {len(detected_mask)}"
                if len(detected_mask)
                else "not begun",
            )
        footer = (
            "" if final else f"\nReview page: [bold]{self.review_url}[/]   Ctrl-C ends the demo."
        )
        body = Group(
            statistics_table,
            f"\nFraud caught in the last {_RECENT_EVENT_COUNT:,} events",
            pattern_table,
            *filter(None, [footer]),
        )
        return Panel(body, title="skewline demo", expand=False, padding=(1, 2))

    def _get_scored_indices(self, start_index: int) -> NDArray[np.intp]:
        start_index = max(start_index, 0)
        return start_index + np.flatnonzero(
            ~np.isnan(self._scores[start_index : self.scored_count])
        )

    def _format_statistics(self) -> list[tuple[str, str]]:
        metrics_buffer = self._monitor.get_metrics()
        gauges, counters = metrics_buffer.gauges, metrics_buffer.counters
        answer_count = sum(counters[metrics.LABELS_RECEIVED, name] for name in ("answered", "late"))
        chargeback_count = gauges.get(metrics.FINAL_LABELS, {}).get("joined", 0)
        recent_indices = self._get_scored_indices(self.scored_count - _RECENT_EVENT_COUNT)
        label_counts = gauges.get(metrics.LABELS, {})
        stage = next(
            (name for name, is_active in gauges.get(metrics.STAGE, {}).items() if is_active),
            "waiting",
        )
        version = gauges.get(metrics.MODEL_VERSION, {}).get("")
        fraud_mask = self._patterns[recent_indices] > 0
        flagged_mask = self._flagged_mask[recent_indices]
        detection_text = (
            f"{flagged_mask[fraud_mask].mean():.0%} of fraud; "
            f"{fraud_mask[flagged_mask].mean():.0%} of flags are right"
            if flagged_mask.any() and fraud_mask.any()
            else "nothing yet"
        )
        return [
            ("Events scored", f"{self.scored_count:,}"),
            ("Labels spent", f"{answer_count:,.0f}"),
            ("Chargebacks", f"{chargeback_count:,} joined by id"),
            ("Frauds known", f"{label_counts.get('fraud', 0):,}"),
            ("Model", stage if version is None else f"{version} ({stage})"),
            ("Catching", detection_text),
        ]

    def _render_recall_sparkline(self) -> str:
        fraud_indices = np.flatnonzero(self._patterns[: self.scored_count])
        buckets = np.array_split(
            self._flagged_mask[fraud_indices],
            max(1, min(_MAX_SPARKLINE_WIDTH, len(fraud_indices) // 25)),
        )
        return "".join(
            _SPARKLINE_CHARACTERS[round(bucket.mean() * (len(_SPARKLINE_CHARACTERS) - 1))]
            for bucket in buckets
            if len(bucket)
        )
