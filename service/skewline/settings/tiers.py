"""The settings that turn scores into decisions."""

import re
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator
from pydantic_settings import NoDecode

from skewline.settings.base import Settings
from skewline.settings.values import NameList, Percentage, parse_name_list, parse_percentage

ALERT_TIER_NAME = "alert"
MAX_TIER_COUNT = 8
_NAME_PATTERN = re.compile(r"\w[\w-]{0,31}")


@dataclass(frozen=True)
class Tier:
    name: str
    share: float
    """The fraction of events in this tier and all more severe tiers."""

    @classmethod
    def parse(cls, value: object) -> Tier:
        """
        >>> Tier.parse("review=0.5%")
        Tier(name='review', share=0.005)
        """
        if isinstance(value, Tier):
            return value
        name, separator, share = str(value).partition("=")
        if not separator or not _NAME_PATTERN.fullmatch(name.strip()):
            raise ValueError(
                "expected NAME=SHARE, such as review=0.5%, with a name of up to 32 letters, "
                "digits, underscores and hyphens"
            )
        return cls(name.strip(), parse_percentage(share))

    def __str__(self) -> str:
        return f"{self.name}={self.share * 100:g}%"


def _parse_tier_list(value: object) -> object:
    """A config file may map names to shares, and a variable may separate tiers with `;`."""
    if isinstance(value, dict):
        # Tools such as Helm reorder the keys of a mapping.
        tiers = (Tier.parse(f"{name}={share}") for name, share in value.items())
        return sorted(tiers, key=attrgetter("share"))
    return parse_name_list(value.replace(";", ",") if isinstance(value, str) else value)


_TierValue = Annotated[
    Tier, PlainValidator(Tier.parse, json_schema_input_type=str), PlainSerializer(str)
]


class TierSettings(Settings):
    tier: Annotated[
        tuple[_TierValue, ...],
        NoDecode,
        Field(max_length=MAX_TIER_COUNT),
        BeforeValidator(_parse_tier_list),
    ] = ()
    """A decision for the top share of scores, such as block=0.05%. Repeat it, most severe first."""
    alert_rate: Percentage | None = None
    """Flag this percentage of events, as a tier named alert. Default: learn it from the labels."""
    queue_tier: NameList = ()
    """Send every event of this tier to the review queue. These queries do not use the budget."""

    @property
    def tiers(self) -> tuple[Tier, ...]:
        """Most severe first. Empty if the model's threshold flags the events."""
        return (Tier(ALERT_TIER_NAME, self.alert_rate),) if self.alert_rate else self.tier

    @model_validator(mode="after")
    def _validate_tiers(self) -> Self:
        if self.tier and self.alert_rate:
            raise ValueError("--alert-rate is the same as one --tier; set only one of the two")
        names = [tier.name for tier in self.tiers]
        if len(set(names)) < len(names):
            raise ValueError(f"--tier names must differ, got {', '.join(names)}")
        for previous_tier, tier in pairwise(self.tiers):
            if tier.share <= previous_tier.share:
                raise ValueError(
                    f"--tier {tier} must have a larger share than {previous_tier}, which it "
                    "includes; list the most severe tier first"
                )
        for name in self.queue_tier:
            if name not in names:
                remedy = f"choose from {', '.join(names)}" if names else f"add --tier {name}=0.5%"
                raise ValueError(f"--queue-tier {name} is not a tier; {remedy}")
        return self
