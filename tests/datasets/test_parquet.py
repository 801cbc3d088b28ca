from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from skewline.errors import SkewlineError
from tests.datasets.support import read_file


def read_frame(tmp_path, columns, **options):
    pl.DataFrame(columns).write_parquet(tmp_path / "in")
    return read_file(tmp_path / "in", **options)


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


@pytest.mark.parametrize(
    ("value", "expected_id"),
    [
        (Decimal("12345678901234567890123"), "12345678901234567890123"),
        (Decimal("120.000"), "120"),
        (date(2026, 3, 1), "2026-03-01"),
    ],
)
def test_id_of_another_type_is_text(tmp_path, value, expected_id):
    table = read_frame(tmp_path, {"id": [value], "fraud": [Decimal("1.00")]}, id="id")
    assert (table.ids, table.events, table.labels) == ([expected_id], [{"id": expected_id}], [1])


@pytest.mark.parametrize(("value", "cause"), [(b"1", "binary"), ([1], "arrays"), (1e17, "rounded")])
def test_unusable_id_column_is_rejected(tmp_path, value, cause):
    with pytest.raises(SkewlineError, match=cause):
        read_frame(tmp_path, {"id": [value], "a": [1], "fraud": [0]}, id="id")


def test_binary_is_removed_at_any_depth(tmp_path):
    columns = {
        "card": [{"token": b"\xff", "bin": 4, "keys": {"a": [b"\xff"]}}, None],
        "items": [[{"image": b"\xff", "price": 2}], []],
        "blobs": [[b"\xff"], None],
        "headers": pl.Series([{"a": b"\xff"}, None], dtype=pl.Map(pl.String, pl.Binary)),
        "parts": pl.Series(
            [{1: {"a": b"\xff", "b": 1}}, None],
            dtype=pl.Map(pl.Int64, pl.Struct({"a": pl.Binary, "b": pl.Int64})),
        ),
        "pair": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int64, 2)),
        "fraud": [0, 1],
    }
    assert read_frame(tmp_path, columns).events == [
        {"card": {"bin": 4}, "items": [{"price": 2}], "parts": {"1": {"b": 1}}, "pair": [1, 2]},
        {"card": None, "items": [], "parts": None, "pair": [3, 4]},
    ]


@pytest.mark.parametrize(
    ("cells", "expected_seconds"),
    [
        (pl.Series(["2026-03-14T15:30Z"], dtype=pl.Categorical), 1773502200),
        (pl.Series([timedelta(hours=2)]), 7200),
        (pl.Series([{"seconds": 1773502200, "nanos": 0}]), 1773502200),
    ],
)
def test_time_column_types(tmp_path, cells, expected_seconds):
    table = read_frame(tmp_path, {"at": cells, "fraud": [0]}, time="at")
    assert table.seconds == [expected_seconds]


def test_envelope_and_nested_label_are_resolved(tmp_path):
    columns = {"op": ["c"], "after": [{"id": "p1", "amount": 2, "fraud": True}]}
    table = read_frame(tmp_path, columns, id="id")
    assert (table.ids, table.labels, table.positions) == (["p1"], [1], ["data row 1"])
    assert table.events == [{"op": "c", "after": {"id": "p1", "amount": 2}}]
    table = read_frame(tmp_path, {"review": [{"by": 1, "fraud": 1}]}, label="review.fraud")
    assert (table.events, table.labels) == ([{"review": {"by": 1}}], [1])


def test_directory_is_read_in_natural_order_with_its_partitions(tmp_path):
    write_part(tmp_path / "month=10/part-0.snappy.parquet", amount=[2.5], shop=["a"], fraud=[1])
    write_part(tmp_path / "month=2/000000_0", fraud=[0], amount=[1])
    write_part(tmp_path / "_temporary/0/part-0.parquet", amount=[9], fraud=[1])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "month=2/.000000_0.crc").write_text("crc")
    (tmp_path / "README.md").write_text("Payments")
    table = read_file(tmp_path)
    assert table.events == [
        {"amount": 1, "shop": None, "month": 2},
        {"amount": 2.5, "shop": "a", "month": 10},
    ]
    assert table.labels == [0, 1]
    assert table.warnings == ["Skipped files that are not Parquet: README.md."]


def test_label_may_be_a_partition(tmp_path):
    write_part(tmp_path / "fraud=false/a.parquet", amount=[1])
    write_part(tmp_path / "fraud=true/a.parquet", amount=[2])
    assert read_file(tmp_path).labels == [0, 1]


@pytest.mark.parametrize(
    ("name", "cause"), [("b.parquet", "the part b.parquet"), ("_delta_log/0.json", "Delta")]
)
def test_directory_with_a_corrupt_part_or_a_log_is_rejected(tmp_path, name, cause):
    with pytest.raises(SkewlineError, match="no Parquet file"):
        read_file(tmp_path)
    write_part(tmp_path / "a.parquet", amount=[1], fraud=[0])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(SkewlineError, match=cause):
        read_file(tmp_path)
