import numpy as np
import pytest

from skewline import metrics
from skewline.messages.candidates import Candidate
from skewline.messages.public import Query
from skewline.messages.state import CandidatePosition
from skewline.messages.stored_event import StoredEvent
from skewline.trainer.queries.candidate_pool import CandidatePool
from tests.support.pipeline import PipelineHarness, encode_values

pytestmark = pytest.mark.usefixtures("cached_fits")

SECONDS_PER_HOUR = 3600


def test_percentage_budget_is_fully_used_and_never_exceeded():
    pipeline = PipelineHarness(budget="0.7%")
    for window_count in range(1, 21):
        pipeline.run_windows(1)
        assert len(pipeline.read_messages("queries")) <= 7 * window_count
    queries = [Query.model_validate(query) for query in pipeline.read_messages("queries")]
    assert len({query.id for query in queries}) == len(queries) >= 135
    assert {query.reason for query in queries} == {"uncertain", "risky", "novel", "random"}
    assert queries[-1].expires_at.timestamp() == pipeline.now + 24 * SECONDS_PER_HOUR


def test_rate_budget_accrues_with_elapsed_time_but_not_during_downtime():
    pipeline = PipelineHarness(budget="60/h").run_windows(30, seconds=120)
    assert 57 <= len(pipeline.read_messages("queries")) <= 60
    pipeline.now += 48 * SECONDS_PER_HOUR
    pipeline.restart()
    pipeline.run_windows(1, seconds=60)
    assert len(pipeline.read_messages("queries")) <= 62


def test_64_hours_without_labels_keep_queue_bounded_and_unexpired_without_query_burst():
    pipeline = PipelineHarness().run_windows(64, answer=False, seconds=SECONDS_PER_HOUR)
    assert len(pipeline.cases.open_queries) == 200
    assert (
        min(pipeline.cases.get(key).query.created_at for key in pipeline.cases.open_queries)
        > pipeline.now - 24 * SECONDS_PER_HOUR
    )
    assert (
        pipeline.get_counter(metrics.QUERIES_EXPIRED)
        == len(pipeline.read_messages("queries")) - 200
        > 0
    )
    initial_query_count = len(pipeline.read_messages("queries"))
    pipeline.step_trainer(pipeline.build_answers())
    assert len(pipeline.read_messages("queries")) - initial_query_count <= 1


def test_events_with_duplicate_id_are_all_scored_and_queried_once():
    pipeline = PipelineHarness(budget="10%")
    for _ in range(3):
        pipeline.now += 10
        pipeline.score_events(pipeline.generate_payments(1000, id="same"))
        pipeline.step_trainer()
    pipeline.score_events([])
    pipeline.step_trainer()
    assert len(pipeline.read_messages("scores")) == 3000
    assert [query["id"] for query in pipeline.read_messages("queries")] == ["same"]


def test_uncertainty_strategy_selects_by_margin_only_after_first_trained_model():
    pipeline = PipelineHarness(strategy="uncertainty").run_windows(15)
    queries = pipeline.read_messages("queries")
    assert {query["reason"] for query in queries[:20]} == {"novel", "random"}
    assert {query["reason"] for query in queries[100:]} == {"uncertain"}
    boundary_distances = np.abs([query["score"] - 0.5 for query in queries[-20:]])
    assert (np.diff(boundary_distances) >= -1e-6).all()


def test_pipeline_scores_queries_and_trains_at_one_event_per_second():
    pipeline = PipelineHarness(budget="10%")
    for elapsed_seconds in range(1, 901):
        pipeline.now += 1
        pipeline.score_events(pipeline.generate_payments(1))
        pipeline.step_trainer(pipeline.build_answers())
        assert elapsed_seconds < 8 or len(pipeline.read_messages("scores")) == elapsed_seconds
    assert all(score["score"] is not None for score in pipeline.read_messages("scores"))
    assert len(pipeline.read_messages("queries")) == pytest.approx(90, abs=2)
    assert pipeline.model.stage == "trained"


def test_risky_strategy_skips_near_duplicate_of_previous_selection():
    model = PipelineHarness().run_windows(8).trainer.model_registry.serving_model
    pool = CandidatePool()
    features_by_id = {"top-score": (8, -6), "near-duplicate": (8, -5.99), "distinct": (6, -2)}
    for index, (event_id, (a_value, b_value)) in enumerate(features_by_id.items()):
        [event] = encode_values([{"a": a_value, "b": b_value, "amount": 20}])
        pool.add(
            Candidate(id=event_id, event=StoredEvent(event), partition=0, offset=0),
            0,
            CandidatePosition(0, index),
        )
    selections = pool.select_candidates(model, ["risky", "risky"], [], np.random.default_rng(0))
    assert selections[1].candidate.id == "distinct"


@pytest.mark.parametrize(
    ("fraud_reason", "expected_range"),
    [("novel", (0, 0.2)), ("random", (0.7, 1)), ("", (0.15, 0.4))],
)
def test_cold_start_shifts_queries_to_the_strategy_that_finds_frauds(fraud_reason, expected_range):
    pipeline = PipelineHarness(budget="4%")
    pipeline.score_events(pipeline.generate_payments(1000))
    pipeline.step_trainer()
    pipeline.score_events([])
    pipeline.step_trainer()
    queries = pipeline.read_messages("queries")
    assert np.mean([query["reason"] == "random" for query in queries]) < 0.3
    fraud_ids = [query["id"] for query in queries if query["reason"] == fraud_reason][:4]
    if fraud_reason == "novel":
        queries = [
            query for query in queries if query["reason"] == "random" or query["id"] in fraud_ids
        ]
    elif not fraud_reason:
        queries = queries[:16]
    pipeline.step_trainer([{"id": q["id"], "label": q["id"] in fraud_ids} for q in queries])
    pipeline.score_events(pipeline.generate_payments(1000))
    pipeline.step_trainer()
    reasons = [query["reason"] for query in pipeline.read_messages("queries", -40)]
    assert pipeline.model.stage == "exploring"
    assert expected_range[0] < reasons.count("random") / 40 < expected_range[1]
