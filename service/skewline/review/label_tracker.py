"""The review role's view of the labels topic."""

import hashlib
from array import array
from typing import NamedTuple

import numpy as np

from skewline.messages.labels import apply_label
from skewline.messages.models import ModelRecord
from skewline.messages.public import Label
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.messages.stored_event import StoredEvent
from skewline.review.answer_log import AnswerLog
from skewline.review.review_case import Answer, AnswerRecord, LabelState, get_answer

ID_HASH_SIZE = 15
_MAX_ROW_COUNT = 500_000
_FILTER_BYTE_COUNT = 16 * 2**20
_MAX_CURVE_POINTS = 60
_OFFSET_BIT_COUNT = 44
_LABELLED, _FRAUD, _FORGOTTEN, _HAS_EVENT, _FINAL, _INCONCLUSIVE = 1, 2, 4, 8, 16, 32
_REPLACED = 64
"""A later row has the same id."""
_PLACEHOLDER_EVENT = StoredEvent(b"{}")


class LabelPosition(NamedTuple):
    """Orders labels across recreations of the labels topic, which restart its offsets."""

    generation: int
    offset: int

    def pack(self) -> int:
        return (self.generation << _OFFSET_BIT_COUNT) + self.offset


class LabelTracker:
    """Takes about 130 bytes per id, whatever its length, and 13 per label record.

    Past `_MAX_ROW_COUNT` it evicts the older half, for which the trainer's state stands in.
    """

    def __init__(self) -> None:
        self.generation = 0
        """The number of times that the labels topic was seen to be replaced."""
        self.next_offset = 0
        """The offset after the last record that was consumed in this generation."""
        self.answers = AnswerLog()
        self._topic_id: str | None = None
        self._generations_by_topic_id: dict[str, int] = {}
        # One row per label record, in columns. Row 0 is the state of an unknown id.
        self._positions = array("q", [LabelPosition(-1, -1).pack()])
        self._flags = array("B", [0])
        self._previous_rows = array("I", [0])
        """The preceding row with the same id."""
        self._latest_rows: dict[bytes, int] = {}
        """Keyed by the hash of the id."""
        self._evicted_filter = bytearray()
        """A Bloom filter, with one hash function, of the ids whose labels were evicted."""
        self._evicted_forgotten_keys: set[bytes] = set()
        """An erasure must hold while the trainer lags. The trainer stores each of these too."""
        self._last_evicted_position = self._last_skipped_position = self._positions[0]

    @property
    def has_evicted_labels(self) -> bool:
        return bool(self._evicted_filter)

    def has_label_gap(self, event_id: str, checkpoint: TrainerCheckpoint) -> bool:
        """Whether an evicted label of the id may be missing from the state at `checkpoint`."""
        index, bit = _get_filter_bit(hash_id(event_id))
        if not self._evicted_filter or not self._evicted_filter[index] & bit:
            return False
        position = self._get_position(checkpoint.labels_topic_id, checkpoint.next_label_offset)
        return position.pack() <= self._last_evicted_position

    def set_topic(self, topic_id: str | None, end_offset: int) -> None:
        """Call it before each new consumer of the labels topic delivers its first record."""
        if topic_id != self._topic_id or end_offset < self.next_offset:
            self.generation, self.next_offset = self.generation + 1, 0
        self._topic_id = topic_id
        if topic_id:
            self._generations_by_topic_id[topic_id] = self.generation

    def get_state(self, event_id: str) -> LabelState:
        if (key := hash_id(event_id)) in self._evicted_forgotten_keys:
            return LabelState(forgotten=True, revision=1)
        row = self._latest_rows.get(key, 0)
        flags, revision = self._flags[row], (self._positions[row] + 1) % 2**_OFFSET_BIT_COUNT
        answer: Answer | None = "inconclusive" if flags & _INCONCLUSIVE else None
        if flags & _LABELLED:
            answer = "fraud" if flags & _FRAUD else "genuine"
        record = self.answers.get_record(event_id)
        return LabelState(answer, bool(flags & _FINAL), bool(flags & _FORGOTTEN), revision, record)

    def add_label(self, label: Label, position: LabelPosition, timestamp: float) -> None:
        """Idempotent: a label that this process publishes is added on ack and on consumption."""
        key = hash_id(label.id)
        row = self._latest_rows.get(key, 0)
        if position.pack() <= max(self._positions[row], self._last_skipped_position):
            return
        case = _unpack_case(label.id, self._flags[row], self.answers.get_record(label.id))
        event = None if label.event is None else _PLACEHOLDER_EVENT
        case, outcome = apply_label(case, label, sequence=0, now=timestamp, event=event)
        self.answers.put_record(label.id, AnswerRecord(case.source, case.note, case.labelled_at))
        is_answer = not (label.final or label.event is not None or outcome == "superseded")
        if label.source and is_answer:
            self.answers.add_answer(label.source, label.id, get_answer(case), timestamp)
        flags = (
            _LABELLED * (case.label is not None)
            | _FRAUD * bool(case.label)
            | _FORGOTTEN * case.forgotten
            | _FINAL * case.final
            | _INCONCLUSIVE * case.inconclusive
            | _HAS_EVENT * (case.event is not None)
        )
        self._append_row(key, position.pack(), flags)

    def add_query_id(self, event_id: str) -> None:
        """Record that the id has an event, also for its labels that were consumed earlier."""
        key = hash_id(event_id)
        if key not in self._latest_rows:
            self._append_row(key, self._positions[0], 0)
        row = self._latest_rows[key]
        while row:
            self._flags[row] |= _HAS_EVENT
            row = self._previous_rows[row]

    def count_labels(self, model: ModelRecord | None) -> tuple[int, int]:
        """Return (label count, fraud count) of the labels that have an event.

        They are those of `model`, plus the changes since its fit. The topic alone cannot give
        them, because retention removes old labels.
        """
        label_count = self._count_change(model, _LABELLED | _HAS_EVENT)
        fraud_count = self._count_change(model, _FRAUD | _HAS_EVENT)
        if model:
            label_count += model.fraud_count + model.genuine_count
            fraud_count += model.fraud_count
        return max(label_count, 0), max(fraud_count, 0)

    def count_waiting_labels(self, model: ModelRecord | None) -> int:
        """Return the number of labels that have no event, and so cannot be trained on."""
        change = self._count_change(model, _LABELLED, cleared_flags=_HAS_EVENT)
        return max(change + (model.waiting_label_count if model else 0), 0)

    def _count_change(
        self, model: ModelRecord | None, set_flags: int, cleared_flags: int = 0
    ) -> int:
        """Return the change, since the fit of `model`, in the number of ids with these flags."""
        is_match = np.asarray(self._flags) & (set_flags | cleared_flags) == set_flags
        rows: slice | np.ndarray = slice(None)
        if model:
            first_position = self._get_first_unfitted_position(model).pack()
            rows = np.flatnonzero(np.asarray(self._positions) >= first_position)
        previous_rows = np.asarray(self._previous_rows)[rows]
        return int(np.count_nonzero(is_match[rows]) - np.count_nonzero(is_match[previous_rows]))

    def _append_row(self, key: bytes, packed_position: int, flags: int) -> None:
        self._previous_rows.append(previous_row := self._latest_rows.get(key, 0))
        self._flags[previous_row] |= _REPLACED
        self._latest_rows[key] = len(self._flags)
        self._positions.append(packed_position)
        self._flags.append(flags)
        if len(self._flags) > _MAX_ROW_COUNT:
            self._evict_rows(_MAX_ROW_COUNT // 2)

    def _evict_rows(self, row_count: int) -> None:
        for key, row in self._latest_rows.items():
            if row <= row_count and self._positions[row] != self._positions[0]:
                self._evicted_filter = self._evicted_filter or bytearray(_FILTER_BYTE_COUNT)
                index, bit = _get_filter_bit(key)
                self._evicted_filter[index] |= bit
                self._last_evicted_position = max(self._last_evicted_position, self._positions[row])
                if self._flags[row] & _FORGOTTEN:
                    self._evicted_forgotten_keys.add(key)
        # A new consumer reads evicted labels again. An acknowledged label can precede unread ones.
        last_read_position = LabelPosition(self.generation, self.next_offset - 1).pack()
        self._last_skipped_position = max(
            self._last_skipped_position, min(self._last_evicted_position, last_read_position)
        )
        self._latest_rows = {
            key: row - row_count for key, row in self._latest_rows.items() if row > row_count
        }
        for column in (self._positions, self._flags, self._previous_rows):
            del column[1 : row_count + 1]
        self._previous_rows = array("I", (max(row - row_count, 0) for row in self._previous_rows))

    def _get_first_unfitted_position(self, model: ModelRecord) -> LabelPosition:
        if model.next_label_offset is None:
            return LabelPosition(self.generation, model.label_sequence + 1)
        return self._get_position(model.labels_topic_id, model.next_label_offset)

    def _get_position(self, topic_id: str | None, offset: int) -> LabelPosition:
        if topic_id is None:
            return LabelPosition(self.generation, offset)
        return LabelPosition(self._generations_by_topic_id.get(topic_id, -1), offset)

    def build_label_curve(self) -> list[tuple[int, int]]:
        """Return cumulative (label count, fraud count) points for the labels topic's records."""
        flags = np.asarray(self._flags)
        is_fraud = flags[flags & (_LABELLED | _REPLACED) == _LABELLED] & _FRAUD > 0
        chunk_size, points = 1 + len(is_fraud) // _MAX_CURVE_POINTS, [(0, 0)]
        for start_index in range(0, len(is_fraud), chunk_size):
            chunk = is_fraud[start_index : start_index + chunk_size]
            points.append((start_index + len(chunk), points[-1][1] + int(chunk.sum())))
        return points


def hash_id(event_id: str) -> bytes:
    return hashlib.blake2b(event_id.encode(), digest_size=ID_HASH_SIZE).digest()


def _get_filter_bit(key: bytes) -> tuple[int, int]:
    """Return the index of the byte, and the mask of the bit."""
    return int.from_bytes(key[1:]) % _FILTER_BYTE_COUNT, 1 << key[0] % 8


def _unpack_case(event_id: str, flags: int, record: AnswerRecord) -> Case:
    return Case(
        id=event_id,
        updated_at=0,
        label=bool(flags & _FRAUD) if flags & _LABELLED else None,
        forgotten=bool(flags & _FORGOTTEN),
        final=bool(flags & _FINAL),
        inconclusive=bool(flags & _INCONCLUSIVE),
        event=_PLACEHOLDER_EVENT if flags & _HAS_EVENT else None,
        source=record.source,
        note=record.note,
        labelled_at=record.answered_at,
    )
