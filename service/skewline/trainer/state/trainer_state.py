"""The trainer's in-memory state, saved to and restored from the state topic."""

import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import batched, chain

from skewline.events.masking import mask_text
from skewline.events.parsing import InvalidEventError, parse_event
from skewline.events.redaction import REDACTION_VERSION, EventRedactor
from skewline.messages.erasure import ErasureRecord
from skewline.messages.models import ModelRecord
from skewline.messages.records import ConsumerBatch, ProducerBatch
from skewline.messages.state import Case, SampledEvent, TrainerCheckpoint
from skewline.messages.stored import NewerFormatError, StoredRecord, UnreadableRecordError
from skewline.messages.stored_event import StoredEvent
from skewline.step_output import StepOutput
from skewline.trainer.state.case_store import CaseStore
from skewline.trainer.state.erasure_store import ErasureStore
from skewline.trainer.state.uniform_sample import CAPACITY, UniformSampleBuffer

_NOT_FORGOTTEN_MEMBER = b'"forgotten":false'
"""It cannot be a part of a string, in which a quote is escaped."""
_OBSERVED_EVENT_COUNT = 200
"""Enough for the redactor to distinguish fields of card numbers from fields of long ids."""
_MAX_REWRITES_PER_STEP = 250
"""At most 64 MiB of events in one transaction."""


class TrainerState:
    def __init__(self, topic: str, max_case_bytes: float = math.inf) -> None:
        self._topic, self.max_case_bytes = topic, max_case_bytes
        self.cases = CaseStore()
        self.uniform_sample = UniformSampleBuffer()
        self.erasures = ErasureStore()
        self.checkpoint = self._saved_checkpoint = TrainerCheckpoint()
        self.has_checkpoint = False
        self.newer_format_ids: set[str] = set()
        """Ids whose case has a newer record format. Their records are not overwritten."""
        self.unreadable_case_count = 0
        self._pending_rewrite_ids: deque[str] = deque()
        self._pending_redaction_rules: Mapping[str, object] = {}

    def update_checkpoint(self, **updates: object) -> None:
        self.checkpoint = self.checkpoint.model_copy(update=updates)

    @property
    def is_full(self) -> bool:
        """No case is added while this is True. Stored cases are always restored and updated."""
        return self.cases.byte_count >= self.max_case_bytes

    def has_case(self, event_id: str) -> bool:
        return event_id in self.cases or event_id in self.newer_format_ids

    def is_entity_erased(self, entity_hashes: Iterable[str], scored_at: float) -> bool:
        """Return whether one of the entities was erased at or after the wall time `scored_at`."""
        return self.erasures.is_entity_erased(entity_hashes, scored_at)

    def add_erasure(self, record: ErasureRecord) -> None:
        self.erasures.put(record)
        self._advance_forget_sequence(record.label_sequence)

    def _advance_forget_sequence(self, sequence: int) -> None:
        self.cases.label_sequence = max(self.cases.label_sequence, sequence)
        self.cases.last_forget_sequence = max(self.cases.last_forget_sequence, sequence)

    def restore(
        self, batch: ConsumerBatch, output: StepOutput, case_ids: Container[str] | None = None
    ) -> None:
        """With `case_ids`, which saves time, only those cases and erased ones are restored."""
        for offset, raw_key, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
            kind, _, key_suffix = (raw_key or b"").decode(errors="replace").partition("/")
            if (
                kind == "case"
                and case_ids is not None
                and key_suffix not in case_ids
                and _NOT_FORGOTTEN_MEMBER in (value or b"")
            ):
                continue
            try:
                self._restore_record(kind, key_suffix, value)
            except UnreadableRecordError as error:
                output.report_unreadable(batch.topic, offset, error)
                self.unreadable_case_count += kind == "case"
                if kind == "case" and isinstance(error, NewerFormatError):
                    self.newer_format_ids.add(key_suffix)
                    self.cases.restore(key_suffix, None)
                elif kind == "case":
                    # Rewrite the last valid record, or compaction would keep only the corrupt one.
                    self._pending_rewrite_ids.append(key_suffix)

    def restore_counters(self) -> None:
        """Call it after the last `restore`. Compaction can remove the records that were counted."""
        cases, uniform_sample, checkpoint = self.cases, self.uniform_sample, self.checkpoint
        cases.revision = checkpoint.label_revision
        cases.label_sequence = max(cases.label_sequence, checkpoint.label_sequence)
        uniform_sample.total_count = max(uniform_sample.total_count, checkpoint.sampled_count)

    def advance_counters(self, record: ModelRecord) -> None:
        """Later labels and samples must sort after `record`, even if the state is a backup."""
        cases, uniform_sample = self.cases, self.uniform_sample
        cases.label_sequence = max(cases.label_sequence, record.label_sequence)
        uniform_sample.total_count = max(uniform_sample.total_count, record.layout.sampled_count)

    def _restore_record(self, kind: str, key_suffix: str, value: bytes | None) -> None:
        if kind == "case":
            self.cases.restore(
                key_suffix,
                None if value is None else _validate_record(Case.decode(value), key_suffix),
            )
            self.newer_format_ids.discard(key_suffix)
        elif kind == "sample" and key_suffix.isdecimal() and len(key_suffix) < 10:
            sampled_event = None if value is None else SampledEvent.decode(value)
            self.uniform_sample.restore(
                int(key_suffix), sampled_event and _validate_record(sampled_event, sampled_event.id)
            )
        elif kind == "erasure" and value is not None:
            self.erasures.restore(record := ErasureRecord.decode(value))
            self._advance_forget_sequence(record.label_sequence)
        elif kind == "progress":
            self.checkpoint = (
                TrainerCheckpoint() if value is None else TrainerCheckpoint.decode(value)
            )
            self._saved_checkpoint, self.has_checkpoint = self.checkpoint, value is not None
        elif value is not None:
            raise UnreadableRecordError(
                "unknown record key; expected case/<id>, sample/<slot>, erasure/<id> or progress"
            )

    def redact_if_stale(
        self, redactor: EventRedactor, redact: tuple[str, ...], on_progress: Callable[[], None]
    ) -> int:
        """Apply new redaction rules to all stored data. Return how many cases changed."""

        def redact_event(event: StoredEvent) -> StoredEvent:
            return redactor.redact_stored_event(event) or StoredEvent(b"{}")

        rules = {"redaction_version": REDACTION_VERSION, "redacted_fields": redact}
        sampled_events = self.uniform_sample.list_events()[-_OBSERVED_EVENT_COUNT:]
        redactor.observe_events(sampled_event.event.json for sampled_event in sampled_events)
        if self.checkpoint.model_copy(update=rules) == self.checkpoint:
            return 0
        self.uniform_sample.rewrite_events(redact_event)
        changed_count = 0
        for case in self.cases:
            on_progress()
            event = case.event and redact_event(case.event)
            source = case.source and mask_text(case.source)
            note = case.note and redactor.mask_note(case.note)
            if (event, source, note) != (case.event, case.source, case.note):
                updates = {"event": event, "source": source, "note": note}
                self.cases.restore(case.id, case.model_copy(update=updates))
                self._pending_rewrite_ids.append(case.id)
                changed_count += 1
        self._pending_redaction_rules = rules
        return changed_count

    def iter_all_records(self) -> Iterator[ProducerBatch]:
        """Yield the whole state, for a new topic. The checkpoint is last, to mark completion."""
        records = chain(
            ((f"case/{case.id}", case) for case in self.cases),
            (
                (f"sample/{sampled_event.sequence_number % CAPACITY}", sampled_event)
                for sampled_event in self.uniform_sample.list_events()
            ),
            ((f"erasure/{key}", record) for key, record in self.erasures.records.items()),
            [("progress", self.checkpoint)],
        )
        for chunk in batched(records, _MAX_REWRITES_PER_STEP, strict=False):
            yield self._build_batch(dict(chunk))

    def _build_batch(self, records: Mapping[str, StoredRecord | None]) -> ProducerBatch:
        values = [record.encode() if record else None for record in records.values()]
        return ProducerBatch(self._topic, [key.encode() for key in records], values)

    def save(self, output: StepOutput) -> None:
        for _ in range(min(len(self._pending_rewrite_ids), _MAX_REWRITES_PER_STEP)):
            if (event_id := self._pending_rewrite_ids.popleft()) in self.cases:
                self.cases.mark_changed(event_id)
        if not self._pending_rewrite_ids:
            # Only now, so that a crash during the rewrite repeats it.
            self.update_checkpoint(**self._pending_redaction_rules)
        self.update_checkpoint(
            label_count=self.cases.label_count,
            label_revision=self.cases.revision,
            label_sequence=self.cases.label_sequence,
            sampled_count=self.uniform_sample.total_count,
        )
        changes: dict[str, StoredRecord | None] = {
            f"case/{event_id}": case for event_id, case in self.cases.drain_changes()
        }
        changes |= {
            f"sample/{slot}": sampled_event
            for slot, sampled_event in self.uniform_sample.drain_changes()
        }
        changes |= {
            f"erasure/{record.erasure_id}": record for record in self.erasures.drain_changes()
        }
        # `budget_tokens` accrues with time, so a change to it alone does not cause a transaction.
        checkpoint_with_saved_tokens = self.checkpoint.model_copy(
            update={"budget_tokens": self._saved_checkpoint.budget_tokens}
        )
        if changes or checkpoint_with_saved_tokens != self._saved_checkpoint:
            changes["progress"] = self._saved_checkpoint = self.checkpoint
            output.records.append(self._build_batch(changes))


def _validate_record[R: (Case, SampledEvent)](record: R, event_id: str) -> R:
    try:
        if record.event is not None:
            parse_event(record.event.json)
    except InvalidEventError:
        raise UnreadableRecordError("`event` is not a valid JSON object") from None
    if record.id != event_id:
        raise UnreadableRecordError("`id` does not match the id in the record key")
    return record
