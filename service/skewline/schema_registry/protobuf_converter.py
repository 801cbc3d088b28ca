"""Compiles a function for each Protobuf message type, since `MessageToDict` is too slow."""

import keyword
from collections.abc import Callable
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from skewline.schema_registry.codegen import GeneratedModule, convert_to_dict
from skewline.schema_registry.protobuf_types import CONVERTERS_BY_TYPE_NAME
from skewline.schema_registry.values import shorten_float

type MessageParser = Callable[[bytes], Any]


class ProtobufCompiler:
    def __init__(self, pool: DescriptorPool) -> None:
        self._pool, self._module = pool, GeneratedModule()
        self._function_names: dict[str, str] = {}
        self._parsers: dict[str, MessageParser] = {}
        self._special_converters = CONVERTERS_BY_TYPE_NAME | {
            "google.protobuf.Any": self._convert_any
        }

    def compile_parser(self, type_name: str) -> MessageParser:
        """Raise KeyError if the pool does not have `type_name`."""
        if type_name not in self._parsers:
            descriptor = self._pool.FindMessageTypeByName(type_name)
            parse = GetMessageClass(descriptor).FromString
            convert = self._module.get_function(self._compile_message(descriptor))
            self._parsers[type_name] = lambda payload: convert(parse(payload))
        return self._parsers[type_name]

    def _convert_any(self, message: Any) -> dict[str, Any]:
        try:
            parse_message = self.compile_parser(message.type_url.rpartition("/")[2])
        except KeyError:
            # Masking could not find the private values in the base64 of `message.value`.
            return {"@type": message.type_url}
        value = parse_message(message.value)
        fields = convert_to_dict(value) if isinstance(value, msgspec.Struct) else {"value": value}
        return {"@type": message.type_url} | fields

    def _compile_message(self, descriptor: Any) -> str:
        """Return the name of the function that converts a message of type `descriptor`."""
        type_name = descriptor.full_name
        if name := self._function_names.get(type_name):
            return name
        if convert := self._special_converters.get(type_name):
            return self._function_names.setdefault(type_name, self._module.add_constant(convert))
        name = self._function_names[type_name] = self._module.create_name("convert")
        has_field = self._module.add_constant(GetMessageClass(descriptor).HasField)
        expressions, unset = {}, self._module.add_constant(msgspec.UNSET)
        for field in descriptor.fields:
            expression = self._format_field(field)
            if field.has_presence and (field.containing_oneof or not field.has_default_value):
                expression += f" if {has_field}(message, {field.name!r}) else {unset}"
            expressions[field.name] = expression
        body = [f"return {self._module.format_object(expressions)}"]
        self._module.add_function(name, "message", body)
        return name

    def _format_field(self, field: Any) -> str:
        """Return the expression that converts `field` of the variable `message`."""
        is_attribute = field.name.isidentifier() and not keyword.iskeyword(field.name)
        source = f"message.{field.name}" if is_attribute else f"getattr(message, {field.name!r})"
        if field.message_type and field.message_type.GetOptions().map_entry:
            key_field, value_field = (field.message_type.fields_by_number[n] for n in (1, 2))
            key = "str(key).lower()" if key_field.type == FieldDescriptor.TYPE_BOOL else "key"
            # The library's order of entries differs between processes.
            item = self._format_value(value_field, "item")
            return f"{{{key}: {item} for key, item in sorted({source}.items())}}"
        if field.is_repeated:
            return f"[{self._format_value(field, 'item')} for item in {source}]"
        return self._format_value(field, source)

    def _format_value(self, field: Any, source: str) -> str:
        if field.message_type:
            return f"{self._compile_message(field.message_type)}({source})"
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return "None"
            # The first of several aliases is the name.
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return f"{self._module.add_constant(names)}.get(number := {source}, number)"
        if field.type == FieldDescriptor.TYPE_FLOAT:
            return f"{self._module.add_constant(shorten_float)}({source})"
        return source
