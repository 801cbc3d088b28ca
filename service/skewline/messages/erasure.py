"""An erasure by field value: its request in the labels topic, and its record in the state topic."""

import math
from collections.abc import Iterable
from operator import not_
from typing import Annotated

from pydantic import Field

from skewline.messages.stored import StoredRecord

_REQUEST_MARKER = b',"erasure_id":"'
_REQUEST_PREFIX = b'{"format":'
_HexId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class ErasureRequest(StoredRecord):
    """It follows the `forget` labels of the events that were found, and never holds the value."""

    format: int = 1
    erasure_id: _HexId
    """Random. The trainer applies each id once."""
    entity_hash: _HexId | None = None
    """The keyed hash of the value, if its field is an entity."""
    id_hashes: tuple[_HexId, ...] = Field(default=(), exclude_if=not_)
    """The archive's hashes of the ids of rows that hold the value. It does not have the ids."""
    replaces_models: bool = False
    """Replace every model, since one can outlive the sampled events that it was fitted on."""


class ErasureRecord(ErasureRequest):
    """An applied request. The key is `erasure/<id>`. It never expires, to outlive the archive."""

    format: int = 1
    erased_at: float
    """The trainer's time. Events that were scored later are new data."""
    label_sequence: int = -1
    """Models with a lower sequence number are deleted."""


class EntityErasures:
    """The latest erasure time of each entity hash, and of each id hash of the archive."""

    def __init__(self) -> None:
        self._erasure_times: dict[str, float] = {}

    def add(self, request: ErasureRequest, erased_at: float) -> None:
        for key in filter(None, (request.entity_hash, *request.id_hashes)):
            previous_time = self._erasure_times.get(key, -math.inf)
            self._erasure_times[key] = max(previous_time, erased_at)

    def is_erased(self, entity_hashes: Iterable[str], scored_at: float) -> bool:
        """Return whether one of the entities was erased at or after the wall time `scored_at`."""
        times = self._erasure_times
        return bool(times) and any(
            key in times and scored_at <= times[key] for key in entity_hashes
        )


def is_erasure_request(value: bytes | None) -> bool:
    """Every format of a request starts with `format` and `erasure_id`, and has no `id`."""
    if not value or not value.startswith(_REQUEST_PREFIX):
        return False
    return value[len(_REQUEST_PREFIX) :].lstrip(b"0123456789").startswith(_REQUEST_MARKER)
