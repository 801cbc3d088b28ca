"""The share of high margins, which the trainer monitors for drift.

Aggregates are held at their typical values. They rise while the tables fill, and follow the hour
and the labels, and none of that is a change in the events.
"""

import numpy as np

from skewline.features.decoder import Matrix
from skewline.learn.oblivious_trees import ServingPredictor
from skewline.learn.predictors import FloatArray
from skewline.messages.layout import Layout
from skewline.model.serving_model import Model

_HIGH_MARGIN_QUANTILE = 0.9
_MIN_SAMPLE_ROW_COUNT = 400


def compute_high_margin_cutoff(
    predictor: ServingPredictor, layout: Layout, features: Matrix, margins: FloatArray
) -> float:
    if layout.aggregates:
        margins = predictor.margin(_clear_aggregates(features, layout))
    return float(np.nan_to_num(np.quantile(margins, _HIGH_MARGIN_QUANTILE)))


def count_high_margins(model: Model, features: Matrix, margins: FloatArray) -> int:
    """With aggregates it is an estimate, because it takes a second prediction."""
    layout, row_count = model.record.layout, len(margins)
    if layout.aggregates:
        if not layout.features:
            return 0
        sampled_rows = features[:: max(1, row_count // _MIN_SAMPLE_ROW_COUNT)]
        margins = model.predict_margins(_clear_aggregates(sampled_rows, layout))
    return round(row_count * float(np.mean(margins > model.record.high_margin_cutoff)))


def _clear_aggregates(features: Matrix, layout: Layout) -> Matrix:
    features = features.copy()
    features[:, layout.aggregate_columns] = 0
    return features
