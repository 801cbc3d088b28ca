import json
import math

import numpy as np
import pytest

from skewline.features.decoder import Decoder
from skewline.features.layout_inference import MAX_COLUMNS, infer_layout
from skewline.messages.layout import Layout
from skewline.settings.learning import FieldSettings
from tests.support.pipeline import encode_values

RNG = np.random.default_rng(0)
EVENT_COUNT = 600


def build_layout(events, *, frauds=(), genuine=(), previous=None, **settings):
    inference_arguments = {
        "frauds": encode_values(frauds),
        "genuine": encode_values(genuine),
        "previous": previous,
    }
    return Layout(
        fields=infer_layout(encode_values(events), FieldSettings(**settings), **inference_arguments)
    )


def get_field_kinds(layout):
    return {field.name: field.exclusion_reason or field.kind for field in layout.fields}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("amount", RNG.lognormal(3, 1, EVENT_COUNT).round(2), "number"),
        ("amount_minor", RNG.lognormal(9, 1.5, EVENT_COUNT).astype(int), "number"),
        ("amount", [f"{value:.2f}" for value in RNG.lognormal(3, 1, EVENT_COUNT)], "number"),
        (
            "amount",
            [
                str(value) if value % 2 else int(value)
                for value in RNG.integers(900, size=EVENT_COUNT)
            ],
            "number",
        ),
        (
            "amount",
            ["n/a" if value < 300 else int(value) for value in RNG.integers(900, size=EVENT_COUNT)],
            "number",
        ),
        ("rare_flag", [0] * EVENT_COUNT, "number"),
        ("NumberOfCars", RNG.integers(1, 4, EVENT_COUNT), "number"),
        ("country", RNG.choice(["GB", "NA", "FR"], EVENT_COUNT), "category"),
        ("verified", RNG.choice(["true", "false"], EVENT_COUNT), "category"),
        ("verified", RNG.random(EVENT_COUNT) < 0.5, "category"),
        ("cars", RNG.choice(["1", "2", "3 to 4", "more"], EVENT_COUNT), "category"),
        ("mcc", RNG.choice([5411, 5812, 7995], EVENT_COUNT), "category"),
        ("merchantId", RNG.integers(10**6, size=EVENT_COUNT), "identifier"),
        ("token", RNG.integers(10**11, 10**12, EVENT_COUNT), "identifier"),
        (
            "email",
            [f"{value}@example.com" for value in RNG.integers(10**9, size=EVENT_COUNT)],
            "e-mail addresses or account numbers",
        ),
        ("n", np.arange(EVENT_COUNT) * 3, "counter"),
        ("n", np.arange(EVENT_COUNT).reshape(-1, 4).T.ravel(), "counter"),
        ("newest_first", np.arange(EVENT_COUNT)[::-1], "counter"),
        ("at", RNG.integers(1.7e9, 1.8e9, EVENT_COUNT), "timestamp"),
        ("at", RNG.integers(1.7e12, 1.8e12, EVENT_COUNT), "timestamp"),
        (
            "at",
            [f"2026-03-{1 + value % 3:02}T10:00:00Z" for value in range(EVENT_COUNT)],
            "timestamp",
        ),
        ("note", [f"left at door number {value}" for value in range(EVENT_COUNT)], "free text"),
        ("items", [[1, {"a": 2}]] * EVENT_COUNT, "array or deep object"),
    ],
)
def test_field_kind_is_inferred_from_name_and_values(name, values, expected):
    values = values.tolist() if isinstance(values, np.ndarray) else values
    assert get_field_kinds(build_layout([{name: value} for value in values])) == {name: expected}


def test_settings_override_inference_case_insensitively_and_by_pattern():
    events = [
        {
            "n": index,
            "code": index % 3,
            "size": index % 2,
            "user": {"age": index % 7},
            "tmp_a": 1,
            "key": index % 5,
        }
        for index in range(EVENT_COUNT)
    ]
    layout = build_layout(
        events, number=["N"], category=["size"], ignore=["USER", "tmp_*"], id="key"
    )
    assert get_field_kinds(layout) == {
        "n": "number",
        "code": "category",
        "size": "category",
        "user.age": "ignored",
        "tmp_a": "ignored",
        "key": "the id",
    }


def test_rare_category_value_gets_column_if_it_recurs_in_frauds():
    events = [{"merchant": f"m{index}"} for index in range(EVENT_COUNT)]
    [field] = build_layout(events, frauds=[{"merchant": "bad"}] * 2 + [{"merchant": "once"}]).fields
    assert list(field.category_frequencies) == ["bad"]


def test_new_field_is_excluded_until_present_in_labels_of_both_classes():
    old_event, new_event = {"a": 1}, {"a": 1, "fresh": 2}
    initial_layout = build_layout([old_event] * EVENT_COUNT)
    pending_layout = build_layout(
        [new_event] * EVENT_COUNT, frauds=[old_event], genuine=[new_event], previous=initial_layout
    )
    assert get_field_kinds(pending_layout)["fresh"] == "waits for labels of both classes"
    updated_layout = build_layout(
        [old_event, new_event] * EVENT_COUNT,
        frauds=[old_event, new_event],
        genuine=[new_event],
        previous=pending_layout,
    )
    assert [(field.added_late, field.width) for field in updated_layout.features] == [
        (False, 1),
        (True, 1),
    ]


def test_field_missing_from_imported_frauds_is_excluded():
    layout = build_layout([{"a": 1, "b": 2}] * EVENT_COUNT, frauds=[{"a": 5}] * 9)
    assert [field.name for field in layout.features] == ["a"]


def test_extreme_value_does_not_affect_scaling_or_other_rows():
    events = [{"x": value} for value in RNG.normal(size=EVENT_COUNT).tolist()]
    clean_layout, outlier_layout = (
        build_layout(events),
        build_layout([*events, {"x": 1e29}, {"x": -1e300}]),
    )
    assert outlier_layout.fields[0].spread == pytest.approx(clean_layout.fields[0].spread, rel=0.02)
    clean_features, outlier_features = (
        Decoder(clean_layout).decode(encode_values(batch)).features
        for batch in (events, [*events, {"x": 1e29}, {"x": 1e300}])
    )
    assert np.array_equal(clean_features, outlier_features[:EVENT_COUNT])
    # A light tail has a knee of up to 4, so these values would scale to 4 * asinh(3000) = 35 and
    # the decoder clips them at 16. A limit of asinh(3000) = 8.7 holds only for a knee of 1.
    assert np.abs(outlier_features).max() <= 16


def test_only_heavy_tailed_fields_get_minimum_knee():
    normal_samples = RNG.normal(size=EVENT_COUNT).tolist()
    events = [
        {"light": x, "heavy": math.exp(1.5 * x), "rare": max(0, x - 1), "wild": (x > 0.5) * 99**x}
        for x in normal_samples
    ]
    knees = {field.name: field.knee for field in build_layout(events).fields}
    assert knees == {"light": 4, "heavy": 1, "rare": 4, "wild": 1}


def test_layout_is_bounded_for_many_fields_and_unique_keys():
    wide_layout = build_layout(
        [
            {f"f{field_index}": (field_index * index) % 7 for field_index in range(10_000)}
            for index in range(5)
        ]
    )
    assert 1000 <= wide_layout.width <= MAX_COLUMNS
    unique_key_layout = build_layout([{"a": index % 7, f"new{index}": 1} for index in range(1000)])
    assert [field.name for field in unique_key_layout.fields] == ["a"]


@pytest.mark.parametrize(
    "key", ["with space", "a.b", 'quo"te', "back\\slash", "", "é€", "new\nline", "class"]
)
def test_layout_with_special_characters_in_key_decodes(key):
    events = [json.dumps({key: index % 5, "other": index % 3}).encode() for index in range(50)]
    assert len(Decoder(build_layout(events)).decode(events).features) == 50


def test_field_with_mixed_scalar_and_object_values_does_not_reject_event():
    events = [{"x": {"y": index % 5} if index % 3 else index % 7} for index in range(EVENT_COUNT)]
    decoded = Decoder(build_layout(events)).decode(encode_values(events))
    assert (len(decoded.features), decoded.wrong_type_counts) == (
        EVENT_COUNT,
        {("x", "y"): EVENT_COUNT // 3},
    )


def test_booleans_and_integers_in_one_category_get_separate_columns():
    events = [{"x": value} for value in [0, 1, False, True, "a", "b"]]
    layout = build_layout(events * 10, category=["x"])
    texts = list(layout.features[0].category_frequencies)
    columns = Decoder(layout).decode(encode_values(events)).features.argmax(axis=1)
    assert [texts[column] for column in columns] == ["0", "1", "false", "true", "a", "b"]
