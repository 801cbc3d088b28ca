import json

import pytest

from skewline.events.card_fields import MAX_TRACKED_FIELDS
from skewline.events.dead_letters import DeadLetterPublisher
from skewline.events.parsing import InvalidEventError
from skewline.events.redaction import MASK, EventRedactor, is_secret_field
from skewline.messages.layout import Field, Layout
from skewline.messages.records import ConsumerBatch
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.model.private_data import PrivateDataDetector
from skewline.step_output import StepOutput
from tests.events.card_numbers import generate_card_numbers, generate_ids
from tests.events.test_redaction import redact_and_parse

SECRET_NAMES = [
    "cvv",
    "cvv2",
    "CVC",
    "cVv",
    "card_cvc",
    "cardcvv",
    "cardCID",
    "securityCode",
    "SECURITY-CODE",
    "card_verification_value",
    "pin",
    "PIN",
    "pinBlock",
    "PINBLOCK",
    "encryptedPIN",
    "card.pin_code",
    "passwd",
    "Password",
    "user_password",
    "pwd",
    "passphrase",
    "track2Data",
    "TRACK_1",
    "trackData",
    "track2_equivalent_data",
    "magstripe",
    "card.security.code",
    "cvv.value",
    "cvv_encrypted",
    "cardCode",
    "passwordConfirmation",
    "card_cvNumber",
    "cvv_digits",
    "password_sha256",
    "card.track",
    "swipeData",
    "Kennwort",
]
FEATURE_NAMES = [
    "cvv_result",
    "cvc_check",
    "cvvResponseCode",
    "pin_verified",
    "shipping",
    "spin",
    "mapping",
    "days_since_password_change",
    "tracking_number",
    "has_cvv",
    "wrong_pin",
    "card_code_response",
    "chip_and_pin",
    "cvv.result",
    "shipping.pincode",
    "passenger",
    "boarding_pass",
    "track_id",
    "password_attempts",
]


def redact_column(name, values, redactor=None):
    redactor = redactor or EventRedactor([])
    events = [json.dumps({name: value}).encode() for value in values]
    redactor.observe_events(events)
    return [json.loads(redactor.redact_json(event))[name] for event in events]


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_secret_field_is_removed_at_any_depth(name):
    secret = {name: "987", "n": 1}
    event = secret | {"a": [{"b": secret}], "c": json.dumps(json.dumps([secret]))}
    redacted_event = redact_and_parse(event)
    assert json.loads(json.loads(redacted_event.pop("c"))) == [{"n": 1}]
    assert redacted_event == {"n": 1, "a": [{"b": {"n": 1}}]}
    assert is_secret_field(("a", name))


@pytest.mark.parametrize("name", FEATURE_NAMES)
def test_feature_with_similar_name_is_retained(name):
    assert redact_and_parse({name: "987"}) == {name: "987"}
    assert not is_secret_field((name,))


def test_secret_is_removed_from_objects_and_name_value_pairs():
    event = {"cvv": {"value": "987", "result": "M"}, "pin": {"S": "987"}}
    assert redact_and_parse(event) == {"cvv": {"result": "M"}}
    pairs = [{"name": "cvv", "value": "987"}, {"name": "size", "value": "9"}]
    assert redact_and_parse({"a": pairs}) == {"a": [{"name": "cvv"}, pairs[1]]}


@pytest.mark.parametrize(
    ("name_key", "value_key"), [("Name", "VALUE"), ("fieldName", "fieldValue"), ("type", "val")]
)
def test_secret_is_removed_from_pair_with_other_keys(name_key, value_key):
    pairs = [{name_key: "cvv", value_key: "987"}, {name_key: "size", value_key: "9"}]
    assert redact_and_parse({"a": pairs}) == {"a": [{name_key: "cvv"}, pairs[1]]}


def test_amount_of_pin_payment_is_retained():
    event = {"payment": {"type": "PIN", "value": 12.5, "currency": "EUR"}}
    assert redact_and_parse(event) == event


def test_secret_is_masked_in_list_of_two_items():
    event = {"a": [["cvv", "987"], ["size", 9]], "methods": ["pin", "chip"]}
    assert redact_and_parse(event) == event | {"a": [["cvv", MASK], ["size", 9]]}


def test_redacted_field_is_removed_from_form_keys():
    event = {"customer[email]": "a", "email[0]": "a", "customer[email_verified]": 1}
    assert redact_and_parse(event, ["email"]) == {"customer[email_verified]": 1}


def test_mistyped_iban_is_masked_only_in_iban_field():
    event = dict.fromkeys(["payerIBAN", "reference"], "GB83WEST12345698765432")
    assert redact_and_parse(event) == event | {"payerIBAN": "GB83**************5432"}


@pytest.mark.parametrize("template", ["ord_2027_{}", "https://example.com/o/{}", "{}-A"])
def test_embedded_number_is_masked_only_if_field_holds_card_numbers(template):
    ids = list(map(template.format, generate_ids(100)))
    assert redact_column("a", ids) == ids
    card_texts = list(map(template.format, generate_card_numbers(100)))
    assert all(MASK in text for text in redact_column("a", card_texts))


def test_redacted_field_is_removed_from_embedded_json_and_form_text():
    customer = {"customer": [{"Email": "a@example.com", "n": 1}]}
    event = {"a": json.dumps({"b": json.dumps(customer)}), "c": "n=1&email=a%40example.com"}
    redacted_event = redact_and_parse(event, ["email"])
    assert json.loads(json.loads(redacted_event["a"])["b"]) == {"customer": [{"n": 1}]}
    assert redacted_event["c"] == "n=1&email=***"


def test_embedded_json_is_rewritten_only_if_it_holds_private_data():
    assert redact_and_parse({"a": '{"b":  1.50}'}) == {"a": '{"b":  1.50}'}
    assert redact_and_parse({"a": '{"b": 4111111111111111, "b": 1}'}) == {"a": '{"b":1}'}


def test_email_address_is_masked_in_keys_only():
    assert redact_and_parse({"a@example.com": "b@example.com"}) == {"***@***": "b@example.com"}


@pytest.mark.parametrize("convert", [str, int])
def test_card_field_is_masked_in_every_row(convert):
    invalid_numbers = ["4111111111111112", "60412345678"]
    values = [convert(value) for value in invalid_numbers + generate_card_numbers(20)]
    assert all(MASK in value for value in redact_column("c7", values))
    assert all(MASK in value for value in redact_column("cardNumber", values[:2]))


def test_masked_values_are_evidence_of_a_card_field():
    values = [f"411111******{index:04}" for index in range(60)] + generate_ids(20)
    assert all(MASK in value for value in redact_column("c7", values))


@pytest.mark.parametrize("convert", [str, int, "order_{}".format])
@pytest.mark.parametrize("length", [13, 16, 19])
def test_long_id_field_is_not_masked(convert, length):
    values = [convert(value) for value in generate_ids(500, length=length)]
    assert redact_column("c7", values) == values


def test_long_id_field_does_not_exempt_other_formats_or_ibans():
    redactor = EventRedactor([])
    redact_column("c7", generate_ids(100) + generate_ids(100, "BE6", 16), redactor)
    values = redact_column("c7", ["4111 1111 1111 1111", "BE68539007547034"], redactor)
    assert all(MASK in value for value in values)


def test_evidence_is_bounded():
    redactor = EventRedactor([])
    redactor.redact_event({f"f{index}": 10**15 for index in range(2 * MAX_TRACKED_FIELDS)})
    assert len(redactor._card_field_masker._samples) == MAX_TRACKED_FIELDS


def test_stored_event_is_redacted_without_settings():
    redactor, clean_event = EventRedactor([]), StoredEvent(b'{"a": "411111******1111"}')
    assert redactor.redact_stored_event(clean_event) is clean_event
    redacted_event = redactor.redact_stored_event(StoredEvent(b'{"b":630451207041,"cvv":1}'))
    assert redacted_event.json == b'{"b":"63045***7041"}'


@pytest.mark.parametrize("key", [b"4111111111111111", (4111111111111111).to_bytes(8)])
def test_dead_letter_key_and_detail_are_masked(key):
    output, error = StepOutput(), InvalidEventError("bad_label", "a@example.com: 630451207041")
    DeadLetterPublisher(Topics(), include_payload=True).publish(
        ConsumerBatch("events", [0], [0], [key], [b"{"]), 0, error, output
    )
    assert list(output.records[0].keys) == [b"411111******1111"]
    assert dict(output.records[0].headers)["detail"] == b"***@***: 63045***7041"


@pytest.mark.parametrize(
    ("name", "category", "expected"),
    [
        ("cvv2", "123", True),
        ("email", "x", True),
        ("a@example.com", "x", True),
        ("c7", "630451207041", True),
        ("c7", "180015879968469", True),
        ("c7", "a@example.com", True),
        ("c7", "DE89370400440532013000", True),
        ("cc_num", "60412345678", True),
        ("cvv_result", "M", False),
    ],
)
def test_layout_with_private_data_is_detected(name, category, expected):
    field = Field(name=name, path=(name,), kind="category", category_frequencies={category: 1})
    assert PrivateDataDetector(["email"]).has_private_data(Layout(fields=(field,))) is expected
