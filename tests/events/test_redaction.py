import json

import pytest

from skewline.events.masking import mask_bytes
from skewline.events.redaction import EventRedactor


def redact_and_parse(event, redacted_fields=()):
    return json.loads(EventRedactor(redacted_fields).redact_event(event))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("4111111111111111", "411111******1111"),
        (4111111111111111, "411111******1111"),
        (4111111111111111.0, "411111******1111"),
        ("5555-5555-5555-4444", "555555******4444"),
        ("exp 2027 4111 1111 1111 1111", "exp 2027 411111******1111"),
        ("3782 822463 10005", "378282*****0005"),
        ("card 4111 1111 1111 1111 123 expired", "card 411111******1111 123 expired"),
        ([{"4111111111111111": "x"}], [{"411111******1111": "x"}]),
    ],
)
def test_card_numbers_are_masked_in_strings_numbers_and_keys(value, expected):
    assert redact_and_parse({"a": {"b": value}}) == {"a": {"b": expected}}


@pytest.mark.parametrize(
    "value", ["4111111111111112", 1767225600007, 0.4111111111111111, "0.4111111111111111"]
)
def test_non_card_numbers_are_not_masked(value):
    assert redact_and_parse({"a": value}) == {"a": value}


def test_redacted_field_is_removed_from_objects_arrays_and_envelopes():
    event = {"Email": "a", "user": {"name": "b", "age": 3}, "items": [{"sku": 1, "owner": "c"}]}
    expected = {"user": {"age": 3}, "items": [{"sku": 1}]}
    redacted_fields = ["email", "user.name", "items.owner"]
    assert redact_and_parse(event, redacted_fields) == expected
    assert (
        redact_and_parse({"schema": {}, "payload": event}, redacted_fields)["payload"] == expected
    )


def test_redact_json_returns_none_above_size_or_depth_limit():
    assert EventRedactor([]).redact_json(json.dumps({"a": "x" * 2**20}).encode()) is None
    assert EventRedactor([]).redact_json(b'{"a":' * 100 + b"1" + b"}" * 100) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_card_number_is_masked_in_unparsable_bytes(encoding):
    assert (
        mask_bytes('{"4111111111111111"'.encode(encoding)).decode(encoding) == '{"411111******1111"'
    )
