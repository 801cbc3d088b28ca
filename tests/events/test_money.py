import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skewline.datasets.numbers import NumberReader
from skewline.events.money import examine_amounts, parse_amount, parse_amounts

AMOUNTS = {
    "$1,234.56": 1234.56,
    "-$5.00": -5,
    "($12.50)": -12.5,
    "12.50-": -12.5,
    "1\u202f234,56 PLN": 1234.56,
    "R$ 1.234,56": 1234.56,
    "CHF 1'234.50": 1234.5,
    "Rs. 1,23,456.00": 123456,
    "₦2,500.00": 2500,
    "12,50 zł": 12.5,
    "12,- €": 12,
    "5000円": 5000,
    "USD12.50": 12.5,
    "12.50 XTS": 12.5,
    "1,694.81 DR": 1694.81,
    "12.50 CR": -12.5,
    "0000012.50": 12.5,
    "2.5%": 0.025,
}


@pytest.mark.parametrize("money_format", [None, "decimal_point", "decimal_comma"])
def test_unambiguous_amount_is_read_in_every_format(money_format):
    assert parse_amounts(list(AMOUNTS), money_format).tolist() == list(AMOUNTS.values())


def test_csv_cell_is_the_same_number_as_json_string():
    frame = NumberReader(";").convert_frame(pl.DataFrame({"amount": list(AMOUNTS)}))
    assert frame["amount"].to_list() == list(AMOUNTS.values())


def test_format_decides_ambiguous_strings_but_not_numbers():
    values = ["1,234", "1.234", 1.234]
    assert parse_amounts(values, "decimal_point").tolist() == [1234, 1.234, 1.234]
    assert parse_amounts(values, "decimal_comma").tolist() == [1.234, 1234, 1.234]


@pytest.mark.parametrize(
    "value",
    ["s15", "INV 1042", "2026-03-01", "1.2.3", "4111 1111 1111 1111", "$", "", True, None, 10**400],
    ids=lambda value: str(value)[:20],
)
def test_other_value_is_nan(value):
    assert math.isnan(parse_amounts([value], None)[0])


@pytest.mark.parametrize(
    ("texts", "expected_format"),
    [
        (["$1,234", "$12.50"], "decimal_point"),
        (["1.234", "12,5"], "decimal_comma"),
        (["1.250 €", "950 €"], "decimal_comma"),
        (["1,234", "12"], None),
    ],
)
def test_format_is_detected(texts, expected_format):
    assert examine_amounts(texts).money_format == expected_format


def test_codes_that_start_with_a_currency_are_not_amounts():
    assert examine_amounts(["R01", "R10", "PEN0042"]).readable_fraction == 0


@given(st.text("0129.,' -+()%$eEDRkr²٣１", max_size=12))  # noqa: RUF001
def test_any_text_gives_a_float(text):
    assert type(parse_amount(text, "decimal_comma")) is float
