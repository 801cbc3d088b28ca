"""Compiles the paths that are read from one JSON object to a msgspec Struct."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from skewline.events.parsing import Event
from skewline.events.raw_members import split_members
from skewline.features.values import convert_to_float
from skewline.names import Path


class ObjectSchema:
    """One JSON object of the events, as a msgspec Struct."""

    def __init__(self, path: Path, types: Mapping[Path, Any]) -> None:
        types_by_member: dict[Path, dict[Path, Any]] = {}
        for full_path, field_type in types.items():
            types_by_member.setdefault(full_path[: len(path) + 1], {})[full_path] = field_type
        self._members: dict[Path, Any] = {}
        for member_path, member_types in types_by_member.items():
            nested_types = {
                full_path: field_type
                for full_path, field_type in member_types.items()
                if full_path != member_path
            }
            self._members[member_path] = (
                ObjectSchema(member_path, nested_types)
                if nested_types
                else member_types[member_path]
            )
        self._attribute_names = {
            member_path: f"f{index}" for index, member_path in enumerate(self._members)
        }
        self.struct = msgspec.defstruct(
            "Event",
            [
                (self._attribute_names[member_path], *_get_field_declaration(field_type))
                for member_path, field_type in self._members.items()
            ],
            rename={
                attribute_name: member_path[-1]
                for member_path, attribute_name in self._attribute_names.items()
            },
            gc=False,
        )
        self.paths = list(types)
        self._keys = [member_path[-1] for member_path in self._members]
        self._children = {
            member_path[-1]: field_type
            for member_path, field_type in self._members.items()
            if isinstance(field_type, ObjectSchema)
        }
        self.max_width: int = max(
            [len(self._members), *(child.max_width for child in self._children.values())]
        )

    def iter_members(self, variable: str) -> Iterator[tuple[Path, str, Any]]:
        """Yield each member's path, access expression and type, parents before children."""
        for member_path, field_type in self._members.items():
            expression = f"{variable}.{self._attribute_names[member_path]}"
            yield member_path, expression, field_type
            if isinstance(field_type, ObjectSchema):
                yield from field_type.iter_members(get_variable_name(expression))

    @cached_property
    def _raw_member_decoder(self) -> msgspec.json.Decoder[Any]:
        raw_struct = msgspec.defstruct(
            "RawEvent",
            [(name, msgspec.Raw, msgspec.Raw(b"null")) for name in self._attribute_names.values()],
            rename={name: path[-1] for path, name in self._attribute_names.items()},
        )
        return msgspec.json.Decoder(raw_struct)

    def select_members(self, json_object: bytes, *, by_hash: bool = False) -> dict[str, Any]:
        """Return the members of `json_object` that this schema reads, with unparsed leaves.

        `by_hash` takes linear time, but rejects an unread key that is not UTF-8.
        """
        members: dict[str, Any]
        if by_hash:
            all_members = split_members(json_object)
            members = {key: all_members[key] for key in self._keys if key in all_members}
        else:
            raw_values = msgspec.structs.astuple(self._raw_member_decoder.decode(json_object))
            members = dict(zip(self._keys, raw_values, strict=True))
        for key, child in self._children.items():
            if (value := bytes(members.get(key, b""))).startswith(b"{"):
                members[key] = child.select_members(value, by_hash=by_hash)
        return members

    def coerce_event(self, event: Event, wrong_type_counts: Counter[Path]) -> Any:
        """The slow path, for an event with a null or a type that the Struct does not accept."""
        members = {}
        for member_path, field_type in self._members.items():
            value = event.get(member_path[-1])
            if value is None:
                continue
            if isinstance(field_type, ObjectSchema):
                coerced_value = (
                    field_type.coerce_event(value, wrong_type_counts)
                    if type(value) is dict
                    else None
                )
            elif field_type in (float, float | None):
                # As on the fast path, the magnitude limit is applied later, by `Decoder`.
                coerced_value = convert_to_float(value)
            elif field_type is Any:
                coerced_value = value
            else:
                coerced_value = None if type(value) in (list, dict) else value
            if coerced_value is not None:
                members[self._attribute_names[member_path]] = coerced_value
            elif value != "":
                wrong_type_counts.update(
                    field_type.paths if isinstance(field_type, ObjectSchema) else [member_path]
                )
        return self.struct(**members)


def _get_field_declaration(field_type: Any) -> tuple[Any, Any]:
    if isinstance(field_type, ObjectSchema):
        return field_type.struct | None, None
    return field_type, np.nan if field_type is float else None


def get_variable_name(expression: str) -> str:
    return expression.replace(".", "_")
