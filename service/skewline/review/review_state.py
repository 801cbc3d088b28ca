"""All that the review role has read, and the conditions under which it stores an answer."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from skewline.archive.block_reader import ArchivedEvent
from skewline.events.redaction import EventRedactor
from skewline.messages.public import Label
from skewline.model.model_registry import ModelRegistry
from skewline.review.leases import Seat
from skewline.review.review_case import Answer, LabelState, ReviewCase, get_answer
from skewline.review.review_queue import ReviewQueue
from skewline.review.stored_cases import StoredCaseIndex

type AnswerCheck = Literal["valid", "stored", "erased", "final", "changed", "leased"]


class RelatedId(NamedTuple):
    id: str
    time: float
    answer: Answer | None


class ReviewState:
    def __init__(self, redact: Iterable[str] = ()) -> None:
        self.redactor = EventRedactor(redact)
        self.queue = ReviewQueue(redact, self.merge_label_states)
        self.stored_cases = StoredCaseIndex()
        self.model_registry = ModelRegistry(redact=redact)

    def set_stored_cases(self, stored_cases: StoredCaseIndex) -> None:
        """Also close the queries whose labels were evicted, or lost with their topic."""
        self.stored_cases = stored_cases
        for query in list(self.queue.iter_queries()):
            state = self.merge_label_states(query.id)
            if state.answer or state.forgotten:
                self.queue.store_query(query)

    def get_label_state(self, event_id: str) -> LabelState:
        state = self.merge_label_states(event_id)
        if state.answer and not any(state.record):
            record = self.stored_cases.get_answer_record(event_id, state.answer)
            return state._replace(record=record._replace(note=self.redactor.mask_note(record.note)))
        return state

    def merge_label_states(self, event_id: str) -> LabelState:
        """The labels topic is more recent, but retention removes its old records."""
        state = self.queue.labels.get_state(event_id)
        stored_state = self.stored_cases.get_state(event_id)
        # The trainer ignores a later label after an erasure, and a non-final one after a final.
        is_superseded = stored_state.final and not (state.final or state.forgotten)
        if not state.revision or stored_state.forgotten or is_superseded:
            return stored_state._replace(revision=state.revision or stored_state.revision)
        return state

    def find_case(self, event_id: str) -> ReviewCase | None:
        """Return None if the case was erased, or is not in memory."""
        if self.merge_label_states(event_id).forgotten:
            return None
        if query := self.queue.get_query(event_id):
            return query.decode_case()
        case = self.stored_cases.get_case(event_id)
        if (
            not case
            or not case.event
            or not (event := self.redactor.redact_stored_event(case.event))
        ):
            return None
        review_case = ReviewCase(
            event_id,
            event,
            case.prediction.score if case.prediction else 0.0,
            case.query.reason if case.query else None,
            case.query.created_at if case.query else None,
            case.query.expires_at if case.query else None,
            case.archived_score,
            is_partial=case.origin == "archive",
        )
        hashes = [text for _, text in case.event.entity_hashes]
        return None if self._is_erased(event_id, hashes, case.updated_at) else review_case

    def convert_archived_event(self, event_id: str, archived: ArchivedEvent) -> ReviewCase | None:
        """Return None if the event was erased, which the archive does not record."""
        event, score = self.redactor.redact_stored_event(archived.event), archived.score
        if not event or self._is_erased(
            event_id, archived.list_erasure_hashes(), archived.scored_at
        ):
            return None
        return ReviewCase(event_id, event, score.score, archived_score=score, is_partial=True)

    def _is_erased(self, event_id: str, hashes: list[str], scored_at: float) -> bool:
        return self.merge_label_states(event_id).forgotten or any(
            erasures.is_erased(hashes, scored_at)
            for erasures in (self.queue.erasures, self.stored_cases.erasures)
        )

    def list_related_ids(self, event_id: str, entity_hash: str, now: float) -> list[RelatedId]:
        """Return the other open or answered cases of an entity: frauds, open ones, then newest."""
        related_ids = {
            record.id: RelatedId(record.id, record.updated_at, record.answer)
            for record in self.stored_cases.iter_records()
            if entity_hash in record.entity_hashes and record.answer
        }
        open_queries = self.queue.get_open_queries(now)
        # The queue's labels are more recent than the trainer's.
        for query in self.queue.iter_queries():
            if entity_hash not in query.entity_hashes:
                continue
            is_open = query.id in open_queries
            answer = None if is_open else self.merge_label_states(query.id).answer
            if is_open or answer:
                related_ids[query.id] = RelatedId(query.id, query.queried_at, answer)
        related_ids.pop(event_id, None)
        return sorted(
            related_ids.values(),
            key=lambda item: (item.answer != "fraud", bool(item.answer), -item.time),
        )

    def check_answer(
        self, label: Label, expected_revision: int, seat: Seat | None, now: float
    ) -> AnswerCheck:
        """Return "valid" if `label` may be written, and "stored" if it already was."""
        state, answer = self.get_label_state(label.id), get_answer(label)
        if state.forgotten:
            return "erased"
        if state.final:
            return "final"
        if (state.answer, *state.record[:2]) == (answer, label.source, label.note):
            return "stored"
        if state.revision != expected_revision:
            return "changed"
        holder = self.queue.leases.get_holder(label.id, now)
        return "leased" if seat and not state.answer and holder not in (None, seat) else "valid"
