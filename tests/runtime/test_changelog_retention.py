"""The trainer reports a changelog topic whose retention loses aggregates or delays erasure."""

import pytest

from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from tests.support.service import is_ready, run_service
from tests.support.topics import wait_until

DAY_MS = 86_400_000


@pytest.mark.parametrize(
    ("entity", "config", "expected_text"),
    [
        (["card"], {"retention.ms": str(DAY_MS)}, "--add-config retention.ms=604800000"),
        (["card"], {"retention.bytes": "1000"}, "retention.bytes=1000"),
        (["card"], {"retention.ms": "-1"}, "can keep an erased event for ever"),
        (["card"], {"retention.ms": str(2 * DAY_MS)}, None),
        ([], {"retention.ms": str(DAY_MS)}, None),
    ],
)
def test_unsuitable_changelog_retention_is_reported(name, caplog, entity, config, expected_text):
    ensure_topic(bus := MemoryBus(), topic := f"{name}.changelog", 1, config)
    with run_service(bus, name, role="trainer", entity=entity) as service:
        wait_until(lambda: is_ready(service))
    warnings = [message for message in caplog.messages if topic in message]
    assert [expected_text in warning for warning in warnings] == ([True] if expected_text else [])
