"""The unlabelled pool of pool-based active learning: recent candidates and their selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from skewline.features.feature_cache import FeatureCache
from skewline.learn.acquisition import NearestPointDistances
from skewline.learn.predictors import sigmoid
from skewline.messages.candidates import Candidate
from skewline.messages.state import CandidatePosition
from skewline.messages.stored_event import StoredEvent
from skewline.model.serving_model import Model
from skewline.selection.query_strategies import (
    DIVERSITY_WEIGHTED_STRATEGIES,
    QueryStrategy,
    compute_acquisition_scores,
)

CAPACITY = 1500
MAX_EVENT_BYTES = 32 * 2**20
MAX_AGE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class SelectedCandidate:
    candidate: Candidate
    query_strategy: QueryStrategy


class _PoolEntry(NamedTuple):
    candidate: Candidate
    created_at: float


class CandidatePool:
    """The candidates from `start_position` on, less those that were removed by id.

    A repeated id keeps each of its entries, of which the oldest is used. So reading the topic again
    from `start_position` gives the same pool.
    """

    def __init__(self) -> None:
        self._entries: dict[CandidatePosition, _PoolEntry] = {}
        self._positions_by_id: dict[str, list[CandidatePosition]] = {}
        self._event_byte_count = 0
        self._feature_cache = FeatureCache()

    @property
    def start_position(self) -> CandidatePosition | None:
        return next(iter(self._entries), None)

    def add(self, candidate: Candidate, created_at: float, position: CandidatePosition) -> None:
        if position not in self._entries:
            self._entries[position] = _PoolEntry(candidate, created_at)
            self._positions_by_id.setdefault(candidate.id, []).append(position)
            self._event_byte_count += candidate.event.byte_count
        while len(self._entries) > CAPACITY or self._event_byte_count > MAX_EVENT_BYTES:
            self._evict_entry(next(iter(self._entries)))

    def get_candidate(self, event_id: str) -> Candidate | None:
        positions = self._positions_by_id.get(event_id)
        return self._entries[positions[0]].candidate if positions else None

    def list_candidates(self) -> list[Candidate]:
        return list(map(attrgetter("candidate"), self._entries.values()))

    def remove(self, event_id: str) -> None:
        for position in self._positions_by_id.pop(event_id, ()):
            self._pop_entry(position)

    def remove_expired(self, now: float) -> None:
        oldest_time = min(map(attrgetter("created_at"), self._entries.values()), default=now)
        if now - oldest_time > MAX_AGE_SECONDS:
            for position, entry in list(self._entries.items()):
                if now - entry.created_at > MAX_AGE_SECONDS:
                    self._evict_entry(position)

    def _pop_entry(self, position: CandidatePosition) -> Candidate:
        candidate = self._entries.pop(position).candidate
        self._event_byte_count -= candidate.event.byte_count
        return candidate

    def _evict_entry(self, position: CandidatePosition) -> None:
        event_id = self._pop_entry(position).id
        self._positions_by_id[event_id].remove(position)
        if not self._positions_by_id[event_id]:
            del self._positions_by_id[event_id]

    def select_candidates(
        self,
        model: Model,
        query_strategies: Sequence[QueryStrategy],
        queried_events: Sequence[StoredEvent],
        rng: np.random.Generator,
    ) -> list[SelectedCandidate]:
        """Rescore the pool with `model`; remove and return the top candidate for each strategy.

        Candidates that are close to `queried_events` are less likely to be selected.
        """
        candidates = self._list_distinct_candidates()
        if not candidates or not query_strategies:
            return []
        rows = self._feature_cache.decode_features(
            model.decoder, [*map(attrgetter("event"), candidates), *queried_events]
        )
        features, queried_features = rows[: len(candidates)], rows[len(candidates) :]
        margins = model.predict_margins(features)
        scores_by_strategy = {
            strategy: compute_acquisition_scores(strategy, model, features, margins)
            for strategy in set(query_strategies) - {"outlier"}
        }
        if "random" in query_strategies:
            # Rank members of the uniform sample first: only they are an unbiased sample.
            is_sampled = np.array([candidate.probability is not None for candidate in candidates])
            scores_by_strategy["random"] = rng.random(len(candidates)) + is_sampled
        diversity_strategies = DIVERSITY_WEIGHTED_STRATEGIES & scores_by_strategy.keys()
        for strategy in diversity_strategies:
            scores_by_strategy[strategy] = sigmoid(scores_by_strategy[strategy].astype(np.float64))
        point_sets = (features, model.baseline_row, queried_features)
        outlier_distances = NearestPointDistances(*map(model.scale_for_outliers, point_sets))
        columns = np.flatnonzero(model.feature_weights)
        diversity_distances = NearestPointDistances(
            *(rows.take(columns, axis=-1) * model.feature_weights[columns] for rows in point_sets)
        )
        min_diversity = (
            0.1 * np.median(diversity_distances.squared_distances) + 1e-9
            if diversity_strategies
            else 0
        )
        is_available = np.ones(len(candidates), bool)
        selections = []
        for strategy in query_strategies[: len(candidates)]:
            scores = (
                outlier_distances.squared_distances
                if strategy == "outlier"
                else scores_by_strategy[strategy]
            )
            if strategy in DIVERSITY_WEIGHTED_STRATEGIES:
                scores = scores * (diversity_distances.squared_distances + min_diversity)
            row_index = int(np.where(is_available, scores, -np.inf).argmax())
            is_available[row_index] = False
            outlier_distances.add_reference_row(row_index)
            diversity_distances.add_reference_row(row_index)
            selections.append(SelectedCandidate(candidates[row_index], strategy))
            self.remove(candidates[row_index].id)
        return selections

    def _list_distinct_candidates(self) -> list[Candidate]:
        if len(self._positions_by_id) == len(self._entries):
            return self.list_candidates()
        return [
            candidate
            for position, (candidate, _) in self._entries.items()
            if self._positions_by_id[candidate.id][0] is position
        ]
