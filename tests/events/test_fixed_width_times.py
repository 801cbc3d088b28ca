from datetime import UTC, datetime

import pytest

from skewline.events.times.fixed_width import parse_fixed_width_times
from skewline.events.times.parser import parse_seconds


@pytest.mark.parametrize("fraction", ["", ".5", ".123", ".123456", ".123456789"])
@pytest.mark.parametrize("offset", ["", "Z", "+05:30", "-08:00"])
def test_result_equals_that_of_the_standard_library(fraction, offset):
    texts = [f"{time}{fraction}{offset}" for time in ("2024-02-29T23:59:59", "1999-12-31T00:00:01")]
    times = map(datetime.fromisoformat, texts)
    expected = [(time if offset else time.replace(tzinfo=UTC)).timestamp() for time in times]
    assert parse_fixed_width_times(texts).tolist() == expected


@pytest.mark.parametrize(
    "other_text",
    [
        "2027-02-30T10:00:00+01:00",
        "2027-01-31T24:00:00+01:00",
        "2027-01-31T10:00:60+01:00",
        "2027-01-31T10:00:00+02:00",
        "2027-01-31T10:00:00-01:00",
        "0000-01-01T00:00:00+01:00",
        "9999-01-01T00:00:00+01:00",
        "2027-01-31T10:00:00.5+01:00",
        "2027-01-31T10:00:00+01:00\n2027-01-31T10:00:00+01:00",
    ],
)
def test_value_does_not_depend_on_the_others_in_its_batch(other_text):
    texts = ["2027-01-31T09:30:00+01:00", other_text]
    expected = [parse_seconds([text, None])[0] for text in texts]
    assert parse_seconds(texts).tolist() == pytest.approx(expected, abs=0, rel=0, nan_ok=True)
