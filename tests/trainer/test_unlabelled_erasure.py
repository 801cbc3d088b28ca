"""A model can hold the values of an event that has since left the uniform sample."""

from tests.support.pipeline import PipelineHarness


def test_erasure_deletes_the_models_that_once_sampled_the_event():
    pipeline = PipelineHarness().run_windows(3, answer=False, user="secret")
    pipeline.write_record("models", b"pin", pipeline.model.encode())
    event_id = pipeline.trainer.state.uniform_sample.list_events()[0].id
    pipeline.trainer.state.uniform_sample.clear()
    pipeline.run_windows(1, answer=False, user="other")
    pipeline.step_trainer([{"id": event_id, "forget": True}])
    models = pipeline.read_compacted("models")
    assert b"pin" not in models
    assert not any(b"secret" in value for value in models.values())
