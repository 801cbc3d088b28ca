"""The trainer's memory is bounded in bytes, and reaching a limit loses no stored label."""

import random

from skewline import metrics
from skewline.trainer.queries import candidate_pool
from skewline.trainer.state import case_store, uniform_sample
from tests.support.pipeline import PipelineHarness


def build_labels(pipeline, count, **extra_fields):
    return [
        {"id": event["id"], "label": pipeline.labels_by_id[event["id"]], "event": event}
        for event in pipeline.generate_payments(count, **extra_fields)
    ]


def test_sample_and_pool_keep_the_newest_events_within_their_byte_limits(monkeypatch):
    monkeypatch.setattr(uniform_sample, "MAX_EVENT_BYTES", 50_000)
    monkeypatch.setattr(candidate_pool, "MAX_EVENT_BYTES", 20_000)
    pipeline = PipelineHarness().run_windows(4, note="x" * 1000)
    sample = pipeline.trainer.state.uniform_sample
    sampled_events = sample.list_events()
    assert 40 < len(sampled_events) < 50
    assert sampled_events[0].sequence_number == sample.total_count - len(sampled_events)
    pipeline.step_trainer([{"id": event_id, "label": False} for event_id in pipeline.labels_by_id])
    query_count = len(pipeline.read_messages("queries"))
    assert query_count > 20
    assert pipeline.cases.label_count <= query_count + 50 + 20


def test_fit_uses_the_newest_labels_of_each_class_and_the_model_counts_all(monkeypatch):
    monkeypatch.setattr(case_store, "MAX_RECENT_CASES_PER_CLASS", 30)
    pipeline = PipelineHarness().run_windows(1, answer=False)
    labels = build_labels(pipeline, 3000)
    retraction = {"id": labels[-1]["id"], "label": None}
    correction = {"id": labels[0]["id"], "label": not labels[0]["label"]}
    pipeline.step_trainer([*labels, retraction, correction])
    labels = [*labels[1:-1], correction]
    fraud_ids = [label["id"] for label in labels if label["label"]]
    genuine_ids = [label["id"] for label in labels if not label["label"]]
    for _ in range(2):
        recent_cases = pipeline.cases.get_recent_labelled_cases()
        assert [case.id for case in recent_cases if case.label] == fraud_ids[-30:]
        assert [case.id for case in recent_cases if not case.label] == genuine_ids[-30:]
        pipeline.restart_trainer()
    model = pipeline.model
    assert (model.fraud_count, model.genuine_count) == (len(fraud_ids), len(genuine_ids))
    assert len(pipeline.cases.get_labelled_cases()) == len(labels)


def test_full_store_refuses_only_new_cases_until_the_limit_is_raised():
    pipeline = PipelineHarness(label_memory_mib=1).run_windows(2, answer=False)
    labels = build_labels(pipeline, 30, note=random.Random(0).randbytes(50_000).hex())
    pipeline.step_trainer(labels)
    stored_count = pipeline.cases.label_count
    assert 10 < stored_count < 25
    assert pipeline.get_counter(metrics.DEAD_LETTERS, "store_full") == 30 - stored_count
    assert pipeline.metrics.gauges[metrics.LABEL_MEMORY_RATIO][""] >= 1

    query_count = len(pipeline.read_messages("queries"))
    pipeline.run_windows(2).step_trainer([{"id": "new", "forget": True}])
    assert len(pipeline.read_messages("queries")) == query_count > 0
    assert pipeline.cases.label_count == stored_count + query_count
    assert pipeline.cases.get("new").forgotten

    pipeline.restart(label_memory_mib=10)
    pipeline.step_trainer(labels)
    assert pipeline.cases.label_count == 30 + query_count


def test_label_over_1_mib_is_dead_lettered():
    pipeline = PipelineHarness()
    pipeline.step_trainer([{"id": "a", "label": True, "unknown": "x" * 2**20}])
    [(_, _, headers)] = pipeline.read_records("dead-letters")
    assert "exceeds 1 MiB" in headers["detail"]
