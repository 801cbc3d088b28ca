import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skewline.events.envelopes import MAX_ENVELOPE_COUNT, unwrap_event
from skewline.events.redaction import EventRedactor
from skewline.events.unwrapper import EventUnwrapper
from skewline.names import FieldNames, resolve_name
from tests.support.envelopes import (
    DECIMAL_SCHEMA,
    WRAPPERS,
    encode_decimal,
    wrap_in_cloud_event,
    wrap_in_debezium,
)

EVENT = {
    "id": "p1",
    "amount": -1234.5,
    "card": {"bin": 4000001234567890123, "is_new": True, "issuer": None},
    "items": [{"price": 2}, {"price": 3.5}],
}
JSON_STYLES = [{}, {"separators": (",", ":")}, {"indent": 2}, {"separators": (" , ", " : ")}]


def unwrap(event, field_names=(), **json_style):
    batch = EventUnwrapper(field_names).unwrap_values([json.dumps(event, **json_style).encode()])
    assert not batch.errors
    return json.loads(batch.values[0])


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_envelope_is_removed_in_any_json_style(wrap):
    assert [unwrap(wrap(EVENT), **style) for style in JSON_STYLES] == [EVENT] * len(JSON_STYLES)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"$numberLong": "9007199254740993"}, 9007199254740993),
        ({"$numberDecimal": "12.50"}, 12.5),
        ({"$numberDouble": "NaN"}, None),
        ({"$oid": "65f1"}, "65f1"),
        ({"$date": 86_400_000}, "1970-01-02T00:00:00.000Z"),
        ({"$date": {"$numberLong": "-1"}}, "1969-12-31T23:59:59.999Z"),
        ({"$date": "2027-01-31T09:30:00Z"}, "2027-01-31T09:30:00Z"),
        ({"NS": ["1", "2.5"]}, [1, 2.5]),
        ({"M": {"S": {"S": "x"}}}, {"S": "x"}),
        ({"scale": 3, "value": encode_decimal(1.234, 3)}, 1.234),
        (json.dumps({"a": json.dumps({"b": 1})}), {"a": {"b": 1}}),
        (json.dumps([{"a": 1}], indent=1), [{"a": 1}]),
    ],
)
def test_encoded_value_becomes_plain_json(value, expected):
    assert unwrap({"id": 1, "x": value}) == {"id": 1, "x": expected}


@pytest.mark.parametrize(
    "event",
    [
        {"id": 1, "payload": {"amount": 2}},
        {"id": 1, "type": "charge", "data": {"object": {"amount": 2}}},
        {"amount": 1, "op": "u", "before": {"balance": 2}, "after": {"balance": 1}},
        {"op": "pay", "before": 2, "after": 1},
        {"op": "transfer", "source": {"iban": "x"}, "before": {"n": 2}, "after": {"n": 1}},
        {"amount": 1, "payments": [{"amount": 1}]},
        {"items": [{"price": 1}, {"price": 2}]},
        {"sizes": {"M": 3}, "count": {"N": "many"}, "when": {"$date": 1e300}},
        {"price": {"scale": 2, "value": "1250"}, "note": '{"unclosed', "list": "[1, 2]"},
    ],
)
def test_plain_event_that_resembles_an_envelope_is_unchanged(event):
    assert unwrap(event) == event


def test_batch_of_plain_events_is_returned_without_parsing():
    values = [json.dumps(EVENT | {"data": {"source": {"a": 1}}}).encode()] * 5000
    assert EventUnwrapper(["id"]).unwrap_values(values).values is values


def test_connect_decimals_are_decoded_in_lists_and_left_if_numeric_or_invalid():
    items_schema = {"field": "items", "type": "array", "items": {"fields": [DECIMAL_SCHEMA]}}
    amounts = [encode_decimal(1.5), 2.5, None, "not base64"]
    payload = {"items": [{"amount": amount} for amount in amounts]}
    event = unwrap({"schema": {"fields": [items_schema]}, "payload": payload})
    assert [item["amount"] for item in event["items"]] == [1.5, 2.5, None, "not base64"]


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"\n "])
def test_envelope_with_nan_or_leading_bytes_is_removed(prefix):
    value = prefix + b'{"op": "c", "after": {"a": NaN, "b": 1}}'
    assert json.loads(EventUnwrapper().unwrap_values([value]).values[0]) == {"a": None, "b": 1}


def test_list_of_several_events_is_an_error():
    batch = EventUnwrapper().unwrap_values([json.dumps({"Records": [EVENT] * 3}).encode()])
    assert "a list of 3 events" in str(batch.errors[0])


def test_named_field_of_the_envelope_or_of_a_list_is_copied_into_the_event():
    names = ["id", "envelope.id", "Type", "data.items.price", "missing"]
    assert unwrap(wrap_in_cloud_event(EVENT), names) == EVENT | {
        "envelope.id": "ce",
        "Type": "payment",
        "data.items.price": 2,
    }
    assert unwrap(wrap_in_cloud_event({"a": 1}), ["id"]) == {"a": 1, "id": "ce"}
    assert unwrap({"n": 1, "batch": [{"id": 7}]}, ["batch.0.id"])["batch.0.id"] == 7


@pytest.mark.parametrize(
    "name",
    [
        *("after.card.bin", "payload.after.card.bin", "Data.Card.BIN", "card.bin.$numberLong"),
        *("dynamodb.NewImage.card.M.bin.N", "notificationItems.0.NotificationRequestItem.card.bin"),
    ],
)
def test_name_that_includes_the_envelope_matches_the_plain_field(name):
    assert resolve_name(name, [("bin",), ("card", "bin")]) == ("card", "bin")
    assert ("card", "bin") in FieldNames([name])
    assert ("card", "type") not in FieldNames([name])


@pytest.mark.parametrize("name", ["before.amount", "data.*", "source.amount"])
def test_name_of_another_part_of_the_envelope_does_not_match_the_plain_field(name):
    assert ("amount",) not in FieldNames([name])


@pytest.mark.parametrize(
    ("name", "event", "expected"),
    [
        ("after.name", {"name": "A", "shop": {"name": "B"}}, {"shop": {"name": "B"}}),
        ("*.name", {"name": "A", "n": 1}, {"n": 1}),
        ("payload.*.name", {"name": "A", "n": 1}, {"n": 1}),
        ("dynamodb.*Image.name.S", {"name": "A", "n": 1}, {"n": 1}),
        ("data.name", {"name": "A", "data": {"n": 1}}, {"data": {"n": 1}}),
        ("data.name", {"name": "A", "data": {"name": "B"}}, {"name": "A", "data": {}}),
        ("NewImage.name.S", {"db": {"OldImage": {"name": {"S": "A"}}}}, {"db": {"OldImage": {}}}),
        ("after.name", {"data": {"before": {"name": "A"}}}, {"data": {"before": {}}}),
        ("data.data.name", {"data": {"name": "A"}}, {"data": {}}),
        ("after.name", wrap_in_debezium({"name": "A"}, "u"), wrap_in_debezium({}, "u")),
    ],
)
def test_redacted_name_that_includes_the_envelope_is_removed(name, event, expected):
    assert json.loads(EventRedactor([name]).redact_event(event)) == expected


KEYS = st.sampled_from(
    [
        *("payload", "schema", "op", "after", "before", "source", "data", "specversion", "a"),
        *("Records", "NewImage", "dynamodb", "eventName", "operationType", "fullDocument"),
        *("S", "N", "M", "L", "$date", "$binary", "scale", "value", "data_base64"),
    ]
)
JSON_VALUES = st.recursive(
    st.sampled_from([None, 2, "c", "u", "7", "AQ==", True]),
    lambda children: (
        st.dictionaries(KEYS, children, max_size=3)
        | st.lists(children, max_size=1)
        | children.map(json.dumps)
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(
    st.lists(st.dictionaries(KEYS, JSON_VALUES, max_size=3), max_size=3),
    st.sampled_from(JSON_STYLES),
)
def test_scanner_misses_no_value_that_unwrapping_changes(events, json_style):
    values = [json.dumps(event, **json_style).encode() for event in events]
    plain_values = EventUnwrapper().unwrap_values(values).values
    assert [json.loads(value or "null") for value in plain_values] == [
        json.loads(unwrap_event(value).json or "null") for value in values
    ]


def test_debezium_cloud_event_is_unwrapped_with_its_operation():
    event = wrap_in_cloud_event({"schema": {}, "payload": {"before": EVENT, "after": EVENT}})
    unwrapped_event = unwrap_event(json.dumps(event | {"iodebeziumop": "u"}).encode())
    assert (json.loads(unwrapped_event.json), unwrapped_event.operation_key) == (EVENT, "op")


def test_nan_in_a_row_inside_a_string_becomes_null():
    assert unwrap(wrap_in_debezium('{"a": NaN}')) == {"a": None}


@pytest.mark.parametrize("outer_envelope_count", [0, MAX_ENVELOPE_COUNT - 1])
def test_invalid_json_inside_an_envelope_is_an_error(outer_envelope_count):
    event = wrap_in_cloud_event("{invalid")
    for _ in range(outer_envelope_count):
        event = {"payload": event}
    batch = EventUnwrapper(["id"]).unwrap_values([json.dumps(event).encode()])
    assert batch.errors[0].cause == "not_json"


def test_connect_decimal_is_decoded_in_a_list_of_one_event():
    schema = {"fields": [{"field": "payments", "items": {"fields": [DECIMAL_SCHEMA]}}]}
    payload = {"payments": [{"amount": encode_decimal(1.5)}]}
    assert unwrap({"schema": schema, "payload": payload}) == {"amount": 1.5}


def test_named_field_of_the_envelope_loses_its_type_wrapper():
    envelope = {"operationType": "insert", "documentKey": {"_id": {"$oid": "65f1"}}}
    event = unwrap(envelope | {"fullDocument": {"a": 1}}, ["documentKey._id"])
    assert event == {"a": 1, "documentKey._id": "65f1"}


@pytest.mark.parametrize("redacted_name", ["cards.holder", "cards.0.holder", "cards[0].holder"])
def test_redaction_ignores_the_index_of_the_first_list_item(redacted_name):
    event = unwrap({"n": 1, "cards": [{"holder": "A"}]}, ["cards.0.holder"])
    assert json.loads(EventRedactor([redacted_name]).redact_event(event)) == {"n": 1, "cards": [{}]}
