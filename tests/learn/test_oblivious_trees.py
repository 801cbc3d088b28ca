import numpy as np
import pytest

from skewline.learn.evaluation import compute_average_precision
from skewline.learn.oblivious_trees import TreeEnsemble
from skewline.learn.tree_boosting import fit_trees
from skewline.messages.models import ModelRecord
from skewline.model.serving_model import Model
from tests.support.pipeline import PipelineHarness


def generate_rows(row_count, seed):
    """Positive where a flag, a range of one number and a tail of another coincide."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 10)).astype(np.float32)
    x[:, 0], x[:, 9] = x[:, 0] > 0, 1
    return x, ((x[:, 0] == 1) & (np.abs(x[:, 1]) < 0.5) & (x[:, 2] > 0.3)).astype(int)


def fit(x, y, start_from=None):
    return fit_trees(
        x,
        y,
        np.ones(len(y)),
        np.arange(len(y)) % 5,
        5,
        column_weights=np.ones(x.shape[1]),
        start_from=start_from,
        rng=np.random.default_rng(0),
    )


@pytest.mark.parametrize("row_count", [6, 1500, 4100])
def test_margin_is_the_sum_of_each_trees_leaf(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 7)).astype(np.float32)
    trees = TreeEnsemble(rng.integers(7, size=(6, 4)), x[:6, :4], rng.normal(size=(6, 16)))
    leaves = (x[:, trees.columns] > trees.thresholds) @ [8, 4, 2, 1]
    expected = trees.leaves[np.arange(6), leaves].sum(axis=1)
    np.testing.assert_allclose(trees.margin(x), expected, atol=1e-5)
    assert trees.margin(x[:0]).shape == (0,)


def test_trees_learn_a_combination_and_refit_their_leaves_on_the_same_splits():
    (x, y), (test_x, test_y) = generate_rows(800, 0), generate_rows(3000, 1)
    trees, _ = fit(x, y)
    assert compute_average_precision(test_y, trees.margin(test_x)) > 0.95
    refitted_trees, _ = fit(x, 1 - y, start_from=trees)
    assert (refitted_trees.thresholds == trees.thresholds).all()
    np.testing.assert_allclose(refitted_trees.margin(x), -trees.margin(x), atol=1e-3)


def test_held_out_margins_do_not_predict_random_labels_that_the_trees_have_memorized():
    x, _ = generate_rows(400, 0)
    y = np.random.default_rng(1).integers(2, size=400)
    trees, held_out_margins = fit(x, y)
    assert compute_average_precision(y, trees.margin(x)) > 0.85
    assert compute_average_precision(y, held_out_margins) < 0.6


def test_trained_model_has_trees_and_scores_alike_after_a_round_trip():
    pipeline = PipelineHarness(budget="4%").run_windows(4)
    model = pipeline.trainer.model_registry.serving_model
    assert model.record.kind == "relu_trees"
    restored_model = Model.load(ModelRecord.decode(model.record.encode()), None, None)
    x = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    assert (restored_model.predict_margins(x) == model.predict_margins(x)).all()
    assert np.ptp(model.predictor.trees.margin(4 * x)) > 1


@pytest.mark.parametrize("row_count", [2, 300, 1500])
def test_margin_does_not_depend_on_the_batch_size(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 7)).astype(np.float32)
    trees = TreeEnsemble(rng.integers(7, size=(120, 4)), x[:120, :4], rng.normal(size=(120, 16)))
    np.testing.assert_array_equal(trees.margin(x[:row_count]), trees.margin(x)[:row_count])
