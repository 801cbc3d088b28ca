"""The status separates labels that can be trained on from those that wait for an event."""

from types import SimpleNamespace

import pytest

from skewline.review.review_queue import ReviewQueue
from tests.support.pipeline import build_batch
from tests.support.review_server import encode_query

FRAUD = {"id": "a", "label": True}


def count_labels(queue, model=None):
    return *queue.labels.count_labels(model), queue.labels.count_waiting_labels(model)


@pytest.mark.parametrize(
    ("labels", "expected_counts"),
    [
        ([FRAUD], (0, 0, 1)),
        ([FRAUD, FRAUD | {"event": {"a": 1}}], (1, 1, 0)),
        ([FRAUD | {"event": {"a": 1}}, FRAUD | {"label": False}], (1, 0, 0)),
        ([FRAUD, FRAUD | {"label": None}], (0, 0, 0)),
        ([FRAUD, {"id": "a", "forget": True}, FRAUD], (0, 0, 0)),
    ],
)
def test_label_without_query_counts_only_with_its_own_event(labels, expected_counts):
    queue = ReviewQueue()
    queue.apply_label_records(build_batch(labels))
    assert count_labels(queue) == expected_counts


@pytest.mark.parametrize("expires_at", [1, 100], ids=["expired", "open"])
def test_query_that_is_consumed_after_its_labels_gives_them_an_event(expires_at):
    queue = ReviewQueue()
    queue.apply_label_records(build_batch([FRAUD, FRAUD | {"label": False}, FRAUD | {"id": "b"}]))
    queue.apply_query_records(build_batch([encode_query("a", expires_at=expires_at)]), now=50)
    assert count_labels(queue) == (1, 0, 1)
    model_after_first_label = SimpleNamespace(
        fraud_count=5,
        genuine_count=20,
        waiting_label_count=7,
        next_label_offset=1,
        labels_topic_id=None,
    )
    assert count_labels(queue, model_after_first_label) == (25, 4, 8)
