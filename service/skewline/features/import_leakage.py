"""Detects fields that changed after the event, such as `disputed` in cases fetched later."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from skewline.features import field_types
from skewline.features.amounts import parse_field_number
from skewline.features.observations import collect_label_values
from skewline.features.values import normalize_category
from skewline.messages.layout import Field, Layout
from skewline.names import Path, PathIndex

IMPORT_ONLY_REASON = "its values in imported cases never occur in live events"

_MAX_DISTINCT_VALUE_COUNT = 12
"""With more live values, an unseen one is plausibly only rare, as a merchant can be."""
_MAX_SINGLETON_FRACTION = 0.01
"""The fraction of values that occur once estimates the probability of an unseen value."""
_MIN_UNSEEN_COUNT = 2
_MIN_UNSEEN_FRACTION = 0.5
_MIN_UNSEEN_FRACTION_IF_CONSTANT = 0.05


class ImportLeakageDetector:
    def __init__(
        self,
        sample_values: Mapping[Path, list[Any]],
        live_paths: PathIndex,
        frauds: Sequence[bytes],
        genuine: Sequence[bytes],
        imported: Sequence[bytes],
    ) -> None:
        self._sample_values = sample_values
        self._imported_counts: list[dict[Path, Counter[Any]]] = []
        self._live_label_counts: list[dict[Path, Counter[Any]]] = []
        imported_events = set(imported)
        for events, is_fraud in ((frauds, True), (genuine, False)) if imported else ():
            for counts, is_imported in (
                (self._imported_counts, True),
                (self._live_label_counts, False),
            ):
                subset = [event for event in events if (event in imported_events) == is_imported]
                values_by_path = collect_label_values(subset, live_paths, is_fraud=is_fraud)
                counts.append(
                    {path: _count_scalars(values) for path, values in values_by_path.items()}
                )

    def is_only_in_imports(self, path: Path) -> bool:
        return (
            path not in self._sample_values
            and any(path in counts for counts in self._imported_counts)
            and not any(path in counts for counts in self._live_label_counts)
        )

    def has_unseen_values(self, field: Field) -> bool:
        """Whether many imported cases of one class have values that live events never have."""
        if not any(counts.get(field.path) for counts in self._imported_counts):
            return False
        sample_counts = _normalize_counts(field, _count_scalars(self._sample_values[field.path]))
        is_constant = len(sample_counts) == 1
        singleton_count = list(sample_counts.values()).count(1)
        if not is_constant and (
            len(sample_counts) > _MAX_DISTINCT_VALUE_COUNT
            or singleton_count > _MAX_SINGLETON_FRACTION * sample_counts.total()
        ):
            return False
        live_values = set(sample_counts)
        for counts in self._live_label_counts:
            live_values.update(_normalize_counts(field, counts.get(field.path, {})))
        for counts in self._imported_counts:
            imported_counts = _normalize_counts(field, counts.get(field.path, {}))
            unseen_counts = [n for value, n in imported_counts.items() if value not in live_values]
            # A varying number can be merely larger. One repeated unseen value is a status code.
            if (field.kind == "number" and not is_constant) and (
                len(unseen_counts) > 1
                or field.money_format
                or field.is_sum
                or field_types.is_money_name(field.path[-1])
            ):
                continue
            min_fraction = _MIN_UNSEEN_FRACTION_IF_CONSTANT if is_constant else _MIN_UNSEEN_FRACTION
            if sum(unseen_counts) >= max(_MIN_UNSEEN_COUNT, min_fraction * imported_counts.total()):
                return True
        return False


def uses_leaking_field(layout: Layout, new_fields: Iterable[Field]) -> bool:
    """Whether `layout` has a feature that `new_fields` excludes for its imported values."""
    paths = {field.path for field in new_fields if field.exclusion_reason == IMPORT_ONLY_REASON}
    return any(field.path in paths for field in layout.features)


def _count_scalars(values: list[Any]) -> Counter[Any]:
    return Counter(value for value in values if type(value) is not list)


def _normalize_counts(field: Field, counts: Mapping[Any, int]) -> Counter[Hashable]:
    """Merge the spellings of a value. As in decoding, a file's 1 and 0 equal true and false."""
    normalized_counts: Counter[Hashable] = Counter()
    for value, count in counts.items():
        text = normalize_category(value)
        text = {"true": "1", "false": "0"}.get(text, text)
        key = (
            parse_field_number(field, value if type(value) is tuple else text)
            if field.kind == "number"
            else text
        )
        if key is not None:
            normalized_counts[key] += count
    return normalized_counts
