"""Hidden units that compute the logical AND of several binary features.

A class can depend on a combination of categories that are individually uninformative, which random
sampling would rarely generate. A beam search finds the combinations with the largest residuals.
"""

import numpy as np

from skewline.learn.predictors import FloatArray, IntArray
from skewline.learn.split_gain import compute_log_likelihood_ratio

_MAX_CONJUNCTION_LENGTH = 4
_BEAM_WIDTH = 150
_MAX_INDICATOR_COUNT = 400
_MIN_INDICATOR_RANGE = 0.5
"""A unit's weight is 1 / range. A number that is nearly always 0 can have just two close values
in the training rows, and its unit would then give a later, ordinary value a huge margin."""


class ConjunctionSearch:
    def __init__(self, x: FloatArray, y: IntArray) -> None:
        minimums, maximums = x.min(axis=0), x.max(axis=0)
        binary_columns = np.flatnonzero(
            (maximums - minimums >= _MIN_INDICATOR_RANGE)
            & ((x == minimums) | (x == maximums)).all(axis=0)
        )
        indicators = x[:, binary_columns] == maximums[binary_columns]
        frequency_order = np.argsort(-indicators[y == 1].sum(axis=0), kind="stable")[
            :_MAX_INDICATOR_COUNT
        ]
        self._binary_columns = binary_columns[frequency_order]
        self._indicators = indicators[:, frequency_order].astype(np.float32)
        self._minimums, self._ranges = (
            minimums[self._binary_columns],
            (maximums - minimums)[self._binary_columns],
        )
        self._feature_count = x.shape[1]
        self._selected_conjunctions: set[frozenset[int]] = set()

    def find_units(
        self, false_negatives: FloatArray, false_positives: FloatArray, count: int
    ) -> FloatArray:
        """Return a layer of up to `count` conjunctions that no earlier call returned.

        They cover the rows where `false_negatives` most exceeds `false_positives`.
        """
        if len(self._binary_columns) < 2:
            return self._build_layer([])
        beam = [frozenset([index]) for index in range(len(self._binary_columns))]
        coverage_matrix = self._indicators
        candidates: list[tuple[float, frozenset[int], FloatArray]] = []
        for length in range(2, _MAX_CONJUNCTION_LENGTH + 1):
            gains = compute_log_likelihood_ratio(
                (coverage_matrix.T * false_negatives) @ self._indicators,
                (coverage_matrix.T * false_positives) @ self._indicators,
            )
            beam, beam_gains = _extend_beam(beam, gains)
            if not beam:
                break
            coverage_matrix = np.column_stack(
                [self._indicators[:, sorted(conjunction)].prod(axis=1) for conjunction in beam]
            )
            # Penalise length, because longer conjunctions overfit more easily.
            candidates += zip(beam_gains - length, beam, coverage_matrix.T, strict=True)
        candidates.sort(key=lambda entry: -entry[0])
        return self._build_layer(self._select_diverse(candidates, false_negatives, count))

    def _select_diverse(
        self,
        candidates: list[tuple[float, frozenset[int], FloatArray]],
        false_negatives: FloatArray,
        count: int,
    ) -> list[frozenset[int]]:
        """Select greedily, skipping candidates whose false negatives are already covered."""
        selected: list[frozenset[int]] = []
        residual_errors = false_negatives.copy()
        for _, conjunction, coverage in candidates:
            if len(selected) == count:
                break
            if (
                conjunction not in self._selected_conjunctions
                and coverage @ residual_errors > 0.3 * (coverage @ false_negatives)
            ):
                selected.append(conjunction)
                self._selected_conjunctions.add(conjunction)
                residual_errors *= 1 - coverage / 2
        return selected

    def _build_layer(self, conjunctions: list[frozenset[int]]) -> FloatArray:
        layer = np.zeros((self._feature_count + 1, len(conjunctions)))
        for unit_index, conjunction in enumerate(map(sorted, conjunctions)):
            layer[self._binary_columns[conjunction], unit_index] = 1 / self._ranges[conjunction]
            layer[-1, unit_index] = (
                1 - len(conjunction) - (self._minimums / self._ranges)[conjunction].sum()
            )
        return layer


def _extend_beam(
    beam: list[frozenset[int]], gains: FloatArray
) -> tuple[list[frozenset[int]], FloatArray]:
    gain_by_conjunction: dict[frozenset[int], float] = {}
    flat_gains = gains.ravel()
    top_indices = np.argpartition(-flat_gains, min(4 * _BEAM_WIDTH, len(flat_gains) - 1))[
        : 4 * _BEAM_WIDTH
    ]
    for flat_index in top_indices[np.argsort(-flat_gains[top_indices], kind="stable")]:
        beam_index, indicator_index = divmod(int(flat_index), gains.shape[1])
        if flat_gains[flat_index] <= 0 or len(gain_by_conjunction) == _BEAM_WIDTH:
            break
        if indicator_index not in beam[beam_index]:
            gain_by_conjunction.setdefault(
                beam[beam_index] | {indicator_index}, flat_gains[flat_index]
            )
    return list(gain_by_conjunction), np.array(list(gain_by_conjunction.values()))
