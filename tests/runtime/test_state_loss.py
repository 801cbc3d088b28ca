"""The trainer never continues from an empty state topic when it had labels."""

import pytest

from skewline import metrics
from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from skewline.errors import SkewlineError
from tests.support.payments import PaymentGenerator
from tests.support.recreation import delete_records, delete_topic
from tests.support.service import get_gauge, is_ready, run_service
from tests.support.topics import read_messages, wait_until, write_records

LABEL_COUNT = 700


def train_model(bus, name, service):
    payments = PaymentGenerator()
    ensure_topic(bus, name, 1, {})
    write_records(bus, name, payments(1000))
    wait_until(lambda: is_ready(service) and get_gauge(service, metrics.MODEL_VERSION) is not None)
    labels = [
        {"id": event["id"], "label": payments.labels_by_id[event["id"]], "event": event}
        for event in payments(LABEL_COUNT)
    ]
    write_records(bus, f"{name}.labels", labels)
    wait_until(lambda: count_model_labels(bus, name) == LABEL_COUNT)


def count_model_labels(bus, name):
    record = read_messages(bus, f"{name}.models")[-1]
    return record["frauds"] + record["genuine"]


def count_stored_labels(bus, name):
    records = read_messages(bus, f"{name}.state")
    return len({record["id"] for record in records if record.get("label") is not None})


def test_state_topic_deleted_while_running_is_rebuilt_with_every_label(broker, kafka, name, caplog):
    with run_service(kafka, name) as service:
        train_model(kafka, name, service)
        delete_records(kafka, broker.address, f"{name}.labels")
        delete_topic(kafka, broker.address, f"{name}.state")
        write_records(kafka, f"{name}.labels", [{"id": "new", "label": True, "event": {"a": 4}}])
        wait_until(lambda: count_stored_labels(kafka, name) == LABEL_COUNT + 1, 120, 0.5)
    assert "Rebuilt it from memory" in caplog.text
    assert count_model_labels(kafka, name) >= LABEL_COUNT


def test_state_topic_deleted_while_stopped_stops_the_trainer_and_keeps_the_model(name):
    bus = MemoryBus()
    with run_service(bus, name) as service:
        train_model(bus, name, service)
    models = read_messages(bus, f"{name}.models")
    bus.delete_records(f"{name}.labels")
    bus.delete_topic(f"{name}.state")
    for _ in range(2):
        with (
            pytest.raises(SkewlineError, match=f"has 0 of {LABEL_COUNT} labels.*labels import"),
            run_service(bus, name, role="trainer") as service,
        ):
            wait_until(service.stop_event.is_set)
    assert read_messages(bus, f"{name}.models") == models
    for kind in ("state", "models"):
        bus.delete_topic(f"{name}.{kind}")
    with run_service(bus, name, role="trainer") as service:
        wait_until(lambda: is_ready(service))
