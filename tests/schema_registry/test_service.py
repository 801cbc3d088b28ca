import pytest

from skewline import metrics
from skewline.bus.provision import ensure_topic
from skewline.errors import SkewlineError
from skewline.runtime import scorer_role
from tests.schema_registry.producers import (
    RecordSerializer,
    build_record_schema,
    format_message,
    load_message_classes,
)
from tests.support.payments import PaymentGenerator
from tests.support.service import get_gauge, is_ready, run_service
from tests.support.topics import (
    read_at_least,
    read_messages,
    read_records,
    wait_until,
    write_records,
)

pytestmark = pytest.mark.parametrize("client", ["confluent"])
SCHEMA = build_record_schema(id="string", a="double", b="double", amount="double")
MESSAGE = format_message("Payment", "string id", "double a", "double b", "double amount")
Payment = load_message_classes(f"name: 'p' syntax: 'proto3' message_type {MESSAGE}")("Payment")


def write_values(bus, topic, records):
    write_records(bus, topic, [value for value, _ in records])


def test_migration_stops_without_a_registry_and_resumes_with_one(
    kafka, name, serializer, registry_url
):
    payments = PaymentGenerator()
    ensure_topic(kafka, name, 1, {})
    write_records(kafka, name, [*payments(900), b"\x00\x7f\x00\x00\x00stray"])
    write_values(kafka, name, serializer.serialize_json(payments(100)))

    def run_until_stopped():
        with run_service(kafka, name) as service:
            read_at_least(kafka, f"{name}.scores", 1000)
            records = serializer.serialize_avro(SCHEMA, payments(50))
            records += serializer.serialize_protobuf([Payment(**event) for event in payments(50)])
            write_values(kafka, name, [*records, (b"\x00\x00\x7f\x00\x00\x02", ())])
            service.stop_event.wait(60)

    with pytest.raises(SkewlineError, match="set --schema-registry-url"):
        run_until_stopped()
    assert len(read_records(kafka, f"{name}.dead-letters")) == 1
    with run_service(kafka, name, role="scorer", schema_registry_url=registry_url):
        scores = read_at_least(kafka, f"{name}.scores", 1100)
        wait_until(lambda: len(read_records(kafka, f"{name}.dead-letters")) == 2)
    assert [score["id"] for score in scores] == list(payments.labels_by_id)


def test_registry_outage_pauses_scoring_and_loses_nothing(kafka, name, server, monkeypatch, caplog):
    monkeypatch.setattr("skewline.runtime.event_source._RETRY_INTERVAL_SECONDS", 0.05)
    caplog.set_level("INFO", "skewline")
    payments, serializer = PaymentGenerator(), RecordSerializer(server.url)
    ensure_topic(kafka, name, 1, {})
    write_values(kafka, name, serializer.serialize_avro(SCHEMA, payments(1000)))
    with run_service(kafka, name, schema_registry_url=server.url) as service:
        read_at_least(kafka, f"{name}.scores", 1000)
        # The scorer stays in its group through the first outage, and leaves it in the second.
        for max_wait_seconds, retry_count, expected_join_count in [(60, 3, 0), (0.2, 10, 1)]:
            monkeypatch.setattr(scorer_role, "_MAX_GROUP_WAIT_SECONDS", max_wait_seconds)
            wait_until(lambda: is_ready(service))
            score_count = len(payments.labels_by_id)
            records = serializer.serialize_avro(SCHEMA | {"name": f"V{score_count}"}, payments(10))
            server.forced_response, server.request_paths = (503, b""), []
            caplog.clear()
            write_values(kafka, name, records)
            wait_until(lambda count=retry_count: len(server.request_paths) >= count, 60, 0.01)
            assert "registry responded with HTTP 503" in service.monitor.get_readiness_error()
            assert service.monitor.get_liveness_error() is None
            if not expected_join_count:
                wait_until(lambda: get_gauge(service, metrics.CONSUMER_LAG) >= 10)
            assert service.monitor.get_metrics().counters[metrics.EVENTS_SCORED, ""] == score_count
            server.forced_response = None
            read_at_least(kafka, f"{name}.scores", score_count + 10)
            assert caplog.text.count("Not scoring") == 1
            assert caplog.text.count("Scoring 1 of 1 partitions") == expected_join_count
        wait_until(lambda: is_ready(service))
    scores = read_messages(kafka, f"{name}.scores")
    assert [score["id"] for score in scores] == list(payments.labels_by_id)
    assert read_records(kafka, f"{name}.dead-letters") == []
