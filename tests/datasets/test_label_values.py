import pytest

from skewline.datasets.columns import ColumnSelection
from skewline.errors import SkewlineError
from skewline.settings.files import LabelValueSettings
from skewline.settings.load import load_settings
from tests.datasets.support import read_file

CELLS = ["Fraudulent ", "duplicate", "", '"Stolen, card"', "true", "4837.0"]


def read_labels(tmp_path, cells=CELLS, **flags):
    columns = ColumnSelection("fraud").add_label_values(load_settings(LabelValueSettings, flags))
    lines = ["id,amount,fraud", *(f"p{n},{n},{cell}" for n, cell in enumerate(cells))]
    table = read_file(
        tmp_path / "in",
        "\n".join([*lines, "Total,15,"]),
        fraud_values=columns.fraud_values,
        is_empty_genuine=columns.is_empty_genuine,
    )
    return table.labels, table.warnings[1:]


def test_only_the_fraud_values_mean_fraud(tmp_path, monkeypatch):
    values = ("fraudulent", "stolen, card", "4837")
    assert read_labels(tmp_path, fraud_value=values) == ([1, 0, 0, 1, 0, 1], [])
    monkeypatch.setenv("SKEWLINE_FRAUD_VALUE", ";".join(values))
    assert read_labels(tmp_path, empty_label="unknown") == ([1, 0, -1, 1, 0, 1], [])


def test_empty_cell_can_mean_genuine(tmp_path):
    assert read_labels(tmp_path, ["1", "", "no"], empty_label="genuine") == ([1, 0, 0], [])


def test_unknown_label_names_the_flag(tmp_path):
    with pytest.raises(SkewlineError, match=r"'Fraudulent ' in data row 1.*--fraud-value"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        (("lost",), "'lost' never occurs in fraud, whose values are 'fraudulent', 'duplicate'"),
        (("4837", "fraudlent"), "did you mean 'fraudulent'"),
        (("",), "a value is empty"),
    ],
)
def test_absent_or_misspelled_fraud_value_is_rejected(tmp_path, values, expected_message):
    with pytest.raises(SkewlineError, match=expected_message):
        read_labels(tmp_path, fraud_value=values)


def test_one_absent_fraud_value_of_several_is_reported(tmp_path):
    _, warnings = read_labels(tmp_path, fraud_value=("fraudulent", "lost"))
    assert warnings == ["--fraud-value 'lost' never occurs in fraud."]
