"""Prediction as a pure function of a model and a feature matrix, for every caller that scores."""

from dataclasses import dataclass

import numpy as np

from skewline.features.decoder import Matrix
from skewline.learn.predictors import FloatArray, sigmoid
from skewline.model.serving_model import Model

SCORE_DECIMALS = 9


@dataclass(frozen=True)
class Predictions:
    margins: FloatArray
    scores: FloatArray


def predict(model: Model, features: Matrix) -> Predictions:
    margins = model.predict_margins(features)
    return Predictions(margins, convert_margins_to_scores(margins))


def convert_margins_to_scores(margins: FloatArray) -> FloatArray:
    return sigmoid(margins.astype(np.float64)).round(SCORE_DECIMALS)
