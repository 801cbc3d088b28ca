"""A direction in feature space along which to query for the model's false negatives.

The model favours the features that explain the labelled frauds, so it detects a new fraud pattern
slowly. The direction is a linear fit, over all features, of the rows that it predicts as genuine.
"""

import numpy as np

from skewline.learn.predictors import FloatArray, sigmoid
from skewline.learn.ridge import Ridge
from skewline.trainer.training.training_set import TrainingSet

_L2_PENALTY = 30.0
_LABEL_WEIGHT_EXPONENT = 8


def fit_false_negative_direction(
    training_set: TrainingSet, held_out_margins: FloatArray
) -> FloatArray:
    is_pseudo_negative = training_set.source_indices >= len(training_set.label_features)
    features = np.vstack([training_set.label_features, training_set.features[is_pseudo_negative]])
    y = np.append(training_set.label_classes, training_set.y[is_pseudo_negative])
    # Near 1 for a label with a held-out score near 0, and near 0 for a score of 0.5 or more.
    label_weights = sigmoid(-held_out_margins) ** _LABEL_WEIGHT_EXPONENT
    weights = np.append(label_weights, training_set.weights[is_pseudo_negative])
    design_matrix = np.column_stack([features, np.ones(len(features), features.dtype)])
    ridge = Ridge(design_matrix, y, weights, "squared", _L2_PENALTY)
    return ridge.solve(np.zeros(design_matrix.shape[1]))[:-1]
