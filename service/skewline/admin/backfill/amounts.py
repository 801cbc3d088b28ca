"""Scales a file's amounts by their currencies, as the scorers scale those of live events."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from skewline.admin.backfill.history import History, HistorySettings
from skewline.aggregates.event_reader import (
    EventColumnReader,
    find_amount_field,
    get_reference_currency,
)
from skewline.bus.port import Bus
from skewline.datasets.columns import RowChunk
from skewline.datasets.table import Table
from skewline.drivers.model_reader import read_model_registry
from skewline.features.layout_inference import infer_layout
from skewline.messages.aggregates import ValueArray
from skewline.messages.layout import Field, Layout
from skewline.messages.topics import Topics
from skewline.settings.learning import FieldSettings
from skewline.step_output import StepOutput

_SAMPLE_SIZE = 2000


class AmountScaler:
    """It uses the serving model's factors. Before the first model, it estimates them."""

    def __init__(self, settings: HistorySettings) -> None:
        self._settings = settings
        self._sample: list[bytes] = []
        self._sample_step = 1
        self.summary: str | None = None

    def sample_chunks(self, chunks: Iterable[RowChunk]) -> Iterator[RowChunk]:
        """Yield `chunks`, and keep evenly spaced events: a file may be sorted by currency."""
        for chunk in chunks:
            selected_events = list(compress(chunk.plain_events, ~chunk.get_skipped_mask()))
            self._sample += filter(None, selected_events[:: self._sample_step])
            while len(self._sample) > 2 * _SAMPLE_SIZE:
                self._sample, self._sample_step = self._sample[::2], 2 * self._sample_step
            yield chunk

    def scale_amounts(self, history: History, table: Table, bus: Bus) -> History:
        """Compute the fingerprints first: the factors can differ between two backfills."""
        if not self._settings.amount:
            return history
        live_layout = self._read_live_layout(bus)
        live_field = find_amount_field(live_layout, self._settings.amount)
        layout = live_layout if live_field else self._infer_layout()
        field = find_amount_field(layout, self._settings.amount)
        if not field or not (
            field.currency_factors
            or field.sentinels
            or field.money_format in ("decimal_comma", "base64")
        ):
            return history
        reader = EventColumnReader(self._settings.model_copy(update={"time": None}))
        reader.set_layout(layout)
        amounts = np.concatenate(
            [
                reader.build_columns(reader.read_values(chunk.plain_events)).amounts
                for chunk in table
            ]
        )
        if field.currency_factors:
            self.summary = _describe_scaling(
                field, history.events.amounts, amounts, is_live=bool(live_field)
            )
        return replace(history, events=replace(history.events, amounts=amounts))

    def _read_live_layout(self, bus: Bus) -> Layout:
        topics = Topics(self._settings.name)
        if not bus.get_partition_count(topics.models):
            return Layout()
        model = read_model_registry(bus, topics, StepOutput()).serving_model
        return model.record.layout if model else Layout()

    def _infer_layout(self) -> Layout:
        settings = FieldSettings(amount=self._settings.amount)
        return Layout(fields=infer_layout(self._sample, settings))


def _describe_scaling(
    field: Field, raw_amounts: ValueArray, amounts: ValueArray, *, is_live: bool
) -> str:
    currency_name, reference = ".".join(field.currency_path), get_reference_currency(field)
    if np.array_equal(raw_amounts, amounts, equal_nan=True):
        return (
            f"The service scales {field.name} by {currency_name}. Every amount of the file counts "
            f"as {reference}; if that is wrong, the file lacks the column {currency_name}."
        )
    source = "the service's factors" if is_live else "factors estimated from the file"
    text = f"Amounts are scaled by {currency_name} to {reference}, with {source}."
    if dropped_count := int(np.isnan(amounts).sum() - np.isnan(raw_amounts).sum()):
        text += f" {dropped_count:,} events count without their amount: its currency has no factor."
    return text
