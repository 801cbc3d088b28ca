"""Builds the Python functions that read one schema's payloads."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec


def indent_lines(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def convert_to_dict(instance: msgspec.Struct) -> dict[str, Any]:
    """Return the fields of an object that `GeneratedModule.format_object` built."""
    items = zip(instance.__struct_encode_fields__, msgspec.structs.astuple(instance), strict=True)
    return {key: value for key, value in items if value is not msgspec.UNSET}


class GeneratedModule:
    """Text from a schema must enter the source only through `repr` or `add_constant`."""

    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {}
        self._name_count = 0

    def create_name(self, prefix: str) -> str:
        self._name_count += 1
        return f"{prefix}_{self._name_count}"

    def add_constant(self, value: object) -> str:
        """Return the global name under which the generated functions see `value`."""
        self._namespace[name := self.create_name("constant")] = value
        return name

    def format_object(self, expressions_by_key: Mapping[str, str]) -> str:
        """Return the expression of a JSON object. A Struct is cheaper than a dict."""
        keys = {f"field_{index}": key for index, key in enumerate(expressions_by_key)}
        struct_class = msgspec.defstruct("Object", list(keys), rename=keys, gc=False)
        return f"{self.add_constant(struct_class)}({', '.join(expressions_by_key.values())})"

    def add_function(self, name: str, parameters: str, body: Iterable[str]) -> None:
        exec("\n".join([f"def {name}({parameters}):", *indent_lines(body)]), self._namespace)

    def get_function(self, name: str) -> Any:
        return self._namespace[name]
