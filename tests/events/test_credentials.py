"""API credentials, and private values in base64, are absent from every copy of an event."""

import json
import random
from base64 import b64decode, b64encode

import pytest

from skewline.events.masking import mask_bytes
from skewline.events.redaction import EventRedactor
from tests.support.pipeline import PipelineHarness

CARD, MASKED_CARD = "4111111111111111", "411111******1111"
TOKEN = "TestOnly0Value1abcdefGH"
JWT = f"eyJhbGciOiJub25lIn0.eyJzdWIiOiJ0ZXN0In0.{TOKEN}"


def redact_event(event, redact=()):
    return json.loads(EventRedactor(redact).redact_json(json.dumps(event).encode()))


def encode_base64(text):
    return b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "X-Api-Key", "apiToken", "access_token", "refreshToken", "auth_token"),
        *("id_token", "bearer_token", "secret_key", "aws_secret_access_key", "privateKey"),
    ],
)
def test_credential_field_is_removed(name):
    assert redact_event({"request": {name: TOKEN, "n": 1}}) == {"request": {"n": 1}}
    assert TOKEN.encode() not in mask_bytes(f'{{"{name}": "{TOKEN}", '.encode())


@pytest.mark.parametrize(
    "name",
    [
        *("token", "card_token", "payment_token", "device_token", "valid_token", "authorization"),
        *("api_key_id", "has_api_key", "key", "idempotency_key"),
        *("api_key_hash", "apiKeySha256", "access_token_hash", "card_id_token", "deviceIdToken"),
    ],
)
def test_payment_token_and_identifier_fields_are_retained(name):
    assert redact_event({name: TOKEN}) == {name: TOKEN}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Bearer {TOKEN}", "Bearer ***"),
        (f"header Bearer {JWT} failed", "header Bearer *** failed"),
        (JWT, "***"),
        (f"/pay?t={JWT}&a=1", "/pay?t=***&a=1"),
        (f"sk_live_{TOKEN}", "sk_live_***"),
        ("Bearer bond", "Bearer bond"),
        ("Bearer responsibilities", "Bearer responsibilities"),
        (f"risk_live_{TOKEN}", f"risk_live_{TOKEN}"),
    ],
)
def test_credential_value_is_masked_in_any_field(text, expected):
    assert redact_event({"a": text, "b": [text]}) == {"a": expected, "b": [expected]}
    assert mask_bytes(text.encode()) == expected.encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CARD, MASKED_CARD),
        ("card 378282246310005 ok", "card 378282*****0005 ok"),
        (f'{{"pan": {CARD}, "cvv": "123", "email": "a"}}', f'{{"pan":"{MASKED_CARD}"}}'),
    ],
)
def test_base64_text_is_redacted_and_encoded_again(text, expected):
    redacted_event = redact_event({"data": encode_base64(text)}, ["email"])
    assert b64decode(redacted_event["data"]).decode() == expected
    assert redact_event(redacted_event, ["email"]) == redacted_event


def test_base64_without_private_values_is_unchanged():
    rng = random.Random(0)
    values = [b64encode(rng.randbytes(size)).decode() for size in range(10, 200)]
    event = {"values": [*values, encode_base64("an ordinary sentence"), "A" * 17]}
    assert redact_event(event) == event


def test_no_topic_has_a_credential_or_a_base64_card_number():
    pipeline = PipelineHarness(budget="200/h")
    fields = {"api_key": TOKEN, "header": f"Bearer {TOKEN}", "blob": encode_base64(CARD)}
    for _ in range(3):
        pipeline.score_events(pipeline.generate_payments(500, **fields))
        pipeline.now += 60
        pipeline.step_trainer()
    for kind in ("candidates", "queries", "state", "models"):
        text = json.dumps(pipeline.read_messages(kind))
        assert "header" in text or kind == "models"
        assert TOKEN not in text
        assert fields["blob"] not in text
