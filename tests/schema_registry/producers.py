"""Serializes records with Confluent's serializers."""

import json
import uuid
from dataclasses import replace

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from skewline.messages.records import ConsumerBatch

JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment"}
SERDE_CONFIG = {"subject.name.strategy": topic_subject_name_strategy}


class RecordSerializer:
    """Each method returns (value, headers) pairs, and uses a new subject."""

    def __init__(self, url, **client_config):
        self.client = SchemaRegistryClient({"url": url} | client_config)

    def register_avro(self, name, schema, references=()):
        subject, schema = uuid.uuid4().hex, Schema(json.dumps(schema), "AVRO", list(references))
        self.client.register_schema(subject, schema)
        return SchemaReference(name, subject, 1)

    def serialize_avro(self, schema, events, references=(), **config):
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return _serialize(AvroSerializer(self.client, schema, conf=SERDE_CONFIG | config), events)

    def serialize_json(self, events, **config):
        schema = json.dumps(JSON_SCHEMA)
        return _serialize(JSONSerializer(schema, self.client, conf=SERDE_CONFIG | config), events)

    def serialize_protobuf(self, messages, **config):
        serializer = ProtobufSerializer(type(messages[0]), self.client, SERDE_CONFIG | config)
        return _serialize(serializer, messages)


def _serialize(serializer, events):
    topic = uuid.uuid4().hex
    contexts = [SerializationContext(topic, MessageField.VALUE, []) for _ in events]
    return [
        (serializer(event, context), context.headers)
        for event, context in zip(events, contexts, strict=True)
    ]


def build_record_schema(name="Payment", /, **field_types):
    fields = [{"name": field_name, "type": type_} for field_name, type_ in field_types.items()]
    return {"type": "record", "name": name, "fields": fields}


def load_message_classes(*file_texts, imported_modules=()):
    """`file_texts` are FileDescriptorProtos in text format. Return a lookup by type name."""
    pool = DescriptorPool()
    for module in imported_modules:
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in file_texts:
        pool.AddSerializedFile(text_format.Parse(text, FileDescriptorProto()).SerializeToString())
    return lambda type_name: GetMessageClass(pool.FindMessageTypeByName(type_name))


def format_message(name, *field_specs, extra=""):
    """A field spec is `[repeated] TYPE NAME [DESCRIPTOR TEXT]`. A type name starts with a dot."""
    fields = []
    for number, spec in enumerate(field_specs, 1):
        label = "LABEL_REPEATED" if spec.startswith("repeated ") else "LABEL_OPTIONAL"
        type_name, field_name, *options = spec.removeprefix("repeated ").split(" ", 2)
        type_ = (
            f"type_name: '{type_name}'" if "." in type_name else f"type: TYPE_{type_name.upper()}"
        )
        attributes = f"name: '{field_name}' number: {number} label: {label} {type_}"
        fields.append(f"field {{ {attributes} {' '.join(options)} }}")
    return f"{{ name: '{name}' {' '.join(fields)} {extra} }}"


def build_record_batch(records, first_offset=0):
    """A record is a value, or a (value, headers) pair."""
    pairs = [record if isinstance(record, tuple) else (record, ()) for record in records]
    count = len(pairs)
    batch = ConsumerBatch("events", [0] * count, range(first_offset, first_offset + count))
    return replace(
        batch,
        keys=[None] * count,
        values=[value for value, _ in pairs],
        headers=[headers for _, headers in pairs],
    )


def decode_events(decoder, records):
    values, errors = decoder.decode_values(build_record_batch(records))
    assert errors == {}
    return [json.loads(value) for value in values]
