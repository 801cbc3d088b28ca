from tests.support.pipeline import PipelineHarness


def test_small_import_does_not_train_on_leaking_field():
    harness = PipelineHarness()
    harness.score_events(harness.generate_payments(1000, disputed=False))
    harness.step_trainer()
    for event_count, is_leaking in ((3000, False), (800, True)):
        labels = []
        for event in harness.generate_payments(event_count):
            is_fraud = harness.labels_by_id[event["id"]]
            event["disputed"] = is_fraud and is_leaking
            labels.append({"id": event["id"], "label": is_fraud, "event": event})
        harness.now += 100
        harness.step_trainer(labels)
        assert (("disputed",) in {f.path for f in harness.model.layout.features}) != is_leaking
