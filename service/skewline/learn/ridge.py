"""L2-regularised output weights and approximate out-of-fold margins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, lstsq

from skewline.learn.predictors import FloatArray, IntArray, sigmoid

_MAX_NEWTON_STEPS = 30
_RELATIVE_TOLERANCE = 1e-3
"""Newton's method stops when a step would lower the loss by less than this fraction."""


@dataclass(frozen=True)
class Ridge:
    design: FloatArray
    y: IntArray
    weight: FloatArray
    loss: Literal["logistic", "squared"]
    penalty: float

    def solve(self, initial_output: FloatArray) -> FloatArray:
        """Minimise the loss by damped Newton steps. The squared loss needs only one step."""
        output = initial_output.astype(np.float64)
        margins = self._compute_margins(output)
        for _ in range(_MAX_NEWTON_STEPS):
            slope, curvature = self._compute_derivatives(margins)
            gradient = self._compute_gradient(slope) + self._penalties * output
            step = _solve_linear_system(
                self._add_penalties(self._compute_hessian(curvature)), gradient
            )
            if self.loss == "squared":
                return output - step
            current_loss, margin_step, step_size = (
                self._compute_objective(margins, output),
                self._compute_margins(step),
                1.0,
            )
            while (
                step_size > 1e-4
                and self._compute_objective(
                    margins - step_size * margin_step, output - step_size * step
                )
                > current_loss
            ):
                step_size /= 2
            output, margins = output - step_size * step, margins - step_size * margin_step
            if step_size * (gradient @ step) < 2 * _RELATIVE_TOLERANCE * current_loss:
                break
        return output

    def compute_held_out_margins(self, output: FloatArray, folds: IntArray) -> FloatArray:
        """Return each row's margin after one Newton step from `output` that excludes its fold."""
        margins = self._compute_margins(output)
        slope, curvature = self._compute_derivatives(margins)
        fold_indices = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        hessians = [self._compute_hessian(curvature, row_indices) for row_indices in fold_indices]
        total_hessian = self._add_penalties(np.sum(hessians, axis=0))
        for row_indices, hessian in zip(fold_indices, hessians, strict=True):
            design = self.design[row_indices]
            step = _solve_linear_system(
                total_hessian - hessian, slope[row_indices].astype(design.dtype) @ design
            )
            margins[row_indices] += design @ step.astype(design.dtype)
        return margins

    def _add_penalties(self, hessian: FloatArray) -> FloatArray:
        hessian.flat[:: len(hessian) + 1] += self._penalties
        return hessian

    @cached_property
    def _penalties(self) -> FloatArray:
        penalties = np.full(self.design.shape[1], float(self.penalty))
        penalties[-1] *= 1e-3
        return penalties

    def _compute_margins(self, output: FloatArray) -> FloatArray:
        return (self.design @ output.astype(self.design.dtype)).astype(np.float64)

    def _compute_objective(self, margins: FloatArray, output: FloatArray) -> float:
        # np.logaddexp is not vectorized.
        softplus = np.maximum(margins, 0) + np.log(
            1 + np.exp(-np.abs(margins), dtype=self.design.dtype)
        )
        losses = softplus - self.y * margins
        return float(self.weight @ losses + self._penalties @ output**2 / 2)

    def _compute_derivatives(self, margins: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self.loss == "squared":
            return self.weight * (margins - (2 * self.y - 1)), self.weight
        probabilities = sigmoid(margins)
        return self.weight * (probabilities - self.y), self.weight * probabilities * (
            1 - probabilities
        )

    def _compute_gradient(self, slope: FloatArray) -> FloatArray:
        # Flushing negligible slopes to zero avoids denormal numbers, which are very slow.
        return np.where(np.abs(slope) > 1e-20, slope, 0).astype(self.design.dtype) @ self.design

    def _compute_hessian(
        self, curvature: FloatArray, row_indices: IntArray | None = None
    ) -> FloatArray:
        row_indices = np.arange(len(curvature)) if row_indices is None else row_indices
        # Skip rows with negligible curvature: most are classified correctly by a large margin.
        row_indices = row_indices[curvature[row_indices] > 1e-4 * curvature.mean()]
        scaled_design = self.design.take(row_indices, axis=0)
        scaled_design *= np.sqrt(curvature[row_indices, None]).astype(scaled_design.dtype)
        return (scaled_design.T @ scaled_design).astype(np.float64)


def _solve_linear_system(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    try:
        # It is symmetric, and LAPACK takes the transpose without reordering it.
        factor = cho_factor(matrix.T, lower=True, check_finite=False)
        return cho_solve(factor, vector, check_finite=False)
    except LinAlgError:
        # With unscaled features, rounding can cancel the penalty and leave `matrix` singular.
        return lstsq(matrix, vector, check_finite=False)[0]
