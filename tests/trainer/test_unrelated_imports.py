from tests.support.pipeline import PipelineHarness


def test_imported_notes_are_not_trained_on():
    harness = PipelineHarness()
    harness.step_trainer(
        [{"id": n, "label": n % 2, "event": {"id": n, "Grund": "gestohlen"}} for n in range(60)]
    )
    model = harness.run_windows(1, answer=False).model
    assert [field.name for field in model.layout.features] == ["a", "b", "amount"]
    assert model.fraud_count == 0
