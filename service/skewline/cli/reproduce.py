"""skewline reproduce"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skewline.cli.options import INPUT_FILE, add_settings_options
from skewline.errors import SkewlineError
from skewline.settings.files import FileSettings

if TYPE_CHECKING:
    import polars as pl

    from skewline.datasets.matrix_dataset import Dataset


@click.group("reproduce")
def reproduce_group() -> None:
    """Rerun the experiments of the two papers.

    A FILE is a KEEL data set, or a CSV file or workbook with a header and two classes in its last
    column.
    """


def _register_experiment(
    name: str, default_seed_count: int
) -> Callable[[Callable[..., None]], click.Command]:
    def decorate_command(command: Any) -> click.Command:
        directory_type = click.Path(file_okay=False, path_type=Path)
        for add_parameter in [
            add_settings_options(FileSettings),
            click.option(
                "--seeds",
                "seed_count",
                type=click.IntRange(min=1),
                default=default_seed_count,
                show_default=True,
                help="The number of runs to average.",
            ),
            click.option(
                "--label",
                "label_column",
                metavar="COLUMN",
                help="The class column. Default: the last column.",
            ),
            click.option(
                "--out",
                "output_directory",
                type=directory_type,
                required=True,
                help="The output directory for results.csv and the figures.",
            ),
            click.argument("files", nargs=-1, type=INPUT_FILE, metavar="[FILE]..."),
        ]:
            command = add_parameter(command)
        return reproduce_group.command(name)(command)

    return decorate_command


@_register_experiment("sampling", default_seed_count=10)
def run_sampling_experiment(
    settings: FileSettings,
    files: tuple[Path, ...],
    output_directory: Path,
    label_column: str | None,
    seed_count: int,
) -> None:
    """Compare none, RUS, ROS, SMOTE and BOS for an active ELM, on each FILE or generated data."""
    import polars as pl

    from skewline.experiments.sampling import generate_datasets, reproduce_sampling

    results = reproduce_sampling(
        _prepare_datasets(files, label_column, settings, output_directory) or generate_datasets(),
        output_directory,
        seed_count,
    )
    summary = results.pivot("method", index="dataset", values="alc")
    summary = pl.concat([summary, summary.mean().with_columns(dataset=pl.lit("mean ALC"))])
    _report_results(results, summary, output_directory)


@_register_experiment("isvm", default_seed_count=20)
def run_isvm_experiment(
    settings: FileSettings,
    files: tuple[Path, ...],
    output_directory: Path,
    label_column: str | None,
    seed_count: int,
) -> None:
    """Compare SVM, ISVM_C and ISVM_AL on the paper's Gaussian sets, and on each FILE."""
    from skewline.experiments.isvm import reproduce_isvm

    results = reproduce_isvm(
        _prepare_datasets(files, label_column, settings, output_directory),
        output_directory,
        seed_count,
    )
    _report_results(
        results,
        results.unique(["dataset", "method"], keep="last", maintain_order=True),
        output_directory,
    )


def _prepare_datasets(
    files: tuple[Path, ...],
    label_column: str | None,
    settings: FileSettings,
    output_directory: Path,
) -> list[Dataset]:
    from skewline.datasets.matrix_dataset import read_dataset

    if len({file.stem for file in files}) < len(files):
        raise SkewlineError(
            "two FILE arguments have the same name, which identifies their results; rename one"
        )
    datasets = [read_dataset(file, label_column, settings) for file in files]
    output_directory.mkdir(parents=True, exist_ok=True)
    return datasets


def _report_results(results: pl.DataFrame, summary: pl.DataFrame, output_directory: Path) -> None:
    import polars as pl

    from skewline.datasets.csv_escaping import escape_formula

    dataset_names = pl.Series("dataset", map(escape_formula, results["dataset"]))
    results.with_columns(dataset_names).write_csv(
        output_directory / "results.csv", float_precision=4
    )
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        fmt_str_lengths=40,
        float_precision=3,
    ):
        click.echo(summary)
    click.echo(f"The results and figures are in {output_directory}.")
