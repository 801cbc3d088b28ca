"""The margins of a scorer's recent events, on the scale of the serving model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skewline.features.decoder import Matrix
from skewline.learn.predictors import FloatArray
from skewline.model.decision_policy import MARGIN_RESOLUTION, round_margins, unpack_sample_margins
from skewline.model.serving_model import Model

_COMPLETE_EVENT_COUNT = 2000
"""This many of the latest events are all kept. Of older events, only the highest are."""
_RETAINED_SHARE_FACTOR = 4
"""The multiple of a share that is kept, since a new model changes the order."""
_TARGET_TOP_COUNT = 120
"""A share's threshold is estimated from enough events that this many are above it."""
_MIN_TOP_COUNT = 3
"""With fewer events above it, the model's sample is ranked too."""
_MIN_HORIZON, _MAX_HORIZON = 5000, 100_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def compute_horizon(share: float) -> int:
    """Return the number of recent events among which an event is ranked for `share`."""
    return round(min(max(_TARGET_TOP_COUNT / share, _MIN_HORIZON), _MAX_HORIZON))


class MarginWindow:
    """It keeps features too, so that a new model, with its own scale, can rescore the events.

    A sort key is a margin plus a tie-breaker, so that a share can take part of a group of ties.
    """

    def __init__(self, model: Model, tie_phase: float) -> None:
        """`tie_phase` is random, so that scorers do not all select a tie at the same time."""
        self.model, self._tie_phase = model, tie_phase
        self._event_count = self._pruned_event_count = 0
        self._positions = np.empty(0, np.int64)
        self._sort_keys = np.empty(0)
        self._feature_chunks = [np.empty((0, model.record.layout.width), np.float32)]
        self._sample_sort_keys = _build_sample_sort_keys(model)

    def rescore_events(self, model: Model) -> None:
        """`model` must have the decoder of the previous model."""
        self.model, self._sample_sort_keys = model, _build_sample_sort_keys(model)
        if len(self._positions):
            margins = model.predict_margins(np.concatenate(self._feature_chunks))
            self._sort_keys = _build_sort_keys(margins, self._positions, self._tie_phase)

    def skip_events(self, event_count: int) -> None:
        """Count events that are too low to affect a rank."""
        self._event_count += event_count

    def add_events(self, margins: FloatArray, features: Matrix) -> NDArray[np.float64]:
        """Return the events' sort keys."""
        positions = self._event_count + np.arange(len(margins))
        sort_keys = _build_sort_keys(margins, positions, self._tie_phase)
        self._event_count += len(margins)
        self._positions = np.concatenate([self._positions, positions])
        self._sort_keys = np.concatenate([self._sort_keys, sort_keys])
        self._feature_chunks.append(features)
        return sort_keys

    def get_reference(self, share: float) -> tuple[NDArray[np.float64], int]:
        """Return the ascending sort keys in the horizon of `share`, and the events they cover."""
        horizon = compute_horizon(share)
        sort_keys = self._sort_keys[self._find_start_index(horizon) :]
        event_count = min(self._event_count, horizon)
        if event_count < min(_MIN_TOP_COUNT / share, _COMPLETE_EVENT_COUNT):
            sort_keys = np.concatenate([sort_keys, self._sample_sort_keys])
            event_count += len(self._sample_sort_keys)
        return np.sort(sort_keys), event_count

    def prune_if_due(self, shares: Sequence[float]) -> None:
        if self._event_count - self._pruned_event_count < _COMPLETE_EVENT_COUNT:
            return
        self._pruned_event_count = self._event_count
        is_retained = self._positions >= self._event_count - _COMPLETE_EVENT_COUNT
        for share in shares:
            horizon = compute_horizon(share)
            start_index = self._find_start_index(horizon)
            top_count = int(_RETAINED_SHARE_FACTOR * max(share * horizon, _TARGET_TOP_COUNT))
            sort_keys = self._sort_keys[start_index:]
            if len(sort_keys) > top_count:
                is_retained[start_index:] |= (
                    sort_keys >= np.partition(sort_keys, -top_count)[-top_count]
                )
            else:
                is_retained[start_index:] = True
        self._positions = self._positions[is_retained]
        self._sort_keys = self._sort_keys[is_retained]
        chunks = self._feature_chunks
        masks = np.split(is_retained, np.cumsum(list(map(len, chunks[:-1])), dtype=int))
        # The last chunks lose no row, so they are not copied.
        stop = next((i + 1 for i in reversed(range(len(masks))) if not masks[i].all()), 1)
        old_chunks = [c.compress(m, axis=0) for c, m in zip(chunks[:stop], masks, strict=False)]
        self._feature_chunks = [np.concatenate(old_chunks), *chunks[stop:]]

    def _find_start_index(self, horizon: int) -> int:
        return int(self._positions.searchsorted(self._event_count - horizon))


def _build_sort_keys(
    margins: FloatArray, positions: NDArray[np.int64], tie_phase: float = 0
) -> NDArray[np.float64]:
    """Multiples of the golden ratio spread the selected ties evenly over the stream."""
    tie_breakers = positions * _GOLDEN_RATIO + tie_phase
    tie_breakers -= np.floor(tie_breakers)
    return round_margins(margins).astype(np.float64) + tie_breakers * (MARGIN_RESOLUTION / 4)


def _build_sample_sort_keys(model: Model) -> NDArray[np.float64]:
    """The model's uniform sample stands in for the events that a new window lacks."""
    margins = unpack_sample_margins(model.record)
    return _build_sort_keys(margins, np.arange(len(margins)))
