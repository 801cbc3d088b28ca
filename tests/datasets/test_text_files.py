import gzip
import json

import polars as pl
import pytest

from skewline.datasets import json_array
from skewline.errors import SkewlineError
from skewline.events.redaction import EventRedactor
from skewline.settings.files import FileSettings
from skewline.settings.load import load_settings
from tests.datasets.support import format_lines, read_file

ROWS = [
    {"id": "p1", "shop": "Café €", "card": {"tags": ["]", "a\nb"]}, "fraud": 0},
    {"id": "p2", "shop": '"},{', "card": None, "fraud": 1},
]


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["shop;fraud\r\nCafé €;1", '{"shop": "Café €", "fraud": 1}'])
def test_encoding_is_applied(tmp_path, encoding, text):
    table = read_file(tmp_path / "a", gzip.compress(text.encode(encoding)), encoding=encoding)
    assert (table.events, table.labels) == ([{"shop": "Café €"}], [1])


def test_wrong_or_unknown_encoding_names_the_flag(tmp_path):
    with pytest.raises(SkewlineError, match="not ascii; correct --encoding"):
        read_file(tmp_path / "a", "shop,fraud\nCafé,1", encoding="ascii")
    for name in ("ansi-1", "hex"):
        with pytest.raises(SkewlineError, match=f"--encoding {name}: unknown encoding"):
            load_settings(FileSettings, {"encoding": name})


def test_repeated_names_are_numbered_and_redacted_together(tmp_path):
    table = read_file(tmp_path / "a", "Account,a,Account,Account,fraud\nx,1,y,z,0")
    assert table.events == [{"Account": "x", "a": 1, "Account.1": "y", "Account.2": "z"}]
    assert "Account.1, Account.2" in table.warnings[0]
    assert EventRedactor(["account"]).redact_event(table.events[0]) == b'{"a":1}'


def test_ids_that_were_saved_as_floats(tmp_path):
    path = tmp_path / "a"
    assert read_file(path, "id,fraud\n70.0,0\n,1", id="id").ids == ["70", None]
    assert read_file(path, "id,fraud\n7.0,0\n7.1,1", id="id").ids == ["7.0", "7.1"]
    with pytest.raises(SkewlineError, match="rounded floating-point number in data row 2"):
        read_file(path, "id,fraud\n1e+5,0\n1.23457E+18,1", id="id")


@pytest.mark.parametrize("name", ["^a$", "*", "^($"])
@pytest.mark.parametrize("role", ["label", "id", "time", "identifiers", None])
@pytest.mark.parametrize("writer_name", ["write_csv", "write_ndjson", "write_parquet"])
def test_name_that_resembles_a_pattern_is_literal(tmp_path, name, role, writer_name):
    tables = []
    for column in (name, "plain"):
        cells = ["0", "1", None] if role == "label" else ["1773502200", "1773502201", None]
        columns = {
            "shop": ["a", "b", "Total"],
            column: cells,
            "n": [2, 3, 5],
            "fraud": [0, 1, None],
        }
        getattr(pl.DataFrame(columns), writer_name)(tmp_path / "a")
        options = {role: (column,) if role == "identifiers" else column} if role else {}
        table = read_file(tmp_path / "a", **options)
        table.events = json.dumps(table.events).replace(json.dumps(column), "name")
        tables.append(table)
    assert tables[0] == tables[1]
    assert tables[0].labels == [0, 1]


@pytest.mark.parametrize("read_size", [1, 2**20])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        format_lines([row] for row in ROWS),
    ],
    ids=["compact", "indented", "concatenated", "lists"],
)
def test_json_array_equals_json_lines(tmp_path, monkeypatch, text, read_size):
    monkeypatch.setattr(json_array, "_READ_CHARACTERS", read_size)
    table = read_file(tmp_path / "a", text, id="id")
    assert table.events == read_file(tmp_path / "b", format_lines(ROWS)).events
    assert (table.ids, table.labels) == (["p1", "p2"], [0, 1])


def test_json_array_errors_name_the_line(tmp_path, monkeypatch):
    text = '[\n{"a": NaN,\n"fraud": 0},\n{"a": 1,\n"fraud": 1}\n]'
    assert read_file(tmp_path / "a", text).positions == ["line 2", "line 4"]
    with pytest.raises(SkewlineError, match="line 5 is not valid JSON"):
        read_file(tmp_path / "a", text.replace(": 1}", " 1}"))
    monkeypatch.setattr(json_array, "_READ_CHARACTERS", 4)
    monkeypatch.setattr(json_array, "MAX_ELEMENT_CHARACTERS", 8)
    with pytest.raises(SkewlineError, match=r"line 2 .* exceeds"):
        read_file(tmp_path / "a", text)


@pytest.mark.parametrize(
    ("content", "time", "time_format"),
    [
        ("Date,Time,fraud\n2026-03-14,15:30,0", "date, time", None),
        ("Time,Day,Month,Year,fraud\n15:30,14,3,2026,0", "Year,Month,Day,Time", None),
        ('"Date, Time",Date,Time,fraud\n2026-03-14 15:30,x,y,0', "Date, Time", None),
        ("Date;Time;fraud\n140326;15.30;0", "Date,Time", "%d%m%y %H.%M"),
        ('{"at": [2026, 3, 14, 15, 30], "fraud": 0}', "at", None),
        ('{"at": {"epochSecond": 1773502200, "nano": 0}, "fraud": 0}', "at", None),
        ('{"a": {"d": "2026-03-14", "t": "15:30:00"}, "fraud": 0}', "a.d,a.t", None),
    ],
)
@pytest.mark.parametrize("label", ["fraud", None])
def test_time_cells_reach_the_parser(tmp_path, content, time, time_format, label):
    table = read_file(tmp_path / "a", content, label, time=time, time_format=time_format)
    assert table.seconds == [1773502200]
