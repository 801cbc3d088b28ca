import csv
import io
import json
from contextlib import suppress
from datetime import UTC, datetime
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from skewline.datasets import delimited
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.csv_escaping import escape_formula, unescape_formula
from skewline.datasets.numbers import NumberReader
from skewline.datasets.table import Table
from skewline.datasets.times import convert_to_seconds
from skewline.errors import SkewlineError

SEPARATORS = st.sampled_from(",;\t|")
TOKENS = [*',;\t|"\n\r \x00\ufeff-.%$(){}[é٣', "\n", ",", "0", "1", "12", "1e999", "Total", "nan"]
FRAGMENTS = st.lists(st.sampled_from(TOKENS), max_size=30).map("".join)
NUMBER_CELLS = st.text("0123456789.,-+eE%$() ٣", max_size=8) | st.sampled_from(["inf", "9" * 400])
CHUNK_SIZES = st.sampled_from([1, 20, 10_000])


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzzing") / "in"

    def read(content, chunk_size=10_000):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with patch.multiple(delimited, _MIN_CHUNK_CHARACTERS=chunk_size, _CHARACTERS_PER_COLUMN=0):
            chunks = list(Table(path, ColumnSelection("fraud")))
        assert all(len(chunk.events) == len(chunk.labels) for chunk in chunks)
        return [event for chunk in chunks for event in chunk.events]

    return read


@given(
    st.sampled_from(["", "a,fraud\n", "a;b;fraud\n1;2;0\n", '{"fraud":0}\n', "PAR1"]),
    FRAGMENTS.map(str.encode) | st.binary(max_size=30),
    CHUNK_SIZES,
)
def test_any_content_is_read_or_rejected(read_content, prefix, content, chunk_size):
    with suppress(SkewlineError):
        read_content(prefix.encode() + content, chunk_size)


@given(
    st.lists(st.text('a,;\t|"\n ', max_size=8), min_size=1, max_size=6),
    SEPARATORS,
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    CHUNK_SIZES,
)
def test_written_csv_round_trips(read_content, memos, separator, quoting, chunk_size):
    rows = [["id", "memo", "fraud"], *(["p1", f"<{memo}>", 1] for memo in memos)]
    csv.writer(buffer := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    events = read_content(buffer.getvalue(), chunk_size)
    assert [json.loads(event)["memo"] for event in events] == [f"<{memo}>" for memo in memos]


@given(
    st.lists(st.tuples(*[st.text('a" ', max_size=3)] * 2), min_size=1, max_size=6),
    SEPARATORS,
    CHUNK_SIZES,
)
@example([('"', ""), ('"', "")], ",", 10_000)
def test_unescaped_quotes_lose_no_row(read_content, memo_pairs, separator, chunk_size):
    rows = [["id", "a", "fraud", "b"], *(["p1", a, "0", b] for a, b in memo_pairs)]
    try:
        events = read_content("\n".join(map(separator.join, rows)), chunk_size)
    except SkewlineError as error:
        assert "line " in str(error)  # noqa: PT017
    else:
        assert len(events) == len(memo_pairs)


@given(st.lists(st.none() | NUMBER_CELLS, min_size=1, max_size=5), SEPARATORS)
def test_any_cells_convert_to_one_value_each(cells, separator):
    with suppress(SkewlineError):
        frame = pl.DataFrame({"a": cells}, schema={"a": pl.String})
        assert NumberReader(separator).convert_frame(frame).height == len(cells)


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_formatted_amounts_round_trip(cent_amounts, marks, template):
    amounts = [cents / 100 for cents in cent_amounts]
    cells = [template.format(f"{x:,.2f}".translate(str.maketrans(",.", marks))) for x in amounts]
    assert NumberReader(";").convert_frame(pl.DataFrame({"a": cells}))["a"].to_list() == amounts


@given(
    st.lists(
        st.none()
        | st.text("0129-/:. TZ+", max_size=20)
        | st.from_regex(r"\d{1,4}[-/]\d\d[-/]\d{2,4}( \d\d:\d\d(:60)?)?", fullmatch=True)
        | st.floats().map(str),
        min_size=1,
        max_size=3,
    )
)
def test_any_times_convert_or_are_rejected(cells):
    with suppress(SkewlineError):
        assert len(convert_to_seconds(pl.DataFrame({"at": cells}, {"at": pl.String}))) == len(cells)


@given(
    st.datetimes(datetime(1974, 1, 1), datetime(2099, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(["%Y-%m-%dT%H:%M:%SZ", "%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p"])
    | st.just("%Y%m%d%H%M%S"),
)
def test_formatted_times_round_trip(timestamp, time_format):
    seconds = convert_to_seconds(pl.DataFrame({"at": [timestamp.strftime(time_format)]}))
    assert seconds.tolist() == [timestamp.replace(microsecond=0).timestamp()]


@given(st.text("'=+-@1.\n\ta"))
def test_formula_escaping_round_trips(cell):
    assert unescape_formula(escape_formula(cell)) == cell
