"""Compiles an Avro schema to a function that reads its payloads.

fastavro's reader takes as long as the rest of the service, and it follows a corrupt array length
or nesting depth without a limit.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from fastavro import parse_schema

from skewline.schema_registry.avro_types import LOGICAL_TYPE_KEY, find_value_converter
from skewline.schema_registry.codegen import GeneratedModule, indent_lines
from skewline.schema_registry.errors import PayloadError
from skewline.schema_registry.values import read_varint, shorten_float

MAX_EMPTY_ITEMS = 16
"""An array may have this many more items than bytes. Items such as null have no bytes."""


def compile_avro_reader(text: str, reference_texts: Iterable[str]) -> Callable[[bytes, int], Any]:
    """The reader takes a record value and the offset of its payload."""
    named_schemas: dict[str, Any] = {}
    for reference_text in reference_texts:
        _parse_schema(reference_text, named_schemas)
    return _AvroCompiler(named_schemas).compile_reader(_parse_schema(text, named_schemas))


def _parse_schema(text: str, named_schemas: dict[str, Any]) -> Any:
    return parse_schema(json.loads(text, object_hook=_hide_strict_attributes), named_schemas)


def _hide_strict_attributes(node: dict[str, Any]) -> dict[str, Any]:
    """fastavro rejects defaults and decimals that Java accepts, as with scale > precision."""
    node.pop("default", None)
    if "logicalType" in node:
        node[LOGICAL_TYPE_KEY] = node.pop("logicalType")
    return node


def _read_size(data: bytes, offset: int) -> tuple[int, int]:
    size, offset = read_varint(data, offset)
    if size < 0:
        raise PayloadError("a length or an index is negative")
    return size, offset


def _read_block_size(data: bytes, offset: int, start_offset: int, count: int) -> tuple[int, int]:
    """Return the item count of the next block of a collection that has `count` items so far."""
    size, offset = read_varint(data, offset)
    if size < 0:
        size, offset = -size, read_varint(data, offset)[1]
    if max(size - (len(data) - offset), count - (offset - start_offset)) > MAX_EMPTY_ITEMS:
        raise PayloadError("an array or a map has more items than bytes")
    return size, offset


class _AvroCompiler:
    """The generated statements read from `data` at `offset`, and advance `offset`."""

    def __init__(self, named_schemas: dict[str, Any]) -> None:
        self._named_schemas, self._module = named_schemas, GeneratedModule()
        self._record_functions: dict[str, str] = {}
        self._error_class = self._module.add_constant(PayloadError)

    def compile_reader(self, schema: Any) -> Callable[[bytes, int], Any]:
        body = [
            *self._emit_read(schema, "value"),
            "if offset != len(data):",
            f"    raise {self._error_class}('it is truncated or has trailing bytes')",
            "return value",
        ]
        self._module.add_function("read_payload", "data, offset", body)
        return self._module.get_function("read_payload")

    def _emit_read(self, schema: Any, target: str) -> Iterator[str]:
        """Yield the statements that assign a value of `schema` to the variable `target`."""
        if isinstance(schema, list):
            yield from self._emit_union(schema, target)
            return
        if isinstance(schema, str):
            schema = self._named_schemas.get(schema, {"type": schema})
        yield from self._emit_underlying_type(schema, target)
        if convert_value := find_value_converter(schema):
            yield f"{target} = {self._module.add_constant(convert_value)}({target})"

    def _emit_underlying_type(self, schema: dict[str, Any], target: str) -> Iterator[str]:
        add_constant = self._module.add_constant
        match schema["type"]:
            case "null":
                yield f"{target} = None"
            case "boolean":
                yield f"{target} = (False, True)[data[offset]]; offset += 1"
            case "int" | "long":
                yield f"{target}, offset = {add_constant(read_varint)}(data, offset)"
            case "double":
                yield self._emit_unpack("d", [target])
            case "float":
                yield self._emit_unpack("f", [target])
                yield f"{target} = {add_constant(shorten_float)}({target})"
            case "bytes" | "string" as type_name:
                yield from self._emit_size()
                suffix = ".decode()" if type_name == "string" else ""
                yield f"{target} = data[offset : (offset := offset + size)]{suffix}"
            case "fixed":
                yield f"{target} = data[offset : (offset := offset + {abs(int(schema['size']))})]"
            case "enum":
                yield from self._emit_size()
                yield f"{target} = {add_constant(tuple(schema['symbols']))}[size]"
            case "array" | "map":
                yield f"{target}, offset = {self._compile_collection(schema)}(data, offset)"
            case "record" | "error":
                yield f"{target}, offset = {self._compile_record(schema)}(data, offset)"
            case type_name:
                raise ValueError(f"unknown type {type_name!r}")

    def _emit_size(self) -> Iterator[str]:
        """Assign a non-negative integer to `size`. Those below 64 take one byte and no call."""
        yield "if (size := data[offset]) & 0x81:"
        yield f"    size, offset = {self._module.add_constant(_read_size)}(data, offset)"
        yield "else:"
        yield "    size >>= 1; offset += 1"

    def _emit_unpack(self, type_code: str, targets: list[str]) -> str:
        layout = struct.Struct(f"<{len(targets)}{type_code}")
        unpack = self._module.add_constant(layout.unpack_from)
        return f"[{', '.join(targets)}] = {unpack}(data, offset); offset += {layout.size}"

    def _emit_union(self, branches: list[Any], target: str) -> Iterator[str]:
        yield from self._emit_size()
        yield "match size:"
        for index, branch in enumerate(branches):
            yield f"    case {index}:"
            yield from indent_lines(indent_lines(self._emit_read(branch, target)))
        yield "    case _:"
        yield f"        raise {self._error_class}('a union index is out of range')"

    def _compile_collection(self, schema: dict[str, Any]) -> str:
        if schema["type"] == "array":
            empty_value = "[]"
            item_body = [*self._emit_read(schema["items"], "item"), "items.append(item)"]
        else:
            empty_value = "{}"
            item_body = [*self._emit_read("string", "key")]
            item_body += [*self._emit_read(schema["values"], "item"), "items[key] = item"]
        read_block_size = self._module.add_constant(_read_block_size)
        body = [
            f"items, start_offset = {empty_value}, offset",
            "while True:",
            f"    count, offset = {read_block_size}(data, offset, start_offset, len(items))",
            "    if not count:",
            "        return items, offset",
            "    for _ in range(count):",
            *indent_lines(indent_lines(item_body)),
        ]
        self._module.add_function(name := self._module.create_name("read"), "data, offset", body)
        return name

    def _compile_record(self, schema: dict[str, Any]) -> str:
        if name := self._record_functions.get(schema["name"]):
            return name
        name = self._record_functions[schema["name"]] = self._module.create_name("read")
        targets = {field["name"]: self._module.create_name("field") for field in schema["fields"]}
        body: list[str] = []
        for is_double, fields in groupby(schema["fields"], lambda field: field["type"] == "double"):
            if is_double:
                body.append(self._emit_unpack("d", [targets[field["name"]] for field in fields]))
            else:
                for field in fields:
                    body += self._emit_read(field["type"], targets[field["name"]])
        body.append(f"return {self._module.format_object(targets)}, offset")
        self._module.add_function(name, "data, offset", body)
        return name
