import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import RandomOverSampler
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from skewline import BOS, ROS, RUS, SMOTE, ActiveLearner, ELMClassifier, ISVMClassifier

# Any warning that a test does not expect, such as a second one from the inner estimator, fails it.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
Y = (np.arange(120) % 6 == 5).astype(int)
COLUMNS = {
    "amount": RNG.normal(size=120) + 3 * Y,
    "age": RNG.normal(size=120),
    "code": RNG.integers(4, size=120),
}
NAMES = list(COLUMNS)
X = np.column_stack(list(COLUMNS.values()))
ORDER_ERROR = "Feature names must be in the same order as they were in fit"
SINGLE_CLASS_ROW_COUNT = 5
METHODS_BY_ROW_COUNT = [
    *[(SINGLE_CLASS_ROW_COUNT, method) for method in ("teach", "ask")],
    *[(60, method) for method in ("teach", "ask", "decision_function", "predict", "predict_proba")],
]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    return request.param(COLUMNS)


def create_learner(sampler=None):
    return ActiveLearner(ELMClassifier.paper(C=1, random_state=0), sampler, random_state=0)


def create_amount_pipeline():
    return make_pipeline(
        make_column_transformer((StandardScaler(), ["amount"])), LogisticRegression()
    )


def call_method(learner, method, features):
    return learner.teach(features, Y) if method == "teach" else getattr(learner, method)(features)


@pytest.mark.parametrize(("row_count", "method"), METHODS_BY_ROW_COUNT)
@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (NAMES[::-1], ORDER_ERROR),
        (["amount", "age", "region"], "unseen at fit time:\n- region"),
        (NAMES[:2], "now missing:\n- code"),
    ],
    ids=["reordered", "renamed", "missing"],
)
def test_learner_rejects_mismatched_names(frame, row_count, method, names, expected_message):
    learner = create_learner().teach(frame[:row_count], Y[:row_count])
    mismatched_frame = type(frame)({name: COLUMNS.get(name, Y) for name in names})
    with pytest.raises(ValueError, match=expected_message):
        call_method(learner, method, mismatched_frame)


@pytest.mark.parametrize(("row_count", "method"), METHODS_BY_ROW_COUNT)
def test_learner_rejects_mismatched_feature_count(row_count, method):
    learner = create_learner().teach(X[:row_count], Y[:row_count])
    with pytest.raises(ValueError, match="X has 2 features, but ActiveLearner is expecting 3"):
        call_method(learner, method, X[:, :2])


@pytest.mark.parametrize(("row_count", "method"), METHODS_BY_ROW_COUNT)
@pytest.mark.parametrize("has_names", [True, False])
def test_learner_warns_once_if_only_one_side_has_names(frame, row_count, method, has_names):
    initial_features, features = (frame, X) if has_names else (X, frame)
    learner = create_learner(BOS()).teach(initial_features[:row_count], Y[:row_count])
    expected_message = f"ActiveLearner was fitted {'with' if has_names else 'without'} feature"
    with pytest.warns(UserWarning, match=expected_message) as warnings:
        call_method(learner, method, features)
    assert len(warnings) == 1
    assert hasattr(learner, "feature_names_in_") == has_names


def test_first_teach_sets_feature_attributes_and_ask_does_not(frame):
    learner = create_learner()
    assert len(learner.ask(frame[NAMES[::-1]], 3)) == 3
    assert not hasattr(learner, "n_features_in_")
    assert not hasattr(learner, "feature_names_in_")
    learner.teach(frame[:1], Y[:1])
    assert (learner.n_features_in_, learner.feature_names_in_.tolist()) == (3, NAMES)
    assert len(learner.ask(frame[:0], 3)) == 0


@pytest.mark.parametrize(
    "sampler", [None, RUS(), ROS(), SMOTE(), BOS(), RandomOverSampler()], ids=str
)
def test_frames_and_arrays_produce_equal_models(frame, sampler):
    sampler = sampler and clone(sampler).set_params(random_state=0)
    # Interpolated values are rounded in an integer column, so all columns must be floats.
    frame = type(frame)(dict(zip(NAMES, X.T, strict=True)))
    array_learner = create_learner(sampler).teach(X[:60], Y[:60]).teach(X[60:], Y[60:])
    learner = create_learner(sampler).teach(frame[:60], Y[:60]).teach(frame[60:], Y[60:])
    learner = pickle.loads(pickle.dumps(learner))
    assert learner.estimator_.feature_names_in_.tolist() == NAMES
    assert isinstance(learner.X_, np.ndarray)
    assert np.array_equal(learner.X_, X)
    assert np.allclose(learner.decision_function(frame), array_learner.decision_function(X))


@pytest.mark.parametrize("second_frame_class", [pd.DataFrame, pl.DataFrame])
def test_estimator_and_sampler_select_columns_by_name(frame, second_frame_class):
    learner = ActiveLearner(create_amount_pipeline(), SMOTE(categorical=["code"], random_state=0))
    second_frame = second_frame_class(COLUMNS)
    learner.teach(frame[:3], Y[:3]).teach(second_frame[3:], Y[3:])
    assert np.array_equal(learner.X_, X)
    assert learner.sampler.feature_names_in_.tolist() == NAMES
    assert (learner.predict(second_frame) == Y).mean() > 0.85
    assert np.array_equal(learner.ask(second_frame, 5), learner.ask(frame, 5))


@pytest.mark.parametrize("second_frame_class", [pd.DataFrame, pl.DataFrame])
def test_pipeline_receives_string_columns(frame, second_frame_class):
    columns = {**COLUMNS, "is_new": X[:, 1] > 0, "country": np.where(Y, "007", "1").tolist()}
    encoder = make_column_transformer((OneHotEncoder(), ["country"]))
    learner = ActiveLearner(make_pipeline(encoder, LogisticRegression()), ROS(random_state=0))
    second_frame = second_frame_class(columns)
    learner.teach(type(frame)(columns)[:3], Y[:3]).teach(second_frame[3:], Y[3:])
    assert np.array_equal(learner.predict(second_frame), Y)
    assert learner.X_[:, -1].tolist() == columns["country"]


def test_category_dtype_is_preserved_across_batches_with_different_categories():
    selector = make_column_selector(dtype_include="category")
    encoder = make_column_transformer((OneHotEncoder(), selector))
    learner = ActiveLearner(make_pipeline(encoder, LogisticRegression()))
    for label, country in enumerate(["FR", "DE"]):
        batch = pd.DataFrame({"is_new": [True], "country": pd.Categorical([country])})
        learner.teach(batch, [label])
    assert learner.estimator_[0].get_feature_names_out().size == 2


def test_teach_copies_its_input():
    features, labels = pd.DataFrame(X.copy(), columns=NAMES, copy=False), Y.copy()
    learner = create_learner().teach(features, labels)
    features.iloc[:, :], labels[:] = 0.0, 0
    assert np.array_equal(learner.X_, X)
    assert np.array_equal(learner.y_, Y)


@pytest.mark.parametrize("row_count", [0, SINGLE_CLASS_ROW_COUNT, 60])
@pytest.mark.parametrize(
    ("overrides", "labels", "expected_message"),
    [
        ({}, np.arange(120) % 3, "3 classes"),
        ({}, Y[:-1], "inconsistent numbers of samples"),
        ({"age": np.full(120, np.nan)}, 0 * Y, "NaN"),
        ({"age": ["old"] * 120}, 0 * Y, "could not convert string"),
    ],
    ids=["three_classes", "label_count", "nan", "string"],
)
def test_failed_teach_leaves_learner_unchanged(
    frame, row_count, overrides, labels, expected_message
):
    learner = create_learner(BOS(random_state=0))
    if row_count:
        learner.teach(frame[:row_count], Y[:row_count])
    learner.ask(frame)  # Fills the predictor's cached properties, which are pickled too.
    expected_state = pickle.dumps(learner)
    with pytest.raises(ValueError, match=expected_message):
        learner.teach(type(frame)(COLUMNS | overrides), labels)
    assert pickle.dumps(learner) == expected_state


def test_failed_fit_after_resampling_restores_sampler_and_random_state():
    learner, expected_learner = (
        create_learner(SMOTE(random_state=np.random.RandomState(0))).teach(X[:60], Y[:60])
        for _ in range(2)
    )
    learner.estimator.set_params(C=0)
    with pytest.raises(ValueError, match="C=0"):
        learner.teach(X[60:], Y[60:])
    assert np.array_equal(learner.sampler.sample_indices_, expected_learner.sampler.sample_indices_)
    learner.estimator.set_params(C=1)
    assert np.array_equal(
        learner.teach(X[60:], Y[60:]).decision_function(X),
        expected_learner.teach(X[60:], Y[60:]).decision_function(X),
    )


def test_predict_proba_and_classes_delegate_to_estimator():
    assert not hasattr(ActiveLearner(SVC()), "predict_proba")
    assert not hasattr(ActiveLearner(SVC()).teach(X, Y), "predict_proba")
    learner = create_learner()
    assert not hasattr(learner, "classes_")
    with pytest.raises(NotFittedError):
        learner.predict_proba(X)
    learner.teach(X, np.where(Y, "fraud", "genuine"))
    assert learner.classes_.tolist() == ["fraud", "genuine"]
    assert np.array_equal(learner.predict_proba(X), learner.estimator_.predict_proba(X))


@pytest.mark.parametrize(
    ("classifier", "method"),
    [
        *[
            (classifier, method)
            for classifier in (ELMClassifier.paper(), ISVMClassifier(n_iterations=1))
            for method in ("decision_function", "predict", "predict_proba")
        ],
        (ISVMClassifier(n_iterations=1), "staged_decision_function"),
    ],
    ids=str,
)
def test_classifier_rejects_reordered_columns(frame, classifier, method):
    with pytest.raises(ValueError, match=ORDER_ERROR):
        getattr(clone(classifier).fit(frame, Y), method)(frame[NAMES[::-1]])


@pytest.mark.parametrize(
    "classifier", [ELMClassifier.paper(), ISVMClassifier(n_iterations=1)], ids=str
)
def test_failed_refit_keeps_feature_names_of_fitted_model(frame, classifier):
    classifier = clone(classifier).fit(frame, Y)
    with pytest.raises(ValueError, match="one class"):
        classifier.fit(frame[NAMES[::-1]], 0 * Y)
    with pytest.raises(ValueError, match=ORDER_ERROR):
        classifier.predict(frame[NAMES[::-1]])


def test_elm_warm_start_rejects_reordered_columns(frame):
    elm = ELMClassifier.paper().fit(frame, Y)
    elm.fit(frame, Y, start_from=elm.predictor_)
    with pytest.raises(ValueError, match=ORDER_ERROR):
        elm.fit(frame[NAMES[::-1]], Y, start_from=elm.predictor_)


@pytest.mark.parametrize("margins", [None, X[:, 0] - 1.5], ids=["estimator", "margins"])
def test_bos_resolves_column_names_on_every_call(frame, margins):
    sampler = BOS(estimator=create_amount_pipeline(), categorical=["code"], random_state=0)
    expected_frame, _ = sampler.fit_resample(frame, Y, margins)
    resampled_frame, _ = sampler.fit_resample(frame[NAMES[::-1]], Y, margins)
    assert list(resampled_frame.columns) == NAMES[::-1]
    assert set(resampled_frame["code"]) == {0, 1, 2, 3}
    assert np.allclose(resampled_frame[NAMES].to_numpy(), expected_frame.to_numpy())
