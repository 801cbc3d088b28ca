"""Stored data is cleaned once, when the redaction rules or the `redact` setting change."""

import json

from skewline.trainer.state import trainer_state
from tests.support.pipeline import PipelineHarness

PRIVATE_FIELDS = {"memo": "card 3782 8224 6310 005", "card": {"CVV2": "9173x"}}
PRIVATE_TEXTS = [b"8224 6310", b"9173x", b"4111111111111111"]


def count_private_records(pipeline, kind):
    values = pipeline.read_compacted(kind).values()
    return sum(any(text in value for text in PRIVATE_TEXTS) for value in values)


def write_released_state(pipeline):
    """Add data that earlier rules did not mask, and drop the keys that they did not write."""
    for key, value in pipeline.read_compacted("state").items():
        record = json.loads(value)
        if key == b"progress":
            del record["redaction_version"], record["redacted_fields"]
        else:
            record["event"] = json.dumps(json.loads(record["event"]) | PRIVATE_FIELDS)
        if record.get("label") is not None:
            record["source"] = "dispute of 4111111111111111"
        pipeline.write_record("state", key, json.dumps(record).encode())


def test_first_start_cleans_released_state_although_it_crashes_midway(monkeypatch):
    monkeypatch.setattr(trainer_state, "_MAX_REWRITES_PER_STEP", 40)
    pipeline = PipelineHarness().run_windows(5)
    labels = {case.id: case.label for case in pipeline.cases}
    write_released_state(pipeline)
    pipeline.restart_trainer()
    pipeline.step_trainer()
    assert count_private_records(pipeline, "state") > 0
    pipeline.restart_trainer()
    pipeline.step_trainer()
    pipeline.step_trainer()
    assert count_private_records(pipeline, "state") == 0
    assert {case.id: case.label for case in pipeline.cases} == labels


def test_restart_with_unchanged_rules_redacts_no_stored_case(monkeypatch):
    pipeline = PipelineHarness(redact=["name"]).run_windows(3)
    monkeypatch.setattr(trainer_state, "mask_text", None)
    pipeline.step_trainer([{"id": "a", "label": True, "source": "s", "event": {"a": 1}}])
    pipeline.restart_trainer()
    assert not pipeline.has_logged("Removing private data")


def test_released_models_with_an_email_category_are_replaced_and_deleted():
    pipeline = PipelineHarness().run_windows(4, user="USER")
    for key, value in pipeline.read_compacted("models").items():
        pipeline.write_record("models", key, value.replace(b'"USER"', b'"ann@example.com"'))
    assert any(b"ann@" in value for value in pipeline.read_compacted("models").values())
    pipeline.now += 60
    pipeline.restart()
    pipeline.step_trainer()
    assert not any(b"ann@" in value for value in pipeline.read_compacted("models").values())
    assert pipeline.model.stage == "trained"


def test_card_number_in_a_label_source_is_masked():
    pipeline = PipelineHarness()
    pipeline.step_trainer([{"id": "a", "label": True, "source": "card 4111111111111111"}])
    assert pipeline.cases.get("a").source == "card 411111******1111"
