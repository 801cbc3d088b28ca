"""The scorer's buffers are bounded in bytes, and it says why large events cannot give a model."""

from skewline.scorer import layout_monitor, scorer
from tests.support.pipeline import PipelineHarness

PADDING = "x" * 2000


def test_buffer_for_the_first_model_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(scorer, "MAX_PENDING_BYTES", 100_000)
    pipeline = PipelineHarness()
    pipeline.score_events(pipeline.generate_payments(40, note=PADDING))
    assert pipeline.scorer.accepts_events
    pipeline.score_events(pipeline.generate_payments(20, note=PADDING))
    assert not pipeline.scorer.accepts_events
    for _ in range(2):
        pipeline.now += 10
        pipeline.step_trainer()
    assert pipeline.score_events([]).offsets == {0: 60}
    assert pipeline.scorer.accepts_events


def test_layout_mismatch_sample_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(layout_monitor, "MAX_SAMPLE_BYTES", 200_000)
    pipeline = PipelineHarness(budget="200/h").run_windows(1)
    for _ in range(4):
        events = pipeline.generate_payments(1000, note=PADDING)
        pipeline.score_events([{"id": event["id"], "v2": event} for event in events])
        pipeline.step_trainer()
    sample_sizes = [
        len(record["candidates"])
        for record in pipeline.read_messages("candidates")
        if record.get("layout_mismatch")
    ]
    assert 90 <= sum(sample_sizes) <= 100
    assert ("v2", "a") in [field.path for field in pipeline.model.layout.features]


def test_wait_reason_names_events_that_are_too_large_to_sample():
    pipeline = PipelineHarness()
    pipeline.score_events(pipeline.generate_payments(2, note="x" * 300_000))
    assert "256 KiB" in pipeline.scorer.wait_reason
    assert "--redact" in pipeline.scorer.wait_reason
    pipeline.score_events(pipeline.generate_payments(1))
    assert "trainer is running" in pipeline.scorer.wait_reason
