"""Converts a batch of Avro, Protobuf and JSON Schema records to JSON, with a cache of schemas."""

import struct
import time
import uuid
from collections.abc import Callable

import msgspec
from cachetools import LRUCache, TTLCache
from google.protobuf.message import DecodeError

from skewline.events.parsing import InvalidEventError
from skewline.events.wire_format import (
    UNDECODABLE,
    UNKNOWN_SCHEMA,
    JsonValues,
    WireDecoder,
    match_prefix,
    prepend_header_id,
)
from skewline.messages.records import ConsumerBatch
from skewline.schema_registry.avro_reader import compile_avro_reader
from skewline.schema_registry.client import RegistryClient, ResolvedSchema
from skewline.schema_registry.errors import (
    PayloadError,
    RegistryUnavailableError,
    SchemaNotFoundError,
)
from skewline.schema_registry.protobuf_schema import ProtobufReader
from skewline.schema_registry.values import encode_json

type _Converter = Callable[[bytes, int], bytes]
"""Takes a record value and the offset of its payload, and returns JSON."""

MAX_CACHED_SCHEMAS = 1000
FAILURE_TTL_SECONDS = 5.0
"""It is short, because a replica of the registry can learn of a new schema late."""
_MAX_CACHED_FAILURES = 10_000
_PAYLOAD_ERRORS = (
    *(PayloadError, DecodeError, struct.error, msgspec.EncodeError),
    *(LookupError, ValueError, ArithmeticError, AttributeError, TypeError, RecursionError),
)


class RegistryDecoder(WireDecoder):
    """Its methods raise RegistryUnavailableError if a schema cannot be fetched now."""

    def __init__(self, client: RegistryClient, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(stops_on_binary=False)
        self._client = client
        self._converters: LRUCache[bytes, _Converter] = LRUCache(MAX_CACHED_SCHEMAS)
        self._failures: TTLCache[bytes, InvalidEventError] = TTLCache(
            _MAX_CACHED_FAILURES, FAILURE_TTL_SECONDS, clock
        )

    def _convert_values(self, batch: ConsumerBatch) -> JsonValues:
        values, errors = list(batch.values), {}
        for row, headers in enumerate(batch.headers):
            if headers and (value := values[row]) is not None:
                values[row] = prepend_header_id(value, headers)
        # The caches are too slow to consult for each record.
        converters: dict[bytes, _Converter | InvalidEventError] = {}
        for row, value in enumerate(values):
            if not value or value[0] > 1 or not (match := match_prefix(value)):
                continue
            if (converter := converters.get(prefix := match[0])) is None:
                converter = converters[prefix] = self._load_converter(prefix)
            if isinstance(converter, InvalidEventError):
                errors[row] = converter
                continue
            try:
                values[row] = converter(value, len(prefix))
            except _PAYLOAD_ERRORS as error:
                errors[row] = _describe_payload_error(prefix, error)
        for row in errors:
            values[row] = batch.values[row]
        return JsonValues(values if converters else batch.values, errors)

    def _load_converter(self, prefix: bytes) -> _Converter | InvalidEventError:
        if cached_result := self._converters.get(prefix) or self._failures.get(prefix):
            return cached_result
        schema_id = _parse_schema_id(prefix)
        try:
            converter = _compile_converter(self._client.fetch_schema(schema_id))
        except SchemaNotFoundError:
            failure = InvalidEventError(
                UNKNOWN_SCHEMA,
                f"the registry does not have schema {schema_id} or one of its references; "
                "check that the producer uses the registry of --schema-registry-url",
            )
        except RegistryUnavailableError:
            raise
        except Exception as error:
            # The schema parsers document no exception types.
            failure = InvalidEventError(
                UNDECODABLE, f"schema {schema_id} is invalid ({type(error).__name__}: {error})"
            )
        else:
            self._converters[prefix] = converter
            return converter
        self._failures[prefix] = failure
        return failure


def _parse_schema_id(prefix: bytes) -> int | uuid.UUID:
    return uuid.UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix)


def _compile_converter(schema: ResolvedSchema) -> _Converter:
    match schema.schema_type:
        case "JSON":
            return lambda value, offset: value[offset:]
        case "AVRO":
            read_payload = compile_avro_reader(schema.text, schema.references.values())
        case "PROTOBUF":
            read_payload = ProtobufReader(schema.text, schema.references).read_payload
        case _:
            raise ValueError(f"the schema type {schema.schema_type} is not supported")
    return lambda value, offset: encode_json(read_payload(value, offset))


def _describe_payload_error(prefix: bytes, error: Exception) -> InvalidEventError:
    # The messages of other exceptions can quote the payload.
    reason = error if isinstance(error, PayloadError) else type(error).__name__
    return InvalidEventError(
        UNDECODABLE, f"the payload does not match schema {_parse_schema_id(prefix)} ({reason})"
    )
