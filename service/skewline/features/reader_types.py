"""Translates a layout's field to the type by which `FieldReader` reads it."""

from typing import Any

from skewline.features.derivations import build_deriver
from skewline.features.field_reader import MISSING_CODE
from skewline.features.unpacker import AmountText, CategoryCodes, DerivedValue
from skewline.features.values import Scalar, list_equivalent_values
from skewline.messages.layout import Field

_MIN_OPEN_FRACTION = 0.1


def build_reader_type(field: Field, *, is_currency: bool) -> Any:
    value_type: AmountText | CategoryCodes
    if field.kind == "category":
        value_type = _build_category_codes(field, is_currency=is_currency)
    elif field.money_format or field.derivation:
        value_type = AmountText(field.money_format)
    else:
        return float | None if field.missing_rate else float
    if not (derivation := field.derivation):
        return value_type
    reads_text = derivation.function in ("currency", "domain") and not derivation.keys
    source_type = Scalar if reads_text else Any
    return DerivedValue(value_type, derivation.source_path, source_type, build_deriver(field))


def _build_category_codes(field: Field, *, is_currency: bool) -> CategoryCodes:
    codes_by_text = {text: code for code, text in enumerate(field.category_frequencies)}
    default_code = len(codes_by_text)
    # True == 1 and False == 0, so the numbers are inserted last and booleans get their own lookup.
    codes = {
        value: codes_by_text[text]
        for text in sorted(codes_by_text, key=lambda text: text in ("0", "1"))
        for value in list_equivalent_values(text)
    }
    # An imported "usd" must find the factor of a live "USD".
    for text, code in codes_by_text.items() if is_currency else ():
        codes.setdefault(text.lower(), code)
        codes.setdefault(text.upper(), code)
    boolean_codes = None
    if codes_by_text.keys() >= {"true", "1"} or codes_by_text.keys() >= {"false", "0"}:
        boolean_codes = (
            codes_by_text.get("false", default_code),
            codes_by_text.get("true", default_code),
        )
    other_fraction = 1 - field.missing_rate - sum(field.category_frequencies.values())
    return CategoryCodes(
        codes | {None: MISSING_CODE, "": MISSING_CODE},
        default_code,
        boolean_codes,
        is_open=other_fraction > _MIN_OPEN_FRACTION or boolean_codes is not None,
    )
