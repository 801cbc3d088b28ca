"""SMOTE's neighbour search and interpolation, for matrices and for tables of mixed dtypes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from skewline.learn.base import FLOAT_TYPES
from skewline.learn.columns import (
    encode_categories,
    get_value_kind,
    has_large_integers,
    list_columns,
    read_numbers,
    write_numbers,
)
from skewline.learn.frames import is_frame, normalize_rows, take_rows
from skewline.learn.predictors import FloatArray, IntArray

_DISTANCE_BLOCK_MEBIBYTES = 16
_MAX_ONE_HOT_COLUMNS = 20


class MatrixInterpolator:
    """Interpolates the rows of a dense or sparse matrix of floats.

    `categorical` lists the columns that are copied. None selects those that hold only 0 and 1.
    """

    def __init__(self, X: Any, categorical: IntArray | None) -> None:
        self._x = check_array(
            X, accept_sparse="csr", dtype=FLOAT_TYPES, ensure_all_finite=False, input_name="X"
        )
        self._categorical = categorical
        self._imputed_x = _impute_means(self._x)
        self.dtype = self._x.dtype

    def build_features(self) -> Any:
        """Return the rows as a finite numeric matrix."""
        return self._imputed_x

    def find_neighbors(self, seeds: IntArray, candidates: IntArray, count: int) -> IntArray:
        """Return, for each of `seeds`, the `count` nearest of `candidates`, nearest first."""
        search = NearestNeighbors(n_neighbors=count, algorithm="brute")
        search.fit(self._imputed_x[candidates])
        return candidates[search.kneighbors(self._imputed_x[seeds], return_distance=False)]

    def append_rows(self, origins: IntArray, neighbors: IntArray, steps: FloatArray) -> Any:
        """Return the rows, then one row `steps` of the way from each origin to its neighbour."""
        x, synthetic_rows = self._x, self._x[origins]
        if not sparse.issparse(x) and np.array_equal(origins, neighbors):
            return np.vstack([x, synthetic_rows])
        differences = x[neighbors] - synthetic_rows
        is_copied = np.zeros(x.shape[1], bool)
        is_copied[_find_binary_columns(x) if self._categorical is None else self._categorical] = 1
        if sparse.issparse(x):
            differences.data[is_copied[differences.indices] | np.isnan(differences.data)] = 0
            return sparse.vstack([x, synthetic_rows + differences.multiply(steps)], format="csr")
        differences[:, is_copied] = 0
        if self._imputed_x is not x:
            differences[np.isnan(differences)] = 0
        synthetic_rows += differences * steps
        return np.vstack([x, synthetic_rows])


class TableInterpolator:
    """Interpolates the numeric columns of a frame or an object array, and copies the others.

    As in SMOTE-NC, each differing category adds the square of the numeric columns' median standard
    deviation to a squared distance.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, table: Any, categorical: IntArray | None) -> None:
        self._table = table
        self._kind_by_column: dict[int, str] = {}
        self._codes: list[IntArray] = []
        numeric_columns: list[FloatArray] = []
        copied_indices = []
        for index, column in enumerate(list_columns(table)):
            numbers = None if has_large_integers(column) else read_numbers(column)
            is_listed = categorical is not None and index in categorical
            is_binary = numbers is not None and _find_binary_columns(numbers[:, None]).all()
            if numbers is None or (is_listed and not is_binary):
                self._codes.append(encode_categories(column))
                continue
            kind = get_value_kind(column)
            if is_listed or kind == "b" or (is_binary and categorical is None):
                copied_indices.append(len(numeric_columns))
            else:
                self._kind_by_column[index] = kind
            numeric_columns.append(numbers)
        x = np.column_stack(numeric_columns or [np.zeros(len(table))])
        self._numbers = MatrixInterpolator(x, np.array(copied_indices, np.intp))
        self._interpolated_indices = np.setdiff1d(np.arange(len(numeric_columns)), copied_indices)

    def build_features(self) -> FloatArray:
        """Return the numeric columns, then the most frequent categories, one-hot encoded."""
        if not self._codes:
            return self._numbers.build_features()
        encoder = OneHotEncoder(max_categories=_MAX_ONE_HOT_COLUMNS, sparse_output=False)
        indicators = encoder.fit_transform(np.column_stack(self._codes))
        return np.hstack([self._numbers.build_features(), indicators])

    def find_neighbors(self, seeds: IntArray, candidates: IntArray, count: int) -> IntArray:
        if not self._codes:
            return self._numbers.find_neighbors(seeds, candidates, count)
        x = self._numbers.build_features()
        deviations = x[:, self._interpolated_indices].std(axis=0)
        penalty = np.median(deviations[deviations > 0]) ** 2 if deviations.any() else 1.0

        def select_nearest(distances: FloatArray, start: int) -> IntArray:
            block_seeds = seeds[start : start + len(distances)]
            for codes in self._codes:
                distances += penalty * (codes[block_seeds, None] != codes[candidates])
            nearest = np.argpartition(distances, count - 1)[:, :count]
            order = np.take_along_axis(distances, nearest, axis=1).argsort(stable=True)
            return np.take_along_axis(nearest, order, axis=1)

        blocks = pairwise_distances_chunked(
            x[seeds],
            x[candidates],
            reduce_func=select_nearest,
            working_memory=max(_DISTANCE_BLOCK_MEBIBYTES, 8 * len(candidates) / 2**20 + 1),
            squared=True,
        )
        return candidates[np.vstack(list(blocks))]

    def append_rows(self, origins: IntArray, neighbors: IntArray, steps: FloatArray) -> Any:
        row_count = len(self._table)
        table = take_rows(self._table, np.concatenate([np.arange(row_count), origins]))
        synthetic_rows = self._numbers.append_rows(origins, neighbors, steps)[row_count:]
        columns = synthetic_rows.T[self._interpolated_indices]
        for (index, kind), values in zip(self._kind_by_column.items(), columns, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            values = np.rint(values[rows]).astype(np.int64) if kind == "i" else values[rows]
            write_numbers(table, index, row_count + rows, values)
        return table


Interpolator = MatrixInterpolator | TableInterpolator


def create_interpolator(X: Any, categorical: IntArray | None) -> Interpolator:
    rows = normalize_rows(X)
    if len(rows.shape) != 2:
        raise ValueError(
            f"X has shape {rows.shape}, but interpolation needs two dimensions; "
            "encode X first, or use ROS or RUS"
        )
    is_table = is_frame(rows) or (
        isinstance(rows, np.ndarray)
        and rows.dtype.kind not in "bf"
        and (rows.dtype.kind not in "iu" or has_large_integers(rows))
    )
    return (TableInterpolator if is_table else MatrixInterpolator)(rows, categorical)


def _find_binary_columns(x: Any) -> Any:
    """Return a mask of the columns whose values are all 0, 1 or NaN."""
    if sparse.issparse(x):
        is_binary = _find_binary_columns(x.data[None])
        return np.bincount(x.indices[~is_binary], minlength=x.shape[1]) == 0
    return ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)


def _impute_means(x: Any) -> Any:
    """Return `x` with each NaN replaced by its column's mean, or `x` itself if it is finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite((x.data if sparse.issparse(x) else x).sum()):
            return x
    # It raises ValueError on an infinite value.
    return SimpleImputer(keep_empty_features=True).fit_transform(x)
