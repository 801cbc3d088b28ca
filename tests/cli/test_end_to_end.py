"""End-to-end tests of the CLI commands on a real broker."""

import csv
import json
import re
import zlib

import pytest
from sklearn.metrics import average_precision_score

from skewline.bus.provision import ensure_topic
from skewline.demo.simulator import AGGREGATE_FLAGS, CardStream
from skewline.messages.models import ModelRecord
from tests.support.in_process_cli import invoke_cli
from tests.support.payments import PaymentGenerator
from tests.support.processes import CLI_COMMAND, ServiceProcess, run_in_background
from tests.support.topics import (
    read_at_least,
    read_messages,
    read_records,
    read_with_headers,
    wait_until,
    write_records,
)

BUDGET = 0.04


@pytest.fixture
def connection_options(broker, client, name):
    return ["--brokers", broker.address, "--client", client, "--name", name]


@pytest.fixture
def service_factory(connection_options, name, tmp_path):
    services = []

    def start_service(*options):
        services.append(
            ServiceProcess(
                tmp_path / f"{len(services)}.log",
                *connection_options,
                "--events",
                name,
                "--id",
                "id",
                *options,
            )
        )
        return services[-1]

    yield start_service
    for service in services:
        service.kill()


class StreamDriver:
    """Sends events and labels in rounds that wait for the service, so that load changes nothing."""

    def __init__(self, kafka, name, events, labels):
        self._kafka, self._name, self._events = kafka, name, events
        self._labels_by_id = {
            event["id"]: label for event, label in zip(events, labels, strict=True)
        }
        self._sent_count, self.answers = 0, []

    def send_events(self, event_count):
        """Return all queries so far, once they have used most of the budget."""
        events = self._events[self._sent_count : self._sent_count + event_count]
        partitions = [zlib.crc32(event["card"]["id"].encode()) % 4 for event in events]
        write_records(self._kafka, self._name, events, partitions=partitions)
        self._sent_count += event_count
        min_query_count = BUDGET * (self._sent_count - event_count / 5)
        return read_at_least(self._kafka, f"{self._name}.queries", min_query_count)

    def run_round(self, event_count):
        queries = self.send_events(event_count)[len(self.answers) :]
        answers = [
            {"id": query["id"], "label": self._labels_by_id[query["id"]]} for query in queries
        ]
        write_records(self._kafka, f"{self._name}.labels", answers)
        self.answers += answers
        if any(answer["label"] for answer in self.answers):
            wait_until(self._has_fitted_on_answers, poll_interval_seconds=0.2)

    def read_latest_model(self):
        records = read_records(self._kafka, f"{self._name}.models")
        return ModelRecord.decode([value for _, value in records if value][-1])

    def _has_fitted_on_answers(self):
        model = self.read_latest_model()
        return model.fraud_count + model.genuine_count > 0.98 * len(self.answers)


def count_entities_and_pairs(events):
    rows = set()
    for event in events:
        card_id, *other_ids = (
            event[name]["id"] for name in ("card", "merchant", "device") if event[name]
        )
        rows |= {card_id, *other_ids, *((card_id, other_id) for other_id in other_ids)}
    return len(rows)


# The restart switches to the other client, so one run covers both.
@pytest.mark.parametrize("client", ["confluent"])
def test_cold_start_trains_accurate_model_and_resumes_after_restart(
    service_factory, connection_options, kafka, name, client, tmp_path
):
    chunks = list(CardStream(fraud_rate=0.04, card_count=100).generate_rows(10_000))
    events = [json.loads(event_json) for chunk in chunks for event_json in chunk.events]
    labels = [bool(label) for chunk in chunks for label in chunk.labels]
    driver = StreamDriver(kafka, name, events, labels)
    run_options = ["--budget", f"{BUDGET:.0%}", *AGGREGATE_FLAGS.split()]

    service = service_factory(*run_options)
    wait_until(lambda: f"The topic {name} does not exist" in service.log)
    assert (service.get_status("/healthz"), service.get_status("/readyz")) == (200, 503)
    ensure_topic(kafka, name, 4, {})
    for _ in range(4):
        driver.run_round(1500)
    wait_until(lambda: service.get_metric("events_scored_total") == 6000)
    wait_until(lambda: service.get_metric("stage", stage="trained") == 1)
    wait_until(lambda: service.get_metric("models_total", verdict="promoted") >= 3)
    assert re.search(r"number: amount.minor_units.*category: amount.currency", service.log)
    # The queries for these events remain unanswered.
    driver.send_events(1000)
    wait_until(lambda: service.get_metric("events_scored_total") == 7000)
    service.stop()
    label_count, last_version = len(driver.answers), driver.read_latest_model().version
    open_query_count = len(read_messages(kafka, f"{name}.queries")) - label_count
    assert open_query_count >= 9

    other_client = "confluent" if client == "kafka-python" else "kafka-python"
    service = service_factory(*run_options, "--client", other_client)
    (tmp_path / "cards.jsonl").write_text(
        "\n".join(
            json.dumps(event | {"fraud": label})
            for event, label in zip(events[7000:-1], labels[7000:-1], strict=True)
        )
    )
    feed_command = [*CLI_COMMAND, "feed", "cards.jsonl", *connection_options, "--events", name]
    feed_options = ["--label", "fraud", "--id", "id", "--rate", "2000", "--linger", "1h"]
    wait_until(service.is_ready)
    assert re.search(
        rf"Resuming with model \d+, {label_count} labels and {open_query_count} open queries",
        service.log,
    )
    expected_row_count = count_entities_and_pairs(events[:7000])
    wait_until(lambda: service.get_metric("aggregate_rows") == expected_row_count)
    with run_in_background([*feed_command, *feed_options], tmp_path):
        read_at_least(kafka, f"{name}.queries", 360)
        # `feed` answers only the queries for its own events.
        wait_until(lambda: service.get_metric("labels") > label_count + 30)
        read_at_least(kafka, f"{name}.scores", 9999)
        wait_until(lambda: service.get_metric("model_version") > last_version)
    write_records(kafka, name, events[-1:])
    scores = {score["id"]: score for score in read_at_least(kafka, f"{name}.scores", 10_000)}
    service.stop()
    assert len(read_messages(kafka, f"{name}.scores")) == len(scores) == 10_000
    predicted_scores = [scores[event["id"]]["score"] for event in events]
    assert average_precision_score(labels[4500:], predicted_scores[4500:]) > 0.7
    assert average_precision_score(labels[7000:], predicted_scores[7000:]) > 0.7
    assert scores[events[-1]["id"]]["model"] > last_version
    queries = read_messages(kafka, f"{name}.queries")
    assert 360 <= len({query["id"] for query in queries}) == len(queries) <= 400


def test_low_rate_stream_is_scored_and_queried_and_invalid_event_is_dead_lettered(
    service_factory, kafka, broker, name
):
    ensure_topic(kafka, name, 2, {})
    service, payments = service_factory("--budget", "50%"), PaymentGenerator()
    wait_until(service.is_ready)
    write_records(kafka, name, [b"\xffinvalid"], keys=[b"key"], partitions=[1])
    for expected_count in range(1, 7):
        write_records(kafka, name, payments(1))
        assert (
            read_at_least(kafka, f"{name}.scores", expected_count, timeout_seconds=20)[-1]["score"]
            is not None
        )
    assert len(read_at_least(kafka, f"{name}.queries", 2)) <= 3
    [(key, value, headers)] = read_with_headers(broker.address, f"{name}.dead-letters")
    assert (key, value, headers["cause"], headers["partition"], headers["offset"]) == (
        b"key",
        b"\xffinvalid",
        "not_utf8",
        "1",
        "0",
    )
    service.stop()


def test_non_json_topic_exits_with_error_message(service_factory, kafka, name):
    ensure_topic(kafka, name, 1, {})
    write_records(kafka, name, [b"<payment/>"] * 1200)
    service = service_factory("--role", "scorer")
    assert service.process.wait(60) == 1
    assert "Is it the right topic?" in service.log
    assert "Traceback" not in service.log


def test_standby_trainer_becomes_leader_after_failover(service_factory, kafka, name):
    trainers = [service_factory("--role", "trainer"), service_factory("--role", "trainer")]
    wait_until(
        lambda: (
            all(trainer.is_ready() for trainer in trainers)
            and any("is on standby" in trainer.log for trainer in trainers)
        )
    )
    [leader] = wait_until(
        lambda: [trainer for trainer in trainers if trainer.get_metric("trainer_leading")]
    )
    [standby] = set(trainers) - {leader}
    write_records(kafka, f"{name}.labels", [{"id": 1, "label": True, "event": {"a": 1}}])
    wait_until(lambda: leader.get_metric("labels") == 1)
    assert standby.get_metric("labels") == standby.get_metric("session_restarts_total") == 0
    leader.kill()
    wait_until(lambda: standby.get_metric("labels") == 1)


def test_cli_imports_exports_and_forgets_labels_and_pins_models(
    service_factory, connection_options, kafka, name, tmp_path
):
    payments = PaymentGenerator()
    fraud_events = [
        event | {"label": 1} for event in payments(1500) if payments.labels_by_id[event["id"]]
    ]
    (tmp_path / "history.jsonl").write_text(
        "\n".join(map(json.dumps, [*fraud_events, fraud_events[0] | {"id": "=x"}]))
    )
    assert f"{len(fraud_events) + 1} labels sent" in invoke_cli(
        "labels", "import", tmp_path / "history.jsonl", *connection_options
    )

    def export_labels(*extra_options):
        invoke_cli("labels", "export", tmp_path / "labels.csv", *connection_options, *extra_options)
        return list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))

    initial_export = export_labels()
    assert [row["id"] for row in initial_export] == [event["id"] for event in fraud_events] + [
        "'=x"
    ]
    invoke_cli(
        "labels", "import", tmp_path / "labels.csv", *connection_options, "--name", f"{name}-copy"
    )
    assert export_labels("--name", f"{name}-copy") == initial_export

    ensure_topic(kafka, name, 1, {})
    write_records(kafka, name, payments(1000))
    service = service_factory()
    wait_until(lambda: service.get_metric("stage", stage="trained"))
    erased_version = service.get_metric("model_version")
    assert "=x: found a label" in invoke_cli("labels", "forget", "=x", *connection_options)
    wait_until(lambda: service.get_metric("model_version") > erased_version)
    final_export = export_labels()
    assert [ids for row in final_export if (ids := row.pop("forgotten_ids"))] == ['["=x"]']
    assert final_export == initial_export[:-1]

    first_version = service.get_metric("model_version")
    write_records(kafka, f"{name}.labels", [{"id": "y", "label": True, "event": fraud_events[1]}])
    wait_until(lambda: service.get_metric("model_version") > first_version)
    invoke_cli("models", "pin", int(first_version), *connection_options)
    wait_until(lambda: service.get_metric("model_version") == first_version)
    write_records(kafka, name, payments(1))
    assert read_at_least(kafka, f"{name}.scores", 1001)[-1]["model"] == first_version
    assert re.search(
        rf"^ +{int(first_version)} .* pinned",
        invoke_cli("models", "list", *connection_options),
        re.M,
    )
    assert "is missing or unreadable" in invoke_cli(
        "models", "pin", int(erased_version), *connection_options, expected_exit_code=1
    )
    invoke_cli("models", "unpin", *connection_options)
    wait_until(lambda: service.get_metric("model_version") > first_version)
