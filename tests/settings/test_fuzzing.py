import math
from contextlib import suppress
from dataclasses import astuple, is_dataclass

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from skewline.errors import SkewlineError
from skewline.settings.commands import ReplaySettings
from skewline.settings.load import load_settings
from skewline.settings.values import (
    Budget,
    LabelDelay,
    StartPosition,
    parse_duration,
    parse_percentage,
)

TOKENS = [*"019.%/-:+ TZ²٣", "h", "s", "weeks", "9" * 400, "0" * 400, "2027-01-31", "0001-01-01"]
TEXTS = st.lists(st.sampled_from(TOKENS), max_size=5).map("".join)
CONFIG_TOKENS = [
    *"[]{}:,\n \"'&*!-=1",
    "ignore",
    "budget: ",
    "id: ",
    "<<: ",
    "2027-13-01",
    "!!set ",
]


@pytest.mark.parametrize(
    "parse", [parse_duration, parse_percentage, Budget.parse, LabelDelay.parse, StartPosition.parse]
)
@given(value=TEXTS | st.floats() | st.none())
@example(value="9" * 400 + "h")
@example(value="9" * 400 + "/h")
@example(value="9" * 400)
def test_any_value_parses_to_finite_numbers_or_is_rejected(parse, value):
    with suppress(ValueError):
        result = parse(value)
        values = astuple(result) if is_dataclass(result) else [result]
        assert all(math.isfinite(x) for x in values if isinstance(x, int | float))


@given(st.integers(0, 10**6), st.sampled_from([("s", 1), (" Min", 60), ("h", 3600)]))
def test_duration_round_trips(count, unit):
    assert parse_duration(f"{count}{unit[0]}") == count * unit[1]


@given(st.integers(1, 10**9), st.integers(8, 12), st.sampled_from(["%", "/h"]))
@example(1, 8, "%")
def test_scaled_budget_is_proportional(digits, decimal_count, unit):
    budget = Budget.parse(f"{digits / 10**decimal_count:.12f}{unit}")
    scaled_budget = Budget.parse(str(budget.scale_by(0.25)))
    assert 4 * (scaled_budget.per_event + scaled_budget.per_second) == pytest.approx(
        budget.per_event + budget.per_second, abs=0, rel=1e-6
    )


@given(st.lists(st.sampled_from(CONFIG_TOKENS), max_size=8).map("".join), st.booleans())
@example("id: 2027-13-01", False)
@example("<<: {id: a}", False)
@example("id: !!int x", False)
@example("id = " + "[" * 2000, True)
def test_any_config_file_loads_or_is_rejected(tmp_path_factory, text, is_toml):
    path = tmp_path_factory.getbasetemp() / ("config.toml" if is_toml else "config.yaml")
    path.write_text(text)
    with suppress(SkewlineError):
        load_settings(ReplaySettings, {"label": "fraud"}, path)
