"""Injects a failure at each stage of the scorer's and the trainer's transactions."""

from collections import Counter
from functools import partial

import pytest

from skewline.bus.group_member import TransactionalGroupMember
from skewline.bus.port import BusError
from skewline.bus.provision import ensure_topic
from tests.chaos.audit import count_violations
from tests.support.payments import PaymentGenerator
from tests.support.service import run_service
from tests.support.topics import read_messages, read_records, wait_until, write_records

TRANSACTION_STAGES = ["begin", "send", "send_offsets", "flush", "commit"]


class FailingBus:
    """Fails each role once after each stage completes, in a transaction that has sent records."""

    def __init__(self, bus):
        self._bus = bus
        self.pending_failures = {
            "scorer": list(TRANSACTION_STAGES),
            "trainer": list(TRANSACTION_STAGES),
        }

    def __getattr__(self, name):
        return getattr(self._bus, name)

    def create_transactional_producer(self, transactional_id):
        pending_failures = self.pending_failures[transactional_id.split(".")[1]]
        return FailingProducer(
            self._bus.create_transactional_producer(transactional_id), pending_failures
        )


class FailingProducer:
    def __init__(self, producer, pending_failures):
        self._producer, self._pending_failures = producer, pending_failures
        self._call_counts = Counter()

    def __getattr__(self, stage):
        def call_stage(*arguments):
            getattr(self._producer, stage)(*arguments)
            self._call_counts[stage] += 1
            if self._pending_failures[:1] == [stage] and self._call_counts["send"]:
                raise BusError(f"injected failure after {self._pending_failures.pop(0)}")

        return call_stage


def send_events(bus, name, payments, event_count):
    events = payments(event_count)
    write_records(bus, name, [*events[1:], b"bad"], keys=[event["id"].encode() for event in events])


def test_failure_after_any_transaction_stage_causes_no_loss_or_duplicates(bus, name):
    ensure_topic(bus, name, 1, {})
    failing_bus, payments, labels = FailingBus(bus), PaymentGenerator(), {}
    send_events(bus, name, payments, 1000)

    def send_traffic_and_check_all_stages_failed():
        send_events(bus, name, payments, 100)
        new_labels = {
            query["id"]: payments.labels_by_id[query["id"]]
            for query in read_messages(bus, f"{name}.queries")
            if query["id"] not in labels
        }
        if new_labels:
            write_records(
                bus,
                f"{name}.labels",
                [{"id": event_id, "label": label} for event_id, label in new_labels.items()],
            )
        labels.update(new_labels)
        return labels and not any(failing_bus.pending_failures.values())

    with run_service(failing_bus, name):
        wait_until(send_traffic_and_check_all_stages_failed, 120, poll_interval_seconds=0.2)
        wait_until(
            lambda: not count_violations(partial(read_records, bus), name, labels, 0.02),
            poll_interval_seconds=0.3,
        )
    assert count_violations(partial(read_records, bus), name, labels, 0.02) == {}


@pytest.mark.parametrize(
    ("faulty_commit", "expected_violation"),
    [
        (
            lambda commit, self, records, offsets: commit(self, records, {}),
            "events with duplicate outputs",
        ),
        (
            lambda commit, self, records, offsets: commit(self, records[1:], offsets),
            "events with no score or dead letter",
        ),
    ],
    ids=["offsets not committed", "output dropped"],
)
def test_audit_detects_faulty_commit(kafka, name, monkeypatch, faulty_commit, expected_violation):
    original_commit = TransactionalGroupMember.commit
    monkeypatch.setattr(
        TransactionalGroupMember,
        "commit",
        lambda *args: faulty_commit(original_commit, *args) if args[2] else original_commit(*args),
    )
    ensure_topic(kafka, name, 1, {})
    payments = PaymentGenerator()
    for _ in range(2):
        send_events(kafka, name, payments, 1100)
        with run_service(kafka, name):
            wait_until(
                lambda: (
                    {score["id"] for score in read_messages(kafka, f"{name}.scores")}
                    >= {f"e{len(payments.labels_by_id) - 1}"}
                ),
                poll_interval_seconds=0.3,
            )
    assert expected_violation in count_violations(partial(read_records, kafka), name, {}, 0.02)
