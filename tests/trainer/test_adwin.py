import numpy as np
import pytest
from river.drift import ADWIN

from skewline.messages.state import AdwinWindow
from skewline.trainer.adwin import update_window


@pytest.mark.parametrize("seed", range(6))
def test_detections_equal_those_of_river_through_json_round_trips(seed):
    rng = np.random.default_rng(seed)
    segments = [
        rng.random(500) < mean if seed % 2 else rng.normal(mean, 0.1, 500) for mean in rng.random(5)
    ]
    reference, window, detection_count = ADWIN(clock=4), AdwinWindow(), 0
    for value in np.concatenate(segments).astype(float).tolist():
        previous_mean = reference.estimation
        reference.update(value)
        window, mean_shift = update_window(AdwinWindow.model_validate_json(window.encode()), value)
        assert (mean_shift is not None) == reference.drift_detected
        if mean_shift is not None:
            assert (mean_shift > 0) == (reference.estimation > previous_mean)
            detection_count += 1
    assert detection_count >= 2


def test_window_size_grows_logarithmically():
    window = AdwinWindow()
    for _ in range(20_000):
        window, _ = update_window(window, 0.5)
    assert sum(count for count, _ in window.buckets) == 20_000
    assert len(window.buckets) <= 5 * 13
