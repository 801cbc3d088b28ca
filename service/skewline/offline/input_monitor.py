"""Compares the fields of a data set with those that its model was fitted on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from skewline.datasets.table_reader import format_list
from skewline.features.aggregate_columns import AggregateBatch
from skewline.features.decoder import DecodedBatch
from skewline.messages.layout import Layout
from skewline.names import normalize_name

_MIN_PROBABILITY = 1e-3
_MIN_UNKNOWN_COUNT, _MIN_UNKNOWN_SHARE_INCREASE = 10, 0.2


class InputMonitor:
    def __init__(self, layout: Layout, entity_names: Sequence[str]) -> None:
        self._layout, self._entity_names = layout, entity_names
        self.row_count = 0
        self._unseen_fields = list(layout.features)
        self._unseen_entities = set(entity_names)
        self._category_fields = [field for field in layout.features if field.kind == "category"]
        self._wrong_type_counts: Counter[str] = Counter()
        self._unknown_counts: Counter[str] = Counter()

    def update(self, batch: DecodedBatch, aggregates: AggregateBatch | None) -> None:
        if not len(batch.features):
            return
        self.row_count += len(batch.features)
        masks = batch.missing_masks
        self._unseen_fields = [
            field
            for field in self._unseen_fields
            if field.path in masks and masks[field.path].all()
        ]
        for field in self._layout.features:
            if count := batch.wrong_type_counts.get(field.path):
                self._wrong_type_counts[field.name] += count
        for field, codes in zip(self._category_fields, batch.category_codes.T, strict=True):
            self._unknown_counts[field.name] += int(
                (codes == len(field.category_frequencies)).sum()
            )
        if aggregates:
            entities = zip(self._entity_names, aggregates.hashes, strict=True)
            self._unseen_entities -= {name for name, hashes in entities if hashes.any()}

    def list_missing_fields(self) -> list[str]:
        """Return the fields that no row had, unless they were missing often enough in training."""
        has_no_field = len(self._unseen_fields) == len(self._layout.features)
        rates = {f.name: 0 if has_no_field else f.missing_rate for f in self._unseen_fields}
        aggregate_rates = {field.path: field.missing_rate for field in self._layout.aggregates}
        for name in sorted(self._unseen_entities):
            rates[name] = aggregate_rates.get(("count_1w", normalize_name(name)), 1)
        return [name for name, rate in rates.items() if rate**self.row_count < _MIN_PROBABILITY]

    def iter_warnings(self) -> Iterator[str]:
        if names := self.list_missing_fields():
            yield f"No row has a usable value of {format_list(names)}, which the model reads."
        if counts := self._wrong_type_counts:
            yield (
                f"{counts.total():,} values of {format_list(list(counts))} have another type than "
                "in training, and were scored as missing."
            )
        for field in self._category_fields:
            if (count := self._unknown_counts[field.name]) < _MIN_UNKNOWN_COUNT:
                continue
            usual_share = max(0, 1 - sum(field.category_frequencies.values()) - field.missing_rate)
            if (share := count / self.row_count) > usual_share + _MIN_UNKNOWN_SHARE_INCREASE:
                yield (
                    f"{share:.0%} of the rows have a {field.name} that the model does not know, "
                    f"against {usual_share:.0%} in training; check its spelling and letter case."
                )
