"""One scorer and one trainer on an in-memory bus, in one thread, on the caller's clock."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from skewline.aggregates.store import AggregateStore
from skewline.bus.memory import MemoryBus
from skewline.bus.provision import provision_topics
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.archive_driver import ArchiveDriver
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.drivers.scorer_driver import ScorerDriver
from skewline.drivers.trainer_driver import TrainerDriver
from skewline.events.wire_format import WireDecoder
from skewline.messages.records import ConsumerBatch, ProducerBatch
from skewline.messages.topics import DEFAULT_ARCHIVE_RETENTION_SECONDS, Topics
from skewline.names import TOPIC_KINDS
from skewline.scorer.scorer import Scorer
from skewline.settings.learning import LearningSettings
from skewline.step_output import StepOutput
from skewline.trainer.trainer import Trainer


class InProcessPipeline:
    """Each method commits its step's output to `bus`, passes it to `on_commit`, and returns it."""

    def __init__(
        self,
        on_commit: Callable[[StepOutput], None],
        topics: Topics | None = None,
        *,
        keep_records: bool = False,
        archive_retention_seconds: float = DEFAULT_ARCHIVE_RETENTION_SECONDS,
    ) -> None:
        """Without `keep_records` memory stays bounded, but the roles cannot be restarted."""
        self.bus, self.topics = MemoryBus(), topics or Topics()
        provision_topics(self.bus, self.topics.name, TOPIC_KINDS)
        self._on_commit, self._keep_records = on_commit, keep_records
        self._consumed_topics = {
            self.topics.archive,
            self.topics.models,
            self.topics.candidates,
            self.topics.changelog,
        }
        self._archive_retention_seconds = archive_retention_seconds
        self._archive_ends: deque[tuple[float, int]] = deque()
        # In-memory readers hold no resources, so nothing closes them.
        self._exit_stack = ExitStack()

    def start_scorer(
        self, settings: LearningSettings, wire_decoder: WireDecoder | None = None
    ) -> None:
        output, store, changelog = StepOutput(), None, None
        if settings.entity:
            store = self.aggregate_store = AggregateStore(settings, self.topics.changelog)
            changelog = ChangelogDriver(self.bus, self.topics, store)
        rng = np.random.default_rng(settings.seed)
        self.scorer = Scorer(
            settings, self.topics, rng, aggregate_store=store, wire_decoder=wire_decoder
        )
        self._scorer_driver = ScorerDriver(
            self.bus, self.topics, self.scorer, self._exit_stack, output, changelog=changelog
        )
        self._commit(output)

    def start_trainer(self, settings: LearningSettings, now: float) -> None:
        self.trainer, output = Trainer(settings, self.topics), StepOutput()
        self._trainer_driver = TrainerDriver(
            self.bus, self.topics, self.trainer, self._exit_stack, output
        )
        start_offsets = {0: self.trainer.state.checkpoint.next_label_offset}
        self._label_reader = TopicReader(self.bus, self.topics.labels, start_offsets)
        self._archive_driver = (
            ArchiveDriver(self.bus, self.topics, self._exit_stack)
            if settings.uses_archive
            else None
        )
        self.trainer.resume(now, output)
        self._commit(output)

    def stop_trainer(self) -> None:
        """The scorer continues with the latest model."""
        self._consumed_topics.difference_update([self.topics.candidates, self.topics.archive])

    def score_events(
        self, events: ConsumerBatch, now: float, *, wait_for_model: bool = True
    ) -> StepOutput:
        output = StepOutput()
        self._scorer_driver.refresh_serving_model(output)
        self._scorer_driver.begin_transaction(now, output, writes_snapshots=self._keep_records)
        if not self._keep_records:
            self.bus.delete_records(self.topics.changelog)
        self.scorer.step(events, now, output, wait_for_model=wait_for_model)
        self._commit(output)
        self._scorer_driver.on_commit()
        return output

    def step_trainer(self, label_values: Sequence[bytes | None], now: float) -> StepOutput:
        """Append `label_values` to the labels topic, and step until every label is consumed."""
        output, topics = StepOutput(), self.topics
        self.bus.write(ProducerBatch(topics.labels, [None] * len(label_values), label_values))
        self._trainer_driver.step(self._poll_labels(), now, output)
        while labels := self._poll_labels():
            self._trainer_driver.step(labels, now, output)
        if self._archive_driver:
            self._join_archived_events(self._archive_driver, now, output)
        if not self._keep_records:
            self._scorer_driver.refresh_serving_model(output)
            for topic in (topics.labels, topics.candidates, topics.models):
                self.bus.delete_records(topic)
        return self._commit(output)

    def _poll_labels(self) -> ConsumerBatch:
        """The bus stamps records with the wall clock. Without that, labels are dated by `now`."""
        return replace(self._label_reader.poll(), timestamps=())

    def _join_archived_events(self, driver: ArchiveDriver, now: float, output: StepOutput) -> None:
        driver.update_requests(self.trainer.take_lookup_changes())
        results = list(driver.index_available_blocks(output))
        while driver.has_unsearched_ids:
            results += driver.search_ids(output)
        self._apply_archive_retention(now)
        if results:
            self.trainer.apply_lookup_results(results, output)
            self._trainer_driver.step(ConsumerBatch(self.topics.labels), now, output)

    def _apply_archive_retention(self, now: float) -> None:
        end_offset = self.bus.get_partition_log(self.topics.archive, 0).end_offset
        self._archive_ends.append((now, end_offset))
        while now - self._archive_ends[0][0] > self._archive_retention_seconds:
            self.bus.delete_records(self.topics.archive, self._archive_ends.popleft()[1])

    def fit_if_due(self, now: float, min_change_fraction: float = 0.0) -> StepOutput:
        output, retrainer = StepOutput(), self.trainer.retrainer
        if job := retrainer.create_job_if_due(now, min_change_fraction):
            retrainer.publish_model(job.run(), output)
        return self._commit(output)

    def _commit(self, output: StepOutput) -> StepOutput:
        for batch in output.records:
            if self._keep_records or batch.topic in self._consumed_topics:
                self.bus.write(batch)
        self._on_commit(output)
        return output
