import pickle

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skewline import BOS, ELMClassifier, ISVMClassifier
from skewline.learn.evaluation import compute_average_precision
from skewline.learn.predictors import sigmoid
from skewline.learn.svm import fit_svm

CLASSIFIERS = [
    ELMClassifier(n_hidden=30),
    ELMClassifier.paper(),
    ISVMClassifier(n_iterations=3),
    ISVMClassifier(n_iterations=0, kernel="linear"),
]
X, Y = make_classification(600, 6, weights=[0.92], flip_y=0, random_state=1)


@parametrize_with_checks(CLASSIFIERS)
def test_classifier_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=str)
def test_seeded_fit_is_deterministic_and_round_trips_through_pickle(classifier):
    first_model, second_model = (
        clone(classifier).set_params(random_state=3).fit(X, Y) for _ in range(2)
    )
    restored = pickle.loads(pickle.dumps(second_model))
    assert np.array_equal(first_model.decision_function(X), restored.decision_function(X))


def test_grid_search_over_imbalanced_learn_pipeline_detects_minority_class():
    pipeline = make_pipeline(StandardScaler(), BOS(random_state=0), ELMClassifier(random_state=0))
    grid = {"bos__seed_share": [0.3, 1.0], "elmclassifier__n_hidden": [20, 60]}
    string_labels = np.where(Y, "fraud", "genuine")
    search = GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=3, error_score="raise")
    assert search.fit(X, string_labels).best_score_ > 0.8


def test_paper_elm_matches_closed_form_solution():
    elm = ELMClassifier.paper(C=100, random_state=0).fit(X, Y)
    layer = elm.predictor_.layer
    assert layer.shape == (7, 100)
    assert 0.95 < np.abs(layer).max() <= 1
    hidden = sigmoid(X @ layer[:-1] + layer[-1])
    beta = np.linalg.solve(hidden.T @ hidden + np.eye(100) / 100, hidden.T @ (2 * Y - 1))
    assert np.allclose(elm.decision_function(X), hidden @ beta, atol=1e-6)


def test_network_margin_equals_design_matrix_product():
    network = ELMClassifier(random_state=0).fit(X, Y).predictor_
    assert np.allclose(network.margin(X), network.build_design_matrix(X) @ network.output)
    assert np.allclose(network.margin(X.astype(np.float32)), network.margin(X), atol=1e-3)


def test_elm_learns_conjunction_of_individually_uninformative_categories():
    category_codes = np.random.default_rng(0).integers(4, size=(3000, 12))
    x, y = np.eye(4)[category_codes].reshape(3000, -1), category_codes[:, 0] == category_codes[:, 5]
    elm = ELMClassifier(random_state=0).fit(x[:500], y[:500])
    assert average_precision_score(y[500:], elm.decision_function(x[500:])) > 0.97


def test_elm_learns_rare_positive_cluster_in_300_noisy_columns():
    rng = np.random.default_rng(0)
    x, cluster_ids = rng.normal(size=(6000, 300)), rng.choice(3, 6000, p=[0.88, 0.105, 0.015])
    x[cluster_ids == 1, :4] += 2.5
    x[cluster_ids == 2, 4:8] -= 2.5
    elm = ELMClassifier(random_state=0).fit(x[:1500], cluster_ids[:1500] > 0)
    test_indices = 1500 + np.flatnonzero(cluster_ids[1500:] != 1)
    assert (
        average_precision_score(
            cluster_ids[test_indices] == 2, elm.decision_function(x[test_indices])
        )
        > 0.6
    )


def test_held_out_margins_approximate_per_fold_refits():
    weight, folds = np.ones(len(Y)), np.arange(len(Y)) % 5
    elm = ELMClassifier(random_state=0).fit(X, Y)
    exact_margins = np.empty(len(Y))
    for fold in range(5):
        fold_model = clone(elm).fit(X[folds != fold], Y[folds != fold], start_from=elm.predictor_)
        exact_margins[folds == fold] = fold_model.decision_function(X[folds == fold])
    error = np.abs(elm.compute_held_out_margins(X, Y, weight, folds) - exact_margins).mean()
    assert error < np.abs(elm.decision_function(X) - exact_margins).mean() / 3


def test_balanced_class_weight_increases_recall():
    unweighted, weighted = (
        ELMClassifier.paper(C=0.1, class_weight=class_weight, random_state=0)
        for class_weight in (None, "balanced")
    )
    assert (
        recall_score(Y, weighted.fit(X, Y).predict(X))
        > recall_score(Y, unweighted.fit(X, Y).predict(X)) + 0.1
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm_predictor_margin_matches_scikit_learn(kernel):
    weight = np.random.default_rng(0).uniform(0.1, 2, len(Y))
    expected = SVC(kernel=kernel, gamma="auto").fit(X, Y, weight).decision_function(X)
    predictor = fit_svm(X, Y, weight, kernel=kernel)
    assert np.allclose(predictor.margin(X), expected, atol=1e-9)
    assert np.allclose(predictor.margin(X.astype(np.float32)), expected, atol=1e-3)


def test_isvm_stores_every_stage_and_swaps_one_row_per_iteration(monkeypatch):
    training_sets = []
    original_fit_svm = ISVMClassifier._fit_svm
    monkeypatch.setattr(
        ISVMClassifier,
        "_fit_svm",
        lambda self, x, y: training_sets.append((x.copy(), y)) or original_fit_svm(self, x, y),
    )
    isvm = ISVMClassifier(n_iterations=4, random_state=0).fit(X, Y)
    assert len(isvm.classifiers_) == len(list(isvm.staged_decision_function(X))) == 5
    assert all(y.sum() == (y == 0).sum() == Y.sum() for _, y in training_sets)
    (first_rows, _), (second_rows, _) = training_sets[:2]
    [swapped_index] = np.flatnonzero((first_rows != second_rows).any(axis=1))
    margin = isvm.classifiers_[0].margin
    assert swapped_index == np.abs(margin(first_rows[: Y.sum()])).argmax()
    assert np.array_equal(second_rows[swapped_index], X[Y == 0][np.abs(margin(X[Y == 0])).argmin()])


def test_isvm_equals_standard_svm_on_balanced_classes():
    x, y = make_classification(200, 5, flip_y=0, random_state=0)
    expected = SVC(gamma="auto").fit(x, y).decision_function(x)
    assert np.allclose(ISVMClassifier().fit(x, y).decision_function(x), expected)


@pytest.mark.parametrize(
    "classifier",
    [
        ELMClassifier(units="relu"),
        ELMClassifier(C=0),
        ELMClassifier(n_hidden=0.5),
        ISVMClassifier(kernel="poly"),
    ],
    ids=str,
)
def test_invalid_parameter_error_names_parameter_and_value(classifier):
    with pytest.raises(ValueError, match=r"\w+=.* (must|is unknown)"):
        classifier.fit(X, Y)


def test_average_precision_matches_scikit_learn_with_tied_scores():
    scores = X[:, 0].round(1)
    assert compute_average_precision(Y, scores) == pytest.approx(average_precision_score(Y, scores))
