"""A deployment keeps its position in one events topic, whatever happens to that topic or group."""

import pytest
from confluent_kafka.admin import AdminClient

from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from skewline.errors import SkewlineError
from skewline.names import TOPIC_KINDS
from tests.support.payments import PaymentGenerator
from tests.support.processes import run_cli
from tests.support.recreation import delete_topic
from tests.support.service import is_ready, run_service
from tests.support.topics import read_at_least, read_messages, wait_until, write_records


def score_new_events(bus, name, new_events, total_count, **settings):
    topic = settings.get("events", name)
    ensure_topic(bus, topic, 1, {})
    write_records(bus, topic, new_events)
    with run_service(bus, name, **settings):
        read_at_least(bus, f"{name}.scores", total_count)
    return read_messages(bus, f"{name}.scores")


def test_scoring_resumes_exactly_after_the_group_offsets_expire(broker, kafka, name):
    payments = PaymentGenerator()
    score_new_events(kafka, name, payments(1000), 1000)
    admin_client = AdminClient({"bootstrap.servers": broker.address})
    [future] = admin_client.delete_consumer_groups([f"{name}.scorer"]).values()
    future.result(30)
    # A new deployment would skip these events, which are older than --from.
    scores = score_new_events(kafka, name, payments(50), 1050, role="scorer", from_="2100-01-01")
    assert [score["id"] for score in scores] == list(payments.labels_by_id)


def test_scorer_is_unready_and_commits_no_score_until_a_trainer_starts(name):
    bus, payments = MemoryBus(), PaymentGenerator()
    ensure_topic(bus, name, 1, {})
    write_records(bus, name, payments(30_000))
    with run_service(bus, name, role="scorer") as scorer:
        wait_until(lambda: "no model yet" in (scorer.monitor.get_readiness_error() or ""))
        assert read_messages(bus, f"{name}.scores") == []
        with run_service(bus, name, role="trainer"):
            scores = read_at_least(bus, f"{name}.scores", 30_000)
        wait_until(lambda: is_ready(scorer))
    assert [score["id"] for score in scores] == list(payments.labels_by_id)
    assert None not in {score["score"] for score in scores}


def test_deleted_topic_fails_readiness_and_its_replacement_gets_new_default_ids(
    broker, kafka, name
):
    payments = PaymentGenerator()
    ensure_topic(kafka, name, 1, {})
    write_records(kafka, name, payments(1000))
    with run_service(kafka, name, id=None) as service:
        read_at_least(kafka, f"{name}.scores", 1000)
        wait_until(lambda: is_ready(service))
        delete_topic(kafka, broker.address, name)
        wait_until(lambda: "does not exist" in (service.monitor.get_readiness_error() or ""), 30)
        ensure_topic(kafka, name, 1, {})
        write_records(kafka, name, payments(1200))
        score_ids = [score["id"] for score in read_at_least(kafka, f"{name}.scores", 2200)]
    assert score_ids[:1000] == [f"{name}:0:{offset}" for offset in range(1000)]
    prefix = f"{name}@{kafka.get_topic_id(name)}"
    assert score_ids[1000:] == [f"{prefix}:0:{offset}" for offset in range(1200)]


def test_another_events_topic_is_refused_until_the_move_is_confirmed(name):
    bus, payments = MemoryBus(), PaymentGenerator()
    score_new_events(bus, name, payments(1000), 1000)
    ensure_topic(bus, "other", 1, {})
    with (
        pytest.raises(SkewlineError, match=f"another --name.* --previous-events {name}"),
        run_service(bus, name, events="other") as service,
    ):
        wait_until(service.stop_event.is_set)
    score_new_events(bus, name, payments(10), 1010, events="other", previous_events=name)
    scores = score_new_events(bus, name, payments(10), 1020, events="other")
    assert [score["id"] for score in scores] == list(payments.labels_by_id)


@pytest.mark.parametrize("kind", [TOPIC_KINDS[0], TOPIC_KINDS[-1]])
def test_own_topic_is_refused_as_events_topic(kind):
    options = ["--brokers", "unused:1", "--events", f"skewline.{kind}"]
    assert "--events" in run_cli("run", *options, expected_exit_code=1, timeout=60)
