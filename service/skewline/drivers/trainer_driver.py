"""A trainer that is recovered from its topics, and follows the models and the candidates."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.model_reader import open_model_reader
from skewline.drivers.state_recovery import (
    check_state_is_complete,
    find_first_unread_label_offset,
    is_recreated,
    restore_state,
)
from skewline.messages.records import ConsumerBatch
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from skewline.trainer.trainer import Trainer

_DEFAULT_REFILL_OFFSET_COUNT = 400
"""About one pool of candidates, for a checkpoint that has no `pool_start`."""


class TrainerDriver:
    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        trainer: Trainer,
        exit_stack: ExitStack,
        output: StepOutput,
        *,
        group_offset: int | None = None,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Recover `trainer`. The caller then calls its `resume`, and supplies its labels.

        Those start at the checkpoint's `next_label_offset`. `group_offset` is the consumer group's
        offset in the labels topic, and `exit_stack` closes the driver's readers.
        """
        self._bus, self._topics, self.trainer = bus, topics, trainer
        restore_state(bus, topics, trainer.state, output, on_progress)
        check_state_is_complete(bus, topics, trainer.state)
        trainer.state.update_checkpoint(state_topic_id=bus.get_topic_id(topics.state))
        self._model_reader = open_model_reader(
            bus, topics, trainer.model_registry, exit_stack, output
        )
        self._resolve_label_position(group_offset, output)
        self._refill_pool(output)
        checkpoint = trainer.state.checkpoint
        self._candidate_reader = exit_stack.enter_context(
            closing(TopicReader(bus, topics.candidates, checkpoint.next_candidate_offsets))
        )
        self.topic_ids = {
            topics.models: self._model_reader.topic_id,
            topics.state: checkpoint.state_topic_id,
            topics.labels: checkpoint.labels_topic_id,
            topics.candidates: checkpoint.candidates_topic_id,
        }
        """The driver must be replaced when one of these topics is recreated."""

    def step(self, labels: ConsumerBatch, now: float, output: StepOutput) -> None:
        self.trainer.model_registry.apply_records(self._model_reader.poll(), output)
        self.trainer.step(self._candidate_reader.poll(), labels, now, output)

    def _resolve_label_position(self, group_offset: int | None, output: StepOutput) -> None:
        state, topic = self.trainer.state, self._topics.labels
        saved_offset = state.checkpoint.next_label_offset
        with closing(TopicReader(self._bus, topic)) as reader:
            if is_recreated(reader, state.checkpoint.labels_topic_id, saved_offset):
                output.report_recreated_topic(topic)
                saved_offset = 0
            if group_offset and not state.has_checkpoint:
                output.log_warning(
                    f"{self._topics.state} is empty, although {topic} has been read before. "
                    "Rebuilding it from the retained labels; those without an event wait for it."
                )
            output.report_expired_offsets(topic, reader.log_start_offsets[0] - saved_offset)
            next_offset = find_first_unread_label_offset(self._bus, topic, state, group_offset)
            state.update_checkpoint(labels_topic_id=reader.topic_id, next_label_offset=next_offset)

    def _refill_pool(self, output: StepOutput) -> None:
        state, topic = self.trainer.state, self._topics.candidates
        # Scorers write only to partition 0.
        pool_start = state.checkpoint.pool_start
        saved_offset = state.checkpoint.next_candidate_offsets.get(0, 0)
        start_offset = (
            pool_start.offset if pool_start else saved_offset - _DEFAULT_REFILL_OFFSET_COUNT
        )
        with closing(TopicReader(self._bus, topic, {0: start_offset})) as reader:
            saved_topic_id = state.checkpoint.candidates_topic_id
            state.update_checkpoint(candidates_topic_id=reader.topic_id)
            if is_recreated(reader, saved_topic_id, saved_offset):
                output.report_recreated_topic(topic)
                state.update_checkpoint(next_candidate_offsets={}, pool_start=None)
                return
            if saved_offset:
                # The offset after the last record that was read holds a transaction marker.
                output.report_expired_offsets(topic, reader.log_start_offsets[0] - saved_offset - 1)
            for batch in reader.read_to_end():
                self.trainer.refill_pool(batch)
                if batch.get_next_offsets().get(0, 0) >= max(saved_offset, 1):
                    break
