"""An event's id, features and score depend on neither its batch nor `FieldReader`'s code path.

The Hypothesis profile in conftest.py is derandomized, so every run generates the same examples.
"""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skewline import ELMClassifier
from skewline.features.decoder import Decoder
from skewline.learn.svm import fit_svm
from skewline.messages.layout import Field, Layout
from skewline.messages.public import MAX_ID_LENGTH
from skewline.model.prediction import convert_margins_to_scores

SCORE_TOLERANCE = 1e-5
"""Absolute, for scores only: ids and features must be equal.

Margins are float32 matrix products (epsilon 1.2e-7), and BLAS chooses the order of summation by
the batch size and the row index.
"""

CATEGORY_FREQUENCIES = {"x": 0.4, "true": 0.2, "7": 0.1, "1.5": 0.1}
LAYOUT = Layout(
    fields=(
        Field(name="amount", path=("amount",), kind="number", centre=1, spread=2),
        Field(name="age", path=("age",), kind="number", knee=4, missing_rate=0.2),
        # With this centre, a value above MAX_NUMBER_MAGNITUDE can be below it once centred.
        Field(name="balance", path=("balance",), kind="number", centre=5e29, spread=1e29),
        Field(
            name="channel",
            path=("channel",),
            kind="category",
            category_frequencies=CATEGORY_FREQUENCIES,
            missing_rate=0.1,
        ),
        Field(name="card.amount", path=("card", "amount"), kind="number", missing_rate=0.5),
        Field(name="payload.age", path=("payload", "age"), kind="number"),
        Field(
            name="payload.card.channel",
            path=("payload", "card", "channel"),
            kind="category",
            category_frequencies=CATEGORY_FREQUENCIES,
        ),
    )
)
SCALAR_KEYS = ["id", "card.id", "amount", "age", "balance", "channel", "unread"]
ID_FIELDS = ["id", "card.id"]

# The strategies generate JSON text, because a dict can hold neither duplicate keys nor `1e999`.
EDGE_CASE_NUMBERS = [
    *("0", "-0", "-0.0", "1", "7", "7.0", "1.5", "1E2", "1e-999", "9.9999999e29", "1e30", "1.2e30"),
    *("1e39", "1e308", "1e999", "-1e999", "NaN", "Infinity", "-Infinity"),
    *map(str, [2**53 + 1, 2**63, -(2**63) - 1, 2**64 + 1, 10**400]),
    "9" * 5000,
]
EDGE_CASE_STRINGS = ["", "x", "TRUE", "null", "nan", "inf", " 7", "007", "+7", "é", "\ud83d"]
numbers = st.sampled_from(EDGE_CASE_NUMBERS) | st.integers().map(str) | st.floats().map(json.dumps)
strings = (
    st.sampled_from([*EDGE_CASE_STRINGS, "x" * (MAX_ID_LENGTH + 1)]) | st.text(max_size=3) | numbers
).map(json.dumps)
scalars = st.one_of(st.sampled_from(["null", "true", "false"]), numbers, strings)
values = st.one_of(scalars, st.sampled_from(["[]", "[1e999]", "{}", '{"id":1}']))


def format_object(members):
    return "{" + ",".join(f'"{key}":{value}' for key, value in members) + "}"


def build_object_strategy(depth):
    members = st.tuples(st.sampled_from(SCALAR_KEYS), values)
    if depth:
        children = st.one_of(build_object_strategy(depth - 1), values.map(str))
        members |= st.tuples(st.sampled_from(["card", "payload"]), children)
    return st.lists(members, max_size=4).map(format_object)


envelopes = build_object_strategy(1).map(lambda payload: f'{{"schema":{{}},"payload":{payload}}}')
# Batches of these events take the vectorized path of `_select_first_ids`.
id_values = st.sampled_from(['"evt_1"', '"cus_9"', "7", "null"])
events_with_two_ids = st.builds(
    '{{"id":{0},"card":{{"id":{0}}},"payload":{{"id":{1},"card":{{"id":{1}}}}}}}'.format,
    id_values,
    id_values,
)
events = st.one_of(build_object_strategy(2), envelopes, events_with_two_ids).map(str.encode)
records = st.one_of(events, st.sampled_from([None, b"", b"{", b"[1]"]))


def raise_decode_error(value):
    raise ValueError("the fast path is disabled")


FAST_DECODERS = {id_field: Decoder(LAYOUT, id_field) for id_field in ID_FIELDS}
SLOW_DECODERS = {id_field: Decoder(LAYOUT, id_field) for id_field in ID_FIELDS}
for slow_decoder in SLOW_DECODERS.values():
    assert hasattr(slow_decoder._reader, "_decode_event")
    slow_decoder._reader._decode_event = raise_decode_error


@pytest.fixture(scope="module")
def predictors():
    """An ELM and an RBF SVM, fitted on decoded events."""
    rng = np.random.default_rng(0)
    training_events = [
        {"amount": 1 + 2 * amount, "age": age, "channel": "x" if channel > 0 else 7}
        for amount, age, channel in rng.normal(size=(300, 3)).tolist()
    ]
    X = Decoder(LAYOUT).decode([json.dumps(event).encode() for event in training_events]).features
    y = (X[:, 0] * X[:, 1] + rng.normal(0, 0.5, len(X)) > 0.3).astype(int)
    return [ELMClassifier(random_state=0).fit(X, y).predictor_, fit_svm(X, y, kernel="rbf")]


def score_batch(decoder, predictors, batch):
    """Return (id or rejection cause, features, scores) for each record of `batch`."""
    decoded = decoder.decode(batch)
    scores = [convert_margins_to_scores(model.margin(decoded.features)) for model in predictors]
    results = list(
        zip(decoded.ids, decoded.features.tolist(), np.transpose(scores).tolist(), strict=True)
    )
    for index, error in sorted(decoded.rejected_rows.items()):
        results.insert(index, (error.cause, [], []))
    return results


def assert_results_match(actual, expected):
    assert [result[:2] for result in actual] == [result[:2] for result in expected]
    np.testing.assert_allclose(
        [score for *_, scores in actual for score in scores],
        [score for *_, scores in expected for score in scores],
        rtol=0,
        atol=SCORE_TOLERANCE,
    )


@settings(max_examples=200)
@given(
    batch=st.lists(records, min_size=1, max_size=6),
    repeat_count=st.sampled_from([1, 3, 17]),
    id_field=st.sampled_from(ID_FIELDS),
)
@example(
    batch=[b'{"id":"evt_1","payload":{"id":"cus_9"}}', b'{"payload":{"id":"cus_8"}}'],
    repeat_count=1,
    id_field="id",
)
def test_result_is_independent_of_batch_and_index(predictors, batch, repeat_count, id_field):
    decoder = FAST_DECODERS[id_field]
    expected = [score_batch(decoder, predictors, [record])[0] for record in batch]
    for shift in range(len(batch)):
        rotated_batch = (batch[shift:] + batch[:shift]) * repeat_count
        assert_results_match(
            score_batch(decoder, predictors, rotated_batch),
            (expected[shift:] + expected[:shift]) * repeat_count,
        )


@settings(max_examples=200)
@given(batch=st.lists(records, min_size=1, max_size=6), id_field=st.sampled_from(ID_FIELDS))
@example(batch=[b'{"balance":1.2e30}'], id_field="id")
@example(batch=[b'{"unread":%s}' % (b"9" * 5000)], id_field="id")
def test_slow_path_matches_fast_path(predictors, batch, id_field):
    assert_results_match(
        score_batch(SLOW_DECODERS[id_field], predictors, batch),
        score_batch(FAST_DECODERS[id_field], predictors, batch),
    )


@pytest.mark.parametrize("key", [*SCALAR_KEYS, "card", "payload"])
def test_slow_path_matches_fast_path_for_every_edge_case_value(predictors, key):
    literals = [
        *(number.encode() for number in EDGE_CASE_NUMBERS),
        *(json.dumps(text).encode() for text in EDGE_CASE_NUMBERS + EDGE_CASE_STRINGS),
        *(b"null", b"true", b"false", b"[]", b"{}", b'"\xff"'),
    ]
    templates = [b'{"%s":%s}', b'{"card":{"%s":%s}}', b'{"payload":{"%s":%s}}']
    batch = [template % (key.encode(), literal) for template in templates for literal in literals]
    assert_results_match(
        score_batch(SLOW_DECODERS["id"], predictors, batch),
        score_batch(FAST_DECODERS["id"], predictors, batch),
    )
