"""The erasure requests that the trainer has applied."""

from collections.abc import Iterable

from skewline.messages.erasure import EntityErasures, ErasureRecord


class ErasureStore:
    def __init__(self) -> None:
        self.records: dict[str, ErasureRecord] = {}
        """By erasure id."""
        self._entities = EntityErasures()
        self._changed_records: list[ErasureRecord] = []

    def restore(self, record: ErasureRecord) -> None:
        self.records[record.erasure_id] = record
        self._entities.add(record, record.erased_at)

    def put(self, record: ErasureRecord) -> None:
        self.restore(record)
        self._changed_records.append(record)

    def is_entity_erased(self, entity_hashes: Iterable[str], scored_at: float) -> bool:
        return self._entities.is_erased(entity_hashes, scored_at)

    def drain_changes(self) -> list[ErasureRecord]:
        records, self._changed_records = self._changed_records, []
        return records
