import math
import random

import pytest
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import any_pb2, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2
from google.type import date_pb2, money_pb2, timeofday_pb2
from google.type import decimal_pb2 as google_decimal_pb2

from tests.schema_registry.producers import (
    build_record_batch,
    decode_events,
    format_message,
    load_message_classes,
)

MODULES = [any_pb2, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2]
MODULES += [date_pb2, money_pb2, timeofday_pb2, decimal_pb2, google_decimal_pb2]
MAP_ENTRY = "options { map_entry: true }"
COMMON_FILE = f"""
    name: 'shop/common.proto' package: 'shop' syntax: 'proto3'
    enum_type {{
        name: 'Channel' value {{ name: 'WEB' number: 0 }} value {{ name: 'SHOP' number: 1 }}
    }}
    message_type {format_message("Card", "string brand", "int32 bin")}"""
PAYMENT = format_message(
    "Payment",
    *("int64 minor_units", "string note", "bool is_online", ".shop.Channel channel"),
    *("double ratio", "float fee", "bytes blob", ".shop.Card card", "uint64 from"),
    *("string iban oneof_index: 0", "string wallet oneof_index: 0"),
    "int32 tip oneof_index: 1 proto3_optional: true",
    *("repeated .shop.Payment.Item items", "repeated .shop.Channel channels"),
    *("repeated .shop.Payment.CardsEntry cards", "repeated .shop.Payment.FlagsEntry flags"),
    extra=f"""
        oneof_decl {{ name: 'method' }} oneof_decl {{ name: '_tip' }}
        nested_type {format_message("CardsEntry", "int32 key", ".shop.Card value", extra=MAP_ENTRY)}
        nested_type {format_message("FlagsEntry", "bool key", "string value", extra=MAP_ENTRY)}
        nested_type {format_message("Item", "sint32 count", ".shop.Payment.Item part")}""",
)
KNOWN_TYPES = format_message(
    "KnownTypes",
    *(".google.protobuf.Timestamp created", ".google.protobuf.Duration age"),
    *(".google.protobuf.Int64Value count", ".google.protobuf.StringValue name"),
    *(".google.protobuf.Struct metadata", "repeated .google.protobuf.Any details"),
    *(".google.type.Money total", ".google.type.Date day", ".google.type.Date expiry"),
    *(".google.type.TimeOfDay clock", ".confluent.type.Decimal amount"),
    ".google.type.Decimal rate",
)
PAYMENT_FILE = f"""
    name: 'shop/payment.proto' package: 'shop' syntax: 'proto3' dependency: 'shop/common.proto'
    {" ".join(f"dependency: '{module.DESCRIPTOR.name}'" for module in MODULES)}
    message_type {PAYMENT} message_type {KNOWN_TYPES}"""
PROTO2_FILE = f"""name: 'old.proto' message_type {
    format_message("Old", "int32 unset", "int32 retries default_value: '3'", "int32 zero")
}"""
get_class = load_message_classes(COMMON_FILE, PAYMENT_FILE, PROTO2_FILE, imported_modules=MODULES)
Payment = get_class("shop.Payment")
DEFAULT_PAYMENT = {
    **{"minor_units": 0, "note": "", "is_online": False, "channel": "WEB", "ratio": 0, "fee": 0},
    **{"blob": "", "from": 0, "items": [], "channels": [], "cards": {}, "flags": {}},
}


def build_payment():
    return Payment(
        **{"minor_units": -(2**62), "note": "Zoë", "channel": 1, "ratio": math.nan, "fee": 12.99},
        **{"blob": b"\xff\x00", "card": {}, "from": 2**64 - 1, "wallet": "", "tip": 0},
        **{"items": [{"count": -1, "part": {}}], "channels": [0, 1, 7]},
        **{"cards": {2: {"bin": 4}}, "flags": {True: "yes"}},
    )


def test_default_values_are_present_and_unset_fields_are_absent(serializer, decoder):
    assert decode_events(decoder, serializer.serialize_protobuf([Payment()])) == [DEFAULT_PAYMENT]
    records = serializer.serialize_protobuf([get_class("Old")(zero=0)])
    assert decode_events(decoder, records) == [{"retries": 3, "zero": 0}]


def test_values_are_written_as_plain_json(serializer, decoder):
    [event] = decode_events(decoder, serializer.serialize_protobuf([build_payment()]))
    assert event == DEFAULT_PAYMENT | {
        **{"minor_units": -(2**62), "note": "Zoë", "channel": "SHOP", "ratio": None, "fee": 12.99},
        **{"blob": "/wA=", "card": {"brand": "", "bin": 0}, "from": 2**64 - 1},
        **{"wallet": "", "tip": 0, "items": [{"count": -1, "part": {"count": 0}}]},
        **{"channels": ["WEB", "SHOP", 7], "cards": {"2": {"brand": "", "bin": 4}}},
        "flags": {"true": "yes"},
    }


def test_message_indexes_select_a_nested_type(serializer, decoder):
    records = serializer.serialize_protobuf([get_class("shop.Payment.Item")(count=3)])
    assert decode_events(decoder, records) == [{"count": 3}]


def test_well_known_types_are_plain_values(serializer, decoder):
    metadata = {"mcc": 5411, "tags": ["a", None, True, 0.5], "device": {"os": "ios"}}
    card_payload = get_class("shop.Card")(bin=4).SerializeToString()
    message = get_class("shop.KnownTypes")(
        created={"seconds": 1_801_387_800, "nanos": 250_000_000},
        age={"seconds": 90, "nanos": 500_000_000},
        count={"value": 0},
        details=[
            {"type_url": "types/shop.Card", "value": card_payload},
            {"type_url": "types/other.Card", "value": card_payload},
        ],
        total={"currency_code": "EUR", "units": -12, "nanos": -500_000_000},
        day={"year": 2027, "month": 1, "day": 31},
        expiry={"year": 2029, "month": 4},
        clock={"hours": 9, "minutes": 30},
        amount={"value": b"\x04\xe2", "scale": 2},
        rate={"value": "+.25"},
    )
    message.metadata.update(metadata)
    [event] = decode_events(decoder, serializer.serialize_protobuf([message]))
    assert event == {
        "created": "2027-01-31T09:30:00.250000Z",
        "age": 90.5,
        "count": 0,
        "metadata": metadata,
        "details": [
            {"@type": "types/shop.Card", "brand": "", "bin": 4},
            {"@type": "types/other.Card"},
        ],
        "total": {"currency_code": "EUR", "amount": -12.5},
        "day": "2027-01-31",
        "expiry": {"year": 2029, "month": 4, "day": 0},
        "clock": "09:30:00",
        "amount": 12.5,
        "rate": 0.25,
    }
    assert type(event["metadata"]["mcc"]) is int


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\x02\x12",
        b"\x02\x01",
        b"\x01",
        b"\xfe\xff\xff\xff\x0f\x00",
        b"\x00\x12\xff\xff\xff\x7f",
    ],
    ids=["empty", "index", "negative index", "negative count", "huge count", "huge length"],
)
def test_corrupt_payload_is_an_error(serializer, decoder, payload):
    [(value, _)] = serializer.serialize_protobuf([Payment()])
    errors = decoder.decode_values(build_record_batch([value[:5] + payload, value])).errors
    assert {row: error.cause for row, error in errors.items()} == {0: "undecodable"}


def test_mutated_payloads_never_raise(serializer, decoder):
    [(value, _)] = serializer.serialize_protobuf([build_payment()])
    rng, mutated_values = random.Random(0), []
    for _ in range(2000):
        index = rng.randrange(5, len(value))
        mutated_values.append(value[:index] + rng.randbytes(rng.randrange(3)) + value[index + 1 :])
    values, errors = decoder.decode_values(build_record_batch(mutated_values))
    assert 0 < len(errors) < len(values)
    assert all(value.startswith(b"{") for row, value in enumerate(values) if row not in errors)
