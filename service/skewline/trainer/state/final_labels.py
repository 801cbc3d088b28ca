"""Counts of the final labels, derived from the stored cases so that a restart preserves them."""

from collections import Counter
from typing import Literal

from skewline import metrics
from skewline.messages.state import Case
from skewline.trainer.chargeback_recall import (
    RecallKey,
    estimate_weekly_recall,
    get_recall_key,
)

type JoinState = Literal["joined", "pending", "unknown"]


def get_join_state(case: Case) -> JoinState:
    if case.event is not None:
        return "joined"
    return "unknown" if case.is_archive_searched else "pending"


class FinalLabelCounts:
    def __init__(self) -> None:
        self._state_counts: dict[str, float] = dict.fromkeys(metrics.FINAL_LABELS.label_values, 0)
        self._review_counts: dict[str, float] = {"confirmed": 0, "overturned": 0}
        self._recall_counts: Counter[RecallKey] = Counter()

    def replace_case(self, previous_case: Case | None, case: Case | None) -> None:
        for counted_case, increment in ((previous_case, -1), (case, 1)):
            if counted_case and counted_case.final:
                self._count_case(counted_case, increment)

    def _count_case(self, case: Case, increment: int) -> None:
        self._state_counts[get_join_state(case)] += increment
        if case.reviewer_label is not None:
            outcome = "confirmed" if case.reviewer_label == case.label else "overturned"
            self._review_counts[outcome] += increment
        if key := get_recall_key(case):
            self._recall_counts[key] += increment

    def report_metrics(self, buffer: metrics.MetricsBuffer) -> None:
        buffer.set_gauge(metrics.FINAL_LABELS, dict(self._state_counts))
        buffer.set_gauge(metrics.REVIEWED_FINAL_LABELS, dict(self._review_counts))
        recalls = estimate_weekly_recall(self._recall_counts).items()
        for metric, attribute in (
            (metrics.CHARGEBACK_RECALL, "estimate"),
            (metrics.CHARGEBACK_RECALL_LOW, "low"),
            (metrics.CHARGEBACK_RECALL_HIGH, "high"),
        ):
            values = {week.isoformat(): getattr(recall, attribute) for week, recall in recalls}
            buffer.set_gauge(metric, values)
