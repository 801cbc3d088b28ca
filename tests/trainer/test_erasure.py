"""An erasure removes the event's values from every model, whatever the pin or the gate say."""

import gc

import pytest

from skewline.admin.erasure.by_id import request_erasure
from skewline.messages.stored_event import StoredEvent
from skewline.trainer.training import fit_job
from tests.support.pipeline import PipelineHarness

SECRET_IDS = [f"e{index}" for index in range(20)]


@pytest.fixture
def pipeline():
    pipeline = PipelineHarness()
    pipeline.score_events(
        [
            event | {"user": "secret" if event["id"] in SECRET_IDS else "other"}
            for event in pipeline.generate_payments(1000)
        ]
    )
    pipeline.run_windows(1, user="other")
    return pipeline


def count_models_with_secret(pipeline):
    return sum(b"secret" in value for value in pipeline.read_compacted("models").values())


def forget_secret_events(pipeline):
    pipeline.step_trainer([{"id": event_id, "forget": True} for event_id in SECRET_IDS])
    pipeline.run_windows(1, user="other")


def test_erasure_deletes_the_pin_and_every_earlier_model(pipeline):
    pinned_record = pipeline.run_windows(2, user="other").model
    pipeline.write_record("models", b"pin", pinned_record.encode())
    pipeline.run_windows(1, user="other")
    assert count_models_with_secret(pipeline) >= 3
    forget_secret_events(pipeline)
    assert count_models_with_secret(pipeline) == 0
    assert pipeline.read_messages("scores")[-1]["model"] > pinned_record.version
    assert pipeline.has_logged("pinned model could hold erased")


def test_erasure_replaces_the_model_although_the_gate_rejects_every_refit(pipeline, monkeypatch):
    pipeline.run_windows(3, user="other")
    rejection = fit_job.PromotionDecision(False, "worse")
    evaluate_promotion = fit_job.evaluate_promotion

    def reject_if_compared(y, candidate, current, *arguments):
        return rejection if current else evaluate_promotion(y, candidate, None, *arguments)

    monkeypatch.setattr(fit_job, "evaluate_promotion", reject_if_compared)
    version = pipeline.model.version
    assert pipeline.run_windows(2, user="other").model.version == version
    forget_secret_events(pipeline)
    assert pipeline.model.version > version
    assert count_models_with_secret(pipeline) == 0


def test_erasure_of_an_id_without_stored_data_keeps_the_pin(pipeline):
    pipeline.write_record("models", b"pin", pipeline.model.encode())
    pipeline.step_trainer([{"id": "typo", "forget": True}])
    assert b"pin" in pipeline.run_windows(2, user="other").read_compacted("models")


def test_report_says_what_is_stored_under_each_id(pipeline):
    [answer, *_] = pipeline.run_windows(1).build_answers()
    pipeline.step_trainer([answer, {"id": "gone", "forget": True}])
    lines = request_erasure(pipeline.bus, "skewline", [answer["id"], "typo", "gone"])
    assert lines[0].startswith(f"{answer['id']}: found a label, a query, the event")
    assert lines[1:4] == [
        "typo: nothing is stored under this id.",
        "gone: already erased.",
        "The trainer will erase 1 of 3 when it reads the request.",
    ]
    assert "not that of a customer" in lines[4]


def test_report_names_a_model_that_was_fitted_on_an_event_that_left_the_sample(pipeline):
    pipeline.trainer.state.uniform_sample.remove("e0")
    pipeline.step_trainer(fit=False)
    pipeline.bus.delete_records(pipeline.topics.candidates)
    [line, *_] = request_erasure(pipeline.bus, "skewline", ["e0"])
    assert line == "e0: found a model fitted on it."


def test_report_explains_default_ids_if_an_id_matches_nothing():
    pipeline = PipelineHarness(id=None).run_windows(2, answer=False)
    report = " ".join(request_erasure(pipeline.bus, "skewline", ["e5"]))
    assert "erase 0 of 1" in report
    assert "topic:partition:offset" in report


def test_erased_event_is_not_cached_after_a_fit_without_frauds():
    def is_in_memory():
        gc.collect()
        events = (item for item in gc.get_objects() if type(item) is StoredEvent)
        return any(b"only-fraud" in event.json for event in events)

    pipeline = PipelineHarness()
    pipeline.score_events(pipeline.generate_payments(1000))
    [event] = pipeline.generate_payments(1, user="only-fraud")
    pipeline.step_trainer([{"id": "fraud", "label": True, "event": event}])
    assert is_in_memory()
    pipeline.step_trainer([{"id": "fraud", "forget": True}])
    assert not is_in_memory()
