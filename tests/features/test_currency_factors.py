import numpy as np
import pytest

from skewline.features.amounts import read_amounts
from tests.features.field_helpers import build_layout, decode_events, get_field

RATES = {"USD": 1, "EUR": 0.9, "JPY": 150}


def generate_events(probabilities=(0.6, 0.2, 0.2), seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "amount": round(rng.lognormal(3, 0.8) * RATES[currency], 2),
            "fee": round(rng.lognormal(0, 0.3) * RATES[currency], 2),
            "balance": round(rng.lognormal(7, 0.8), 2),
            "currency": str(currency),
        }
        for currency in rng.choice(list(RATES), 400, p=probabilities)
    ]


LAYOUT = build_layout(generate_events())


def test_amounts_in_the_events_currency_are_scaled():
    amount, fee, balance = (get_field(LAYOUT, name) for name in ("amount", "fee", "balance"))
    assert amount.currency_factors == {"EUR": 1, "JPY": pytest.approx(1 / 150, rel=0.3), "USD": 1}
    assert (fee.currency_factors, balance.currency_factors) == (amount.currency_factors, {})


def test_decoder_agrees_with_read_amounts():
    currencies = ["USD", "JPY", "jpy", "KRW", None]
    batch = decode_events(LAYOUT, [{"amount": 5000, "currency": value} for value in currencies])
    expected_amounts = read_amounts(get_field(LAYOUT, "amount"), [5000] * 5, currencies)
    np.testing.assert_array_equal(batch.converted_numbers[:, 0], expected_amounts)
    dollars, yen, lower_case_yen, unseen, without_currency = batch.features[:, 0]
    assert dollars == without_currency > 3
    assert 0 < yen == lower_case_yen < 1
    assert unseen == 0


@pytest.mark.parametrize("probabilities", [(0.1, 0.1, 0.8), (1, 0, 0)])
def test_factors_survive_a_new_mix_of_currencies(probabilities):
    layout = build_layout(generate_events(probabilities, seed=1), previous=LAYOUT)
    yen_events = [{"amount": 5000, "currency": "JPY"}]
    assert (
        get_field(layout, "amount").currency_factors == get_field(LAYOUT, "amount").currency_factors
    )
    assert 20 < decode_events(layout, yen_events).converted_numbers[0, 0] < 50


def test_factor_changes_if_the_sample_disagrees():
    events = [
        event | {"amount": event["amount"] * (100 if event["currency"] == "EUR" else 1)}
        for event in generate_events(seed=1)
    ]
    factors = get_field(build_layout(events, previous=LAYOUT), "amount").currency_factors
    assert factors["EUR"] == pytest.approx(0.011, rel=0.3)


def test_currencies_of_one_scale_get_no_factors():
    fields = build_layout(generate_events((0.5, 0.5, 0))).fields
    assert fields
    assert not any(field.currency_path or field.currency_factors for field in fields)


@pytest.mark.parametrize("ignore", [[], ["x"]])
def test_amount_setting_gets_format_and_factors_whatever_its_name(ignore):
    events = [{"x": f"{e['amount']:,.2f}", "y": e["currency"]} for e in generate_events()]
    field = get_field(build_layout(events, amount="x", ignore=ignore), "x")
    assert (field.money_format, field.currency_path) == ("decimal_point", ("y",))
    assert field.kind == ("unused" if ignore else "number")


def test_each_amount_is_paired_with_its_own_currency():
    events = [
        {"amount": a["amount"], "billing_amount": b["amount"]}
        | {"billing_currency": b["currency"], "currency": a["currency"]}
        for a, b in zip(generate_events(), generate_events(seed=1), strict=True)
    ]
    paths = [field.currency_path for field in build_layout(events).fields]
    assert paths == [("currency",), ("billing_currency",), (), ()]


def test_amount_that_is_often_a_list_is_not_read_as_a_number():
    events = [
        event | {"amount": [event["amount"]] if index % 3 else event["amount"]}
        for index, event in enumerate(generate_events())
    ]
    layout = build_layout(events, amount="amount")
    assert get_field(layout, "amount").kind == "unused"
    assert get_field(layout, "amount.sum()").currency_path == ("currency",)


def test_currency_with_a_long_name_keeps_its_amounts():
    names = {"USD": "United States Dollar", "EUR": "Euro", "JPY": "Yen"}
    events = [event | {"currency": names[event["currency"]]} for event in generate_events()]
    amounts = decode_events(build_layout(events), events).converted_numbers[:, 0]
    assert amounts.max() < 30 * np.median(amounts)


@pytest.mark.parametrize(
    ("name", "values"), [("is_foreign_currency", [False, True]), ("curr_plan", ["free", "pro"])]
)
def test_field_that_only_mentions_a_currency_scales_nothing(name, values):
    events = [
        {"amount": event["amount"], name: values[event["currency"] == "JPY"]}
        for event in generate_events()
    ]
    assert get_field(build_layout(events), "amount").currency_factors == {}


def test_amount_pairs_with_the_currency_that_follows_it():
    events = [
        {
            "Amount Received": first["amount"],
            "Receiving Currency": first["currency"],
            "Amount Paid": second["amount"],
            "Payment Currency": second["currency"],
        }
        for first, second in zip(generate_events(), generate_events(seed=1), strict=True)
    ]
    assert [field.currency_path for field in build_layout(events).fields[::2]] == [
        ("Receiving Currency",),
        ("Payment Currency",),
    ]
