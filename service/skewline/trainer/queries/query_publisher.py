"""Convert budget tokens, and the events of a `queue-tier`, into records on the queries topic."""

from datetime import UTC, datetime

import numpy as np

from skewline import metrics
from skewline.events.parsing import parse_event
from skewline.messages.candidates import Candidate
from skewline.messages.public import Query, Reason
from skewline.messages.records import ProducerBatch
from skewline.messages.state import AuditReservoir, Case, Prediction, QueryMetadata
from skewline.messages.topics import Topics
from skewline.model.serving_model import Model
from skewline.selection.query_strategies import (
    REASON_BY_STRATEGY,
    QueryStrategy,
    get_strategy_weights,
    select_strategy,
    shift_weights_by_yield,
)
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput
from skewline.trainer.predictions import predict_events
from skewline.trainer.queries.candidate_pool import CandidatePool, SelectedCandidate
from skewline.trainer.state.trainer_state import TrainerState

_TOKEN_EPSILON = 1e-9


class QueryPublisher:
    def __init__(
        self, settings: LearningSettings, topics: Topics, state: TrainerState, pool: CandidatePool
    ) -> None:
        self._settings, self._topic, self._state, self._pool = settings, topics.queries, state, pool

    def add_budget_tokens(
        self, *, event_count: int, elapsed_seconds: float, output: StepOutput
    ) -> None:
        granted_tokens = self._settings.budget.compute_tokens(
            event_count=event_count, elapsed_seconds=elapsed_seconds
        )
        self._state.update_checkpoint(
            budget_tokens=self._state.checkpoint.budget_tokens + granted_tokens
        )
        output.metrics.increment_counter(metrics.BUDGET_GRANTED, granted_tokens)

    def add_audit_candidate(self, candidate: Candidate) -> None:
        """Reservoir-sample one event, uniformly among those flagged since the last audit."""
        reservoir = self._state.checkpoint.audit_reservoir
        flagged_count = reservoir.flagged_count + candidate.audit_weight
        is_sampled = self._create_rng().integers(flagged_count) < candidate.audit_weight
        event_id = candidate.id if is_sampled else reservoir.event_id
        self._state.update_checkpoint(
            audit_reservoir=AuditReservoir(event_id=event_id, flagged_count=flagged_count)
        )

    def _create_rng(self) -> np.random.Generator:
        """Seed it from the checkpoint, so that a restart does not change the random draws."""
        checkpoint = self._state.checkpoint
        spawn_key = (checkpoint.query_count, checkpoint.audit_reservoir.flagged_count)
        return np.random.default_rng(
            np.random.SeedSequence(self._settings.seed, spawn_key=spawn_key)
        )

    def publish_queries(self, model: Model | None, now: float, output: StepOutput) -> None:
        checkpoint = self._state.checkpoint
        capacity = self._get_remaining_capacity(is_queued=False)
        query_count = min(int(checkpoint.budget_tokens + _TOKEN_EPSILON), capacity)
        selections: list[SelectedCandidate] = []
        if model and query_count > 0:
            strategy_weights = get_strategy_weights(model, self._settings.strategy)
            # With a predictor, --strategy uncertainty is the papers' method, and nothing else.
            if not model.is_trained and "random" in strategy_weights:
                cases = self._state.cases.get_recent_labelled_cases()
                strategy_weights = shift_weights_by_yield(strategy_weights, cases)
            query_strategies = [
                select_strategy(checkpoint.query_count + index, strategy_weights)
                for index in range(query_count)
            ]
            selections = self._select_and_publish_queries(model, query_strategies, now, output)
        # Cap unspent tokens at 1 so that an idle period cannot cause a burst of queries.
        remaining_tokens = min(max(checkpoint.budget_tokens - len(selections), 0.0), 1.0)
        self._state.update_checkpoint(
            budget_tokens=remaining_tokens, query_count=checkpoint.query_count + len(selections)
        )

    def _select_and_publish_queries(
        self, model: Model, query_strategies: list[QueryStrategy], now: float, output: StepOutput
    ) -> list[SelectedCandidate]:
        self._pool.remove_expired(now)
        selections, reservoir = [], AuditReservoir()
        if "audit" in query_strategies:
            reservoir = self._state.checkpoint.audit_reservoir
            self._state.update_checkpoint(audit_reservoir=AuditReservoir())
        # An event that already has a case is not in the pool, and is audited without a new query.
        if reservoir.event_id and (audit_candidate := self._pool.get_candidate(reservoir.event_id)):
            self._pool.remove(audit_candidate.id)
            selections.append(SelectedCandidate(audit_candidate, "audit"))
            query_strategies.remove("audit")
        selections += self._pool.select_candidates(
            model,
            ["random" if strategy == "audit" else strategy for strategy in query_strategies],
            self._state.cases.get_recently_queried_events(),
            self._create_rng(),
        )
        self._publish_selections(selections, model, now, output)
        if reservoir.event_id and (case := self._state.cases.get(reservoir.event_id)):
            self._state.cases.put(case.model_copy(update={"audit_weight": reservoir.flagged_count}))
        return selections

    def _publish_selections(
        self, selections: list[SelectedCandidate], model: Model, now: float, output: StepOutput
    ) -> None:
        if not selections:
            return
        events = [selection.candidate.event for selection in selections]
        predictions = predict_events(model, events, self._settings.tiers)
        for selection, prediction in zip(selections, predictions, strict=True):
            reason = REASON_BY_STRATEGY[selection.query_strategy]
            version = model.record.version
            self._publish_query(selection.candidate, reason, prediction, version, now, output)

    def queue_event(
        self, candidate: Candidate, score: float, model_version: int, now: float, output: StepOutput
    ) -> None:
        """Query an event of a `queue-tier`, unless it has a query or a label. It costs no token."""
        if self._state.has_case(candidate.id):
            return
        if self._get_remaining_capacity(is_queued=True) <= 0:
            output.metrics.increment_counter(metrics.QUEUE_OVERFLOW)
            return
        self._pool.remove(candidate.id)
        prediction = Prediction(score=score, flagged=True, trained=True)
        self._publish_query(candidate, "flagged", prediction, model_version, now, output)

    def _get_remaining_capacity(self, *, is_queued: bool) -> int:
        """`max_open` limits queued and budgeted queries separately, so neither starves."""
        queued_count = len(self._state.cases.open_queued_ids)
        budgeted_count = len(self._state.cases.open_queries) - queued_count
        open_count = queued_count if is_queued else budgeted_count
        return 0 if self._state.is_full else self._settings.max_open - open_count

    def _publish_query(
        self,
        candidate: Candidate,
        reason: Reason,
        prediction: Prediction,
        model_version: int,
        now: float,
        output: StepOutput,
    ) -> None:
        expires_at = now + self._settings.query_ttl
        self._state.cases.put(
            Case(
                id=candidate.id,
                updated_at=now,
                event=candidate.event,
                query=QueryMetadata(created_at=now, expires_at=expires_at, reason=reason),
                prediction=prediction,
            )
        )
        query = Query(
            id=candidate.id,
            event=parse_event(candidate.event.json),
            score=prediction.score,
            reason=reason,
            model=model_version,
            expires_at=datetime.fromtimestamp(expires_at, UTC),
            partition=candidate.partition,
            offset=candidate.offset,
            aggregates=candidate.event.decode_aggregates(),
            entity_hashes=dict(candidate.event.entity_hashes) or None,
        )
        output.records.append(ProducerBatch.from_record(self._topic, candidate.id, query.encode()))
        output.metrics.increment_counter(metrics.QUERIES, label=reason)
