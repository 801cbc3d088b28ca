"""Column selection and block-wise evaluation, which bound the dense copies of a sparse matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skewline.learn.predictors import FloatArray, IntArray

_ELEMENTS_PER_BLOCK = 1_000_000


def select_frequent_columns(x: Any, y: IntArray, max_column_count: int) -> IntArray:
    """Return the sorted indices of the columns of sparse `x` that are most often non-zero.

    Both classes have equal total weight, so that a category of the minority class is not dropped
    for being rare.
    """
    frequencies = (x != 0).T @ (1 / np.bincount(y)[y])
    column_count = np.clip(np.count_nonzero(frequencies), 1, max_column_count)
    return np.sort(np.argsort(-frequencies, stable=True)[:column_count])


def apply_to_dense_blocks(function: Callable[[FloatArray], FloatArray], x: Any) -> FloatArray:
    """Return the concatenated results of `function` on dense blocks of the rows of CSR `x`."""
    block_row_count = max(1, _ELEMENTS_PER_BLOCK // x.shape[1])
    starts = range(0, x.shape[0], block_row_count)
    return np.concatenate(
        [function(x[start : start + block_row_count].toarray()) for start in starts]
    )
