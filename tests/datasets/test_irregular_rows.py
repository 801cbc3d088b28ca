import json
from datetime import time, timedelta

import polars as pl
import pytest

from skewline.datasets.columns import ColumnSelection
from skewline.datasets.table import Table
from skewline.datasets.times import convert_to_seconds
from skewline.errors import SkewlineError
from tests.datasets.test_table import read_events_and_labels

HEADER = "id,shop,amount,fraud\n"
ROWS = "p1,Aldi,10.5,0\np2,Total,20,1\np3,Lidl,4,0\n"


def read_table(tmp_path, content):
    (tmp_path / "in").write_text(content)
    table = Table(tmp_path / "in", ColumnSelection("fraud"))
    events = [json.loads(event) for chunk in table for event in chunk.events]
    return events, next(iter(table.list_warnings()), None)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    "memos", [['"Big sale', "x", '"Big sale', "y"], ["x", '"open'], ['12" pizza', '"Big" sale']]
)
def test_stray_quote_loses_no_row(tmp_path, separator, memos):
    rows = [["id", "memo", "fraud"], *(["p1", memo, "0"] for memo in memos)]
    events, _ = read_table(tmp_path, "\n".join(map(separator.join, rows)))
    assert [event["memo"] for event in events] == memos


@pytest.mark.parametrize(
    "content",
    [
        'id,memo,fraud\n0,x,0\n1,"Big sale,0\n2,x,1\n3,pizza 12",0\n',
        'id\tfraud\tmemo\n0\t0\tx\n1\t0\t"Big sale\n3\t0\tpizza 12"\n',
        'id,memo,size,fraud\n0,x,1,0\n1,"Big,12",0\n',
    ],
)
def test_quotes_that_pair_across_rows_or_cells_are_rejected(tmp_path, content):
    with pytest.raises(SkewlineError, match="line 3 "):
        read_table(tmp_path, content)


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,34.5,",
        "TOTAL:,,34.5,1",
        "Grand Total,,99,37",
        ",Total,34.5,",
        ",,34.5,",
        "Yhteensä,,34.5,1",
        'Total (3 rows),,"$34.50",',
        "Closing balance,1234.56",
        "Exported by Finance,,,",
    ],
)
def test_totals_row_is_skipped_and_reported(tmp_path, footer):
    events, message = read_table(tmp_path, HEADER + ROWS + footer)
    assert [event["amount"] for event in events] == [10.5, 20, 4]
    assert "Skipped line 5 " in message


@pytest.mark.parametrize("units", [",,EUR,", "-,-,[€],0/1", "text,text,float64,bool"])
def test_units_subtotals_and_footer_text_are_skipped(tmp_path, units):
    content = f"{HEADER}{units}\n{ROWS}Subtotal,,34.5,\n{ROWS}\nFor information only\n"
    events, message = read_table(tmp_path, content)
    assert [event["amount"] for event in events] == [10.5, 20, 4] * 2
    assert "Skipped lines 2, 6, 11 " in message


@pytest.mark.parametrize(
    "content",
    [
        "shop,amount,fraud\nTotal,3,0\nAldi,4,1\nTotal,5,\nTotal,6,0\n",
        HEADER + ROWS + "p4,Total,34.5,",
        HEADER + ROWS + "p4,,34.5,0",
        HEADER + ROWS + ",,7,",
        HEADER + "p0,Aldi,tbd,\n" + ROWS,
        "name,amount,fraud\nAlice,pending,\nBob,1,0\nEve,2,0\n",
    ],
)
def test_event_that_resembles_a_summary_is_kept(tmp_path, content):
    events, message = read_table(tmp_path, content)
    assert (len(events), message) == (len(content.splitlines()) - 1, None)


def test_full_width_digits_and_spreadsheet_errors_keep_a_column_numeric(tmp_path):
    events, _ = read_table(tmp_path, "a,fraud\n\uff11\uff0e\uff15,0\n#DIV/0!,0\n2,1\n")
    assert [event["a"] for event in events] == [1.5, None, 2]


def test_text_between_rows_is_rejected(tmp_path):
    with pytest.raises(SkewlineError, match="line 6 has 1 cells"):
        read_table(tmp_path, f"{HEADER}{ROWS}\nsome text\n{ROWS}")


def test_label_may_first_appear_late_in_json_lines(tmp_path):
    _, labels = read_events_and_labels(tmp_path, '{"id": 1}\n' * 5001 + '{"Fraud": 1}')
    assert labels == [-1] * 5001 + [1]


def test_parquet_map_with_integer_keys_is_an_object(tmp_path):
    counts = pl.Series([{1: 2}], dtype=pl.Map(pl.Int64, pl.Int64))
    frame = pl.DataFrame({"id": [1], "fraud": [0], "counts": counts})
    frame.with_columns(nested=pl.struct("counts")).write_parquet(tmp_path / "t")
    [event], _ = read_events_and_labels(tmp_path, (tmp_path / "t").read_bytes())
    assert event == {"id": 1, "counts": {"1": 2}, "nested": {"counts": {"1": 2}}}


def test_duration_is_a_time_and_time_of_day_is_not():
    assert convert_to_seconds(pl.DataFrame({"at": [timedelta(hours=1)]})).tolist() == [3600]
    with pytest.raises(SkewlineError, match="without dates"):
        convert_to_seconds(pl.DataFrame({"at": [time(9)]}))
