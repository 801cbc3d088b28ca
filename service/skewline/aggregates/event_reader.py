"""Reads the time, the amount and the entities of a batch of JSON events."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skewline.aggregates.event_columns import EventColumns
from skewline.aggregates.event_time import parse_times
from skewline.aggregates.hashing import EntityHasher
from skewline.events.money import parse_amounts
from skewline.events.times.parser import join_time_fields
from skewline.features.amounts import read_amounts
from skewline.features.derivations import build_deriver
from skewline.features.named_reader import NamedFieldReader
from skewline.features.values import Scalar
from skewline.messages.aggregates import MAX_AMOUNT, ValueArray
from skewline.messages.layout import Field, Layout
from skewline.messages.public import normalize_id
from skewline.names import resolve_name
from skewline.settings.aggregates import EntitySettings

_TIME_SAMPLE_SIZE = 20


def find_amount_field(layout: Layout, name: str | None) -> Field | None:
    """Return the field that --amount `name` means."""
    fields = {
        field.path: field
        for field in layout.fields
        if not field.derivation or field.derivation.function == "value"
    }
    path = resolve_name(name, fields) if name else None
    return fields[path] if path else None


def get_reference_currency(field: Field) -> str:
    """Return a currency whose amounts `field` leaves as they are, or the nearest to that."""
    factors = field.currency_factors
    return min(factors, key=lambda currency: abs(math.log(factors[currency])))


class EventColumnReader:
    def __init__(
        self,
        settings: EntitySettings,
        *,
        always_reads_amount: bool = False,
        id_name: str | None = None,
    ) -> None:
        """Without `always_reads_amount`, amounts are read only for entity aggregates."""
        self._settings, secret_key = settings, settings.get_entity_hash_key()
        self._hashers = [EntityHasher(name, secret_key) for name in settings.entity]
        self.field_ids = tuple(hasher.field_id for hasher in self._hashers)
        self._time_names, self._id_name = settings.event_time_names, id_name
        self._amount_name = settings.amount if settings.entity or always_reads_amount else None
        self._amount_field: Field | None = None
        self._layout: Layout | None = None
        self._currency_name = self._currency_source_name = ""
        self._derive_currency: Callable[[Any], Scalar] | None = None
        """Set if `_currency_source_name` is an amount's text or a list that holds the currency."""
        self._reader = self._create_reader()
        self._currency_reader = NamedFieldReader([])

    def _create_reader(self) -> NamedFieldReader:
        names = [*self._settings.entity, *self._time_names, self._amount_name]
        names += [self._currency_source_name, self._id_name]
        list_names = [self._currency_source_name] if self._derive_currency else []
        return NamedFieldReader(
            dict.fromkeys(filter(None, names)), untyped_names=[*self._time_names, *list_names]
        )

    def set_layout(self, layout: Layout) -> None:
        """Read amounts with the money format and the currency factors that `layout` records."""
        if layout is self._layout:
            return
        self._layout, self._amount_field = layout, find_amount_field(layout, self._amount_name)
        currency_path = self._amount_field.currency_path if self._amount_field else ()
        field = next((field for field in layout.fields if field.path == currency_path), None)
        self._derive_currency = build_deriver(field) if field and field.derivation else None
        source_name = ".".join(field.source_path if field else currency_path)
        if (currency_name := ".".join(currency_path), source_name) != (
            self._currency_name,
            self._currency_source_name,
        ):
            self._currency_name, self._currency_source_name = currency_name, source_name
            self._reader = self._create_reader()
            self._currency_reader = NamedFieldReader(filter(None, [currency_name]))

    def read_values(self, events: Sequence[bytes | None]) -> dict[str, list[Scalar]]:
        """Return a value for every event, by field name. An invalid event has only None."""
        columns, values_by_name = self._reader.read_columns(events)
        for row in sorted(columns.rejected_rows):
            for values in values_by_name.values():
                values.insert(row, None)
        if self._derive_currency:
            values_by_name[self._currency_name] = self._read_currencies(events, values_by_name)
        return values_by_name

    def _read_currencies(
        self, events: Sequence[bytes | None], values_by_name: dict[str, list[Scalar]]
    ) -> list[Scalar]:
        assert self._derive_currency
        sources = values_by_name[self._currency_source_name]
        currencies = list(map(self._derive_currency, sources))
        if all(currencies):
            return currencies
        # A row of a CSV file has no text or list to derive from, but a key for the currency.
        rows = [
            row
            for row, amount in enumerate(values_by_name[self._amount_name or ""])
            if amount is not None and type(sources[row]) not in (str, list)
        ]
        columns, key_values = self._currency_reader.read_columns([events[row] for row in rows])
        valid_rows = (row for index, row in enumerate(rows) if index not in columns.rejected_rows)
        for row, currency in zip(valid_rows, key_values[self._currency_name], strict=True):
            currencies[row] = currency
        return currencies

    def list_ids(self, values_by_name: dict[str, list[Scalar]]) -> list[str | None]:
        """Every id is None without `id_name`."""
        if self._id_name:
            return list(map(normalize_id, values_by_name[self._id_name]))
        return [None] * len(next(iter(values_by_name.values())))

    def sample_time_values(self, values_by_name: dict[str, list[Scalar]]) -> Sequence[Any]:
        """Return the unparsed times of some of the events, for a check of their format."""
        columns = [values_by_name[name] for name in self._time_names]
        return join_time_fields([c[:: 1 + len(c) // _TIME_SAMPLE_SIZE] for c in columns])

    def build_columns(self, values_by_name: dict[str, list[Scalar]]) -> EventColumns:
        """A time is NaN if it is missing or invalid, or if there is no time field."""
        settings, event_count = self._settings, len(next(iter(values_by_name.values())))
        columns = EventColumns.create_missing(event_count, len(self._hashers))
        for index, name in enumerate(settings.entity):
            columns.hashes[index] = self._hashers[index].hash_values(values_by_name[name])
        if self._time_names:
            time_values = join_time_fields([values_by_name[name] for name in self._time_names])
            columns.times[:] = parse_times(time_values, settings.time_format)
        if self._amount_name:
            currencies = values_by_name.get(self._currency_name)
            columns.amounts[:] = self._read_amounts(values_by_name[self._amount_name], currencies)
        return columns

    def _read_amounts(self, values: list[Scalar], currencies: list[Scalar] | None) -> ValueArray:
        field = self._amount_field
        amounts = read_amounts(field, values, currencies) if field else parse_amounts(values, None)
        return np.where(np.abs(amounts) <= MAX_AMOUNT, amounts, np.nan)
