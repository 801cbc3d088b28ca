"""Holds queries as redacted JSON, which takes a fraction of the memory of parsed events."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import msgspec

from skewline.events.parsing import InvalidEventError
from skewline.events.redaction import EventRedactor
from skewline.messages.public import Query, Reason
from skewline.messages.stored_event import StoredEvent
from skewline.review.entity_hashes import redact_entity_hashes
from skewline.review.review_case import ReviewCase

_OVERHEAD_BYTES_PER_QUERY = 500


class _QueryEvent(msgspec.Struct):
    event: msgspec.Raw
    aggregates: msgspec.Raw = msgspec.Raw()
    entity_hashes: dict[str, str] = {}


_decode_query_event = msgspec.json.Decoder(_QueryEvent).decode


@dataclass(slots=True)
class EncodedQuery:
    id: str
    score: float
    model: int
    """With `score`, it changes when the query is rescored."""
    reason: Reason
    queried_at: float
    expires_at: float
    entity_hashes: tuple[str, ...]
    json: bytes
    """The `Query` without `score` and `model`, and with the current redaction rules applied."""

    @classmethod
    def from_query(cls, query: Query, redactor: EventRedactor, queried_at: float) -> Self:
        """Always redacts, because an earlier release or other settings may have written `query`."""
        try:
            event_json = redactor.redact_event(query.event)
        except InvalidEventError:
            event_json = b"{}"
        query = redact_entity_hashes(query, redactor)
        fields = query.model_dump(mode="json", exclude={"event", "score", "model"})
        query_json = msgspec.json.encode(fields | {"event": msgspec.Raw(event_json)})
        return cls(
            query.id,
            query.score,
            query.model,
            query.reason,
            queried_at,
            query.expires_at.timestamp(),
            tuple((query.entity_hashes or {}).values()),
            # Copy it, because msgspec over-allocates its result by up to half.
            bytes(memoryview(query_json)),
        )

    @property
    def byte_count(self) -> int:
        return len(self.json) + len(self.id) + _OVERHEAD_BYTES_PER_QUERY

    @property
    def is_queued(self) -> bool:
        """True if it was queried for its tier, and False if the budget paid for it."""
        return self.reason == "flagged"

    def encode(self) -> bytes:
        return b'%s,"score":%a,"model":%d}' % (self.json[:-1], self.score, self.model)

    def decode_case(self) -> ReviewCase:
        fields = _decode_query_event(self.json)
        event = StoredEvent(
            bytes(fields.event), bytes(fields.aggregates), tuple(fields.entity_hashes.items())
        )
        return ReviewCase(self.id, event, self.score, self.reason, self.queried_at, self.expires_at)


class QueryStore:
    """Queries by id, in insertion order. Past a limit, it evicts the oldest."""

    def __init__(self, max_count: float = math.inf, max_bytes: float = math.inf) -> None:
        self._queries: OrderedDict[str, EncodedQuery] = OrderedDict()
        self._max_count, self._max_bytes = max_count, max_bytes
        self.byte_count = 0

    def __len__(self) -> int:
        return len(self._queries)

    def __iter__(self) -> Iterator[EncodedQuery]:
        return iter(self._queries.values())

    def __contains__(self, event_id: str) -> bool:
        return event_id in self._queries

    def get(self, event_id: str) -> EncodedQuery | None:
        return self._queries.get(event_id)

    def add(self, query: EncodedQuery) -> None:
        self.pop(query.id)
        self._queries[query.id] = query
        self.byte_count += query.byte_count
        while len(self._queries) > self._max_count or self.byte_count > self._max_bytes:
            self.pop(next(iter(self._queries)))

    def pop(self, event_id: str) -> EncodedQuery | None:
        if query := self._queries.pop(event_id, None):
            self.byte_count -= query.byte_count
        return query
