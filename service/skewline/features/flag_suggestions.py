"""Suggests --time, --amount and --entity flags from a sample of redacted events."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from skewline.events.masking import MASK, is_private_text
from skewline.events.money import parse_amounts
from skewline.features import field_roles, field_types
from skewline.features.field_roles import EntityKind, EntityName
from skewline.features.literal_names import LiteralNames
from skewline.features.observations import collect_sample_values
from skewline.features.values import is_supported_key, normalize_category, parse_number
from skewline.names import FieldNames, Path, resolve_name
from skewline.settings.learning import LearningSettings

_MAX_ENTITY_COUNT = 4
_MIN_EVENT_COUNT = 100
_MAX_SAMPLE_BYTES = 2 * 2**20
_MIN_DISTINCT_COUNT = 25
"""A field with fewer values is a category."""
_PAYER_KINDS = (EntityKind.CUSTOMER, EntityKind.CARD, EntityKind.EMAIL, EntityKind.PHONE)
_ISO_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:.*")
_OPAQUE_ID_PATTERN = re.compile(r"\S*\d\S*|[A-Za-z]+[_-]\S{8,}")
_FRACTION_PATTERN = re.compile(r"-?\d*\.\d+(?:e-\d+)?")
_IP_ADDRESS_PATTERN = re.compile(r"\d+(?:\.\d+){3}|[0-9a-fA-F]*(?::[0-9a-fA-F.]*){2,}")
_PHONE_PATTERN = re.compile(r"\+?[\d ()-]{7,20}")


@dataclass(frozen=True)
class FlagSuggestion:
    flags: str
    """Quoted for a POSIX shell."""
    private_fields: tuple[str, ...]
    """The suggested entity fields for which the service requires --entity-hash-key-file."""

    def describe_hash_key(self) -> str:
        """Return a sentence about `private_fields`, or an empty string if there are none."""
        names = ", ".join(self.private_fields)
        return names and f"The service also needs --entity-hash-key-file, for {names}."


@dataclass(frozen=True)
class _SampledField:
    name: str
    path: Path
    values: list[Any]
    coverage: float
    """The fraction of events that have a value."""


@dataclass(frozen=True)
class _EntityField:
    name: str
    kind: EntityKind
    is_sparse: bool
    is_private: bool
    rank: tuple[float, ...]
    """Among fields of one kind, the lowest is suggested."""


def suggest_flags(
    sample: Sequence[bytes], settings: LearningSettings, *, has_record_timestamps: bool = True
) -> FlagSuggestion | None:
    """Return the flags that `settings` lacks, or None if it has --entity or no field fits that.

    `sample` is ordered oldest first. Without `has_record_timestamps`, as in a file, a date in any
    spelling or a count of seconds is better than no --time.
    """
    if settings.entity or len(sample) < _MIN_EVENT_COUNT:
        return None
    fields = _collect_fields(sample, settings)
    if not (entities := _select_entities(fields)):
        return None
    flags = []
    if not settings.time and (time_name := _select_time(fields, has_record_timestamps)):
        flags += ["--time", time_name]
    if not settings.amount and (amount_name := _select_amount(fields, settings)):
        flags += ["--amount", amount_name]
    for entity in entities:
        flags += ["--entity", entity.name]
    return FlagSuggestion(
        shlex.join(flags), tuple(entity.name for entity in entities if entity.is_private)
    )


def _collect_fields(sample: Sequence[bytes], settings: LearningSettings) -> list[_SampledField]:
    """Return the fields that a flag can name and a log can show, except the event's id."""
    affordable_count = len(sample) * _MAX_SAMPLE_BYTES // sum(map(len, sample))
    observed = collect_sample_values(sample[-max(affordable_count, _MIN_EVENT_COUNT) :])
    common_values = {
        path: values
        for path, values in observed.by_path.items()
        if len(values) >= observed.event_count / 10 and path not in observed.derivations
    }
    id_names, fields = LiteralNames([settings.id]), []
    for path, values in common_values.items():
        name = ".".join(path)
        scalars = [value for value in values if type(value) in (str, int, float)]
        if (
            2 * len(scalars) > len(values)
            and path not in id_names
            and all(map(is_supported_key, path))
            and not is_private_text(name)
            and "*" not in name
            and resolve_name(name, common_values) == path
        ):
            fields.append(_SampledField(name, path, scalars, len(scalars) / observed.event_count))
    return fields


def _select_entities(fields: Sequence[_SampledField]) -> list[_EntityField]:
    entities_by_kind: dict[EntityKind, _EntityField] = {}
    for entity in sorted(filter(None, map(_classify_entity, fields)), key=lambda e: e.rank):
        entities_by_kind.setdefault(entity.kind, entity)
    entities = sorted(entities_by_kind.values(), key=lambda entity: entity.kind)
    # The first entity is paired with each other one, so it is a payer that most events name.
    if payers := [entity for entity in entities if entity.kind in _PAYER_KINDS]:
        payer = min(payers, key=lambda entity: entity.is_sparse)
        entities.sort(key=lambda entity: entity is not payer)
    return entities[:_MAX_ENTITY_COUNT]


def _classify_entity(field: _SampledField) -> _EntityField | None:
    if not (entity_name := field_roles.parse_entity_name(field.path)):
        return None
    texts = list(map(normalize_category, field.values))
    if not _are_entity_ids(texts, entity_name):
        return None
    is_private = (
        _is_majority([MASK in text or bool(_IP_ADDRESS_PATTERN.fullmatch(text)) for text in texts])
        or field_types.are_private(texts)
        or (entity_name.kind == EntityKind.PHONE and _matches_most(_PHONE_PATTERN, texts))
    )
    is_sparse = field.coverage < 0.8
    # A card's id or token can be new for each payment, while its fingerprint is stable.
    is_fingerprint = entity_name.suffix == "fingerprint"
    rank = (is_sparse, not is_fingerprint, is_private, -round(field.coverage, 1), len(field.path))
    return _EntityField(field.name, entity_name.kind, is_sparse, is_private, rank)


def _are_entity_ids(texts: list[str], entity_name: EntityName) -> bool:
    kind, suffix = entity_name
    distinct_texts = list(dict.fromkeys(texts))
    repeat_fraction = 1 - len(distinct_texts) / len(texts)
    if len(distinct_texts) < _MIN_DISTINCT_COUNT or _matches_most(
        _FRACTION_PATTERN, distinct_texts
    ):
        return False
    # A sample of millions of cards has no repeats either, but it is not sorted as row ids are.
    if not repeat_fraction and _is_ordered([(len(text), text) for text in texts]):
        return False
    # A merchant's reference is usually its order number.
    if kind == EntityKind.UNKNOWN or (kind == EntityKind.PAYEE and suffix.startswith("ref")):
        return repeat_fraction > 0.1
    if kind == EntityKind.EMAIL:
        return bool(suffix) or field_types.are_private(distinct_texts)
    if kind == EntityKind.PHONE and _matches_most(_PHONE_PATTERN, distinct_texts):
        return True
    # `customer` can hold people's names and `device` models, but `merchant` identifies either way.
    if suffix == "name" or (not suffix and kind != EntityKind.PAYEE):
        return _matches_most(_OPAQUE_ID_PATTERN, distinct_texts)
    return True


def _select_amount(fields: Sequence[_SampledField], settings: LearningSettings) -> str | None:
    ignored_names = FieldNames(settings.ignore)
    ranked_names = [
        (name_rank, -round(field.coverage, 1), len(field.name), field.name)
        for field in fields
        if (name_rank := field_roles.rank_amount_name(field.path)) is not None
        and field.coverage > 0.5
        and field.path not in ignored_names
        and _is_majority(np.isfinite(parse_amounts(field.values, None)).tolist())
        and len(set(field.values)) > 2
    ]
    return min(ranked_names)[-1] if ranked_names else None


def _select_time(fields: Sequence[_SampledField], has_record_timestamps: bool) -> str | None:
    ranked_names = [
        (rank, len(field.path), field.name)
        for field in fields
        if field.coverage == 1 and (rank := _rank_time(field, has_record_timestamps))
    ]
    return min(ranked_names)[-1] if ranked_names else None


def _rank_time(field: _SampledField, has_record_timestamps: bool) -> tuple[int, ...] | None:
    """Return a sort key, lowest for the best, or None if `field` is not the event's time."""
    if (name_rank := field_roles.rank_time_name(field.path)) is None:
        return None
    times: list[Any] = field.values
    if all(type(value) is str for value in times) and field_types.are_dates(times):
        if _matches_most(_TIME_OF_DAY_PATTERN, times):
            return None
        is_timestamp = _matches_most(_ISO_TIME_PATTERN, times)
    elif None not in (times := list(map(parse_number, times))):
        reason = field_types.get_numeric_exclusion_reason(field.path[-1], np.array(times))
        is_timestamp = reason == "timestamp" and not field_types.is_code_name(field.path[-1])
        if not is_timestamp and (name_rank or reason != "counter"):
            return None
    else:
        return None
    is_ordered = _is_ordered(times)
    if (name_rank and not is_ordered) or (has_record_timestamps and not is_timestamp):
        return None
    return not is_timestamp, not is_ordered, name_rank


def _is_ordered(values: Sequence[Any]) -> bool:
    """Whether `values` mostly increase or decrease, allowing for jumps between partitions."""
    increases = [after > before for before, after in pairwise(values) if after != before]
    return bool(increases) and not 0.2 < sum(increases) / len(increases) < 0.8


def _matches_most(pattern: re.Pattern[str], texts: Sequence[str]) -> bool:
    return _is_majority([bool(pattern.fullmatch(text)) for text in texts])


def _is_majority(conditions: Sequence[bool]) -> bool:
    return 2 * sum(conditions) > len(conditions)
