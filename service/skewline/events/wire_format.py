"""Confluent's wire format: a schema id in a prefix or a header, and then the payload."""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from skewline.errors import SkewlineError
from skewline.events.parsing import InvalidEventError
from skewline.messages.records import ConsumerBatch, Headers

UNKNOWN_SCHEMA, UNDECODABLE = BINARY_CAUSES = ("unknown_schema", "undecodable")
BINARY_WINDOW_SIZE = 100
MIN_BINARY_COUNT = 10
"""This many binary records in `BINARY_WINDOW_SIZE` records are a producer's output, not noise."""

_SCHEMA_ID_HEADER = "__value_schema_id"
# Magic byte 0 and a non-negative 32-bit id, or magic byte 1 and a GUID.
match_prefix = re.compile(rb"\x00[\x00-\x7f].{3}|\x01.{16}", re.DOTALL).match
# Registries count ids from 1, and the serializers write a GUID only to the header.
_match_typical_prefix = re.compile(rb"\x00\x00(?!\x00{3})").match
_match_json_start = re.compile(rb'\s*(?:\{\s*["}]|\[\s*\{|"\{)').match


class JsonValues(NamedTuple):
    values: Sequence[bytes | None]
    """One for each record. It is the batch's own sequence if no value has changed."""
    errors: dict[int, InvalidEventError]
    """By row, the records to dead-letter."""


def prepend_header_id(value: bytes, headers: Headers) -> bytes:
    """Return `value` in the prefixed form if `headers` has its schema id, and otherwise as is."""
    for name, header_value in reversed(headers):
        if name == _SCHEMA_ID_HEADER and header_value and match_prefix(header_value):
            return header_value + value
    return value


def is_binary_record(value: bytes, headers: Headers) -> bool:
    """Return True if `value` looks like Avro or Protobuf, judged without a registry."""
    prefixed_value = prepend_header_id(value, headers)
    prefix = match_prefix(prefixed_value)
    if not prefix or _match_json_start(prefixed_value, prefix.end()):
        return False
    return len(prefixed_value) > len(value) or bool(_match_typical_prefix(value))


def describe_missing_registry(topic: str) -> str:
    return (
        f"the topic {topic} has Avro or Protobuf records, which need their schemas; set "
        "--schema-registry-url. Their offsets are not committed. If they are not events, "
        "`--schema-registry-url none` dead-letters them"
    )


def find_dense_row(binary_rows: Sequence[int]) -> int | None:
    """Return the first row that starts a window with `MIN_BINARY_COUNT` of `binary_rows`."""
    for first_row, last_row in zip(binary_rows, binary_rows[MIN_BINARY_COUNT - 1 :], strict=False):
        if last_row - first_row < BINARY_WINDOW_SIZE:
            return first_row
    return None


class WireDecoder:
    """Reads JSON with or without a schema id. A subclass reads the binary formats."""

    def __init__(self, *, stops_on_binary: bool = True) -> None:
        self._stops_on_binary = stops_on_binary
        self._last_result: tuple[ConsumerBatch, JsonValues] | None = None

    def decode_values(self, batch: ConsumerBatch) -> JsonValues:
        """Raise SkewlineError if `batch` has many records that need a schema registry."""
        json_values = self.preview_values(batch)
        if self._stops_on_binary and find_dense_row(list(json_values.errors)) is not None:
            raise SkewlineError(describe_missing_registry(batch.topic))
        return json_values

    def preview_values(self, batch: ConsumerBatch) -> JsonValues:
        """Decode `batch` before its step. `decode_values` reuses the result."""
        if self._last_result is None or self._last_result[0] is not batch:
            self._last_result = batch, self._convert_values(batch)
        return self._last_result[1]

    def _convert_values(self, batch: ConsumerBatch) -> JsonValues:
        if _is_plain_json(batch):
            return JsonValues(batch.values, {})
        values, errors = list(batch.values), {}
        for row, value in enumerate(values):
            if value is None or value.startswith(b'{"'):
                continue
            if (prefix := match_prefix(value)) and _match_json_start(value, prefix.end()):
                values[row] = value[prefix.end() :]
            elif is_binary_record(value, batch.headers[row] if batch.headers else ()):
                errors[row] = InvalidEventError(
                    UNKNOWN_SCHEMA, "the value is Avro or Protobuf; set --schema-registry-url"
                )
        return JsonValues(values, errors)


def _is_plain_json(batch: ConsumerBatch) -> bool:
    if set(map(itemgetter(0), filter(None, batch.values))) - {ord("{")}:
        return False
    # A payload whose id is in a header can be empty or start with a brace. That matters only in a
    # batch of very few records, and headers are too slow to read for each record.
    return not (batch.headers and prepend_header_id(b"", batch.headers[-1]))
