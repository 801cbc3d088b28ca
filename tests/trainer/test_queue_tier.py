"""The events of a `queue-tier` become queries, outside the budget and within `max-open`."""

import json

import pytest

from skewline import metrics
from skewline.events.redaction import MAX_STORED_EVENT_BYTES
from tests.support.decisions import build_linear_record, encode_events, generate_features
from tests.support.pipeline import PipelineHarness


def create_pipeline(**settings):
    defaults = {"tier": ["block=0.5%", "review=3%"], "queue_tier": "review", "budget": "1%"}
    pipeline = PipelineHarness(**defaults | settings)
    pipeline.write_record("models", b"7", build_linear_record().encode())
    return pipeline


def score_windows(pipeline, window_indices):
    for index in window_indices:
        pipeline.now += 10
        pipeline.score_events(encode_events(generate_features(1000, seed=index), 1000 * index))
        pipeline.step_trainer(fit=False)
    return pipeline


def get_scores_by_id(pipeline, *decisions):
    scores = pipeline.read_messages("scores")
    return {score["id"]: score["score"] for score in scores if score["decision"] in decisions}


def get_queued_scores_by_id(pipeline):
    queries = pipeline.read_messages("queries")
    assert len({query["id"] for query in queries}) == len(queries)
    return {query["id"]: query["score"] for query in queries if query["reason"] == "flagged"}


def count_open_queries(pipeline, *, is_queued):
    cases = map(pipeline.cases.get, pipeline.cases.open_queries)
    return sum(case.is_queued == is_queued for case in cases)


@pytest.mark.parametrize("tier_names", [["review"], ["block", "review"]])
def test_every_event_of_the_tier_is_queued_once_outside_the_budget(tier_names):
    pipeline = score_windows(create_pipeline(queue_tier=tier_names), range(2))
    pipeline.restart()
    score_windows(pipeline, range(2, 4))
    queued_scores = get_queued_scores_by_id(pipeline)
    assert queued_scores == get_scores_by_id(pipeline, *tier_names)
    assert pipeline.get_counter(metrics.QUERIES, "flagged") == len(queued_scores) > 80
    assert len(pipeline.read_messages("queries")) - len(queued_scores) == 40
    assert pipeline.get_counter(metrics.QUEUE_OVERFLOW) == 0


def test_full_queue_takes_the_highest_scores_and_counts_the_overflow():
    pipeline = score_windows(create_pipeline(max_open=10), [0])
    review_scores = sorted(get_scores_by_id(pipeline, "review").values())
    assert sorted(get_queued_scores_by_id(pipeline).values()) == review_scores[-10:]
    answered_ids = list(get_queued_scores_by_id(pipeline))[:4]
    pipeline.step_trainer([{"id": key, "label": False} for key in answered_ids], fit=False)
    score_windows(pipeline, [1, 2])
    queued_count = len(get_queued_scores_by_id(pipeline))
    assert count_open_queries(pipeline, is_queued=True) == 10 < queued_count
    overflow_count = len(get_scores_by_id(pipeline, "review")) - queued_count
    assert pipeline.get_counter(metrics.QUEUE_OVERFLOW) == overflow_count


@pytest.mark.parametrize("answers_queued_queries", [False, True])
def test_each_kind_of_query_continues_while_the_other_is_at_max_open(answers_queued_queries):
    pipeline = create_pipeline(max_open=5)
    for index in range(3):
        score_windows(pipeline, [index])
        pipeline.restart_trainer()
        assert count_open_queries(pipeline, is_queued=True) == 5
        assert count_open_queries(pipeline, is_queued=False) == 5
        cases = map(pipeline.cases.get, pipeline.cases.open_queries)
        answered_ids = [case.id for case in cases if case.is_queued == answers_queued_queries]
        pipeline.step_trainer([{"id": key, "label": False} for key in answered_ids], fit=False)


def test_queued_events_are_redacted_and_an_oversized_one_is_overflow():
    pipeline = create_pipeline(tier=["review=100%"], redact=["email"])
    pipeline.step_trainer([{"id": "erased", "forget": True}], fit=False)
    event = {"a": 9, "b": 0, "c": 0, "email": "ann@example.com"}
    oversized_event = event | {"id": "large", "items": ["x" * 50] * (MAX_STORED_EVENT_BYTES // 50)}
    pipeline.score_events([event | {"id": "kept"}, event | {"id": "erased"}, oversized_event])
    pipeline.step_trainer(fit=False)
    assert list(get_queued_scores_by_id(pipeline)) == ["kept"]
    assert pipeline.get_counter(metrics.QUEUE_OVERFLOW) == 1
    for kind in ("candidates", "queries", "state"):
        assert "example.com" not in json.dumps(pipeline.read_messages(kind))


def test_answers_train_with_their_origin_and_do_not_feed_the_drift_detector():
    pipeline = score_windows(create_pipeline(), range(2))
    queued_ids = list(get_queued_scores_by_id(pipeline))
    pipeline.step_trainer([{"id": key, "label": True} for key in queued_ids], fit=False)
    pipeline.restart_trainer()
    cases = pipeline.trainer.retrainer.create_job_if_due(pipeline.now + 60).labelled_cases
    assert [(case.id, case.label_origin, case.is_reported) for case in cases] == [
        (key, "flagged", False) for key in queued_ids
    ]
    assert (
        json.loads(pipeline.read_compacted("state")[f"case/{cases[0].id}".encode()])["format"] > 1
    )
    assert pipeline.trainer.state.checkpoint.drift.error_window.buckets == ()


def test_audits_stand_for_every_flagged_event_when_all_are_queued():
    pipeline = create_pipeline(queue_tier=["block", "review"], budget="2%", max_open=1000)
    score_windows(pipeline, range(6))
    audit_weights = [case.audit_weight for case in pipeline.cases if case.is_queued]
    pending_count = pipeline.trainer.state.checkpoint.audit_reservoir.flagged_count
    assert sum(audit_weights) + pending_count == len(audit_weights) > 2 * pending_count
