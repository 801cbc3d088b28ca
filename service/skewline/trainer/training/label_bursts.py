"""Detection of bursts: runs of consecutive labels that contradict a trained model's predictions.

A swapped key or an inverted export flips consecutive labels of both classes. A new fraud pattern
also contradicts the model, but in one direction only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from skewline.messages.state import Case

_CONFIDENT_SCORE = 0.8
_NEUTRAL_SCORE = 0.5
_SCORE_EPSILON = 1e-9
_MAX_LOG_ODDS = 2.0
_TRANSITION_COST = 7.0
_MIN_CONTRADICTION_COUNT = 3
_MIN_CONTRADICTION_RATE = 0.6


@dataclass(frozen=True)
class LabelBursts:
    """Masks with one element per label."""

    is_flipped: NDArray[np.bool_]
    """True in a burst that contradicts the model in both directions."""
    is_in_burst: NDArray[np.bool_]
    """True in any burst."""


def find_label_bursts(labelled_cases: Sequence[Case]) -> LabelBursts:
    """Final labels are in no burst. Other reported labels are a sequence of their own."""
    is_final = np.array([case.final for case in labelled_cases], bool)
    is_reported = np.array([case.is_reported for case in labelled_cases], bool)
    is_flipped, is_in_burst = np.zeros_like(is_final), np.zeros_like(is_final)
    mask = ~is_final & ~is_reported
    bursts = _find_sequence_bursts(list(compress(labelled_cases, mask)))
    is_flipped[mask], is_in_burst[mask] = bursts.is_flipped, bursts.is_in_burst
    # Reported frauds are expected to contradict the model in one direction.
    mask = ~is_final & is_reported
    bursts = _find_sequence_bursts(list(compress(labelled_cases, mask)))
    is_flipped[mask] = is_in_burst[mask] = bursts.is_flipped
    return LabelBursts(is_flipped, is_in_burst)


def _find_sequence_bursts(labelled_cases: Sequence[Case]) -> LabelBursts:
    scores = np.array(
        [
            case.prediction.score if case.prediction and case.prediction.trained else _NEUTRAL_SCORE
            for case in labelled_cases
        ]
    )
    is_fraud = np.array([bool(case.label) for case in labelled_cases], bool)
    odds = (scores + _SCORE_EPSILON) / (1 - scores + _SCORE_EPSILON)
    log_odds = np.log(odds).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    is_in_burst = _decode_burst_states(np.where(is_fraud, -log_odds, log_odds).tolist())
    is_flipped = np.zeros_like(is_in_burst)
    boundary_indices = np.flatnonzero(np.diff(is_in_burst, prepend=False, append=False))
    for burst in map(slice, boundary_indices[::2], boundary_indices[1::2], strict=False):
        contradiction_masks = [
            ~is_fraud[burst][scores[burst] > _CONFIDENT_SCORE],
            is_fraud[burst][scores[burst] < 1 - _CONFIDENT_SCORE],
        ]
        is_flipped[burst] = all(
            mask.sum() >= max(_MIN_CONTRADICTION_COUNT, _MIN_CONTRADICTION_RATE * len(mask))
            for mask in contradiction_masks
        )
    return LabelBursts(is_flipped, is_in_burst)


def _decode_burst_states(flip_log_odds: list[float]) -> NDArray[np.bool_]:
    """Return the burst mask by two-state Viterbi decoding of each label's log-odds of a flip."""
    path_log_ratios, log_ratio = [], -_TRANSITION_COST
    for log_odds in flip_log_odds:
        log_ratio = min(max(log_ratio, -_TRANSITION_COST), _TRANSITION_COST) + log_odds
        path_log_ratios.append(log_ratio)
    is_in_burst, threshold = np.zeros(len(path_log_ratios), bool), 0.0
    for index in reversed(range(len(path_log_ratios))):
        is_in_burst[index] = path_log_ratios[index] > threshold
        threshold = -_TRANSITION_COST if is_in_burst[index] else _TRANSITION_COST
    return is_in_burst
