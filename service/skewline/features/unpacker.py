"""Generates the loop that packs decoded events into rows."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np

from skewline.events.money import parse_amount
from skewline.features.object_schema import ObjectSchema, get_variable_name
from skewline.features.values import Scalar
from skewline.messages.layout import MoneyFormat
from skewline.names import Path

UNREADABLE_AMOUNT = math.inf
"""The cell of a value that is neither missing nor an amount."""


class CategoryCodes(NamedTuple):
    codes_by_value: Mapping[Scalar, int]
    default_code: int
    boolean_codes: tuple[int, int] | None = None
    """The codes of false and true, if they differ from those of 0 and 1, which are equal keys."""
    is_open: bool = False
    """True if many values have no code. It is then faster to keep every value than only those."""


class AmountText(NamedTuple):
    """A number that can be written as text."""

    money_format: MoneyFormat | None


class DerivedValue(NamedTuple):
    """It is computed from its source. If that gives None, as in an archived event, it is read."""

    value_type: AmountText | CategoryCodes
    source_path: Path
    source_type: Any
    """`Scalar` or `Any`."""
    derive: Callable[[Any], Scalar]


def compile_unpacker(
    root_schema: ObjectSchema,
    number_types: Mapping[Path, Any],
    codes: Mapping[Path, CategoryCodes],
    derived: Mapping[Path, DerivedValue],
    scalar_paths: Sequence[Path],
) -> Callable[..., None]:
    """For each event it appends the numbers and codes to `rows`, and extends `values`.

    `values` gets the open categories and then the scalars. Each other category has a dict argument,
    which gets the values without a code, by row.

    The generated source has only generated names, such as `event.f0`, and no event data.
    """
    namespace: dict[str, Any] = {
        "pack": struct.Struct(f"{len(number_types)}d{len(codes)}q").pack,
        "nan": np.nan,
        "starmap": starmap,
        "astuple": msgspec.structs.astuple,
        "read_amount": _read_amount,
    }
    statements, expressions = [], {}
    for path, expression, field_type in root_schema.iter_members("event"):
        expressions[path] = expression
        if isinstance(field_type, ObjectSchema):
            object_variable = get_variable_name(expression)
            namespace[f"empty_{object_variable}"] = field_type.struct()
            statements.append(f"{object_variable} = {expression} or empty_{object_variable}")
    member_expressions = list(expressions.values())
    scalar_expressions = [expressions[path] for path in scalar_paths]
    for index, (path, derived_value) in enumerate(derived.items()):
        namespace[f"derive{index}"], source = (
            derived_value.derive,
            expressions[derived_value.source_path],
        )
        statements.append(
            f"derived{index} = {expressions[path]} "
            f"if {source} is None or (value := derive{index}({source})) is None else value"
        )
        expressions[path] = f"derived{index}"
    # A number field that is now the id must keep its exact digits, so its feature is missing.
    expression_templates = {
        float: "{0}",
        float | None: "nan if {0} is None else {0}",
        Scalar: "nan",
        Any: "nan",
    }
    cell_expressions = [
        f"read_amount({expressions[path]}, {field_type.money_format!r})"
        if isinstance(field_type, AmountText)
        else expression_templates[field_type].format(expressions[path])
        for path, field_type in number_types.items()
    ]
    parameter_names = ["events", "rows", "values"]
    for index, (path, category_codes) in enumerate(codes.items()):
        namespace[f"code{index}"] = category_codes.codes_by_value.get
        namespace[f"boolean_codes{index}"] = category_codes.boolean_codes
        cell_expressions.append(_format_code_expression(index, expressions[path], category_codes))
        parameter_names += [] if category_codes.is_open else [f"others{index}"]
    open_expressions = [expressions[path] for path, item in codes.items() if item.is_open]
    value_expressions = [*open_expressions, *scalar_expressions]
    statements.append(f"rows.append(pack({', '.join(cell_expressions)}))")
    if value_expressions:
        statements.append(f"values.extend(({', '.join(value_expressions)},))")
    body = f"for event in events: {'; '.join(statements)}"
    if len(statements) == 1 and cell_expressions == member_expressions:
        body = "rows.extend(starmap(pack, map(astuple, events)))"
    exec(f"def unpack({', '.join(parameter_names)}):\n {body}", namespace)
    return namespace.pop("unpack")


def _format_code_expression(index: int, value: str, category_codes: CategoryCodes) -> str:
    default_code = f"{category_codes.default_code:d}"
    expression = f"code{index}({value}, {default_code})"
    if not category_codes.is_open:
        fallback = f"others{index}.__setitem__(len(rows), {value}) or {default_code}"
        expression = f"(code if (code := code{index}({value})) is not None else {fallback})"
    if category_codes.boolean_codes:
        return f"boolean_codes{index}[{value}] if type({value}) is bool else {expression}"
    return expression


def _read_amount(value: Scalar, money_format: MoneyFormat | None) -> float:
    if value is None or value == "":
        return math.nan
    amount = parse_amount(value, money_format)
    return UNREADABLE_AMOUNT if math.isnan(amount) else amount
