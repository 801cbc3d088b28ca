"""The base class of the service's internal records, which carry a format version."""

from contextlib import suppress
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, Field, ValidationError

from skewline.messages.public import Message, describe_validation_error

Count = Annotated[int, Field(ge=0, le=2**53)]
"""Bounded, so that a corrupt value cannot overflow a float or a 64-bit integer."""


class UnreadableRecordError(Exception):
    """A record is corrupt, or was not written by skewline."""


class NewerFormatError(UnreadableRecordError):
    """The record's `format` is newer than this release supports."""


class _FormatHeader(BaseModel):
    format: int


class StoredRecord(Message):
    format: int
    """The format version. Each record type declares its own as the default, and raises it alone."""
    EXTENDED_FORMAT: ClassVar[int] = 0
    """The format of a record that earlier releases would misread. Others keep the default."""

    @classmethod
    def get_current_format(cls) -> int:
        return max(cls.model_fields["format"].default, cls.EXTENDED_FORMAT)

    @property
    def needs_extended_format(self) -> bool:
        return False

    @property
    def required_format(self) -> int:
        return self.EXTENDED_FORMAT if self.needs_extended_format else 0

    def upgrade_format(self) -> Self:
        """Return the record with the `format` that it is stored in."""
        if self.format < self.required_format:
            return self.model_copy(update={"format": self.required_format})
        return self

    def encode(self) -> bytes:
        return Message.encode(self.upgrade_format())

    @classmethod
    def check_format(cls, version: int) -> None:
        if version > cls.get_current_format():
            raise NewerFormatError(
                f"format={version} exceeds {cls.get_current_format()}, the latest supported "
                f"format of {cls.__name__} records; upgrade skewline"
            )

    @classmethod
    def decode(cls, value: bytes) -> Self:
        try:
            with suppress(ValidationError):
                record = cls.model_validate_json(value)
                if "format" in record.model_fields_set:
                    cls.check_format(record.format)
                    return record
            # A record of a newer format can be invalid in any way, so that is reported first.
            cls.check_format(_FormatHeader.model_validate_json(value).format)
            return cls.model_validate_json(value)
        except ValidationError as error:
            raise UnreadableRecordError(
                f"not a valid {cls.__name__} record ({describe_validation_error(error)})"
            ) from None
