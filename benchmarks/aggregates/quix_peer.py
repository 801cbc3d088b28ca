"""An exactly-once Quix Streams application that keeps the aggregates in its state store.

State belongs to the record key, so each entity field is a stage with its own topic. `group_by`
cannot be nested, so the stages use `to_topic`. The events are already keyed by card, which saves
one repartitioning. This module runs without skewline installed.
"""

import gc
import sys
from datetime import datetime
from math import exp, log1p, nan
from struct import Struct

import numpy as np

from benchmarks.aggregates.peer_features import (
    CATEGORY_COLUMNS,
    CATEGORY_VALUES,
    FEATURE_COUNT,
    MISSING_ENTITY_PRIOR,
    derive_aggregates,
    update_entity,
    update_pair,
)
from benchmarks.throughput.peers import create_quix_application

_HIDDEN_UNIT_COUNT = 300
_ENTITY_STRUCT, _PAIR_STRUCT = (
    Struct(f"{len(state)}d")
    for state in (update_entity(None, 0, 0, 0, 0, 0)[-1], update_pair(None, 0)[-1])
)


def _update_stored_pair(state, other: str | None, time: float):
    if other is None:
        return nan, 0.0
    stored = state.get_bytes(other)
    count, weight, values = update_pair(stored and _PAIR_STRUCT.unpack(stored), time)
    state.set_bytes(other, _PAIR_STRUCT.pack(*values))
    return count, weight


def _update_stored_entity(state, event: dict, first_weight: float, second_weight: float = 0.0):
    stored, amount = state.get_bytes("sums"), event["amount"]
    prior, values = update_entity(
        stored and _ENTITY_STRUCT.unpack(stored),
        event["created"],
        amount,
        log1p(amount),
        first_weight,
        second_weight,
    )
    state.set_bytes("sums", _ENTITY_STRUCT.pack(*values))
    return prior


def add_card_aggregates(event: dict, state) -> dict:
    time = event["created"] = datetime.fromisoformat(event["created"]).timestamp()
    device_count, device_weight = _update_stored_pair(state, event["device"], time)
    merchant_count, merchant_weight = _update_stored_pair(state, event["merchant"], time)
    event["pair_counts"] = device_count, merchant_count
    event["weights"] = weights = device_weight, merchant_weight
    event["card_prior"] = _update_stored_entity(state, event, *weights)
    return event


def add_device_aggregates(event: dict, state) -> dict:
    event["device_prior"] = _update_stored_entity(state, event, event["weights"][0])
    return event


def compute_features(event: dict, merchant_state) -> list[float]:
    """Return the event's features, which start with AGGREGATE_PATHS. Missing is NaN."""
    # JSON has turned NaN into null.
    pair_counts, card_prior, device_prior = (
        [nan if value is None else value for value in event.get(name, MISSING_ENTITY_PRIOR)]
        for name in ("pair_counts", "card_prior", "device_prior")
    )
    merchant_prior = _update_stored_entity(merchant_state, event, event["weights"][1])
    one_hot_values, amount = [0.0] * len(CATEGORY_COLUMNS), event["amount"]
    for name in CATEGORY_VALUES:
        one_hot_values[CATEGORY_COLUMNS[event[name]]] = 1.0
    priors = card_prior, device_prior, merchant_prior
    aggregates = derive_aggregates(event["created"], amount, pair_counts, priors, exp)
    return [*aggregates, amount, *one_hot_values]


def run_application(state_directory: str, broker_address: str, topic: str, name: str) -> None:
    from quixstreams.models import TopicConfig

    # On a single row, bare numpy is faster than scikit-learn's network or river's linear model.
    rng = np.random.default_rng(0)
    hidden_weights = rng.normal(0, 0.1, (FEATURE_COUNT, _HIDDEN_UNIT_COUNT)).astype(np.float32)
    output_weights = rng.normal(0, 0.01, _HIDDEN_UNIT_COUNT).astype(np.float32)

    def score_event(event: dict, state) -> dict:
        inputs = np.arcsinh(np.fmax(np.array(compute_features(event, state), np.float32), -1))
        score = 1 / (1 + exp(-np.maximum(inputs @ hidden_weights, 0) @ output_weights))
        return {"score": score, "flagged": score > 0.5}

    app = create_quix_application(broker_address, name, state_directory)
    events_topic = app.topic(topic)
    config = TopicConfig(events_topic.broker_config.num_partitions, replication_factor=1)
    device_topic, merchant_topic = (
        app.topic(f"{name}.{stage}", config=config) for stage in ("by-device", "by-merchant")
    )
    by_card = app.dataframe(events_topic).apply(add_card_aggregates, stateful=True)
    by_card.to_topic(
        lambda event, *_: merchant_topic if event["device"] is None else device_topic,
        key=lambda event: event["device"] or event["merchant"],
    )
    by_device = app.dataframe(device_topic).apply(add_device_aggregates, stateful=True)
    by_device.to_topic(merchant_topic, key=lambda event: event["merchant"])
    by_merchant = app.dataframe(merchant_topic).apply(score_event, stateful=True)
    by_merchant.to_topic(app.topic(f"{name}.scores"))
    gc.freeze()
    gc.set_threshold(100_000)
    app.run()


if __name__ == "__main__":
    run_application(*sys.argv[1:])
