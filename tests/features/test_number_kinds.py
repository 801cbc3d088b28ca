"""Codes, cycles, amounts in text and sentinels."""

import numpy as np
import pytest

from tests.datasets.support import read_file
from tests.features.field_helpers import (
    build_events,
    build_layout,
    decode_events,
    get_field,
    get_kinds,
)

COUNT = 400
RNG = np.random.default_rng(0)
CENTS = RNG.lognormal(8, 1, COUNT).astype(int).tolist()


def repeat_values(values):
    return RNG.choice(values, COUNT)


@pytest.mark.parametrize(
    ("name", "values", "expected_kind"),
    [
        ("x", repeat_values(RNG.integers(-(2**63), 2**63, 60)), "category"),
        ("x", repeat_values(RNG.integers(100_000, 999_999, 60)), "category"),
        ("x", repeat_values(RNG.integers(10**18, 2 * 10**18, 60)), "category"),
        ("x", repeat_values(4 * 10**18 + np.arange(60)), "category"),
        ("merchant", repeat_values(1_500_000_000 + np.arange(60)), "category"),
        ("signed_up", repeat_values(RNG.integers(10**9, 2 * 10**9, 60)), "timestamp"),
        ("x", repeat_values(1_800_000_000 + 61 * np.arange(60)), "timestamp"),
        ("failed_logins_user", RNG.integers(9, size=COUNT), "number"),
        ("days_since_account", RNG.integers(900, size=COUNT), "number"),
        ("amount_local_currency", CENTS, "number"),
        ("amount_currency", repeat_values([840, 978]), "category"),
        ("txn_ccy", repeat_values([840, 392]), "category"),
        ("x", (1_800_000_000 + np.arange(COUNT)) * repeat_values([1, 1000]), "timestamp"),
        ("ship_to_zip", repeat_values([10_001, 10_002]), "category"),
        ("x", [f"JPY{n}" for n in CENTS], "number"),
        ("x", [f"{n / 100:.2f}{'DC'[n % 2]}" for n in CENTS], "number"),
        ("x", [f"{n % 30}{'DC'[n % 2]}" for n in CENTS], "category"),
        ("x", repeat_values([5411, 5812, 7995, 4829, 6011]), "category"),
        ("shop", RNG.integers(1, 30, COUNT), "category"),
        ("Card Last4", RNG.integers(1000, 9999, COUNT), "identifier"),
        ("x", [f"{n:05}" for n in RNG.integers(99_999, size=COUNT)], "identifier"),
        ("x", [f"{n:012}" for n in RNG.integers(50_000, size=COUNT)], "identifier"),
        ("x", repeat_values(["R01", "R02", "R10"]), "category"),
        ("x", repeat_values(["1", "2", "3+"]), "category"),
        ("x", RNG.integers(18, 80, COUNT), "number"),
        ("x", RNG.integers(1000, 9999, COUNT), "number"),
        ("x", repeat_values([999, 1499, 1999, 2500, 4999]), "number"),
        ("x", repeat_values([3600, 7200, 14_400, 18_000]) + 1, "number"),
        ("x", repeat_values(RNG.lognormal(8, 2.5, 60).astype(int)), "number"),
        ("x", repeat_values([2027, 2028, 2029, 2031]), "number"),
        ("annual_income", repeat_values(RNG.integers(20_000, 90_000, 60)), "number"),
        ("payments_per_card", RNG.integers(30, size=COUNT), "number"),
        ("x", [f"{n:012}" for n in CENTS], "number"),
        ("x", [f"{n / 100:,.2f} DR" for n in CENTS], "number"),
        ("x", np.arange(COUNT) // 2 % 24, "number"),
        ("x", np.arange(COUNT) // 2, "counter"),
        ("hour", np.arange(COUNT) // 2, "counter"),
        ("hour", np.linspace(6, 14, COUNT), "number"),
    ],
)
def test_kind_is_inferred(name, values, expected_kind):
    assert get_kinds(build_layout(build_events(**{name: values}))) == {name: expected_kind}


def test_unnamed_cycle_is_used_once_it_wraps():
    first_layout = build_layout(build_events(x=np.linspace(0, 20, COUNT)))
    layout = build_layout(build_events(x=np.linspace(0, 40, COUNT) % 24), previous=first_layout)
    assert (get_kinds(first_layout), get_kinds(layout)) == ({"x": "counter"}, {"x": "number"})


@pytest.mark.parametrize(
    ("fraud_values", "expected_kind"), [([7, 23, 41], "category"), ([40, 41, 42], "number")]
)
def test_consecutive_integers_are_codes_if_frauds_have_isolated_values(fraud_values, expected_kind):
    events = build_events(x=RNG.integers(60, size=COUNT))
    layout = build_layout(events, frauds=build_events(x=fraud_values * 6))
    assert get_kinds(layout) == {"x": expected_kind}


def test_each_value_of_a_small_category_gets_a_column():
    [field] = build_layout(build_events(shop=[f"s{n % 70}" for n in range(COUNT)])).fields
    assert len(field.category_frequencies) == 70


def test_iso_8583_elements_get_their_kinds():
    columns = {
        "0": ["0200"] * COUNT,
        "4": [f"{n:012}" for n in RNG.integers(9000, size=COUNT)],
        "13": repeat_values(["0301", "0302"]),
        "22": repeat_values([51, 52, 71]),
    }
    kinds = get_kinds(build_layout(build_events(**columns)))
    assert kinds == {"0": "category", "4": "number", "13": "timestamp", "22": "category"}


def test_numbered_columns_are_not_iso_8583():
    columns = {str(index): repeat_values([100, 200]) for index in range(8)}
    assert set(get_kinds(build_layout(build_events(**columns))).values()) == {"number"}


def test_amount_in_text_has_the_features_of_the_number():
    numbers = [cents / 10 for cents in CENTS]
    events = build_events(
        amount=[f"{n:,.2f} €".replace(",", " ").replace(".", ",") for n in numbers]
    )
    layout, number_events = build_layout(events), build_events(amount=numbers)
    number_layout = build_layout(number_events)
    expected_features = decode_events(number_layout, number_events).features
    assert [item.fields[0].money_format for item in (layout, number_layout)] == [
        "decimal_comma",
        None,
    ]
    assert b"money_format" not in number_layout.encode()
    assert (decode_events(layout, events).features == expected_features).all()
    assert (decode_events(layout, number_events).features == expected_features).all()
    batch = decode_events(layout, build_events(amount=["1,234 €", "pending", None, [1]]))
    assert batch.unscaled_numbers[0, 0] == 1.234
    assert batch.missing_masks["amount",].tolist() == [False, True, True, True]
    assert batch.wrong_type_counts == {("amount",): 2}


@pytest.mark.parametrize("sentinel", [-1, -999, 9999])
def test_sentinel_has_the_features_of_null(sentinel):
    months = RNG.integers(300, size=COUNT).tolist()
    events, null_events = (build_events(x=[*months, *[value] * 9]) for value in (sentinel, None))
    features, expected_features = (
        decode_events(build_layout(sample), sample).features for sample in (events, null_events)
    )
    assert (features == expected_features).all()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", RNG.integers(-5, 50, COUNT)),
        ("x", RNG.integers(-1, 2, COUNT)),
        ("price", repeat_values([10, 20, 30, 40, 50, 999])),
    ],
)
def test_ordinary_value_is_no_sentinel(name, values):
    assert get_field(build_layout(build_events(**{name: values})), name).sentinels == ()


def test_sentinel_that_the_sample_lacks_differs_from_the_median():
    first_layout = build_layout(build_events(x=[-1, -1, *CENTS]))
    layout = build_layout(build_events(x=CENTS), previous=first_layout)
    sentinel, median = decode_events(layout, [{"x": -1}, {"x": np.median(CENTS).item()}]).features
    assert np.abs(sentinel - median).max() == 1


def test_asterisk_in_id_name_is_no_wildcard():
    events = build_events(**{"*": np.arange(COUNT), "x": CENTS})
    assert get_kinds(build_layout(events, id="*")) == {"*": "the id", "x": "number"}


def test_field_copied_from_a_list_is_counted_once():
    events = [{"tenders": [{"kind": n % 2}], "tenders.kind": n % 2} for n in range(COUNT)]
    field = get_field(build_layout(events, category=["tenders.kind"]), "tenders.kind")
    assert (field.missing_rate, field.category_frequencies) == (0, {"0": 0.5, "1": 0.5})


@pytest.mark.parametrize(
    ("texts", "expected_numbers"),
    [(["950", "1.250", "12.000"], [950, 1250, 12_000]), (["950", "1.251"], [950, 1.251])],
)
def test_dot_that_groups_thousands_is_read_alike_in_json_and_csv(tmp_path, texts, expected_numbers):
    events = build_events(amount=texts)
    assert decode_events(build_layout(events), events).unscaled_numbers.T.tolist() == [
        expected_numbers
    ]
    content = "amount;fraud\n" + "".join(f"{text};0\n" for text in texts)
    assert read_file(tmp_path / "in.csv", content).events == build_events(amount=expected_numbers)


def test_long_codes_beside_nan_keep_their_digits(tmp_path):
    events = read_file(tmp_path / "in.csv", f"x,fraud\n{2**60 + 1},0\nNaN,0\n").events
    assert events == [{"x": 2**60 + 1}, {"x": None}]
