"""The log lines and the metric for new fields and for settings that match no field."""

from skewline import metrics
from skewline.scorer.field_name_monitor import MAX_LOGGED_FIELD_COUNT
from tests.support.pipeline import PipelineHarness


def find_log_lines(pipeline, text):
    return [message.text for message in pipeline.log_messages if text in message.text]


def test_new_field_is_logged_once_and_private_keys_never():
    pipeline = PipelineHarness(budget="200/h", redact=["notes"]).run_windows(2)
    assert not pipeline.has_logged("New field")
    private_fields = {"4111111111111111": 1, "jo@example.com": 1, "notes": {"jo": 1}}
    pipeline.run_windows(2, channel="web", **private_fields)
    [line] = find_log_lines(pipeline, "New field")
    assert line.startswith("New field channel. ")
    assert "becomes a feature" in line
    pipeline.run_windows(1, **{f"f{index}": 1 for index in range(60)})
    assert len(find_log_lines(pipeline, "New field")) == MAX_LOGGED_FIELD_COUNT


def test_unmatched_name_is_logged_once_with_suggestions_until_its_field_appears():
    pipeline = PipelineHarness(
        id="ID", budget="200/h", number=["amuont"], ignore=["channel", "note"], redact=["email"]
    )
    pipeline.run_windows(3, note=None, contacts=[{"Email": "x"}])
    assert pipeline.metrics.gauges[metrics.UNMATCHED_FIELD] == {"amuont": 1, "channel": 1}
    [line] = find_log_lines(pipeline, "--number amuont matches no field")
    assert "Nearest names: amount" in line
    pipeline.run_windows(1, channel="web")
    assert pipeline.metrics.gauges[metrics.UNMATCHED_FIELD] == {"amuont": 1}


def test_unmatched_id_is_reported_on_a_slow_stream():
    pipeline = PipelineHarness(id="idd")
    for _ in range(5):
        pipeline.now += 40
        pipeline.score_events(pipeline.generate_payments(2))
        pipeline.step_trainer()
    assert pipeline.metrics.gauges[metrics.UNMATCHED_FIELD] == {"idd": 1}
