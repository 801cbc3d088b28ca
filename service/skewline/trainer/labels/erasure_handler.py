"""Applies an erasure request: finds the entity's stored events, and notifies the scorers."""

from collections.abc import Callable, Iterable
from itertools import chain

from skewline.events.parsing import InvalidEventError
from skewline.messages.aggregates import ErasureBlock
from skewline.messages.candidates import Candidate
from skewline.messages.erasure import ErasureRecord, ErasureRequest
from skewline.messages.records import ProducerBatch
from skewline.messages.state import Case, SampledEvent
from skewline.messages.stored import UnreadableRecordError
from skewline.step_output import StepOutput
from skewline.trainer.queries.candidate_pool import CandidatePool
from skewline.trainer.state.trainer_state import TrainerState


class ErasureHandler:
    def __init__(
        self,
        state: TrainerState,
        pool: CandidatePool,
        changelog_topic: str | None,
        forget_event: Callable[[str, int, float], object],
    ) -> None:
        """`forget_event` takes an id, offset and time. Without --entity there is no changelog."""
        self._state, self._pool = state, pool
        self._changelog_topic, self._forget_event = changelog_topic, forget_event

    def apply_request(self, value: bytes, offset: int, now: float, output: StepOutput) -> None:
        try:
            request = ErasureRequest.decode(value)
        except UnreadableRecordError as error:
            raise InvalidEventError("bad_label", str(error)) from None
        # The labels topic can be read twice, and the entity's later events are new data.
        if request.erasure_id in self._state.erasures.records:
            return
        if request.entity_hash:
            for event_id in self._find_event_ids(request.entity_hash):
                self._forget_event(event_id, offset, now)
            if self._changelog_topic:
                block = ErasureBlock(
                    created_at=max(now, 0),
                    erasure_id=request.erasure_id,
                    hashes=int(request.entity_hash, 16).to_bytes(8, "little"),
                )
                output.records.append(
                    ProducerBatch.from_record(self._changelog_topic, None, block.encode())
                )
        sequence = max(offset, self._state.cases.label_sequence + 1)
        self._state.add_erasure(
            ErasureRecord(
                **request.model_dump(),
                erased_at=now,
                label_sequence=sequence if request.replaces_models else -1,
            )
        )
        output.log_info(f"Applied the erasure request {request.erasure_id}.")

    def _find_event_ids(self, entity_hash: str) -> list[str]:
        """These include the events that were stored after the command searched."""
        state = self._state
        items: Iterable[Case | SampledEvent | Candidate] = chain(
            state.cases, state.uniform_sample.list_events(), self._pool.list_candidates()
        )
        event_ids = (
            item.id
            for item in items
            if item.event and any(key == entity_hash for _, key in item.event.entity_hashes)
        )
        return list(dict.fromkeys(event_ids))
