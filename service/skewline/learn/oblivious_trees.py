"""Trees that test one split at each depth, so that a leaf is a few comparisons and a lookup."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from skewline.learn.predictors import FloatArray, IntArray, KernelMachine, Network

TREE_DEPTH = 4
LEAF_COUNT = 2**TREE_DEPTH
_ROWS_PER_BLOCK, _LOOKUPS_PER_CALL = 4096, 2**14
"""They keep the intermediate arrays in the CPU cache."""
_MIN_ROW_COUNT_BY_COLUMN = 400
"""For fewer rows, a call for each column costs more than a copy of the column for each split."""


@contextmanager
def use_short_buffers() -> Iterator[None]:
    """With a buffer that is longer than a row, numpy copies the operands that it broadcasts."""
    with np.errstate():
        np.setbufsize(256)
        yield


def find_leaves(
    columns_by_row: FloatArray, columns: IntArray, thresholds: FloatArray
) -> NDArray[np.uint8]:
    """Return a row of leaf indices for each tree. `columns_by_row` is the transposed input."""
    return _combine_bits(columns_by_row[columns.T] > thresholds.T[:, :, None])


def _combine_bits(bits_by_depth: Iterable[NDArray[np.bool_]]) -> NDArray[np.uint8]:
    """The first array, which is overwritten, gives the highest bit."""
    arrays = (bits.view(np.uint8) for bits in bits_by_depth)
    leaves = next(arrays)
    for bits in arrays:
        leaves += leaves
        leaves += bits
    return leaves


class _PairedTrees:
    """Two trees have 256 combinations of leaves, so one lookup by a byte serves both."""

    def __init__(self, columns: IntArray, thresholds: FloatArray, leaves: FloatArray) -> None:
        pairs = leaves.astype(np.float32).reshape(-1, 2, LEAF_COUNT)
        self._table = (pairs[:, 0, :, None] + pairs[:, 1, None, :]).ravel()
        self._offsets = np.arange(0, len(self._table), LEAF_COUNT**2)[:, None]
        # Complex numbers sort by their real part first, so the splits are grouped by column.
        splits, indices = np.unique(columns + 1j * thresholds.astype(float), return_inverse=True)
        self._split_indices = indices.reshape(len(pairs), 2 * TREE_DEPTH).T
        self._split_columns = splits.real.astype(np.intp)
        self._thresholds = splits.imag.astype(thresholds.dtype)[:, None]
        self._used_columns, starts = np.unique(self._split_columns, return_index=True)
        self._slices = list(starmap(slice, pairwise([*starts.tolist(), len(splits)])))

    def compute_margins(self, x: FloatArray) -> FloatArray:
        is_above = self._evaluate_splits(x)
        leaves = _combine_bits(is_above.take(indices, axis=0) for indices in self._split_indices)
        margins, step = np.zeros(len(x), np.float32), _LOOKUPS_PER_CALL // len(x)
        for start in range(0, len(leaves), step):
            pairs = slice(start, start + step)
            values = self._table.take(leaves[pairs] + self._offsets[pairs], mode="wrap")
            # The additions are in one order for any `step`, so the batch size changes no rounding.
            values[0] += margins
            margins = values.sum(axis=0)
        return margins

    def _evaluate_splits(self, x: FloatArray) -> NDArray[np.bool_]:
        if len(x) < _MIN_ROW_COUNT_BY_COLUMN:
            return x.T[self._split_columns] > self._thresholds
        is_above = np.empty((len(self._thresholds), len(x)), bool)
        with use_short_buffers():
            for values, splits in zip(x.T[self._used_columns], self._slices, strict=True):
                np.greater(values, self._thresholds[splits], out=is_above[splits])
        return is_above


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """An even number of trees. Each array has a row for each tree."""

    columns: IntArray
    thresholds: FloatArray
    """The first split gives the highest bit of the leaf index: 1 above the threshold."""
    leaves: FloatArray

    def margin(self, x: FloatArray) -> FloatArray:
        margins = np.empty(len(x), x.dtype)
        for start in range(0, len(x), _ROWS_PER_BLOCK):
            rows = slice(start, start + _ROWS_PER_BLOCK)
            margins[rows] = self._paired_trees.compute_margins(x[rows])
        return margins

    @cached_property
    def _paired_trees(self) -> _PairedTrees:
        return _PairedTrees(self.columns, self.thresholds, self.leaves)


@dataclass(frozen=True, eq=False)
class NetworkWithTrees:
    """A weighted mean of two margins. Trees find combinations that hyperplanes only approximate."""

    network: Network
    trees: TreeEnsemble
    tree_weight: FloatArray
    kind: Literal["relu_trees"] = "relu_trees"

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        network = Network("relu", arrays["layer"], arrays["gain"], arrays["output"])
        trees = TreeEnsemble(arrays["tree_columns"], arrays["thresholds"], arrays["leaves"])
        return cls(network, trees, arrays["tree_weight"])

    def margin(self, x: FloatArray) -> FloatArray:
        return self.blend_margins(self.network.margin(x), self.trees.margin(x))

    def blend_margins(self, network_margins: FloatArray, tree_margins: FloatArray) -> FloatArray:
        return network_margins + self.tree_weight.item() * (tree_margins - network_margins)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return self.network.to_arrays() | {
            "tree_columns": self.trees.columns,
            "thresholds": self.trees.thresholds,
            "leaves": self.trees.leaves,
            "tree_weight": self.tree_weight,
        }


ServingPredictor = Network | KernelMachine | NetworkWithTrees


def get_network(predictor: ServingPredictor | None) -> Network | None:
    if isinstance(predictor, NetworkWithTrees):
        return predictor.network
    return predictor if isinstance(predictor, Network) else None
