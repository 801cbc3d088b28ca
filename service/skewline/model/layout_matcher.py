"""Compares the fields of one parsed event with a layout."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from skewline.events.parsing import Event, iter_leaves
from skewline.features.amounts import parse_field_number
from skewline.features.derivations import build_deriver, is_currency_path
from skewline.features.import_leakage import IMPORT_ONLY_REASON
from skewline.features.values import Scalar, convert_to_float, normalize_category
from skewline.messages.layout import NOT_LIVE_REASON, Field, Layout
from skewline.names import Path, normalize_path

_RARE_PRESENCE_RATE = 0.25
_MIN_CLOSED_CATEGORY_COVERAGE = 0.95
_TRANSIENT_EXCLUSION_PREFIXES = ("waits for labels", NOT_LIVE_REASON, IMPORT_ONLY_REASON)
"""A field that is excluded for one of these reasons counts as unknown."""
_MAX_CACHED_PATH_COUNT = 20_000


class FieldMatch(NamedTuple):
    """Fields that the layout excludes, such as ids, and constant fields are in neither member."""

    matched_count: int
    """The number of the layout's common features that the event has, with a usable value."""
    unexpected_rates: dict[Path, float]
    """For each unknown, rare or wrongly typed field, its presence rate in the layout's sample."""


class LayoutMatcher:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._fields_by_name = {
            normalize_path(field.path): field
            for field in layout.fields
            if not field.exclusion_reason.startswith(_TRANSIENT_EXCLUSION_PREFIXES)
        }
        self._fields_by_path: dict[Path, Field | None] = {}
        self._derivers_by_source: dict[Path, list[tuple[Path, Callable[[Any], Scalar]]]] = {}
        for field in layout.features:
            if field.derivation:
                derivers = self._derivers_by_source.setdefault(field.source_path, [])
                derivers.append((field.path, build_deriver(field)))
                source_field = Field(name=field.name, path=field.source_path, kind="unused")
                self._fields_by_name.setdefault(normalize_path(field.source_path), source_field)
        self.common_features = [
            field
            for field in layout.features
            if 1 - field.missing_rate > _RARE_PRESENCE_RATE and not _is_constant(field)
        ]

    def get_field(self, path: Path) -> Field | None:
        if path not in self._fields_by_path:
            if len(self._fields_by_path) >= _MAX_CACHED_PATH_COUNT:
                self._fields_by_path.clear()
            self._fields_by_path[path] = self._fields_by_name.get(normalize_path(path))
        return self._fields_by_path[path]

    def match_event(self, event: Event) -> FieldMatch:
        matched_count, unexpected_rates = 0, {}
        leaves = self._iter_values(event) if self._derivers_by_source else iter_leaves(event)
        for path, value in leaves:
            field = self._fields_by_path.get(path) or self.get_field(path)
            # A layout does not list the only currency of a CSV file.
            if value == "" or (field.kind == "unused" if field else is_currency_path(path)):
                continue
            if field is None or not _is_usable_value(field, value):
                unexpected_rates[path] = 0.0
            elif (presence_rate := 1 - field.missing_rate) <= _RARE_PRESENCE_RATE:
                unexpected_rates[path] = presence_rate
            elif field.kind == "number" or not _is_constant(field):
                matched_count += 1
        if self.layout.is_truncated and 2 * matched_count >= len(self.common_features):
            # The features are present, so the unlisted fields may have been in the sample too.
            unexpected_rates = {
                path: rate for path, rate in unexpected_rates.items() if self.get_field(path)
            }
        return FieldMatch(matched_count, unexpected_rates)

    def _iter_values(self, event: Event) -> Iterator[tuple[Path, Any]]:
        """Yield the leaves of `event` and the values of the features that are derived from them."""
        for path, value in iter_leaves(event):
            yield path, value
            field = self.get_field(path)
            for derived_path, derive in self._derivers_by_source.get(
                field.path if field else (), ()
            ):
                if (derived_value := derive(value)) is not None:
                    yield derived_path, derived_value


def _is_closed_category(field: Field) -> bool:
    coverage = sum(field.category_frequencies.values())
    return coverage >= _MIN_CLOSED_CATEGORY_COVERAGE * (1 - field.missing_rate)


def _is_constant(field: Field) -> bool:
    return len(field.category_frequencies) == 1 and _is_closed_category(field)


def _is_usable_value(field: Field, value: Any) -> bool:
    if field.kind == "number" and (field.money_format or field.derivation):
        return parse_field_number(field, value) is not None
    if field.kind == "number":
        return type(value) is float or convert_to_float(value) is not None
    return type(value) not in (list, dict) and (
        normalize_category(value) in field.category_frequencies or not _is_closed_category(field)
    )
