import gzip
import io
import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter

from skewline.datasets import workbook_limits
from skewline.datasets.matrix_dataset import read_dataset
from skewline.errors import SkewlineError
from tests.datasets.support import read_file

HEADER = ["id", "at", "amount", "shop", "fraud"]
ROWS = [
    ["007", datetime(2026, 3, 1), 1.23456789012345, "Café", 0],
    ["1234567890123457024", datetime(2026, 3, 1, 9, 30, 5), 1e-12, 'A, "B"\tC', True],
    ["p3", datetime(2026, 3, 2, 10), None, "7-Eleven", None],
]
CSV = """id,at,amount,shop,fraud
007,2026-03-01 00:00:00,1.23456789012345,Café,0
1234567890123457024,2026-03-01 09:30:05,1e-12,"A, ""B""\tC",true
p3,2026-03-02 10:00:00,,7-Eleven,
"""


def build_workbook(sheets, hidden_names=(), **options):
    buffer = io.BytesIO()
    options |= {"in_memory": True, "default_date_format": "dd/mm/yy hh:mm"}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
            if name in hidden_names:
                sheet.hide()
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_workbook_equals_csv(tmp_path, compress):
    content = compress(build_workbook({"Payments": [HEADER, *ROWS]}))
    actual = read_file(tmp_path / "a", content, id="id", time="at")
    assert actual == read_file(tmp_path / "b", CSV, id="id", time="at")
    assert (actual.labels, actual.events[1]["amount"]) == ([0, 1, -1], 1e-12)


def test_titles_empty_rows_and_totals_are_skipped_by_row_number(tmp_path):
    rows = [[], ["Report\nof March"], [], HEADER, *ROWS[:2], [], ROWS[2], ["Total", None, 1.23]]
    actual = read_file(tmp_path / "a", build_workbook({"Payments": rows}))
    assert actual.events == read_file(tmp_path / "b", CSV).events
    assert actual.positions == ["line 5", "line 6", "line 8"]
    assert "Skipped line 9 " in actual.warnings[0]


def test_sheet_is_selected_by_its_columns_or_by_name(tmp_path):
    sheets = {
        "Cover": [["Fraud report"]],
        "Fields": [["fraud", "1 if disputed"], ["amount", "in euros"], ["shop", "its name"]],
        "Empty": [],
        "Old": [HEADER, ROWS[0]],
        "March": [HEADER, *ROWS],
    }
    path = tmp_path / "a"
    assert read_file(path, build_workbook(sheets, ["Old"])).labels == [0, 1, -1]
    with pytest.raises(SkewlineError, match="sheets Old, March; name one with --sheet"):
        read_file(path, build_workbook(sheets))
    assert read_file(path, sheet="old").labels == [0]
    with pytest.raises(SkewlineError, match="'May' is none of the sheets Cover, Fields"):
        read_file(path, sheet="May")


@pytest.mark.parametrize("uses_1904", [False, True])
def test_date_and_time_cells_are_joined(tmp_path, uses_1904):
    rows = [["Date", "Time", "fraud"], [date(2026, 3, 14), time(15, 30), 0]]
    content = build_workbook({"a": rows}, date_1904=uses_1904)
    assert read_file(tmp_path / "a", content, time="Date,Time").seconds == [1773502200]


@pytest.mark.parametrize("number", [1234567890123456789, 1234567890123450])
def test_rounded_numeric_id_is_rejected(tmp_path, number):
    content = build_workbook({"a": [["id", "fraud"], [123456789012345, 0], [number, 0]]})
    with pytest.raises(SkewlineError, match="id is a number of over 15 digits in row 3"):
        read_file(tmp_path / "a", content, id="id")
    assert read_file(tmp_path / "a").events[0] == {"id": 123456789012345}


def test_zip_archive_and_large_workbook_are_rejected(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("a.csv", CSV)
    with pytest.raises(SkewlineError, match="unpack it"):
        read_file(tmp_path / "a")
    monkeypatch.setattr(workbook_limits, "MAX_UNCOMPRESSED_BYTES", 100)
    with pytest.raises(SkewlineError, match="save the sheet as CSV"):
        read_file(tmp_path / "a", build_workbook({"a": [HEADER]}))


@pytest.mark.parametrize("value", ["note", None])
def test_distant_cell_is_rejected_unless_it_is_only_formatted(tmp_path, value):
    with xlsxwriter.Workbook(tmp_path / "a") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["amount", 1])
        sheet.write_column("B1", ["fraud", 1])
        sheet.write("XFD1048576", value, workbook.add_format({"bold": True}))
    if value is None:
        assert read_file(tmp_path / "a").labels == [1]
    else:
        with pytest.raises(SkewlineError, match="1,048,576 rows and 16,384 columns"):
            read_file(tmp_path / "a")


def test_reproduce_reads_a_workbook(tmp_path):
    rows = [["^x$", "class"], *([index, "ab"[index < 5]] for index in range(12))]
    (tmp_path / "a").write_bytes(build_workbook({"Cover": [["Notes"]], "Data": rows}))
    dataset = read_dataset(tmp_path / "a")
    assert (dataset.x[:, 0].tolist(), dataset.y.sum()) == (list(range(12)), 5)
