"""The first paper's experiment: an active ELM under five resampling methods."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import sklearn
from sklearn.datasets import make_classification
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.parallel import Parallel, delayed

from skewline import plots
from skewline.datasets.matrix_dataset import Dataset
from skewline.learn.active import ActiveLearner
from skewline.learn.elm import ELMClassifier
from skewline.learn.evaluation import ClassificationMetrics
from skewline.learn.predictors import FloatArray, IntArray
from skewline.learn.samplers import BOS, ROS, RUS, SMOTE, Sampler

METHOD_COLOURS = {
    "none": plots.GREY,
    "rus": plots.ORANGE,
    "ros": plots.GREEN,
    "smote": plots.PURPLE,
    "bos": plots.BLUE,
}
ROUND_COUNT = 20
_LABELLED_FRACTION, _POOL_FRACTION = 0.15, 0.55


def generate_datasets() -> list[Dataset]:
    return [
        Dataset(
            f"generated-{ratio}:1",
            *make_classification(
                1000, 8, n_informative=4, weights=[ratio / (ratio + 1)], flip_y=0, random_state=0
            ),
        )
        for ratio in (5, 15, 40)
    ]


def reproduce_sampling(
    datasets: Sequence[Dataset], output_directory: Path, seed_count: int
) -> pl.DataFrame:
    runs = Parallel(n_jobs=-1)(
        delayed(_evaluate_samplers)(dataset, seed)
        for dataset in datasets
        for seed in range(seed_count)
    )
    curves = np.reshape(
        runs, (len(datasets), seed_count, len(METHOD_COLOURS), ROUND_COUNT + 1)
    ).mean(axis=1)
    named_curves = [
        (dataset.name, method, curve)
        for dataset, method_curves in zip(datasets, curves, strict=True)
        for method, curve in zip(METHOD_COLOURS, method_curves, strict=True)
    ]
    points = [
        (name, method, *point) for name, method, curve in named_curves for point in enumerate(curve)
    ]
    pl.DataFrame(points, ["dataset", "method", "round", "gmean"], orient="row").write_csv(
        output_directory / "curves.csv", float_precision=4
    )
    _plot_learning_curves(datasets, curves, output_directory / "learning-curves.png")
    rows = [
        (name, method, np.trapezoid(curve, dx=1 / ROUND_COUNT), curve.max())
        for name, method, curve in named_curves
    ]
    return pl.DataFrame(rows, ["dataset", "method", "alc", "max_gmean"], orient="row")


def _evaluate_samplers(dataset: Dataset, seed: int) -> list[list[float]]:
    labelled, pool, test = _split_indices(dataset.y, np.random.default_rng(seed))
    x = MinMaxScaler().fit(np.delete(dataset.x, test, axis=0)).transform(dataset.x)
    # The paper interpolates every column.
    samplers = [None, RUS(), ROS(), SMOTE(categorical=None), BOS(categorical=None)]
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return [
            _compute_learning_curve(x, dataset.y, (labelled, pool, test), sampler, seed)
            for sampler in samplers
        ]


def _split_indices(y: IntArray, rng: np.random.Generator) -> list[IntArray]:
    class_splits = []
    for indices in (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1)):
        labelled_count = max(1, round(_LABELLED_FRACTION * len(indices)))
        class_splits.append(
            np.split(
                indices,
                [labelled_count, round((_LABELLED_FRACTION + _POOL_FRACTION) * len(indices))],
            )
        )
    return [
        np.concatenate(indices_by_class) for indices_by_class in zip(*class_splits, strict=True)
    ]


def _compute_learning_curve(
    x: FloatArray,
    y: IntArray,
    split: tuple[IntArray, IntArray, IntArray],
    sampler: Sampler | None,
    seed: int,
) -> list[float]:
    queried, pool, test = split
    if sampler:
        sampler.set_params(random_state=np.random.RandomState(seed))
    learner = ActiveLearner(ELMClassifier.paper(random_state=seed), sampler)
    curve = []
    for batch_size in [*map(len, np.array_split(pool, ROUND_COUNT)), 0]:
        if len(queried):
            learner.teach(x[queried], y[queried])
        curve.append(
            ClassificationMetrics.from_margins(y[test], learner.decision_function(x[test])).gmean
        )
        pool_indices = learner.ask(x[pool], batch_size)
        queried, pool = pool[pool_indices], np.delete(pool, pool_indices)
    return curve


def _plot_learning_curves(datasets: Sequence[Dataset], curves: FloatArray, path: Path) -> None:
    with plots.create_panels(len(datasets), 4) as (figure, axes):
        for panel, dataset, method_curves in zip(axes, datasets, curves, strict=True):
            for (method, colour), curve in zip(METHOD_COLOURS.items(), method_curves, strict=True):
                panel.plot(np.linspace(0, 100, ROUND_COUNT + 1), curve, color=colour, label=method)
            panel.set(title=dataset.name[:32], xlabel="pool labelled (%)", ylabel="G-mean")
        plots.add_legend_below(figure)
        figure.savefig(path)
