"""The roles commit their input offsets, and fence the producers that they replace."""

import pytest

from skewline.bus.memory import MemoryBus
from skewline.bus.port import BusError
from skewline.bus.provision import ensure_topic
from tests.support.service import is_ready, run_service
from tests.support.topics import read_records, wait_until, write_records


def test_trainer_fences_previous_leader(name):
    bus = MemoryBus()
    with run_service(bus, name, role="trainer") as service:
        wait_until(lambda: is_ready(service) and bus.active_producers)
        [previous_producer] = bus.active_producers.values()
    with run_service(bus, name, role="trainer"):
        wait_until(lambda: list(bus.active_producers.values()) != [previous_producer])
        with pytest.raises(BusError, match="fenced"):
            previous_producer.flush()


def test_scorer_fences_its_failed_session(name, monkeypatch):
    bus = MemoryBus()
    ensure_topic(bus, name, 1, {})

    def raise_bus_error():
        raise BusError("injected failure")

    with run_service(bus, name, role="scorer"):
        [failed_producer] = wait_until(lambda: list(bus.active_producers.values()))
        monkeypatch.setattr(failed_producer, "commit", raise_bus_error)
        write_records(bus, name, [b"{"])
        wait_until(lambda: list(bus.active_producers.values()) != [failed_producer])
        with pytest.raises(BusError, match="fenced"):
            failed_producer.flush()


@pytest.mark.parametrize(("role", "topic_suffix"), [("scorer", ""), ("trainer", ".labels")])
def test_input_offset_is_committed_with_output(name, role, topic_suffix):
    bus, topic = MemoryBus(), name + topic_suffix
    ensure_topic(bus, name, 1, {})
    with run_service(bus, name, role=role):
        wait_until(lambda: bus.active_producers)
        write_records(bus, topic, [b"{"])
        wait_until(lambda: read_records(bus, f"{name}.dead-letters"))
        assert bus.groups[f"{name}.{role}"].committed_offsets == {(topic, 0): 1}
