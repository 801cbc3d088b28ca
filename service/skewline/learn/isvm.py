"""Cui's SVM for imbalanced classes: cluster the majority, then swap in rows near the boundary."""

import warnings
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from skewline.learn.base import (
    MarginClassifier,
    Seed,
    check_choice,
    check_count,
    check_positive,
    compute_predictor_margins,
    create_rng,
    rollback_on_error,
)
from skewline.learn.predictors import FloatArray, IntArray, Predictor
from skewline.learn.svm import Kernel, fit_svm

_MAX_SEEDING_ROW_COUNT = 20_000
_MAX_LARGE_KMEANS_ITERATIONS = 20


class ISVMClassifier(MarginClassifier):
    """ISVM_AL, or with `n_iterations=0`, ISVM_C. On balanced classes both are the plain SVM.

    Parameters
    ----------
    n_iterations : the number of majority rows to swap, one per refit.
    kernel : "rbf" or "linear".
    C : the SVM's penalty on errors.
    gamma : the RBF kernel's coefficient; by default 1 / the number of columns used.
    max_sparse_columns : as in `ELMClassifier`.
    random_state : seeds the clustering.

    Attributes
    ----------
    classifiers_ : one per stage, ISVM_C first, each with a `margin(X)`. Predictions use the last.
        Fitting stops early if the classes are balanced or every majority row has been used.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs([200, 10], centers=[[-2, -2], [2, 2]], random_state=0)
    >>> model = ISVMClassifier(n_iterations=5, random_state=0).fit(X, y)
    >>> len(model.classifiers_), model.score(X, y) > 0.95
    (6, True)
    """

    def __init__(
        self,
        *,
        n_iterations: int = 15,
        kernel: Kernel = "rbf",
        C: float = 1.0,
        gamma: float | None = None,
        max_sparse_columns: int = 1000,
        random_state: Seed = None,
    ) -> None:
        self.n_iterations = n_iterations
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.max_sparse_columns = max_sparse_columns
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_count("n_iterations", self.n_iterations, 0)
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        check_positive("C", self.C)
        if self.gamma is not None:
            check_positive("gamma", self.gamma)
        with rollback_on_error(self):
            self.classifiers_ = list(self._fit_stages(*self._validate_training_data(X, y)))
            self.predictor_ = self.classifiers_[-1]
        return self

    def staged_decision_function(self, X: ArrayLike) -> Iterator[FloatArray]:
        """Return an iterator over the margins of `X` under each of `classifiers_`."""
        x = self._validate_features(X)
        return (compute_predictor_margins(classifier, x) for classifier in self.classifiers_)

    def _fit_stages(self, x: FloatArray, y: IntArray) -> Iterator[Predictor]:
        minority_class = np.bincount(y).argmin()
        minority, unused_majority = x[y == minority_class], x[y != minority_class]
        minority_count = len(minority)
        if len(unused_majority) == minority_count:
            yield self._fit_svm(x, y)
            return
        rows = np.vstack([self._compute_centroids(unused_majority, minority_count), minority])
        labels = np.repeat([1 - minority_class, minority_class], minority_count)
        yield (svm := self._fit_svm(rows, labels))
        for _ in range(min(self.n_iterations, len(unused_majority))):
            nearest_index = np.abs(svm.margin(unused_majority)).argmin()
            rows[np.abs(svm.margin(rows[:minority_count])).argmax()] = unused_majority[
                nearest_index
            ]
            unused_majority = np.delete(unused_majority, nearest_index, axis=0)
            yield (svm := self._fit_svm(rows, labels))

    def _compute_centroids(self, majority: FloatArray, cluster_count: int) -> FloatArray:
        kmeans = KMeans(cluster_count, n_init=1, random_state=self.random_state)
        if len(majority) > _MAX_SEEDING_ROW_COUNT > cluster_count:
            # Seeding and the final iterations dominate the run time but barely move the centroids.
            sample = create_rng(self.random_state).choice(
                majority, _MAX_SEEDING_ROW_COUNT, replace=False
            )
            initial_centroids, _ = kmeans_plusplus(
                sample, cluster_count, random_state=self.random_state
            )
            kmeans.set_params(init=initial_centroids, max_iter=_MAX_LARGE_KMEANS_ITERATIONS)
        # With fewer distinct rows than clusters, duplicate centroids keep the classes balanced.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return kmeans.fit(majority).cluster_centers_

    def _fit_svm(self, x: FloatArray, y: IntArray) -> Predictor:
        return fit_svm(x, y, kernel=self.kernel, C=self.C, gamma=self.gamma)
