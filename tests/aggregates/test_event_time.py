import numpy as np
import pytest

from skewline.aggregates.event_time import EventClock, parse_times
from tests.aggregates.reference import DAY, HOUR

NOW = 1_800_000_000.0
YEAR = 365 * DAY
YEAR_2099 = NOW + 72 * YEAR


def correct_times(times, partitions=None, batch_size=1000):
    clock, times = EventClock(), np.array(times, float)
    partitions = partitions or [0] * len(times)
    for start in range(0, len(times), batch_size):
        rows = slice(start, start + batch_size)
        clock.correct_times(times[rows], partitions[rows], [NOW] * len(times[rows]), NOW)
    return times.tolist()


def test_time_spellings_parse_equally_alone_and_mixed():
    spellings = [NOW, int(NOW * 1e3), int(NOW * 1e6), int(NOW * 1e9), str(int(NOW * 1e3)), f"{NOW}"]
    spellings += ["2027-01-15T08:00:00Z", "2027-01-15 08:00:00", "2027-01-15T09:00:00.000+01:00"]
    spellings += ["2027-01-15T08:00Z", "2027-01-15 08:00:00 UTC", "2027-01-15T08:00:00.000000000Z"]
    assert [parse_times([spelling])[0] for spelling in spellings] == [NOW] * len(spellings)
    assert parse_times(spellings).tolist() == [NOW] * len(spellings)


@pytest.mark.parametrize("value", [None, "", True, "01/02/2027", -1, 1e300, 10**400, "0001-01-01"])
def test_invalid_time_is_missing(value):
    assert np.isnan(parse_times([value])[0])
    assert np.isnan(parse_times([value, NOW])).tolist() == [True, False]


@pytest.mark.parametrize("batch_size", [1, 3, 100])
@pytest.mark.parametrize(
    ("start", "bad_time"),
    [
        (NOW, YEAR_2099),
        (NOW, NOW + 2 * DAY),
        (NOW, NOW + 10 * HOUR),
        (NOW, np.nan),
        (NOW - 8 * YEAR, YEAR_2099),
        (NOW - 8 * YEAR, NOW - YEAR),
    ],
)
def test_implausible_time_is_replaced_by_the_time_of_the_stream(start, bad_time, batch_size):
    times = [start, start + 1, bad_time, start + 2, start + 3, bad_time, bad_time, start + 4]
    corrected_times = correct_times(times, batch_size=batch_size)
    assert [time - start for time in corrected_times] == [0, 1, 1, 2, 3, 3, 3, 4]


def test_first_event_in_the_future_gets_its_record_timestamp():
    assert correct_times([YEAR_2099, NOW + 1, NOW + 2], batch_size=1) == [NOW, NOW + 1, NOW + 2]


@pytest.mark.parametrize("batch_size", [1, 100])
def test_wrong_year_is_never_accepted_however_often_it_recurs(batch_size):
    assert correct_times([YEAR_2099] * 30, batch_size=batch_size) == [NOW] * 30


def test_first_event_without_a_time_gets_that_of_a_past_stream():
    assert correct_times([np.nan, NOW - YEAR]) == [NOW - YEAR] * 2


@pytest.mark.parametrize(
    "times",
    [
        [NOW - 30 * DAY, NOW - 10 * DAY, NOW],
        [NOW - YEAR] * 9 + [NOW],
        [NOW + 13 * HOUR, NOW + 14 * HOUR],
        [NOW, NOW, 0, NOW - YEAR, NOW],
        [NOW + index * HOUR for index in range(1, 100)],
    ],
    ids=["sparse", "history then live", "local time", "late", "faster than real time"],
)
def test_plausible_times_are_kept(times):
    assert correct_times(times) == times


def test_partitions_that_are_read_far_apart_keep_their_times():
    times = [NOW - 3 * YEAR] * 20 + [NOW - YEAR] * 3
    assert correct_times(times, [0] * 20 + [1] * 3) == times
