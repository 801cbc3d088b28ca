"""Converts the rows of a frame, an array or a list to the JSON events that a scorer reads."""

import io
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
import polars as pl

from skewline.events.parsing import InvalidEventError, parse_event
from skewline.features.event_selector import EventSelector
from skewline.learn.columns import convert_to_objects, list_columns
from skewline.settings.filters import FilterSettings

_CHUNK_ROW_COUNT = 10_000
_JSON_TYPES = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float64, pl.Boolean, pl.String, pl.Null),
)


def serialize_table(table: Any, column_names: Sequence[str]) -> Iterator[bytes]:
    """Yield an event for each row of a frame or a two-dimensional array."""
    for start in range(0, len(table), _CHUNK_ROW_COUNT):
        chunk = getattr(table, "iloc", table)[start : start + _CHUNK_ROW_COUNT]
        if isinstance(chunk, pl.DataFrame) and all(map(_is_json_type, chunk.dtypes)):
            # Several times faster than a conversion of each cell to a Python object.
            chunk.columns = list(column_names)
            chunk.write_ndjson(buffer := io.BytesIO())
            yield from buffer.getvalue().splitlines()
            continue
        columns = [_list_values(column) for column in list_columns(chunk)]
        for values in zip(*columns, strict=True):
            yield _encode_json(dict(zip(column_names, values, strict=True)))


def _is_json_type(dtype: Any) -> bool:
    """Return whether polars writes each value of `dtype` as `_encode_json` does."""
    if isinstance(dtype, pl.Struct):
        return all(_is_json_type(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List):
        return _is_json_type(dtype.inner)
    return dtype in _JSON_TYPES


def serialize_records(records: Sequence[Any]) -> Iterator[bytes]:
    """Yield an event for each dict or JSON text."""
    for index, record in enumerate(records):
        if isinstance(record, Mapping):
            yield _encode_json(record)
        elif isinstance(record, str | bytes):
            event = record.encode() if isinstance(record, str) else record
            try:
                parse_event(event)
            except InvalidEventError as error:
                raise ValueError(f"row {index} of X is invalid: {error}") from None
            yield event
        else:
            raise ValueError(
                f"row {index} of X has type {type(record).__name__}; expected a dict or JSON text"
            )


def unwrap_events(events: Sequence[bytes], field_names: Sequence[str]) -> list[bytes]:
    """Return `events` without their envelopes. The fields of `field_names` stay readable."""
    selection = EventSelector(FilterSettings(), field_names).select_events(events)
    if selection.excluded_rows:
        index = min(selection.excluded_rows)
        cause = selection.errors.get(index, "it is a change event, but not an insert")
        raise ValueError(f"row {index} of X would not be scored, so remove it: {cause}")
    return [event or b"" for event in selection.values]


def _list_values(column: Any) -> list[Any]:
    values = convert_to_objects(column).tolist()
    # msgspec writes a timedelta as ISO 8601 text, which is not a numeric feature.
    if isinstance(next((value for value in values if value is not None), None), timedelta):
        return [value.total_seconds() if type(value) is timedelta else value for value in values]
    return values


def _convert_value(value: Any) -> Any:
    """Return the JSON equivalent of a NumPy or pandas value."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value).__module__.partition(".")[0] == "pandas":
        return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
    raise TypeError(
        f"X contains a value of type {type(value).__name__}, which has no JSON equivalent; "
        "convert it to a number or a string"
    )


_encode_json = msgspec.json.Encoder(enc_hook=_convert_value, decimal_format="number").encode
