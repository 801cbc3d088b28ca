import gc
import gzip
import json
import warnings

import polars as pl
import pytest

from skewline.datasets import delimited
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.table import Table
from skewline.datasets.times import convert_to_seconds
from skewline.errors import SkewlineError

CLEAN_CSV = 'id,amount,shop,fraud\n007,1234.5,Café,0\n008,,"A, B",1\n009,-3.0,NA,\n'
EVENTS = [
    {"id": "007", "amount": 1234.5, "shop": "Café"},
    {"id": "008", "amount": None, "shop": "A, B"},
    {"id": "009", "amount": -3.0, "shop": "NA"},
]
LABELS = [0, 1, -1]


def read_events_and_labels(tmp_path, content, name="table.csv", label="fraud"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    chunks = list(Table(path, ColumnSelection(label, "id")).open_chunks())
    return [json.loads(event) for chunk in chunks for event in chunk.events], [
        row_label for chunk in chunks for row_label in chunk.labels
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.rstrip(),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        "Fraud report, March\n\n" + CLEAN_CSV,
        CLEAN_CSV.replace("\n008", "\n\n,,,\n008") + "\n\n",
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("fraud", " FRAUD ").replace(",0\n", ",No\n").replace(",1\n", ",TRUE\n"),
        CLEAN_CSV.replace("1234.5", '"1,234.50"')
        .replace("-3.0", "(3.00)")
        .replace("008,", "008,n/a"),
        "id;amount;shop;fraud\n007;1.234,5;Café;0\n008;;A, B;1\n009;-3;NA;\n",
        "id\tamount\tshop\tfraud\n007\t1234.5\tCafé\t0\n008\t\tA, B\t1\n009\t-3\tNA\t\n",
        'id, amount, shop, fraud\n007, 1234.5, Café, 0\n008, , "A, B", 1\n009, -3, NA, \n',
        gzip.compress(CLEAN_CSV.encode()),
    ],
    ids=range(13),
)
def test_csv_dialects_yield_same_events(tmp_path, content):
    assert read_events_and_labels(tmp_path, content) == (EVENTS, LABELS)


def test_currency_sign_adds_only_the_currency_field(tmp_path):
    events, _ = read_events_and_labels(tmp_path, CLEAN_CSV.replace("1234.5", '"$1,234.50"'))
    assert [event.pop("amount.currency()") for event in events] == ["$", None, None]
    assert events == EVENTS


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("writer_name", ["write_ndjson", "write_parquet"])
def test_json_lines_and_parquet_are_detected_from_content(tmp_path, writer_name, compress):
    getattr(pl.DataFrame(EVENTS).with_columns(fraud=pl.Series([False, True, None])), writer_name)(
        tmp_path / "t"
    )
    assert read_events_and_labels(
        tmp_path, compress((tmp_path / "t").read_bytes()), "no-suffix"
    ) == (
        EVENTS,
        LABELS,
    )


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_reading_csv_emits_no_resource_warning(tmp_path, compress):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always", category=ResourceWarning) as emitted:
        read_events_and_labels(tmp_path, compress(CLEAN_CSV.encode()))
        gc.collect()
    assert [str(warning.message) for warning in emitted] == []


def test_nested_label_is_removed_from_event(tmp_path):
    line = '{"id": 1, "review": {"fraud": "yes", "by": 2}}\n'
    assert read_events_and_labels(tmp_path, line, label="review.fraud") == (
        [{"id": 1, "review": {"by": 2}}],
        [1],
    )


@pytest.mark.parametrize("unusual_value", ["NaN", "1e999", '"\\ud83d"', '{"fraud": 0}'])
@pytest.mark.parametrize(
    ("line", "label"),
    [('{"a": %s, "fraud": 1, "b": 2}', "fraud"), ('{"r": {"a": %s, "y": 1}, "b": 2}', "r.y")],
)
def test_label_is_removed_from_event_with_unusual_json_value(tmp_path, unusual_value, line, label):
    line = line.replace("{", '{"id": 1, ', 1) % unusual_value
    [event], labels = read_events_and_labels(tmp_path, line, label=label)
    assert (labels, event["b"]) == ([1], 2)
    assert label.rpartition(".")[2] not in event.get("r", event)


def test_multiline_cell_is_parsed_across_chunk_boundary(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_MIN_CHUNK_CHARACTERS", 7)
    monkeypatch.setattr(delimited, "_CHARACTERS_PER_COLUMN", 1)
    events, _ = read_events_and_labels(tmp_path, "id,note,fraud\n" + '1,"a\nb ""c""\nd",0\n' * 20)
    assert events == [{"id": "1", "note": 'a\nb "c"\nd'}] * 20


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("id,fraud\n", "no rows"),
        ("id,a,frauds\n1,2,0\n", "no column 'fraud'.*did you mean frauds"),
        ("id,a,fraud\n1,2,0\n2,3,maybe\n", "'maybe' in data row 2"),
        ("id,a,fraud\n1,2,0\n2,1\n", "line 3 has 2 cells"),
        ("id,a,fraud\n1,2,5,0\n2,1\n", "line 2 has 4 cells"),
        ("id,fraud,a,fraud\n1,0,3,0\n", "'fraud' twice"),
        ("id;a;fraud\n1;1,234;0\n", "decimals or thousands"),
        (CLEAN_CSV.encode("utf-16"), "not UTF-8.*--encoding"),
        (gzip.compress(CLEAN_CSV.encode() * 50)[:-20], "truncated"),
        (gzip.compress(CLEAN_CSV.encode())[:10] + b"\xff" * 50, "corrupt"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "cannot be read"),
        ('[{"id": 1, "fraud": 0}', "truncated"),
    ],
    ids=range(14),
)
def test_invalid_file_error_names_path_and_cause(tmp_path, content, expected_message):
    with pytest.raises(SkewlineError, match=f"table.csv.*{expected_message}"):
        read_events_and_labels(tmp_path, content)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-14T15:30:00",
        "2026-03-14 15:30:00.000",
        "2026-03-14T15:30:00Z",
        "2026-03-14T16:30:00+01:00",
        "2026/03/14 15:30",
        "14.03.2026 15:30",
        "3/14/2026 3:30 PM",
        "3/14/26 15:30",
        "14 Mar 2026 15:30:00",
        "March 14, 2026 15:30",
        "1773502200",
        20260314153000,
        1773502200000,
    ],
)
def test_time_formats_convert_to_same_timestamp(cell):
    assert convert_to_seconds(pl.DataFrame({"at": [cell]})).tolist() == [1773502200]


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (["01/02/2026"], "day or the month first"),
        (["2026-01-02", "soon"], "'soon' in data row 2"),
        ([1, None], "empty"),
    ],
)
def test_ambiguous_invalid_or_missing_time_is_rejected(cells, expected_message):
    with pytest.raises(SkewlineError, match=expected_message):
        convert_to_seconds(pl.DataFrame({"at": cells}))


@pytest.mark.parametrize(
    "content",
    [
        "id,a,fraud\n" + '1,"$1,234.50",0\n' * 50 + "1,pending,0",
        "id;a;fraud\n" + "1;1234,5;0\n" * 50 + "1;#VALUE!;0",
    ],
    ids=["dollars", "commas"],
)
def test_non_numeric_cell_in_formatted_number_column_becomes_null(tmp_path, content):
    assert [event["a"] for event in read_events_and_labels(tmp_path, content)[0]] == [
        1234.5
    ] * 50 + [None]


def test_parquet_column_of_a_binary_extension_type_is_dropped(tmp_path):
    geometry = pl.Series("geometry", [b"\x01", b"\xff"]).ext.to(
        pl.Extension("geoarrow.wkb", pl.Binary)
    )
    pl.DataFrame({"id": [1, 2], "fraud": [0, 1]}).with_columns(geometry).write_parquet(
        tmp_path / "t"
    )
    assert read_events_and_labels(tmp_path, (tmp_path / "t").read_bytes(), "t.parquet") == (
        [{"id": 1}, {"id": 2}],
        [0, 1],
    )
