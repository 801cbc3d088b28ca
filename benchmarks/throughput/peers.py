"""Exactly-once loops that only score, each tuned for its library.

python -m benchmarks.throughput.peers PEER BROKER_ADDRESS TOPIC NAME

The `quix` peer runs without skewline installed, so module-level imports must be in the dependency
group `quix`.
"""

import gc
import sys
import tempfile
import time
import warnings
from functools import cache
from operator import itemgetter

import numpy as np
import orjson

COMMIT_INTERVAL_SECONDS, BATCH_SIZE = 0.25, 4000
ULB_FIELDS = [*(f"V{index}" for index in range(1, 29)), "Amount"]
get_ulb_fields = itemgetter(*ULB_FIELDS)
_CATEGORICAL_VALUES = [
    ["in_person", "online"],
    ["debit", "credit"],
    ["grocery", "restaurant", "transport", "digital", "fashion", "electronics", "travel"],
    [None, "android", "ios", "desktop"],
]
_CHANNEL_CODES, _CARD_TYPE_CODES, _CATEGORY_CODES, _PLATFORM_CODES = (
    {value: index for index, value in enumerate(values)} for values in _CATEGORICAL_VALUES
)
_ONE_HOT_OFFSETS = 1 + np.cumsum([0, *map(len, _CATEGORICAL_VALUES)])


def decode_ulb_events(values):
    return np.array([get_ulb_fields(orjson.loads(value)) for value in values], np.float32)


def _decode_card_event(value):
    event = orjson.loads(value)
    device = event["device"]
    return (
        event["amount"]["minor_units"],
        _CHANNEL_CODES[event["channel"]],
        _CARD_TYPE_CODES[event["card"]["type"]],
        _CATEGORY_CODES[event["merchant"]["category"]],
        _PLATFORM_CODES[device and device["platform"]],
    )


def decode_card_events(values):
    rows = np.array(list(map(_decode_card_event, values)), np.float32)
    X = np.zeros((len(rows), _ONE_HOT_OFFSETS[-1]), np.float32)
    X[:, 0] = rows[:, 0]
    np.put_along_axis(X, rows[:, 1:].astype(int) + _ONE_HOT_OFFSETS[:-1], 1, axis=1)
    return X


def _fit_network(feature_count):
    from sklearn import set_config
    from sklearn.neural_network import MLPClassifier

    set_config(assume_finite=True)
    X = np.random.default_rng(0).normal(size=(500, feature_count)).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):
        return MLPClassifier((300,), max_iter=5, random_state=0).fit(X, X[:, 0] > 1)


def create_mlp_scorer(decode_events, feature_count):
    network = _fit_network(feature_count)

    def score_messages(messages):
        X = decode_events([message.value() for message in messages])
        scores = network.predict_proba(np.arcsinh(X))[:, 1].tolist()
        return [
            orjson.dumps(
                {
                    "id": f"{message.partition()}:{message.offset()}",
                    "score": score,
                    "flagged": score > 0.5,
                }
            )
            for message, score in zip(messages, scores, strict=True)
        ]

    return score_messages


def _create_minimal_scorer():
    from benchmarks.throughput.minimal_scorer import MinimalScorer

    return MinimalScorer(_get_fixed_score())


def run_confluent_loop(broker_address, topic, name, process_messages):
    from confluent_kafka import Consumer, Producer

    config = {"bootstrap.servers": broker_address, "log_level": 0}
    consumer_config = {
        "group.id": f"{name}.scorer",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
    }
    consumer = Consumer(config | consumer_config | {"fetch.queue.backoff.ms": 5})
    producer_config = {
        "transactional.id": name,
        "delivery.report.only.error": True,
        "queue.buffering.max.messages": 10**6,
    }
    producer = Producer(config | producer_config)
    producer.init_transactions()
    consumer.subscribe([topic])
    produce, scores_topic = producer.produce, f"{name}.scores"
    gc.freeze()
    gc.set_threshold(100_000)
    while True:
        producer.begin_transaction()
        start_time = time.monotonic()
        while time.monotonic() - start_time < COMMIT_INTERVAL_SECONDS:
            if messages := consumer.consume(BATCH_SIZE, 0.05):
                for message, value in zip(messages, process_messages(messages), strict=True):
                    produce(scores_topic, value, message.key())
        positions = [
            position
            for position in consumer.position(consumer.assignment())
            if position.offset >= 0
        ]
        if positions:
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


def run_kafka_python_baseline(broker_address, topic, name):
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    config = {"bootstrap_servers": broker_address, "metrics_enabled": False, "retry_backoff_ms": 10}
    consumer_config = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
    }
    consumer = KafkaConsumer(
        topic, group_id=f"{name}.scorer", max_poll_records=BATCH_SIZE, **config, **consumer_config
    )
    producer = KafkaProducer(transactional_id=name, batch_size=2**18, linger_ms=200, **config)
    producer.init_transactions()
    gc.freeze()
    gc.set_threshold(100_000)
    while True:
        producer.begin_transaction()
        start_time, offsets = time.monotonic(), {}
        while time.monotonic() - start_time < COMMIT_INTERVAL_SECONDS:
            for topic_partition, records in consumer.poll(timeout_ms=1000).items():
                for record in records:
                    producer.send(
                        f"{name}.scores",
                        _get_fixed_score(),
                        record.key,
                        partition=topic_partition.partition,
                    )
                offsets[topic_partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
        if offsets:
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.flush()
        producer.commit_transaction()


def create_quix_application(broker_address, name, state_directory):
    from quixstreams import Application

    return Application(
        broker_address,
        consumer_group=f"{name}.scorer",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
        loglevel="ERROR",
        state_dir=state_directory,
    )


def run_quix_with_river(broker_address, topic, name):
    from river import linear_model, preprocessing

    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    for row in np.random.default_rng(0).normal(size=(200, len(ULB_FIELDS))).tolist():
        model.learn_one(dict(zip(ULB_FIELDS, row, strict=True)), row[0] > 1)
    scale_features, predict_probabilities = model[0].transform_one, model[1].predict_proba_one

    def score_event(event):
        del event["Time"]
        probability = predict_probabilities(scale_features(event))[True]
        return {"score": probability, "flagged": probability > 0.5}

    app = create_quix_application(
        broker_address, name, f"{tempfile.gettempdir()}/skewline-bench-quix"
    )
    app.dataframe(app.topic(topic)).apply(score_event).to_topic(app.topic(f"{name}.scores"))
    gc.freeze()
    gc.set_threshold(100_000)
    app.run()


@cache
def _get_fixed_score() -> bytes:
    # Imported here, because the Quix Streams environment does not have skewline.
    from skewline.messages.public import Score

    return Score(
        id="events:0:1234567", score=0.001234567, flagged=False, stage="trained", model=1
    ).encode()


PEERS = {
    "hand-tuned": lambda *arguments: run_confluent_loop(
        *arguments, create_mlp_scorer(decode_ulb_events, len(ULB_FIELDS))
    ),
    "hand-tuned-nested": lambda *arguments: run_confluent_loop(
        *arguments, create_mlp_scorer(decode_card_events, _ONE_HOT_OFFSETS[-1])
    ),
    "confluent-baseline": lambda *arguments: run_confluent_loop(
        *arguments, lambda messages: [_get_fixed_score()] * len(messages)
    ),
    "decode-only": lambda *arguments: run_confluent_loop(
        *arguments, _create_minimal_scorer().decode_messages
    ),
    "score-only": lambda *arguments: run_confluent_loop(
        *arguments, _create_minimal_scorer().score_messages
    ),
    "kafka-python-baseline": run_kafka_python_baseline,
    "quix": run_quix_with_river,
}

if __name__ == "__main__":
    PEERS[sys.argv[1]](*sys.argv[2:])
