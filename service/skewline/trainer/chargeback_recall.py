"""Recall on chargebacks: the fraction of final fraud labels that were flagged when scored."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from skewline.messages.state import Case
from skewline.trainer.quality import compute_wilson_interval

MAX_WEEK_COUNT = 13
_EPOCH = date(1970, 1, 1)


class RecallKey(NamedTuple):
    week_start: date
    """The Monday of the payment's week, in UTC."""
    is_flagged: bool


class Recall(NamedTuple):
    estimate: float
    low: float
    """With `high`, the 95% Wilson interval."""
    high: float
    chargeback_count: int


def get_recall_key(case: Case) -> RecallKey | None:
    """Return None unless `case` is a final fraud whose event a trained model scored."""
    score = case.archived_score
    if not (case.final and case.label and score and score.trained):
        return None
    try:
        day = _EPOCH + timedelta(seconds=score.event_time)
        return RecallKey(day - timedelta(days=day.weekday()), score.flagged)
    except OverflowError, ValueError:
        return None


def count_chargebacks(cases: Iterable[Case]) -> Counter[RecallKey]:
    return Counter(filter(None, map(get_recall_key, cases)))


def estimate_recall(counts: Mapping[RecallKey, int]) -> Recall | None:
    """Return the recall over all weeks of `counts`, or None if it has no chargeback."""
    if not (total_count := sum(counts.values())):
        return None
    recall = sum(count for key, count in counts.items() if key.is_flagged) / total_count
    return Recall(recall, *compute_wilson_interval(recall, total_count), total_count)


def estimate_weekly_recall(
    counts: Mapping[RecallKey, int], max_week_count: int = MAX_WEEK_COUNT
) -> dict[date, Recall]:
    """Return the recall of the latest weeks that have a chargeback, oldest first."""
    weeks = sorted({key.week_start for key, count in counts.items() if count})[-max_week_count:]
    return {
        week: recall
        for week in weeks
        if (recall := estimate_recall({k: n for k, n in counts.items() if k.week_start == week}))
    }
