"""Computes how each entity's label aggregates changed as its labels arrived."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from skewline.messages.label_history import CHANGE_DTYPE, LabelHistory
from skewline.messages.state import Case
from skewline.trainer.state.entity_labels import LabelEntry, list_label_entries


def build_label_history(cases: Iterable[Case], field_ids: Sequence[str]) -> LabelHistory:
    """It has only the entities with a fraud, and only the current label of each case."""
    entries_by_hash = defaultdict[int, list[tuple[float, LabelEntry]]](list)
    for case in cases:
        for entry in list_label_entries(case):
            # An event's clock can be ahead of the broker's, and no row may see its own label.
            arrival_time = max(_get_arrival_time(case), entry.time)
            entries_by_hash[entry.entity_hash].append((arrival_time, entry))
    changes = [
        (entity_hash, changed_at, values)
        for entity_hash in sorted(entries_by_hash)
        for changed_at, values in _iter_changes(sorted(entries_by_hash[entity_hash]))
    ]
    return LabelHistory.pack(tuple(field_ids), np.array(changes, CHANGE_DTYPE))


def _get_arrival_time(case: Case) -> float:
    """A chargeback that confirms an answer moves `labelled_at`, but the answer counted earlier."""
    revisions = takewhile(lambda revision: revision.label == case.label, reversed(case.revisions))
    return min([case.labelled_at or case.updated_at, *(item.changed_at for item in revisions)])


def _iter_changes(
    entries: Iterable[tuple[float, LabelEntry]],
) -> Iterator[tuple[float, tuple[float, ...]]]:
    """Yield the LABEL_COLUMNS after each label that changes one of the entity's statistics."""
    fraud_count, fraud_time, genuine_time, missed_count = 0, 0.0, 0.0, 0.0
    for arrival_time, entry in entries:
        if entry.is_fraud:
            fraud_count, fraud_time = fraud_count + 1, max(fraud_time, entry.time)
            missed_count += entry.miss_weight
        is_first_genuine = not entry.is_fraud and genuine_time <= fraud_time < entry.time
        if not entry.is_fraud:
            genuine_time = max(genuine_time, entry.time)
        if entry.is_fraud or (fraud_count and is_first_genuine):
            yield arrival_time, (fraud_count, fraud_time, genuine_time, missed_count)
