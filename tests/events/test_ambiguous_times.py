"""A time with two readings is missing in a live event, and needs other rows in a file."""

from datetime import UTC, datetime

import numpy as np
import pytest

from skewline import EventEncoder
from skewline.errors import SkewlineError
from tests.events.test_times import read_file_times, read_live_times

SECONDS = datetime(2027, 1, 31, 9, tzinfo=UTC).timestamp()
AMBIGUOUS_TIMES = [
    ("27-01-31 09:00", "%y-%m-%d %H:%M"),
    ("27/1/31 9:00", "%y/%m/%d %H:%M"),
    ("31.01.27 09:00", "%d.%m.%y %H:%M"),
    (2027013109, "%Y%m%d%H"),
    ("2027013109", "%Y%m%d%H"),
    (2701310900, "%y%m%d%H%M"),
    (270131090000, "%y%m%d%H%M%S"),
    (310120270900, "%d%m%Y%H%M"),
    ("013120270900", "%m%d%Y%H%M"),
    (270131090000000, "%y%m%d%H%M%S%f"),
    (20270131090000000, "%Y%m%d%H%M%S%f"),
    ("20270131090000000000", "%Y%m%d%H%M%S%f"),
]


@pytest.mark.parametrize(("value", "pattern"), AMBIGUOUS_TIMES)
def test_live_time_is_missing_without_its_pattern(value, pattern):
    for other_value in (SECONDS, "2027-01-31T09:00Z"):
        np.testing.assert_array_equal(read_live_times([[value], [other_value]]), [np.nan, SECONDS])
    assert read_live_times([[value]], pattern) == [SECONDS]


@pytest.mark.parametrize(("value", "pattern"), AMBIGUOUS_TIMES)
def test_file_of_one_day_is_refused_with_the_pattern(value, pattern):
    with pytest.raises(SkewlineError, match=f"--time-format '{pattern}'"):
        read_file_times([[value]])


@pytest.mark.parametrize("value", [20270131, 20270131095959999, "27-01-31"])
def test_live_date_is_not_read_as_another_time(value):
    assert np.isnan(read_live_times([[value]])).all()


@pytest.mark.parametrize("value", [1_801_010_100, 2_027_013_124, 2_027_013_109.5, 20_271_301])
def test_number_that_is_no_recent_date_is_seconds(value):
    assert read_live_times([[value]]) == [value]


def test_unit_confirms_that_digits_are_a_number():
    assert read_live_times([[2027013109]], "seconds") == [2027013109]


def test_other_rows_of_a_file_decide():
    assert read_file_times([[2027013109], [2027013160]]) == [2027013109, 2027013160]
    assert read_file_times([[f"{day}.01.27 09:00"] for day in range(28, 32)])[-1] == SECONDS


def test_encoder_refuses_digit_dates_unless_other_rows_are_seconds():
    def fit_encoder(times, **options):
        rows = [{"at": time, "amount": index % 7} for index, time in enumerate(times * 20)]
        return EventEncoder(time="at", **options).fit_transform(rows)

    with pytest.raises(ValueError, match="'%Y%m%d%H'"):
        fit_encoder([2027013109, 2027013110])
    times = [86_400, 20_270_131]
    assert np.array_equal(fit_encoder(times), fit_encoder(times, time_format="seconds"))
