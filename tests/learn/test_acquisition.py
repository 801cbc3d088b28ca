import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skewline.learn.acquisition import NearestPointDistances


@pytest.mark.parametrize("reference_count", [0, 1, 150])
def test_squared_distances_match_nearest_initial_or_added_reference_row(reference_count):
    rows = np.random.default_rng(0).normal(size=(41 + reference_count, 5))
    x, points = rows[:40], list(rows[40:])
    distances = NearestPointDistances(x, rows[40], rows[41:])
    for added_indices in ([], [3], [], [7, 11]):
        for row_index in added_indices:
            distances.add_reference_row(row_index)
            points.append(x[row_index])
        assert distances.squared_distances == pytest.approx(
            cdist(x, points, "sqeuclidean").min(axis=1), abs=1e-9
        )
