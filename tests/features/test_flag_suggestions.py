import shlex
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest

from skewline.aggregates.entity_validator import EntityValidator
from skewline.events.redaction import EventRedactor
from skewline.features.flag_suggestions import suggest_flags
from skewline.settings.learning import LearningSettings
from tests.support.pipeline import PipelineHarness

ROW_COUNT = 300
rng = np.random.default_rng(0)


def generate_values(template, population_size):
    return [template.format(value) for value in rng.integers(population_size, size=ROW_COUNT)]


def format_times(timestamps, pattern="%Y-%m-%dT%H:%M:%SZ"):
    return [datetime.fromtimestamp(timestamp, UTC).strftime(pattern) for timestamp in timestamps]


ROW_NUMBERS = list(range(ROW_COUNT))
TIMES = [1_780_000_000 + 7 * row for row in ROW_NUMBERS]
PAST_TIMES = rng.integers(1_100_000_000, 1_700_000_000, ROW_COUNT).tolist()
AMOUNTS = rng.lognormal(3, 1, ROW_COUNT).round(2).tolist()
INTEGERS = rng.integers(10_000, 10_100, ROW_COUNT).tolist()
REPEATED_IDS = generate_values("x{}", 100)
UNIQUE_IDS = generate_values("x{:x}", 2**60)
CARD_NUMBERS = generate_values("411111{:010}", 10**10)
EMAIL_ADDRESSES = generate_values("user{}@example.com", 10**6)
IP_ADDRESSES = generate_values("192.0.2.{}", 250)
PERSON_NAMES = [f"Ann {chr(65 + value % 26)}{chr(97 + value % 25)}" for value in INTEGERS]


def build_events(columns):
    """A dot in a column's name nests the field."""
    events = [{} for _ in ROW_NUMBERS]
    for name, values in columns.items():
        *parent_keys, key = name.split(".")
        for node, value in zip(events, values, strict=True):
            for parent_key in parent_keys:
                node = node.setdefault(parent_key, {})
            node[key] = value
    return events


def suggest_for_columns(columns, *, has_record_timestamps=True, **settings):
    redactor = EventRedactor([])
    return suggest_flags(
        list(map(redactor.redact_event, build_events(columns))),
        LearningSettings(**settings),
        has_record_timestamps=has_record_timestamps,
    )


@pytest.mark.parametrize(
    ("columns", "expected_flags"),
    [
        pytest.param(
            {
                "TXN_ID": ROW_NUMBERS,
                "TERM_NO": INTEGERS,
                "CUSTID": INTEGERS,
                "CUSTID_AVG_AMT_7D": AMOUNTS,
                "TXN_AMT": AMOUNTS,
                "DOB": format_times(PAST_TIMES),
                "TXN_DT": format_times(TIMES),
            },
            "--time TXN_DT --amount TXN_AMT --entity CUSTID --entity TERM_NO",
            id="abbreviations",
        ),
        pytest.param(
            {
                "deviceFingerprint": UNIQUE_IDS,
                "merchantReference": UNIQUE_IDS,
                "merchantAccount": REPEATED_IDS,
                "shopperReference": UNIQUE_IDS,
                "feeAmount": AMOUNTS,
                "amount.value": INTEGERS,
                "accountCreatedAt": PAST_TIMES,
                "authorizedAt": [1000 * time for time in TIMES],
            },
            "--time authorizedAt --amount amount.value --entity shopperReference "
            "--entity merchantAccount --entity deviceFingerprint",
            id="camel case, with no repeated payer",
        ),
        pytest.param(
            {
                "id": UNIQUE_IDS,
                "created": TIMES,
                "data.object.id": REPEATED_IDS,
                "data.object.amount_refunded": INTEGERS,
                "data.object.amount": INTEGERS,
                "data.object.customer": UNIQUE_IDS[:100] + [None] * 200,
                "data.object.payment_method": UNIQUE_IDS,
                "data.object.card.fingerprint": UNIQUE_IDS,
            },
            "--time created --amount data.object.amount --entity data.object.card.fingerprint "
            "--entity data.object.customer",
            id="webhook in which most payers are guests",
        ),
        pytest.param(
            {"to_account": UNIQUE_IDS, "from_account": UNIQUE_IDS, "value": AMOUNTS},
            "--amount value --entity from_account --entity to_account",
            id="transfer",
        ),
        pytest.param(
            {"nameDest": REPEATED_IDS, "nameOrig": UNIQUE_IDS},
            "--entity nameOrig --entity nameDest",
            id="names that hold ids",
        ),
        pytest.param(
            {"rider_id": REPEATED_IDS, "ride_id": UNIQUE_IDS},
            "--entity rider_id",
            id="unknown noun",
        ),
        pytest.param(
            dict.fromkeys(["pos_id", "device.id", "shop.id", "card.id", "user.id"], REPEATED_IDS),
            "--entity user.id --entity card.id --entity shop.id --entity device.id",
            id="at most four",
        ),
    ],
)
def test_flags_fit_stream(columns, expected_flags):
    suggestion = suggest_for_columns(columns)
    assert (suggestion.flags, suggestion.describe_hash_key()) == (expected_flags, "")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", UNIQUE_IDS),
        ("order_id", REPEATED_IDS),
        ("customer_id", ROW_NUMBERS),
        ("device", generate_values("model{}", 4)),
        ("device", PERSON_NAMES),
        ("customer", PERSON_NAMES),
        ("customer.name", PERSON_NAMES),
        ("merchant_name", PERSON_NAMES),
        ("customer.zip", INTEGERS),
        ("card.bin", INTEGERS),
        ("card_last4", INTEGERS),
        ("merchant_category_code", INTEGERS),
        ("mcc_id", INTEGERS),
        ("payments_per_card", INTEGERS),
        ("count_card_id", INTEGERS),
        ("encoded_merchant", AMOUNTS),
        ("memo", CARD_NUMBERS),
        ("a\n.card_id", UNIQUE_IDS),
        ("*.card_id", UNIQUE_IDS),
        ("ann@example.com.card_id", UNIQUE_IDS),
    ],
)
def test_nothing_is_suggested_without_entity(name, values):
    assert suggest_for_columns({"created": TIMES, "amount": AMOUNTS, name: values}) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cc_num", CARD_NUMBERS),
        ("customer.email", EMAIL_ADDRESSES),
        ("user_id", EMAIL_ADDRESSES),
        ("clientIP", IP_ADDRESSES),
        ("phone", generate_values("+44 7700 900{:03}", 1000)),
    ],
)
def test_private_entity_requires_hash_key(name, values):
    suggestion = suggest_for_columns({name: values, "shop": REPEATED_IDS})
    assert name in suggestion.flags.split()
    assert suggestion.describe_hash_key().endswith(f"--entity-hash-key-file, for {name}.")
    assert EntityValidator(name).find_error(values, 0)


@pytest.mark.parametrize(
    ("name", "values", "fits_topic", "fits_file"),
    [
        ("when", format_times(TIMES[::-1]), True, True),
        ("timestamp", PAST_TIMES, True, True),
        ("date", format_times(sorted(PAST_TIMES), "%Y-%m-%d"), False, True),
        ("date", format_times(TIMES, "%d.%m.%Y %H:%M"), False, True),
        ("time", format_times(TIMES, "%H:%M:%S"), False, False),
        ("Time", ROW_NUMBERS, False, True),
        ("step", ROW_NUMBERS, False, False),
        ("birthDate", format_times(sorted(PAST_TIMES)), False, False),
        ("customer.created", PAST_TIMES, False, False),
        ("order_number", TIMES, False, False),
        ("created", [None, *TIMES[1:]], False, False),
    ],
)
def test_only_event_time_is_suggested(name, values, fits_topic, fits_file):
    for has_record_timestamps, is_expected in [(True, fits_topic), (False, fits_file)]:
        suggestion = suggest_for_columns(
            {name: values, "card": UNIQUE_IDS}, has_record_timestamps=has_record_timestamps
        )
        assert suggestion.flags == f"--time {name} " * is_expected + "--entity card"


def test_flags_that_are_set_are_not_suggested():
    columns = {"created": TIMES, "amount": AMOUNTS, "user_id": UNIQUE_IDS, "card": UNIQUE_IDS}
    suggestion = suggest_for_columns(columns, id="USER_ID", time="created", amount="amount")
    assert suggestion.flags == "--entity card"
    assert suggest_for_columns(columns, entity=["card"]) is None


def test_shell_reads_field_name_as_text():
    name = "$(echo a) `echo b` it's; Card ID"
    flags = suggest_for_columns({name: UNIQUE_IDS}).flags
    output = subprocess.check_output(f"printf '%s\\n' {flags}", shell=True, text=True)
    assert output.splitlines() == shlex.split(flags) == ["--entity", name]


def test_trainer_logs_suggestion_once_and_again_when_it_changes():
    pipeline = PipelineHarness(budget="10%")

    def run_windows(window_count, *entity_names):
        for _ in range(window_count):
            pipeline.now += 10
            pipeline.score_events(
                [
                    event | {name: f"x{rng.integers(10**9)}" for name in entity_names}
                    for event in pipeline.generate_payments(1000)
                ]
            )
            pipeline.step_trainer()
        texts = [message.text for message in pipeline.log_messages]
        return [text.partition(": ")[2] for text in texts if "--entity" in text]

    assert run_windows(6, "card") == ["--amount amount --entity card"]
    assert run_windows(6, "card", "device")[1:] == ["--amount amount --entity card --entity device"]
