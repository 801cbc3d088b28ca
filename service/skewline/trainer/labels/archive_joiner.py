"""Gives labelled cases the events and scores that were found for them in the archive."""

import math
from collections.abc import Iterable
from typing import Any

from skewline import metrics
from skewline.archive.block_reader import ArchivedEvent
from skewline.events.parsing import parse_event
from skewline.events.redaction import EventRedactor
from skewline.features.values import normalize_category, parse_number
from skewline.messages.state import Case, Prediction
from skewline.messages.stored_event import StoredEvent
from skewline.settings.aggregates import EntitySettings
from skewline.step_output import StepOutput
from skewline.trainer.labels.label_events import LabelEventBuilder
from skewline.trainer.state.case_store import needs_archive_lookup
from skewline.trainer.state.trainer_state import TrainerState


class ArchiveJoiner:
    def __init__(
        self, state: TrainerState, redactor: EventRedactor, settings: EntitySettings
    ) -> None:
        self._state, self._redactor = state, redactor
        self._hash_entities = LabelEventBuilder(redactor, settings).hash_entities

    def join_events(
        self, results: Iterable[tuple[str, ArchivedEvent | None]], output: StepOutput
    ) -> None:
        """A case may have changed since its lookup began, so a stale result is ignored."""
        for event_id, archived in results:
            case = self._state.cases.get(event_id)
            if not case or not needs_archive_lookup(case):
                continue
            updates: dict[str, object] = {"is_archive_searched": True}
            if archived and not self._is_erased(archived):
                updates |= self._build_updates(case, archived)
            if "event" in updates:
                output.metrics.increment_counter(metrics.ARCHIVE_JOINS)
            if (updated_case := case.model_copy(update=updates)) != case:
                self._state.cases.put(updated_case)

    def _is_erased(self, archived: ArchivedEvent) -> bool:
        if not self._state.erasures.records:
            return False
        # A row from before its field was an entity can have the value in place of a hash.
        value_hashes = self._hash_entities(archived.event.json).values()
        hashes = (*value_hashes, *archived.list_erasure_hashes())
        return self._state.is_entity_erased(hashes, archived.scored_at)

    def _build_updates(self, case: Case, archived: ArchivedEvent) -> dict[str, object]:
        score = archived.score
        prediction = Prediction(score=score.score, flagged=score.flagged, trained=score.trained)
        updates: dict[str, object] = {
            "archived_score": score,
            "prediction": case.prediction or prediction,
        }
        # The scorer's `redact` setting may have been shorter than it is now.
        event = self._redactor.redact_stored_event(archived.event)
        # The stored event can be a later one with the same id. An answer is about that one.
        is_replaceable = case.is_reported and case.label_origin in ("candidate", "query", "flagged")
        if event and (
            case.event is None or (is_replaceable and not _has_values(case.event, event))
        ):
            updates |= {"event": event, "origin": "archive", "prediction": prediction}
        return updates


def _has_values(event: StoredEvent, archived_event: StoredEvent) -> bool:
    """Whether both are the same event. The archive has fewer fields, and rounds numbers."""
    return _is_equal(parse_event(event.json), parse_event(archived_event.json))


def _is_equal(value: Any, archived_value: Any) -> bool:
    if type(archived_value) is dict:
        members = value if type(value) is dict else {}
        return all(_is_equal(members.get(key), item) for key, item in archived_value.items())
    if archived_value is None:
        return value in (None, "")
    number, archived_number = parse_number(value), parse_number(archived_value)
    if number is None or archived_number is None:
        return normalize_category(value) == normalize_category(archived_value)
    return math.isclose(number, archived_number, rel_tol=1e-6)
