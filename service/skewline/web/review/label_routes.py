"""The routes that store labels: unconditionally, or as a reviewer's answer to one case."""

import time
from collections.abc import Iterable, Iterator

from anyio import to_thread
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse

from skewline.events.masking import mask_text
from skewline.events.redaction import EventRedactor
from skewline.messages.public import Label
from skewline.review.leases import Seat
from skewline.review.review_case import build_answer_label, get_answer
from skewline.runtime.review_role import ReviewRole
from skewline.web.request_limits import MAX_SMALL_BODY_BYTES
from skewline.web.review import openapi
from skewline.web.review.case_view import build_case_state
from skewline.web.review.dependencies import Reviewer, Role, Settings
from skewline.web.review.label_body import parse_label_body
from skewline.web.review.views import Accepted, AnswerConflict, AnswerRequest, CaseState

_DETAILS_BY_CAUSE = {
    "erased": "The case was erased.",
    "final": "The case has a final label, which an answer cannot change.",
    "changed": "The case has another label now. To replace it, send its current `revision`.",
    "leased": "Another seat holds the case. To answer it, lease it with `take_over`.",
}

router = APIRouter()


@router.post(
    "/labels",
    responses=openapi.BODY_ERROR_RESPONSES,
    openapi_extra={"requestBody": openapi.LABELS_REQUEST_BODY},
)
async def post_labels(
    request: Request, role: Role, settings: Settings, reviewer: Reviewer
) -> Accepted:
    """Publish one label or a list. Responds once Kafka has them all; resend after an error."""
    body = await request.body()
    # A redactor is not thread-safe, so each request has its own.
    labels = parse_label_body(body, reviewer, EventRedactor(settings.redact))
    limiter = request.app.state.large_body_limiter if len(body) > MAX_SMALL_BODY_BYTES else None
    return await to_thread.run_sync(_publish_labels, role, labels, limiter=limiter)


def _publish_labels(role: ReviewRole, labels: Iterable[Label]) -> Accepted:
    non_final_ids: dict[str, None] = {}

    def iter_labels() -> Iterator[Label]:
        for label in labels:
            if not label.final:
                non_final_ids[label.id] = None
            yield label

    accepted_count = role.label_publisher.publish_labels(iter_labels())
    with role.lock_review_state() as state:
        superseded_ids = [key for key in non_final_ids if state.merge_label_states(key).final]
    return Accepted(accepted=accepted_count, superseded_ids=superseded_ids)


@router.post(
    "/answers",
    response_model=CaseState,
    responses=openapi.BODY_ERROR_RESPONSES | openapi.CONFLICT_RESPONSE,
)
def post_answer(request: AnswerRequest, role: Role, reviewer: Reviewer) -> CaseState | JSONResponse:
    """Store an answer if the case is as the reviewer saw it. A repeated request stores nothing."""
    seat = Seat(reviewer, request.seat or "")
    with role.label_publisher.lock_writer():
        with role.lock_review_state() as state:
            role.require_label_state(request.id)
            note = state.redactor.mask_note(request.note and request.note.strip())
            label = build_answer_label(request.id, request.answer, mask_text(reviewer), note)
            if request.seat:
                # Also for a retraction, so that the reopened case goes to nobody else.
                state.queue.leases.acquire_lease(
                    seat,
                    request.id,
                    time.time(),
                    renewed_at=request.renewed_at,
                    take_over=state.get_label_state(request.id).answer is not None,
                )
            check = state.check_answer(
                label, request.expected_revision, seat if request.seat else None, time.time()
            )
        if check == "valid":
            role.label_publisher.publish_labels([label])
        with role.lock_review_state() as state:
            case_state = build_case_state(state, request.id, seat)
    # A final label or an erasure can reach the topic just before the answer, and then stands.
    if case_state.erased or case_state.final:
        check = "erased" if case_state.erased else "final"
    elif check == "valid" and case_state.answer != get_answer(label):
        check = "changed"
    if check in ("valid", "stored"):
        return case_state
    conflict = AnswerConflict(detail=_DETAILS_BY_CAUSE[check], cause=check, state=case_state)
    return JSONResponse(conflict.model_dump(mode="json"), 409)
