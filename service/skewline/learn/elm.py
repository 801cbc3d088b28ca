"""The extreme learning machine: a random hidden layer with ridge-regularised output weights."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_sample_weight

from skewline.learn.base import (
    MarginClassifier,
    Seed,
    check_choice,
    check_count,
    check_positive,
    create_rng,
    rollback_on_error,
)
from skewline.learn.hidden_units import HiddenUnitGenerator, sample_uniform_units
from skewline.learn.predictors import FloatArray, IntArray, Network, sigmoid
from skewline.learn.ridge import Ridge

_GROWTH_ROUND_COUNT = 3


class ELMClassifier(MarginClassifier):
    """An extreme learning machine for two classes. Scale the inputs first.

    Parameters
    ----------
    n_hidden : the number of hidden units.
    units : "data" samples ReLU units whose hyperplanes separate rows of opposite classes, adds
        conjunctions of binary features, and links each feature directly to the output. "uniform"
        samples sigmoid units from U[−1, 1].
    loss : "logistic", or "squared" on targets of ±1.
    C : the inverse of the ridge penalty.
    class_weight : a weight for each class, or "balanced" for equal total weight per class.
    max_sparse_columns : of a wider sparse `X`, only this many columns are used: those that are
        most often non-zero, with both classes weighted equally. `selected_columns_` lists them.
    random_state : seeds the hidden layer.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> ELMClassifier(random_state=0).fit(X, y).score(X, y) > 0.97
    True
    >>> ELMClassifier.paper(random_state=0).fit(X, y).score(X, y) > 0.97
    True
    """

    predictor_: Network

    def __init__(
        self,
        *,
        n_hidden: int = 450,
        units: Literal["data", "uniform"] = "data",
        loss: Literal["logistic", "squared"] = "logistic",
        C: float = 1.0,
        class_weight: Literal["balanced"] | dict[Any, float] | None = None,
        max_sparse_columns: int = 1000,
        random_state: Seed = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.units = units
        self.loss = loss
        self.C = C
        self.class_weight = class_weight
        self.max_sparse_columns = max_sparse_columns
        self.random_state = random_state

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """Create the ELM of Li, Sun and Yu: 100 random sigmoid units, least squares, C = 10,000."""
        return cls(n_hidden=100, units="uniform", loss="squared", C=1e4).set_params(**overrides)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        start_from: Network | None = None,
    ) -> Self:
        """Fit the model.

        `start_from`, an earlier `predictor_`, supplies the hidden layer and the initial output
        weights (a warm start). `X` must have the columns that it was fitted on, in the same order.
        A `Network` stores no feature names, so they are checked only if `start_from` is this
        estimator's current `predictor_`.
        """
        self._check_parameters()
        is_warm_start = start_from is not None and start_from is getattr(self, "predictor_", None)
        with rollback_on_error(self):
            x, class_indices = self._validate_training_data(
                X, y, reset=not is_warm_start, keep_all_columns=start_from is not None
            )
            if start_from is not None and len(start_from.gain) != x.shape[1]:
                raise ValueError(
                    f"start_from reads {len(start_from.gain)} columns, but X has {x.shape[1]}; "
                    "pass the columns that it was fitted on"
                )
            weight = self._compute_row_weights(class_indices, sample_weight)
            if start_from is None and self.units == "data":
                x, class_indices, weight = _merge_duplicate_rows(x, class_indices, weight)
            start_from = start_from or self._initialize_network(x, class_indices, weight)
            self.predictor_ = self._fit_output_weights(start_from, x, class_indices, weight)
        return self

    def compute_held_out_margins(
        self, x: FloatArray, y: IntArray, weight: FloatArray, folds: IntArray
    ) -> FloatArray:
        """Approximate each training row's out-of-fold margin without refitting."""
        return self._build_ridge(self.predictor_, x, y, weight).compute_held_out_margins(
            self.predictor_.output, folds
        )

    def _check_parameters(self) -> None:
        check_count("n_hidden", self.n_hidden, 1)
        check_choice("units", self.units, ("data", "uniform"))
        check_choice("loss", self.loss, ("logistic", "squared"))
        check_positive("C", self.C)
        if not isinstance(self.class_weight, dict | None):
            check_choice("class_weight", self.class_weight, ("balanced",))

    def _compute_row_weights(
        self, class_indices: IntArray, sample_weight: ArrayLike | None
    ) -> FloatArray:
        row_count = len(class_indices)
        weight = np.ones(row_count) if sample_weight is None else np.asarray(sample_weight, float)
        if weight.shape != (row_count,) or not (np.isfinite(weight) & (weight >= 0)).all():
            raise ValueError(
                f"sample_weight must have shape ({row_count},) and finite, non-negative values"
            )
        class_totals = np.bincount(class_indices, weight)
        if not class_totals.all():
            raise ValueError(
                "sample_weight is zero for every row of one class; "
                "each class needs a positive total weight"
            )
        if self.class_weight == "balanced":
            weight = weight * class_totals.mean() / class_totals[class_indices]
        elif self.class_weight:
            weight = weight * compute_sample_weight(self.class_weight, self.classes_[class_indices])
        return weight

    def _initialize_network(self, x: FloatArray, y: IntArray, weight: FloatArray) -> Network:
        rng, feature_count = create_rng(self.random_state), x.shape[1]
        if self.units == "uniform":
            layer = sample_uniform_units(feature_count, self.n_hidden, rng)
            return Network("sigmoid", layer, np.zeros(feature_count), np.zeros(self.n_hidden + 1))
        # Add units in rounds, each targeting the residuals of the current fit. Otherwise all
        # units would model the most frequent cluster of positives.
        network = Network(
            "relu", np.empty((feature_count + 1, 0)), np.zeros(feature_count), np.zeros(1)
        )
        unit_generator = HiddenUnitGenerator(x, y, weight, rng)
        for remaining_round_count in range(_GROWTH_ROUND_COUNT, 0, -1):
            network = self._fit_output_weights(network, x, y, weight)
            margins = network.margin(x)
            probabilities = (
                sigmoid(margins) if self.loss == "logistic" else (margins.clip(-1, 1) + 1) / 2
            )
            layer = unit_generator.generate_units(
                probabilities, (self.n_hidden - network.layer.shape[1]) // remaining_round_count
            )
            network = _append_units(network, layer, unit_generator.gain)
        return network

    def _build_ridge(
        self, network: Network, x: FloatArray, y: IntArray, weight: FloatArray
    ) -> Ridge:
        # Least squares at a large C is too ill-conditioned for single precision.
        x = x.astype(np.float64, copy=False) if self.loss == "squared" else x
        return Ridge(network.build_design_matrix(x), y, weight, self.loss, 1 / self.C)

    def _fit_output_weights(
        self, network: Network, x: FloatArray, y: IntArray, weight: FloatArray
    ) -> Network:
        return replace(
            network, output=self._build_ridge(network, x, y, weight).solve(network.output)
        )


def _append_units(network: Network, layer: FloatArray, gain: FloatArray) -> Network:
    """Return `network` with the units of `layer` and the new `gain`, as a warm start."""
    unit_count = network.layer.shape[1]
    direct_weights = network.direct_weights[gain > 0] / gain[gain > 0]
    output = np.concatenate(
        [network.output[:unit_count], np.zeros(layer.shape[1]), direct_weights, network.output[-1:]]
    )
    return Network(network.kind, np.hstack([network.layer, layer]), gain, output)


def _merge_duplicate_rows(
    x: FloatArray, y: IntArray, weight: FloatArray
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Sort rows and sum the weights of duplicates.

    Unit sampling is then independent of row order, and duplication is equivalent to weighting.
    """
    rows = np.ascontiguousarray(np.column_stack([x, y.astype(x.dtype)])[weight > 0])
    row_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first_indices, group_indices = np.unique(row_bytes, return_index=True, return_inverse=True)
    merged_weight = np.bincount(group_indices, weight[weight > 0]).astype(np.float64)
    return rows[first_indices, :-1], rows[first_indices, -1].astype(np.intp), merged_weight
