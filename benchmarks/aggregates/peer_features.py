"""The service's aggregates in plain Python, shared by the hand-tuned and Quix Streams peers.

To follow a change to the service's statistics, edit `derive_statistics`, and `update_entity` if it
needs a new sum. `python -m benchmarks.aggregates parity` names every aggregate that differs.

The peers skip work that the service does: they trust times and amounts, and hash, evict and roll
back nothing. They receive no labels, so their label aggregates are constants.
"""

from math import exp, expm1, nan

ENTITY_FIELDS = ("card", "device", "merchant")
CATEGORY_VALUES = {
    "channel": ["online", "chip", "contactless"],
    "category": ["grocery", "restaurant", "transport", "fashion", "digital", "travel"],
    "country": ["GB", "DE", "FR", "NL", "US"],
}
CATEGORY_COLUMNS = {
    value: column
    for column, value in enumerate(value for values in CATEGORY_VALUES.values() for value in values)
}
"""The one-hot column of each value. No two fields have a value in common."""
MISSING_ENTITY_PRIOR = (nan,) * 9
_DAY_SECONDS = 86_400.0
_HOUR_RATE, _DAY_RATE, _WEEK_RATE, _MONTH_RATE = (
    1 / (days * _DAY_SECONDS) for days in (1 / 24, 1, 7, 30)
)
_NEW_ENTITY_PRIOR = (0.0, 0.0, 0.0, nan, 0.0, 0.0, nan, 0.0, 0.0)


def update_pair(state, time):
    """Return the pair's prior count, the event's weight in distinct counts, and the new state."""
    if state is None:
        return 0.0, 1.0, (time, time, 1.0)
    latest_time, earliest_time, count = state
    if time >= latest_time:
        count *= exp((latest_time - time) * _MONTH_RATE)
        return count, 0.0, (time, earliest_time, count + 1.0)
    new_count = count + exp((time - latest_time) * _MONTH_RATE)
    if time >= earliest_time:
        return count, 0.0, (latest_time, earliest_time, new_count)
    return count, -expm1((earliest_time - time) * _MONTH_RATE), (latest_time, time, new_count)


def update_entity(state, time, amount, log_amount, first_weight, second_weight):
    """Return the entity's prior values and its new state. The weights come from `update_pair`."""
    if state is None:
        return _NEW_ENTITY_PRIOR, (
            time, 1.0, 1.0, 1.0, 1.0, amount, log_amount, log_amount, first_weight, second_weight,
        )  # fmt: skip
    (
        latest_time, hour_count, day_count, week_count, month_count,
        day_sum, day_log_sum, month_log_sum, first_distinct, second_distinct,
    ) = state  # fmt: skip
    month_mean, interval = month_log_sum / month_count, time - latest_time
    age = -abs(interval)
    day_decay, month_decay = exp(age * _DAY_RATE), exp(age * _MONTH_RATE)
    if interval >= 0.0:
        hour_count *= exp(age * _HOUR_RATE)
        day_count *= day_decay
        week_count *= exp(age * _WEEK_RATE)
        day_sum *= day_decay
        day_log_sum *= day_decay
        first_distinct *= month_decay
        second_distinct *= month_decay
        return (
            hour_count, day_count, week_count, interval,
            day_sum, day_log_sum, month_mean, first_distinct, second_distinct,
        ), (
            time, hour_count + 1.0, day_count + 1.0, week_count + 1.0,
            month_count * month_decay + 1.0, day_sum + amount, day_log_sum + log_amount,
            month_log_sum * month_decay + log_amount,
            first_distinct + first_weight, second_distinct + second_weight,
        )  # fmt: skip
    # A late event adds its decayed share.
    return (
        hour_count, day_count, week_count, nan,
        day_sum, day_log_sum, month_mean, first_distinct, second_distinct,
    ), (
        latest_time, hour_count + exp(age * _HOUR_RATE), day_count + day_decay,
        week_count + exp(age * _WEEK_RATE), month_count + month_decay,
        day_sum + amount * day_decay, day_log_sum + log_amount * day_decay,
        month_log_sum + log_amount * month_decay,
        first_distinct + first_weight * month_decay, second_distinct + second_weight * month_decay,
    )  # fmt: skip


def derive_statistics(prior, amount, exp) -> dict:
    """Return one entity's statistics. The arguments are floats, or arrays with `np.exp`."""
    hour_count, day_count, week_count, interval, day_sum, day_log_sum, month_mean, _, _ = prior
    month_factor = exp(month_mean)
    return {
        "count_1h": hour_count,
        "count_1d": day_count,
        "count_1w": week_count,
        "seconds_since_previous": interval,
        "mean_amount": month_factor - 1.0,
        "amount_ratio": (1.0 + amount) / month_factor,
        "recent_amount_ratio": exp((day_log_sum + month_mean) / (day_count + 1.0) - month_mean),
        "amount_sum_1d": day_sum,
        "fraud_count": 0.0,
        "missed_fraud_count": 0.0,
        "seconds_since_fraud": nan,
        "genuine_since_fraud": 0.0,
    }


def derive_aggregates(time, amount, pair_counts, priors, exp) -> list:
    """Return the values of AGGREGATE_PATHS. `priors` has an element for each entity field."""
    card, device, merchant = priors
    return [
        *derive_statistics(card, amount, exp).values(),
        *derive_statistics(device, amount, exp).values(),
        *derive_statistics(merchant, amount, exp).values(),
        *(pair_counts[0], card[-2], device[-2]),
        *(pair_counts[1], card[-1], merchant[-2]),
        time % _DAY_SECONDS / 3600.0,
        (time // _DAY_SECONDS + 3.0) % 7.0,
    ]


AGGREGATE_PATHS = [
    *(
        (statistic, name)
        for name in ENTITY_FIELDS
        for statistic in derive_statistics(_NEW_ENTITY_PRIOR, 0.0, exp)
    ),
    *(
        path
        for name in ENTITY_FIELDS[1:]
        for path in [
            ("pair_count", "card", name),
            ("distinct_count", "card", name),
            ("distinct_count", name, "card"),
        ]
    ),
    ("hour",),
    ("weekday",),
]
FEATURE_COUNT = len(AGGREGATE_PATHS) + 1 + len(CATEGORY_COLUMNS)
"""The aggregates, the amount and the one-hot categories."""
