import numpy as np
import polars as pl
import pytest

from skewline.datasets.matrix_dataset import read_dataset
from skewline.errors import SkewlineError
from tests.support.processes import run_cli

Y = np.arange(150) % 6 == 0
X = (np.random.default_rng(0).normal(size=(150, 2)) + 2 * Y[:, None]).round(3)
DATA_LINES = [
    f"{'MF'[index % 2]}, {first_value}, {second_value},{'positive' if Y[index] else 'negative'}"
    for index, (first_value, second_value) in enumerate(X)
]
KEEL_TEXT = "\n".join(
    [
        "@relation toy",
        "@attribute Sex{M, F}",
        "@attribute A real [0, 1]",
        "@ATTRIBUTE B real",
        "@attribute Class {positive, negative}",
        "@inputs Sex, A, B",
        "@outputs Class",
        "@data",
        *DATA_LINES,
    ]
)


@pytest.fixture
def keel_path(tmp_path):
    (tmp_path / "toy.dat").write_text(KEEL_TEXT)
    return tmp_path / "toy.dat"


def test_keel_and_csv_files_parse_to_equal_datasets(tmp_path, keel_path):
    decimal_comma_lines = [row.replace(",", ";").replace(".", ",") for row in DATA_LINES]
    (tmp_path / "toy.csv").write_text(
        "\n".join(["Toy data", "sex;a;b;class", *decimal_comma_lines])
    )
    keel_dataset, csv_dataset = read_dataset(keel_path), read_dataset(tmp_path / "toy.csv")
    assert np.array_equal(keel_dataset.x[:, 2:], X)
    assert np.array_equal(keel_dataset.y, Y)
    assert np.array_equal(keel_dataset.x, csv_dataset.x)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (KEEL_TEXT + "\nM, 1,negative", "line 159 has 3 cells"),
        (KEEL_TEXT + "\nM, 1, 2,other", "3 different values"),
        ("1,2,0\n3,4,1\n", "add a header"),
        ("a,y\n1,0\n2,1\n", "splits need 5"),
    ],
    ids=range(4),
)
def test_invalid_dataset_error_states_cause(keel_path, text, expected_message):
    keel_path.write_text(text)
    with pytest.raises(SkewlineError, match=expected_message):
        read_dataset(keel_path)


def test_reproduce_sampling_reports_higher_alc_with_oversampling(tmp_path):
    run_cli("reproduce", "sampling", "--out", tmp_path, "--seeds", 1)
    results = pl.read_csv(tmp_path / "results.csv")
    assert results.columns == ["dataset", "method", "alc", "max_gmean"]
    alc_by_method = dict(
        results.group_by("method", maintain_order=True).agg(pl.mean("alc")).iter_rows()
    )
    assert list(alc_by_method) == ["none", "rus", "ros", "smote", "bos"]
    assert alc_by_method["none"] < min(
        alc_by_method["ros"], alc_by_method["smote"], alc_by_method["bos"]
    )
    assert (tmp_path / "learning-curves.png").read_bytes().startswith(b"\x89PNG")


def test_reproduce_isvm_evaluates_gaussian_datasets_and_input_file(tmp_path, keel_path):
    run_cli("reproduce", "isvm", keel_path, "--out", tmp_path / "out", "--seeds", 4)
    results = pl.read_csv(tmp_path / "out/results.csv")
    assert ",".join(results.columns) == "dataset,method,iteration,accuracy,recall,specificity,gmean"
    assert results["dataset"].unique(maintain_order=True).to_list() == [
        "500:500",
        "900:100",
        "980:20",
        "toy",
    ]
    assert results.filter(dataset="500:500")["gmean"].n_unique() == 1
    final_metrics = {row["method"]: row for row in results.filter(dataset="980:20").to_dicts()}
    assert (
        final_metrics["svm"]["gmean"]
        < final_metrics["isvm_al"]["gmean"]
        < final_metrics["isvm_c"]["gmean"]
    )
    assert final_metrics["isvm_al"]["accuracy"] > final_metrics["isvm_c"]["accuracy"]
    assert len(list((tmp_path / "out").glob("*.png"))) == 3
