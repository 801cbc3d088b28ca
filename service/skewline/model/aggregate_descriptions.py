"""Describes aggregates in plain words, for the review page and the replay report."""

import calendar
import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from skewline.aggregates.event_reader import find_amount_field, get_reference_currency
from skewline.events.money import parse_currency
from skewline.features.amounts import normalize_currency
from skewline.features.values import Scalar
from skewline.messages.layout import AggregateField
from skewline.messages.models import ModelRecord
from skewline.model.baselines import get_baseline_value
from skewline.names import Path, resolve_name

_NAME_PATTERN = re.compile(r"(\w+)\((.+)\)")
_ID_SUFFIX_PATTERN = re.compile(r"(?<=.)[._]id$")
_PAYEE_PATTERN = re.compile("merchant|shop|store|seller|terminal")
_DURATION_UNIT_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60}


class AggregateDescription(NamedTuple):
    group: str
    """The entity field that the aggregate describes, or `time`."""
    title: str
    value: str
    phrase: str | None
    """The title and the value together. None if it would not inform a reviewer."""
    is_notable: bool = False
    """True for a value that often indicates fraud. The review page emphasizes it."""


class AmountUnit(NamedTuple):
    """The currency in which scaled amounts are shown."""

    currency: str
    """Empty if the amounts have only one currency."""
    factor: float
    """What an amount in `currency` was multiplied by."""


def _format_number(value: float) -> str:
    decimal_count = 0 if abs(value) >= 10 else 1 if abs(value) >= 1 else 2
    text = f"{value:,.{decimal_count}f}"
    return text.rstrip("0").rstrip(".") if decimal_count else text


def _format_amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.2f}"


def _format_ratio(value: float) -> str:
    return f"{value:.2g} times" if value < 1 else f"{_format_number(value)} times"


def _format_count(value: float, noun: str) -> str:
    count = round(value)
    return f"{f'{count:,}' if count else 'no'} {noun}{'' if count == 1 else 's'}"


def _format_age(seconds: float) -> str:
    for unit, unit_seconds in _DURATION_UNIT_SECONDS.items():
        if seconds >= 1.5 * unit_seconds:
            return f"{_format_count(seconds / unit_seconds, unit)} ago"
    return f"{_format_count(seconds, 'second')} ago" if seconds >= 1 else "under a second ago"


def _format_time_of_day(hours: float) -> str:
    return "{:02}:{:02} UTC".format(*divmod(round(hours * 3600) // 60 % 1440, 60))


class _Wording(NamedTuple):
    """In `title` and `phrase`, {entity} and {other} are field names, and {value} is the value.

    {on} is the preposition that suits the entity.
    """

    title: str
    phrase: str
    format_value: Callable[[float], str] = _format_number
    noun: str = ""
    """What {count} counts, in `phrase`."""
    min_value: float = -math.inf
    """A smaller value has no phrase."""
    zero_phrase: str = ""
    null_value: str = "none"
    notable_value: float = math.inf
    """A value from here on is notable, as is one that has the `zero_phrase`."""


def _build_count_wording(period: str, min_value: float) -> _Wording:
    phrase = f"{{count}} in about {period}"
    return _Wording(f"payments in about {period}", phrase, noun="payment", min_value=min_value)


_WORDINGS = {
    "count_1h": _build_count_wording("an hour", min_value=0.51),
    "count_1d": _build_count_wording("a day", min_value=0.51),
    "count_1w": _build_count_wording("a week", min_value=0),
    "seconds_since_previous": _Wording("previous payment", "previous payment {value}", _format_age),
    "mean_amount": _Wording("average amount", "average amount {value}", _format_amount),
    "amount_ratio": _Wording(
        "amount against its average", "{value} its average amount", _format_ratio, notable_value=3
    ),
    "recent_amount_ratio": _Wording(
        "last day's amounts against its average",
        "the last day's amounts are {value} its average",
        _format_ratio,
        min_value=1.5,
    ),
    "amount_sum_1d": _Wording(
        "total in about a day", "{value} in total in about a day", _format_amount, min_value=0.5
    ),
    "fraud_count": _Wording("confirmed frauds", "{count}", noun="confirmed fraud", min_value=0.51),
    "seconds_since_fraud": _Wording(
        "latest confirmed fraud",
        "fraud {on} this {entity} {value}",
        _format_age,
        null_value="never",
        notable_value=0,
    ),
    "genuine_since_fraud": _Wording(
        "confirmed genuine since a fraud",
        "a confirmed genuine payment since that fraud",
        lambda value: "yes" if value >= 0.5 else "no",
        min_value=0.5,
    ),
    "missed_fraud_count": _Wording(
        "confirmed frauds that scored low",
        "{count} that scored low",
        noun="confirmed fraud",
        min_value=0.51,
    ),
    "pair_count": _Wording(
        "payments with this {other}",
        "{count} with this {other} in about a month",
        noun="payment",
        zero_phrase="first time {on} this {entity}",
    ),
    "distinct_count": _Wording(
        "new {other} values in about a month",
        "{count} in about a month",
        noun="new {other} value",
        min_value=0.51,
    ),
    "hour": _Wording("time of day", "{value}", _format_time_of_day),
    "weekday": _Wording("weekday", "{value}", lambda value: calendar.day_name[int(value) % 7]),
}


def find_amount_unit(
    record: ModelRecord, values_by_path: Mapping[Path, Scalar]
) -> AmountUnit | None:
    """Return the unit for the event that has these leaves, or None if amounts are not scaled."""
    field = find_amount_field(record.layout, record.settings.get("amount"))
    if not field or not field.currency_factors:
        return None
    path = resolve_name(".".join(field.currency_path), values_by_path)
    amount = values_by_path.get(field.path)
    currency = normalize_currency(values_by_path[path]) if path else parse_currency(amount)
    if currency not in field.currency_factors:
        currency = get_reference_currency(field)
    return AmountUnit(currency, field.currency_factors[currency])


def describe_aggregate(
    name: str, value: float | None, amount_unit: AmountUnit | None = None
) -> AggregateDescription:
    """`name` is a key of a query's `aggregates`. An unknown statistic is described by its name.

    >>> describe_aggregate("count_1h(card)", 6.8).phrase
    '7 payments in about an hour'
    >>> describe_aggregate("mean_score(card)", 0.25).phrase
    'mean score: 0.25'
    >>> describe_aggregate("mean_amount(card)", 40, AmountUnit("JPY", 0.008)).phrase
    'average amount comparable to 5,000 JPY'
    """
    match = _NAME_PATTERN.fullmatch(name)
    statistic, arguments = match.groups() if match else ("value", name)
    # A normalized field name has no spaces. In both two-field forms the described entity is last.
    *other_names, entity = re.split(r", | per ", arguments)
    if not (wording := _WORDINGS.get(statistic)):
        words = statistic.replace("_", " ") + (" ({other})" if other_names else "")
        wording = _Wording(words, f"{words}: {{value}}")
    entity_noun, *other_nouns = (_ID_SUFFIX_PATTERN.sub("", n) for n in (entity, *other_names))
    names = {"entity": entity_noun, "other": ", ".join(other_nouns)}
    names["on"] = "at" if _PAYEE_PATTERN.search(entity_noun) else "on"
    title = f"{entity_noun}: {wording.title.format(**names)}"
    if value is None:
        return AggregateDescription(entity, title, wording.null_value, None)
    text = wording.format_value(value)
    if amount_unit and wording.format_value is _format_amount:
        text = _format_amount(value / amount_unit.factor)
        # The factors are no exchange rates, so a sum over several currencies is not exact.
        text = f"comparable to {text} {amount_unit.currency}" if amount_unit.currency else text
    has_zero_phrase = value == 0 and bool(wording.zero_phrase)
    template = wording.zero_phrase if has_zero_phrase else wording.phrase
    count = _format_count(value, wording.noun.format(**names))
    phrase = template.format(value=text, count=count, **names)
    is_notable = has_zero_phrase or value >= wording.notable_value
    return AggregateDescription(
        entity, title, text, phrase if value >= wording.min_value else None, is_notable
    )


def format_usual_value(field: AggregateField, amount_unit: AmountUnit | None = None) -> str:
    value = get_baseline_value(field)
    return (
        value
        if isinstance(value, str)
        else describe_aggregate(field.name, value, amount_unit).value
    )
