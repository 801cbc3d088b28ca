import random
import time
import uuid

import pytest

from skewline.events.masking import (
    MASK,
    holds_card_numbers,
    is_private_text,
    mask_bytes,
    mask_text,
)
from tests.events.card_numbers import generate_card_numbers, generate_ids

MASKED_CARD = "411111******1111"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3782 8224 6310 005", "378282*****0005"),
        ("6205 5000 0000 0000 004", "620550*********0004"),
        ("4222 2222 2222 2", "422222***2222"),
        ("630451207041", "63045***7041"),
        ("180015879968469", "180015*****8469"),
        *(
            (separator.join(["4111", "1111", "1111", "1111"]), MASKED_CARD)
            for separator in [*".+_/,\xa0\u2009\u202f\u2013\u200b\n", " - ", "%20", "%2520"]
        ),
        ("4111%C2%A01111%E2%80%891111&nbsp;1111", MASKED_CARD),
        ("41 11 11 11 11 11 11 11", MASKED_CARD),
        ("Card%204111111111111111", f"Card%20{MASKED_CARD}"),
        ("100%4111111111111111", f"100%{MASKED_CARD}"),
        ("%34" + "%31" * 15, MASKED_CARD),
        ("\uff14" + "\uff11" * 15, MASKED_CARD),
        ("order 17.4111111111111111", f"order 17.{MASKED_CARD}"),
        ("order 7.378282246310005", "order 7.378282*****0005"),
        ("order 17.4222222222222", "order 17.422222***2222"),
        ("ref 0.4111111111111111", f"ref 0.{MASKED_CARD}"),
        ("4.111111111111111E15", MASKED_CARD),
        ("card 5.1051051051051e+15", "card 510510******5100"),
        ("0004111111111111111", "000411*********1111"),
        ("(4111) 1111;1111    1111", f"({MASKED_CARD}"),
        ("https://ann:hunter2@example.com/a", "https://ann:***@example.com/a"),
        ("17 4111111111111111.12", f"17 {MASKED_CARD}.12"),
        (";4111111111111111=25121010000012300?", f";{MASKED_CARD}?"),
        (f";{MASKED_CARD}=25121010000012300?", f";{MASKED_CARD}?"),
        ("%B4111111111111111^DOE/JOHN^2512101000123?", f"%B{MASKED_CARD}?"),
        ("4111111111111111D25121010000012300F", MASKED_CARD),
        ("to DE89 3704 0044 0532 0130 00 now", "to DE89**************3000 now"),
        ("gb82west12345698765432", "gb82**************5432"),
        ("IBAN%20NO93%208601%201117%20947", "IBAN%20NO93*******7947"),
        ("a=b&cvv=123&cvv_result=M", "a=b&cvv=***&cvv_result=M"),
        ("card%5Bcvc%5D=123&password=a,b<c", "card%5Bcvc%5D=***&password=***"),
        ("the security code: 123", "the security code: ***"),
        ("CVV 123", "CVV ***"),
        ("<Pin>1234</Pin><a>1</a>", "<Pin>***</Pin><a>1</a>"),
        ("{'passwd': 'a b', 'a': 1}", "{'passwd': '***', 'a': 1}"),
        (
            r'{"password": "a\"b", "pin": [1, 2], "cvv": "12',
            '{"password": "***", "pin": ***, "cvv": "***',
        ),
        (r'{"a": "{\"cvv\": \"123\", \"b\": 1', r'{"a": "{\"cvv\": \"***\", \"b\": 1'),
        ('{"cc_num": 60412345678, ', '{"cc_num": ***, '),
    ],
)
def test_private_text_is_masked(text, expected):
    assert mask_text(text) == expected
    assert mask_text(expected) == expected
    assert is_private_text(text)
    assert not is_private_text(expected)


@pytest.mark.parametrize(
    "generate_text",
    [
        lambda rng: str(rng.randrange(10**12, 2 * 10**12)),
        lambda rng: str(rng.randrange(10**15, 2 * 10**15)),
        lambda rng: str(rng.randrange(10**18, 2 * 10**18)),
        lambda rng: time.strftime("%Y%m%d%H%M%S", time.gmtime(rng.randrange(10**9, 2 * 10**9))),
        lambda rng: time.strftime("%d.%m.%Y %H:%M:%S", time.gmtime(rng.randrange(2 * 10**9))),
        lambda rng: f"{rng.gauss(0, 3):.15g}",
        lambda rng: f'{{"V1": {rng.gauss(0, 3)},',
        lambda rng: f"{rng.uniform(0, 90):.6f}, {rng.uniform(-90, 90):.6f}",
        lambda rng: f"+49 151 {rng.randrange(10**7, 10**8)}",
        lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
        lambda rng: rng.randbytes(32).hex(),
    ],
)
def test_times_decimals_phone_numbers_and_digests_are_not_masked(generate_text):
    rng = random.Random(0)
    texts = [generate_text(rng) for _ in range(1000)]
    assert [text for text in texts if mask_text(text) != text] == []


def test_iban_with_invalid_checksum_is_not_masked():
    assert not is_private_text("GB83WEST12345698765432")


def test_email_address_is_private_but_not_masked_in_values():
    assert is_private_text("Ann <ann@example.com>")
    assert is_private_text("ann%40example.com")
    assert not is_private_text("app@1.2.3")
    assert mask_text("mail: ann@example.com") == "mail: ann@example.com"


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16", "utf-16-be", "utf-32"])
def test_unparsable_bytes_are_masked_in_any_encoding(encoding):
    masked_value = mask_bytes('{"é": "4111\xa01111 1111 1111", "cvv": 987, '.encode(encoding))
    visible_bytes = masked_value.replace(b"\0", b"")
    assert MASKED_CARD.encode() in visible_bytes
    assert b"987" not in visible_bytes


@pytest.mark.parametrize(
    "unit", ["4", "4 ", "4111 ", "%25", "\\", "cvv:", "pin ", "a@", "DE89 ", "4" * 12 + "^", "*"]
)
def test_masking_time_is_linear_in_text_length(unit):
    def measure_cpu_seconds(length):
        start = time.process_time()
        is_private_text("pin: " + unit * (length // len(unit)))
        return time.process_time() - start

    assert measure_cpu_seconds(16_000) < 24 * measure_cpu_seconds(2000) + 0.05


def test_id_column_of_card_numbers_is_detected():
    assert holds_card_numbers(generate_card_numbers(4))
    assert holds_card_numbers(generate_card_numbers(3000, "6304", 12) + generate_ids(500))
    assert holds_card_numbers(generate_card_numbers(1), field_name="payment.cardNumber")
    assert not holds_card_numbers(["c1", "c2"], field_name="card")
    assert not holds_card_numbers([])


@pytest.mark.parametrize("id_count", [1, 2, 3, 5, 10, 50])
def test_long_ids_are_not_detected_as_card_numbers(id_count):
    columns = [generate_ids(id_count, seed=seed) for seed in range(100)]
    assert any(MASK in mask_text(value) for column in columns for value in column)
    assert not any(map(holds_card_numbers, columns))
