import json
import re
from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st

from skewline.events.masking import MASK, is_private_text, mask_bytes, mask_key, mask_text
from skewline.events.redaction import EventRedactor
from tests.events.card_numbers import append_check_digit

CARD_FORMATS = [("6304", 12), ("4", 13), ("36", 14), ("1800", 15), ("51", 16), ("62", 19)]
FRAGMENTS = [
    *("4111", "1111", "4111111111111111", "630451207041", "DE89370400440532013000", "17", "0"),
    *("cvv", "pan", "a@b.co", "%20", "%", "\\u0034", "\uff14", MASK, *" .-+=:&^\"'\\{}[]<>\0\xa0"),
]

card_numbers = st.builds(
    lambda card_format, number: append_check_digit(
        f"{card_format[0]}{number:018}"[: card_format[1] - 1]
    ),
    st.sampled_from(CARD_FORMATS),
    st.integers(0, 10**18 - 1),
)
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=25).map("".join)
json_values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda children: (
        st.lists(children) | st.dictionaries(texts, children) | children.map(json.dumps)
    ),
    max_leaves=5,
)


@given(
    card_numbers,
    st.integers(1, 8),
    st.sampled_from(["", " ", "-", "+", "\xa0", "\u2009"]),
    st.sampled_from(["", "card ", "order 17.", "2027-01-07: "]),
    st.booleans(),
)
def test_card_number_is_masked_in_any_grouping(digits, group_size, separator, prefix, is_quoted):
    groups = [digits[start : start + group_size] for start in range(0, len(digits), group_size)]
    # Up to 15 digits with a decimal point are a decimal number.
    prefix = "" if prefix.endswith(".") and len(digits) < 14 else prefix
    text = prefix + separator.join(groups)
    masked_text = mask_text(quote(text) if is_quoted else text)
    assert MASK in masked_text
    assert digits not in re.sub(r"%..|[^\d*]", "", masked_text)


@given(texts)
def test_masking_is_idempotent(text):
    masked_text = mask_text(text)
    assert mask_text(masked_text) == masked_text
    assert masked_text == text or MASK in masked_text
    assert not is_private_text(mask_key(text))


@given(st.binary(), card_numbers, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]))
def test_card_number_is_masked_after_arbitrary_bytes(prefix, digits, encoding):
    masked_value = mask_bytes(prefix + f"; card {digits};".encode(encoding))
    assert digits.encode() not in masked_value.replace(b"\0", b"")


@given(st.floats(-1e9, 1e9))
def test_float_is_not_masked(number):
    assert mask_text(repr(number)) == repr(number)


@given(json_values, card_numbers)
def test_redacted_event_is_valid_json_without_secrets(value, digits):
    event = {"a": value, "b": [{"CVV": "secret", "c": json.dumps({"d": int(digits)})}]}
    redacted_event = json.loads(EventRedactor([]).redact_event(event))
    assert list(redacted_event["b"][0]) == ["c"]
    assert digits not in redacted_event["b"][0]["c"]


floats = st.floats(-1e12, 1e12).map(repr) | st.builds(
    "{}.{}".format, st.sampled_from(["0", "4", "41111111", "630451207041"]), card_numbers
)
names = st.sampled_from(["V1", "card", "cvv", "DE", "4111"])
members = st.builds('"{}":{}'.format, names, floats | card_numbers | texts)


@given(st.lists(members, min_size=1, max_size=3), st.integers(0, 9))
@example(['"a":"4111 1111 1111 1111"'], 0)
@example(['"a":4111111.111111111'], 0)
@example(['"card":0.41111111111'], 0)
@example(['"a":4.111111111111111e15'], 0)
@example(['"a":"%34111111111111111"'], 0)
def test_shortcut_for_broken_events_of_floats_masks_the_same(members, truncated_length):
    harmless_members = ['"V":-1.3598071336738'] * 20
    text = "{" + ",".join([*harmless_members, *members]) + "}"
    text = text[: len(text) - truncated_length]
    assert mask_bytes(text.encode()) == mask_text(text).encode()
