import pytest

from skewline.messages.candidates import Candidate, CandidateBatch
from skewline.messages.state import Case
from skewline.messages.stored_event import StoredEvent
from skewline.trainer.quality import estimate_flagged_precision
from tests.support.pipeline import PipelineHarness


def test_flagged_precision_weights_each_audit_by_the_events_that_it_represents():
    cases = [
        Case(id=str(index), updated_at=0, label=is_fraud, audit_weight=30 if is_fraud else 10)
        for index, is_fraud in enumerate([True, False] * 20)
    ]
    assert estimate_flagged_precision(cases)["estimate"] == pytest.approx(30 / (30 + 10))


def test_audited_case_represents_all_events_flagged_since_previous_audit():
    pipeline = PipelineHarness()
    pipeline.score_events(pipeline.generate_payments(1000))
    fraud_event = {"a": 4, "b": -3, "amount": 20}
    pipeline.step_trainer([{"id": f"f{n}", "label": True, "event": fraud_event} for n in range(5)])
    event = StoredEvent(b'{"a": 4}')
    candidates = tuple(
        Candidate(id=f"flagged{weight}", event=event, partition=0, offset=0, audit_weight=weight)
        for weight in (7, 30)
    )
    batch = CandidateBatch(created_at=pipeline.now, event_count=2000, candidates=candidates)
    pipeline.write_record("candidates", None, batch.encode())
    pipeline.step_trainer(fit=False)
    assert [case.audit_weight for case in pipeline.cases if case.audit_weight] == [7 + 30]
