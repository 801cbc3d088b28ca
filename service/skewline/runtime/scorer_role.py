"""The scorer's poll loop."""

import math
import threading
import time
import uuid
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import numpy as np

from skewline import metrics
from skewline.aggregates.store import AggregateStore
from skewline.bus.group_member import Assignment, TransactionalGroupMember
from skewline.bus.port import MAX_POLL_RECORDS, Bus
from skewline.bus.role_topics import get_topic_operations
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.drivers.scorer_driver import ScorerDriver
from skewline.errors import SkewlineError
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.runtime.event_source import EventSource
from skewline.runtime.monitor import Monitor, log
from skewline.runtime.offset_store import OffsetStore
from skewline.runtime.role import IDLE_POLL_SECONDS, Role
from skewline.scorer.scorer import Scorer
from skewline.settings.commands import RunSettings
from skewline.step_output import StepOutput

_MAX_COMMIT_INTERVAL_SECONDS = 0.25
"""During a backlog, one transaction accumulates polls for this long."""
_SHARED_COMMIT_INTERVAL_SECONDS = 0.04
"""The same, and the idle poll's timeout, while other scorers' aggregates depend on these events."""
_MIN_COMMIT_INTERVAL_SECONDS = 0.025
"""A transaction has a fixed cost, so at low event rates events accumulate for this long."""
_LAG_REPORT_INTERVAL_SECONDS = 1.0
_MAX_GROUP_WAIT_SECONDS = 15.0
_RESAMPLE_INTERVAL_SECONDS = 600.0
"""A new session publishes the initial sample again, before the candidates topic drops it."""


class ScorerRole(Role):
    name = "scorer"

    def __init__(
        self, bus: Bus, settings: RunSettings, monitor: Monitor, stop_event: threading.Event
    ):
        super().__init__(bus, settings, monitor, stop_event)
        # Constant across sessions, so that a new session aborts the failed one's open transaction.
        self._instance_id = uuid.uuid4().hex[:12]
        # Resolved once, so that a long wait for Kafka does not advance a relative --from.
        self._start_timestamp = settings.from_.resolve_timestamp(time.time())
        self._last_lag_report_time = 0.0
        self._idle_start_time, self._shares_aggregates = math.inf, False
        topics = Topics(settings.name)
        lock = None if settings.score_port is None else threading.RLock()
        store = AggregateStore(settings, topics.changelog, lock) if settings.entity else None
        self.aggregate_store = store
        self.scorer: Scorer | None = None
        """Set once the aggregates are restored. It outlives a failed session, for POST /score."""
        self._changelog = ChangelogDriver(bus, topics, store) if store else None
        self._source = EventSource(settings, monitor, stop_event)

    def _run_session(self, exit_stack: ExitStack) -> None:
        settings = self._settings
        exit_stack.callback(setattr, self._monitor, "has_scorer_backlog", False)
        if not (partition_count := self._wait_for_events_topic()):
            return
        archive_topic_ids = self._prepare_archive()
        topics = self._provision_topics(partition_count)
        # The trainer reports on the topics that both roles use.
        trainer_kinds = get_topic_operations(settings, "trainer")
        self._report_topic_problems(
            kind for kind in get_topic_operations(settings, self.name) if kind not in trainer_kinds
        )
        self._offset_store = offset_store = OffsetStore(self._bus, topics, settings)
        # Unseeded: scorers that shared a seed would draw identical random sequences.
        rng, output = np.random.default_rng(), StepOutput()
        id_prefix = offset_store.position_id_prefix
        scorer = Scorer(
            settings, topics, rng, id_prefix, self.aggregate_store, self._source.decoder
        )
        self._source.discard_records()
        # A restore is not repeated, so its messages are recorded even if the session then fails.
        try:
            driver = ScorerDriver(
                self._bus,
                topics,
                scorer,
                exit_stack,
                output,
                changelog=self._changelog,
                on_progress=self._report_health,
            )
        finally:
            self._record_output(output)
        self._topic_ids = (
            driver.topic_ids | archive_topic_ids | {settings.events: offset_store.events_topic_id}
        )
        with closing(self._join_group(scorer)) as member:
            member.fence_producers(f"{settings.name}.scorer.{self._instance_id}")
            self._score_events(driver, member)
        if self._source.is_blocked:
            self._wait_for_schemas(driver)
        else:
            self._wait_for_first_model(driver)

    def _join_group(self, scorer: Scorer) -> TransactionalGroupMember:
        has_models = scorer.model_registry.has_fitted_model()
        return TransactionalGroupMember(
            self._bus,
            self._settings.events,
            f"{self._settings.name}.scorer",
            start_timestamp=self._start_timestamp,
            is_established=has_models and not self._offset_store.is_topic_changed,
            recover_offsets=self._offset_store.recover_offsets,
        )

    def _score_events(self, driver: ScorerDriver, member: TransactionalGroupMember) -> None:
        """Return when the role stops, or events have waited too long for a model or a schema."""
        scorer, wait_start_time = driver.scorer, None
        while self._is_running():
            self._refresh_serving_model(driver)
            has_progressed = self._process_transaction(driver, member)
            if fatal_error := scorer.fatal_error or self._source.fatal_error:
                raise SkewlineError(fatal_error)
            if self._source.get_blocked_seconds() >= _MAX_GROUP_WAIT_SECONDS:
                return
            if scorer.is_waiting_for_model:
                wait_start_time = wait_start_time or time.monotonic()
                self._monitor.set_readiness_error("model", scorer.wait_reason)
                if time.monotonic() - wait_start_time >= _MAX_GROUP_WAIT_SECONDS:
                    return
            elif scorer.model_registry.serving_model or has_progressed:
                wait_start_time = None
                self._monitor.set_readiness_error("model", None)

    def _wait_for_first_model(self, driver: ScorerDriver) -> None:
        """Wait outside the group, where a scorer that does not poll cannot block a rebalance."""
        deadline = time.monotonic() + _RESAMPLE_INTERVAL_SECONDS
        if self._is_running():
            wait_reason = driver.scorer.wait_reason
            log.warning("Not scoring: %s. The events stay in their topic.", wait_reason)
        while self._is_running() and time.monotonic() < deadline:
            self._refresh_serving_model(driver)
            if driver.scorer.model_registry.serving_model:
                return
            self._stop_event.wait(IDLE_POLL_SECONDS)

    def _wait_for_schemas(self, driver: ScorerDriver) -> None:
        """Wait outside the group too. The next session reads the blocked records again."""
        while self._is_running() and self._source.is_blocked:
            self._refresh_serving_model(driver)
            self._source.retry_blocked_batch()

    def _refresh_serving_model(self, driver: ScorerDriver) -> None:
        self._report_health()
        driver.refresh_serving_model(output := StepOutput())
        self.scorer = driver.scorer
        self._record_output(output)

    def _commit(self, scorer: Scorer, member: TransactionalGroupMember, output: StepOutput) -> None:
        offsets, tier_balances = member.offsets | output.offsets, scorer.decider.get_balances()
        offsets_record = self._offset_store.build_record(offsets, tier_balances)
        member.commit([*output.records, offsets_record], output.offsets)

    def _wait_for_events_topic(self) -> int | None:
        """Return the partition count once the topic exists, or None if the role is stopped."""
        topic = self._settings.events
        while self._is_running():
            self._report_health()
            if partition_count := self._bus.get_partition_count(topic):
                return partition_count
            if self._monitor.set_readiness_error(self.name, f"the topic {topic} does not exist"):
                log.warning("The topic %s does not exist. Waiting for it; check --events.", topic)
            self._stop_event.wait(0.25)
        return None

    def _process_transaction(self, driver: ScorerDriver, member: TransactionalGroupMember) -> bool:
        """Return whether an offset advanced."""
        scorer, output, latency_samples = driver.scorer, StepOutput(), []
        start_time, timeout_seconds, max_seconds = (
            None,
            IDLE_POLL_SECONDS,
            _MAX_COMMIT_INTERVAL_SECONDS,
        )
        if self._shares_aggregates:
            timeout_seconds = max_seconds = _SHARED_COMMIT_INTERVAL_SECONDS
        poll_start_time, source = time.monotonic(), self._source
        has_model = scorer.model_registry.serving_model is not None
        while True:
            if scorer.accepts_events:
                poll_result = source.poll(member, timeout_seconds, has_model=has_model)
            else:
                poll_result = ConsumerBatch(self._settings.events)
                self._stop_event.wait(_MIN_COMMIT_INTERVAL_SECONDS)
            if isinstance(poll_result, Assignment):
                self._handle_assignment(driver, member, poll_result)
                return False
            if start_time is None:
                self._check_topic_after_idle_poll(poll_result, poll_start_time)
                driver.begin_transaction(time.time(), output, writes_snapshots=0 in member.offsets)
                start_time = time.monotonic()
            scorer.step(poll_result, time.time(), output)
            latency_samples += (
                [(poll_result.timestamps[0], len(poll_result))] if poll_result else []
            )
            is_backlog_drained = len(poll_result) < MAX_POLL_RECORDS and (
                not poll_result or member.get_lag() < MAX_POLL_RECORDS
            )
            if (
                is_backlog_drained
                or scorer.fatal_error
                or source.fatal_error
                or time.monotonic() - start_time >= max_seconds
            ):
                break
            timeout_seconds = _MIN_COMMIT_INTERVAL_SECONDS
        self._monitor.has_scorer_backlog = not is_backlog_drained
        if output.records or output.offsets:
            self._commit(scorer, member, output)
            driver.on_commit()
        for timestamp, event_count in latency_samples if output.offsets else ():
            output.metrics.observe_histogram(
                metrics.EVENT_LATENCY, max(0, time.time() - timestamp), event_count
            )
        if start_time - self._last_lag_report_time >= _LAG_REPORT_INTERVAL_SECONDS:
            self._last_lag_report_time = start_time
            lag = member.get_lag() + source.count_withheld_records()
            output.metrics.set_gauge(metrics.CONSUMER_LAG, lag)
        self._record_output(output)
        if latency_samples and is_backlog_drained:
            self._stop_event.wait(start_time + _MIN_COMMIT_INTERVAL_SECONDS - time.monotonic())
        return bool(output.offsets)

    def _check_topic_after_idle_poll(self, batch: ConsumerBatch, poll_start_time: float) -> None:
        """A recreation interrupts the stream, and the consumer can resume at its old offset."""
        now = time.monotonic()
        if batch and now - self._idle_start_time >= IDLE_POLL_SECONDS:
            self.check_topic_ids([self._settings.events])
            self._report_health()
        self._idle_start_time = math.inf if batch else min(self._idle_start_time, poll_start_time)

    def _handle_assignment(
        self, driver: ScorerDriver, member: TransactionalGroupMember, assignment: Assignment
    ) -> None:
        scorer = driver.scorer
        driver.on_abort()
        has_other_scorers = 0 < len(assignment.partitions) < assignment.partition_count
        self._shares_aggregates = has_other_scorers and self._changelog is not None
        scorer.set_partition_fraction(len(assignment.partitions) / assignment.partition_count)
        output, topic = StepOutput(), self._settings.events
        if assignment.rewound_partition_count:
            output.log_warning(
                f"{assignment.rewound_partition_count} partitions of {topic} end before their "
                "committed offset, so the topic was recreated or truncated. "
                "Reading them from the log start offset."
            )
        output.report_expired_offsets(topic, assignment.expired_offset_count)
        if assignment.is_new_group:
            start_time_text = datetime.fromtimestamp(self._start_timestamp, UTC).isoformat(
                timespec="seconds"
            )
            start_description = start_time_text if self._start_timestamp else "the earliest event"
            output.log_info(
                f"First start on {topic}: reading from {start_description}, which skips "
                f"{assignment.skipped_offset_count:,} older offsets (see --from)."
            )
        if assignment.partitions:
            if self._settings.tiers:
                balances = self._offset_store.recover_tier_balances(assignment.partitions)
                scorer.decider.set_balances(balances)
            # Otherwise a restart before the first score would resolve later start offsets.
            self._commit(scorer, member, output)
            if self._changelog:
                self._changelog.merge_to_end(output)
            output.log_info(
                f"Scoring {len(assignment.partitions)} of {assignment.partition_count} partitions."
            )
        self._record_output(output)
        has_model = scorer.model_registry.serving_model is not None
        if assignment.has_backlog and not has_model:
            self._monitor.set_readiness_error("model", scorer.wait_reason)
        if has_model or assignment.is_rebalance_complete:
            self._mark_session_started()
