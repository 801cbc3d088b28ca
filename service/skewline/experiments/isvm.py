"""The second paper's experiment: the plain SVM, ISVM_C and ISVM_AL."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from skewline import plots
from skewline.datasets.matrix_dataset import Dataset
from skewline.learn.evaluation import ClassificationMetrics
from skewline.learn.isvm import ISVMClassifier
from skewline.learn.predictors import FloatArray, IntArray, Predictor
from skewline.learn.svm import Kernel, fit_svm

ITERATION_COUNT = 15
GAUSSIAN_CLASS_SIZES = ((500, 500), (900, 100), (980, 20))
_METRIC_COLOURS = {
    "accuracy": plots.GREY,
    "recall": plots.RED,
    "specificity": plots.GREEN,
    "gmean": plots.BLUE,
}

LabelledRows = tuple[FloatArray, IntArray]


def reproduce_isvm(
    datasets: Sequence[Dataset], output_directory: Path, seed_count: int
) -> pl.DataFrame:
    rows: list[dict[str, Any]] = []
    for class_sizes in GAUSSIAN_CLASS_SIZES:
        for seed in range(seed_count):
            rng = np.random.default_rng(seed)
            train, test = (
                _generate_gaussians(class_sizes, rng),
                _generate_gaussians((10 * class_sizes[0], 10 * class_sizes[1]), rng),
            )
            rows += _evaluate_methods(_format_class_sizes(class_sizes), train, test, "linear", seed)
    for dataset in datasets:
        for train_indices, test_indices in StratifiedKFold(5, shuffle=True, random_state=0).split(
            dataset.x, dataset.y
        ):
            x = StandardScaler().fit(dataset.x[train_indices]).transform(dataset.x)
            rows += _evaluate_methods(
                dataset.name,
                (x[train_indices], dataset.y[train_indices]),
                (x[test_indices], dataset.y[test_indices]),
                "rbf",
                0,
            )
    results = (
        pl.DataFrame(rows).group_by("dataset", "method", "iteration", maintain_order=True).mean()
    )
    _plot_boundary_by_skew(output_directory / "svm-boundary-by-skew.png")
    _plot_metrics_by_iteration(results, output_directory / "measures-by-iteration.png")
    _plot_isvm_boundaries(output_directory / "isvm-boundaries.png")
    return results


def _format_class_sizes(class_sizes: tuple[int, int]) -> str:
    return f"{class_sizes[0]}:{class_sizes[1]}"


def _generate_gaussians(class_sizes: tuple[int, int], rng: np.random.Generator) -> LabelledRows:
    y = np.repeat([0, 1], class_sizes)
    return rng.normal(size=(len(y), 2)) + (1 - 2 * y[:, None]), y


def _fit_isvm_stages(train: LabelledRows, kernel: Kernel, seed: int) -> list[Predictor]:
    """Return one predictor per iteration, repeating the last if fitting stops early."""
    isvm = ISVMClassifier(n_iterations=ITERATION_COUNT, kernel=kernel, random_state=seed).fit(
        *train
    )
    return [*isvm.classifiers_, *[isvm.predictor_] * ITERATION_COUNT][: ITERATION_COUNT + 1]


def _evaluate_methods(
    name: str, train: LabelledRows, test: LabelledRows, kernel: Kernel, seed: int
) -> Iterator[dict[str, Any]]:
    stages = _fit_isvm_stages(train, kernel, seed)
    models = [("svm", 0, fit_svm(*train, kernel=kernel)), ("isvm_c", 0, stages[0])]
    models += [("isvm_al", iteration, model) for iteration, model in enumerate(stages)]
    for method, iteration, model in models:
        metrics = asdict(ClassificationMetrics.from_margins(test[1], model.margin(test[0])))
        yield {"dataset": name, "method": method, "iteration": iteration} | metrics


def _plot_decision_boundaries(
    panel: Any, train: LabelledRows, title: str, models: dict[str, tuple[Predictor, str]]
) -> None:
    x, y = train
    panel.scatter(*x[y == 0].T, s=4, color="#bbbbbb", label="majority")
    panel.scatter(*x[y == 1].T, s=9, color=plots.RED, label="minority")
    panel.plot([-4, 4], [4, -4], ":", color="black", linewidth=1, label="best G-mean")
    axis = np.linspace(-4, 4, 160)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for label, (model, colour) in models.items():
        if (margins := model.margin(grid)).min() < 0 < margins.max():
            panel.contour(axis, axis, margins.reshape(len(axis), -1), [0], colors=colour)
        panel.plot([], [], color=colour, label=label)
    panel.set(title=title, xlim=(-4, 4), ylim=(-4, 4), aspect="equal")


def _plot_boundary_by_skew(path: Path) -> None:
    kernels: tuple[Kernel, ...] = ("linear", "rbf")
    configurations = [
        (kernel, class_sizes)
        for kernel in kernels
        for class_sizes in (*GAUSSIAN_CLASS_SIZES, (990, 10))
    ]
    with plots.create_panels(len(configurations), 4, (2.7, 3.0)) as (figure, axes):
        for panel, (kernel, class_sizes) in zip(axes, configurations, strict=True):
            train = _generate_gaussians(class_sizes, np.random.default_rng(0))
            svm = fit_svm(*train, kernel=kernel)
            _plot_decision_boundaries(
                panel,
                train,
                f"{_format_class_sizes(class_sizes)}, {kernel}",
                {"SVM": (svm, plots.BLUE)},
            )
        plots.add_legend_below(figure)
        figure.savefig(path)


def _plot_isvm_boundaries(path: Path) -> None:
    with plots.create_panels(2, 2, (3.8, 3.8)) as (figure, axes):
        for panel, class_sizes in zip(axes, GAUSSIAN_CLASS_SIZES[1:], strict=True):
            train = _generate_gaussians(class_sizes, np.random.default_rng(0))
            first_stage, *_, last_stage = _fit_isvm_stages(train, "linear", 0)
            models = {
                "SVM": (fit_svm(*train, kernel="linear"), plots.BLUE),
                "ISVM_C": (first_stage, plots.GREEN),
                "ISVM_AL": (last_stage, plots.ORANGE),
            }
            _plot_decision_boundaries(panel, train, _format_class_sizes(class_sizes), models)
        plots.add_legend_below(figure)
        figure.savefig(path)


def _plot_metrics_by_iteration(results: pl.DataFrame, path: Path) -> None:
    dataset_tables = results.filter(method="isvm_al").partition_by("dataset")
    with plots.create_panels(len(dataset_tables), 4) as (figure, axes):
        for panel, table in zip(axes, dataset_tables, strict=True):
            for metric, colour in _METRIC_COLOURS.items():
                panel.plot(table["iteration"], table[metric], color=colour, label=metric)
            panel.set(title=table["dataset"][0][:32], xlabel="iteration (0 is ISVM_C)")
            panel.set_ylim(min(panel.get_ylim()[0], 0.85), 1.005)
        plots.add_legend_below(figure)
        figure.savefig(path)
