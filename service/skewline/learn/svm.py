"""SVMs, fitted by scikit-learn and stored as arrays."""

from typing import Literal

import numpy as np
from sklearn.svm import SVC

from skewline.learn.predictors import FloatArray, IntArray, KernelMachine, Network, Predictor

Kernel = Literal["linear", "rbf"]


def fit_svm(
    x: FloatArray,
    y: IntArray,
    weight: FloatArray | None = None,
    *,
    kernel: Kernel,
    C: float = 1.0,
    gamma: float | None = None,
) -> Predictor:
    """Fit an SVM. The RBF kernel's `gamma` defaults to `1 / x.shape[1]`."""
    gamma = gamma or 1 / x.shape[1]
    svm = SVC(kernel=kernel, C=C, gamma=gamma).fit(x, y, sample_weight=weight)
    if kernel == "linear":
        return Network.from_linear_weights(svm.coef_[0], svm.intercept_[0])
    output = np.append(svm.dual_coef_[0], svm.intercept_)
    return KernelMachine(
        np.arange(x.shape[1]), np.ones(x.shape[1]), svm.support_vectors_, output, np.array(gamma)
    )
