"""The hand-tuned loop of `benchmarks.throughput`, on Confluent's deserializers.

python -m benchmarks.formats.peer FORMAT REGISTRY_URL BROKER_ADDRESS TOPIC NAME
"""

import sys
from operator import attrgetter

import numpy as np
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer

from benchmarks.throughput.peers import (
    ULB_FIELDS,
    create_mlp_scorer,
    get_ulb_fields,
    run_confluent_loop,
)
from tests.schema_registry.producers import (
    SERDE_CONFIG,
    build_record_schema,
    format_message,
    load_message_classes,
)

_FIELD_NAMES = ["Time", *ULB_FIELDS]
AVRO_SCHEMA = build_record_schema(**dict.fromkeys(_FIELD_NAMES, "double"))
_MESSAGE = format_message("Payment", *(f"double {name}" for name in _FIELD_NAMES))
Payment = load_message_classes(f"name: 'ulb' syntax: 'proto3' message_type {_MESSAGE}")("Payment")


def create_event_decoder(format_name: str, registry_url: str):
    """Neither deserializer gets a context, and Protobuf's gets no registry: that is fastest."""
    if format_name == "Avro":
        client = SchemaRegistryClient({"url": registry_url})
        deserialize, get_fields = AvroDeserializer(client, conf=SERDE_CONFIG), get_ulb_fields
    else:
        deserialize = ProtobufDeserializer(Payment, SERDE_CONFIG)
        get_fields = attrgetter(*ULB_FIELDS)
    return lambda values: np.array(list(map(get_fields, map(deserialize, values))), np.float32)


if __name__ == "__main__":
    decode_events = create_event_decoder(*sys.argv[1:3])
    run_confluent_loop(*sys.argv[3:], create_mlp_scorer(decode_events, len(ULB_FIELDS)))
