"""The review role's view of the state topic, which outlasts the queries and labels topics."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skewline.messages.erasure import EntityErasures, ErasureRecord
from skewline.messages.labels import list_revisions
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.messages.stored import UnreadableRecordError
from skewline.review.label_tracker import ID_HASH_SIZE, hash_id
from skewline.review.packed_table import PackedTable
from skewline.review.review_case import Answer, AnswerRecord, LabelState, get_answer

ANSWERS: tuple[Answer | None, ...] = (None, "fraud", "genuine", "inconclusive")
"""A summary holds an answer as its index here."""
_SUMMARY_DTYPE = np.dtype(
    [
        ("id_hash", f"V{ID_HASH_SIZE}"),
        # `get_state` reads the next four as bytes.
        ("answer", "u1"),
        ("is_final", "?"),
        ("is_forgotten", "?"),
        ("revision", ">u8"),
        ("queried_at", "f8"),  # NaN without a query.
        ("labelled_at", "f8"),
        # The latest non-final answer, which a final label may have replaced.
        ("reviewer", "u2"),
        ("reviewer_answer", "u1"),
        ("reviewed_at", "f8"),
        ("audit_weight", "f4"),
        # Whether a trained model scored the event, and whether it flagged it.
        ("is_scored", "?"),
        ("is_flagged", "?"),
    ]
)
_MAX_REVIEWER_COUNT = 1000
_MAX_RECORD_BYTES = 48 * 2**20
_OVERHEAD_BYTES_PER_RECORD = 600

type CaseSummaries = NDArray[Any]


class CaseRecord(NamedTuple):
    id: str
    entity_hashes: tuple[str, ...]
    updated_at: float
    answer: Answer | None
    json: bytes


class StoredCaseIndex:
    """Holds a summary of every case, in about 70 bytes, and the latest labelled ones whole."""

    def __init__(self) -> None:
        self.erasures = EntityErasures()
        self.checkpoint = TrainerCheckpoint()
        self._summaries = PackedTable(ID_HASH_SIZE, _SUMMARY_DTYPE.itemsize)
        self._reviewer_indices = {"": 0}
        """The empty name stands for labels without a source, and for sources past the limit."""
        self._records: OrderedDict[str, CaseRecord] = OrderedDict()
        self._record_bytes = 0

    def apply_records(self, keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> None:
        """Unreadable records are skipped; the trainer reports them."""
        for raw_key, value in zip(keys, values, strict=True):
            kind, _, event_id = (raw_key or b"").decode(errors="replace").partition("/")
            with suppress(UnreadableRecordError):
                if kind == "case":
                    self._apply_case(event_id, value)
                elif kind == "erasure" and value:
                    erasure = ErasureRecord.decode(value)
                    self.erasures.add(erasure, erasure.erased_at)
                elif kind == "progress" and value:
                    self.checkpoint = TrainerCheckpoint.decode(value)

    def _apply_case(self, event_id: str, value: bytes | None) -> None:
        self._remove_record(event_id)
        if value is None:
            self._summaries.put(hash_id(event_id), None)
            return
        case = Case.decode(value)
        self._summaries.put(hash_id(event_id), self._pack_summary(case))
        if case.event and list_revisions(case):
            entity_hashes = tuple(text for _, text in case.event.entity_hashes)
            self._records[event_id] = CaseRecord(
                event_id, entity_hashes, case.updated_at, get_answer(case), value
            )
            self._record_bytes += len(value) + _OVERHEAD_BYTES_PER_RECORD
        while self._record_bytes > _MAX_RECORD_BYTES:
            self._remove_record(next(iter(self._records)))

    def _remove_record(self, event_id: str) -> None:
        if record := self._records.pop(event_id, None):
            self._record_bytes -= len(record.json) + _OVERHEAD_BYTES_PER_RECORD

    def _pack_summary(self, case: Case) -> bytes:
        revisions = () if case.event and case.is_imported else list_revisions(case)
        review = next((revision for revision in reversed(revisions) if not revision.final), None)
        labelled_at = case.labelled_at or case.updated_at
        score = case.archived_score
        summary = (
            b"",
            ANSWERS.index(get_answer(case)),
            case.final,
            case.forgotten,
            max(case.label_sequence + 1, 1) % 2**64 if get_answer(case) else 0,
            case.query.created_at if case.query else math.nan,
            labelled_at,
            self._get_reviewer_index(review.source or "") if review else 0,
            ANSWERS.index(review and get_answer(review)),
            review.changed_at if review and case.final else labelled_at,
            case.audit_weight,
            bool(score and score.trained),
            bool(score and score.flagged),
        )
        return np.array(summary, _SUMMARY_DTYPE).tobytes()[ID_HASH_SIZE:]

    def _get_reviewer_index(self, source: str) -> int:
        if len(self._reviewer_indices) < _MAX_REVIEWER_COUNT:
            self._reviewer_indices.setdefault(source, len(self._reviewer_indices))
        return self._reviewer_indices.get(source, 0)

    def get_summaries(self) -> tuple[CaseSummaries, list[str]]:
        """Return the summaries, and the names that their `reviewer` column indexes."""
        summaries = np.frombuffer(self._summaries.join_items(), _SUMMARY_DTYPE)
        return summaries, list(self._reviewer_indices)

    def get_case(self, event_id: str) -> Case | None:
        record = self._records.get(event_id)
        return Case.decode(record.json) if record else None

    def iter_records(self) -> Iterator[CaseRecord]:
        return iter(self._records.values())

    def get_state(self, event_id: str) -> LabelState:
        """Return the state without its `record`, for which the case must be decoded."""
        if not (packed_summary := self._summaries.get(hash_id(event_id))):
            return LabelState()
        answer_index, is_final, is_forgotten = packed_summary[:3]
        revision = int.from_bytes(packed_summary[3:11])
        return LabelState(ANSWERS[answer_index], bool(is_final), bool(is_forgotten), revision)

    def get_answer_record(self, event_id: str, answer: Answer) -> AnswerRecord:
        """Return an empty record unless the stored case has `answer`: the trainer may lag."""
        if not (case := self.get_case(event_id)) or get_answer(case) != answer:
            return AnswerRecord()
        return AnswerRecord(case.source, case.note, case.labelled_at or case.updated_at)
