"""Request and response models of the review API's queue and labels."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt

from skewline.messages.public import MAX_ID_LENGTH, MAX_NOTE_LENGTH, Message, Query, Stage
from skewline.review.query_store import EncodedQuery
from skewline.review.review_case import Answer

_RESPONSE_CHUNK_BYTES = 64 * 2**10
_MAX_TIMESTAMP = 253_402_300_799
PAIR = Field(min_length=2, max_length=2)
"""A tuple's schema would use `prefixItems`, which schemathesis cannot validate against."""

EventId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
SeatName = Annotated[str, Field(min_length=1, max_length=64)]
ServerTime = Annotated[float, Field(strict=True, ge=0, le=_MAX_TIMESTAMP)]


class ValidationDetail(Message):
    loc: list[str | int]
    msg: str
    type: str


class ErrorResponse(Message):
    detail: str | list[ValidationDetail]


class OpenQueries(Message):
    total: int
    queries: list[Query]
    """Flagged and budgeted ones alternate, each by descending score of the serving model."""


class Accepted(Message):
    accepted: int
    superseded_ids: list[str] = Field(default=[], exclude_if=lambda ids: not ids)
    """The ids whose label did not count, because they have a final label. Omitted if empty."""


class Status(Message):
    open_queries: int
    labels: int
    """The labels that have an event, and so can be trained on."""
    frauds: int
    """The frauds among `labels`."""
    waiting_labels: int
    """The labels that have no event yet. Resend them with `event`."""
    model: int | None
    stage: Stage
    curve: Sequence[Annotated[Sequence[int], PAIR]]
    """Cumulative (label count, fraud count) points."""
    reviewer: str
    server_time: float
    """In seconds since 1970."""


class CaseState(Message):
    """The parts of a case that other reviewers, chargebacks and time can change."""

    id: str
    revision: int
    """It changes with every label for this id. An answer names the one that its reviewer saw."""
    answer: Answer | None
    final: bool
    """True if `answer` is a final label, such as a chargeback, which no reviewer can change."""
    erased: bool
    expired: bool
    """True if the query has expired. It can still be answered."""
    source: str | None
    """Who gave `answer`. Like `note` and `answered_at`, it is null for some old labels."""
    is_own: bool
    """True if the caller gave `answer`."""
    note: str | None
    answered_at: AwareDatetime | None
    leased_by: str | None
    """The reviewer whose seat holds this unanswered case, unless that is the caller's seat."""
    server_time: float
    """In seconds since 1970."""


def _convert_whole_float(value: object) -> object:
    """In JSON Schema, 7.0 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


class _Request(Message):
    model_config = ConfigDict(extra="forbid")


class Turn(_Request):
    seat: SeatName
    """A session id: any string that is constant for one open page and unique among pages."""
    skip_id: str | None = None
    """The id of a case to skip. Repeating the request skips no other case."""
    skip: StrictBool = False
    """Skip whichever case is leased to this seat. Prefer `skip_id`."""
    prefer: str | None = None
    """The id of the case to lease if it is available."""
    opened_at: ServerTime | None = None
    """The `server_time` at which the page was opened. It waits briefly after a later restart."""


class LeaseRequest(_Request):
    seat: SeatName
    id: EventId
    renewed_at: ServerTime | None = None
    """The `server_time` at which this seat last held the case. It keeps it through a restart."""
    take_over: StrictBool = False
    """Lease the case even if another seat holds it."""


class ReleaseRequest(_Request):
    seat: SeatName


class AnswerRequest(_Request):
    id: EventId
    answer: Answer | None
    """`inconclusive` closes the case and trains nothing. Null withdraws the answer."""
    expected_revision: Annotated[StrictInt, Field(ge=0), BeforeValidator(_convert_whole_float)]
    """The `revision` of the case as the reviewer saw it."""
    note: Annotated[str, Field(max_length=MAX_NOTE_LENGTH)] | None = None
    seat: SeatName | None = None
    """If set, the answer is refused while another seat holds the case."""
    renewed_at: ServerTime | None = None
    """As in a lease request."""


class AnswerConflict(Message):
    detail: str
    cause: Literal["erased", "final", "changed", "leased"]
    state: CaseState


def convert_timestamp(seconds: float | None) -> datetime | None:
    """Return None if `seconds` is unknown or out of range."""
    return (
        datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < _MAX_TIMESTAMP else None
    )


def iter_open_queries_json(total: int, queries: Sequence[EncodedQuery]) -> Iterator[bytes]:
    """Yield the JSON of `OpenQueries` in chunks, so that no response is held in memory whole."""
    chunk = bytearray(b'{"total":%d,"queries":[' % total)
    for index, query in enumerate(queries):
        chunk += b"," + query.encode() if index else query.encode()
        if len(chunk) >= _RESPONSE_CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk + b"]}")
