"""Test the outcome of each kind of label, as listed in docs/messages.md."""

import json

import pytest

from skewline import metrics
from tests.support.pipeline import PipelineHarness

SECONDS_PER_DAY = 86_400


@pytest.fixture
def pipeline():
    return PipelineHarness().run_windows(3, answer=False)


@pytest.fixture
def queried_id(pipeline):
    return pipeline.read_messages("queries")[0]["id"]


def get_outcome_counts(pipeline):
    return {
        outcome: count
        for (metric, outcome), count in pipeline.metrics.counters.items()
        if metric is metrics.LABELS_RECEIVED
    }


@pytest.mark.parametrize(
    ("spelling", "expected_label"),
    [
        (True, True),
        (1, True),
        ("1", True),
        (" Yes", True),
        ("FRAUD", True),
        (0.0, False),
        ("false", False),
    ],
)
def test_label_closes_open_query(pipeline, queried_id, spelling, expected_label):
    pipeline.step_trainer([{"id": queried_id, "label": spelling, "source": "reviewer", "extra": 1}])
    case = pipeline.cases.get(queried_id)
    assert (case.label, case.source, queried_id in pipeline.cases.open_queries) == (
        expected_label,
        "reviewer",
        False,
    )


def test_duplicate_label_is_ignored_and_correction_overwrites_label(pipeline, queried_id):
    pipeline.step_trainer([{"id": queried_id, "label": label} for label in (True, True, False)])
    assert (pipeline.cases.label_count, pipeline.cases.fraud_count) == (1, 0)
    assert get_outcome_counts(pipeline) == {"answered": 1, "repeated": 1, "corrected": 1}


def test_retraction_reopens_query_and_retrains_without_label(pipeline, queried_id):
    pipeline.step_trainer([{"id": queried_id, "label": True}])
    assert pipeline.model.fraud_count == 1
    pipeline.step_trainer([{"id": queried_id, "label": None}])
    assert (
        pipeline.cases.label_count,
        queried_id in pipeline.cases.open_queries,
        pipeline.model.fraud_count,
    ) == (0, True, 0)


def test_label_for_expired_query_is_applied_after_restart(pipeline, queried_id):
    pipeline.now += 2 * SECONDS_PER_DAY
    pipeline.step_trainer()
    pipeline.now += 27 * SECONDS_PER_DAY
    pipeline.restart()
    assert not pipeline.cases.open_queries
    pipeline.step_trainer([{"id": queried_id, "label": True}])
    assert (pipeline.cases.fraud_count, get_outcome_counts(pipeline)) == (1, {"late": 1})


def test_label_without_query_stores_embedded_event_with_card_number_masked(pipeline):
    pipeline.step_trainer(
        [{"id": 42, "label": True, "event": {"a": 5, "card": "4111111111111111"}}]
    )
    assert json.loads(pipeline.cases.get("42").event.json) == {"a": 5, "card": "411111******1111"}
    assert (pipeline.cases.fraud_count, get_outcome_counts(pipeline)) == (1, {"unasked": 1})


def test_label_received_before_event_is_joined_on_event_arrival(pipeline):
    pipeline.step_trainer([{"id": "early", "label": True}])
    pipeline.restart()
    assert (pipeline.cases.label_count, get_outcome_counts(pipeline)) == (0, {"waiting": 1})
    pipeline.score_events([*pipeline.generate_payments(999), {"id": "early", "a": 90, "b": -90}])
    pipeline.step_trainer()
    assert pipeline.cases.fraud_count == 1
    assert "early" not in [query["id"] for query in pipeline.read_messages("queries")]


def test_unmatched_label_is_dead_lettered_after_join_timeout(pipeline):
    pipeline.step_trainer([{"id": "unknown", "label": True}])
    pipeline.now += 31 * SECONDS_PER_DAY
    pipeline.step_trainer()
    [(_, value, headers)] = pipeline.read_records("dead-letters")
    assert (json.loads(value)["id"], json.loads(value)["label"], headers["cause"]) == (
        "unknown",
        True,
        "unknown_id",
    )
    assert b"case/unknown" not in pipeline.read_compacted("state")


@pytest.mark.parametrize(
    ("value", "expected_detail"),
    [
        (b"yes", "not JSON"),
        (b'{"id": "x"}', "label: Field required"),
        (b'{"label": true}', "id: Field required"),
        (b'{"id": "x", "label": "maybe"}', "true or false"),
        (b'{"id": "x", "label": 2}', "true or false"),
        (b'{"id": "x", "label": true, "event": 3}', "event"),
        (b'{"id": ["\\ud800"], "label": true}', "id"),
    ],
)
def test_malformed_label_is_dead_lettered_and_batch_continues(
    pipeline, queried_id, value, expected_detail
):
    output = pipeline.step_trainer([value, {"id": queried_id, "label": True}])
    [(_, dead_letter_value, headers)] = pipeline.read_records("dead-letters")
    assert (dead_letter_value, headers["cause"], headers["topic"]) == (
        value,
        "bad_label",
        "skewline.labels",
    )
    assert expected_detail in headers["detail"]
    assert (pipeline.cases.fraud_count, output.offsets) == (1, {0: 2})


def test_forget_erases_event_from_state_and_ignores_later_labels():
    pipeline = PipelineHarness(budget="10%")
    sensitive_event = {"id": "person", "a": 99, "b": -99, "note": "secret"}
    pipeline.score_events([sensitive_event, *pipeline.generate_payments(999)])
    pipeline.run_windows(2, answer=False).step_trainer([{"id": "person", "label": True}])
    assert sum(b"secret" in value for value in pipeline.read_compacted("state").values()) == 2
    pipeline.step_trainer([{"id": "person", "label": None, "forget": True}])
    pipeline.restart()
    pipeline.run_windows(1, answer=False).step_trainer(
        [{"id": "person", "label": True, "event": sensitive_event}]
    )
    assert not any(b"secret" in value for value in pipeline.read_compacted("state").values())
    assert (pipeline.cases.label_count, pipeline.model.fraud_count) == (0, 0)


def test_fraud_only_label_history_produces_trained_first_model():
    pipeline = PipelineHarness()
    fraud_events = [
        event for event in pipeline.generate_payments(2000) if pipeline.labels_by_id[event["id"]]
    ]
    pipeline.step_trainer(
        [{"id": event["id"], "label": True, "event": event} for event in fraud_events]
    )
    scores = pipeline.run_windows(1).read_messages("scores")
    is_correct = [score["flagged"] == pipeline.labels_by_id[score["id"]] for score in scores]
    assert (scores[0]["stage"], scores[0]["model"]) == ("trained", 0)
    assert sum(is_correct) >= 990


def test_deeply_nested_label_is_dead_lettered(pipeline):
    pipeline.step_trainer(
        [
            b'{"id":"q","%b":%b1%b}' % (key, b"[" * depth, b"]" * depth)
            for depth in range(850, 1010)
            for key in (b"label", b"event")
        ]
    )
    assert len(pipeline.read_records("dead-letters")) == 320


def test_forgotten_sampled_events_are_excluded_from_next_model_after_restart():
    pipeline = PipelineHarness()
    events = [
        event | {"user": "secret" if index < 5 else "other"}
        for index, event in enumerate(pipeline.generate_payments(1000))
    ]
    pipeline.score_events(events)
    pipeline.step_trainer()
    assert b"secret" in pipeline.model.encode()
    pipeline.step_trainer(
        [{"id": event["id"], "label": None, "forget": True} for event in events[:5]], fit=False
    )
    pipeline.restart()
    pipeline.step_trainer()
    assert b"secret" not in pipeline.model.encode()
