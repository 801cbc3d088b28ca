"""An exactly-once loop that keeps the aggregates in dicts, and only scores.

Only the state updates run per event. Decoding, derived statistics and scoring run per batch. The
dicts are neither persisted nor shared, so a restart loses them.
"""

import sys
from datetime import datetime
from math import nan

import msgspec
import numpy as np

from benchmarks.aggregates.peer_features import (
    AGGREGATE_PATHS,
    CATEGORY_COLUMNS,
    FEATURE_COUNT,
    MISSING_ENTITY_PRIOR,
    derive_aggregates,
    update_entity,
    update_pair,
)
from benchmarks.throughput.peers import create_mlp_scorer, run_confluent_loop


class Payment(msgspec.Struct, gc=False):
    created: datetime
    amount: float
    card: str
    device: str | None
    merchant: str
    channel: str
    category: str
    country: str


_decode_payments = msgspec.json.Decoder(Payment).decode_lines


class DictAggregator:
    def __init__(self) -> None:
        self._entity_states, self._pair_states = ({}, {}, {}), ({}, {})

    def compute_features(self, values: list[bytes]) -> np.ndarray:
        """Return a row for each event, which starts with AGGREGATE_PATHS. Missing is NaN."""
        rows = map(msgspec.structs.astuple, _decode_payments(b"\n".join(values)))
        created, amounts, cards, devices, merchants, *categories = zip(*rows, strict=True)
        times, amount_array = list(map(datetime.timestamp, created)), np.array(amounts)
        columns = times, amounts, np.log1p(amount_array).tolist()
        device_counts, device_weights = _update_pairs(self._pair_states[0], cards, devices, times)
        merchant_counts, merchant_weights = _update_pairs(
            self._pair_states[1], cards, merchants, times
        )
        card_states, device_states, merchant_states = self._entity_states
        zeros = [0.0] * len(values)
        priors = (
            _update_entities(card_states, cards, *columns, device_weights, merchant_weights),
            _update_entities(device_states, devices, *columns, device_weights, zeros),
            _update_entities(merchant_states, merchants, *columns, merchant_weights, zeros),
        )
        aggregates = derive_aggregates(
            np.array(times), amount_array, (device_counts, merchant_counts), priors, np.exp
        )
        features = np.zeros((FEATURE_COUNT, len(values)), np.float32)
        for index, feature in enumerate([*aggregates, amount_array]):
            features[index] = feature
        one_hot_rows, indices = features[len(AGGREGATE_PATHS) + 1 :], np.arange(len(values))
        for texts in categories:
            one_hot_rows[np.fromiter(map(CATEGORY_COLUMNS.get, texts), int), indices] = 1
        return features.T

    def compute_model_inputs(self, values: list[bytes]) -> np.ndarray:
        # `fmax` replaces NaN with -1 in one pass, since no feature is below -1.
        return np.fmax(self.compute_features(values), -1)


def _update_pairs(states, cards, others, times):
    counts, weights, get_state = [], [], states.get
    for key, time in zip(zip(cards, others, strict=True), times, strict=True):
        if key[1] is None:
            count, weight = nan, 0.0
        else:
            count, weight, states[key] = update_pair(get_state(key), time)
        counts.append(count)
        weights.append(weight)
    return counts, weights


def _update_entities(states, keys, *columns) -> np.ndarray:
    """Return a row for each prior value, and a column for each event."""
    priors, get_state = [], states.get
    for key, time, amount, log_amount, first, second in zip(keys, *columns, strict=True):
        if key is None:
            prior = MISSING_ENTITY_PRIOR
        else:
            prior, states[key] = update_entity(
                get_state(key), time, amount, log_amount, first, second
            )
        priors += prior
    return np.fromiter(priors, float, len(priors)).reshape(len(keys), -1).T


if __name__ == "__main__":
    score_messages = create_mlp_scorer(DictAggregator().compute_model_inputs, FEATURE_COUNT)
    run_confluent_loop(*sys.argv[1:], score_messages)
