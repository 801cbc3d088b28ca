import json
from pathlib import Path

import pytest

from skewline import metrics
from skewline.names import TOPIC_KINDS
from tests.support.pipeline import PipelineHarness

FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"


def test_restart_restores_model_labels_open_queries_and_sample():
    pipeline = PipelineHarness().run_windows(10)
    expected_state = (
        pipeline.model,
        pipeline.cases.get_labelled_cases(),
        dict(pipeline.cases.open_queries),
        pipeline.trainer.state.uniform_sample.list_events(),
    )
    pipeline.restart()
    assert (
        pipeline.model,
        pipeline.cases.get_labelled_cases(),
        pipeline.cases.open_queries,
        pipeline.trainer.state.uniform_sample.list_events(),
    ) == expected_state
    pipeline.run_windows(5)
    queried_ids = [query["id"] for query in pipeline.read_messages("queries")]
    assert 295 <= len(set(queried_ids)) == len(queried_ids) <= 300


def test_unreadable_state_records_are_counted_and_labels_are_preserved():
    pipeline = PipelineHarness().run_windows(5)
    labelled_cases = pipeline.cases.get_labelled_cases()
    key = f"case/{labelled_cases[0].id}".encode()
    for record in [(key, b"\x00"), (b"other", b"{}"), (None, b"x"), (b"progress", b"[]")]:
        pipeline.write_record("state", *record)
    pipeline.restart()
    assert (
        pipeline.cases.get_labelled_cases(),
        pipeline.get_counter(metrics.UNREADABLE_RECORDS, "state"),
    ) == (labelled_cases, 4)
    pipeline.step_trainer()
    assert json.loads(pipeline.read_compacted("state")[key])["label"] == labelled_cases[0].label


def test_newer_format_record_is_not_overwritten():
    pipeline = PipelineHarness().run_windows(2)
    newer_format_record = b'{"format": 99, "unknown_field": "value"}'
    pipeline.write_record("state", b"case/x", newer_format_record)
    pipeline.restart()
    pipeline.step_trainer([{"id": "x", "label": True}])
    assert pipeline.has_logged("upgrade")
    assert pipeline.read_compacted("state")[b"case/x"] == newer_format_record
    assert pipeline.read_messages("dead-letters") == [{"id": "x", "label": True}]


def test_redacted_field_is_not_written_to_any_topic():
    pipeline = PipelineHarness(redact=["email"]).run_windows(
        5, email="secret@example.com", card="4111111111111111"
    )
    concatenated_values = b"".join(
        value or b"" for kind in TOPIC_KINDS for _, value, _ in pipeline.read_records(kind)
    )
    assert b"secret" not in concatenated_values
    assert b"4111111111111111" not in concatenated_values


def test_newly_redacted_field_is_removed_from_stored_events_and_models():
    pipeline = PipelineHarness().run_windows(5, name="secret")
    assert all(
        any(b"secret" in value for value in pipeline.read_compacted(topic_kind).values())
        for topic_kind in ("state", "models")
    )
    expected_label_count = pipeline.cases.label_count
    pipeline.restart(redact=["name"])
    pipeline.step_trainer()
    assert not any(
        b"secret" in value
        for topic_kind in ("state", "models")
        for value in pipeline.read_compacted(topic_kind).values()
    )
    assert (pipeline.cases.label_count, pipeline.model.stage) == (expected_label_count, "trained")


def test_format_1_records_of_every_model_kind_load_without_data_loss():
    fixture_data = json.loads((FIXTURES_DIRECTORY / "format-1.json").read_text())
    pipeline = PipelineHarness()
    for topic_kind in ("state", "candidates"):
        for key, value in fixture_data[topic_kind]:
            pipeline.write_record(topic_kind, key and key.encode(), json.dumps(value).encode())
    # The fixture's candidate offsets count transaction markers.
    for _ in range(3):
        pipeline.write_record("candidates", None, b'{"format": 1, "at": 0}')
    for model in fixture_data["models"]:
        version_key = str(model["record"]["version"]).encode()
        pipeline.write_record("models", version_key, json.dumps(model["record"]).encode())
        pipeline.restart()
        pipeline.score_events(fixture_data["events"])
        scores = [
            score["score"]
            for score in pipeline.read_messages("scores")[-len(fixture_data["events"]) :]
        ]
        assert scores == pytest.approx(model["scores"], abs=1e-4)
    assert {case.id: case.label for case in pipeline.cases} == fixture_data["labels"]
    pipeline.step_trainer(fit=False)
    assert len(pipeline.trainer.state.uniform_sample) == fixture_data["sampled"]
    assert not [message for message in pipeline.log_messages if message.is_warning]


def test_pinned_model_with_redacted_field_stops_serving():
    pipeline = PipelineHarness().run_windows(3, name="secret")
    pinned_record = pipeline.model
    pipeline.write_record("models", b"pin", pinned_record.encode())
    pipeline.restart(redact=["name"])
    assert pipeline.run_windows(2).read_messages("scores")[-1]["model"] > pinned_record.version
    assert b"pin" not in pipeline.read_compacted("models")
