"""Pairs each amount with a currency field, and estimates a scale factor for each currency."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from skewline.events.currencies import CURRENCY_CODES
from skewline.events.masking import is_private_text
from skewline.events.money import parse_currency
from skewline.events.sensitive_names import split_words
from skewline.features import field_roles
from skewline.features.amounts import normalize_currency, read_amounts
from skewline.features.category_values import count_categories
from skewline.features.decoder import Decoder
from skewline.features.derivations import get_derived_path, is_currency_path
from skewline.features.field_inferrer import FieldInferrer
from skewline.features.scaling import fit_scaling
from skewline.features.values import MAX_NUMBER_MAGNITUDE, MAX_TEXT_LENGTH, Scalar
from skewline.messages.layout import Derivation, Field, Layout
from skewline.names import Path

MAX_CURRENCY_COUNT = 100
MIN_CURRENCY_EVENT_COUNT = 3
_FLAG_VALUES = {"true", "false", "yes", "no", "y", "n", "t", "f", "0", "1"}
_MIN_FACTOR_CHANGE, _MIN_STANDARD_ERROR_COUNT = 1.5, 3.0
_MIN_REFERENCE_COUNT_RATIO = 0.55
_MEDIAN_ERROR_RATIO = 1.25
"""The standard error of a normal sample's median, relative to that of its mean."""


def scale_by_currency(
    fields: Mapping[Path, Field], sample: Sequence[bytes], inferrer: FieldInferrer
) -> dict[Path, Field]:
    """Return the amounts and the currency fields that change."""
    currency_fields = list(filter(_is_currency_field, fields.values()))
    indices = {path: index for index, path in enumerate(fields)}
    amounts_by_currency_path: dict[Path, list[Field]] = {}
    for field in fields.values():
        element = inferrer.data_elements.get(field.path)
        if field.kind != "number":
            continue
        if element:
            currency_field = fields.get(element.currency_path or ())
        elif field.path == inferrer.amount_path or _is_in_event_currency(field):
            currency_field = max(
                currency_fields, key=partial(_rank_pair, indices, field), default=None
            )
        else:
            continue
        if currency_field and currency_field.kind == "category":
            amounts_by_currency_path.setdefault(currency_field.path, []).append(field)
    changed_fields: dict[Path, Field] = {}
    for path, amount_fields in amounts_by_currency_path.items():
        amount_fields.sort(
            key=lambda field: (
                field.path != inferrer.amount_path,
                field_roles.rank_amount_name(field.path) != 0,
                field.missing_rate,
            )
        )
        changed_fields |= _scale_amounts(amount_fields, fields[path], sample, inferrer)
    # A currency field takes precedence, since `$` stands for several currencies.
    for field in fields.values():
        if field.path not in changed_fields and (
            currency_field := _find_own_currency_field(field, fields, len(sample), inferrer)
        ):
            changed_fields |= _scale_amounts([field], currency_field, sample, inferrer)
    return changed_fields


def _find_own_currency_field(
    field: Field, fields: Mapping[Path, Field], event_count: int, inferrer: FieldInferrer
) -> Field | None:
    """Return the category `amount.currency()` if the amounts of `field` have several currencies.

    Rows of a CSV file have it as a key. For amounts in text, it is derived.
    """
    source = field.derivation or Derivation("value", field.path)
    if field.kind != "number" or source.function != "value":
        return None
    derivation = source._replace(function="currency")
    path = get_derived_path(derivation)
    if not field.money_format:
        return fields[path] if path in fields and fields[path].kind == "category" else None
    currencies = list(filter(None, map(parse_currency, inferrer.list_scalars(field.path))))
    currencies += inferrer.list_scalars(path)
    is_needed = len(set(currencies)) > 1 or (currencies and inferrer.get_previous_field(path))
    if not is_needed or inferrer.is_ignored(path):
        return None
    return Field(
        name=".".join(path)[:MAX_TEXT_LENGTH],
        path=path,
        kind="category",
        missing_rate=max(0, 1 - len(currencies) / event_count),
        derivation=derivation,
    )


def _is_currency_field(field: Field) -> bool:
    frequencies = field.category_frequencies
    code_frequency = sum(f for text, f in frequencies.items() if text.upper() in CURRENCY_CODES)
    # `is_foreign_currency` holds no currency.
    is_named = field_roles.is_currency_name(field.path) and not _FLAG_VALUES.issuperset(
        map(str.lower, frequencies)
    )
    # `fee.currency()` is the currency of `fee` only.
    return (
        field.kind == "category"
        and not is_currency_path(field.path)
        and (is_named or code_frequency > 0.8 * (1 - field.missing_rate))
    )


def _is_in_event_currency(field: Field) -> bool:
    """`amount_usd` has its own currency."""
    last_word = split_words(field.name).rpartition("_")[2]
    return field_roles.is_amount_name(field.path) and last_word.upper() not in CURRENCY_CODES


def _rank_pair(
    indices: Mapping[Path, int], amount_field: Field, currency_field: Field
) -> tuple[int, ...]:
    """Rank by nesting, then by name (`billing_currency` for `billing_amount`), then by order."""
    amount_parents, currency_parents = (
        f.name.split(".")[:-1] for f in (amount_field, currency_field)
    )
    amount_words, currency_words = (
        set(split_words(f.name).split("_")) for f in (amount_field, currency_field)
    )
    shared_depth = sum(
        takewhile(bool, map(str.__eq__, amount_parents, currency_parents, strict=False))
    )
    return (
        shared_depth,
        shared_depth - len(currency_parents),
        len(amount_words & currency_words),
        -len(currency_words),
        indices[currency_field.path] == indices[amount_field.path] + 1,
    )


def _scale_amounts(
    amount_fields: Sequence[Field],
    currency_field: Field,
    sample: Sequence[bytes],
    inferrer: FieldInferrer,
) -> dict[Path, Field]:
    """The first amount that needs factors estimates them. The others share them if they fit."""
    # Without columns, every currency is among the decoder's other values.
    raw_currency_field = currency_field.model_copy(update={"category_frequencies": {}})
    batch = Decoder(Layout(fields=(*amount_fields, raw_currency_field))).decode(sample)
    currencies = [
        batch.get_other_value(row, 0, raw_currency_field) for row in range(len(batch.features))
    ]
    changed_fields: dict[Path, Field] = {}
    factors: dict[str, float] = {}
    for field, raw_amounts in zip(amount_fields, batch.unscaled_numbers.T, strict=True):
        logs_by_currency = _group_log_amounts(raw_amounts, currencies)
        if not factors:
            previous_field = inferrer.get_previous_field(field.path) or field
            factors = estimate_factors(logs_by_currency, previous_field.currency_factors)
        elif not _reduces_variance(factors, logs_by_currency):
            continue
        scaled_field = field.model_copy(
            update={"currency_path": currency_field.path, "currency_factors": factors}
        )
        amounts = read_amounts(scaled_field, raw_amounts.tolist(), currencies)
        amounts = amounts[np.abs(amounts) < MAX_NUMBER_MAGNITUDE]
        if factors and len(amounts):
            changed_fields[field.path] = scaled_field.model_copy(
                update={"missing_rate": 1 - len(amounts) / len(currencies)} | fit_scaling(amounts)
            )
    if changed_fields:
        changed_fields[currency_field.path] = _add_columns(currency_field, factors, currencies)
    return changed_fields


def _group_log_amounts(
    amounts: NDArray[np.float64], currencies: Sequence[Scalar]
) -> dict[str, list[float]]:
    """The most frequent currency comes first."""
    logs_by_currency: dict[str, list[float]] = {}
    for amount, currency in zip(np.abs(amounts).tolist(), currencies, strict=True):
        if currency is not None and 0 < amount < MAX_NUMBER_MAGNITUDE:
            logs_by_currency.setdefault(normalize_currency(currency), []).append(math.log(amount))
    return {
        currency: logs
        for currency, logs in sorted(logs_by_currency.items(), key=lambda item: -len(item[1]))
        if len(currency) <= MAX_TEXT_LENGTH and not is_private_text(currency)
    }


def estimate_factors(
    logs_by_currency: Mapping[str, Sequence[float]], previous_factors: Mapping[str, float]
) -> dict[str, float]:
    """Equalize the currencies' median amounts. The result is empty if they have one scale.

    A factor stays at its previous value, or at 1, unless the sample clearly disagrees: the running
    sums of the aggregates were computed with it.
    """
    groups = {
        c: logs for c, logs in logs_by_currency.items() if len(logs) >= MIN_CURRENCY_EVENT_COUNT
    }
    if not groups:
        return dict(previous_factors)
    # Two samples of one stream must agree on the reference, even if two currencies are as frequent.
    min_count = _MIN_REFERENCE_COUNT_RATIO * max(map(len, groups.values()))
    first_reference = min(c for c, logs in groups.items() if len(logs) >= min_count)
    reference = next((c for c in groups if c in previous_factors), first_reference)
    reference_log = np.median(groups[reference]) + math.log(previous_factors.get(reference, 1))
    deviation = np.concatenate([np.subtract(logs, np.mean(logs)) for logs in groups.values()]).std()
    factors = {}
    for currency, logs in groups.items():
        factor, log_estimate = previous_factors.get(currency, 1.0), reference_log - np.median(logs)
        error = (
            _MEDIAN_ERROR_RATIO * deviation * math.sqrt(1 / len(logs) + 1 / len(groups[reference]))
        )
        tolerance = max(math.log(_MIN_FACTOR_CHANGE), _MIN_STANDARD_ERROR_COUNT * error)
        if abs(log_estimate - math.log(factor)) > tolerance:
            factor = float(f"{math.exp(np.clip(log_estimate, -30, 30)):.2g}")
        factors[currency] = factor
    factors |= {c: factor for c, factor in previous_factors.items() if c not in factors}
    if set(factors.values()) == {1.0}:
        return {}
    return dict(sorted(list(factors.items())[:MAX_CURRENCY_COUNT]))


def _reduces_variance(
    factors: Mapping[str, float], logs_by_currency: Mapping[str, Sequence[float]]
) -> bool:
    """True for a fee in the payment's currency, and False for a balance in the account's."""
    pairs = [
        (log, log + math.log(factors[c])) for c in factors for log in logs_by_currency.get(c, ())
    ]
    raw_variance, scaled_variance = np.var(pairs, axis=0) if pairs else (0, 0)
    return bool(scaled_variance <= raw_variance)


def _add_columns(field: Field, factors: Mapping[str, float], currencies: Sequence[Scalar]) -> Field:
    """The decoder finds an amount's factor by its currency's column."""
    counts = count_categories([currency for currency in currencies if currency is not None])
    frequencies = {
        text: count / len(currencies)
        for text, count in counts.items()
        if normalize_currency(text) in factors
    } | field.category_frequencies
    absent_currencies = factors.keys() - set(map(normalize_currency, frequencies))
    frequencies |= dict.fromkeys(absent_currencies, 0.0)
    return field.model_copy(update={"category_frequencies": dict(sorted(frequencies.items()))})
