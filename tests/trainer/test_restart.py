"""A trainer that is restarted from its topics continues exactly as one that keeps running."""

import pytest

from skewline import metrics
from skewline.messages.state import Case
from skewline.trainer.queries import candidate_pool
from tests.support.pipeline import PipelineHarness

WINDOW_COUNT = 36


def compact_topic(pipeline, kind):
    [log] = pipeline.bus.logs[pipeline.topics.get_topic_name(kind)]
    latest_records = {record.key: record for record in log.records}.values()
    # A reader stops at the end offset, so the last record stays even if it is a tombstone.
    log.records = sorted(r for r in latest_records if r.value or r is log.records[-1])


def run_scenario(restart_interval, **settings):
    """Include a drift, a correction, an erasure, a label by id and a pin."""
    pipeline = PipelineHarness(**settings)
    for window_index in range(WINDOW_COUNT):
        pipeline.now += 10
        events = pipeline.generate_payments(700, channel="web")
        if window_index >= 24:
            events = [event | {"a": event["a"] + 3, "b": event["b"] - 2} for event in events]
        pipeline.score_events(events)
        labels = pipeline.build_answers()
        if window_index == 9:
            first_case, second_case, *_ = pipeline.cases.get_labelled_cases()
            latest_sample = pipeline.trainer.state.uniform_sample.list_events()[-1]
            labels += [
                {"id": first_case.id, "label": not first_case.label},
                {"id": second_case.id, "label": None, "forget": True},
                {"id": latest_sample.id, "label": None, "forget": True},
                {"id": pipeline.read_messages("candidates")[-2]["candidates"][0]["id"], "label": 0},
            ]
        if window_index in (14, 17):
            pipeline.write_record(
                "models", b"pin", pipeline.model.encode() if window_index == 14 else None
            )
        pipeline.step_trainer(labels)
        if restart_interval and window_index % restart_interval == 0:
            compact_topic(pipeline, "state")
            pipeline.restart_trainer()
    return pipeline


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"alert_rate": "0.5%", "budget": "1.5%"}, id="alert rate"),
        pytest.param({"model": "svm", "budget": "0.6%"}, id="fits that are not due"),
        pytest.param({"ignore": ["a", "b", "amount"], "budget": "1%"}, id="unchanged layout"),
    ],
)
def test_restarts_change_no_query_model_or_score(settings, monkeypatch):
    monkeypatch.setattr(candidate_pool, "CAPACITY", 250)
    expected, restarted = run_scenario(None, **settings), run_scenario(2, **settings)
    assert len(expected.read_messages("models")) > 10
    for kind in ("queries", "models", "scores"):
        assert restarted.read_messages(kind) == expected.read_messages(kind), kind
    assert restarted.trainer.state.checkpoint == expected.trainer.state.checkpoint
    if "ignore" not in settings:
        assert restarted.get_counter(metrics.DRIFT, "scores") >= 1


def test_fit_that_a_restart_interrupts_is_repeated():
    pipeline = PipelineHarness().run_windows(5)
    pipeline.step_trainer(pipeline.build_answers(), fit=False)
    interrupted_job = pipeline.trainer.retrainer.create_job_if_due(pipeline.now)
    pipeline.step_trainer([{"id": "unknown", "label": None}], fit=False)
    pipeline.restart()
    pipeline.step_trainer()
    expected_record = interrupted_job.run().record
    assert (pipeline.model.version, pipeline.model.arrays) == (
        expected_record.version,
        expected_record.arrays,
    )


def test_restart_does_not_change_the_format_of_an_updated_case():
    formats = []
    for restarts in (False, True):
        pipeline = PipelineHarness()
        label = {"id": "a", "label": True, "event": {"a": 1}}
        pipeline.step_trainer([label | {"note": "requires format 2"}], fit=False)
        if restarts:
            pipeline.restart_trainer()
        pipeline.step_trainer([label | {"label": False}], fit=False)
        formats.append(Case.decode(pipeline.read_compacted("state")[b"case/a"]).format)
    assert formats == [2, 2]
