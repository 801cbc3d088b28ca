"""Operations on one column: a pandas or polars series, or a one-dimensional array."""

from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.learn.predictors import FloatArray, IntArray

_MAX_EXACT_INTEGER = 2**53


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def list_columns(table: Any) -> list[Any]:
    """Return the columns of a frame or a two-dimensional array."""
    if isinstance(table, pl.DataFrame):
        return table.get_columns()
    return [column for _, column in table.items()] if is_pandas(table) else list(table.T)


def convert_to_objects(column: Any) -> NDArray[np.object_]:
    """Return the values of `column` as Python objects. A series' missing values become None."""
    if isinstance(column, pl.Series):
        return np.fromiter(column.to_list(), object, len(column))
    if is_pandas(column):
        return np.where(column.isna(), np.array(None), column.to_numpy(object))
    return column.astype(object)


def get_value_kind(column: Any) -> str:
    """Return "b" for booleans, "i" for integers, "f" for other real numbers, and otherwise "O"."""
    if isinstance(column, pl.Series):
        dtype = column.dtype
        if dtype == pl.Boolean:
            return "b"
        return "i" if dtype.is_integer() else "f" if dtype.is_float() else "O"
    if column.dtype != object:
        return {"b": "b", "i": "i", "u": "i", "f": "f"}.get(column.dtype.kind, "O")
    # NaN, the only float that differs from itself, marks a missing value of any type.
    value_types = {
        type(value)
        for value in convert_to_objects(column)
        if value is not None and not (isinstance(value, float) and value != value)
    }
    for kind, base_class in (("b", bool | np.bool_), ("i", Integral), ("f", Real)):
        if all(issubclass(value_type, base_class) for value_type in value_types):
            return kind
    return "O"


def read_numbers(column: Any) -> FloatArray | None:
    """Return `column` as float64 with NaN for missing values, or None if it is not numeric."""
    if get_value_kind(column) == "O":
        return None
    if isinstance(column, pl.Series):
        return column.cast(pl.Float64).to_numpy()
    if is_pandas(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.astype(np.float64)


def has_large_integers(column: Any) -> bool:
    """Return whether `column` holds integers that float64 cannot represent exactly."""
    numbers = read_numbers(column) if get_value_kind(column) == "i" else None
    return numbers is not None and bool((np.abs(numbers) >= _MAX_EXACT_INTEGER).any())


def encode_categories(column: Any) -> IntArray:
    """Return an index for each row, equal for equal values. Missing values share one index."""
    if isinstance(column, pl.Series):
        keys = column.hash().to_numpy()
    elif column.dtype == object:
        # Lists and dicts are not hashable, and values of mixed types cannot be sorted.
        keys = np.array([hash(repr(value)) for value in convert_to_objects(column)])
    else:
        keys = column.factorize()[0] if is_pandas(column) else column
    # Numbering by first occurrence makes the indices independent of the hash function.
    _, first_rows, indices = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[indices]


def write_numbers(table: Any, column_index: int, rows: IntArray, values: NDArray[Any]) -> None:
    """Assign `values` to `rows` of one column of `table`, in place. The dtype is unchanged."""
    if isinstance(table, pl.DataFrame):
        column = table.to_series(column_index)
        table.replace_column(
            column_index, column.scatter(rows, pl.Series(values).cast(column.dtype))
        )
    elif is_pandas(table):
        pandas, column = import_module("pandas"), table.iloc[:, column_index]
        # A sparse column does not support assignment.
        dense_dtype = getattr(column.dtype, "subtype", column.dtype)
        dense_column = column.astype(dense_dtype)
        dense_column.iloc[rows] = pandas.Series(values).astype(dense_dtype).array
        table.isetitem(column_index, dense_column.astype(column.dtype))
    else:
        table[rows, column_index] = values
