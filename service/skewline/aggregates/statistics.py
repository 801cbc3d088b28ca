"""The decayed sums that an entity's row holds, and the statistics derived from them."""

from collections.abc import Iterator

import numpy as np

from skewline.aggregates.event_time import DAY_SECONDS
from skewline.aggregates.hash_index import RowArray
from skewline.aggregates.row_table import NEVER
from skewline.messages.aggregates import ValueArray

MONTH_SECONDS = 30 * DAY_SECONDS
COUNT_TIME_CONSTANTS = {"count_1h": 3600, "count_1d": DAY_SECONDS, "count_1w": 7 * DAY_SECONDS}
AMOUNT_TIME_CONSTANTS = {
    "amount_sum_1d": DAY_SECONDS,
    "amount_count_1d": DAY_SECONDS,
    "log_amount_sum_1d": DAY_SECONDS,
    "amount_count_30d": MONTH_SECONDS,
    "log_amount_sum_30d": MONTH_SECONDS,
}
_MIN_AMOUNT_COUNT = 1e-12

type NamedValues = Iterator[tuple[str, ValueArray]]


def iter_event_statistics(sums: dict[str, ValueArray], intervals: ValueArray) -> NamedValues:
    yield from ((name, sums[name]) for name in COUNT_TIME_CONSTANTS)
    # A new entity has no interval, and neither has an event that is older than the previous one.
    has_interval = (intervals >= 0) & (intervals < -NEVER / 2)
    yield "seconds_since_previous", np.where(has_interval, intervals, np.nan)


def iter_amount_statistics(sums: dict[str, ValueArray], amounts: ValueArray) -> NamedValues:
    """Means are geometric, of 1 + amount, so that one large payment does not dominate them."""
    month_counts = sums["amount_count_30d"]
    month_means = sums["log_amount_sum_30d"] / np.where(
        month_counts > _MIN_AMOUNT_COUNT, month_counts, np.nan
    )
    # The 30-day mean is a prior of one event, so a quiet day gives a ratio of 1.
    day_means = (sums["log_amount_sum_1d"] + month_means) / (sums["amount_count_1d"] + 1)
    month_factors = np.exp(month_means)
    yield "mean_amount", month_factors - 1
    yield "amount_ratio", (1 + np.abs(amounts)) / month_factors
    yield "recent_amount_ratio", np.exp(day_means - month_means)
    yield "amount_sum_1d", sums["amount_sum_1d"]


def iter_label_statistics(
    label_values: ValueArray, indices: RowArray, times: ValueArray
) -> NamedValues:
    """`label_values` has a row of LABEL_COLUMNS for each of `indices`, which index `times`."""
    fraud_counts, fraud_times, genuine_times, missed_counts = label_values.T
    seconds = np.where(fraud_counts > 0, np.maximum(times[indices] - fraud_times, 0), np.nan)
    for statistic, default, found_values in [
        ("fraud_count", 0.0, fraud_counts),
        ("seconds_since_fraud", np.nan, seconds),
        ("genuine_since_fraud", 0.0, genuine_times > fraud_times),
        ("missed_fraud_count", 0.0, missed_counts * (genuine_times <= fraud_times)),
    ]:
        values = np.full(len(times), default)
        values[indices] = found_values
        yield statistic, values
