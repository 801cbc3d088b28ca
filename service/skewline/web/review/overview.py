"""The team lead's overview: the queue, the model's progress, and each reviewer's answers."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from skewline.messages.public import Message, Reason
from skewline.review.query_store import EncodedQuery
from skewline.review.stored_cases import ANSWERS, CaseSummaries
from skewline.settings.values import DAY_SECONDS
from skewline.trainer.quality import compute_wilson_interval
from skewline.web.review.dependencies import Role
from skewline.web.review.views import convert_timestamp

_FRAUD, _GENUINE, _INCONCLUSIVE = map(ANSWERS.index, ("fraud", "genuine", "inconclusive"))
_PERIOD_MINUTES = (1, 2, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 10_080, 43_200)
_MAX_PERIOD_COUNT = 15
_STATE_WAIT_SECONDS = 3.0

router = APIRouter()
_summaries_lock = threading.Lock()
"""Each request copies the summaries of all cases, so only one runs at a time."""


class Rate(Message):
    estimate: float
    low: float
    """With `high`, the 95% Wilson interval."""
    high: float
    count: int
    """The number of cases behind the estimate."""


class Period(Message):
    """A rate is null if the period has no case for it."""

    start: AwareDatetime | None
    fraud_rate: Rate | None
    """Frauds among the period's queries that a reviewer answered as fraud or genuine."""
    flag_precision: Rate | None
    """Frauds among all flagged events, estimated from those that were queried at random."""
    chargeback_recall: Rate | None
    """Of the chargebacks that arrived in the period, those that a trained model had flagged."""


class QueueStatistics(Message):
    open: int
    open_by_reason: dict[Reason, int]
    oldest_age_seconds: float | None
    median_age_seconds: float | None
    expiring_within_hour: int


class ReviewerStatistics(Message):
    name: str | None
    """The labels' `source`."""
    answers: int
    frauds: int
    genuine: int
    inconclusive: int
    confirmed: int
    """The answers that a final label agreed with."""
    overturned: int
    """The answers that a final label reversed."""
    last_answer_at: AwareDatetime | None


class Overview(Message):
    queue: QueueStatistics
    total: Period
    period_seconds: int
    periods: list[Period]
    reviewers: list[ReviewerStatistics]
    history_error: str | None
    """Why all but `queue` may be empty or out of date."""


class History(NamedTuple):
    total: Period
    period_seconds: int
    periods: list[Period]
    reviewers: list[ReviewerStatistics]


@router.get("/overview")
def read_overview(role: Role, days: Annotated[int, Query(ge=1, le=365)] = 30) -> Overview:
    """Describe the queue now, and the quality and the answers of the last `days`."""
    error_message = role.state_follower.wait_until_loaded(_STATE_WAIT_SECONDS)
    now = time.time()
    with _summaries_lock:
        with role.lock_review_state() as state:
            queries = list(state.queue.get_open_queries(now))
            summaries, reviewer_names = state.stored_cases.get_summaries()
        history = describe_history(summaries, reviewer_names, now - days * DAY_SECONDS, now)
        del summaries
    queue = _describe_queue(queries, now)
    return Overview(queue=queue, history_error=error_message, **history._asdict())


def describe_history(
    summaries: CaseSummaries, reviewer_names: list[str], start_time: float, now: float
) -> History:
    """Rows are selected one column at a time, since whole rows would be further large copies."""
    first_time = min(
        times.min(initial=now, where=times >= start_time)
        for times in (summaries["queried_at"], summaries["labelled_at"])
    )
    period_seconds = next(
        60 * minutes
        for minutes in _PERIOD_MINUTES
        if now - first_time < 60 * minutes * _MAX_PERIOD_COUNT
    )
    first_index, last_index = int(first_time // period_seconds), int(now // period_seconds)
    bounds = [index * period_seconds for index in range(first_index, last_index + 2)]
    return History(
        total=_describe_period(summaries, start_time, np.inf),
        period_seconds=period_seconds,
        periods=[
            _describe_period(summaries, max(start, start_time), end)
            for start, end in pairwise(bounds)
        ],
        reviewers=_describe_reviewers(summaries, reviewer_names, start_time),
    )


def _describe_queue(queries: Sequence[EncodedQuery], now: float) -> QueueStatistics:
    ages = [max(now - query.queried_at, 0) for query in queries]
    return QueueStatistics(
        open=len(queries),
        open_by_reason=Counter(query.reason for query in queries),
        oldest_age_seconds=max(ages, default=None),
        median_age_seconds=float(np.median(ages)) if ages else None,
        expiring_within_hour=sum(query.expires_at < now + 3600 for query in queries),
    )


def _describe_period(summaries: CaseSummaries, start: float, end: float) -> Period:
    is_query = (summaries["queried_at"] >= start) & (summaries["queried_at"] < end)
    # A chargeback alone does not count: it would add frauds, but never a genuine case.
    is_query &= np.isin(summaries["reviewer_answer"], (_FRAUD, _GENUINE))
    is_audit, is_fraud = is_query & (summaries["audit_weight"] > 0), summaries["answer"] == _FRAUD
    is_chargeback = (summaries["labelled_at"] >= start) & (summaries["labelled_at"] < end)
    is_chargeback &= summaries["is_final"] & is_fraud & summaries["is_scored"]
    answers, flags = summaries["reviewer_answer"][is_query], summaries["is_flagged"][is_chargeback]
    return Period(
        start=convert_timestamp(start),
        fraud_rate=_estimate_rate(answers == _FRAUD, np.ones(len(answers))),
        flag_precision=_estimate_rate(is_fraud[is_audit], summaries["audit_weight"][is_audit]),
        chargeback_recall=_estimate_rate(flags, np.ones(len(flags))),
    )


def _estimate_rate(outcomes: np.ndarray, weights: np.ndarray) -> Rate | None:
    if not len(outcomes):
        return None
    weights = weights.astype(float)
    estimate = float(np.average(outcomes, weights=weights))
    low, high = compute_wilson_interval(estimate, weights.sum() ** 2 / (weights**2).sum())
    return Rate(estimate=estimate, low=low, high=high, count=len(outcomes))


def _describe_reviewers(
    summaries: CaseSummaries, names: list[str], start_time: float
) -> list[ReviewerStatistics]:
    answers, reviewers = summaries["reviewer_answer"], []
    is_finalized = summaries["is_final"] & (answers != _INCONCLUSIVE)
    is_confirmed = is_finalized & (summaries["answer"] == answers)
    all_rows = np.flatnonzero((answers > 0) & (summaries["reviewed_at"] >= start_time))
    all_rows = all_rows[np.argsort(summaries["reviewer"][all_rows], stable=True)]
    indices, starts = np.unique(summaries["reviewer"][all_rows], return_index=True)
    for index, rows in zip(indices, np.split(all_rows, starts)[1:], strict=True):
        counts = np.bincount(answers[rows], minlength=len(ANSWERS)).tolist()
        confirmed_count = int(is_confirmed[rows].sum())
        reviewers.append(
            ReviewerStatistics(
                name=names[index] or None,
                answers=len(rows),
                frauds=counts[_FRAUD],
                genuine=counts[_GENUINE],
                inconclusive=counts[_INCONCLUSIVE],
                confirmed=confirmed_count,
                overturned=int(is_finalized[rows].sum()) - confirmed_count,
                last_answer_at=convert_timestamp(summaries["reviewed_at"][rows].max()),
            )
        )
    return sorted(reviewers, key=lambda reviewer: -reviewer.answers)
