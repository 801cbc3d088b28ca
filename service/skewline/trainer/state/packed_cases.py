"""Holds cases compressed, because as objects they take four times the memory."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import islice

from skewline.messages.state import Case

_INDEX_BYTES_PER_CASE = 256
"""The id, and the entries for it here and in `CaseStore`."""
_MAX_RECENT_CASE_COUNT, _MAX_RECENT_EVENT_BYTES = 2000, 8192
"""A case is read several times soon after each write, so the last small ones stay objects too."""


class PackedCases:
    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._recent_cases: OrderedDict[str, Case] = OrderedDict()
        self._compressor = zstd.ZstdCompressor(level=1)
        self.byte_count = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __contains__(self, event_id: str) -> bool:
        return event_id in self._values

    def get(self, event_id: str) -> Case | None:
        if case := self._recent_cases.get(event_id):
            return case
        value = self._values.get(event_id)
        return None if value is None else Case.model_validate_json(zstd.decompress(value))

    def put(self, event_id: str, case: Case | None) -> None:
        self.byte_count -= self._get_byte_count(event_id)
        self._recent_cases.pop(event_id, None)
        if case is None:
            self._values.pop(event_id, None)
        else:
            # The cached object must equal the decoded one, or a restart would change later records.
            case = case.upgrade_format()
            self._values[event_id] = self._compressor.compress(
                case.encode(), zstd.ZstdCompressor.FLUSH_FRAME
            )
            if not case.event or case.event.byte_count <= _MAX_RECENT_EVENT_BYTES:
                self._recent_cases[event_id] = case
            if len(self._recent_cases) > _MAX_RECENT_CASE_COUNT:
                self._recent_cases.popitem(last=False)
        self.byte_count += self._get_byte_count(event_id)

    def _get_byte_count(self, event_id: str) -> int:
        value = self._values.get(event_id)
        return 0 if value is None else len(value) + len(event_id) + _INDEX_BYTES_PER_CASE


class CaseWindow:
    """Caches the newest cases of a sequence as objects, within a count and a size."""

    def __init__(self, cases: PackedCases, max_count: int, max_event_bytes: int) -> None:
        self._cases, self._max_count, self._max_event_bytes = cases, max_count, max_event_bytes
        self._cache: dict[str, tuple[Case, int]] = {}
        """Each case with the size of its event."""

    def invalidate(self, event_id: str) -> None:
        self._cache.pop(event_id, None)

    def select_cases(self, newest_first_ids: Iterable[str]) -> list[Case]:
        """Return the cases oldest first."""
        entries: dict[str, tuple[Case, int]] = {}
        remaining_bytes = self._max_event_bytes
        for event_id in islice(newest_first_ids, self._max_count):
            if entry := self._cache.get(event_id) or self._read_entry(event_id):
                if (remaining_bytes := remaining_bytes - entry[1]) < 0:
                    break
                entries[event_id] = entry
        self._cache = entries
        return [case for case, _ in reversed(entries.values())]

    def _read_entry(self, event_id: str) -> tuple[Case, int] | None:
        case = self._cases.get(event_id)
        return (case, case.event.byte_count if case.event else 0) if case else None
