"""The models can be newer than the state, after it is rebuilt or restored from a backup."""

from tests.support.pipeline import PipelineHarness
from tests.support.recreation import recreate_topic


def test_layout_is_replaced_after_the_state_of_an_unlabelled_model_is_lost():
    pipeline = PipelineHarness(budget="10%").run_windows(6, answer=False)
    recreate_topic(pipeline.bus, None, pipeline.topics.state)
    pipeline.bus.delete_records(pipeline.topics.candidates)
    pipeline.restart(budget="200/h")
    for _ in range(4):
        events = pipeline.generate_payments(1000)
        pipeline.score_events([{"id": event["id"], "v2": event} for event in events])
        pipeline.step_trainer()
    assert ("v2", "a") in [field.path for field in pipeline.model.layout.features]


def test_erasure_deletes_a_model_whose_label_sequence_exceeds_that_of_the_state():
    pipeline = PipelineHarness().run_windows(2, answer=False)
    record = pipeline.model.model_copy(update={"version": 50, "label_sequence": 1000})
    pipeline.write_record("models", b"50", record.encode())
    pipeline.restart_trainer()
    pipeline.step_trainer([{"id": "e0", "forget": True}])
    assert b"50" not in pipeline.read_compacted("models")
