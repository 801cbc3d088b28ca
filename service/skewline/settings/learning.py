"""Feature, query and training settings, shared by `run` and `replay`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from skewline.names import FieldNames, list_ambiguous_heads, normalize_name
from skewline.settings.aggregates import KEY_REMEDY, AggregateSettings
from skewline.settings.filters import FilterSettings
from skewline.settings.tiers import TierSettings
from skewline.settings.values import (
    BudgetValue,
    Duration,
    LowerCase,
    NameList,
    declare_default,
)

Balance = Literal["bos", "rus", "ros", "smote", "weights", "none"]


class FieldSettings(AggregateSettings):
    id: str | None = None
    """The field that identifies an event. Default: topic, partition and offset."""
    ignore: NameList = ()
    """A field to exclude from the features. Write a nested field as a.b; * matches any text."""
    redact: NameList = ()
    """A field to exclude from the features and from every event that is written to a topic."""
    number: NameList = ()
    """A field to treat as numeric, overriding type inference."""
    category: NameList = ()
    """A field to treat as categorical, overriding type inference."""

    @model_validator(mode="after")
    def _validate_id_not_redacted(self) -> Self:
        if self._is_redacted(self.id):
            raise ValueError(
                f"--id {self.id} cannot be redacted, because it is published with every score; "
                "change --id or --redact"
            )
        return self

    @model_validator(mode="after")
    def _validate_aggregated_fields(self) -> Self:
        named_fields = [*(("time", name) for name in self.time_names), ("amount", self.amount)]
        for option, name in named_fields if self.entity else ():
            if self._is_redacted(name):
                raise ValueError(
                    f"--{option} {name} cannot be redacted, because the aggregates reveal it; "
                    f"change --{option} or --redact"
                )
        if self.id and normalize_name(self.id) in self.entity_names:
            raise ValueError(
                f"--id {self.id} cannot be an --entity, because an id names one event; "
                "use a field that recurs, such as the card"
            )
        for name in filter(self._is_redacted, self.entity) if self.stores_public_hashes else ():
            raise ValueError(
                f"--entity {name} is redacted, and its hashes could be reversed without a secret "
                f"key; {KEY_REMEDY}"
            )
        return self

    def list_field_names(self) -> list[str]:
        """Return the names of the fields that the settings put to use."""
        names = (self.id, *self.time_names, self.amount, *self.entity, *self.number, *self.category)
        return list(filter(None, names))

    @property
    def has_time_features(self) -> bool:
        """The hour of a redacted time would reveal it."""
        return super().has_time_features and not any(map(self._is_redacted, self.time_names))

    def _is_redacted(self, name: str | None) -> bool:
        # `data.id` beside `id` is more likely to be another field than to include an envelope.
        known_paths = zip(list_ambiguous_heads(self.redact))
        redacted_names = FieldNames(self.redact, at_any_depth=True, known_paths=known_paths)
        return name is not None and any(
            path in redacted_names for path in [(name,), ("payload", name)]
        )


class LearningSettings(TierSettings, FilterSettings, FieldSettings):
    budget: BudgetValue = declare_default("0.2%")
    """How many labels to ask for: a percentage of events (0.2%) or a rate (200/h)."""
    model: Annotated[Literal["elm", "svm", "isvm"], LowerCase] = "elm"
    """The classifier to train."""
    elm_form: Annotated[Literal["streaming", "paper"], LowerCase] = "streaming"
    """The elm model's hidden units: fitted to the data (streaming), or random sigmoids (paper)."""
    kernel: Annotated[Literal["rbf", "linear"], LowerCase] = "rbf"
    """The kernel of svm and isvm."""
    balance: Annotated[Balance, LowerCase] = "bos"
    """The method that rebalances the classes before a fit. isvm does its own rebalancing."""
    strategy: Annotated[Literal["mixed", "uncertainty", "random"], LowerCase] = "mixed"
    """Which events to ask about: a mix of kinds, the least certain ones, or random ones."""
    max_open: int = Field(default=200, ge=1, le=100_000)
    """The most unanswered queries. It limits budgeted and --queue-tier queries separately."""
    label_memory_mib: int = Field(default=768, ge=1)
    """The trainer's memory limit for labels, in MiB. Above it, new labels become dead letters."""
    query_ttl: Duration = declare_default("24h")
    """The time after which an unanswered query expires."""
    seed: int = Field(default=0, ge=0)
    """The random seed for model fits and, in a replay, for every other random choice."""

    @property
    def uses_archive(self) -> bool:
        return False
