"""Keeps the feature rows of stored events, most of which recur in the next fit or selection."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from skewline.features.decoder import Decoder, Matrix
from skewline.messages.stored_event import StoredEvent


class FeatureCache:
    """It holds the events of the last call. They are matched by identity, which needs no hash."""

    def __init__(self) -> None:
        self._decoder: Decoder | None = None
        self._events: Sequence[StoredEvent] = ()
        self._features: Matrix = np.empty((0, 0), np.float32)

    def decode_features(self, decoder: Decoder, events: Sequence[StoredEvent]) -> Matrix:
        """Return `decoder.decode_features(events)`, as a read-only array."""
        if self._events and self._decoder and decoder.has_same_inputs(self._decoder.layout):
            rows_by_id = dict(zip(map(id, self._events), range(len(self._events)), strict=True))
            rows = np.fromiter(map(rows_by_id.get, map(id, events), repeat(-1)), np.intp)
            features = self._features.take(rows, axis=0)
            if new_indices := np.flatnonzero(rows < 0).tolist():
                features[new_indices] = decoder.decode_features([events[i] for i in new_indices])
        else:
            features = decoder.decode_features(events)
        features.flags.writeable = False
        self._decoder, self._events, self._features = decoder, tuple(events), features
        return features
