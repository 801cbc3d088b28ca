import json
from datetime import date

import pytest

from skewline import metrics
from skewline.messages.labels import MAX_REVISION_COUNT, apply_label
from skewline.messages.public import Label
from skewline.messages.state import ArchivedScore, Case, QueryMetadata
from skewline.messages.stored_event import StoredEvent
from skewline.trainer.chargeback_recall import count_chargebacks, estimate_weekly_recall
from skewline.trainer.state.case_store import CaseStore

EVENT = StoredEvent(b"{}")
QUERIED_CASE = Case(
    id="a",
    updated_at=0,
    event=EVENT,
    query=QueryMetadata(created_at=0, expires_at=100, reason="random"),
)


def apply_labels(labels, case=QUERIED_CASE):
    outcomes = []
    for index, (value, is_final) in enumerate(labels):
        label = Label(id="a", label=value, final=is_final, source=f"user{index}")
        case, outcome = apply_label(case, label, sequence=index, now=1, timestamp=10 + index)
        outcomes.append(outcome)
    return case, outcomes


def test_only_final_label_replaces_final_label():
    labels = [(True, False), (True, True), (True, True), (False, False), (None, False)]
    case, outcomes = apply_labels(labels)
    assert outcomes == ["answered", "confirmed", "repeated", "superseded", "superseded"]
    assert (case.label, case.final, case.source, case.origin) == (True, True, "user1", "query")
    assert (case.label_sequence, case.is_reported) == (0, False)
    case, outcomes = apply_labels([(False, True), (None, True), (True, False)], case)
    assert outcomes == ["corrected", "retracted", "answered"]
    assert (case.label, case.final) == (True, False)


def test_only_final_and_archive_cases_have_format_2():
    cases = [apply_labels([(True, is_final)])[0] for is_final in (False, True)]
    cases.append(Case(id="a", updated_at=0, event=EVENT, origin="archive"))
    assert [json.loads(case.encode())["format"] for case in cases] == [1, 2, 2]


def test_revisions_are_bounded_and_erased():
    case, _ = apply_labels([(index % 2 == 0, False) for index in range(30)])
    assert [revision.changed_at for revision in case.revisions] == [10, *range(21, 40)]
    assert len(case.revisions) == MAX_REVISION_COUNT
    revision = case.revisions[-1]
    assert (revision.source, revision.previous_label, revision.label) == ("user29", True, False)
    case, _ = apply_label(case, Label(id="a", label=None, forget=True), sequence=30, now=1)
    assert b"user" not in case.encode()


def build_chargeback(index, day, *, flagged, trained=True):
    score = ArchivedScore(
        event_time=day * 86_400, score=0.5, flagged=flagged, trained=trained, model=1
    )
    return Case(
        id=str(index), updated_at=0, event=EVENT, label=True, final=True, archived_score=score
    )


def test_weekly_recall_has_wilson_interval_and_at_most_13_weeks():
    cases = [build_chargeback(index, 4 + index % 7, flagged=index < 8) for index in range(10)]
    cases += [
        build_chargeback(10, 4, flagged=False, trained=False),
        build_chargeback(11, 1e7, flagged=False),
    ]
    recalls = estimate_weekly_recall(count_chargebacks(cases))
    assert recalls == {date(1970, 1, 5): pytest.approx((0.8, 0.490, 0.943, 10), abs=1e-3)}
    cases = [build_chargeback(index, 7 * index, flagged=True) for index in range(20)]
    assert len(estimate_weekly_recall(count_chargebacks(cases))) == 13


def test_metrics_follow_stored_cases():
    store, buffer = CaseStore(), metrics.MetricsBuffer()
    pending_case = Case(id="b", updated_at=0, label=True, final=True)
    store.put(pending_case)
    store.put(pending_case.model_copy(update={"is_archive_searched": True}))
    store.put(Case.decode(apply_labels([(False, False), (True, True)])[0].encode()))
    store.put(build_chargeback(1, 4, flagged=True))
    store.final_label_counts.report_metrics(buffer)
    assert buffer.gauges[metrics.FINAL_LABELS] == {"joined": 2, "pending": 0, "unknown": 1}
    assert buffer.gauges[metrics.REVIEWED_FINAL_LABELS] == {"confirmed": 0, "overturned": 1}
    assert buffer.gauges[metrics.CHARGEBACK_RECALL] == {"1970-01-05": 1}
