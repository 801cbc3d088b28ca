import numpy as np

from skewline.learn.conjunctions import ConjunctionSearch


def test_two_close_values_make_no_indicator_with_a_huge_weight():
    indicators = np.random.default_rng(0).integers(2, size=(400, 3))
    y = indicators.all(axis=1).astype(int)
    search = ConjunctionSearch(indicators * [1, 1, 0.001], y)
    layer = search.find_units(y.astype(float), 0.05 * (1 - y), 5)
    assert np.abs(layer[:-1]).max() == 1
