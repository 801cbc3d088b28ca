"""Logs, metrics and readiness when records have expired or reads fail."""

import logging

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from skewline import metrics
from skewline.bus.group_member import TransactionalGroupMember
from skewline.bus.memory import MemoryBus
from skewline.bus.port import BusError
from skewline.bus.provision import ensure_topic
from skewline.messages.records import ConsumerBatch
from tests.bus.test_contract import wait_for_assignment
from tests.runtime.test_commit_stages import send_events
from tests.support.payments import PaymentGenerator
from tests.support.service import run_service
from tests.support.topics import read_messages, wait_until, write_records


@pytest.fixture(autouse=True)
def _captured_logs(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("skewline"), "propagate", True)
    caplog.set_level(logging.INFO, "skewline")


def get_counter(service, metric, label=""):
    return service.monitor.get_metrics().counters[metric, label]


def test_offsets_expired_during_downtime_are_logged_and_counted(kafka, broker, name, caplog):
    labels_topic, candidates_topic = f"{name}.labels", f"{name}.candidates"
    ensure_topic(kafka, name, 1, {})
    send_events(kafka, name, PaymentGenerator(), 1100)
    with run_service(kafka, name) as service:
        wait_until(lambda: get_counter(service, metrics.BUDGET_GRANTED) > 21.9)
        write_records(kafka, labels_topic, [{"id": "read", "label": True}])
        wait_until(lambda: get_counter(service, metrics.LABELS_RECEIVED, "waiting"))
    assert "Retention" not in caplog.text

    admin_client = AdminClient({"bootstrap.servers": broker.address})
    unread_counts = {name: 20, labels_topic: 3, candidates_topic: 7}
    for topic, record_count in unread_counts.items():
        write_records(kafka, topic, [b"unread"] * record_count)
        [deletion_future] = admin_client.delete_records([TopicPartition(topic, 0, -1)]).values()
        deletion_future.result(30)
    # Kafka expires an idle group after a week. The trainer's checkpoint retains its offsets.
    admin_client.delete_consumer_groups([f"{name}.trainer"])[f"{name}.trainer"].result(30)
    with run_service(kafka, name) as service:
        wait_until(lambda: get_counter(service, metrics.OFFSETS_SKIPPED) == 30)
    for topic, record_count in unread_counts.items():
        assert f"Retention removed {record_count} offsets of {topic} before" in caplog.text


def test_committed_offset_past_log_end_rewinds_partition_with_warning(bus, name, caplog):
    ensure_topic(bus, name, 1, {})
    send_events(bus, name, PaymentGenerator(), 1100)
    member = TransactionalGroupMember(bus, name, f"{name}.scorer")
    member.fence_producers(name)
    wait_for_assignment(member)
    member.commit([], {0: 5000})
    member.close()
    with run_service(bus, name):
        wait_until(lambda: len(read_messages(bus, f"{name}.scores")) == 1099)
    assert f"1 partitions of {name} end before their committed offset" in caplog.text


def test_repeated_poll_failure_is_logged_once_and_keeps_role_unready(name, caplog, monkeypatch):
    bus, original_poll, readiness_errors = MemoryBus(), TransactionalGroupMember.poll, []

    def poll_with_failures(member, timeout):
        poll_result = original_poll(member, timeout)
        if (
            isinstance(poll_result, ConsumerBatch)
            and poll_result.topic == name
            and len(readiness_errors) < 4
        ):
            readiness_errors.append(service.monitor.get_readiness_error())
            raise BusError("could not read")
        return poll_result

    monkeypatch.setattr(TransactionalGroupMember, "poll", poll_with_failures)
    with run_service(bus, name) as service:
        ensure_topic(bus, name, 1, {})
        wait_until(lambda: "has recovered" in caplog.text)
        assert (len(readiness_errors), service.monitor.get_readiness_error()) == (4, None)
    assert readiness_errors[2:] == ["could not read"] * 2
    assert caplog.text.count("waiting for Kafka") == caplog.text.count("has recovered") == 1
    assert caplog.text.count("Scoring 1 of 1 partitions") == 2
