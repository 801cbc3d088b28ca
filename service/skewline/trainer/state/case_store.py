"""The store of cases: one for each event that was queried or labelled."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import product
from operator import attrgetter, itemgetter

from skewline.messages.state import Case, list_events
from skewline.messages.stored_event import StoredEvent
from skewline.trainer.state.entity_labels import EntityLabels
from skewline.trainer.state.final_labels import FinalLabelCounts
from skewline.trainer.state.packed_cases import CaseWindow, PackedCases

JOIN_TIMEOUT_SECONDS = 30 * 86_400
"""Retention of an incomplete case: an event without a label, or a label without an event."""
MAX_RECENT_CASES_PER_CLASS = 10_000
MAX_RECENT_BYTES_PER_CLASS = 32 * 2**20
_REPORTED_WINDOW_DIVISOR = 2
"""Reported labels have smaller windows of their own, so they evict no answer to a query."""
_MAX_RECENT_QUERY_COUNT = 1000
_MAX_RECENT_QUERY_BYTES = 16 * 2**20


class _LabelOrder:
    """The ids of one class's labelled cases, by `label_sequence`."""

    def __init__(self, cases: PackedCases, *, is_reported: bool) -> None:
        divisor = _REPORTED_WINDOW_DIVISOR if is_reported else 1
        self.sequences: dict[str, int] = {}
        self.window = CaseWindow(
            cases, MAX_RECENT_CASES_PER_CLASS // divisor, MAX_RECENT_BYTES_PER_CLASS // divisor
        )
        self._is_sorted = True

    def add(self, event_id: str, sequence: int) -> None:
        if self.sequences.get(event_id) != sequence:
            self.sequences.pop(event_id, None)
            self._is_sorted &= sequence >= next(reversed(self.sequences.values()), sequence)
            self.sequences[event_id] = sequence

    def get_recent_cases(self) -> list[Case]:
        if not self._is_sorted:
            self.sequences = dict(sorted(self.sequences.items(), key=itemgetter(1)))
            self._is_sorted = True
        return self.window.select_cases(reversed(self.sequences))


class CaseStore:
    def __init__(self) -> None:
        self._cases = PackedCases()
        self._changed_ids: dict[str, None] = {}
        self._orders_by_label = {
            (label, is_reported): _LabelOrder(self._cases, is_reported=is_reported)
            for label, is_reported in product((False, True), repeat=2)
        }
        self._incomplete_update_times: dict[str, float] = {}
        self._query_order: list[tuple[float, str]] = []
        """The sorted (creation time, id) of every stored query."""
        self._query_window = CaseWindow(
            self._cases, _MAX_RECENT_QUERY_COUNT, _MAX_RECENT_QUERY_BYTES
        )
        self.open_queries: dict[str, float] = {}
        """The expiry time of each unanswered query that `expire_queries` has not closed."""
        self.open_queued_ids: set[str] = set()
        """The keys of `open_queries` that a `queue-tier` added."""
        self.entity_labels = EntityLabels()
        self.lookup_changes: dict[str, bool] = {}
        """The ids for which `needs_archive_lookup` has changed. The archive's driver clears it."""
        self.final_label_counts = FinalLabelCounts()
        self.waiting_label_count = 0
        self.label_sequence = self.last_forget_sequence = -1
        self.revision = 0
        """Incremented on each change to the set of labelled cases."""

    def get(self, event_id: str) -> Case | None:
        return self._cases.get(event_id)

    def __contains__(self, event_id: str) -> bool:
        return event_id in self._cases

    def __iter__(self) -> Iterator[Case]:
        return filter(None, map(self._cases.get, self._cases))

    @property
    def byte_count(self) -> int:
        return self._cases.byte_count

    @property
    def fraud_count(self) -> int:
        return self._count_labels(label=True)

    @property
    def label_count(self) -> int:
        return self.fraud_count + self._count_labels(label=False)

    def _count_labels(self, *, label: bool) -> int:
        orders = (self._orders_by_label[label, is_reported] for is_reported in (False, True))
        return sum(len(order.sequences) for order in orders)

    def get_labelled_cases(self) -> list[Case]:
        """Return the cases that have both an event and a label, ordered by `label_sequence`."""
        return sorted(filter(_is_complete, self), key=attrgetter("label_sequence"))

    def get_recent_labelled_cases(self) -> list[Case]:
        """Return the newest labelled cases of each class, which are all that a fit can use."""
        orders = self._orders_by_label.values()
        cases = (case for order in orders for case in order.get_recent_cases())
        return sorted(cases, key=attrgetter("label_sequence"))

    def get_recently_queried_events(self) -> list[StoredEvent]:
        """Return them oldest first."""
        newest_first_ids = map(itemgetter(1), reversed(self._query_order))
        return list_events(self._query_window.select_cases(newest_first_ids))

    def put(self, case: Case) -> None:
        self.restore(case.id, case)
        self.mark_changed(case.id)

    def mark_changed(self, event_id: str) -> None:
        self._changed_ids[event_id] = None

    def restore(self, event_id: str, case: Case | None) -> None:
        previous_case = self._cases.get(event_id)
        self._cases.put(event_id, case)
        self._update_query_order(previous_case, case)
        self._update_label_orders(event_id, case)
        self.entity_labels.replace_case(previous_case, case)
        if (needs_lookup := needs_archive_lookup(case)) != needs_archive_lookup(previous_case):
            self.lookup_changes[event_id] = needs_lookup
        self.final_label_counts.replace_case(previous_case, case)
        self.waiting_label_count += _is_waiting(case) - _is_waiting(previous_case)
        self.revision += _is_complete(case) or _is_complete(previous_case)
        self._query_window.invalidate(event_id)
        self._incomplete_update_times.pop(event_id, None)
        self.open_queries.pop(event_id, None)
        self.open_queued_ids.discard(event_id)
        if case is None:
            return
        self.label_sequence = max(self.label_sequence, case.label_sequence)
        if case.forgotten:
            self.last_forget_sequence = max(self.last_forget_sequence, case.label_sequence)
        elif not _is_complete(case) and not case.inconclusive:
            self._incomplete_update_times[event_id] = case.updated_at
            if case.query and case.query.expires_at > case.updated_at:
                self.open_queries[event_id] = case.query.expires_at
                if case.is_queued:
                    self.open_queued_ids.add(event_id)

    def _update_label_orders(self, event_id: str, case: Case | None) -> None:
        case_key = (case.label, case.is_reported) if case and case.event is not None else None
        for key, order in self._orders_by_label.items():
            order.window.invalidate(event_id)
            if case and case_key == key:
                order.add(event_id, case.label_sequence)
            else:
                order.sequences.pop(event_id, None)

    def _update_query_order(self, previous_case: Case | None, case: Case | None) -> None:
        previous_key, key = _get_query_key(previous_case), _get_query_key(case)
        if previous_key and previous_key != key:
            del self._query_order[bisect_left(self._query_order, previous_key)]
        if key and key != previous_key:
            insort(self._query_order, key)

    def expire_queries(self, now: float) -> int:
        """Close queries with `expires_at <= now`; return their count. Late labels still apply."""
        expired_ids = [key for key, expires_at in self.open_queries.items() if expires_at <= now]
        for case in filter(None, map(self.get, expired_ids)):
            self.put(case.model_copy(update={"updated_at": now}))
        return len(expired_ids)

    def drop_stale_cases(self, now: float) -> Iterator[Case]:
        stale_ids = [
            event_id
            for event_id, updated_at in self._incomplete_update_times.items()
            if now - updated_at > JOIN_TIMEOUT_SECONDS and event_id not in self.open_queries
        ]
        for case in filter(None, map(self.get, stale_ids)):
            self.restore(case.id, None)
            self.mark_changed(case.id)
            yield case

    def drain_changes(self) -> Iterator[tuple[str, Case | None]]:
        changed_ids, self._changed_ids = self._changed_ids, {}
        return ((event_id, self._cases.get(event_id)) for event_id in changed_ids)


def needs_archive_lookup(case: Case | None) -> bool:
    """A final label needs its event's score, and a candidate may not be the first with its id."""
    if not case or case.label is None:
        return False
    # A candidate can reach the trainer before its row reaches the archive.
    if case.final and not case.archived_score and (case.query or case.origin == "candidate"):
        return True
    is_incomplete = case.final or case.origin == "candidate"
    return case.event is None or (is_incomplete and not case.is_archive_searched)


def _get_query_key(case: Case | None) -> tuple[float, str] | None:
    return (case.query.created_at, case.id) if case and case.query else None


def _is_complete(case: Case | None) -> bool:
    return bool(case and case.label is not None and case.event is not None)


def _is_waiting(case: Case | None) -> bool:
    return bool(case and case.label is not None and case.event is None)
