"""The inferred type and encoding of each event field. It is stored in the model record."""

from collections.abc import Iterator
from functools import cached_property
from operator import not_
from typing import Annotated, Literal, NamedTuple

from pydantic import Field as PydanticField
from pydantic import FiniteFloat

from skewline.messages.public import Message
from skewline.names import FieldNames, Path

NOT_LIVE_REASON = "not in recent events"
CONTAINER_REASON = "array or deep object"
MAX_LISTED_UNUSED_FIELDS = 200

MoneyFormat = Literal["decimal_point", "decimal_comma", "base64"]
"""`base64` is the unscaled integer of a Kafka Connect decimal that has no schema."""


class Derivation(NamedTuple):
    """How a field is computed from an e-mail address, an amount's text or a list."""

    function: Literal["currency", "domain", "length", "sum", "value"]
    source_path: Annotated[Path, PydanticField(min_length=1)]
    """The event's field that is read."""
    keys: Path = ()
    """The path from the source to the function's argument, through each list's first item."""
    item_keys: Path = ()
    """For `sum`, the path of the number in each item."""


class Field(Message):
    name: str
    path: Path = PydanticField(min_length=1)
    kind: Literal["number", "category", "unused"]
    exclusion_reason: str = PydanticField(default="", alias="note")
    """The reason for the exclusion, if `kind` is `unused`."""
    missing_rate: float = PydanticField(default=0.0, alias="missing")
    """The fraction of sampled events in which the field is missing."""
    added_late: bool = PydanticField(default=False, alias="late")
    """True if the field appeared after the first frauds: its absence indicates only event age."""
    centre: FiniteFloat = 0.0
    spread: FiniteFloat = PydanticField(default=1.0, gt=0)
    knee: FiniteFloat = PydanticField(default=1.0, gt=0)
    """Scaling is nearly linear within `knee` * `spread` of `centre`, and logarithmic beyond."""
    median_magnitude: FiniteFloat = PydanticField(default=0.0, alias="size")
    """The median magnitude of a numeric field's non-zero values."""
    category_frequencies: dict[str, float] = PydanticField(default={}, alias="values")
    """The one-hot encoded values of a categorical field, with their relative sample frequencies."""
    money_format: MoneyFormat | None = PydanticField(default=None, exclude_if=not_)
    """Set if the field's strings are amounts such as `$1,234.56` or `000000001250`."""
    sentinels: tuple[FiniteFloat, ...] = PydanticField(default=(), exclude_if=not_)
    """The numbers that mean "missing", such as -1."""
    currency_path: Path = PydanticField(default=(), exclude_if=not_)
    """The categorical feature that holds this amount's currency."""
    currency_factors: dict[str, Annotated[FiniteFloat, PydanticField(gt=0)]] = PydanticField(
        default={}, exclude_if=not_
    )
    """By upper-case currency, the multiplier to the reference scale. It is no exchange rate."""
    derivation: Derivation | None = PydanticField(default=None, exclude_if=not_)
    """If set, `path` ends in a key such as `email.domain()`, which only archived events have."""

    @property
    def source_path(self) -> Path:
        return self.derivation.source_path if self.derivation else self.path

    @property
    def is_sum(self) -> bool:
        return bool(self.derivation and self.derivation.function == "sum")

    @property
    def has_missing_indicator(self) -> bool:
        return self.missing_rate > 0 and not self.added_late

    @property
    def width(self) -> int:
        """The column count: 1 for a number, or 1 per category value plus 1 for all other values.

        A missing-value indicator adds 1.
        """
        return len(self.category_frequencies) + 1 + self.has_missing_indicator


class AggregateField(Field):
    """A number that is computed from the event's entities. Its path is its statistic and fields."""

    encoding: Literal["linear", "log", "log_ratio", "recency", "cycle"]
    """How the value is transformed before `centre` and `spread` apply."""
    scale: FiniteFloat = PydanticField(default=1.0, gt=0)
    """The age past which `recency` fades to 0, or the period of `cycle`."""

    @property
    def width(self) -> int:
        return 2 if self.encoding == "cycle" else 1 + self.has_missing_indicator


class Layout(Message):
    fields: tuple[Field, ...] = ()
    aggregates: tuple[AggregateField, ...] = PydanticField(default=(), exclude_if=not_)
    """Their columns follow those of `fields`."""
    sampled_count: int = PydanticField(default=0, alias="sampled")
    """The cumulative number of sampled events when the layout was inferred."""
    fraud_count: int = PydanticField(default=0, alias="frauds")
    """The number of fraud labels when the layout was inferred."""

    @cached_property
    def features(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.kind != "unused")

    @cached_property
    def inputs(self) -> tuple[Field, ...]:
        """The features and the aggregates, in the order of their columns."""
        return (*self.features, *self.aggregates)

    @cached_property
    def width(self) -> int:
        return sum(field.width for field in self.inputs)

    @cached_property
    def aggregate_columns(self) -> slice:
        return slice(sum(field.width for field in self.features), None)

    @property
    def is_truncated(self) -> bool:
        """True if the sample may have had unused fields that `fields` does not list."""
        return len(self.fields) - len(self.features) >= MAX_LISTED_UNUSED_FIELDS

    def uses_any_field(self, names: FieldNames) -> bool:
        return any(field.path in names for field in self.features)

    def iter_column_slices(self) -> Iterator[tuple[Field, slice]]:
        """Yield each input and its column slice. A missing-value indicator is the last column."""
        start_column = 0
        for field in self.inputs:
            yield field, slice(start_column, start_column + field.width)
            start_column += field.width

    def group_names_by_kind(self) -> dict[str, list[str]]:
        """Return the field names grouped by inferred kind. The result contains no event values."""
        groups: dict[str, list[str]] = {}
        source_paths = {field.source_path for field in self.features}
        for field in self.fields:
            if field.exclusion_reason == CONTAINER_REASON and field.path in source_paths:
                continue
            group_name = (
                f"left out ({field.exclusion_reason})" if field.kind == "unused" else field.kind
            )
            groups.setdefault(group_name, []).append(field.name)
        if entity_names := {name: None for field in self.aggregates for name in field.path[1:]}:
            groups[f"{len(self.aggregates)} aggregates of"] = list(entity_names)
        elif self.aggregates:
            groups["from the time"] = [field.path[0] for field in self.aggregates]
        return groups
