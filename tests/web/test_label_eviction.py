"""The review role's memory for labels is bounded, and evicted labels still guard answers."""

import time

import httpx
import pytest

from skewline.bus.provision import provision_topics
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.review import label_tracker
from skewline.review.review_queue import ReviewQueue
from skewline.review.stored_cases import StoredCaseIndex
from skewline.runtime import state_follower
from skewline.web.review.overview import describe_history
from tests.support.memory import assert_peak_memory_below
from tests.support.pipeline import build_batch
from tests.support.review_server import encode_query
from tests.support.topics import wait_until, write_records

OTHER_LABELS = [{"id": f"other{index}", "label": True} for index in range(150)]


@pytest.fixture(autouse=True)
def _lower_limits(monkeypatch):
    monkeypatch.setattr(label_tracker, "_MAX_ROW_COUNT", 100)
    monkeypatch.setattr(state_follower, "_TOPIC_CHECK_INTERVAL_SECONDS", 0.1)


@pytest.mark.parametrize("kind", ["unmatched labels", "repeated labels", "expired queries"])
def test_memory_does_not_grow_with_the_record_count(kind):
    queue = ReviewQueue()
    queue.apply_label_records(build_batch(OTHER_LABELS))
    ids = ["a" if kind == "repeated labels" else str(index) for index in range(5000)]
    labels = build_batch([{"id": key, "label": True} for key in ids], first_offset=150)
    queries = build_batch([encode_query(key, expires_at=1) for key in ids])
    # This fills the JSON parser's cache of strings.
    ReviewQueue().apply_query_records(queries, now=2)
    with assert_peak_memory_below(45_000):
        if kind == "expired queries":
            queue.apply_query_records(queries, now=2)
        else:
            queue.apply_label_records(labels)


def test_stored_cases_and_their_overview_take_under_200_bytes_each():
    index, now = StoredCaseIndex(), time.time()
    value = Case(id="a", updated_at=now, label=True).encode()
    keys = [b"case/%d" % number for number in range(20_000)]
    with assert_peak_memory_below(200 * len(keys)):
        index.apply_records(keys, [value] * len(keys))
        index.apply_records(keys[:20], [None] * 10 + [value] * 10)
        [reviewer] = describe_history(*index.get_summaries(), now - 1, now).reviewers
    assert reviewer.frauds == len(keys) - 10
    assert [index.get_state(key).answer for key in ("9", "10")] == [None, "fraud"]


def test_evicted_label_that_is_read_again_is_ignored_and_an_erasure_stays():
    queue = ReviewQueue()
    labels = [{"id": "a", "label": True}, {"id": "b", "forget": True}, {"id": "a", "label": False}]
    queue.apply_label_records(build_batch([*labels, *OTHER_LABELS]))
    queue.apply_label_records(build_batch(labels[:1]))
    queue.apply_query_records(build_batch([encode_query("b")]), now=0)
    assert queue.labels.get_state("a").answer is None
    assert queue.get_query("b") is None
    assert queue.labels.get_state("other149").revision == 153


def test_answer_to_an_evicted_label_waits_for_the_trainer(kafka_review_server):
    server, cases = kafka_review_server, {"final": True, "answered": False}
    bus, topics = server.bus, server.topics
    labels = [{"id": key, "label": True, "final": is_final} for key, is_final in cases.items()]
    write_records(bus, topics.labels, [*labels, *OTHER_LABELS])
    server.publish_queries({"answered": 0.9, "open": 0.5})

    def write_state(offset, records):
        topic_id = bus.get_topic_id(topics.labels)
        records["progress"] = TrainerCheckpoint(labels_topic_id=topic_id, next_label_offset=offset)
        values = [record.encode() for record in records.values()]
        write_records(bus, topics.state, values, keys=list(map(str.encode, records)))

    def post_answer(event_id, revision=0):
        request = {"id": event_id, "answer": "genuine", "expected_revision": revision}
        return client.post("/answers", json=request)

    provision_topics(bus, topics.name, ["state"])
    write_state(0, {})
    with httpx.Client(base_url=f"{server.start()}/api") as client:
        assert [post_answer(key).status_code for key in (*cases, "open")] == [503, 503, 200]
        stored_cases = {
            f"case/{key}": Case(id=key, updated_at=1, label=True, final=is_final, label_sequence=i)
            for i, (key, is_final) in enumerate(cases.items())
        }
        write_state(152, stored_cases)
        wait_until(lambda: not client.get("/queries").json()["queries"])
        assert [post_answer(key).json()["cause"] for key in cases] == ["final", "changed"]
        assert post_answer("answered", revision=2).status_code == 200
