"""skewline's per-event steps without the service: an upper bound on its throughput."""

import numpy as np
from confluent_kafka import Message

from skewline.bus.confluent.consumer import build_consumer_batch
from skewline.features.decoder import Decoder
from skewline.features.layout_inference import infer_layout
from skewline.learn.elm import ELMClassifier
from skewline.learn.predictors import Network
from skewline.messages.layout import Layout
from skewline.model.prediction import convert_margins_to_scores
from skewline.scorer.score_encoding import encode_scores
from skewline.settings.learning import LearningSettings


class MinimalScorer:
    def __init__(self, fixed_score: bytes) -> None:
        self._fixed_score, self._decoder = fixed_score, None

    def decode_messages(self, messages):
        """Decode `messages` and return the fixed score for each."""
        return [self._fixed_score] * len(self._decode_features(list(map(Message.value, messages))))

    def score_messages(self, messages):
        batch = build_consumer_batch("events", messages)
        features = self._decode_features(batch.values)
        margins = self._network.margin(features)
        return encode_scores(batch, None, convert_margins_to_scores(margins), margins > 50, None)

    def _decode_features(self, events):
        if self._decoder is None:
            layout = Layout(fields=infer_layout(events, LearningSettings(ignore=["Time"])))
            self._decoder = Decoder(layout)
            rng, unit_count = np.random.default_rng(0), ELMClassifier().n_hidden
            hidden_weights = rng.normal(size=(layout.width + 1, unit_count)).astype(np.float32)
            output_weights = rng.normal(size=unit_count + 1) / unit_count
            self._network = Network("relu", hidden_weights, np.zeros(layout.width), output_weights)
        return self._decoder.decode(events).features
