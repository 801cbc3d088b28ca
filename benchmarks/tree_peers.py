"""Tree ensembles that query outliers until they have both classes, then scores near 0.5."""

import numpy as np

from benchmarks.learning_peers import OutlierColdStartPeer

_REFIT_GROWTH_FACTOR = 1.05
_PSEUDO_NEGATIVE_COUNT, _PSEUDO_NEGATIVE_WEIGHT = 1500, 0.08


class ForestPeer(OutlierColdStartPeer):
    """It refits once it has 5% more labels."""

    _fitted_label_count = 0

    def fit_model(self, X, y):
        if len(y) < _REFIT_GROWTH_FACTOR * self._fitted_label_count:
            return self.model
        self._fitted_label_count = len(y)
        return self.fit_ensemble(X, y)

    def fit_ensemble(self, X, y):
        return super().fit_model(X, y)


class BoostedTreesPeer(ForestPeer):
    """LightGBM, with a random sample of the earlier events as low-weight negatives."""

    def __init__(self, seed: int, budget_fraction: float) -> None:
        super().__init__(seed, budget_fraction)
        self._windows = []

    def predict_scores(self, X):
        self._windows.append(X)
        return self.model.predict(X, num_threads=1) if self.model else np.zeros(len(X))

    def fit_ensemble(self, X, y):
        from lightgbm import LGBMClassifier

        rows = np.concatenate(self._windows)
        sample = self.rng.choice(rows, min(len(rows), _PSEUDO_NEGATIVE_COUNT), replace=False)
        model = LGBMClassifier(
            n_estimators=150, num_leaves=15, learning_rate=0.07, colsample_bytree=0.5,
            min_child_samples=3, random_state=self.seed, n_jobs=1, verbose=-1,
        )  # fmt: skip
        weights = np.repeat([1, _PSEUDO_NEGATIVE_WEIGHT], [len(y), len(sample)])
        labels = np.append(y, np.zeros(len(sample), int))
        return model.fit(np.vstack([X, sample]), labels, sample_weight=weights).booster_


PEERS = {"forest": ForestPeer, "boosted trees": BoostedTreesPeer}
