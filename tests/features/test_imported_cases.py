import numpy as np
import pytest

from skewline.features.decoder import Decoder
from skewline.features.import_leakage import IMPORT_ONLY_REASON, uses_leaking_field
from skewline.features.layout_inference import infer_layout
from skewline.features.spelling_scanner import SpellingScanner
from skewline.messages.layout import Layout
from skewline.messages.stored_event import StoredEvent
from skewline.settings.learning import FieldSettings
from tests.support.pipeline import PipelineHarness, encode_values

EVENT_COUNT = 400
SPELLINGS = {
    "nested": lambda a, b, c: {"amount": a, "card": {"age": b, "issuer": {"country": c}}},
    "flat": lambda a, b, c: {"amount": a, "card.age": b, "card.issuer.country": c},
    "mixed": lambda a, b, c: {"AMOUNT": a, "Card": {"Age": b, "Issuer.Country": c}},
    "envelope": lambda *values: {"schema": {}, "payload": SPELLINGS["nested"](*values)},
}


def build_layout(sample, imported_frauds, imported_genuine=(), live_frauds=()):
    fields = infer_layout(
        encode_values(sample),
        FieldSettings(),
        frauds=encode_values([*imported_frauds, *live_frauds]),
        genuine=encode_values(imported_genuine),
        imported=encode_values([*imported_frauds, *imported_genuine]),
    )
    return Layout(fields=fields)


def build_stored_events(events):
    return [StoredEvent(value) for value in encode_values(events)]


def build_sample(spelling):
    return [SPELLINGS[spelling](n % 17, n % 5 or None, f"c{n % 20}") for n in range(EVENT_COUNT)]


@pytest.mark.parametrize("live_spelling", SPELLINGS)
@pytest.mark.parametrize("imported_spelling", SPELLINGS)
def test_imported_spelling_gives_same_layout_and_features(live_spelling, imported_spelling):
    rows = [(90, 3, "rare"), (80, None, "rare"), (70, 1, "c1")] * 2
    live_frauds, imported_frauds = (
        [SPELLINGS[spelling](*row) for row in rows]
        for spelling in (live_spelling, imported_spelling)
    )
    layout = build_layout(build_sample(live_spelling), imported_frauds)
    assert len(layout.features) == 3
    assert layout == build_layout(build_sample(live_spelling), live_frauds)
    decoder, events = Decoder(layout), build_stored_events(live_frauds + imported_frauds)
    expected = decoder.decode(encode_values(live_frauds * 2))
    assert decoder.decode_features(events).tolist() == expected.features.tolist()
    np.testing.assert_equal(decoder.find_missing_masks(events), expected.missing_masks)


def test_two_live_spellings_stay_separate_fields():
    decoder = Decoder(build_layout([{"a": n % 7, "A": n % 5} for n in range(EVENT_COUNT)], []))
    assert decoder.find_missing_masks(build_stored_events([{"A": 1}])).keys() == {("a",)}


def test_ordinary_stored_event_is_not_scanned(monkeypatch):
    sample = build_sample("nested")
    decoder = Decoder(build_layout(sample, []))
    decoder.decode_features(build_stored_events(sample))
    monkeypatch.delattr(SpellingScanner, "_scan_event")
    assert len(decoder.decode_features(build_stored_events(sample))) == EVENT_COUNT


def build_events(values, count=40):
    return [{"a": n % 17, "x": values[n % len(values)]} for n in range(count)]


def get_exclusion_reason(layout):
    return next(field.exclusion_reason for field in layout.fields if field.name == "x")


@pytest.mark.parametrize(
    ("live_values", "fraud_values"),
    [
        ([False], [True]),
        ([False], ["TRUE", "FALSE", "FALSE", "FALSE"]),
        (["paid", "pending", "failed"], ["disputed", "refunded", "paid"]),
        ([0], [1250, 990, 70.5]),
        ([0, 1, 2], [9]),
        ([None], ["fraudulent"]),
        ([""], [12]),
    ],
)
def test_field_with_values_only_in_imports_is_excluded(live_values, fraud_values):
    sample, frauds = build_events(live_values, EVENT_COUNT), build_events(fraud_values)
    layout = build_layout(sample, frauds, build_events(live_values))
    assert layout.group_names_by_kind() == {
        "number": ["a"],
        f"left out ({IMPORT_ONLY_REASON})": ["x"],
    }


def test_field_with_values_only_in_imported_genuine_cases_is_excluded():
    sample = build_events(["pending"], EVENT_COUNT)
    layout = build_layout(sample, build_events(["pending"]), build_events(["settled"]))
    assert get_exclusion_reason(layout) == IMPORT_ONLY_REASON
    assert uses_leaking_field(build_layout(sample, []), layout.fields)
    assert not uses_leaking_field(layout, layout.fields)


@pytest.mark.parametrize(
    ("live_values", "fraud_values"),
    [
        ([5, 10, 20], [500, 730, 910]),
        ([n * 37 % 101 for n in range(101)], [999]),
        ([f"m{n}" for n in range(30)], ["rare"]),
        ([f"d{n}" for n in range(EVENT_COUNT)], ["ring1", "ring2"]),
        (["GB", "FR"], ["GB", "FR", "FR", "NG"]),
        ([False] * 399 + [True], [True]),
        ([False, True], [1]),
        ([0], ["0.0"]),
    ],
)
def test_valid_signal_in_imports_is_kept(live_values, fraud_values):
    layout = build_layout(build_events(live_values, EVENT_COUNT), build_events(fraud_values))
    assert not get_exclusion_reason(layout)


def test_field_returns_when_live_label_has_value():
    sample, live_fraud = build_events([False], EVENT_COUNT), {"a": 99, "x": True}
    assert not get_exclusion_reason(build_layout(sample, build_events([True]), [], [live_fraud]))


def test_flat_disputed_import_trains_model_for_nested_stream():
    harness = PipelineHarness()

    def build_live_events(count):
        payments = harness.generate_payments(count, disputed=False)
        return [{"id": payment.pop("id"), "data": payment} for payment in payments]

    harness.score_events(build_live_events(1000))
    harness.step_trainer()
    labels = []
    for payment in harness.generate_payments(1500):
        event_id = payment.pop("id")
        is_fraud = harness.labels_by_id[event_id]
        event = {f"Data.{key}": value for key, value in (payment | {"disputed": is_fraud}).items()}
        labels.append({"id": event_id, "label": is_fraud, "event": event})
    harness.now += 100
    live_events = build_live_events(1000)
    harness.score_events(live_events)
    unlabelled_average_precision = harness.compute_average_precision(1000)
    harness.step_trainer(labels)
    harness.score_events(live_events)
    assert harness.compute_average_precision(1000) > max(0.8, unlabelled_average_precision + 0.5)
    assert harness.has_logged(IMPORT_ONLY_REASON)
