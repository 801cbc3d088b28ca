import pytest

from skewline import metrics
from skewline.bus.provision import ensure_topic
from tests.runtime.test_archive import read_cases
from tests.scorer.test_event_selection import WEBHOOK_SETTINGS, build_dispute, build_webhook
from tests.support.payments import PaymentGenerator
from tests.support.service import get_gauge, run_service
from tests.support.topics import read_at_least, read_messages, wait_until, write_records


@pytest.mark.parametrize("client", ["confluent"])
def test_disputes_on_the_events_topic_become_final_labels_once_across_a_restart(kafka, name):
    ensure_topic(kafka, name, 1, {})
    payments = [build_webhook("charge.succeeded", **event) for event in PaymentGenerator()(1001)]
    write_records(kafka, name, [*payments[:-1], build_dispute("e1"), None])
    with run_service(kafka, name, **WEBHOOK_SETTINGS):
        read_at_least(kafka, f"{name}.labels", 1)
    write_records(kafka, name, [build_dispute("e2"), build_dispute("e3", "general"), payments[-1]])
    with run_service(kafka, name, **WEBHOOK_SETTINGS) as service:
        assert len(read_at_least(kafka, f"{name}.scores", 1001)) == 1001
        wait_until(lambda: get_gauge(service, metrics.FINAL_LABELS, "joined") == 2)
    assert [label["id"] for label in read_messages(kafka, f"{name}.labels")] == ["e1", "e2"]
    assert {case["id"] for case in read_cases(kafka, name) if case.get("final")} == {"e1", "e2"}
    assert read_messages(kafka, f"{name}.dead-letters") == []
