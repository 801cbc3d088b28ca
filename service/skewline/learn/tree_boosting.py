"""Gradient boosting of oblivious trees, once for each fold.

Each fold's trees are fitted without that fold. Their mean is the model, and each gives the
held-out margins of its fold, so cross-validation costs no extra fit.
"""

import numpy as np
from numpy.typing import NDArray

from skewline.learn.oblivious_trees import (
    LEAF_COUNT,
    TREE_DEPTH,
    TreeEnsemble,
    find_leaves,
    use_short_buffers,
)
from skewline.learn.predictors import FloatArray, IntArray, sigmoid

_TREES_PER_FOLD = 24
_LEARNING_RATE = 0.4
_L2_PENALTY = 1.0
_THRESHOLDS_PER_COLUMN = 64
_COLUMN_FRACTION = 0.4
_MAX_SPLITS_PER_TREE = 600
_SEARCH_ROW_COUNT = 1000
"""The most rows on which splits are compared. Rows with a large gradient are preferred."""


def fit_trees(
    x: FloatArray,
    y: IntArray,
    weight: FloatArray,
    folds: IntArray,
    fold_count: int,
    *,
    column_weights: FloatArray,
    start_from: TreeEnsemble | None,
    rng: np.random.Generator,
) -> tuple[TreeEnsemble, FloatArray]:
    """Return the trees and each row's held-out margin. `start_from` supplies the splits."""
    columns_by_row = np.ascontiguousarray(x.T, np.float32)
    shape = (fold_count, _TREES_PER_FOLD)
    if start_from and len(start_from.leaves) == fold_count * _TREES_PER_FOLD:
        search = None
        columns = start_from.columns.reshape(*shape, TREE_DEPTH)
        thresholds = start_from.thresholds.reshape(*shape, TREE_DEPTH)
    else:
        search = _SplitSearch(columns_by_row, y, weight, column_weights, rng)
        columns = np.zeros((*shape, TREE_DEPTH), np.intp)
        thresholds = np.zeros((*shape, TREE_DEPTH), np.float32)
    fold_indices = np.arange(fold_count)[:, None]
    weights, values = weight * (folds != fold_indices), np.zeros((*shape, LEAF_COUNT))
    genuine_weight, fraud_weight = np.bincount(y, weight, 2)
    intercept = np.log(fraud_weight / genuine_weight)
    margins = np.full(weights.shape, intercept)
    for index in range(_TREES_PER_FOLD):
        probabilities = sigmoid(margins.astype(np.float32))
        gradients = weights * (y - probabilities)
        hessians = weights * probabilities * (1 - probabilities)
        if search:
            for fold, splits in enumerate(
                map(search.find_splits, gradients, hessians, strict=True)
            ):
                columns[fold, index], thresholds[fold, index] = splits
        leaves = find_leaves(columns_by_row, columns[:, index], thresholds[:, index])
        leaves = (leaves + LEAF_COUNT * fold_indices).ravel()
        gradient_sums, hessian_sums = (
            np.bincount(leaves, terms.ravel(), fold_count * LEAF_COUNT)
            for terms in (gradients, hessians)
        )
        steps = _LEARNING_RATE * gradient_sums / (hessian_sums + _L2_PENALTY)
        values[:, index] = steps.reshape(fold_count, LEAF_COUNT)
        margins += steps[leaves].reshape(margins.shape)
    values[:, 0] += intercept
    trees = TreeEnsemble(
        columns.reshape(-1, TREE_DEPTH),
        thresholds.reshape(-1, TREE_DEPTH),
        (values / fold_count).reshape(-1, LEAF_COUNT).astype(np.float32),
    )
    return trees, margins[folds, np.arange(len(y))]


class _SplitSearch:
    def __init__(
        self,
        columns_by_row: FloatArray,
        y: IntArray,
        weight: FloatArray,
        column_weights: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self._column_weights, self._rng = column_weights, rng
        # Quantiles of both classes alike, or the rare one would have no threshold of its own.
        probabilities = weight / np.bincount(y, weight)[y] / 2
        rows = rng.choice(len(y), _SEARCH_ROW_COUNT, p=probabilities / probabilities.sum())
        self._thresholds = list(map(_list_thresholds, np.sort(columns_by_row[:, rows])))
        self._split_counts = np.array(list(map(len, self._thresholds)))
        self._bins = np.empty(columns_by_row.shape, np.uint8)
        """The number of its column's thresholds that each value is above."""
        with use_short_buffers():
            for bins, values, thresholds in zip(
                self._bins, columns_by_row, self._thresholds, strict=True
            ):
                np.add.reduce(
                    (values > thresholds[:, None]).view(np.uint8), out=bins, dtype=np.uint8
                )

    def find_splits(
        self, gradients: FloatArray, hessians: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """Return the columns and the thresholds of one tree, chosen greedily."""
        importances = np.abs(gradients) + hessians
        probabilities = np.minimum(1, _SEARCH_ROW_COUNT * importances / (importances.sum() or 1))
        rows = np.flatnonzero(self._rng.random(len(gradients)) < probabilities)
        terms = np.stack([gradients[rows], hessians[rows]]) / probabilities[rows]
        sampled_columns = self._sample_columns()
        histograms = _Histograms(
            self._bins[sampled_columns].take(rows, axis=1),
            self._split_counts[sampled_columns],
            terms,
        )
        splits = [histograms.split_leaves() for _ in range(TREE_DEPTH)]
        columns = sampled_columns[[index for index, _ in splits]]
        pairs = zip(columns, splits, strict=True)
        return columns, np.array([self._thresholds[column][rank] for column, (_, rank) in pairs])

    def _sample_columns(self) -> IntArray:
        """The smallest keys are a weighted sample without replacement."""
        keys = self._rng.exponential(size=len(self._split_counts)) / self._column_weights
        columns = np.argsort(keys)[: max(TREE_DEPTH, round(_COLUMN_FRACTION * len(keys)))]
        return columns[self._split_counts[columns].cumsum() <= _MAX_SPLITS_PER_TREE]


class _Histograms:
    """Compares the splits of one tree. `bins` has a row for each column."""

    def __init__(self, bins: NDArray[np.uint8], split_counts: IntArray, terms: FloatArray) -> None:
        """`terms` holds the gradients and the hessians."""
        self._bins, self._split_counts, self._terms = bins, split_counts, terms
        self._ends = split_counts.cumsum()
        self._starts = self._ends - split_counts
        self._leaves, self._leaf_count = np.zeros(bins.shape[1], np.intp), 1
        # Bin 0 is above no threshold, which skips most of a one-hot column.
        is_counted = bins > 0
        self._cell_rows = np.broadcast_to(np.arange(bins.shape[1]), bins.shape)[is_counted]
        self._cell_bins = (bins + self._starts[:, None])[is_counted]
        self._cell_terms = terms.take(self._cell_rows, axis=1)

    def split_leaves(self) -> tuple[int, int]:
        """Apply the best split. Return the index of its column, and that of its threshold."""
        leaf_count, bin_count = self._leaf_count, self._ends[-1] + 1
        keys = self._cell_bins + (self._leaves * bin_count).take(self._cell_rows)
        sums = np.array([np.bincount(keys, t, leaf_count * bin_count) for t in self._cell_terms])
        sums = sums.reshape(2, leaf_count, bin_count).cumsum(axis=2)
        above_sums = sums[..., self._ends].repeat(self._split_counts, axis=2) - sums[..., :-1]
        totals = np.array([np.bincount(self._leaves, t, leaf_count) for t in self._terms])
        gains = _compute_gains(above_sums) + _compute_gains(totals[..., None] - above_sums)
        split = gains.sum(axis=0).argmax()
        index = int(self._ends.searchsorted(split, side="right"))
        rank = int(split - self._starts[index])
        self._leaves, self._leaf_count = (
            2 * self._leaves + (self._bins[index] > rank),
            2 * leaf_count,
        )
        return index, rank


def _compute_gains(sums: FloatArray) -> FloatArray:
    gradient_sums, hessian_sums = sums
    return gradient_sums**2 / (np.abs(hessian_sums) + _L2_PENALTY)


def _list_thresholds(sorted_values: FloatArray) -> FloatArray:
    """Return the midpoints between distinct values, thinned to quantiles. There is at least one."""
    ends = np.flatnonzero(sorted_values[1:] > sorted_values[:-1])
    if not len(ends):
        return sorted_values[:1]
    if len(ends) > _THRESHOLDS_PER_COLUMN:
        ranks = np.linspace(0, len(sorted_values), 2 * _THRESHOLDS_PER_COLUMN + 1)[1::2]
        ends = np.unique(ends[ends.searchsorted(ranks).clip(max=len(ends) - 1)])
    return (sorted_values[ends] + sorted_values[ends + 1]) / 2
