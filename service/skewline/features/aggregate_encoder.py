"""Infers the scaling of aggregates, and writes them to the last columns of a feature matrix."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from skewline.features.aggregate_columns import (
    NOT_COMPUTED,
    STATISTICS,
    format_aggregate_name,
    list_aggregate_paths,
)
from skewline.messages.layout import AggregateField
from skewline.messages.stored_event import StoredEvent
from skewline.settings.aggregates import EntitySettings

type Float32Array = NDArray[np.float32]

_MIN_SPREAD = 0.25
"""Most aggregates are nearly constant while the tables fill, and must not be magnified."""
_MAX_SCALED_MAGNITUDE = 8.0
_MIN_RATIO = 1e-9
_MIN_RECENCY_SECONDS = 3600
MIN_SAMPLE_COUNT = 20


def infer_aggregate_fields(
    sample: Sequence[StoredEvent], settings: EntitySettings
) -> tuple[AggregateField, ...]:
    """Return the aggregates that enough of `sample` was scored with."""
    paths = list_aggregate_paths(settings)
    names = tuple(map(format_aggregate_name, paths))
    fields = []
    for path, name, values in zip(paths, names, read_stored_values(sample, names), strict=True):
        values = values[values != NOT_COMPUTED]
        if not len(values) or len(values) < min(MIN_SAMPLE_COUNT, len(sample)):
            continue
        encoding, scale, has_missing_indicator, _ = STATISTICS[path[0]]
        field = AggregateField(name=name, path=path, kind="number", encoding=encoding, scale=scale)
        numbers = _transform_values(field, values)
        is_missing = np.isnan(numbers)
        parameters = {"missing_rate": float(is_missing.mean()) if has_missing_indicator else 0.0}
        if encoding != "cycle" and not is_missing.all():
            parameters["centre"] = float(np.median(numbers[~is_missing]))
            parameters["spread"] = max(float(numbers[~is_missing].std()), _MIN_SPREAD)
        fields.append(field.model_copy(update=parameters))
    return tuple(fields)


def read_stored_values(events: Sequence[StoredEvent], names: tuple[str, ...]) -> Float32Array:
    """Return a row for each of `names`, and a column for each event."""
    decode = _build_value_decoder(names).decode
    rows = [msgspec.structs.astuple(decode(event.aggregates or b"{}")) for event in events]
    return np.array(rows, np.float32).reshape(len(events), len(names)).T


@lru_cache(8)
def _build_value_decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[msgspec.Struct]:
    keys = {f"f{index}": name for index, name in enumerate(names)}
    members = [(attribute_name, float | None, NOT_COMPUTED) for attribute_name in keys]
    return msgspec.json.Decoder(msgspec.defstruct("Aggregates", members, rename=keys, gc=False))


def encode_aggregates(
    fields: Sequence[AggregateField], names: Sequence[str], values: Float32Array
) -> Float32Array:
    """Return the columns of `fields`. A missing value gets the typical one, which scales to 0."""
    values_by_name = dict(zip(names, values, strict=True))
    rows = np.zeros((sum(field.width for field in fields), values.shape[1]), np.float32)
    row = 0
    with np.errstate(all="ignore"):
        for field in fields:
            if (field_values := values_by_name.get(field.name)) is not None:
                _encode_field(field, field_values, rows[row : row + field.width])
            row += field.width
        np.copyto(rows, 0, where=~np.isfinite(rows))
    return rows.clip(-_MAX_SCALED_MAGNITUDE, _MAX_SCALED_MAGNITUDE, out=rows).T


def _encode_field(field: AggregateField, values: Float32Array, rows: Float32Array) -> None:
    numbers = _transform_values(field, values)
    if field.encoding == "cycle":
        np.cos(numbers, out=rows[0])
        np.sin(numbers, out=rows[1])
        return
    np.multiply(numbers - field.centre, 1 / field.spread, out=rows[0])
    if field.has_missing_indicator:
        rows[1] = np.isnan(values)


def _transform_values(field: AggregateField, values: Float32Array) -> Float32Array:
    match field.encoding:
        case "log":
            # Several times faster than log1p, whose precision near 0 is not needed.
            return np.log(1 + np.abs(values))
        case "log_ratio":
            return np.log(np.maximum(values, _MIN_RATIO))
        case "recency":
            # An entity without the event is like one that had it long ago.
            return np.fmax(np.log(1 + field.scale / (np.abs(values) + _MIN_RECENCY_SECONDS)), 0)
        case "cycle":
            return values * (2 * np.pi / field.scale)
    return values
