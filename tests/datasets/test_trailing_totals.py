import json

import polars as pl
import pytest

from skewline.datasets import json_reader
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.table import Table

ROWS = [{"id": f"p{n}", "shop": "Total", "amount": n + 0.5, "fraud": n % 2} for n in range(10)]


def read_rows(path, rows):
    if path.suffix == ".parquet":
        pl.DataFrame(rows).write_parquet(path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = Table(path, ColumnSelection("fraud", "id"))
    return [row_id for chunk in table for row_id in chunk.ids], next(
        iter(table.list_warnings()), None
    )


@pytest.mark.parametrize(("file_name", "noun"), [("a.jsonl", "line"), ("a.parquet", "row")])
@pytest.mark.parametrize("label", [None, 1, 5])
def test_totals_row_is_skipped_and_named(tmp_path, monkeypatch, file_name, noun, label):
    monkeypatch.setattr(json_reader, "CHUNK_ROW_COUNT", len(ROWS))
    totals_row = {"id": "Total", "shop": None, "amount": 50.0, "fraud": label}
    ids, message = read_rows(tmp_path / file_name, [*ROWS, totals_row])
    assert ids == [row["id"] for row in ROWS]
    assert f"Skipped {noun} 11 " in message


def test_json_trailer_is_skipped(tmp_path):
    ids, _ = read_rows(tmp_path / "a.jsonl", [*ROWS, {"total_amount": 50.0, "count": 10}])
    assert len(ids) == len(ROWS)


@pytest.mark.parametrize("file_name", ["a.jsonl", "a.parquet"])
def test_last_event_of_merchant_named_total_is_retained(tmp_path, file_name):
    ids, message = read_rows(tmp_path / file_name, [*ROWS, ROWS[0] | {"fraud": None}])
    assert (len(ids), message) == (len(ROWS) + 1, None)


def test_parquet_date_after_year_9999_is_read(tmp_path):
    dates = pl.lit(3_000_000).cast(pl.Date)
    ids, _ = read_rows(tmp_path / "a.parquet", pl.DataFrame(ROWS).with_columns(expiry=dates))
    assert len(ids) == len(ROWS)
