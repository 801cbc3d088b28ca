"""Converts the Parquet types that polars cannot write as JSON."""

from collections.abc import Callable
from typing import Any

import polars as pl

from skewline.datasets.pattern_names import escape_name


def remove_binary_types(data_type: Any) -> Any:
    """Return `data_type` without its binary members, or None if nothing else remains."""
    match data_type:
        case pl.Binary():
            return None
        case pl.BaseExtension():
            # An extension type, such as geoarrow.wkb, can hide a binary one.
            return remove_binary_types(data_type.ext_storage())
        case pl.Map():
            key, value = remove_binary_types(data_type.key), remove_binary_types(data_type.value)
            return None if key is None or value is None else pl.Map(key, value)
        case pl.List() | pl.Array():
            inner = remove_binary_types(data_type.inner)
            return None if inner is None else pl.List(inner)
        case pl.Struct():
            members = {field.name: remove_binary_types(field.dtype) for field in data_type.fields}
            members = {name: member for name, member in members.items() if member is not None}
            return pl.Struct(members) if members else None
    return data_type


def convert_to_json_types(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert the keys of maps, at any depth, to strings, as JSON objects require."""
    return frame.with_columns(
        # polars casts the keys of a map only while it is a list of entries.
        frame[name]
        .cast(_replace_maps(data_type, _build_entries_type))
        .cast(_replace_maps(data_type, lambda _, value: _build_entries_type(pl.String, value)))
        .cast(json_type)
        for name, data_type in frame.schema.items()
        if (json_type := _replace_maps(data_type, lambda _, value: pl.Map(pl.String, value)))
        != data_type
    )


def flatten_structs(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return every column, and every member of a struct under its dotted name."""
    columns = {cells.name: cells for cells in frame}
    for name, cells in list(columns.items()):
        if cells.dtype == pl.Struct:
            members = cells.struct.unnest()
            members.columns = [escape_name(f"{name}.{member}") for member in members.columns]
            columns = columns | flatten_structs(members) | columns
    return columns


def _build_entries_type(key_type: Any, value_type: Any) -> pl.List:
    return pl.List(pl.Struct({"key": key_type, "value": value_type}))


def _replace_maps(data_type: Any, build_type: Callable[[Any, Any], Any]) -> Any:
    match data_type:
        case pl.Map():
            return build_type(data_type.key, _replace_maps(data_type.value, build_type))
        case pl.List():
            return pl.List(_replace_maps(data_type.inner, build_type))
        case pl.Struct():
            return pl.Struct(
                {field.name: _replace_maps(field.dtype, build_type) for field in data_type.fields}
            )
    return data_type
