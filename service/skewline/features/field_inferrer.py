"""Infers the kind and the parameters of one field."""

from collections.abc import Container, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from skewline.events.redaction import MASK
from skewline.features import field_roles, field_types
from skewline.features.category_values import find_shared_domains, select_category_values
from skewline.features.derivations import get_argument_path, sum_amounts
from skewline.features.import_leakage import IMPORT_ONLY_REASON, ImportLeakageDetector
from skewline.features.integer_codes import are_codes, are_codes_in_time_range
from skewline.features.iso8583 import find_data_elements
from skewline.features.literal_names import LiteralNames
from skewline.features.observations import Observations
from skewline.features.sampled_numbers import SampledNumbers, find_sentinels, read_numbers
from skewline.features.scaling import fit_scaling
from skewline.features.values import MAX_TEXT_LENGTH, is_supported_key
from skewline.messages.layout import CONTAINER_REASON, NOT_LIVE_REASON, Field, Layout
from skewline.names import FieldNames, Path, PathIndex, resolve_name
from skewline.settings.learning import FieldSettings

AWAITING_LABELS_REASON = "waits for labels of both classes"


def exclude_field(field: Field, reason: str) -> Field:
    return Field(name=field.name, path=field.path, kind="unused", exclusion_reason=reason)


class FieldInferrer:
    def __init__(
        self,
        settings: FieldSettings,
        observations: Observations,
        previous_layout: Layout,
        leakage_detector: ImportLeakageDetector,
    ):
        self._observations, self._leakage_detector = observations, leakage_detector
        live_values = observations.live.by_path
        match_names = partial(FieldNames, known_paths=live_values)
        self._id_names = LiteralNames([settings.id], known_paths=live_values)
        self._entity_names = LiteralNames(settings.entity, known_paths=live_values)
        self._time_names = LiteralNames(settings.time_names, known_paths=live_values)
        self._ignored_names = match_names(settings.ignore)
        self._redacted_names = match_names(settings.redact, at_any_depth=True)
        self._number_names = match_names(settings.number)
        self._category_names = match_names(settings.category)
        self.amount_path = resolve_name(settings.amount, live_values) if settings.amount else None
        self.data_elements = find_data_elements(live_values)
        self._previous_fields = {field.path: field for field in previous_layout.fields}
        self._previous_paths = PathIndex(self._previous_fields)

    def get_previous_field(self, path: Path) -> Field | None:
        return self._previous_fields.get(self._previous_paths.resolve(path) or path)

    def infer_field(self, path: Path) -> Field:
        observations = self._observations
        field = self._classify_field(self._build_base_field(path))
        if field.kind == "unused":
            return field
        if self._leakage_detector.has_unseen_values(field):
            return exclude_field(field, IMPORT_ONLY_REASON)
        # The labels hold raw events, so a derived field is as old as its source.
        previous_field = self.get_previous_field(path) or self.get_previous_field(field.source_path)
        if previous_field and previous_field.exclusion_reason != AWAITING_LABELS_REASON:
            is_late = previous_field.added_late
        elif not observations.has_frauds:
            is_late = False
        else:
            is_late = bool(self._previous_fields)
            # With only fraud labels, as after an import, the sample represents the genuine class.
            if not observations.fraud_values.get(path) or (
                is_late and not observations.genuine_values.get(path)
            ):
                return exclude_field(field, AWAITING_LABELS_REASON)
        # A late field has no missing-value indicator, so a sentinel would equal the median.
        if is_late and field.sentinels:
            field = self.infer_number_field(path, has_sentinels=False)
        return field.model_copy(update={"added_late": is_late})

    def infer_number_field(self, path: Path, *, has_sentinels: bool = True) -> Field:
        """Return the field as a number, whatever its name and the settings say."""
        field = self._build_base_field(path)
        sampled = self._read_numbers(field, self.list_scalars(path), is_measurement=True)
        return self._build_number_field(field, sampled, has_sentinels=has_sentinels)

    def _build_base_field(self, path: Path) -> Field:
        derivation = self._observations.live.derivations.get(path)
        name = ".".join(path)[:MAX_TEXT_LENGTH]
        return Field(name=name, path=path, kind="unused", derivation=derivation)

    def list_scalars(self, path: Path) -> list[Any]:
        values = self._observations.live.by_path.get(path, ())
        return [value for value in values if type(value) is not list]

    def is_ignored(self, path: Path) -> bool:
        return path in self._ignored_names or path in self._redacted_names

    def _get_exclusion_reason(self, field: Field) -> str | None:
        path = field.path
        if path in self._id_names:
            return "the id"
        # A model must not hold an entity's value. The label aggregates stand in for it.
        if path in self._entity_names and not (
            field.derivation and field.derivation.function == "domain"
        ):
            return "an entity"
        if path in self._time_names:
            return "timestamp"
        if self.is_ignored(path):
            return "ignored"
        # The decoder cannot match a key that redaction has masked.
        if any(MASK in key or not is_supported_key(key) for key in path):
            return "unusable name"
        if self._leakage_detector.is_only_in_imports(path):
            return IMPORT_ONLY_REASON
        return None if self._observations.live.by_path.get(path) else NOT_LIVE_REASON

    def _classify_field(self, field: Field) -> Field:
        if reason := self._get_exclusion_reason(field):
            return exclude_field(field, reason)
        path, scalars = field.path, self.list_scalars(field.path)
        if len(scalars) < len(self._observations.live.by_path[path]) / 2:
            return exclude_field(field, CONTAINER_REASON)
        if field.derivation and field.derivation.function == "domain":
            addresses = self._observations.list_addresses(field.derivation)
            return self._build_category_field(field, scalars, find_shared_domains(addresses))
        if path in self._category_names:
            return self._build_category_field(field, scalars)
        element = self.data_elements.get(path)
        if (
            path in self._number_names
            or path == self.amount_path
            or (element and element.role == "amount")
            or (field.derivation and field.derivation.function == "length")
        ):
            return self.infer_number_field(path)
        if element and element.role == "timestamp":
            return exclude_field(field, "timestamp")
        if element:
            return self._build_category_field(field, scalars)
        return self._classify_by_values(field, scalars)

    def _classify_by_values(self, field: Field, scalars: list[Any]) -> Field:
        name = (get_argument_path(field.derivation) if field.derivation else field.path)[-1]
        is_code_name = field_types.is_code_name(name)
        is_measurement = not is_code_name and field_roles.is_measurement_name(name)
        sampled = self._read_numbers(field, scalars, is_measurement=is_measurement)
        if not sampled.is_numeric:
            if field_types.are_dates(scalars):
                return exclude_field(field, "timestamp")
            return self._build_category_field(field, scalars)
        if sampled.is_money and not is_code_name:
            return self._build_number_field(field, sampled)
        if reason := field_types.get_numeric_exclusion_reason(name, sampled.numbers):
            if reason == "timestamp" and are_codes_in_time_range(name, sampled.numbers):
                return self._build_category_field(field, scalars)
            return exclude_field(field, reason)
        # A counter stays excluded: a sparser sample from several partitions can hide its order.
        previous_field = self.get_previous_field(field.path)
        if (
            previous_field
            and previous_field.exclusion_reason == "counter"
            and not field_types.is_cycle(name, sampled.numbers)
        ):
            return exclude_field(field, "counter")
        fraud_values = self._observations.fraud_values.get(field.path, [])
        if are_codes(name, sampled.numbers, fraud_values):
            return self._build_category_field(field, scalars)
        return self._build_number_field(field, sampled)

    def _read_numbers(
        self, field: Field, scalars: list[Any], *, is_measurement: bool
    ) -> SampledNumbers:
        """For a sum, these are its addends."""
        if field.is_sum:
            scalars = list(chain.from_iterable(map(_get_addends, scalars)))
        previous_field = self.get_previous_field(field.path)
        previous_format = previous_field.money_format if previous_field else None
        return read_numbers(scalars, previous_format, is_measurement=is_measurement)

    def _build_number_field(
        self, field: Field, sampled: SampledNumbers, *, has_sentinels: bool = True
    ) -> Field:
        numbers, sentinels = sampled.numbers, tuple[float, ...]()
        if field.is_sum:
            addend_lists = map(_get_addends, self.list_scalars(field.path))
            sums = (sum_amounts(addends, sampled.money_format) for addends in addend_lists)
            numbers = np.array([total for total in sums if total is not None])
        elif has_sentinels:
            previous_field = self.get_previous_field(field.path) or field
            is_money = (
                sampled.is_money
                or field.path == self.amount_path
                or field_roles.is_amount_name(field.path)
            )
            sentinels = find_sentinels(numbers, previous_field.sentinels, is_money=is_money)
            numbers = numbers[~np.isin(numbers, sentinels)] if sentinels else numbers
        if not len(numbers):
            return exclude_field(field, "no numbers")
        event_count = self._observations.live.event_count
        # A sentinel that this sample lacks still needs the missing-value indicator.
        present_count = min(len(numbers), event_count - bool(sentinels))
        attributes = {
            "kind": "number",
            "missing_rate": 1 - present_count / event_count,
            "money_format": sampled.money_format,
            "sentinels": sentinels,
        }
        return field.model_copy(update=attributes | fit_scaling(numbers))

    def _build_category_field(
        self, field: Field, values: list[Any], allowed_texts: Container[str] | None = None
    ) -> Field:
        if field.is_sum:
            return exclude_field(field, "no numbers")
        if field_types.are_private(values):
            return exclude_field(field, "e-mail addresses or account numbers")
        fraud_values = self._observations.fraud_values.get(field.path, [])
        if not (counts := select_category_values(values, fraud_values, allowed_texts)):
            return exclude_field(
                field, "free text" if field_types.are_free_text(values) else "identifier"
            )
        event_count = self._observations.live.event_count
        return field.model_copy(
            update={
                "kind": "category",
                "missing_rate": 1 - len(values) / event_count,
                "category_frequencies": {text: n / event_count for text, n in counts.items()},
            }
        )


def _get_addends(value: Any) -> Sequence[Any]:
    """An event that came from the archive has the sum itself."""
    return value if type(value) is tuple else [value]
