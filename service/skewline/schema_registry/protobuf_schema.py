"""Loads a Protobuf schema with its imports, and selects each payload's message type."""

import base64
import importlib
import re
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

from skewline.schema_registry.errors import PayloadError, RegistryUnavailableError
from skewline.schema_registry.protobuf_converter import MessageParser, ProtobufCompiler
from skewline.schema_registry.values import read_varint

_BUNDLED_FILE_PATTERN = re.compile(r"(google/(?:protobuf|type)|confluent(?:/types?)?)/(\w+)\.proto")


def load_bundled_file(name: str) -> bytes | None:
    """Return the serialized descriptor of a file that serializers do not register."""
    if not (match := _BUNDLED_FILE_PATTERN.fullmatch(name)):
        return None
    package = match[1].replace("/", ".")
    parent = "confluent_kafka.schema_registry." if package.startswith("confluent") else ""
    try:
        return importlib.import_module(f"{parent}{package}.{match[2]}_pb2").DESCRIPTOR.serialized_pb
    except ModuleNotFoundError:
        return None


def _decode_descriptor(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise RegistryUnavailableError(
            "the schema registry returns Protobuf schemas as text; it must support the query "
            "parameter format=serialized"
        ) from None


class ProtobufReader:
    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        self._pool, self._references = DescriptorPool(), references
        self._added_names: set[str] = set()
        self._file = self._add_file("<schema>", _decode_descriptor(text))
        self._compiler = ProtobufCompiler(self._pool)
        self._parsers: dict[tuple[int, ...], MessageParser] = {}

    def read_payload(self, data: bytes, offset: int) -> Any:
        """`offset` is that of the message indexes, which precede the message."""
        indexes: tuple[int, ...]
        if data[offset] == 0:
            indexes, offset = (0,), offset + 1
        else:
            indexes, offset = _read_message_indexes(data, offset)
        if (parse_message := self._parsers.get(indexes)) is None:
            parse_message = self._parsers[indexes] = self._compile_parser(indexes)
        return parse_message(data[offset:])

    def _add_file(self, name: str, serialized_file: bytes) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(serialized_file)
        # The registry does not keep the name under which a file is imported.
        file.name = name
        self._added_names.add(name)
        for import_name in file.dependency:
            if import_name not in self._added_names:
                self._add_file(
                    import_name,
                    load_bundled_file(import_name)
                    or _decode_descriptor(self._references[import_name]),
                )
        self._pool.Add(file)
        return file

    def _compile_parser(self, indexes: tuple[int, ...]) -> MessageParser:
        messages, names = self._file.message_type, [self._file.package]
        for index in indexes:
            if not 0 <= index < len(messages):
                raise PayloadError("a message index is out of range")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return self._compiler.compile_parser(".".join(filter(None, names)))


def _read_message_indexes(data: bytes, offset: int) -> tuple[tuple[int, ...], int]:
    count, offset = read_varint(data, offset)
    if count <= 0:
        raise PayloadError("the count of message indexes is invalid")
    indexes = []
    for _ in range(count):
        index, offset = read_varint(data, offset)
        indexes.append(index)
    return tuple(indexes), offset
