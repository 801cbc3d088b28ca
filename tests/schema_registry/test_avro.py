import io
import json
import math
import random
import struct
import tracemalloc
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema
from fastavro.utils import generate_many

from skewline.schema_registry.avro_reader import compile_avro_reader
from skewline.schema_registry.values import encode_json, shorten_float
from tests.schema_registry.producers import build_record_batch, build_record_schema, decode_events

TIMESTAMP = datetime(2027, 1, 31, 9, 30, 0, 250_000, UTC)
UUID = uuid.UUID("6f1c1b0e-1f3a-4b6e-9d2a-0c5e7a9b3d41")
CHANNEL = {"type": "enum", "name": "Channel", "symbols": ["WEB", "SHOP"]}
LINKED_LIST = build_record_schema("Node", next=["null", "Node"])


def annotate_type(type_name, logical_type, **attributes):
    return {"type": type_name, "logicalType": logical_type} | attributes


def encode_long(number):
    fastavro.schemaless_writer(buffer := io.BytesIO(), "long", number)
    return buffer.getvalue()


def test_values_are_written_as_plain_json(serializer, decoder):
    cases = {
        "text": ("string", "Zoë " * 40, "Zoë " * 40),
        "code": ("long", -(2**63), -(2**63)),
        "single": ("float", 12.99, 12.99),
        "nan": ("double", math.nan, None),
        "flag": ("boolean", True, True),
        "absent": (["null", "string"], None, None),
        "union": (["null", "long", build_record_schema("Card", bin="int")], {"bin": 4}, {"bin": 4}),
        "channel": (CHANNEL, "SHOP", "SHOP"),
        "named": ({"type": "map", "values": "Channel"}, {"a": "WEB"}, {"a": "WEB"}),
        "items": ({"type": "array", "items": ["null", "double"]}, [1.5, None], [1.5, None]),
        "blob": ("bytes", b"\xff\x00", "/wA="),
        "amount": (
            annotate_type("bytes", "decimal", precision=9, scale=2),
            Decimal("-12.5"),
            -12.5,
        ),
        "fee": (
            annotate_type("fixed", "decimal", name="Fee", size=4, precision=9, scale=3),
            Decimal("0.125"),
            0.125,
        ),
        "big": (annotate_type("bytes", "big-decimal"), b"\x04\x04\xe2\x04", 12.5),
        "millis": (
            annotate_type("long", "timestamp-millis"),
            TIMESTAMP,
            "2027-01-31T09:30:00.250000Z",
        ),
        "local": (
            annotate_type("long", "local-timestamp-micros"),
            datetime(1969, 12, 31, 23, 0),
            "1969-12-31T23:00:00",
        ),
        "infinity": (annotate_type("long", "timestamp-micros"), 2**63 - 1, None),
        "day": (annotate_type("int", "date"), date(2027, 1, 31), "2027-01-31"),
        "clock": (annotate_type("int", "time-millis"), time(9, 30), "09:30:00"),
        "uuid": (annotate_type("string", "uuid"), UUID, str(UUID)),
        "period": (
            annotate_type("fixed", "duration", name="Period", size=12),
            struct.pack("<III", 1, 2, 1500),
            "P1M2DT1.5S",
        ),
        "unknown": (annotate_type("int", "mcc"), 5411, 5411),
        "debezium_time": (
            {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
            10**6,
            "1970-01-01T00:00:01Z",
        ),
        "debezium_decimal": (
            build_record_schema(
                "io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"
            ),
            {"scale": 2, "value": b"\x04\xe2"},
            12.5,
        ),
    }
    types, event, expected_event = (
        {name: case[index] for name, case in cases.items()} for index in range(3)
    )
    records = serializer.serialize_avro(build_record_schema(**types), [event])
    assert decode_events(decoder, records) == [expected_event]


def test_float_has_the_digits_that_numpy_prints():
    rng = np.random.default_rng(0)
    numbers = rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-11, 6.9, 5000)
    for number in np.float32([*numbers, *numbers.round(2), 0, np.inf]):
        shortened_number, expected_number = shorten_float(float(number)), float(str(number))
        assert np.float32(shortened_number) == number
        assert len(str(shortened_number)) == len(str(expected_number))


def test_uuid_in_fixed_bytes_is_text():
    schema = annotate_type("fixed", "uuid", name="Id", size=16)
    assert compile_avro_reader(json.dumps(schema), [])(UUID.bytes, 0) == UUID


def test_versions_formats_and_tombstones_share_a_batch(serializer, decoder):
    records = [
        *serializer.serialize_avro(build_record_schema(a="int"), [{"a": 1}]),
        *serializer.serialize_avro(build_record_schema(b="string", a="long"), [{"b": "", "a": 2}]),
        *serializer.serialize_json([{"a": 3}]),
        b'{"a":4}',
        None,
    ]
    values, errors = decoder.decode_values(build_record_batch(records))
    assert errors == {}
    assert [value and json.loads(value) for value in values] == [
        *({"a": 1}, {"b": "", "a": 2}, {"a": 3}, {"a": 4}, None)
    ]


def test_transitive_and_shared_references_are_resolved(serializer, decoder):
    money = serializer.register_avro("shop.Money", build_record_schema("shop.Money", cents="long"))
    charge, refund = (
        serializer.register_avro(name, build_record_schema(name, **{field: "Money"}), [money])
        for name, field in [("shop.Charge", "paid"), ("shop.Refund", "returned")]
    )
    events = [{"body": {"paid": {"cents": 1}}}, {"body": {"returned": {"cents": 2}}}]
    schema = build_record_schema(body=["shop.Charge", "shop.Refund"])
    records = serializer.serialize_avro(schema, events, [charge, refund])
    assert decode_events(decoder, records) == events


def test_reader_matches_fastavro_on_generated_values():
    random.seed(0)
    inner = build_record_schema("Inner", a="double", b="double", c="long", d="double", e="bytes")
    wide_union = [{"type": "fixed", "name": f"F{size}", "size": size} for size in range(1, 70)]
    schema = build_record_schema(
        inner=inner,
        matrix={"type": "array", "items": {"type": "array", "items": "int"}},
        lookup={"type": "map", "values": ["null", "Inner", CHANNEL, "boolean", "string"]},
        wide=wide_union,
        node=LINKED_LIST,
        **{"class": build_record_schema("Empty")},
    )
    read_payload = compile_avro_reader(json.dumps(schema), [])
    parsed_schema = fastavro.parse_schema(schema)
    for event in generate_many(schema, 50):
        fastavro.schemaless_writer(buffer := io.BytesIO(), parsed_schema, event)
        expected_event = fastavro.schemaless_reader(io.BytesIO(buffer.getvalue()), parsed_schema)
        assert encode_json(read_payload(buffer.getvalue(), 0)) == encode_json(expected_event)


def test_array_blocks_with_byte_sizes_are_read():
    read_payload = compile_avro_reader('{"type": "array", "items": "int"}', [])
    payload = b"".join(map(encode_long, [-2, 2, 7, 8, 1, 9, 0]))
    assert read_payload(payload, 0) == [7, 8, 9]


def test_invalid_default_and_precision_are_ignored():
    schema = build_record_schema(a=annotate_type("bytes", "decimal", precision=2, scale=3))
    schema["fields"][0]["default"] = None
    assert (
        encode_json(compile_avro_reader(json.dumps(schema), [])(b"\x02\x05", 0)) == b'{"a":0.005}'
    )


NULL_ARRAY = {"type": "array", "items": "null"}
CORRUPT_PAYLOADS = {
    "huge string": ("string", encode_long(2**40) + b"x"),
    "negative length": ("string", encode_long(-1)),
    "not UTF-8": ("string", b"\x04\xff\xfe"),
    "long varint": ("long", b"\xff" * 100_000),
    "truncated": ("double", b"\x00" * 7),
    "trailing bytes": ("int", b"\x02\x02"),
    "union index": (["null", "int"], b"\x04"),
    "enum index": (CHANNEL, b"\x01"),
    "boolean": ("boolean", b"\x02"),
    "huge array": (NULL_ARRAY, encode_long(2**60) + b"\x00"),
    "quadratic array": (
        {"type": "array", "items": NULL_ARRAY},
        encode_long(10_000) + (encode_long(10_000) + b"\x00") * 10_000 + b"\x00",
    ),
    "deep recursion": (LINKED_LIST, b"\x02" * 100_000 + b"\x00"),
    "huge decimal": (
        annotate_type("bytes", "decimal", precision=9),
        encode_long(100_000) + b"\x01" * 100_000,
    ),
}


@pytest.mark.parametrize("case", CORRUPT_PAYLOADS)
def test_corrupt_payload_is_an_error_and_allocates_little(serializer, decoder, case):
    field_type, payload = CORRUPT_PAYLOADS[case]
    schema = Schema(json.dumps(build_record_schema(value=field_type)))
    prefix = serializer.client.register_schema(uuid.uuid4().hex, schema).to_bytes(5)
    decoder.decode_values(build_record_batch([prefix]))
    tracemalloc.start()
    values, errors = decoder.decode_values(build_record_batch([prefix + payload, b"{}"]))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {row: error.cause for row, error in errors.items()} == {0: "undecodable"}
    assert "does not match schema" in str(errors[0])
    assert values == [prefix + payload, b"{}"]
    assert peak_bytes < 2**21
