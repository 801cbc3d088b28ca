"""Gives each row the label aggregates that a model file records for the row's own time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skewline.aggregates.hashing import EntityHasher
from skewline.aggregates.statistics import iter_label_statistics
from skewline.errors import SkewlineError
from skewline.features.aggregate_columns import AggregateBatch, format_aggregate_name
from skewline.messages.label_history import LabelHistory
from skewline.settings.aggregates import HashKeySettings


class LabelLookup:
    def __init__(
        self, history: LabelHistory, entity_names: Sequence[str], key_path: Path | None
    ) -> None:
        """Raise `SkewlineError` if the hashes need another secret key than that in `key_path`."""
        changes = history.changes
        self.secret_key = _select_key(history, entity_names, key_path) if len(changes) else None
        self._hashes, self._values = changes["hash"].copy(), changes["values"]
        self._times = np.unique(changes["changed_at"])
        self._sort_keys = self._build_sort_keys(self._hashes, changes["changed_at"])

    def is_before_all_labels(self, time: float) -> bool:
        return bool(len(self._times) and time <= self._times[0])

    def _build_sort_keys(self, hashes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """One integer orders the pairs, so that one search finds the entity and the time."""
        time_ranks = self._times.searchsorted(times)
        return self._hashes.searchsorted(hashes) * (len(self._times) + 1) + time_ranks

    def write_statistics(self, batch: AggregateBatch) -> None:
        """A label counts only for rows that are strictly later than its arrival."""
        if not len(self._hashes):
            return
        for name, hashes in zip(batch.entity_names, batch.hashes, strict=True):
            rows = self._sort_keys.searchsorted(self._build_sort_keys(hashes, batch.times)) - 1
            indices = np.flatnonzero((rows >= 0) & (self._hashes[rows] == hashes))
            label_values = self._values[rows[indices]]
            for statistic, values in iter_label_statistics(label_values, indices, batch.times):
                batch.values[batch.names.index(format_aggregate_name((statistic, name)))] = values


def _select_key(history: LabelHistory, names: Sequence[str], key_path: Path | None) -> bytes | None:
    for key in (None, HashKeySettings(entity_hash_key_file=key_path).get_entity_hash_key()):
        if any(EntityHasher(name, key).field_id in history.field_ids for name in names):
            return key
    raise SkewlineError(
        f"the model file's entities were hashed with {'another' if key_path else 'a secret'} key; "
        "pass the --entity-hash-key-file (in Python, entity_hash_key_file) of the service or the "
        "replay that fitted the model, or export the model with --no-label-aggregates"
    )
