"""The file of an exported model: one JSON object, with a checksum of its content."""

import hashlib
from operator import not_
from typing import Any, Self

import msgspec
from pydantic import Field, field_validator

from skewline.messages.label_history import LabelHistory
from skewline.messages.models import ModelRecord
from skewline.messages.stored import StoredRecord, UnreadableRecordError

MAX_MODEL_FILE_BYTES = 128 * 2**20
"""It holds about two million changes of label aggregates."""
_FILE_TYPE = "skewline model"


class _Container(msgspec.Struct):
    type: str
    sha256: str
    content: msgspec.Raw


class ModelFile(StoredRecord):
    format: int = 1
    EXTENDED_FORMAT = 2
    model: ModelRecord
    tiers: tuple[str, ...] = ()
    """Each as NAME=SHARE. A deployment that imports the model uses its own."""
    where: tuple[str, ...] = ()
    """The conditions that selected the events."""
    label_history: LabelHistory | None = Field(default=None, exclude_if=not_)
    """A deployment that imports the model ignores it."""

    @property
    def needs_extended_format(self) -> bool:
        return self.label_history is not None

    @field_validator("model", mode="before")
    @classmethod
    def _check_model_format(cls, value: Any) -> Any:
        """A newer model could fail validation with an error that hides the cause."""
        if type(value) is dict and type(value.get("format")) is int:
            ModelRecord.check_format(value["format"])
        return value

    def encode_file(self) -> bytes:
        model_format = max(self.model.format, self.model.required_format)
        model = self.model.model_copy(update={"format": model_format})
        content = self.model_copy(update={"model": model}).encode()
        checksum = hashlib.sha256(content).hexdigest()
        return msgspec.json.encode(_Container(_FILE_TYPE, checksum, msgspec.Raw(content))) + b"\n"

    @classmethod
    def decode_file(cls, data: bytes) -> Self:
        if len(data) > MAX_MODEL_FILE_BYTES:
            raise UnreadableRecordError(f"it exceeds {MAX_MODEL_FILE_BYTES >> 20} MiB")
        try:
            container = msgspec.json.decode(data, type=_Container)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            container = None
        if container is None or container.type != _FILE_TYPE:
            is_damaged = _FILE_TYPE.encode() in data[:64]
            raise UnreadableRecordError(
                "it is truncated or corrupt; copy it again"
                if is_damaged
                else "it was not written by `skewline models export` or `replay --save-model`"
            )
        content = bytes(container.content)
        if hashlib.sha256(content).hexdigest() != container.sha256:
            raise UnreadableRecordError(
                "its content does not match its sha256, so it was edited or damaged; copy it again"
            )
        return cls.decode(content)
