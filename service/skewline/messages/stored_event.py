"""An event as candidates, the uniform sample and cases hold it."""

from dataclasses import dataclass
from typing import Any, NotRequired, Self, TypedDict

import msgspec
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from skewline.messages.public import AggregateValues, EntityHashes, EventTime, Label

SECRET_KEY_BIT = 1
"""Set in an entity hash that was made with a secret key."""

_decode_aggregates = msgspec.json.Decoder(dict[str, float | None]).decode


class _EventWithAggregates(TypedDict):
    json: bytes
    aggregates: NotRequired[bytes]
    entity_hashes: NotRequired[EntityHashes]
    time: NotRequired[EventTime]


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """Everything that the event's feature row is computed from, so it is also that row's cache key.

    A record stores it as a string of JSON or, if it has more than `json`, as an object.
    """

    json: bytes
    """A valid JSON object, after redaction and masking."""
    aggregates: bytes = b""
    """A JSON object of the aggregates as scored. One that was not computed has no key."""
    entity_hashes: tuple[tuple[str, str], ...] = ()
    """The field name and the hexadecimal hash of each entity."""
    time: float | None = None

    @classmethod
    def from_values(
        cls,
        json: bytes,
        aggregates: AggregateValues | None,
        entity_hashes: EntityHashes | None = None,
        time: float | None = None,
    ) -> Self:
        encoded_aggregates = msgspec.json.encode(aggregates) if aggregates else b""
        return cls(json, encoded_aggregates, tuple((entity_hashes or {}).items()), time)

    @classmethod
    def from_label(cls, json: bytes, label: Label) -> Self:
        time = label.event_time.timestamp() if label.event_time else None
        return cls.from_values(json, label.aggregates, label.entity_hashes, time)

    @property
    def is_plain(self) -> bool:
        return not self.aggregates and not self.entity_hashes and self.time is None

    @property
    def byte_count(self) -> int:
        hash_bytes = sum(len(name) + len(text) + 8 for name, text in self.entity_hashes)
        return len(self.json) + len(self.aggregates) + hash_bytes

    def decode_aggregates(self) -> AggregateValues | None:
        return _decode_aggregates(self.aggregates) if self.aggregates else None

    @classmethod
    def _validate(cls, value: bytes | _EventWithAggregates) -> Self:
        if isinstance(value, bytes):
            return cls(value)
        entity_hashes = tuple(value.get("entity_hashes", {}).items())
        event = cls(value["json"], value.get("aggregates", b""), entity_hashes, value.get("time"))
        try:
            event.decode_aggregates()
        except msgspec.MsgspecError:
            raise ValueError("`aggregates` is not a JSON object of numbers") from None
        return event

    def _serialize(self) -> Any:
        if self.is_plain:
            return self.json
        members = {"json": self.json, "aggregates": self.aggregates}
        time_member = {} if self.time is None else {"time": self.time}
        return members | {"entity_hashes": dict(self.entity_hashes)} | time_member

    @classmethod
    def __get_pydantic_core_schema__(
        cls, _: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        stored_schema = handler.generate_schema(bytes | _EventWithAggregates)
        return core_schema.json_or_python_schema(
            json_schema=core_schema.no_info_after_validator_function(cls._validate, stored_schema),
            python_schema=core_schema.is_instance_schema(cls),
            serialization=core_schema.plain_serializer_function_ser_schema(
                cls._serialize, return_schema=stored_schema
            ),
        )
