"""The stored labels by entity, from which each entity's label aggregates are recomputed."""

from array import array
from typing import NamedTuple

import numpy as np

from skewline.messages.aggregates import LABEL_COLUMNS, HashArray, ValueArray
from skewline.messages.state import Case

_MISS_EXPONENT = 16
"""A fraud that scored 0.01 is 0.85 of a miss, and one that scored 0.2 is 0.03."""


class LabelEntry(NamedTuple):
    entity_hash: int
    time: float
    is_fraud: bool
    miss_weight: float


class EntityLabels:
    """One entry for each entity of each labelled case, in columns. A removed one has the hash 0."""

    def __init__(self) -> None:
        self._hashes, self._times, self._labels = array("Q"), array("d"), array("B")
        self._miss_weights = array("f")
        self._first_indices: dict[str, int] = {}
        self._changed_hashes = array("Q")

    def replace_case(self, previous_case: Case | None, case: Case | None) -> None:
        previous_entries, entries = list_label_entries(previous_case), list_label_entries(case)
        if entries == previous_entries:
            return
        self._changed_hashes.extend(entry.entity_hash for entry in previous_entries + entries)
        if previous_case and previous_entries:
            first_index = self._first_indices.pop(previous_case.id)
            for index in range(first_index, first_index + len(previous_entries)):
                self._hashes[index] = 0
        if case and entries:
            self._first_indices[case.id] = len(self._hashes)
            for entity_hash, time, label, miss_weight in entries:
                self._hashes.append(entity_hash)
                self._times.append(time)
                self._labels.append(label)
                self._miss_weights.append(miss_weight)

    def drain_changes(self, *, select_all: bool = False) -> tuple[HashArray, ValueArray]:
        """Return the changed entities, or all that have a fraud, and their LABEL_COLUMNS."""
        changed_hashes, self._changed_hashes = self._changed_hashes, array("Q")
        if not changed_hashes and not select_all:
            return np.empty(0, np.uint64), np.empty((0, len(LABEL_COLUMNS)))
        hashes, times = np.asarray(self._hashes), np.asarray(self._times)
        is_fraud = np.asarray(self._labels).view(bool)
        entities = np.unique(hashes[is_fraud & (hashes != 0)] if select_all else changed_hashes)
        indices = np.flatnonzero(np.isin(hashes, entities))
        rows, times, is_fraud = (
            entities.searchsorted(hashes[indices]),
            times[indices],
            is_fraud[indices],
        )
        values = np.zeros((len(entities), len(LABEL_COLUMNS)))
        values[:, 0] = np.bincount(rows[is_fraud], minlength=len(entities))
        np.maximum.at(values, (rows, np.where(is_fraud, 1, 2)), times)
        values[:, 3] = np.bincount(rows, np.asarray(self._miss_weights)[indices], len(entities))
        return entities, values


def list_label_entries(case: Case | None) -> list[LabelEntry]:
    if not case or case.label is None or not case.event or case.event.time is None:
        return []
    # A fraud that nothing else explains points at one of its entities, such as a breached shop.
    prediction, miss_weight = case.prediction, 0.0
    if case.label and prediction and prediction.trained:
        miss_weight = (1 - min(max(prediction.score, 0), 1)) ** _MISS_EXPONENT
    return [
        LabelEntry(int(entity_hash, 16), case.event.time, case.label, miss_weight)
        for _, entity_hash in case.event.entity_hashes
    ]
