import json

from skewline import metrics
from skewline.archive import index
from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic, provision_topics
from tests.support.payments import PaymentGenerator
from tests.support.service import get_gauge, run_service
from tests.support.topics import read_at_least, read_records, wait_until, write_records


def read_cases(bus, name):
    records = dict(read_records(bus, f"{name}.state"))
    return [
        json.loads(value) for key, value in records.items() if value and key.startswith(b"case/")
    ]


def test_ids_join_after_a_restart_and_without_the_events_topic(bus, name, monkeypatch):
    monkeypatch.setattr(index, "MAX_RUN_HASH_COUNT", 500)
    ensure_topic(bus, name, 1, {})
    payments = PaymentGenerator()
    write_records(bus, name, payments(1000))
    with run_service(bus, name, budget="0.01%"):
        read_at_least(bus, f"{name}.scores", 1000)
        for batch_count in range(1, 4):
            write_records(bus, name, events := payments(300))
            read_at_least(bus, f"{name}.scores", 1000 + 300 * batch_count)
    labels = [{"id": f"e{number}", "label": True, "final": True} for number in range(1000, 2000, 9)]
    with run_service(bus, name, role="trainer", events="deleted") as service:
        write_records(bus, f"{name}.labels", labels)
        wait_until(
            lambda: (
                sum("is_archive_searched" in case for case in read_cases(bus, name)) == len(labels)
            ),
            poll_interval_seconds=0.2,
        )
        assert get_gauge(service, metrics.ARCHIVE_AGE) > 0
    cases = {case["id"]: case for case in read_cases(bus, name)}
    assert [label["id"] for label in labels if cases[label["id"]]["event"]] == [
        label["id"] for label in labels[:100]
    ]
    assert json.loads(cases["e1891"]["event"])["amount"] == events[291]["amount"]


def test_other_retention_and_a_truncated_archive_are_reported(name, caplog):
    bus = MemoryBus()
    ensure_topic(bus, name, 1, {})
    topics = provision_topics(bus, name, ["archive"])
    write_records(bus, topics.archive, [None] * 3)
    bus.delete_records(topics.archive, 2)
    with run_service(bus, name, archive_retention="60d") as service:
        wait_until(lambda: get_gauge(service, metrics.ARCHIVE_TRUNCATED))
    assert bus.get_topic_config(topics.archive_index)["retention.ms"] == "5184000000"
    assert f"--topic {topics.archive} --add-config retention.ms=5184000000," in caplog.text
    assert f"--topic {topics.archive_index}" not in caplog.text
    assert "of 60 days, so a label with only an id cannot join" in caplog.text
