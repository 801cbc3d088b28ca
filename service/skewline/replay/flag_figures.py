"""The summary's lines on flagged events: their tiers, their money, and the workload."""

from collections.abc import Iterator
from datetime import date, timedelta

from skewline.metrics import QUEUE_OVERFLOW
from skewline.replay.quality_figures import Figure
from skewline.replay.result import ReplayResult
from skewline.replay.tier_outcomes import TierOutcomes, Totals
from skewline.replay.workload import Workload
from skewline.settings.commands import ReplaySettings
from skewline.settings.values import DAY_SECONDS

_EPOCH = date(1970, 1, 1)
_CALENDAR_DAYS = range(3650, (date.max - _EPOCH).days)
"""A time before 1980 is taken to be an offset from the start of the data."""


def iter_flag_figures(outcomes: TierOutcomes) -> Iterator[Figure]:
    all_rows, flagged = outcomes.all_rows, outcomes.flagged
    if not flagged.event_count:
        yield "Flagged", "no event in the last 80% of the stream"
        return
    tiers = outcomes.by_tier if len(outcomes.by_tier) > 1 else {}
    yield "Flagged", _describe_events(flagged, all_rows, " in the last 80%")
    for name, totals in tiers.items():
        yield f"  {name}", _describe_events(totals, all_rows)
    if all_rows.fraud_amount:
        yield "Money caught", _describe_money(flagged, all_rows)
        for name, totals in tiers.items():
            yield f"  {name}", _describe_money(totals, all_rows)
        largest = outcomes.largest_amounts
        text = f"the {largest.event_count:,} largest amounts would catch"
        yield "", f"For comparison, {text} {_describe_money(largest, all_rows)}"


def _describe_events(totals: Totals, all_rows: Totals, range_description: str = "") -> str:
    text = f"{totals.event_count:,} event{'s' * (totals.event_count != 1)}{range_description}"
    if not totals.event_count or not all_rows.fraud_count:
        return text
    return (
        f"{text}: {totals.fraud_count / totals.event_count:.0%} are fraud, which is "
        f"{totals.fraud_count / all_rows.fraud_count:.0%} of the fraud"
    )


def _describe_money(totals: Totals, all_rows: Totals) -> str:
    return (
        f"{totals.fraud_amount:,.2f} of {all_rows.fraud_amount:,.2f} in fraud "
        f"({totals.fraud_amount / all_rows.fraud_amount:.0%}), "
        f"with {totals.genuine_amount:,.2f} in genuine events"
    )


def iter_workload_figures(result: ReplayResult, settings: ReplaySettings) -> Iterator[Figure]:
    workload = result.workload
    if not (day_count := workload.duration_days):
        text = (
            f"{workload.flagged_count:,} flags and {workload.unflagged_query_count:,} other queries"
        )
        remedy = "" if settings.time else "; --time gives them by day"
        yield "Cases", f"{workload.case_count:,} for reviewers: {text}{remedy}"
    else:
        text = f"{_describe_rates(workload)}, over {day_count:,.1f} days"
        if gap_days := workload.gap_seconds / DAY_SECONDS:
            text += f", not counting {gap_days:,.0f} days in gaps without events"
        yield "Cases a day", text
        if (trained := result.post_cold_start_workload) and trained.duration_days >= 1:
            yield "  once trained", _describe_rates(trained)
    if day_count and (counts_by_day := workload.case_counts_by_day):
        [(day, case_count)] = counts_by_day.most_common(1)
        day_name = (
            f"{_EPOCH + timedelta(day)} (UTC)" if day in _CALENDAR_DAYS else f"day {day + 1:,}"
        )
        yield "Busiest day", f"{case_count:,} cases, on {day_name}"
    if settings.queue_tier:
        overflow_count = result.metrics.counters[QUEUE_OVERFLOW, ""]
        text = f"{result.query_counts['flagged']:,} queries beyond the budget"
        yield "Queued flags", f"{text}; {overflow_count:,.0f} more did not fit within --max-open"


def _describe_rates(workload: Workload) -> str:
    day_count = workload.duration_days
    return (
        f"{workload.case_count / day_count:,.1f} for reviewers: "
        f"{workload.flagged_count / day_count:,.1f} flags and "
        f"{workload.unflagged_query_count / day_count:,.1f} other queries"
    )
