"""The trainer's poll loop. The member assigned the labels topic's only partition is the leader."""

import time
from contextlib import ExitStack, closing

from skewline import metrics
from skewline.bus.group_member import Assignment, TransactionalGroupMember
from skewline.bus.role_topics import get_topic_operations
from skewline.drivers.state_recovery import restore_state
from skewline.drivers.trainer_driver import TrainerDriver
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.metrics import MetricsBuffer
from skewline.runtime.archive_worker import ArchiveWorker
from skewline.runtime.background_fit import BackgroundFitRunner
from skewline.runtime.monitor import log
from skewline.runtime.role import IDLE_POLL_SECONDS, Role
from skewline.runtime.segment_roller import SegmentRoller
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState
from skewline.trainer.trainer import Trainer

_STEP_INTERVAL_SECONDS = 0.1
_BUSY_STEP_INTERVAL_SECONDS = 1.0
"""A step has a fixed CPU cost, which would slow a scorer with a backlog in the same process."""
_BACKLOG_RECORD_COUNT = 500
"""After a step that consumed or produced this many records, the next one starts at once."""


class TrainerRole(Role):
    name = "trainer"
    _last_driver: TrainerDriver | None = None
    """The latest session's driver, whose state is the only copy if the state topic is deleted."""

    def _run_session(self, exit_stack: ExitStack) -> None:
        topics = self._provision_topics()
        self._archive_topic_ids = self._prepare_archive()
        self._segment_roller = SegmentRoller(self._bus, topics)
        self._report_topic_problems(get_topic_operations(self._settings, self.name))
        member = exit_stack.enter_context(
            closing(TransactionalGroupMember(self._bus, topics.labels, self._group_id))
        )
        exit_stack.callback(self._report_leadership, False)
        self._report_leadership(False)
        while self._is_running():
            self._report_health()
            poll_result = member.poll(IDLE_POLL_SECONDS)
            if isinstance(poll_result, Assignment) and poll_result.partitions:
                with ExitStack() as reader_stack:
                    self._run_as_leader(member, topics, reader_stack)
                if member.offsets:
                    # Still the leader, at an unexpected offset: a new session recovers from it.
                    return
                self._topic_ids = {}
                member.close_producer()
                self._report_leadership(False)
            if isinstance(poll_result, Assignment) and poll_result.is_rebalance_complete:
                # The other trainer stops if it finds the state deleted, and this one rebuilds it.
                self._last_driver = self._get_driver_of_deleted_state(topics)
                log.info("Another trainer is the leader; this trainer is on standby.")
                self._mark_session_started()

    @property
    def _group_id(self) -> str:
        return f"{self._settings.name}.trainer"

    def _run_as_leader(
        self, member: TransactionalGroupMember, topics: Topics, exit_stack: ExitStack
    ) -> None:
        # Fence first: the previous leader's open transaction blocks reads to the end offsets.
        member.fence_producers(self._group_id)
        self._rewrite_deleted_state(member, topics)
        trainer, output = Trainer(self._settings, topics), StepOutput()
        driver = TrainerDriver(
            self._bus,
            topics,
            trainer,
            exit_stack,
            output,
            group_offset=member.offsets[0],
            on_progress=self._report_health,
        )
        self._topic_ids, self._last_driver = driver.topic_ids | self._archive_topic_ids, driver
        start_offsets = {0: trainer.state.checkpoint.next_label_offset}
        needs_seek = member.offsets != start_offsets
        trainer.state.save(output)
        member.commit(output.records, start_offsets)
        self._record_output(output)
        if needs_seek:
            # The next session reads from the offset that was just committed.
            return
        trainer.resume(time.time(), output := StepOutput(), self._report_health)
        archive_worker = None
        if self._settings.uses_archive:
            archive_worker = exit_stack.enter_context(
                closing(ArchiveWorker(self._bus, topics, self._settings, self._monitor))
            )
        self._record_output(output)
        self._report_leadership(True)
        self._mark_session_started()
        self._run_steps(driver, member, topics, archive_worker)

    def _rewrite_deleted_state(self, member: TransactionalGroupMember, topics: Topics) -> None:
        driver = self._get_driver_of_deleted_state(topics)
        if driver and not self._has_other_trainer_continued(topics):
            state = driver.trainer.state
            for batch in state.iter_all_records():
                member.commit([batch], {})
                self._report_health()
            log.warning(
                "The topic %s was deleted. Rebuilt it from memory, with all %s labels.",
                topics.state,
                f"{state.cases.label_count:,}",
            )
        self._last_driver = None

    def _get_driver_of_deleted_state(self, topics: Topics) -> TrainerDriver | None:
        """If the models topic is gone too, the deployment was reset on purpose."""
        driver = self._last_driver
        is_state_deleted = (
            driver
            and self._bus.get_topic_id(topics.state) != driver.topic_ids[topics.state]
            and self._bus.get_topic_id(topics.models) == driver.topic_ids[topics.models]
        )
        return driver if is_state_deleted else None

    def _has_other_trainer_continued(self, topics: Topics) -> bool:
        state = TrainerState(topics.state)
        restore_state(self._bus, topics, state, StepOutput(), self._report_health)
        return state.checkpoint.state_topic_id == self._bus.get_topic_id(topics.state)

    def _run_steps(
        self,
        driver: TrainerDriver,
        member: TransactionalGroupMember,
        topics: Topics,
        archive_worker: ArchiveWorker | None,
    ) -> None:
        trainer = driver.trainer
        fit_runner = BackgroundFitRunner(trainer.retrainer)
        while self._is_running():
            self._report_health()
            start_time, output = time.monotonic(), StepOutput()
            labels = member.poll(0)
            if isinstance(labels, Assignment):
                expected_offsets = {0: trainer.state.checkpoint.next_label_offset}
                if labels.is_rebalance_complete and member.offsets != expected_offsets:
                    # Another trainer leads or has led meanwhile, or the topic has changed.
                    return
                labels = ConsumerBatch(topics.labels)
            if labels:
                # These may be from a recreated topic whose first records the consumer skipped.
                self.check_topic_ids([topics.labels])
                self._report_health()
            result_count = 0
            if member.offsets:
                result_count = archive_worker.exchange(trainer, output) if archive_worker else 0
                driver.step(labels, time.time(), output)
                fit_runner.poll(output, is_process_busy=self._should_yield(trainer))
                self._segment_roller.append_if_due(start_time, output)
                if output.records or output.offsets:
                    member.commit(output.records, output.offsets)
                self._record_output(output)
            if max(len(labels), len(output.records), result_count) < _BACKLOG_RECORD_COUNT:
                is_idle = not output.records and not fit_runner.is_fitting
                self._wait_for_next_step(trainer, start_time, is_idle=is_idle)

    def _should_yield(self, trainer: Trainer) -> bool:
        """A scorer with a backlog gets the CPU, but not before the first trained model."""
        model = trainer.model_registry.serving_model
        return self._monitor.has_scorer_backlog and model is not None and model.is_trained

    def _wait_for_next_step(self, trainer: Trainer, start_time: float, *, is_idle: bool) -> None:
        interval_seconds = IDLE_POLL_SECONDS if is_idle else _STEP_INTERVAL_SECONDS
        self._stop_event.wait(start_time + interval_seconds - time.monotonic())
        while (
            self._should_yield(trainer)
            and time.monotonic() - start_time < _BUSY_STEP_INTERVAL_SECONDS
            and not self._stop_event.wait(_STEP_INTERVAL_SECONDS)
        ):
            continue

    def _report_leadership(self, is_leader: bool) -> None:
        # Clear the trainer's gauges on standby, so that it does not export stale values.
        trainer_gauges = [
            metric
            for metric in metrics.METRIC_DEFINITIONS
            if metric.role == "trainer" and metric.kind == "gauge"
        ]
        metrics_buffer = MetricsBuffer(
            gauges={} if is_leader else {metric: {} for metric in trainer_gauges}
        )
        metrics_buffer.set_gauge(metrics.TRAINER_IS_LEADER, is_leader)
        self._monitor.merge_metrics(metrics_buffer)
