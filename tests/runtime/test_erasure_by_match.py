"""`labels forget --match` against a running service on a real broker."""

import pytest

from skewline.admin.erasure.by_match import erase_matching_events
from skewline.admin.erasure.matcher import hash_entity
from skewline.admin.erasure.search import has_aggregates
from skewline.admin.erasure.target import read_manifest
from skewline.bus.provision import ensure_topic
from skewline.messages.topics import Topics
from skewline.settings.commands import ForgetSettings
from tests.runtime.test_erasure_deadlines import has_file_with
from tests.support.service import run_service
from tests.support.topics import read_at_least, wait_until, write_records

CUSTOMER = "Zq8xKw3v"
HASH = hash_entity("customer", CUSTOMER, None)


@pytest.mark.parametrize("client", ["confluent"])
def test_customer_leaves_the_disk_of_the_state_topic_and_the_snapshot(broker, kafka, name):
    state_topic = f"{name}.state"
    config = {"cleanup.policy": "compact", "max.compaction.lag.ms": "3000"}
    ensure_topic(kafka, state_topic, 1, config | {"compression.type": "uncompressed"})
    ensure_topic(kafka, name, 1, {})
    events = [
        {"id": index, "customer": f"c{index % 9}" if index % 100 else CUSTOMER, "amount": index % 7}
        for index in range(1000)
    ]
    write_records(kafka, name, events)
    settings, topics = ForgetSettings(brokers="unused:1", name=name), Topics(name)
    with run_service(kafka, name, entity=("customer",)):
        read_at_least(kafka, f"{name}.scores", len(events))
        wait_until(lambda: has_file_with(broker, state_topic, CUSTOMER.encode()))
        report = erase_matching_events(kafka, settings, f"customer={CUSTOMER}", 60)
        assert (report.exit_code, len(report.event_ids), report.has_aggregates) == (0, 10, True)
        assert not has_aggregates(kafka, topics, read_manifest(kafka, topics), HASH)
        report = erase_matching_events(kafka, settings, "amount=6", 60)
        assert (report.exit_code, report.archived_event_count) == (0, 142)
        wait_until(lambda: not has_file_with(broker, state_topic, CUSTOMER.encode()), 40, 0.2)
    assert not has_file_with(broker, f"{name}.labels", CUSTOMER.encode())
