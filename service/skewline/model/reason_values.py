"""Reads an input's value and baseline in the event's own units, without private data."""

import math
from collections.abc import Callable

import numpy as np

from skewline.aggregates.event_reader import find_amount_field
from skewline.events.redaction import MASK, EventRedactor
from skewline.features.aggregate_columns import NOT_COMPUTED, AggregateBatch, round_aggregate
from skewline.features.amounts import get_currency_factor
from skewline.features.decoder import DecodedBatch
from skewline.features.field_reader import MISSING_CODE
from skewline.features.values import (
    MAX_NUMBER_MAGNITUDE,
    MAX_TEXT_LENGTH,
    Scalar,
    normalize_category,
)
from skewline.messages.layout import AggregateField, Field
from skewline.messages.score_decoding import ReasonMessage
from skewline.model.baselines import get_baseline_value
from skewline.model.serving_model import Model
from skewline.model.storable_fields import select_storable_features
from skewline.names import Path

type _Reader = Callable[[DecodedBatch, AggregateBatch | None, int], ReasonMessage | None]
"""Returns the reason of one row, or None if the input has no value that can be reported."""

_AMOUNT_STATISTICS = ("mean_amount", "amount_sum_1d")
_BOOLEANS: dict[Scalar, Scalar] = {"true": True, "false": False}
_MIN_CARD_NUMBER = 1e10
_MAX_EXACT_INTEGER = 2.0**53


class ReasonReaders(dict[int, _Reader]):
    """Maps an index in `layout.inputs` to its reader, which is built when it is first used."""

    def __init__(self, model: Model, redactor: EventRedactor) -> None:
        self._decoder, self._redactor = model.decoder, redactor
        self._layout = layout = model.record.layout
        self._amount_name = model.record.settings.get("amount")
        self._amount_field = find_amount_field(layout, self._amount_name)
        self._fields = {field.path: field for field in layout.features}
        self._column_indices = {
            field.path: index
            for kind in ("number", "category")
            for index, field in enumerate(f for f in layout.features if f.kind == kind)
        }
        self._name_paths = select_storable_features(layout, redactor)
        self.private_indices = np.flatnonzero(
            [field.path not in self._name_paths for field in layout.features]
        )

    def matches_model(self, model: Model) -> bool:
        """Models of one layout share a decoder."""
        amount_name = model.record.settings.get("amount")
        return model.decoder is self._decoder and amount_name == self._amount_name

    def __missing__(self, index: int) -> _Reader:
        field = self._layout.inputs[index]
        if isinstance(field, AggregateField):
            reader = self._build_aggregate_reader(field)
        else:
            is_number = field.kind == "number"
            reader = (self._build_number_reader if is_number else self._build_category_reader)(
                field
            )
            if name_paths := self._name_paths[field.path]:
                reader = self._skip_removed_names(reader, name_paths)
        self[index] = reader
        return reader

    def _build_number_reader(self, field: Field) -> _Reader:
        name, column_index = field.name, self._column_indices[field.path]
        median = get_baseline_value(field)
        baseline = self._format_number(field, median) if isinstance(median, float) else None
        is_sum, has_currency = field.is_sum, bool(field.currency_path)

        def read_reason(batch: DecodedBatch, _: AggregateBatch | None, row: int) -> ReasonMessage:
            number = batch.unscaled_numbers.item(row, column_index)
            value = self._format_number(field, round(number, 9) if is_sum else number)
            if not has_currency:
                return ReasonMessage(name, value, baseline)
            factor = self._read_currency_factor(field, batch, row)
            return ReasonMessage(name, value, _convert_amount(baseline, factor))

        return read_reason

    def _format_number(self, field: Field, number: float) -> Scalar:
        if -_MIN_CARD_NUMBER < number < _MIN_CARD_NUMBER:
            return int(number) if number.is_integer() else number
        if not abs(number) < MAX_NUMBER_MAGNITUDE:
            return None
        if abs(number) >= _MAX_EXACT_INTEGER:
            # Rounding has broken a card number's checksum, so keep only what a mask would.
            return float(f"{number:.6g}")
        [masked_value] = self._redactor.mask_values(field.path, [int(abs(number))])
        if type(masked_value) is str:
            return masked_value
        return int(number) if number.is_integer() else number

    def _build_category_reader(self, field: Field) -> _Reader:
        baseline = self._format_category(field, get_baseline_value(field))
        is_domain = bool(field.derivation and field.derivation.function == "domain")
        column_index = self._column_indices[field.path]
        reasons_by_code = {
            code: ReasonMessage(field.name, self._format_category(field, value), baseline)
            for code, value in [(MISSING_CODE, None), *enumerate(field.category_frequencies)]
        }

        def read_reason(batch: DecodedBatch, _: AggregateBatch | None, row: int) -> ReasonMessage:
            if reason := reasons_by_code.get(batch.category_codes.item(row, column_index)):
                return reason
            # A domain without a column can be one person's.
            value = MASK if is_domain else self._read_category(field.path, batch, row)
            return ReasonMessage(field.name, self._format_category(field, value), baseline)

        return read_reason

    def _format_category(self, field: Field, value: Scalar) -> Scalar:
        if value is None:
            return None
        # Mask first, since truncation could split a card number.
        [masked_value] = self._redactor.mask_values(field.path, [value])
        text = normalize_category(masked_value)[:MAX_TEXT_LENGTH]
        return _BOOLEANS.get(text, text)

    def _read_category(self, path: Path, batch: DecodedBatch, row: int) -> Scalar:
        column_index = self._column_indices[path]
        code = batch.category_codes.item(row, column_index)
        if 0 <= code < len(values := list(self._fields[path].category_frequencies)):
            return values[code]
        return batch.get_other_value(row, column_index, self._fields[path])

    def _read_currency_factor(self, field: Field, batch: DecodedBatch, row: int) -> float:
        return get_currency_factor(field, self._read_category(field.currency_path, batch, row))

    def _skip_removed_names(self, reader: _Reader, name_paths: list[Path]) -> _Reader:
        """In `{"name": "cvv", "value": 123}`, the name decides whether the value is private."""

        def read_reason(
            batch: DecodedBatch, aggregates: AggregateBatch | None, row: int
        ) -> ReasonMessage | None:
            is_removed = any(
                self._redactor.is_removed_name(path, self._read_category(path, batch, row))
                for path in name_paths
            )
            return None if is_removed else reader(batch, aggregates, row)

        return read_reason

    def _build_aggregate_reader(self, field: AggregateField) -> _Reader:
        name, baseline, amount_field = field.name, get_baseline_value(field), self._amount_field
        if field.path[0] not in _AMOUNT_STATISTICS or not (
            amount_field and amount_field.currency_path
        ):
            amount_field = None

        def read_reason(
            batch: DecodedBatch, aggregates: AggregateBatch | None, row: int
        ) -> ReasonMessage | None:
            if not aggregates or name not in aggregates.names:
                return None
            number = aggregates.values.item(aggregates.names.index(name), row)
            if number == NOT_COMPUTED:
                return None
            value = None if math.isnan(number) else round_aggregate(number)
            if not amount_field:
                return ReasonMessage(name, value, baseline)
            factor = self._read_currency_factor(amount_field, batch, row)
            return ReasonMessage(
                name, _convert_amount(value, factor), _convert_amount(baseline, factor)
            )

        return read_reason


def _convert_amount(amount: Scalar, factor: float) -> Scalar:
    """Convert from the reference scale. An unknown currency has no `factor`, so is left on it."""
    if isinstance(amount, int | float) and factor != 1 and not math.isnan(factor):
        return float(f"{amount / factor:.6g}")
    return amount
