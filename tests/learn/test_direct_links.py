import numpy as np

from skewline.learn.elm import ELMClassifier


def test_two_positives_among_many_columns_link_the_columns_that_set_them_apart():
    x, y = np.random.default_rng(0).normal(size=(300, 600)), np.arange(300) < 2
    x[y, 300:305] += 6
    gain = ELMClassifier(n_hidden=30, random_state=0).fit(x, y).predictor_.gain
    assert np.count_nonzero(gain) < 150
    assert gain[300:305].all()
