import json
import pickle
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skewline import SMOTE, ActiveLearner, ELMClassifier, EventEncoder
from skewline.aggregates.store import AggregateStore
from skewline.encoder.serialization import serialize_records, serialize_table
from skewline.features.decoder import Decoder
from skewline.scorer.aggregator import Aggregator
from skewline.settings.commands import ReplaySettings
from skewline.step_output import StepOutput
from tests.support.pipeline import PipelineHarness, build_batch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
START_TIME = datetime(2026, 1, 5, tzinfo=UTC)
Y = np.arange(200) % 10 == 9
EVENTS = [
    {
        "id": f"e{index}",
        "created": (START_TIME + timedelta(minutes=index // 2 * 50)).isoformat(),
        "card": f"c{RNG.integers(8)}",
        "shop": f"s{RNG.integers(5)}",
        "amount": round(float(RNG.lognormal(3 + 3 * is_fraud, 0.5)), 2),
        "mcc": None if index % 7 == 0 else [5411, 5812][index % 2],
        "device": {"os": ["ios", "android"][int(RNG.integers(2))]},
        "cvv": str(RNG.integers(100, 103)),
    }
    for index, is_fraud in enumerate(Y)
]
ENTITY_OPTIONS = {"id": "id", "time": "created", "amount": "amount", "entity": ["card", "shop"]}


def test_layout_and_matrix_equal_those_of_the_service():
    harness = PipelineHarness()
    events = harness.generate_payments(1000)
    harness.score_events(events)
    harness.step_trainer()
    harness.score_events([])
    model = harness.scorer.model_registry.serving_model
    encoder = EventEncoder(id="id").fit(events)
    assert encoder.layout_.fields == model.record.layout.fields
    expected_features = model.decoder.decode(build_batch(events).values).features
    assert np.array_equal(encoder.transform(events), expected_features)


def test_aggregates_of_later_rows_equal_those_of_a_scorer():
    encoder = EventEncoder(**ENTITY_OPTIONS).fit(EVENTS[:120])
    settings, batch = ReplaySettings(label="y", **ENTITY_OPTIONS), build_batch(EVENTS)
    aggregator = Aggregator(settings, AggregateStore(settings, "changelog"))
    aggregator.set_layout(encoder.layout_)
    decoder = Decoder(encoder.layout_)
    expected_features = decoder.decode(batch.values).features
    decoder.write_aggregates(expected_features, aggregator.add_events(batch, 0.0, StepOutput()))
    assert np.allclose(encoder.transform(EVENTS[120:]), expected_features[120:], atol=1e-5)
    names = encoder.get_feature_names_out().tolist()
    assert expected_features[:, names.index("count_1d(card)")].std() > 0.5
    assert not any("fraud" in name for name in names)


@pytest.mark.parametrize("options", [{}, {"time": "created"}, ENTITY_OPTIONS])
def test_fit_transform_equals_fit_and_then_transform(options):
    events = [EVENTS[index] for index in np.random.default_rng(0).permutation(len(EVENTS))]
    expected_matrix = EventEncoder(**options).fit(events, Y).transform(events)
    assert np.array_equal(EventEncoder(**options).fit_transform(events, Y), expected_matrix)


def test_polars_frame_is_serialized_as_its_dicts_are():
    rows = [
        {"text": 'a\n"\u2028\x00é', "float": 1e-7, "object": {"list": [2**63 - 1, None]}},
        {"text": None, "float": float("nan"), "object": None},
        {"text": "", "float": -float("inf"), "object": {"list": []}},
    ]
    frame = pl.DataFrame(rows)
    events = serialize_table(frame, frame.columns)
    assert list(map(json.loads, events)) == list(map(json.loads, serialize_records(rows)))


def test_fitted_rows_are_counted_once_in_any_order():
    events = [*EVENTS, EVENTS[-1]]
    encoder = EventEncoder(**ENTITY_OPTIONS)
    features = encoder.fit_transform(events)
    assert not np.array_equal(features[-1], features[-2])
    rows = np.random.default_rng(0).permutation(200)[:50]
    assert np.array_equal(encoder.transform([events[row] for row in rows]), features[rows])


def test_unsorted_rows_are_aggregated_in_time_order():
    encoder = EventEncoder(**ENTITY_OPTIONS).fit(EVENTS[:100])
    events = EVENTS[100::2]
    assert np.array_equal(encoder.transform(events[::-1])[::-1], encoder.transform(events))


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame(EVENTS),
        pd.json_normalize(EVENTS),
        pl.DataFrame(EVENTS),
        pd.DataFrame(EVENTS).astype({"created": "datetime64[ns, UTC]", "mcc": "Int32"}),
        pl.DataFrame(EVENTS).with_columns(
            pl.col("created").str.to_datetime(time_zone="UTC"), pl.col("shop").cast(pl.Categorical)
        ),
        [json.dumps(event) for event in EVENTS],
        [{"schema": {"type": "struct", "fields": []}, "payload": event} for event in EVENTS],
    ],
    ids=["pandas", "flattened", "polars", "pandas_typed", "polars_typed", "json", "envelope"],
)
def test_containers_produce_equal_matrices(rows):
    expected_encoder = EventEncoder(**ENTITY_OPTIONS).fit(EVENTS)
    expected_features = expected_encoder.transform(EVENTS)
    assert np.array_equal(EventEncoder(**ENTITY_OPTIONS).fit_transform(rows), expected_features)
    assert np.array_equal(expected_encoder.transform(rows), expected_features)


def test_numpy_pandas_and_decimal_values_are_encoded_as_numbers():
    numbers = RNG.normal(size=50).round(3)
    frame = pd.DataFrame(
        {
            "plain": numbers,
            "duration": pd.to_timedelta(numbers, unit="s"),
            "decimal": [Decimal(str(number)) for number in numbers],
            "nested": [{"value": number, "unknown": pd.NA} for number in numbers],
        }
    )
    features = EventEncoder().fit_transform(frame)
    assert features.shape == (50, 4)
    assert np.allclose(features, EventEncoder().fit_transform(numbers[:, None]), atol=1e-5)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_output_columns_are_named_after_their_values(library):
    encoder = EventEncoder(id="id", time="created").set_output(transform=library).fit(EVENTS)
    output = encoder.transform([EVENTS[0], EVENTS[1], EVENTS[2] | {"mcc": 1}])
    assert output["mcc=(missing)"].to_list() == [1, 0, 0]
    assert output["mcc=5812"].to_list() == [0, 1, 0]
    assert output["mcc=(other)"].to_list() == [0, 0, 1]
    assert (output["cos(hour(time))"][0], output["sin(hour(time))"][0]) == (1, 0)


def test_options_override_inference_and_secrets_are_excluded():
    encoder = EventEncoder(id="id", ignore=["device.*", "card"], number="mcc").fit(EVENTS)
    kinds = {field.name: field.kind for field in encoder.layout_.features}
    assert kinds == {"shop": "category", "amount": "number", "mcc": "number"}
    events = [{"size": int(size)} for size in RNG.integers(5, size=100)]
    assert "size=3" in EventEncoder(category="size").fit(events).get_feature_names_out()


@pytest.mark.parametrize("classes", [(0, 1), ("genuine", "fraud")], ids=str)
def test_labels_retain_category_that_recurs_in_frauds(classes):
    is_fraud = np.arange(600) % 200 == 0
    events = [{"shop": "rare" if flag else f"s{i % 120}"} for i, flag in enumerate(is_fraud)]
    labels = np.array(classes)[is_fraud.astype(int)]
    assert "shop=rare" not in EventEncoder().fit(events).get_feature_names_out()
    assert "shop=rare" in EventEncoder().fit(events, labels).get_feature_names_out()


def test_clone_and_pickle_preserve_behaviour():
    encoder = EventEncoder(**ENTITY_OPTIONS).fit(EVENTS[:100])
    expected_features = encoder.transform(EVENTS)
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).transform(EVENTS), expected_features)
    assert np.array_equal(clone(encoder).fit(EVENTS[:100]).transform(EVENTS), expected_features)
    with pytest.raises(NotFittedError):
        clone(encoder).transform(EVENTS)


def test_active_learner_runs_encoder_pipeline_on_raw_frame():
    frame, elm = pd.DataFrame(EVENTS), ELMClassifier.paper(C=1, random_state=0)
    learner = ActiveLearner(make_pipeline(EventEncoder(id="id"), elm), SMOTE(random_state=0))
    learner.teach(frame[:5], Y[:5]).teach(frame[5:100], Y[5:100])
    assert (learner.predict(frame[100:]) == Y[100:]).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "rows", "expected_message"),
    [
        ({"ignore": "shopp"}, EVENTS, "ignore names 'shopp'.*shop"),
        ({"entity": "card"}, EVENTS, "requires time"),
        ({"time": "created"}, [*EVENTS[:3], {"created": "01/02/2026"}], "row 3.*%d/%m/%Y"),
        ({"time": "step"}, [{"step": step} for step in range(700)], "time_format='hours'"),
        ({"ignore": "*"}, EVENTS, "no field of X is a feature"),
        ({}, ['{"a": 1}', "{"], "row 1 of X is invalid"),
        ({}, [{"a": 1}, None], "row 1 of X has type NoneType"),
        ({}, [{"a": object()}], "no JSON equivalent"),
        ({}, EVENTS[0], "single event"),
        ({}, [], "at least one event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_raises_and_leaves_encoder_unfitted(options, rows, expected_message):
    encoder = EventEncoder(**options)
    with pytest.raises((ValueError, TypeError), match=expected_message):
        encoder.fit(rows)
    assert vars(encoder) == encoder.get_params()


def test_transform_rejects_frame_with_missing_column():
    frame = pd.DataFrame(EVENTS)
    with pytest.raises(ValueError, match="now missing:\n- amount"):
        EventEncoder().fit(frame).transform(frame.drop(columns="amount"))


def test_unnamed_columns_are_refused_after_a_fit_on_events():
    encoder = EventEncoder().fit([{"price": index * 7 % 11 + 0.5} for index in range(50)])
    with pytest.raises(ValueError, match="no column names"):
        encoder.transform(np.ones((3, 1)))
