"""Recreating the labels topic restarts its offsets, so they cannot order or identify labels."""

import httpx
import pytest

from skewline import metrics
from skewline.admin.labels import load_stored_cases
from skewline.bus.memory import MemoryBus
from skewline.events.redaction import EventRedactor
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from tests.support.recreation import recreate_topic
from tests.support.review_server import ReviewServerHarness
from tests.support.service import run_service
from tests.support.topics import read_messages, wait_until, write_records


@pytest.fixture
def recreate_labels_topic(request, bus, name):
    address = None if isinstance(bus, MemoryBus) else request.getfixturevalue("broker").address
    return lambda: recreate_topic(bus, address, f"{name}.labels")


def write_labels(bus, name, label_ids):
    labels = [{"id": label_id, "label": True, "event": {"a": 1}} for label_id in label_ids]
    write_records(bus, f"{name}.labels", labels)


def export_label_ids(bus, name):
    cases = load_stored_cases(bus, Topics(name), EventRedactor([]), StepOutput())
    return [case.id for case in cases]


def wait_for_label_count(service, label_count):
    wait_until(
        lambda: (
            service.monitor.get_metrics().gauges.get(metrics.LABELS, {}).get("fraud") == label_count
        )
    )


@pytest.mark.parametrize("new_label_count", [2, 8], ids=["shorter", "longer"])
@pytest.mark.parametrize("is_trainer_running", [False, True], ids=["stopped", "running"])
def test_new_labels_are_exported_and_stored_after_the_old_ones(
    bus, name, recreate_labels_topic, new_label_count, is_trainer_running
):
    old_ids = [f"old-{index}" for index in range(5)]
    new_ids = [f"new-{index}" for index in range(new_label_count)]
    with run_service(bus, name, role="trainer") as service:
        wait_until(lambda: service.monitor.get_readiness_error() is None)
        write_labels(bus, name, old_ids)
        wait_for_label_count(service, len(old_ids))
        if is_trainer_running:
            recreate_labels_topic()
            write_labels(bus, name, new_ids)
            wait_for_label_count(service, len(old_ids + new_ids))
    if not is_trainer_running:
        recreate_labels_topic()
        write_labels(bus, name, new_ids)
        assert export_label_ids(bus, name) == old_ids + new_ids
        with run_service(bus, name, role="trainer") as service:
            wait_for_label_count(service, len(old_ids + new_ids))
    assert export_label_ids(bus, name) == old_ids + new_ids
    cases = [record for record in read_messages(bus, f"{name}.state") if "label_offset" in record]
    sequences = {case["id"]: case["label_offset"] for case in cases}
    assert max(map(sequences.get, old_ids)) < min(map(sequences.get, new_ids))


def test_review_queue_applies_new_labels_and_erasures(bus, name, recreate_labels_topic):
    review_server = ReviewServerHarness(bus, name)
    review_server.publish_queries(dict.fromkeys(["retracted", "forgotten", "answered"], 0.5))
    write_labels(bus, name, ["a", "b", "c", "forgotten", "answered", "retracted"])
    write_records(bus, f"{name}.labels", [{"id": "forgotten", "label": None}])
    try:
        client = httpx.Client(base_url=review_server.start() + "/api")

        def get_open_ids():
            return [query["id"] for query in client.get("/queries").json()["queries"]]

        assert get_open_ids() == ["forgotten"]
        recreate_labels_topic()
        erasure = {"id": "forgotten", "label": None, "forget": True}
        write_records(bus, f"{name}.labels", [erasure, {"id": "retracted", "label": None}])
        wait_until(lambda: get_open_ids() == ["retracted"])
        assert client.get("/status").json()["labels"] == 4
        assert client.post("/labels", json={"id": "retracted", "label": False}).is_success
        assert get_open_ids() == []
    finally:
        review_server.stop()


@pytest.mark.parametrize("new_label_ids", [[], ["new"]], ids=["empty", "written"])
def test_restarted_review_role_omits_queries_whose_labels_were_deleted(
    bus, name, recreate_labels_topic, new_label_ids
):
    review_server = ReviewServerHarness(bus, name)
    review_server.publish_queries(dict.fromkeys(["open", "forgotten", "answered"], 0.5))
    write_records(bus, f"{name}.labels", [{"id": "forgotten", "forget": True}])
    write_labels(bus, name, ["answered"])
    with run_service(bus, name, role="trainer") as service:
        wait_for_label_count(service, 1)
    recreate_labels_topic()
    write_labels(bus, name, new_label_ids)
    try:
        url = review_server.start() + "/api/queries"

        def get_open_ids():
            return [query["id"] for query in httpx.get(url).json()["queries"]]

        assert get_open_ids() == ["open"]
        # A second recreation restarts the session, which reads the queries again.
        recreate_labels_topic()
        review_server.publish_queries({"later": 0.4})
        write_labels(bus, name, ["open"])
        wait_until(lambda: "open" not in (open_ids := get_open_ids()) and "later" in open_ids)
        assert get_open_ids() == ["later"]
    finally:
        review_server.stop()
