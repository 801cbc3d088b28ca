"""Fitted models as NumPy arrays, evaluated by matrix products without scikit-learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.intp]

# Keeps a block's hidden activations in the CPU cache.
_ELEMENTS_PER_BLOCK = 80_000


def sigmoid(margins: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp(-margins.clip(-80, 80)))


def _append_ones_column(x: FloatArray) -> FloatArray:
    padded = np.empty((len(x), x.shape[1] + 1), x.dtype)
    padded[:, :-1], padded[:, -1] = x, 1
    return padded


def _apply_layer(x: FloatArray, layer: FloatArray, activate: Any, output: FloatArray) -> FloatArray:
    """Return `activate([x, 1] @ layer) @ output`, computed in blocks of rows."""
    x, layer, output = (
        _append_ones_column(x),
        layer.astype(x.dtype, copy=False),
        output.astype(x.dtype),
    )
    block_row_count = max(16, _ELEMENTS_PER_BLOCK // max(1, len(output)))
    hidden, result = (
        np.empty((min(block_row_count, len(x)), len(output)), x.dtype),
        np.empty(len(x), x.dtype),
    )
    for start in range(0, len(x), block_row_count):
        block = x[start : start + block_row_count]
        activations = np.matmul(block, layer, out=hidden[: len(block)])
        np.matmul(
            activate(activations, out=activations),
            output,
            out=result[start : start + block_row_count],
        )
    return result


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer, plus a direct link from each input. With no units it is a linear model."""

    kind: Literal["relu", "sigmoid"]
    layer: FloatArray
    """A column for each unit: its weights, then its bias."""
    gain: FloatArray
    """Scales each direct link, so that the ridge penalty is stronger for irrelevant features. A
    gain of 0 removes the link."""
    output: FloatArray
    """Weights of the units, then of the direct links, then the intercept."""

    @classmethod
    def from_linear_weights(cls, weights: FloatArray, intercept: float) -> Network:
        empty_layer = np.empty((len(weights) + 1, 0))
        return cls("relu", empty_layer, np.ones(len(weights)), np.append(weights, intercept))

    @property
    def direct_weights(self) -> FloatArray:
        weights = np.array(self.gain, np.float64)
        weights[self.gain > 0] *= self.output[self.layer.shape[1] : -1]
        return weights

    def build_design_matrix(self, x: FloatArray) -> FloatArray:
        """Return the matrix whose product with `output` is the margins of `x`."""
        unit_count, columns = self.layer.shape[1], np.flatnonzero(self.gain > 0)
        design = np.empty((len(x), len(self.output)), x.dtype)
        hidden = _append_ones_column(x) @ self.layer.astype(x.dtype)
        design[:, :unit_count] = (
            np.maximum(hidden, 0, out=hidden) if self.kind == "relu" else sigmoid(hidden)
        )
        design[:, unit_count:-1] = x.take(columns, axis=1) * self.gain[columns].astype(x.dtype)
        # The paper's network has no intercept.
        design[:, -1] = self.kind == "relu"
        return design

    def margin(self, x: FloatArray) -> FloatArray:
        layer, activate, output, linear_weights = self._folded_parameters
        linear_margins = x @ linear_weights[:-1].astype(x.dtype) + x.dtype.type(linear_weights[-1])
        if (used_columns := self.sparse_columns) is not None:
            x, layer = x.take(used_columns, axis=1), layer[np.append(used_columns, -1)]
        return linear_margins + _apply_layer(x, layer, activate, output)

    @cached_property
    def sparse_columns(self) -> IntArray | None:
        """The columns that some unit reads, or None unless most columns can be skipped."""
        used_columns = np.flatnonzero(self.layer[:-1].any(axis=1))
        return used_columns if 2 * len(used_columns) < len(self.layer) - 1 else None

    @cached_property
    def _folded_parameters(self) -> tuple[FloatArray, Any, FloatArray, FloatArray]:
        """The layer, activation, output weights and linear weights of a faster, equivalent network.

        It uses relu(a) = (a + |a|) / 2 and sigmoid(a) = (1 + tanh(a / 2)) / 2.
        """
        half_output = self.output[: self.layer.shape[1]] / 2
        linear_weights = np.append(self.direct_weights, self.output[-1])
        if self.kind == "relu":
            return self.layer, np.abs, half_output, linear_weights + self.layer @ half_output
        linear_weights[-1] += half_output.sum()
        return self.layer / 2, np.tanh, half_output, linear_weights

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"layer": self.layer, "gain": self.gain, "output": self.output}


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """An SVM with the kernel exp(−γ‖x − v‖²), over `columns` multiplied by `scale`."""

    columns: IntArray
    scale: FloatArray
    vectors: FloatArray
    output: FloatArray
    """The support vectors' dual coefficients, then the intercept."""
    gamma: FloatArray

    kind: Literal["rbf"] = "rbf"

    def margin(self, x: FloatArray) -> FloatArray:
        x = x[:, self.columns] * self.scale.astype(x.dtype)
        augmented = np.column_stack([x, np.einsum("ij,ij->i", x, x)])
        margins = _apply_layer(augmented, self._layer, compute_clipped_exp, self.output[:-1])
        return margins + x.dtype.type(self.output[-1])

    @cached_property
    def _layer(self) -> FloatArray:
        """−γ‖x − v‖² is linear in x, ‖x‖² and 1."""
        squared_norms = (self.vectors**2).sum(axis=1)
        return (
            np.vstack([-2 * self.vectors.T, np.ones_like(squared_norms), squared_norms])
            * -self.gamma
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            name: getattr(self, name) for name in ("columns", "scale", "vectors", "output", "gamma")
        }


def compute_clipped_exp(exponents: FloatArray, out: FloatArray) -> FloatArray:
    """Clip `exponents` at −60, because denormal results are slow."""
    return np.exp(exponents.clip(-60, 0, out=out), out=out)


Predictor = Network | KernelMachine
