"""A new layout is served soon after the events change shape, and only then."""

import numpy as np
import pytest

from skewline import metrics
from skewline.scorer.layout_monitor import LAYOUT_TIMEOUT_SECONDS
from skewline.scorer.scorer import Scorer
from skewline.step_output import StepOutput
from tests.support.pipeline import PipelineHarness, build_batch
from tests.trainer.test_restart import compact_topic

pytestmark = pytest.mark.usefixtures("cached_fits")

HEARTBEAT = {"type": "heartbeat", "host": "h1"}


def wrap_event(event):
    return {"id": event["id"], "v2": event}


def rename_fields(event):
    return {"id": event["id"], "x": event["a"], "y": event["b"], "amount": event["amount"]}


def change_types(event):
    return event | {"a": f"level {round(event['a'])}", "b": f"level {round(event['b'])}"}


def run_stream(pipeline, window_count, transform=dict, *, restart=False, answer=True):
    for _ in range(window_count):
        pipeline.now += 10
        pipeline.score_events(list(map(transform, pipeline.generate_payments(1000))))
        pipeline.step_trainer(pipeline.build_answers() if answer else [])
        if restart:
            compact_topic(pipeline, "state")
            pipeline.restart_trainer()
    pipeline.score_events([])
    return pipeline


def assert_gain_over_unlabelled_run(pipeline, *phases):
    """Each phase is the (window count, transform) of one `run_stream` call on `pipeline`."""
    unlabelled_pipeline = PipelineHarness()
    for window_count, transform in phases:
        run_stream(unlabelled_pipeline, window_count, transform, answer=False)
    average_precision = pipeline.compute_average_precision(1000)
    assert average_precision > 0.7
    assert average_precision > unlabelled_pipeline.compute_average_precision(1000) + 0.4


def get_feature_names(pipeline):
    return {field.name for field in pipeline.model.layout.features}


def count_mismatch_samples(pipeline):
    return sum(bool(batch.get("layout_mismatch")) for batch in pipeline.read_messages("candidates"))


@pytest.mark.parametrize("heartbeat", [{}, HEARTBEAT, {"type": "ping", "ts": 1.7e9, "env": "eu"}])
def test_payments_after_heartbeats_get_distinct_scores_at_a_low_budget(heartbeat):
    pipeline = PipelineHarness(budget="200/h")
    run_stream(pipeline, 1, lambda event: {"id": event["id"]} | heartbeat)
    run_stream(pipeline, 5, lambda event: event | {"type": "payment", "ts": 1.7e9, "env": "eu"})
    assert get_feature_names(pipeline) >= {"a", "b", "amount"}
    assert len({score["score"] for score in pipeline.read_messages("scores", -1000)}) > 100
    assert pipeline.get_counter(metrics.LAYOUT_CHANGES) == 1
    assert pipeline.metrics.gauges[metrics.LAYOUT_MISMATCH] == {"": 0}


@pytest.mark.parametrize(("before", "after"), [(dict, wrap_event), (wrap_event, dict)])
def test_labels_still_apply_after_wrapping_or_unwrapping(before, after):
    pipeline = run_stream(PipelineHarness(), 8, before)
    stored_cases = pipeline.cases.get_labelled_cases()
    run_stream(pipeline, 5, after)
    assert_gain_over_unlabelled_run(pipeline, (8, before), (5, after))
    assert pipeline.metrics.gauges[metrics.LABELS_INAPPLICABLE] == {"": 0}
    assert [pipeline.cases.get(case.id).event for case in stored_cases] == [
        case.event for case in stored_cases
    ]
    assert pipeline.has_logged("do not match the model's layout")


@pytest.mark.parametrize("transform", [rename_fields, change_types])
def test_inapplicable_labels_are_kept_and_the_model_explores_again(transform):
    pipeline = run_stream(PipelineHarness(), 8)
    label_count = pipeline.cases.label_count
    assert pipeline.model.stage == "trained"
    pipeline.restart(budget="200/h")
    run_stream(pipeline, 4, transform)
    assert (pipeline.model.stage, len(get_feature_names(pipeline))) == ("exploring", 3)
    assert pipeline.cases.label_count >= pipeline.metrics.gauges[metrics.LABELS_INAPPLICABLE][""]
    assert pipeline.metrics.gauges[metrics.LABELS_INAPPLICABLE][""] >= label_count
    run_stream(pipeline, 5)
    assert_gain_over_unlabelled_run(pipeline, (8, dict), (4, transform), (5, dict))


def test_restarts_do_not_change_the_outcome_of_a_layout_change():
    expected, restarted = (
        run_stream(run_stream(PipelineHarness(), 3), 5, wrap_event, restart=restart)
        for restart in (False, True)
    )
    assert restarted.get_counter(metrics.LAYOUT_CHANGES) == 1
    for kind in ("queries", "models", "scores"):
        assert restarted.read_messages(kind) == expected.read_messages(kind), kind


def mix_shapes(event):
    return wrap_event(event) if int(event["id"][1:]) % 2 else event


def add_optional_fields(event):
    field_indices = np.random.default_rng(int(event["id"][1:])).integers(60, size=5)
    return {"id": event["id"], event["id"]: 1} | {f"f{i}": event["a"] for i in field_indices}


@pytest.mark.parametrize("transform", [mix_shapes, add_optional_fields])
def test_stable_stream_is_never_resampled(transform):
    pipeline = run_stream(PipelineHarness(budget="200/h"), 6, transform)
    assert count_mismatch_samples(pipeline) == 0


def test_short_heartbeat_burst_is_ignored_and_a_second_shape_is_sampled_once():
    pipeline = run_stream(PipelineHarness(budget="200/h"), 2)
    run_stream(pipeline, 1, lambda event: {"id": event["id"]} | HEARTBEAT)
    assert count_mismatch_samples(run_stream(pipeline, 3)) == 0
    run_stream(pipeline, 8, mix_shapes)
    assert get_feature_names(pipeline) >= {"a", "v2.a"}
    assert pipeline.get_counter(metrics.LAYOUT_CHANGES) == 1


def test_pinned_model_raises_the_alert_without_resampling_or_buffering():
    pipeline = run_stream(PipelineHarness(budget="200/h"), 2)
    pipeline.write_record("models", b"pin", pipeline.model.encode())
    run_stream(pipeline, 6, wrap_event)
    assert pipeline.metrics.gauges[metrics.LAYOUT_MISMATCH] == {"": 1}
    assert (count_mismatch_samples(pipeline), len(pipeline.read_messages("scores"))) == (0, 8000)
    pipeline.write_record("models", b"pin", None)
    assert "v2.a" in get_feature_names(run_stream(pipeline, 1, wrap_event))


@pytest.mark.parametrize("is_trainer_running", [True, False])
def test_backlog_is_buffered_until_the_new_layout_or_a_timeout(is_trainer_running):
    pipeline = run_stream(PipelineHarness(budget="200/h"), 1)
    events = pipeline.generate_payments(8000)
    events[1600:] = map(wrap_event, events[1600:])
    pipeline.score_events(events[:4000])
    assert pipeline.score_events(events[4000:]).offsets[0] <= 1000 + 1600 + 5000
    if is_trainer_running:
        pipeline.step_trainer()
    else:
        pipeline.now += LAYOUT_TIMEOUT_SECONDS
    assert pipeline.score_events([]).offsets == {0: 9000}
    assert [score["id"] for score in pipeline.read_messages("scores", 1000)] == [
        event["id"] for event in events
    ]


def test_scorers_whose_partitions_have_different_shapes_converge_on_one_layout():
    pipeline = run_stream(PipelineHarness(budget="200/h"), 2)
    other_scorer = Scorer(pipeline.settings, pipeline.topics, np.random.default_rng(1))
    other_scorer.model_registry = pipeline.scorer.model_registry
    for scorer in (pipeline.scorer, other_scorer):
        scorer.set_partition_fraction(0.5)
    for _ in range(8):
        run_stream(pipeline, 1, rename_fields)
        batch = build_batch(pipeline.generate_payments(1000))
        other_scorer.step(batch, pipeline.now, output := StepOutput())
        for value in output.get_values(pipeline.topics.candidates):
            pipeline.write_record("candidates", None, value)
    assert get_feature_names(pipeline) >= {"a", "x"}
    assert pipeline.get_counter(metrics.LAYOUT_CHANGES) <= 2


def test_routine_layout_after_the_sample_does_not_end_buffering():
    pipeline = run_stream(PipelineHarness(budget="200/h"), 1)
    for _ in range(5):
        pipeline.score_events(list(map(wrap_event, pipeline.generate_payments(1000))))
    layout = pipeline.model.layout.model_copy(update={"sampled_count": 1500})
    record = pipeline.model.model_copy(update={"version": 1, "layout": layout})
    pipeline.write_record("models", b"1", record.encode())
    assert not pipeline.scorer.accepts_events
    assert not pipeline.score_events([]).offsets


def test_more_unused_fields_than_a_layout_lists_are_no_mismatch_until_they_are_wrapped(monkeypatch):
    for module in ("features.layout_inference", "messages.layout"):
        monkeypatch.setattr(f"skewline.{module}.MAX_LISTED_UNUSED_FIELDS", 3)

    def add_arrays(event):
        return event | {f"list{index}": [1] for index in range(10)}

    pipeline = run_stream(PipelineHarness(), 5, add_arrays)
    assert pipeline.model.layout.is_truncated
    assert count_mismatch_samples(pipeline) == 0
    assert not pipeline.has_logged("New field")
    run_stream(pipeline, 4, lambda event: wrap_event(add_arrays(event)))
    assert get_feature_names(pipeline) == {"v2.a", "v2.b", "v2.amount"}
