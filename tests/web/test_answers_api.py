"""Conditional answers, leases, and the order of the queue."""

import json
import time

import httpx
import pytest

from skewline.messages.public import Label
from skewline.review.leases import LEASE_SECONDS, LeaseTable, Seat
from skewline.review.review_queue import ReviewQueue
from tests.support.pipeline import build_batch
from tests.support.review_page import TOKENS
from tests.support.review_server import encode_query
from tests.support.topics import write_records

DAY, NIGHT = Seat("day", "1"), Seat("night", "1")


@pytest.fixture
def post(shared_server):
    with httpx.Client(base_url=f"{shared_server.address}/api") as client:
        yield lambda path, reviewer="day", **body: client.post(
            path, json=body, headers={"Authorization": f"Bearer {TOKENS[reviewer]}"}
        )


def test_answer_is_stored_once_and_a_delayed_copy_changes_nothing(shared_server, post):
    [event_id] = shared_server.add_cases(1)
    request = {"id": event_id, "answer": "fraud", "note": "cvv=1", "expected_revision": 0}
    first_state, repeated_state = (post("/answers", **request).json() for _ in range(2))
    assert (repeated_state["revision"], repeated_state["note"]) == (
        first_state["revision"],
        "cvv=***",
    )
    assert post("/answers", "night", **request).json()["cause"] == "changed"
    post("/answers", id=event_id, answer=None, expected_revision=first_state["revision"])
    response = post("/answers", **request)
    assert (response.status_code, response.json()["cause"]) == (409, "changed")
    assert shared_server.read_labels() == [(event_id, True, "day"), (event_id, None, "day")]


def test_answer_is_refused_for_a_case_that_is_leased_or_erased(shared_server, post):
    [event_id] = shared_server.add_cases(1)
    post("/next", "night", seat="1")
    request = {"id": event_id, "answer": "fraud", "expected_revision": 0, "seat": "1"}
    conflict = post("/answers", **request).json()
    assert (conflict["cause"], conflict["state"]["leased_by"]) == ("leased", "night")
    shared_server.publish_label(event_id, label=None, source="erasure", forget=True)
    assert post("/answers", **request).json()["cause"] == "erased"
    assert [source for *_, source in shared_server.read_labels()] == ["erasure"]


def test_final_label_that_is_written_just_before_an_answer_stands(shared_server, post, monkeypatch):
    [event_id] = shared_server.add_cases(1)
    publisher = shared_server.role.label_publisher
    publish_labels = publisher.publish_labels

    def publish_after_chargeback(labels):
        chargeback = Label(id=event_id, label=True, final=True, source="bank").encode()
        # The lock keeps the role from applying the chargeback before the answer is written.
        with shared_server.role.lock_review_state():
            write_records(shared_server.bus, shared_server.topics.labels, [chargeback])
            return publish_labels(labels)

    monkeypatch.setattr(publisher, "publish_labels", publish_after_chargeback)
    conflict = post("/answers", id=event_id, answer="genuine", expected_revision=0).json()
    assert (conflict["cause"], conflict["state"]["answer"]) == ("final", "fraud")


def test_revision_and_expired_case_survive_a_restart(review_server):
    review_server.publish_queries({"a": 0.5}, ttl_hours=-1)
    request = {"id": "a", "answer": "inconclusive", "note": "no reply", "expected_revision": 0}
    state = httpx.post(f"{review_server.start()}/api/answers", json=request).json()
    review_server.stop()
    with httpx.Client(base_url=f"{review_server.start()}/api") as client:
        assert client.post("/answers", json=request).json()["revision"] == state["revision"]
        case = client.get("/case", params={"id": "a"}).json()
        assert (case["fields"], case["state"]["expired"]) == ([["a", "1"]], True)
        [recent] = client.get("/answers").json()
        assert (recent["answer"], recent["state"]["note"]) == ("inconclusive", "no reply")
    assert len(review_server.read_labels()) == 1


def test_lease_from_before_a_restart_displaces_a_new_one_but_not_a_later_one():
    table, sleeper = LeaseTable(), Seat("weekend", "1")
    table.started_at = 1000
    table.acquire_lease(NIGHT, "a", 1001)
    table.acquire_lease(DAY, "a", 1030, renewed_at=990)
    table.acquire_lease(NIGHT, "a", 1031, renewed_at=1029)
    table.acquire_lease(sleeper, "a", 1032, renewed_at=500)
    assert table.get_holder("a", 1033) == DAY
    table.acquire_lease(NIGHT, "b", 1000 + LEASE_SECONDS)
    table.acquire_lease(sleeper, "b", 1001 + LEASE_SECONDS, renewed_at=500)
    assert table.get_holder("b", 1002 + LEASE_SECONDS) == NIGHT


def test_flagged_query_is_first_and_a_repeated_skip_skips_no_other():
    now, queue = time.time(), ReviewQueue()
    queries = [
        json.loads(encode_query(event_id, score, expires_at=now + 60)) | {"reason": reason}
        for event_id, score, reason in [
            ("a", 0.9, "risky"),
            ("b", 0.4, "flagged"),
            ("c", 0.5, "novel"),
        ]
    ]
    queue.apply_query_records(build_batch(queries), now)
    leased_ids = [
        queue.lease_query(DAY, now, skip_id=skip_id).id for skip_id in (None, "b", "b", "a")
    ]
    assert leased_ids == ["b", "a", "a", "c"]
    assert queue.lease_query(DAY, now, skip_id="c") is None
    assert queue.lease_query(DAY, now).id == "b"


def add_queries(queue, reason, scores_by_id, now):
    queries = [
        json.loads(encode_query(event_id, score, expires_at=now + 60)) | {"reason": reason}
        for event_id, score in scores_by_id.items()
    ]
    queue.apply_query_records(build_batch(queries), now)


def test_budgeted_queries_get_every_other_lease_while_the_queued_tier_is_overloaded():
    now, queue, leased_ids = time.time(), ReviewQueue(), []
    add_queries(queue, "novel", {"b1": 0.2, "b2": 0.1}, now)
    for index in range(6):
        add_queries(queue, "flagged", {f"f{index}": 0.9, f"g{index}": 0.8}, now)
        leased_ids.append(queue.lease_query(DAY, now).id)
        # A renewal is no new lease, so it does not change whose turn it is.
        assert queue.lease_query(DAY, now).id == leased_ids[-1]
        label = {"id": leased_ids[-1], "label": False}
        queue.apply_label_records(build_batch([label], first_offset=index))
    assert leased_ids == ["f0", "b1", "f1", "b2", "f2", "f3"]


def test_list_alternates_between_queued_and_budgeted_queries():
    now, queue = time.time(), ReviewQueue()
    add_queries(queue, "flagged", {"f3": 0.5, "f1": 0.7, "f4": 0.4, "f2": 0.6}, now)
    add_queries(queue, "risky", {"b2": 0.1, "b1": 0.9}, now)
    listed_ids = [query.id for query in queue.list_open_queries(now)]
    assert listed_ids == ["f1", "b1", "f2", "b2", "f3", "f4"]
