"""The fields that moved an event's score most, beside their usual values."""

from typing import Any

import numpy as np

from skewline.features.amounts import get_currency_factor
from skewline.features.decoder import Matrix
from skewline.features.derivations import build_deriver
from skewline.features.values import Scalar
from skewline.messages import layout
from skewline.messages.public import AggregateValues, Message
from skewline.model.aggregate_descriptions import AmountUnit, describe_aggregate, format_usual_value
from skewline.model.baselines import get_baseline_value
from skewline.model.explanations import compute_field_contributions
from skewline.model.serving_model import Model
from skewline.web.review.case_summary import Leaves
from skewline.web.review.value_formats import format_number, format_value

_MAX_DRIVER_COUNT = 4
_MIN_CONTRIBUTION = 0.01
_USUAL_DIGIT_COUNT = 5


class Driver(Message):
    field: str
    value: str
    usual: str
    effect: float
    """The field's contribution to the margin. Positive values indicate fraud."""


def build_drivers(
    model: Model,
    feature_row: Matrix,
    leaves: Leaves,
    aggregates: AggregateValues,
    amount_unit: AmountUnit | None,
) -> list[Driver]:
    fields_by_path = {field.path: field for field in model.record.layout.features}
    contributions, drivers = compute_field_contributions(model, feature_row), []
    for index in np.argsort(-np.abs(contributions))[:_MAX_DRIVER_COUNT]:
        if abs(effect := contributions[index]) < _MIN_CONTRIBUTION:
            break
        field = model.record.layout.inputs[index]
        if isinstance(field, layout.AggregateField):
            description = describe_aggregate(field.name, aggregates.get(field.name), amount_unit)
            name, usual_value = description.title, format_usual_value(field, amount_unit)
            value = description.value if field.name in aggregates else "not computed"
        else:
            name, value = field.name, _format_field_value(field, leaves)
            currency_field = fields_by_path.get(field.currency_path)
            currency = _get_field_value(currency_field, leaves) if currency_field else None
            usual_value = _format_baseline_value(field, currency)
        drivers.append(Driver(field=name, value=value, usual=usual_value, effect=effect))
    return drivers


def _get_field_value(field: layout.Field, leaves: Leaves) -> Any:
    value = build_deriver(field)(leaves.get(field.source_path)) if field.derivation else None
    return leaves.get(field.path) if value is None else value


def _format_field_value(field: layout.Field, leaves: Leaves) -> str:
    if (value := _get_field_value(field, leaves)) is None:
        return "missing"
    return (
        format_number(value, 10) if field.is_sum and type(value) is float else format_value(value)
    )


def _format_baseline_value(field: layout.Field, currency: Scalar) -> str:
    """An amount's usual value is given in the event's `currency`."""
    if (value := get_baseline_value(field)) is None or isinstance(value, str):
        return "missing" if value is None else value
    if not currency:
        return format_number(value, _USUAL_DIGIT_COUNT)
    if np.isnan(amount := value / get_currency_factor(field, currency)):
        return f"unknown in {currency}"
    return f"{format_number(amount, _USUAL_DIGIT_COUNT)} {currency}"
