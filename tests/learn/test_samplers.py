import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from skewline import BOS, ROS, RUS, SMOTE, ActiveLearner, ELMClassifier, ISVMClassifier

RNG = np.random.default_rng(0)
Y = np.repeat([0, 1], [200, 20])
X = RNG.normal(size=(220, 3)) + 2 * Y[:, None]


@pytest.fixture(params=[RUS(), ROS(), SMOTE(), BOS(), BOS(neighbors="minority")], ids=str)
def sampler(request):
    return clone(request.param).set_params(random_state=0)


@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_sampler_reaches_ratio_deterministically_without_mutating_input(sampler, ratio):
    input_rows = X.copy()
    x, y = sampler.set_params(ratio=ratio).fit_resample(input_rows, Y)
    assert y.sum() == ratio * (y == 0).sum()
    assert np.array_equal(y, Y[sampler.sample_indices_])
    assert np.array_equal(x, clone(sampler).fit_resample(X, Y)[0])
    assert np.array_equal(input_rows, X)


@pytest.mark.parametrize("minority_count", [1, 2])
def test_sampler_accepts_one_or_two_minority_rows(sampler, minority_count):
    x, y = sampler.fit_resample(X[: 200 + minority_count], Y[: 200 + minority_count])
    assert y.mean() == 0.5
    assert np.isfinite(x).all()


def test_sampler_accepts_duplicate_rows(sampler):
    x, y = sampler.fit_resample(np.repeat([[0.5], [7.0]], [200, 20], axis=0), Y)
    assert set(x[y == 1, 0]) == {7.0}


def test_sampler_balances_when_class_zero_is_minority(sampler):
    assert sampler.fit_resample(X, 1 - Y)[1].mean() == 0.5


def test_sampler_returns_balanced_input_unchanged(sampler):
    assert np.array_equal(sampler.fit_resample(X[180:], Y[180:])[0], X[180:])


def test_sampler_preserves_data_frame_and_string_labels(sampler):
    frame, labels = (
        pd.DataFrame(X, columns=list("abc")),
        pd.Series(np.where(Y, "fraud", "ok"), name="y"),
    )
    x, y = sampler.fit_resample(frame, labels)
    assert (list(x.columns), y.name, (y == "fraud").mean()) == (list("abc"), "y", 0.5)
    assert x.index.equals(y.index)


@pytest.mark.parametrize(
    ("y", "expected_message"), [(np.zeros(220), "one class"), (np.arange(220) % 3, "3 classes")]
)
def test_sampler_rejects_non_binary_labels(sampler, y, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        sampler.fit_resample(X, y)


@pytest.mark.parametrize("sampler_class", [SMOTE, BOS])
def test_categorical_columns_are_copied_without_interpolation(sampler_class):
    category_codes = RNG.integers(4, size=220)
    x, _ = sampler_class(random_state=0).fit_resample(
        np.column_stack([X, np.eye(4)[category_codes]]), Y
    )
    assert set(x[:, 3:].ravel()) == {0, 1}
    assert (x[:, 3:].sum(axis=1) == 1).all()
    frame = pd.DataFrame({"a": X[:, 0], "code": category_codes})
    resampled_frame, _ = sampler_class(categorical=["code"], random_state=0).fit_resample(frame, Y)
    assert set(resampled_frame["code"]) == {0, 1, 2, 3}
    assert resampled_frame["a"].nunique() > 220


def test_bos_seeds_only_from_rows_nearest_boundary():
    margins, sampler = X.sum(axis=1) - 3, BOS(seed_share=0.25, random_state=0)
    sampler.fit_resample(X, Y, margins)
    assert set(sampler.sample_indices_[220:]) == set(200 + np.abs(margins[200:]).argsort()[:5])


def test_bos_interpolates_towards_majority_unless_neighbors_is_minority():
    x, y = np.array([[0.0], [1], [2], [3], [4], [5], [6], [9]]), np.repeat([0, 1], [6, 2])
    minimums = [
        BOS(neighbors=neighbors, random_state=0).fit_resample(x, y)[0][8:].min()
        for neighbors in ("all", "minority")
    ]
    assert minimums[0] < 6 <= minimums[1]


@pytest.mark.parametrize(
    "estimator",
    [ELMClassifier.paper(C=10), ISVMClassifier(), SVC(), RandomForestClassifier(10)],
    ids=str,
)
def test_active_learner_queries_smallest_margins_and_stores_no_synthetic_rows(estimator, sampler):
    learner = ActiveLearner(clone(estimator).set_params(random_state=0), sampler).teach(
        X[::4], Y[::4]
    )
    queried, margins = learner.ask(X, 5), np.abs(learner.decision_function(X))
    assert np.array_equal(margins[queried], np.sort(margins)[:5])
    learner.teach(X[queried], Y[queried])
    assert np.array_equal(learner.X_, np.vstack([X[::4], X[queried]]))
    assert roc_auc_score(Y, learner.decision_function(X)) > 0.85


def test_active_learner_queries_randomly_until_both_classes_are_labelled():
    learner = ActiveLearner(random_state=0).teach(X[:5], Y[:5])
    assert len(set(learner.ask(X, 10))) == 10
    with pytest.raises(NotFittedError, match="each class"):
        learner.predict(X)
