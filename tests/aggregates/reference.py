"""The aggregates by their definitions, computed from the whole list of earlier events."""

import math
from contextlib import ExitStack

import numpy as np

from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.store import AggregateStore
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from tests.support.pipeline import encode_values

HOUR, DAY, WEEK, MONTH = 3600, 86_400, 7 * 86_400, 30 * 86_400
SETTINGS = {"time": "time", "amount": "amount", "entity": ("card", "device", "shop")}


def compute_sum(history, event, fields, time_constant, get_weight=lambda _: 1, distinct=None):
    """Sum over the events of `history` that share `fields` with `event`, decayed by their age."""
    if any(event.get(field) is None for field in fields):
        return math.nan
    matches = [past for past in history if all(past.get(f) == event[f] for f in fields)]
    now = max(match["time"] for match in [*matches, event])
    if distinct:
        newest_first = sorted(matches, key=lambda match: -match["time"])
        matches = {m[distinct]: m for m in newest_first if m.get(distinct) is not None}.values()
    return sum(get_weight(m) * math.exp((m["time"] - now) / time_constant) for m in matches)


def compute_aggregates(history, event, entity_fields=SETTINGS["entity"]):
    aggregates = {"hour(time)": event["time"] % DAY / HOUR}
    for field in entity_fields:
        statistics = _compute_entity_statistics(history, event, field)
        aggregates |= {f"{name}({field})": value for name, value in statistics.items()}
    first = entity_fields[0]
    for other in entity_fields[1:]:
        aggregates[f"pair_count({first}, {other})"] = compute_sum(
            history, event, [first, other], MONTH
        )
        for field, counted in [(first, other), (other, first)]:
            count = compute_sum(history, event, [field], MONTH, distinct=counted)
            aggregates[f"distinct_count({counted} per {field})"] = count
    return aggregates


def _compute_entity_statistics(history, event, field):
    history = [past for past in history if past.get(field) == event.get(field) is not None]

    def sum_amounts(time_constant, transform):
        def get_weight(past):
            return 0 if past.get("amount") is None else transform(abs(past["amount"]))

        return compute_sum(history, event, [field], time_constant, get_weight)

    interval = event["time"] - max((past["time"] for past in history), default=math.inf)
    mean = sum_amounts(MONTH, math.log1p) / (sum_amounts(MONTH, lambda _: 1) or math.nan)
    day_mean = (sum_amounts(DAY, math.log1p) + mean) / (sum_amounts(DAY, lambda _: 1) + 1)
    amount = math.nan if event.get("amount") is None else abs(event["amount"])
    return {
        "count_1h": compute_sum(history, event, [field], HOUR),
        "count_1d": compute_sum(history, event, [field], DAY),
        "count_1w": compute_sum(history, event, [field], WEEK),
        "seconds_since_previous": interval if interval >= 0 else math.nan,
        "mean_amount": math.expm1(mean),
        "amount_ratio": (1 + amount) / math.exp(mean),
        "recent_amount_ratio": math.exp(day_mean - mean),
        "amount_sum_1d": sum_amounts(DAY, lambda amount: amount),
    }


def find_mismatches(actual, expected):
    """Return the names in `expected` whose value in `actual` differs. None equals NaN."""
    names = list(expected)
    is_close = np.isclose(
        np.array([actual[name] for name in names], float),
        np.array([expected[name] for name in names], float),
        rtol=1e-5,
        atol=1e-5,
        equal_nan=True,
    )
    return [name for name, is_match in zip(names, is_close, strict=True) if not is_match]


def generate_events(event_count, seed=0, *, start_time=0, seconds=2 * DAY, lateness=0, cards=12):
    """Half of the events are at one shop. Some lack a device or an amount."""
    rng = np.random.default_rng(seed)
    times = start_time + lateness + np.sort(rng.integers(seconds, size=event_count))
    times -= rng.integers(lateness + 1, size=event_count) * (rng.random(event_count) < 0.3)
    return [
        {
            "id": f"e{seed}-{index}",
            "time": time,
            "amount": None if rng.random() < 0.1 else round(rng.normal(30, 25), 2),
            "card": f"c{rng.integers(cards)}",
            "device": None if rng.random() < 0.3 else int(rng.integers(cards)),
            "shop": "busy" if rng.random() < 0.5 else f"s{rng.integers(20)}",
        }
        for index, time in enumerate(times.tolist())
    ]


def read_columns(settings, events):
    reader = EventColumnReader(settings)
    return reader.build_columns(reader.read_values(encode_values(events)))


def list_rows(batch):
    return [dict(zip(batch.names, column, strict=True)) for column in batch.values.T.tolist()]


def probe_store(store, settings, events):
    """Return the aggregates that each of `events` would get if it were the next one."""
    columns = read_columns(settings, events)
    return [list_rows(store.preview_events(part, 0))[0] for part in columns.split_events(1)]


def count_table_mismatches(store, settings, history, probe_count=40):
    """Compare `store` with the reference, by probing the entities of some of `history`."""
    probes = history[:: 1 + len(history) // probe_count]
    return sum(
        bool(find_mismatches(row, compute_aggregates(history, probe, settings.entity)))
        for probe, row in zip(probes, probe_store(store, settings, probes), strict=True)
    )


def restore_store(bus, name, settings, output=None):
    """Return the tables that a newly started scorer has."""
    topics = Topics(name)
    store = AggregateStore(settings, topics.changelog)
    with ExitStack() as exit_stack:
        ChangelogDriver(bus, topics, store).open_session(exit_stack, output or StepOutput())
    return store
