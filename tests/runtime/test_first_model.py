"""A scorer that has a backlog and no model is never ready."""

from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from skewline.runtime.scorer_role import ScorerRole
from tests.support.service import is_ready, run_service
from tests.support.topics import wait_until, write_records


def test_scorer_is_unready_between_its_assignment_and_its_first_poll(monkeypatch):
    bus, readiness_errors = MemoryBus(), []
    handle_assignment = ScorerRole._handle_assignment

    def record_readiness(role, scorer, member, assignment):
        handle_assignment(role, scorer, member, assignment)
        readiness_errors.append(role._monitor.get_readiness_error())

    monkeypatch.setattr(ScorerRole, "_handle_assignment", record_readiness)
    ensure_topic(bus, "events", 1, {})
    write_records(bus, "events", [{"a": 1}])
    with run_service(bus, "events", role="scorer"):
        wait_until(lambda: len(readiness_errors) == 2)
    assert all(readiness_errors)
    assert "trainer is running" in readiness_errors[-1]


def test_scorer_is_ready_after_a_backlog_without_valid_events():
    bus = MemoryBus()
    ensure_topic(bus, "events", 1, {})
    write_records(bus, "events", [b"not JSON"])
    with run_service(bus, "events", role="scorer") as service:
        wait_until(lambda: is_ready(service), 10)
