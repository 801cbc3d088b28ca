"""A scorer that follows the models topic and, with --entity, the changelog topic."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from skewline.bus.port import Bus
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.drivers.model_reader import open_model_reader
from skewline.drivers.snapshot_driver import SnapshotDriver
from skewline.messages.topics import Topics
from skewline.scorer.scorer import Scorer
from skewline.step_output import StepOutput


class ScorerDriver:
    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        scorer: Scorer,
        exit_stack: ExitStack,
        output: StepOutput,
        *,
        changelog: ChangelogDriver | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """`changelog` holds the scorer's aggregates. `exit_stack` closes the driver's readers."""
        self.scorer, self.changelog = scorer, changelog
        self._snapshots: SnapshotDriver | None = None
        if changelog:
            changelog.open_session(exit_stack, output, on_progress)
            self._snapshots = exit_stack.enter_context(
                closing(SnapshotDriver(bus, topics, changelog))
            )
        self._model_reader = open_model_reader(
            bus, topics, scorer.model_registry, exit_stack, output
        )
        self.topic_ids = {topics.models: self._model_reader.topic_id}
        """The driver must be replaced when one of these topics is recreated."""
        if changelog:
            self.topic_ids[topics.changelog] = changelog.topic_id
            self.topic_ids[topics.snapshots] = bus.get_topic_id(topics.snapshots)

    def refresh_serving_model(self, output: StepOutput) -> None:
        self.scorer.model_registry.apply_records(self._model_reader.poll(), output)
        self.scorer.refresh_serving_model(output)

    def begin_transaction(self, now: float, output: StepOutput, *, writes_snapshots: bool) -> None:
        """Call it just before a transaction's first step, so that the aggregates are fresh."""
        if self.changelog and self._snapshots:
            self.changelog.merge_available(now, output)
            if writes_snapshots:
                self._snapshots.append_records_if_due(now, output)

    def on_commit(self) -> None:
        self.scorer.on_commit()
        if self._snapshots:
            self._snapshots.on_commit()

    def on_abort(self) -> None:
        self.scorer.on_abort()
        if self._snapshots:
            self._snapshots.close()
