"""Computes fields from an address, an amount's text or a list, for inference and decoding."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from skewline.events.money import parse_amount, parse_currency
from skewline.events.parsing import MAX_FEATURE_DEPTH, iter_leaves
from skewline.features.values import MAX_TEXT_LENGTH, Scalar
from skewline.messages.layout import Derivation, Field, MoneyFormat
from skewline.names import Path

CURRENCY_SUFFIX = ".currency()"
"""A row of a CSV file has its amount as a number, and its currency under a key with this suffix."""
MAX_SUMMED_ITEM_COUNT = 1000
_MAX_ADDEND_MAGNITUDE = 1e10
"""A larger number can be a card number, which the stored copy of the event has masked."""


def get_argument_path(derivation: Derivation) -> Path:
    """Return the path of the value that is read, without list indices, as settings name it."""
    return (*derivation.source_path, *derivation.keys, *derivation.item_keys)


@lru_cache(4096)
def get_derived_path(derivation: Derivation) -> Path:
    """Return a sibling of the source, so that an archived event has no object in its place.

    >>> get_derived_path(Derivation("sum", ("order", "items"), (), ("price",)))
    ('order', 'items.price.sum()')
    """
    parent_length = len(derivation.source_path) - 1
    keys = get_argument_path(derivation)[parent_length:]
    suffix = "" if derivation.function == "value" else f".{derivation.function}()"
    return (*derivation.source_path[:parent_length], ".".join(keys) + suffix)


def is_currency_path(path: Path) -> bool:
    return path[-1].endswith(CURRENCY_SUFFIX)


def remove_function_suffix(name: str) -> str:
    """
    >>> remove_function_suffix("items.price.sum()")
    'items.price'
    """
    return re.sub(r"(?i)\.(?:currency|domain|length|sum)\(\)$", "", name)


def get_address_path(derivation: Derivation) -> Path:
    """Return the path of the field whose domain `derivation` is."""
    is_in_list = bool(derivation.keys)
    return (
        get_derived_path(derivation._replace(function="value"))
        if is_in_list
        else derivation.source_path
    )


def get_domain(value: Any) -> str | None:
    """
    >>> get_domain("Ann <ann@Mail.Example>")
    'mail.example'
    """
    if type(value) is not str or "@" not in value or len(value) > MAX_TEXT_LENGTH:
        return None
    return value.rpartition("@")[2].strip(" >").lower() or None


def sum_amounts(values: Iterable[Any], money_format: MoneyFormat | None) -> float | None:
    """Return None if no value is a number."""
    total = None
    for value in values:
        number = value if type(value) is float else parse_amount(value, money_format)
        if math.fabs(number) < _MAX_ADDEND_MAGNITUDE:
            total = number if total is None else total + number
    return total


def build_deriver(field: Field) -> Callable[[Any], Scalar]:
    """Return the function from the value of `field`'s source to the value of `field`."""
    assert field.derivation
    (function, _, keys, item_keys), money_format = field.derivation, field.money_format

    def get_value(source: Any) -> Scalar:
        value = _get_nested_value(source, keys)
        return None if type(value) in (list, dict) else value

    def get_length(source: Any) -> Scalar:
        items = _get_nested_value(source, keys)
        return len(items) if type(items) is list else None

    def get_sum(source: Any) -> Scalar:
        items = _get_nested_value(source, keys)
        if type(items) is not list:
            return None
        return sum_amounts(_select_addends(items, item_keys), money_format)

    derivers: dict[str, Callable[[Any], Scalar]] = {
        "value": get_value,
        "length": get_length,
        "sum": get_sum,
        "domain": (lambda source: get_domain(get_value(source))) if keys else get_domain,
        "currency": (lambda source: parse_currency(get_value(source))) if keys else parse_currency,
    }
    return derivers[function]


def _get_nested_value(node: Any, keys: Path) -> Any:
    for key in keys:
        if type(node) is list and node:
            node = node[0]
        if type(node) is not dict:
            return None
        node = node.get(key)
    return node


def _may_be_text_when_stored(value: Any) -> bool:
    return type(value) is str or (type(value) is int and abs(value) >= _MAX_ADDEND_MAGNITUDE)


def _select_addends(items: list[Any], item_keys: Path) -> list[Any]:
    values = items[:MAX_SUMMED_ITEM_COUNT]
    if not item_keys:
        # In `["cvv", 123]`, redaction removes the number.
        return [] if any(map(_may_be_text_when_stored, values)) else values
    for key in item_keys:
        values = [value.get(key) for value in values if type(value) is dict]
    return values


def iter_derived_values(
    source_path: Path, value: Any, keys: Path = ()
) -> Iterator[tuple[Derivation, Any]]:
    """Yield each derivation that applies to `value`. A sum comes as the tuple of its addends."""
    if type(value) is not list:
        if domain := get_domain(value):
            yield Derivation("domain", source_path, keys), domain
        return
    yield Derivation("length", source_path, keys), len(value)
    addends_by_keys: dict[Path, list[Any]] = {}
    if numbers := [item for item in _select_addends(value, ()) if type(item) in (int, float)]:
        addends_by_keys[()] = numbers
    for item in value[:MAX_SUMMED_ITEM_COUNT]:
        for item_keys, leaf in iter_leaves(item) if type(item) is dict else ():
            if type(leaf) not in (list, dict) and leaf != "":
                addend = leaf[: MAX_TEXT_LENGTH + 1] if type(leaf) is str else leaf
                addends_by_keys.setdefault(item_keys, []).append(addend)
    for item_keys, addends in addends_by_keys.items():
        yield Derivation("sum", source_path, keys, item_keys), tuple(addends)
    if value and type(value[0]) is dict and len(source_path) + len(keys) < MAX_FEATURE_DEPTH:
        for item_keys, leaf in iter_leaves(value[0]):
            yield Derivation("value", source_path, (*keys, *item_keys)), leaf
            yield from iter_derived_values(source_path, leaf, (*keys, *item_keys))
