"""Balance control: RUS, ROS, SMOTE and boundary over-sampling."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from skewline.learn.acquisition import compute_classifier_margins
from skewline.learn.base import (
    Seed,
    check_choice,
    check_count,
    check_positive,
    create_rng,
    encode_binary_classes,
)
from skewline.learn.elm import ELMClassifier
from skewline.learn.frames import take_rows
from skewline.learn.interpolation import Interpolator, create_interpolator
from skewline.learn.predictors import IntArray

Categorical = Literal["auto"] | Sequence[int] | Sequence[str] | None


class Sampler(BaseEstimator):
    """Resamples two classes until the minority is `ratio` times the size of the majority.

    A pandas or polars frame is returned with its dtypes, and a sparse matrix stays sparse.
    After `fit_resample`, `sample_indices_` holds, for each returned row, the index of the input
    row that it was copied or interpolated from.
    """

    sample_indices_: IntArray

    def __init__(self, *, ratio: float = 1.0, random_state: Seed = None) -> None:
        self.ratio = ratio
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        minority, majority = self._split_classes(X, y)
        self.sample_indices_ = self._sample_indices(
            minority, majority, create_rng(self.random_state)
        )
        return take_rows(X, self.sample_indices_), _take_labels(y, self.sample_indices_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _split_classes(self, X: Any, y: Any) -> tuple[IntArray, IntArray]:
        check_positive("ratio", self.ratio, maximum=1)
        check_consistent_length(X, y)
        validate_data(self, X, skip_check_array=True)
        _, class_indices = encode_binary_classes(column_or_1d(y))
        is_minority = class_indices == np.bincount(class_indices).argmin()
        return np.flatnonzero(is_minority), np.flatnonzero(~is_minority)

    def _sample_indices(
        self, minority: IntArray, majority: IntArray, rng: np.random.Generator
    ) -> IntArray:
        raise NotImplementedError

    def _count_rows_to_add(self, minority: IntArray, majority: IntArray) -> int:
        return max(0, int(self.ratio * len(majority)) - len(minority))


class RUS(Sampler):
    """Random under-sampling: drops majority rows.

    >>> RUS(random_state=0).fit_resample([[0], [1], [2], [9]], [0, 0, 0, 1])[1].tolist()
    [0, 1]
    """

    def _sample_indices(
        self, minority: IntArray, majority: IntArray, rng: np.random.Generator
    ) -> IntArray:
        retained_majority = rng.permutation(majority)[: int(len(minority) / self.ratio)]
        return np.sort(np.concatenate([minority, retained_majority]))


class ROS(Sampler):
    """Random over-sampling: repeats minority rows.

    >>> ROS(random_state=0).fit_resample([[0], [1], [2], [9]], [0, 0, 0, 1])[1].tolist()
    [0, 0, 0, 1, 1, 1]
    """

    def _sample_indices(
        self, minority: IntArray, majority: IntArray, rng: np.random.Generator
    ) -> IntArray:
        duplicate_indices = rng.choice(minority, self._count_rows_to_add(minority, majority))
        return np.concatenate([np.arange(len(minority) + len(majority)), duplicate_indices])


class SMOTE(Sampler):
    """Interpolates between a minority row and one of its nearest minority neighbours.

    `categorical` columns, by index, name or mask, are copied from the seed row and never
    interpolated. "auto" selects the columns that contain only 0 and 1. Strings, categories,
    booleans, times, decimals and integers of 2**53 or more are always copied. A frame's other
    integers are interpolated and rounded. If either row lacks a value, the seed's is copied.

    >>> X, y = SMOTE(random_state=0).fit_resample([[0], [1], [2], [8], [9]], [0, 0, 0, 1, 1])
    >>> bool(8 < X[-1, 0] < 9), y.tolist()
    (True, [0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        ratio: float = 1.0,
        k_neighbors: int = 5,
        categorical: Categorical = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(ratio=ratio, random_state=random_state)
        self.k_neighbors = k_neighbors
        self.categorical = categorical

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        minority, majority = self._split_classes(X, y)
        interpolator = create_interpolator(X, self._resolve_categorical_columns())
        return self._oversample(
            interpolator, y, minority, minority, self._count_rows_to_add(minority, majority)
        )

    def _oversample(
        self,
        interpolator: Interpolator,
        y: Any,
        seeds: IntArray,
        neighbor_candidates: IntArray,
        synthetic_count: int,
    ) -> tuple[Any, Any]:
        check_count("k_neighbors", self.k_neighbors, 1)
        rng = create_rng(self.random_state)
        neighbor_indices = origin_indices = rng.choice(seeds, synthetic_count)
        if synthetic_count and len(neighbor_candidates) > 1:
            neighbor_indices = self._sample_neighbors(
                interpolator, origin_indices, neighbor_candidates, rng
            )
        steps = rng.random((synthetic_count, 1), interpolator.dtype)
        rows = interpolator.append_rows(origin_indices, neighbor_indices, steps)
        self.sample_indices_ = np.concatenate([np.arange(len(y)), origin_indices])
        return rows, _take_labels(y, self.sample_indices_)

    def _sample_neighbors(
        self,
        interpolator: Interpolator,
        origin_indices: IntArray,
        neighbor_candidates: IntArray,
        rng: np.random.Generator,
    ) -> IntArray:
        seeds, seed_indices = np.unique(origin_indices, return_inverse=True)
        k = min(self.k_neighbors, len(neighbor_candidates) - 1)
        nearest_indices = interpolator.find_neighbors(seeds, neighbor_candidates, k + 1)
        # With duplicate rows, a seed need not be its own first neighbour, so sort it last.
        neighbor_indices = np.take_along_axis(
            nearest_indices, np.argsort(nearest_indices == seeds[:, None], stable=True), axis=1
        )
        return neighbor_indices[seed_indices, rng.integers(k, size=len(origin_indices))]

    def _resolve_categorical_columns(self) -> IntArray | None:
        """Return the indices of the `categorical` columns, or None for "auto"."""
        if isinstance(self.categorical, str):
            if self.categorical != "auto":
                raise ValueError(
                    f"categorical={self.categorical!r} is unknown; "
                    f"pass 'auto' or a list, such as [{self.categorical!r}]"
                )
            return None
        column_count = getattr(self, "n_features_in_", 0)
        columns: list[Any] = [] if self.categorical is None else list(self.categorical)
        if len(columns) == column_count and np.asarray(columns).dtype == bool:
            return np.flatnonzero(columns)
        index_by_column: dict[Any, int] = {index: index for index in range(column_count)}
        index_by_column |= {
            name: index for index, name in enumerate(getattr(self, "feature_names_in_", []))
        }
        if unknown_columns := [column for column in columns if column not in index_by_column]:
            raise ValueError(
                f"categorical contains {unknown_columns}, which are not columns of X; "
                "pass column indices or names of X"
            )
        return np.array([index_by_column[column] for column in columns], np.intp)


class BOS(SMOTE):
    """Boundary over-sampling: SMOTE seeded from the minority rows nearest the decision boundary.

    Parameters
    ----------
    seed_share : λ, the fraction of minority rows used as seeds.
    neighbors : "all" searches both classes, as the paper does; or "minority".
    estimator : fitted on the rows to find the boundary, unless `fit_resample` is given
        `margins`. By default the paper's ELM.

    The other parameters are those of `SMOTE`.

    Examples
    --------
    >>> sampler = BOS(random_state=0)
    >>> X, y = [[0], [1], [2], [3], [5], [9]], [0, 0, 0, 0, 1, 1]
    >>> _ = sampler.fit_resample(X, y, margins=[-4, -3, -2, -1, 1, 5])
    >>> sampler.sample_indices_.tolist()
    [0, 1, 2, 3, 4, 5, 4, 4]
    """

    def __init__(
        self,
        *,
        ratio: float = 1.0,
        seed_share: float = 0.5,
        k_neighbors: int = 5,
        neighbors: Literal["all", "minority"] = "all",
        estimator: Any = None,
        categorical: Categorical = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            ratio=ratio, k_neighbors=k_neighbors, categorical=categorical, random_state=random_state
        )
        self.seed_share = seed_share
        self.neighbors = neighbors
        self.estimator = estimator

    def fit_resample(self, X: Any, y: Any, margins: ArrayLike | None = None) -> tuple[Any, Any]:
        check_positive("seed_share", self.seed_share, maximum=1)
        check_choice("neighbors", self.neighbors, ("all", "minority"))
        minority, majority = self._split_classes(X, y)
        interpolator = create_interpolator(X, self._resolve_categorical_columns())
        if margins is None and self.estimator is None:
            x = interpolator.build_features()
            elm = ELMClassifier.paper(random_state=self.random_state)
            margins = elm.fit(x, y).decision_function(x)
        elif margins is None:
            margins = compute_classifier_margins(clone(self.estimator).fit(X, y), X)
        check_consistent_length(y, margins)
        minority_by_distance = minority[
            np.argsort(np.abs(np.asarray(margins))[minority], stable=True)
        ]
        seeds = minority_by_distance[: max(1, round(self.seed_share * len(minority)))]
        neighbor_candidates = minority if self.neighbors == "minority" else np.arange(len(y))
        return self._oversample(
            interpolator, y, seeds, neighbor_candidates, self._count_rows_to_add(minority, majority)
        )


SAMPLERS: dict[str, type[Sampler]] = {"rus": RUS, "ros": ROS, "smote": SMOTE, "bos": BOS}


def resample_with_margins(
    sampler: Sampler, X: Any, y: Any, margins: ArrayLike | None
) -> tuple[Any, Any]:
    """Resample `X` and `y`, passing the current model's `margins` if `sampler` is a `BOS`."""
    if isinstance(sampler, BOS):
        return sampler.fit_resample(X, y, margins)
    return sampler.fit_resample(X, y)


def _take_labels(y: Any, indices: IntArray) -> Any:
    return take_rows(y if hasattr(y, "shape") else np.asarray(y), indices)
