"""Each spelling of a time gives the same result in a live event and in a file."""

import json
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from skewline.aggregates.event_reader import EventColumnReader
from skewline.datasets.times import TimeColumn, convert_to_seconds
from skewline.errors import SkewlineError
from skewline.events.times.parser import join_time_fields, parse_seconds
from skewline.events.times.suggestions import suggest_patterns
from skewline.settings.aggregates import EntitySettings

SECONDS = 1_773_502_200
"""Saturday, 14 March 2026, 15:30 UTC."""
GSON_DATE_TIME = {
    "date": {"year": 2026, "month": 3, "day": 14},
    "time": {"hour": 16, "minute": 30, "second": 0, "nano": 0},
}


def read_live_times(rows, time_format=None):
    names = [f"t{index}" for index in range(len(rows[0]))]
    reader = EventColumnReader(EntitySettings(time=",".join(names), time_format=time_format))
    events = [json.dumps(dict(zip(names, row, strict=True))).encode() for row in rows]
    return reader.build_columns(reader.read_values(events)).times.tolist()


def read_file_times(rows, time_format=None):
    cells = [[value if type(value) is str else json.dumps(value) for value in row] for row in rows]
    time_format = EntitySettings(time_format=time_format).time_format
    return convert_to_seconds(pl.DataFrame(cells, orient="row"), time_format).tolist()


def assert_read_as(rows, time_format, expected):
    assert read_live_times(rows, time_format) == pytest.approx(expected, rel=0, abs=1e-6)
    assert read_file_times(rows, time_format) == pytest.approx(expected, rel=0, abs=1e-6)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-14T15:30Z",
        "20260314T153000Z",
        "2026-03-14T16:30+01:00[Europe/Paris]",
        "2026-03-14T15:30:00Z[UTC]",
        "2026-03-14T16:30[Europe/Paris]",
        "2026-03-14t15:30:00z",
        "2026-03-14 12:30:00 -0300 -03",
        "2026-03-14T15:30:00.000+0000",
        "2026-03-14 16:30:00 Europe/Paris",
        "2026-03-14 16:30:00 +0100 CET",
        "Sat Mar 14 08:30:00 PDT 2026",
        "Sat Mar 14 15:30:00 2026",
        "Sat Mar 14 21:00:00 GMT+05:30 2026",
        "Sat Mar 14 2026 16:30:00 GMT+0100 (Central European Standard Time)",
        "Sat, 14 Mar 2026 15:30:00 GMT",
        "Sat, 14 Mar 2026 10:30:00 -0500",
        "Mar 14, 2026, 3:30:00\u202fPM",
        "Saturday, March 14th, 2026 at 3:30 pm",
        "14/Mar/2026:16:30:00 +0100",
        "14-MAR-26 15:30",
        "3/14/26 15:30",
        "2026/3/14 15:30",
        f"/Date({SECONDS}000+0100)/",
        20260314153000,
        "202603141530",
        SECONDS * 10**9,
        [2026, 3, 14, 15, 30],
        {"epochSecond": SECONDS, "nano": 0},
        {"seconds": str(SECONDS)},
        {"_seconds": SECONDS, "_nanoseconds": 0},
        {"$date": {"$numberLong": f"{SECONDS}000"}},
        {"$date": "2026-03-14T15:30:00Z"},
        {"dateTime": GSON_DATE_TIME, "offset": {"totalSeconds": 3600}},
        {"year": 2026, "month": 2, "dayOfMonth": 14, "hourOfDay": 15, "minute": 30, "second": 0},
        {"year": 2026, "month": "MARCH", "monthValue": 3, "dayOfMonth": 14, "hour": 15}
        | {"minute": 30},
    ],
    ids=str,
)
def test_common_spelling_needs_no_format_alone_or_among_others(value):
    assert_read_as([[value]], None, [SECONDS])
    others = [[SECONDS], [SECONDS * 1000], ["2026-03-14T15:30:00"]]
    assert_read_as([*others, [value]], None, [SECONDS] * 4)


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-14T15:30:00.250000999Z",
        "2026-03-14T16:30:00.250000999+01:00[Europe/Paris]",
        [2026, 3, 14, 15, 30, 0, 250_000_999],
        {"seconds": SECONDS, "nanos": 250_000_999},
    ],
    ids=str,
)
def test_fraction_is_kept_to_the_microsecond(value):
    assert_read_as([[value]], None, [SECONDS + 0.25])


@pytest.mark.parametrize(
    ("row", "time_format"),
    [
        (["03/14/2026", "15:30:00"], None),
        (["03/14/2026", "08:30:00", "PDT"], None),
        ([2026, 3, 14, "15:30"], None),
        ([2026, 3, 14, 15, 30], None),
        ([[2026, 3, 14], [15, 30]], None),
        ([20260314, "3:30 PM"], None),
        (["07:30:00 Mar 14, 2026 PST"], "%H:%M:%S %b %d, %Y %Z"),
        (["14.03.2026 15.30.00.000000000"], "%d.%m.%Y %H.%M.%S.%f"),
        (["2026-03-14 15:30:00"], "%F %T"),
        ([260314, 103000, "EST"], "%y%m%d %H%M%S %Z"),
        ([SECONDS / 3600], "hours"),
        ([str(SECONDS // 60)], "minutes"),
        ([46_095 + 15.5 / 24], "spreadsheet"),
    ],
    ids=str,
)
def test_fields_are_joined_and_read_with_the_format(row, time_format):
    assert_read_as([row], time_format, [SECONDS])


def test_integer_clock_time_gets_its_leading_zeros_back():
    assert_read_as([[19700101, 12345], [19700101, 5]], "%Y%m%d %H%M%S", [5025, 5])


@pytest.mark.parametrize(
    "columns",
    [
        [[date(2026, 3, 14)], [time(15, 30)]],
        [[datetime(2026, 3, 14)], [datetime(1899, 12, 31, 15, 30)]],
        [[date(2026, 3, 14)], [timedelta(hours=15.5)]],
        [pl.Series(["2026-03-14T15:30Z"], dtype=pl.Categorical)],
        [[[2026, 3, 14, 15, 30]]],
        [[{"seconds": SECONDS, "nanos": 0}]],
    ],
    ids=["time", "workbook", "duration", "categorical", "list", "struct"],
)
def test_typed_columns_are_read(columns):
    frame = pl.DataFrame({f"t{index}": column for index, column in enumerate(columns)})
    assert convert_to_seconds(frame).tolist() == [SECONDS]


@pytest.mark.parametrize(
    "value",
    [
        "01/02/2026",
        "2026-03-14 15:30:00.1234 IST",
        "2026-02-30",
        "14 Mar 15:30",
        [2026, 3],
        {"at": 1},
    ],
    ids=str,
)
def test_ambiguous_or_invalid_time_is_missing_in_an_event_and_an_error_in_a_file(value):
    assert np.isnan(read_live_times([[value]])).all()
    with pytest.raises(SkewlineError, match="--time-format"):
        read_file_times([[value]])


def test_any_row_decides_the_date_order_of_a_file_and_a_conflict_is_an_error():
    assert read_file_times([["02/01/1970"], ["01/13/1970"]]) == [31 * 86_400, 12 * 86_400]
    column = TimeColumn()
    column.add_cells(pl.DataFrame({"at": ["01/13/1970"]}))
    with pytest.raises(SkewlineError, match="'13/01/1970' in data row 2"):
        column.add_cells(pl.DataFrame({"at": ["13/01/1970"]}))


@pytest.mark.parametrize(
    ("values", "expected_patterns"),
    [
        (["01/02/2026 09:30"], ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"]),
        (["16:07:04 Feb 28, 2026 PST", "1:07:04 Mar 9, 2026 PDT"], ["%H:%M:%S %b %d, %Y %Z"]),
        (["2026-03-14-15.30.00.123456"], ["%Y-%m-%d-%H.%M.%S.%f"]),
        (["14MAR2026:15:30:00"], ["%d%b%Y:%H:%M:%S"]),
        (["3:30 PM 14 May 2026", "3:30 PM 14 June 2026"], ["%I:%M %p %d %B %Y"]),
        (["2026-03-14 15:30 IST"], ["%Y-%m-%d %H:%M IST"]),
    ],
)
def test_error_names_the_patterns_that_work(values, expected_patterns):
    rows = [[value] for value in values]
    with pytest.raises(SkewlineError) as error:
        read_file_times(rows)
    options = " or ".join(f"--time-format '{pattern}'" for pattern in expected_patterns)
    assert str(error.value).endswith(f"set {options}")
    for pattern in expected_patterns:
        assert read_file_times(rows, pattern) == read_live_times(rows, pattern)


def test_suggested_pattern_repeats_no_name_from_the_value():
    assert suggest_patterns(["Alice 2026-03-14"]) == []


@pytest.mark.parametrize(
    ("name", "numbers", "unit"),
    [
        ("step", [1, 667], "hours"),
        ("txDay", [0, 180], "days"),
        ("Time", [46_082.25, 46_110.5], "spreadsheet"),
    ],
)
def test_numbers_that_are_not_seconds_need_their_unit(name, numbers, unit):
    frame = pl.DataFrame({name: numbers})
    with pytest.raises(SkewlineError, match=f"--time-format {unit}"):
        convert_to_seconds(frame)
    assert convert_to_seconds(frame, "seconds").tolist() == numbers


@pytest.mark.parametrize("numbers", [[0, 172_792], [0, 700], [86_400, 20_260_314], [-5, 40_000]])
def test_relative_seconds_need_no_unit(numbers):
    assert convert_to_seconds(pl.DataFrame({"Time": numbers})).tolist() == numbers


def test_column_of_eight_digit_dates_is_not_seconds():
    assert convert_to_seconds(pl.DataFrame({"at": [19700102, 19700101]})).tolist() == [86_400, 0]


@pytest.mark.parametrize("time_format", ["yyyy-MM-dd", "%H:%M", "%Y %Q", "%Y %Y", "%Y %z %Z"])
def test_invalid_format_is_rejected(time_format):
    with pytest.raises(ValidationError, match="pattern"):
        EntitySettings(time="at", time_format=time_format)


JSON_KEYS = ["seconds", "nanos", "$date", "date", "time", "dateTime", "year", "month", "day"]
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("012-/:. TZ+[{%", max_size=20),
    lambda values: (
        st.lists(values, max_size=4)
        | st.dictionaries(st.sampled_from(JSON_KEYS), values, max_size=3)
    ),
    max_leaves=5,
)


@given(st.lists(JSON_VALUES, min_size=1, max_size=3), st.sampled_from([None, "days", "%y%m%d %Z"]))
def test_any_value_parses_the_same_in_any_batch(values, time_format):
    single_results = [parse_seconds([value], time_format)[0] for value in values]
    np.testing.assert_array_equal(parse_seconds(values, time_format), single_results)
    assert len(join_time_fields([values, values])) == len(values)
    assert len(suggest_patterns(values)) <= 2


@pytest.mark.parametrize(
    "pattern", ["%y-%m-%d %H:%M", "%y%m%d%H%M%S", "%Y%m%d%H", "%Y%m%d%H%M%S%f"]
)
def test_file_whose_dates_would_be_misread_is_refused(pattern):
    start_time = datetime(2026, 3, 14, 15)
    texts = [(start_time + timedelta(days=day)).strftime(pattern)[:17] for day in range(6)]
    with pytest.raises(SkewlineError, match=f"--time-format '{pattern}'"):
        convert_to_seconds(pl.DataFrame({"t": texts}))
    assert convert_to_seconds(pl.DataFrame({"t": texts}), pattern)[0] == SECONDS - 1800


def test_date_exported_as_midnight_joins_a_time_of_day():
    values = join_time_fields([["2026-03-14 00:00:00.000", "2026-03-14T00:00:00Z"], ["15:30"] * 2])
    assert parse_seconds(values).tolist() == [SECONDS] * 2
