"""E-mail domains and lists, from inference to the archive and the review page."""

import json

import numpy as np
import pytest

from skewline.events.redaction import EventRedactor
from skewline.features import field_reader
from skewline.features.decoder import Decoder
from skewline.features.import_leakage import IMPORT_ONLY_REASON
from skewline.messages.layout import Layout
from skewline.messages.state import list_events
from skewline.messages.stored_event import StoredEvent
from skewline.model.layout_matcher import LayoutMatcher
from skewline.model.private_data import PrivateDataDetector
from tests.archive.test_join import read_archive_bytes, report_frauds, start_pipeline
from tests.features.field_helpers import build_layout, decode_events, get_field, get_kinds
from tests.support.pipeline import encode_values


def generate_events(count=300, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": f"e{seed}-{index}",
            "email": f"user{index}@{rng.choice(['a.example', 'B.example'])}"
            if index % 10
            else f"ann+{index}@ann.example",
            "months": int(rng.integers(100)) if index % 7 else -1,
            "items": [
                {"product_id": int(rng.integers(99)), "price": f"${rng.integers(2000):,}.50"}
                for _ in range(rng.integers(4))
            ],
            "legs": [
                {
                    "amount": round(rng.lognormal(3, 0.5) * (150 if index % 3 else 1)),
                    "currency": "JPY" if index % 3 else "USD",
                    "tags": ["x"] * int(rng.integers(3)),
                }
            ],
        }
        for index in range(count)
    ]


EVENTS = generate_events()
LAYOUT = build_layout(EVENTS, id="id")


def test_fields_are_derived():
    assert {field.name: field.kind for field in LAYOUT.features} == {
        "email.domain()": "category",
        "months": "number",
        "items.length()": "number",
        "items.price.sum()": "number",
        "legs.amount": "number",
        "legs.currency": "category",
        "legs.tags.length()": "number",
    }
    assert get_field(LAYOUT, "legs.amount").currency_path == ("legs.currency",)


def test_list_values_are_computed_on_the_fast_path(monkeypatch):
    monkeypatch.delattr(field_reader, "parse_event")
    layout = Layout(fields=[f for f in LAYOUT.fields if f.name.startswith("items")])
    lists = [[{"price": "$1,000.50"}, {"price": 2}, {}, None, {"price": [1]}], [], None, "x", {}]
    numbers = decode_events(layout, [{"items": items} for items in lists]).unscaled_numbers
    np.testing.assert_array_equal(numbers, [[5, 1002.5], [0, np.nan], *[[np.nan] * 2] * 3])


def test_slow_path_gives_the_same_features():
    slow_events = [event | {"unread": float("nan")} for event in EVENTS[:20]]
    features = Decoder(LAYOUT).decode([json.dumps(e).encode() for e in slow_events]).features
    assert (features == decode_events(LAYOUT, EVENTS).features[:20]).all()


def test_only_shared_domains_get_a_column():
    layout = build_layout(EVENTS, frauds=[EVENTS[0], EVENTS[10]], entity=["email"])
    assert list(get_field(layout, "email.domain()").category_frequencies) == [
        "a.example",
        "b.example",
    ]
    assert b"@" not in layout.encode()


@pytest.mark.parametrize("setting", ["ignore", "redact"])
def test_excluded_field_gives_nothing(setting):
    layout = build_layout(EVENTS, id="id", **{setting: ["email", "items.price", "legs"]})
    assert [field.name for field in layout.features] == ["months", "items.length()"]


@pytest.mark.parametrize("name", ["email", "price", "legs.currency"])
def test_model_that_derives_from_a_redacted_field_has_private_data(name):
    assert PrivateDataDetector([name]).has_private_data(LAYOUT)
    assert not PrivateDataDetector(["other"]).has_private_data(LAYOUT)


def test_value_that_redaction_can_remove_is_not_summed():
    events = [
        {"fields": [{"name": "cvv", "value": 100 + n}, {"name": "age", "value": n % 50}]}
        for n in range(100)
    ]
    stored_events = [json.loads(EventRedactor([]).redact_event(event)) for event in events]
    assert build_layout(stored_events).features == ()


def test_stored_and_imported_copies_have_the_live_features():
    card_item = {"price": 4111111111111111}
    events = [event | {"items": [*event["items"], card_item]} for event in EVENTS[:50]]
    stored_events = [StoredEvent(EventRedactor([]).redact_event(event)) for event in events]
    imported_events = encode_values([{k.upper(): v for k, v in e.items()} for e in events])
    decoder, expected_features = Decoder(LAYOUT), decode_events(LAYOUT, events).features
    assert (decoder.decode_features(stored_events) == expected_features).all()
    assert (
        decoder.decode_features(list(map(StoredEvent, imported_events))) == expected_features
    ).all()


def test_archived_event_has_the_live_features_and_no_address():
    pipeline, events = start_pipeline(generate_events(1000), id="id"), generate_events(60, seed=1)
    pipeline.score_events(events)
    archived_events = list_events(report_frauds(pipeline, [event["id"] for event in events]))
    assert all(b"items.length()" in event.json for event in archived_events)
    np.testing.assert_array_equal(
        Decoder(LAYOUT).decode_features(archived_events), decode_events(LAYOUT, events).features
    )
    archive = read_archive_bytes(pipeline)
    assert b"a.example" in archive
    assert b"@a.example" not in archive
    assert b"ann.example" not in archive


def test_matcher_counts_derived_fields():
    event = EVENTS[1] | {"items": [{"price": "$5.00"}]}
    assert LayoutMatcher(LAYOUT).match_event(event) == (len(LAYOUT.features), {})


def test_field_that_is_derived_after_an_upgrade_is_not_late():
    previous = Layout(fields=[field for field in LAYOUT.fields if not field.derivation])
    layout = build_layout(EVENTS, frauds=EVENTS[:9], previous=previous, id="id")
    assert [(f.name, f.added_late) for f in layout.features] == [
        (f.name, False) for f in LAYOUT.features
    ]


def test_list_that_only_imported_frauds_fill_is_left_out():
    events = [{"refunds": []} if n % 9 else {} for n in range(100)]
    frauds = [{"refunds": [{"amount": n}]} for n in range(10)]
    layout = build_layout(events, frauds=frauds, imported=frauds)
    assert get_kinds(layout)["refunds.length()"] == IMPORT_ONLY_REASON
    assert layout.features == ()


@pytest.mark.parametrize("list_interval", [3, 1.2])
def test_field_that_is_a_list_or_an_object_decodes(list_interval):
    items = [{"price": n % 7 + 0.5} for n in range(90)]
    events = [{"a": [item] if n % list_interval < 1 else item} for n, item in enumerate(items)]
    layout = build_layout(events)
    batch = decode_events(layout, events)
    assert get_kinds(Layout(fields=layout.features))["a.price"] == "number"
    assert len(batch.features) == len(events)


def test_source_of_a_derived_field_is_not_also_a_number():
    events = [{"a.length()": n % 4, "a": n % 9 + 0.5 if n % 3 else []} for n in range(90)]
    layout = build_layout(events)
    assert [field.name for field in layout.features] == ["a.length()"]
    assert len(decode_events(layout, events).features) == len(events)


def test_list_with_a_card_number_has_no_sum_like_its_masked_copy():
    layout = build_layout([{"a": [n % 7, 1.5]} for n in range(90)])
    events = [{"a": [4111111111111111, 2]}, {"a": ["***", 2]}]
    live_features, stored_features = decode_events(layout, events).features.tolist()
    assert live_features == stored_features
