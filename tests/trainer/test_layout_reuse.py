"""New frauds make a layout stale, and a wide one is expensive to infer again."""

import json

import numpy as np
import pytest

from skewline.messages.state import Case, SampledEvent
from skewline.messages.stored_event import StoredEvent
from skewline.model.sampled_ids import hash_id, unpack_id_hashes
from skewline.model.serving_model import Model
from skewline.settings.learning import LearningSettings
from skewline.trainer.training.fit_job import FitJob


def generate_events(count, seed, **fields):
    rng = np.random.default_rng(seed)
    rows = ({"ratio": rng.normal(), "shop": f"s{rng.integers(3)}"} | fields for _ in range(count))
    return [StoredEvent(json.dumps(row).encode()) for row in rows]


def run_fit(events, frauds, sampled_count, **options):
    sample = [
        SampledEvent(sequence_number=index, id=f"{sampled_count}-{index}", event=event)
        for index, event in enumerate(events)
    ]
    cases = [
        Case(id=str(index), updated_at=0, event=event, label=True, origin="query")
        for index, event in enumerate(frauds)
    ]
    job = FitJob(LearningSettings(), 0, 0.0, sample, sampled_count, cases, len(cases), **options)
    return job.run().record


@pytest.fixture(scope="module")
def first_model():
    return Model.load(run_fit(generate_events(1000, 0), [], 1000), None, None)


def test_new_frauds_update_categories_and_keep_measurements(first_model):
    frauds = generate_events(6, 2, shop="new")
    record = run_fit(generate_events(1000, 1), frauds, 1100, current_model=first_model)
    ratio, shop = record.layout.features
    assert ratio == first_model.record.layout.features[0]
    assert "new" in shop.category_frequencies
    assert (record.layout.fraud_count, record.layout.sampled_count) == (6, 1000)
    # An erasure must still find the events from which the scaling was inferred.
    assert {hash_id("1000-0"), hash_id("1100-0")} <= set(unpack_id_hashes(record))


@pytest.mark.parametrize(("sampled_count", "must_replace"), [(1500, False), (1100, True)])
def test_new_sample_or_erasure_replaces_measurements(first_model, sampled_count, must_replace):
    options = {"current_model": first_model, "must_replace": must_replace}
    record = run_fit(generate_events(1000, 1), generate_events(6, 2), sampled_count, **options)
    assert record.layout.features[0] != first_model.record.layout.features[0]
    assert record.layout.sampled_count == sampled_count
    assert hash_id("1000-0") not in unpack_id_hashes(record)
