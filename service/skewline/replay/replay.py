"""Runs the service's scorer and trainer on a file whose labels answer the queries."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from skewline.datasets.columns import UNKNOWN_LABEL
from skewline.datasets.windows import Window
from skewline.drivers.in_process import InProcessPipeline
from skewline.errors import SkewlineError
from skewline.messages.public import Query
from skewline.messages.records import ConsumerBatch
from skewline.messages.score_decoding import ScoreMessage, decode_score
from skewline.messages.topics import DEFAULT_ARCHIVE_RETENTION_SECONDS
from skewline.replay.chargebacks import ChargebackSchedule
from skewline.replay.measurements import add_measurements
from skewline.replay.result import ReplayResult
from skewline.replay.reviewers import SimulatedReviewers
from skewline.replay.score_log import ScoreLog
from skewline.replay.time_unit_check import find_time_unit_warning
from skewline.replay.window_filter import WindowFilter
from skewline.settings.commands import ReplaySettings
from skewline.step_output import LogMessage, StepOutput
from skewline.trainer import quality
from skewline.trainer.training.retrainer import INITIAL_FIT_DELAY_SECONDS

SECONDS_PER_EVENT = 0.01
"""The simulated interval between events when the file has no time column."""
_MIN_LABEL_CHANGE_FRACTION = 0.03
"""The service also refits for fewer new labels, which would make a replay slow."""
_MAX_WARNING_COUNT = 100
_UNSCORED_ROW = ScoreMessage(id="", score=None, flagged=False, stage="waiting", model=None)


@dataclass(frozen=True)
class ReplayCallbacks:
    on_scores: Callable[[list[int], list[ScoreMessage]], None] = lambda rows, scores: None
    on_query: Callable[[Query], None] = lambda query: None
    on_progress: Callable[[ReplayResult], None] = lambda result: None
    get_answer: Callable[[Query, bool], bool] = lambda query, true_label: true_label
    """Returns the simulated reviewer's label, given the query and the true label."""


class Replay:
    def __init__(self, settings: ReplaySettings, callbacks: ReplayCallbacks | None = None) -> None:
        self._settings, self._callbacks = settings, callbacks or ReplayCallbacks()
        self._pipeline = InProcessPipeline(
            self._record_output,
            archive_retention_seconds=DEFAULT_ARCHIVE_RETENTION_SECONDS
            + settings.chargeback_delay.seconds,
        )
        self._topics = self._pipeline.topics
        self._true_labels = np.empty(0, np.int8)
        self._reviewers = SimulatedReviewers(settings, self._callbacks.get_answer)
        self._queried_rows: list[int] = []
        self._chargebacks = ChargebackSchedule(settings)
        self._window_filter = WindowFilter(settings)
        self._result = ReplayResult(skip_counts=self._window_filter.skip_counts)

    def run(self, windows: Iterable[Window], freeze_row: int | None = None) -> ReplayResult:
        result, start_time, learned_row_count = self._result, None, 0
        with closing(ScoreLog(self._settings)) as score_log:
            for file_window in windows:
                if not (window := self._window_filter.select_rows(file_window)).events:
                    self._report_scores(file_window, window, [])
                    continue
                result.row_count += len(window.events)
                result.window_count += 1
                now = (
                    result.row_count * SECONDS_PER_EVENT
                    if window.ends_at is None
                    else window.ends_at
                )
                if start_time is None:
                    start_time = now if window.starts_at is None else window.starts_at
                    self._start_roles(start_time, has_times=window.times is not None)
                result.duration_seconds = None if window.ends_at is None else now - start_time
                self._record_true_labels(window)
                self._report_scores(file_window, window, self._score_window(window, now, score_log))
                if (
                    freeze_row is None
                    or result.row_count + result.skip_counts.total() <= freeze_row
                ):
                    self._run_learning_step(now)
                    learned_row_count = result.row_count
                else:
                    self._pipeline.stop_trainer()
                self._callbacks.on_progress(result)
            self._window_filter.require_selected_rows(result.row_count)
            if start_time is not None and result.duration_seconds is not None:
                end_time = start_time + result.duration_seconds
                if text := find_time_unit_warning(self._settings, start_time, end_time):
                    result.log_messages.append(LogMessage(text, is_warning=True))
            self._finalize_result(score_log, None if freeze_row is None else learned_row_count)
        return result

    def _start_roles(self, start_time: float, *, has_times: bool) -> None:
        # `_window_filter` has applied the conditions, and removed the envelopes that they can name.
        settings = self._settings.model_copy(update={"where": ()})
        # A file's times, which may be in any format, become the records' timestamps.
        self._pipeline.start_scorer(
            settings.copy_with_record_timestamps() if has_times else settings
        )
        self._pipeline.start_trainer(self._settings, start_time)

    def _report_scores(
        self, file_window: Window, window: Window, score_messages: list[ScoreMessage]
    ) -> None:
        row_numbers = file_window.row_numbers
        self._callbacks.on_scores(
            row_numbers, _add_unscored_rows(score_messages, window.row_numbers, row_numbers)
        )

    def _record_true_labels(self, window: Window) -> None:
        if (required_length := max(window.row_numbers) + 1) > len(self._true_labels):
            self._true_labels = np.resize(self._true_labels, 2 * required_length)
        self._true_labels[window.row_numbers] = window.labels
        self._result.fraud_count += int((window.labels == 1).sum())
        self._result.unlabelled_count += int((window.labels == UNKNOWN_LABEL).sum())

    def _score_window(self, window: Window, now: float, score_log: ScoreLog) -> list[ScoreMessage]:
        pipeline, event_count = self._pipeline, len(window.events)
        times = window.times
        if times is None:
            times = now - SECONDS_PER_EVENT * np.arange(event_count)[::-1]
        events = ConsumerBatch(
            "rows",
            [0] * event_count,
            window.row_numbers,
            [None] * event_count,
            window.events,
            times.tolist(),
        )
        # Fits run between windows, so only the first model is waited for.
        is_first_window = pipeline.trainer.model_registry.serving_model is None
        output = pipeline.score_events(events, now, wait_for_model=is_first_window)
        if not output.offsets and not pipeline.scorer.fatal_error:
            # The scorer buffers its first events until the trainer publishes an initial model.
            self._step_trainer([], now)
            self._fit_if_due(now)
            self._fit_if_due(now + INITIAL_FIT_DELAY_SECONDS)
            output = pipeline.score_events(ConsumerBatch("rows"), now, wait_for_model=False)
        if pipeline.scorer.fatal_error:
            raise SkewlineError(
                pipeline.scorer.privacy_error
                or "nearly all of the file's rows are not JSON objects; write one object per line"
            )
        score_messages = self._decode_scores(window, output)
        model = pipeline.trainer.model_registry.serving_model
        score_log.append_window(window, score_messages, model)
        self._chargebacks.add_window(window, score_messages, self._result.row_count, now)
        return score_messages

    def _decode_scores(self, window: Window, output: StepOutput) -> list[ScoreMessage]:
        score_messages = list(map(decode_score, output.get_values(self._topics.scores)))
        dead_letter_headers = [
            dict(record.headers)
            for record in output.records
            if record.topic == self._topics.dead_letters
        ]
        dead_letter_details = {
            int(headers["offset"]): headers["detail"].decode() for headers in dead_letter_headers
        }
        if not dead_letter_details:
            return score_messages
        result = self._result
        result.dead_letter_count += len(dead_letter_details)
        result.first_dead_letter = result.first_dead_letter or min(dead_letter_details.items())
        scored_rows = [row for row in window.row_numbers if row not in dead_letter_details]
        return _add_unscored_rows(score_messages, scored_rows, window.row_numbers)

    def _run_learning_step(self, now: float) -> None:
        chargebacks = self._chargebacks.pop_due_labels(self._result.row_count, now)
        self._result.chargeback_count += len(chargebacks)
        self._step_trainer(
            self._reviewers.pop_due_labels(self._result.row_count, now) + chargebacks, now
        )
        # With a zero --label-delay, new queries are answered before the next window.
        if labels := self._reviewers.pop_due_labels(self._result.row_count, now):
            self._step_trainer(labels, now)
        self._fit_if_due(now)

    def _step_trainer(self, label_values: list[bytes], now: float) -> None:
        result = self._result
        output = self._pipeline.step_trainer(label_values, now)
        for query in map(Query.model_validate_json, output.get_values(self._topics.queries)):
            self._callbacks.on_query(query)
            self._queried_rows.append(query.offset)
            true_label = int(self._true_labels[query.offset])
            is_fraud_found = self._reviewers.add_query(query, true_label, result.row_count, now)
            result.query_counts[query.reason] += 1
            result.fraud_counts_by_reason[query.reason] += is_fraud_found

    def _fit_if_due(self, now: float) -> None:
        result, start_time = self._result, perf_counter()
        self._pipeline.fit_if_due(now, _MIN_LABEL_CHANGE_FRACTION)
        result.fitting_seconds += perf_counter() - start_time
        if (model := self._pipeline.trainer.model_registry.serving_model) and model.is_trained:
            result.first_trained_row = result.first_trained_row or result.row_count

    def _record_output(self, output: StepOutput) -> None:
        self._result.metrics.merge(output.metrics)
        warnings = [message for message in output.log_messages if message.is_warning]
        self._result.log_messages += warnings[: _MAX_WARNING_COUNT - len(self._result.log_messages)]

    def _finalize_result(self, score_log: ScoreLog, freeze_row: int | None) -> None:
        result, state = self._result, self._pipeline.trainer.state
        result.wrong_answer_count = self._reviewers.wrong_count
        result.skipped_query_count = self._reviewers.skipped_count
        add_measurements(result, score_log, self._queried_rows, freeze_row)
        result.model, result.labelled_cases = (
            self._pipeline.trainer.model_registry.serving_model,
            state.cases.get_labelled_cases(),
        )
        result.sampled_events = [
            sampled_event.event for sampled_event in state.uniform_sample.list_events()
        ]
        result.flagged_precision = quality.estimate_flagged_precision(result.labelled_cases)


def _add_unscored_rows(
    messages: list[ScoreMessage], scored_rows: list[int], all_rows: list[int]
) -> list[ScoreMessage]:
    """Return one message for each of `all_rows`. `messages` are those of `scored_rows`."""
    if len(scored_rows) == len(all_rows):
        return messages
    messages_by_row = dict(zip(scored_rows, messages, strict=True))
    return [messages_by_row.get(row, _UNSCORED_ROW) for row in all_rows]
