"""The settings of the commands that read a user's file."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator
from pydantic_settings import NoDecode

from skewline.settings.base import Settings
from skewline.settings.values import LowerCase


def validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise ValueError("unknown encoding; expected a name such as windows-1252") from None
    return name


def _parse_label_values(value: Any) -> Any:
    """An environment variable separates values with `;`, since a value may contain commas."""
    if isinstance(value, str):
        value = value.split(";")
    texts = [str(item).strip() for item in (value if isinstance(value, list | tuple) else [value])]
    if not all(texts):
        raise ValueError("a value is empty; give the text of the label cells that mean fraud")
    return texts


class FileSettings(Settings):
    encoding: Annotated[str, AfterValidator(validate_encoding)] | None = None
    """The encoding of a text file, such as windows-1252 or utf-16. Default: UTF-8."""
    sheet: str | None = None
    """The sheet of a workbook. Default: the one that has the named columns."""


class LabelValueSettings(Settings):
    fraud_value: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_label_values)] = ()
    """A value of the label column that means fraud. Every other value then means genuine."""
    empty_label: Annotated[Literal["genuine", "unknown"] | None, LowerCase] = None
    """What an empty label cell means. Default: genuine with --fraud-value, otherwise unknown."""
