"""Erased events leave the broker's disk in the documented time, even if nothing else is written."""

import pytest

from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from skewline.errors import SkewlineError
from tests.support.service import is_ready, run_service
from tests.support.topics import read_messages, wait_until, write_records


def has_file_with(broker, topic, content):
    for path in (broker.directory / "data" / f"{topic}-0").glob("*.log"):
        try:
            if content in path.read_bytes():
                return True
        except FileNotFoundError:
            return True  # Compaction is replacing the segment.
    return False


@pytest.mark.parametrize("client", ["confluent"])
def test_forgotten_event_leaves_the_disk_of_an_idle_state_topic(broker, kafka, name):
    state_topic, secret = f"{name}.state", "Zq8xKw3v"
    config = {"cleanup.policy": "compact", "max.compaction.lag.ms": "3000"}
    ensure_topic(kafka, state_topic, 1, config | {"compression.type": "uncompressed"})
    with run_service(kafka, name, role="trainer") as service:
        wait_until(lambda: is_ready(service))
        label = {"id": "a", "label": True, "event": {"note": secret}}
        write_records(kafka, f"{name}.labels", [label])
        wait_until(lambda: has_file_with(broker, state_topic, secret.encode()))
        write_records(kafka, f"{name}.labels", [{"id": "a", "forget": True}])
        wait_until(lambda: not has_file_with(broker, state_topic, secret.encode()), 40, 0.2)
    assert [case["forgotten"] for case in read_messages(kafka, state_topic) if "id" in case] == [
        True
    ]


@pytest.mark.parametrize("client", ["confluent"])
@pytest.mark.parametrize("kind", ["state", "models"])
def test_topic_with_the_default_compaction_lag_is_refused_with_the_command(kafka, name, kind):
    ensure_topic(kafka, f"{name}.{kind}", 1, {"cleanup.policy": "compact"})
    with (
        pytest.raises(SkewlineError, match=f"--topic {name}.{kind} --add-config max.compaction"),
        run_service(kafka, name, role="trainer") as service,
    ):
        wait_until(service.stop_event.is_set)


def test_only_a_topic_with_a_longer_retention_is_reported(name, caplog):
    bus = MemoryBus()
    ensure_topic(bus, f"{name}.labels", 1, {"retention.ms": "-1"})
    with run_service(bus, name, role="trainer") as service:
        wait_until(lambda: is_ready(service))
    [warning] = [message for message in caplog.messages if "erased event" in message]
    assert f"{name}.labels can keep an erased event for ever" in warning
