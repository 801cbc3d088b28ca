"""The queue of open queries, and the recently closed ones, which can still be answered."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest

from pydantic import ValidationError

from skewline.events.label_parsing import parse_label_record
from skewline.events.parsing import InvalidEventError
from skewline.events.redaction import MAX_STORED_EVENT_BYTES, EventRedactor
from skewline.messages.erasure import EntityErasures, ErasureRequest, is_erasure_request
from skewline.messages.public import Label, Query
from skewline.messages.records import ConsumerBatch
from skewline.messages.stored import UnreadableRecordError
from skewline.model.prediction import predict
from skewline.model.serving_model import Model
from skewline.review.label_tracker import LabelPosition, LabelTracker
from skewline.review.leases import LeaseTable, Seat
from skewline.review.query_store import EncodedQuery, QueryStore
from skewline.review.review_case import LabelState

MAX_OPEN_QUERY_BYTES = 128 * 2**20
_MAX_CLOSED_QUERIES = 5000
_MAX_CLOSED_QUERY_BYTES = 32 * 2**20
_MAX_QUERY_RECORD_BYTES = 2 * MAX_STORED_EVENT_BYTES
"""The trainer writes no larger record, and parsing one could exhaust the memory."""
_MAX_SKIPPED_IDS_PER_SESSION = 1000


class ReviewQueue:
    def __init__(
        self, redact: Iterable[str] = (), get_label_state: Callable[[str], LabelState] | None = None
    ) -> None:
        """`get_label_state` decides whether a query is closed. It defaults to the labels topic."""
        self._redactor = EventRedactor(redact)
        self._open_queries = QueryStore()
        # In two stores, so that a backlog that expires evicts no answered query.
        self._answered_queries = QueryStore(_MAX_CLOSED_QUERIES, _MAX_CLOSED_QUERY_BYTES)
        self._expired_queries = QueryStore(_MAX_CLOSED_QUERIES, _MAX_CLOSED_QUERY_BYTES)
        self._stores = (self._open_queries, self._answered_queries, self._expired_queries)
        self.labels, self.leases, self.erasures = LabelTracker(), LeaseTable(), EntityErasures()
        self._get_label_state = get_label_state or self.labels.get_state
        self._is_budget_turn = False

    def apply_query_records(self, batch: ConsumerBatch, now: float) -> int:
        """Return the number of open queries that were evicted to meet `MAX_OPEN_QUERY_BYTES`."""
        evicted_count = 0
        for index, value in enumerate(batch.values):
            if not value or len(value) > _MAX_QUERY_RECORD_BYTES:
                continue
            try:
                query = Query.model_validate_json(value)
            except ValidationError:
                continue
            # The trainer keeps the event of an expired query too, for a late label.
            self.labels.add_query_id(query.id)
            if query.expires_at.timestamp() > now or self.labels.get_state(query.id).revision:
                queried_at = _get_timestamp(batch, index) or now
                self.store_query(EncodedQuery.from_query(query, self._redactor, queried_at))
            if self._open_queries.byte_count > MAX_OPEN_QUERY_BYTES:
                evicted_count += self._evict_lowest_scores(now)
        return evicted_count

    def apply_label_records(self, batch: ConsumerBatch) -> None:
        """Malformed records are skipped; the trainer dead-letters them."""
        for index, (offset, value) in enumerate(zip(batch.offsets, batch.values, strict=True)):
            self.labels.next_offset, timestamp = offset + 1, _get_timestamp(batch, index)
            with suppress(InvalidEventError, UnreadableRecordError):
                if value and is_erasure_request(value):
                    self._erase_entity(ErasureRequest.decode(value), timestamp or math.inf)
                else:
                    position = LabelPosition(self.labels.generation, offset)
                    self.apply_label(parse_label_record(value), position, timestamp)

    def apply_label(self, label: Label, position: LabelPosition, timestamp: float) -> None:
        if label.note:
            label = label.model_copy(update={"note": self._redactor.mask_note(label.note)})
        self.labels.add_label(label, position, timestamp)
        if query := self.get_query(label.id):
            self.store_query(query)

    def _erase_entity(self, request: ErasureRequest, erased_at: float) -> None:
        self.erasures.add(request, erased_at)
        for query in [q for q in self.iter_queries() if request.entity_hash in q.entity_hashes]:
            self.store_query(query)

    def store_query(self, query: EncodedQuery) -> None:
        """Move `query` to the store that suits its label state."""
        for store in self._stores:
            store.pop(query.id)
        state = self._get_label_state(query.id)
        if not state.forgotten and not self.erasures.is_erased(
            query.entity_hashes, query.queried_at
        ):
            (self._answered_queries if state.answer else self._open_queries).add(query)

    def _evict_lowest_scores(self, now: float) -> int:
        queries = self.list_open_queries(now)
        initial_count = len(queries)
        # Evict below the limit, so that the next query does not cause another sort.
        while self._open_queries.byte_count > 0.95 * MAX_OPEN_QUERY_BYTES:
            self._open_queries.pop(queries.pop().id)
        return initial_count - len(queries)

    def get_query(self, event_id: str) -> EncodedQuery | None:
        return next(filter(None, (store.get(event_id) for store in self._stores)), None)

    def iter_queries(self) -> Iterator[EncodedQuery]:
        return chain(*self._stores)

    def get_open_queries(self, now: float) -> QueryStore:
        for query in [query for query in self._open_queries if query.expires_at <= now]:
            self._open_queries.pop(query.id)
            self._expired_queries.add(query)
        return self._open_queries

    def list_open_queries(self, now: float) -> list[EncodedQuery]:
        """Queued and budgeted queries alternate, as in leasing. Each kind is in score order."""
        queries = sorted(self.get_open_queries(now), key=lambda query: -query.score)
        query_pairs = zip_longest(
            (query for query in queries if query.is_queued),
            (query for query in queries if not query.is_queued),
        )
        return list(filter(None, chain.from_iterable(query_pairs)))

    def lease_query(
        self, seat: Seat, now: float, *, skip_id: str | None = None, prefer: str | None = None
    ) -> EncodedQuery | None:
        """Lease an open query to `seat` and return it, or None if no query is available.

        In order of priority: the query with the id `prefer`, the seat's current query, and the
        next one that no other seat holds. It is never `skip_id`, which is then offered last.
        """
        session, queries = self.leases.renew_session(seat, now), self.get_open_queries(now)
        skipped_ids = [*session.skipped_ids, skip_id][-_MAX_SKIPPED_IDS_PER_SESSION:]
        session.skipped_ids = {key: None for key in skipped_ids if key and key in queries}
        unavailable_ids = {*self.leases.list_foreign_ids(seat, now), skip_id}
        named_ids = (
            key for key in (prefer, session.queue_id) if key and key not in unavailable_ids
        )
        query = next(filter(None, map(queries.get, named_ids)), None)
        if not query:
            excluded_ids = unavailable_ids | session.skipped_ids.keys()
            query = self._select_next_query(q for q in queries if q.id not in excluded_ids)
        if not query and not skip_id:
            oldest_first_ids = (key for key in session.skipped_ids if key not in unavailable_ids)
            query = next(map(queries.get, oldest_first_ids), None)
        if query:
            session.skipped_ids.pop(query.id, None)
        self.leases.assign_case(seat, query.id if query else None, now)
        return query

    def _select_next_query(self, queries: Iterable[EncodedQuery]) -> EncodedQuery | None:
        """Alternate between the kinds, or an overloaded tier would starve the budget's queries."""
        query = min(
            queries,
            key=lambda query: (query.is_queued == self._is_budget_turn, -query.score),
            default=None,
        )
        if query:
            self._is_budget_turn = query.is_queued
        return query


def rescore_queries(queries: Sequence[EncodedQuery], model: Model) -> None:
    features = model.decoder.decode_features([query.decode_case().event for query in queries])
    for query, score in zip(queries, predict(model, features).scores.tolist(), strict=True):
        query.score, query.model = score, model.record.version


def _get_timestamp(batch: ConsumerBatch, index: int) -> float:
    """Return 0 for a record that has none."""
    return max(batch.timestamps[index], 0) if batch.timestamps else 0
