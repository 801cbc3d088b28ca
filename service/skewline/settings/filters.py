"""The conditions that select a topic's payments and its chargebacks."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator
from pydantic_settings import NoDecode

from skewline.settings.base import Settings

MAX_CONDITION_COUNT = 32
_CONDITION_PATTERN = re.compile(r"([^=!<>]+?)\s*(!?)=(?!=)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    field_name: str
    values: tuple[str, ...]
    is_negated: bool = False

    @classmethod
    def parse(cls, value: object) -> Condition:
        """
        >>> Condition.parse("op != c, r")
        Condition(field_name='op', values=('c', 'r'), is_negated=True)
        """
        if not (match := _CONDITION_PATTERN.fullmatch(str(value).strip())):
            raise ValueError("expected FIELD=VALUE or FIELD!=VALUE, with commas between values")
        return cls(match[1], tuple(text.strip() for text in match[3].split(",")), bool(match[2]))

    def __str__(self) -> str:
        return f"{self.field_name}{'!' * self.is_negated}={','.join(self.values)}"


def _split_conditions(value: Any) -> Any:
    """An environment variable separates conditions with `;`, since values contain commas."""
    return list(filter(str.strip, value.split(";"))) if isinstance(value, str) else value


_ConditionValue = Annotated[
    Condition, PlainValidator(Condition.parse, json_schema_input_type=str), PlainSerializer(str)
]
ConditionList = Annotated[
    tuple[_ConditionValue, ...],
    Field(max_length=MAX_CONDITION_COUNT),
    NoDecode,
    BeforeValidator(_split_conditions),
]


class FilterSettings(Settings):
    where: ConditionList = ()
    """Score only events with FIELD=VALUE[,VALUE], or FIELD!=VALUE. All conditions must hold."""


class ChargebackSettings(FilterSettings):
    chargeback_where: ConditionList = ()
    """A condition that identifies chargebacks, as in --where. They become labels, not scores."""
    chargeback_id: str | None = None
    """The field of a chargeback event that holds the id of the disputed payment."""

    @model_validator(mode="after")
    def _validate_chargeback_settings(self) -> Self:
        if bool(self.chargeback_where) != bool(self.chargeback_id):
            raise ValueError(
                "--chargeback-where and --chargeback-id require each other: the first selects the "
                "chargebacks, and the second names the field with the disputed payment's id"
            )
        return self
