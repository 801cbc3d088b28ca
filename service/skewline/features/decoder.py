"""Decodes a batch of JSON events to a scaled matrix, for scoring, training and replays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skewline.events.parsing import InvalidEventError
from skewline.features.aggregate_columns import AggregateBatch
from skewline.features.aggregate_encoder import encode_aggregates, read_stored_values
from skewline.features.amounts import NumberConverter
from skewline.features.field_reader import MISSING_CODE, CategoryValues, FieldColumns, FieldReader
from skewline.features.id_reader import IdReader
from skewline.features.reader_types import build_reader_type
from skewline.features.stored_reader import StoredEventReader
from skewline.features.values import MAX_NUMBER_MAGNITUDE, Scalar
from skewline.messages.layout import Field, Layout
from skewline.messages.stored_event import StoredEvent
from skewline.names import Path

Matrix = NDArray[np.float32]

# These limits prevent an extreme value from dominating a fit.
_MAX_ARCSINH_INPUT, _MAX_SCALED_MAGNITUDE = 3000.0, 16.0
_CHUNK_EVENT_COUNT, _CHUNK_BYTES = 2000, 8 * 2**20


@dataclass(frozen=True)
class DecodedBatch:
    """One row for each event that is not rejected."""

    features: Matrix
    ids: list[str | None] | None
    unscaled_numbers: NDArray[np.float64]
    """Each amount is in its own currency. A sentinel is NaN."""
    converted_numbers: NDArray[np.float64]
    """The same, with each amount on the reference currency's scale."""
    missing_masks: dict[Path, NDArray[np.bool_]]
    """A mask of the rows that lack the feature, for each feature that some row lacks."""
    wrong_type_counts: dict[Path, int]
    rejected_rows: dict[int, InvalidEventError]
    category_codes: NDArray[np.int64]
    category_values: list[CategoryValues]

    def get_other_value(self, row: int, category_index: int, field: Field) -> Scalar:
        """Return None unless the row's value of `field` has no column of its own."""
        if self.category_codes.item(row, category_index) != len(field.category_frequencies):
            return None
        return self.category_values[category_index][row]


class Decoder:
    def __init__(self, layout: Layout, id_field: str | None = None) -> None:
        self.layout = layout
        column_slices = list(layout.iter_column_slices())[: len(layout.features)]
        self._aggregate_names = tuple(field.name for field in layout.aggregates)
        self.number_fields = [field for field, _ in column_slices if field.kind == "number"]
        self._number_columns = np.array(
            [columns.start for field, columns in column_slices if field.kind == "number"], int
        )
        self._centres = np.array([field.centre for field in self.number_fields])
        self._knees = np.array([field.knee for field in self.number_fields], np.float32)
        self._scales = np.array(
            [1 / (field.spread * field.knee) for field in self.number_fields], np.float32
        )
        self._category_start_columns = [
            (field.path, columns.start)
            for field, columns in column_slices
            if field.kind == "category"
        ]
        self._missing_columns = {
            field.path: columns.stop - 1
            for field, columns in column_slices
            if field.has_missing_indicator
        }
        self._converter = NumberConverter(layout)
        currency_paths = {field.currency_path for field in self.number_fields}
        field_types = {
            field.path: build_reader_type(field, is_currency=field.path in currency_paths)
            for field in layout.features
        }
        self._id_reader = IdReader([id_field], field_types) if id_field else None
        self._reader = self._id_reader.field_reader if self._id_reader else FieldReader(field_types)

    def has_same_inputs(self, layout: Layout) -> bool:
        """Return whether a decoder of `layout` would give the same features."""
        return layout is self.layout or (
            layout.fields == self.layout.fields and layout.aggregates == self.layout.aggregates
        )

    def decode(self, values: Sequence[bytes | None]) -> DecodedBatch:
        """The aggregates' columns are 0 until `write_aggregates` fills them."""
        if self._id_reader:
            columns, ids_by_name = self._id_reader.read_columns(values)
            return self._build_batch(columns, *ids_by_name.values())
        return self._build_batch(self._reader.read_columns(values))

    def decode_any_spelling(self, values: Sequence[bytes | None]) -> DecodedBatch:
        """Like `decode`, without ids, for valid events with any letter case and flattening."""
        events = [value or b"" for value in values]
        return self._build_batch(self._stored_reader.read_columns(events, keeps_values=True))

    def write_aggregates(self, features: Matrix, aggregates: AggregateBatch | None) -> None:
        if aggregates and self.layout.aggregates:
            features[:, self.layout.aggregate_columns] = encode_aggregates(
                self.layout.aggregates, aggregates.names, aggregates.values
            )

    def decode_features(self, events: Sequence[StoredEvent]) -> Matrix:
        """Return the features of `events`, which must be valid, as stored events are.

        Unlike `decode`, it matches a field in any letter case and flattening, enveloped or not.
        """
        features = self.decode_json([event.json for event in events])
        if names := self._aggregate_names:
            features[:, self.layout.aggregate_columns] = encode_aggregates(
                self.layout.aggregates, names, read_stored_values(events, names)
            )
        return features

    def decode_json(self, values: Sequence[bytes]) -> Matrix:
        """Like `decode_features`, but the aggregates' columns are 0."""
        return np.concatenate([batch.features for batch in self._decode_chunks(values)])

    def find_missing_masks(self, events: Sequence[StoredEvent]) -> dict[Path, NDArray[np.bool_]]:
        """Return `DecodedBatch.missing_masks` for the rows of `decode_features`."""
        masks: dict[Path, NDArray[np.bool_]] = {}
        start_row = 0
        for batch in self._decode_chunks([event.json for event in events]):
            rows = slice(start_row, start_row + len(batch.features))
            for path, mask in batch.missing_masks.items():
                masks.setdefault(path, np.zeros(len(events), bool))[rows] = mask
            start_row = rows.stop
        return masks

    @cached_property
    def _stored_reader(self) -> StoredEventReader:
        return StoredEventReader(self.layout, self._reader)

    def _decode_chunks(self, values: Sequence[bytes]) -> Iterator[DecodedBatch]:
        # Decode in chunks: one long call would hold the GIL and block the scoring thread.
        max_event_bytes = max(map(len, values), default=1)
        chunk_size = max(1, min(_CHUNK_EVENT_COUNT, _CHUNK_BYTES // max_event_bytes))
        for start in range(0, max(len(values), 1), chunk_size):
            chunk = values[start : start + chunk_size]
            yield self._build_batch(self._stored_reader.read_columns(chunk))

    def _build_batch(
        self, columns: FieldColumns, ids: list[str | None] | None = None
    ) -> DecodedBatch:
        missing_masks: dict[Path, NDArray[np.bool_]] = {}
        numbers = self._converter.remove_sentinels(columns.numbers)
        converted_numbers = self._converter.convert_currencies(numbers, columns.codes)
        features = scaled = self._scale_numbers(converted_numbers, missing_masks)
        if self.layout.width > scaled.shape[1]:
            features = np.zeros((len(numbers), self.layout.width), np.float32)
            features[:, self._number_columns] = scaled
            self._one_hot_encode_categories(columns.codes, features, missing_masks)
            for path in missing_masks.keys() & self._missing_columns.keys():
                features[:, self._missing_columns[path]] = missing_masks[path]
        wrong_type_counts = {
            field.path: count
            for field in self.layout.features
            if (count := columns.wrong_type_counts[field.path])
        }
        return DecodedBatch(
            features,
            ids,
            numbers,
            converted_numbers,
            missing_masks,
            wrong_type_counts,
            columns.rejected_rows,
            columns.codes,
            columns.category_values,
        )

    def _scale_numbers(
        self, numbers: NDArray[np.float64], missing_masks: dict[Path, Any]
    ) -> Matrix:
        with np.errstate(over="ignore"):
            scaled = np.subtract(numbers, self._centres, out=np.empty(numbers.shape, np.float32))
            if (
                scaled.size
                and not -MAX_NUMBER_MAGNITUDE < scaled.min() <= scaled.max() < MAX_NUMBER_MAGNITUDE
            ):
                missing_mask = ~(np.abs(scaled) < MAX_NUMBER_MAGNITUDE)
                scaled[missing_mask] = 0
                for index in np.flatnonzero(missing_mask.any(axis=0)):
                    missing_masks[self.number_fields[index].path] = missing_mask[:, index]
            scaled *= self._scales
        scaled.clip(-_MAX_ARCSINH_INPUT, _MAX_ARCSINH_INPUT, out=scaled)
        np.multiply(_compute_arcsinh(scaled), self._knees, out=scaled)
        return scaled.clip(-_MAX_SCALED_MAGNITUDE, _MAX_SCALED_MAGNITUDE, out=scaled)

    def _one_hot_encode_categories(
        self, codes: NDArray[np.int64], features: Matrix, missing_masks: dict[Path, Any]
    ) -> None:
        flat_features = features.reshape(-1)
        row_offsets = np.arange(len(features)) * self.layout.width
        for (path, start_column), field_codes in zip(
            self._category_start_columns, codes.T, strict=True
        ):
            missing_mask, flat_indices = (
                field_codes == MISSING_CODE,
                row_offsets + start_column + field_codes,
            )
            if missing_mask.any():
                missing_masks[path] = missing_mask
                flat_indices = flat_indices[~missing_mask]
            flat_features[flat_indices] = 1


def _compute_arcsinh(x: Matrix) -> Matrix:
    """Five times as fast as np.arcsinh, which is vectorized only with AVX-512."""
    result = np.square(x)
    result += 1
    np.sqrt(result, out=result)
    result += np.abs(x)
    return np.copysign(np.log(result, out=result), x, out=result)
