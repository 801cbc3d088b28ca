"""A uniform random sample of recent events, which represents the stream's distribution."""

from collections.abc import Callable, Iterator

from skewline.messages.candidates import Candidate
from skewline.messages.state import SampledEvent
from skewline.messages.stored_event import StoredEvent

CAPACITY = 2000
MAX_EVENT_BYTES = 64 * 2**20


class UniformSampleBuffer:
    """A ring buffer of `CAPACITY` slots: each new event overwrites the oldest.

    Past `MAX_EVENT_BYTES` the oldest events are removed, so large events leave slots empty.
    """

    def __init__(self) -> None:
        self._slots: dict[int, SampledEvent] = {}
        self._slot_by_id: dict[str, int] = {}
        self._changed_slots: set[int] = set()
        self.total_count = self._event_byte_count = 0

    def __len__(self) -> int:
        return len(self._slots)

    def list_events(self) -> list[SampledEvent]:
        return sorted(self._slots.values(), key=lambda sampled_event: sampled_event.sequence_number)

    def get_event(self, event_id: str) -> StoredEvent | None:
        return (
            self._slots[self._slot_by_id[event_id]].event if event_id in self._slot_by_id else None
        )

    def add(self, candidate: Candidate) -> None:
        if candidate.id not in self._slot_by_id:
            sampled_event = SampledEvent(
                sequence_number=self.total_count, id=candidate.id, event=candidate.event
            )
            self._write_slot(self.total_count % CAPACITY, sampled_event)
        if self._event_byte_count > MAX_EVENT_BYTES:
            oldest_first_events = iter(self.list_events())
            while self._event_byte_count > MAX_EVENT_BYTES:
                self.remove(next(oldest_first_events).id)

    def remove(self, event_id: str) -> None:
        if event_id in self._slot_by_id:
            self._write_slot(self._slot_by_id[event_id], None)

    def clear(self) -> None:
        for slot in list(self._slots):
            self._write_slot(slot, None)

    def rewrite_events(self, transform: Callable[[StoredEvent], StoredEvent]) -> None:
        for slot, sampled_event in list(self._slots.items()):
            if (event := transform(sampled_event.event)) != sampled_event.event:
                self._write_slot(slot, sampled_event.model_copy(update={"event": event}))

    def restore(self, slot: int, sampled_event: SampledEvent | None) -> None:
        if previous_event := self._slots.pop(slot, None):
            self._slot_by_id.pop(previous_event.id, None)
            self._event_byte_count -= previous_event.event.byte_count
        if sampled_event:
            self._event_byte_count += sampled_event.event.byte_count
            self._slots[slot], self._slot_by_id[sampled_event.id] = sampled_event, slot
            self.total_count = max(self.total_count, sampled_event.sequence_number + 1)

    def drain_changes(self) -> Iterator[tuple[int, SampledEvent | None]]:
        changed_slots, self._changed_slots = self._changed_slots, set()
        return ((slot, self._slots.get(slot)) for slot in sorted(changed_slots))

    def _write_slot(self, slot: int, sampled_event: SampledEvent | None) -> None:
        self.restore(slot, sampled_event)
        self._changed_slots.add(slot)
