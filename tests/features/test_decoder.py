import gc
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skewline.features.decoder import Decoder
from skewline.messages.layout import Field, Layout
from tests.support.pipeline import encode_values

LAYOUT = Layout(
    fields=(
        Field(name="a", path=("a",), kind="number", centre=1, spread=2),
        Field(
            name="c",
            path=("c",),
            kind="category",
            category_frequencies={"x": 0.5, "true": 0.2, "7": 0.1},
            missing_rate=0.1,
        ),
        Field(name="o.b", path=("o", "b"), kind="number", missing_rate=0.5),
        Field(name="o.d", path=("o", "d"), kind="number"),
    )
)
DECODER = Decoder(LAYOUT, "id")

scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from(["x", "TRUE", "7", "12.50", "nan", "inf", "1e999", 10**400])
)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.sampled_from("bdz"), scalars)
events = st.dictionaries(st.sampled_from(["id", "a", "c", "o", "z"]), values)
records = events.map(lambda event: json.dumps(event).encode()) | st.binary(max_size=20) | st.none()


def decode_row(event):
    return DECODER.decode(encode_values([event])).features[0].tolist()


def test_features_are_scaled_numbers_one_hot_categories_and_missing_indicators():
    expected = [np.arcsinh(2), 1, 0, 0, 0, 0, np.arcsinh(3), 0, np.arcsinh(-1)]
    assert decode_row({"a": 5, "c": "x", "o": {"b": 3, "d": -1}}) == pytest.approx(expected)
    assert decode_row({"c": "unseen"}) == [0, 0, 0, 0, 1, 0, 0, 1, 0]
    assert decode_row({"a": None, "c": None, "o": None}) == [0, 0, 0, 0, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("first_event", "second_event"),
    [
        ({"a": 12.5}, {"a": "12.50"}),
        ({"c": True}, {"c": "TRUE"}),
        ({"c": 7}, {"c": "7"}),
        ({}, {"a": "", "c": ""}),
        ({}, {"a": "soon", "c": [1], "o": 4}),
        ({}, b'{"a": NaN, "o": {"d": -Infinity}}'),
        ({}, b'{"a": 1e999}'),
        ({}, b'{"a": 1' + b"0" * 400 + b"}"),
        ({"a": 2}, b'{"a": 1, "a": 2}'),
        ({"a": 2}, b'{"a": 2, "note": "cut short \\ud83d"}'),
        ({"a": 2}, b'\xef\xbb\xbf{"a": 2}'),
    ],
)
def test_equivalent_representations_decode_to_same_row(first_event, second_event):
    assert decode_row(first_event) == decode_row(second_event)


@pytest.mark.parametrize("unread_value", [b'"\xff"', b"9" * 5000], ids=["not_utf8", "huge_integer"])
def test_unparsable_unread_member_is_ignored_on_slow_path(unread_value):
    # The null in `a` selects the slow path.
    event = b'{"a": null, "z": %s, "o": {"z": %s, "d": 2}}' % (unread_value, unread_value)
    assert decode_row(event) == decode_row({"o": {"d": 2}})


def test_wrong_type_counts_exclude_nulls():
    decoded = DECODER.decode(encode_values([{"a": "soon"}, {"a": None}, {"a": {}}, {"a": 1}]))
    assert decoded.wrong_type_counts == {("a",): 2}
    assert decoded.missing_masks["a",].tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "tombstone"),
        (b"", "empty"),
        (b"{oops", "not_json"),
        (b'{"a": 1} {"a": 2}', "not_json"),
        (b'{"c": "\xff"}', "not_utf8"),
        (b"\x00\x00\x00\x00\x01\x9a\xc8", "not_utf8"),
        (b"[1]", "not_object"),
        (b"null", "not_object"),
        (b'{"z":' * 1_000_000 + b"1" + b"}" * 1_000_000, "too_deep"),
    ],
    ids=range(9),
)
def test_invalid_event_is_rejected_and_batch_continues(value, cause):
    decoded = DECODER.decode(encode_values([{"id": "before"}, value, {"id": 2}]))
    assert {index: error.cause for index, error in decoded.rejected_rows.items()} == {1: cause}
    assert decoded.ids == ["before", "2"]


def test_missing_or_invalid_id_is_none():
    ids = [{"id": 7.0}, {}, {"id": ""}, {"id": [1]}, {"id": "x" * 600}, {"id": True}]
    assert DECODER.decode(encode_values(ids)).ids == ["7", None, None, None, None, None]


@pytest.mark.parametrize("other_events", [[], [{"id": "evt_2"}], [{"payload": {"id": "cus_8"}}]])
def test_top_level_id_takes_precedence_over_payload_id_in_any_batch(other_events):
    event = {"id": "evt_1", "payload": {"id": "cus_9"}}
    assert DECODER.decode(encode_values([event, *other_events])).ids[0] == "evt_1"


@given(st.lists(records, max_size=8))
def test_record_is_finite_row_or_rejected_independently_of_batch(batch):
    decoded_batch, single_results = (
        DECODER.decode(batch),
        [DECODER.decode([record]) for record in batch],
    )
    assert len(decoded_batch.features) + len(decoded_batch.rejected_rows) == len(batch)
    assert np.isfinite(decoded_batch.features).all()
    assert decoded_batch.features.tolist() == [
        row for result in single_results for row in result.features.tolist()
    ]
    assert decoded_batch.ids == [event_id for result in single_results for event_id in result.ids]


@given(events)
def test_slow_path_matches_fast_path(event):
    # Only the slow path accepts NaN.
    assert decode_row(event) == decode_row(event | {"unread": float("nan")})


def test_rejected_event_creates_no_reference_cycle():
    # The first decode compiles Struct classes, and classes have cycles.
    DECODER.decode([b'{"a": 1}'])
    gc.collect()
    gc.disable()
    try:
        assert len(DECODER.decode([b"{oops", b'{"a": 1}', b"\xff"]).rejected_rows) == 2
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_field_names_and_values_are_not_executed_as_code():
    path, value = ("); raise SystemExit #", "a.b"), "{0}); 1/0"
    field = Field(name="odd", path=path, kind="category", category_frequencies={value: 0.5})
    events = encode_values([{path[0]: {path[1]: value}}, {path[0]: {path[1]: "x"}}])
    assert Decoder(Layout(fields=(field,))).decode(events).features.tolist() == [[1, 0], [0, 1]]


def test_feature_configured_as_id_field_yields_exact_id():
    events = encode_values([{"a": 2**60 + 1, "c": "x"}])
    assert [Decoder(LAYOUT, name).decode(events).ids for name in "ac"] == [[str(2**60 + 1)], ["x"]]


def test_feature_takes_precedence_over_id_path_nested_in_it():
    decoded = Decoder(LAYOUT, "a.id").decode(encode_values([{"a": 5}]))
    assert (decoded.ids, decoded.unscaled_numbers[0, 0]) == ([None], 5)


def test_larger_knee_compresses_outliers_less():
    fields = tuple(
        Field(name=name, path=(name,), kind="number", knee=knee)
        for name, knee in [("a", 1), ("b", 4)]
    )
    [row] = Decoder(Layout(fields=fields)).decode(encode_values([{"a": 4, "b": 4}])).features
    assert row.tolist() == pytest.approx([np.arcsinh(4), 4 * np.arcsinh(1)])
