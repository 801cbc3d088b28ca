"""Scores batches of events and outputs scores, dead letters and candidates."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skewline.aggregates.store import AggregateStore
from skewline.events.redaction import (
    MAX_STORED_EVENT_BYTES,
    MAX_STORED_EVENT_DEPTH,
    EventRedactor,
)
from skewline.events.wire_format import WireDecoder
from skewline.features.aggregate_columns import AggregateBatch, list_aggregate_paths
from skewline.features.decoder import DecodedBatch, Decoder
from skewline.messages.candidates import INITIAL_SAMPLE_SIZE
from skewline.messages.layout import Layout
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.model.model_registry import ModelRegistry
from skewline.model.prediction import predict
from skewline.model.reasons import ReasonBuilder
from skewline.model.serving_model import Model
from skewline.scorer.aggregator import create_aggregator
from skewline.scorer.archiver import Archiver
from skewline.scorer.candidate_selector import CandidateSelector
from skewline.scorer.decider import Decider
from skewline.scorer.event_validator import EventValidator
from skewline.scorer.intake import Intake, SelectedBatch
from skewline.scorer.privacy_checker import PrivacyChecker
from skewline.scorer.score_publisher import publish_scores
from skewline.scorer.selection_window import ScoredBatch, build_entries
from skewline.scorer.stream_monitor import StreamMonitor
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput

MAX_PENDING_BYTES = 64 * 2**20
_MISMATCH_BATCH_SIZE = 1000


class _PendingBatch(NamedTuple):
    batch: SelectedBatch
    decoder: Decoder
    decoded_batch: DecodedBatch
    """The features of `batch.events`."""


class Scorer:
    def __init__(
        self,
        settings: LearningSettings,
        topics: Topics,
        rng: np.random.Generator,
        position_id_prefix: str | None = None,
        aggregate_store: AggregateStore | None = None,
        wire_decoder: WireDecoder | None = None,
    ):
        """`position_id_prefix` replaces the topic name in default ids. It is not JSON-escaped."""
        self._aggregator = create_aggregator(settings, aggregate_store)
        self._aggregate_paths = set(list_aggregate_paths(settings))
        self._intake = Intake(settings, topics, wire_decoder or WireDecoder())
        self._topics, self._position_id_prefix = topics, position_id_prefix
        self.model_registry = ModelRegistry(settings.id, settings.redact)
        self.decider = Decider(settings.tiers, *rng.spawn(1))
        self._id_decoder = Decoder(Layout(), settings.id)
        redactor = EventRedactor(settings.redact)
        self._candidate_selector = CandidateSelector(settings, topics, rng, redactor)
        self._archiver = Archiver(topics.archive, redactor) if settings.uses_archive else None
        self._reason_builder = ReasonBuilder(redactor)
        self._event_validator = EventValidator(topics, include_payload=not settings.redact)
        self._stream_monitor = StreamMonitor(settings, redactor, self._candidate_selector)
        self._layout_monitor = self._stream_monitor.layout_monitor
        self._privacy_checker = PrivacyChecker(settings, self._aggregator)
        self._unchecked_batches: list[_PendingBatch] = []
        """Batches whose ids may be card numbers. Nothing is published for them."""
        self._pending_batches: deque[_PendingBatch] = deque()
        self._initial_sample_count = self._committed_sample_count = 0
        self.fatal_error: str | None = None
        """Set for `privacy_error`, or 99% invalid records. The caller commits, then exits."""
        self.privacy_error: str | None = None
        """Set if the ids are card numbers, or if an entity field needs a secret hash key."""

    @property
    def is_waiting_for_model(self) -> bool:
        """True while events are buffered, with their offsets uncommitted, for the first model."""
        return bool(self._pending_batches) and not self.model_registry.serving_model

    @property
    def wait_reason(self) -> str:
        """The cause of `is_waiting_for_model`, and its remedy."""
        if self._candidate_selector.publisher.has_published_candidates or not self._pending_batches:
            return "there is no model yet; check that a trainer is running with the same --name"
        return (
            "there is no model yet, and the trainer can sample none of the first events: each is "
            f"over {MAX_STORED_EVENT_BYTES // 1024} KiB or {MAX_STORED_EVENT_DEPTH} levels deep; "
            "remove the large fields with --redact"
        )

    @property
    def accepts_events(self) -> bool:
        batches = [pending.batch for pending in self._pending_batches]
        return (
            sum(len(batch.events) for batch in batches) < INITIAL_SAMPLE_SIZE
            and sum(batch.records.count_value_bytes() for batch in batches) < MAX_PENDING_BYTES
        )

    def set_partition_fraction(self, partition_fraction: float) -> None:
        """Set this scorer's fraction of the events topic's partitions, after a rebalance."""
        self._candidate_selector.partition_fraction = partition_fraction
        self._layout_monitor.partition_fraction = partition_fraction
        self.decider.set_partition_fraction(partition_fraction)

    def on_commit(self) -> None:
        """The caller has committed the output of every step so far."""
        # Buffered events have no committed offset, so an abort would sample them again.
        if not self._pending_batches:
            self._committed_sample_count = self._initial_sample_count
        if self._aggregator:
            self._aggregator.on_commit()

    def on_abort(self) -> None:
        """The caller has discarded the uncommitted output, whose events will be consumed again."""
        self._initial_sample_count = self._committed_sample_count
        self._pending_batches.clear()
        self._unchecked_batches.clear()
        self._privacy_checker.reset()
        self._layout_monitor.discard_published_sample()
        self._candidate_selector.reset()
        if self._aggregator:
            self._aggregator.on_abort()

    def refresh_serving_model(self, output: StepOutput) -> None:
        """Select the serving model from the records applied to `model_registry`."""
        model_registry = self.model_registry
        previous_model = model_registry.serving_model
        if (
            model_registry.select_serving_model(output)
            and (model := model_registry.serving_model)
            and (
                not previous_model
                or previous_model.is_trained != model.is_trained
                or model_registry.pinned_model
            )
        ):
            output.log_info(f"Scoring with model {model.record.version} ({model.record.stage}).")
            paths = {field.path for field in model.record.layout.aggregates}
            if missing_count := len(paths - self._aggregate_paths):
                output.log_warning(
                    f"{missing_count} aggregates of model {model.record.version} are not computed, "
                    "so its scores are worse. Give the scorers and the trainer the same --time, "
                    "--entity and --amount, and unpin a model that predates a change to them."
                )
        if model := model_registry.serving_model:
            self.decider.set_model(model)
        model_registry.report_metrics(output.metrics)

    def step(
        self, batch: ConsumerBatch, now: float, output: StepOutput, *, wait_for_model: bool = True
    ) -> None:
        model = self.model_registry.serving_model
        if model and self._aggregator:
            self._aggregator.set_layout(model.record.layout)
        if batch:
            pending_batch = self._decode_batch(self._intake.select_events(batch))
            self._unchecked_batches.append(pending_batch)
            self.privacy_error = self.privacy_error or self._privacy_checker.find_error(
                pending_batch.batch, pending_batch.decoded_batch.ids
            )
        if self.privacy_error:
            self.fatal_error = self.privacy_error
            return
        if not (self._privacy_checker.is_undecided and wait_for_model):
            self._accept_unchecked_batches(model, now, output)
        while self._pending_batches and not (wait_for_model and self._should_buffer(model, now)):
            pending_batch = self._pop_pending_batch()
            self._score_batch(pending_batch, now, output)
            output.offsets.update(pending_batch.batch.records.get_next_offsets())

    def _decode_batch(self, batch: SelectedBatch) -> _PendingBatch:
        model = self.model_registry.serving_model
        decoder = model.decoder if model else self._id_decoder
        decoded_batch = batch.decode_events(model) if model else decoder.decode(batch.events.values)
        return _PendingBatch(batch, decoder, decoded_batch)

    def _pop_pending_batch(self) -> _PendingBatch:
        """Split a large batch during a layout mismatch, so that its remainder can be buffered."""
        pending_batch = self._pending_batches.popleft()
        batch, row_count = pending_batch.batch, len(pending_batch.batch.records)
        if row_count <= _MISMATCH_BATCH_SIZE or not self._layout_monitor.is_buffering_imminent:
            return pending_batch
        tail = batch.slice_rows(_MISMATCH_BATCH_SIZE, row_count)
        self._pending_batches.appendleft(self._decode_batch(tail))
        return self._decode_batch(batch.slice_rows(0, _MISMATCH_BATCH_SIZE))

    def _should_buffer(self, model: Model | None, now: float) -> bool:
        if model:
            return self._layout_monitor.should_buffer_events(model.record.layout, now)
        # If none of the buffered records is valid, there is nothing that a model could score.
        return self._initial_sample_count > 0

    def _accept_unchecked_batches(
        self, model: Model | None, now: float, output: StepOutput
    ) -> None:
        for pending_batch in self._unchecked_batches:
            self._pending_batches.append(pending_batch)
            if self._initial_sample_count < INITIAL_SAMPLE_SIZE and (
                not model or model.record.layout.sampled_count < INITIAL_SAMPLE_SIZE
            ):
                self._publish_initial_sample(now, output)
        self._unchecked_batches.clear()

    def _publish_initial_sample(self, now: float, output: StepOutput) -> None:
        """Sample the last pending batch."""
        valid_batches = [
            pending.batch.events.remove_rows(pending.decoded_batch.rejected_rows)
            for pending in self._pending_batches
        ]
        event_count = min(len(valid_batches[-1]), INITIAL_SAMPLE_SIZE - self._initial_sample_count)
        self._initial_sample_count += event_count
        if event_count:
            aggregator = self._aggregator
            aggregates = aggregator.preview_events(valid_batches, now) if aggregator else None
            batch = self._apply_id_prefix(valid_batches[-1])
            ids = self._pending_batches[-1].decoded_batch.ids
            entries = build_entries(batch, ids, aggregates, range(event_count))
            self._candidate_selector.publish_initial_sample(batch, entries, now, output)

    def _score_batch(self, pending_batch: _PendingBatch, now: float, output: StepOutput) -> None:
        model = self.model_registry.serving_model
        if pending_batch.decoder is not (model.decoder if model else self._id_decoder):
            pending_batch = self._decode_batch(pending_batch.batch)
        self._intake.publish_skipped_records(pending_batch.batch, output)
        batch = self._validate_batch(pending_batch, model, output)
        decoded_batch = pending_batch.decoded_batch
        if not batch:
            return
        aggregates = self._aggregator.add_events(batch, now, output) if self._aggregator else None
        scored_batch = self._predict_and_decide(batch, decoded_batch, aggregates, model, output)
        flagged_mask = scored_batch.flagged_mask
        reasons = (
            self._reason_builder.build_reasons(model, decoded_batch, aggregates, flagged_mask)
            if model
            else []
        )
        publish_scores(self._topics.scores, scored_batch, reasons, model, output)
        self._candidate_selector.add_scored_batch(scored_batch, model, now, output)
        if self._archiver:
            decisions = scored_batch.decisions.list_flagged_names()
            self._archiver.archive_batch(
                scored_batch,
                decoded_batch,
                model,
                now,
                output,
                decisions=decisions,
                reasons=reasons,
            )
        self._stream_monitor.update(
            self.model_registry, pending_batch.batch, decoded_batch, scored_batch, now, output
        )

    def _validate_batch(
        self, pending_batch: _PendingBatch, model: Model | None, output: StepOutput
    ) -> ConsumerBatch:
        """Return the valid events of the batch. Dead-letter the invalid records."""
        validator, (batch, _, decoded_batch) = self._event_validator, pending_batch
        errors = batch.list_errors(decoded_batch.rejected_rows)
        validator.reject_rows(batch.records, errors, output)
        if message := validator.check_invalid_fraction(batch.records.topic, has_model=bool(model)):
            self.fatal_error = message
        return self._apply_id_prefix(batch.events.remove_rows(decoded_batch.rejected_rows))

    def _apply_id_prefix(self, valid_batch: ConsumerBatch) -> ConsumerBatch:
        """After validation, a batch's `topic` is used only in default ids."""
        return replace(valid_batch, topic=self._position_id_prefix or valid_batch.topic)

    def _predict_and_decide(
        self,
        batch: ConsumerBatch,
        decoded_batch: DecodedBatch,
        aggregates: AggregateBatch | None,
        model: Model | None,
        output: StepOutput,
    ) -> ScoredBatch:
        ids, features = decoded_batch.ids, decoded_batch.features
        if model is None:
            decisions = self.decider.decide_unscored(len(batch))
            return ScoredBatch(batch, ids, aggregates, features, None, decisions)
        model.decoder.write_aggregates(features, aggregates)
        predictions = predict(model, features)
        decisions = self.decider.decide_events(model, features, predictions.margins, output.metrics)
        return ScoredBatch(batch, ids, aggregates, features, predictions, decisions)
