"""A file of 2,000 chargebacks, in which most payments resemble genuine ones."""

import json

import numpy as np
import pytest

from skewline import metrics
from skewline.features.decoder import Decoder
from skewline.features.layout_inference import infer_layout
from skewline.messages.layout import Layout
from skewline.messages.state import Case, Prediction, QueryMetadata, SampledEvent
from skewline.messages.stored_event import StoredEvent
from skewline.settings.learning import LearningSettings
from skewline.trainer.state import case_store
from skewline.trainer.training.fit_matrices import build_fit_matrices
from skewline.trainer.training.label_bursts import find_label_bursts
from skewline.trainer.training.label_selection import select_labels
from skewline.trainer.training.layout_selection import select_layout
from tests.support.payments import PaymentGenerator
from tests.support.pipeline import PipelineHarness

QUERY = QueryMetadata(created_at=0, expires_at=1, reason="random")
NEW_PATTERN_CENTRE = (0, 6)


def encode_event(event):
    return StoredEvent(json.dumps(event).encode())


def build_case(index, label=True, event=None, **fields):
    event = encode_event(event or {"a": index})
    return Case(
        id=str(index), updated_at=0, label_sequence=index, label=label, event=event, **fields
    )


def build_sample(events):
    return [
        SampledEvent(sequence_number=index, id=f"s{index}", event=encode_event(event))
        for index, event in enumerate(events)
    ]


def generate_events(rng, centre, count):
    values = rng.standard_normal((count, 3)) + np.array([*centre, 0])
    return [{"a": a, "b": b, "amount": 20 * 2**c} for a, b, c in values.tolist()]


@pytest.mark.parametrize(
    "label_fields", [{"final": True, "label_origin": "archive"}, {}], ids=["final", "imported"]
)
def test_chargeback_file_is_learned_without_bias(label_fields):
    pipeline, rng = PipelineHarness().run_windows(12), np.random.default_rng(0)
    generator = PaymentGenerator(seed=1)
    stream = [{**event, "id": f"t{event['id']}"} for event in generator(5000)]
    is_fraud = np.array(list(generator.labels_by_id.values()))
    new_frauds = generate_events(rng, NEW_PATTERN_CENTRE, 100)

    def flag_events(events):
        model = pipeline.trainer.model_registry.serving_model
        features = model.decoder.decode_features(list(map(encode_event, events)))
        return model.predict_margins(features) >= model.record.threshold

    initial_flag_rate, initial_version = flag_events(stream).mean(), pipeline.model.version
    assert flag_events(new_frauds).mean() < 0.2
    drift_state = pipeline.trainer.state.checkpoint.drift.error_window
    quality = pipeline.metrics.gauges[metrics.ANSWERED_QUALITY]
    events = generator(1200) + generate_events(rng, (4, -3), 740)
    events += generate_events(rng, NEW_PATTERN_CENTRE, 60)
    chargeback = {"label": True} | label_fields
    labels = [
        chargeback | {"id": f"c{index}", "event": events[index]} for index in rng.permutation(2000)
    ]
    labels += [
        chargeback | {"id": event_id, "final": True}
        for event_id in pipeline.cases.open_queries
        if pipeline.labels_by_id[event_id]
    ]
    pipeline.now += 10
    pipeline.step_trainer(labels)
    assert pipeline.model.version > initial_version
    assert pipeline.metrics.gauges[metrics.LABELS_QUARANTINED] == {"": 0}
    assert pipeline.trainer.state.checkpoint.drift.error_window == drift_state
    assert pipeline.metrics.gauges[metrics.ANSWERED_QUALITY] == quality
    for window_count in (0, 3):
        pipeline.run_windows(window_count, seconds=61)
        flags = flag_events(stream)
        assert flags.mean() < 1.5 * initial_flag_rate
        assert flags[is_fraud].mean() > 0.85
        assert flag_events(new_frauds).mean() > 0.5
    assert not pipeline.has_logged("Drift detected")


@pytest.mark.parametrize("fraud_fields", [{"final": True}, {"origin": "archive"}])
def test_genuine_labels_by_id_do_not_make_chargebacks_count_as_answers(fraud_fields):
    cases = [build_case(0, query=QUERY), build_case(1, **fraud_fields)]
    cases += [build_case(index, False, origin="archive") for index in range(2, 9)]
    rng, sample = np.random.default_rng(0), build_sample([{"a": 1}])
    matrices = build_fit_matrices(cases, sample, Decoder(Layout()), rng, current_model=None)
    assert matrices.is_outcome_selected[:2].tolist() == [False, True]


@pytest.mark.parametrize(("genuine_count", "is_selected"), [(1, True), (8, False)])
def test_import_is_outcome_selected_only_if_it_is_mostly_fraud(genuine_count, is_selected):
    cases = [build_case(index, index < 4) for index in range(4 + genuine_count)]
    cases.append(build_case(20, query=QUERY))
    mask = build_matrices(cases, [{"a": 1}]).is_outcome_selected
    assert mask.tolist() == [is_selected] * (4 + genuine_count) + [False]


def test_reported_labels_evict_no_answers_from_window_or_fit(monkeypatch):
    monkeypatch.setattr(case_store, "MAX_RECENT_CASES_PER_CLASS", 40)
    store = case_store.CaseStore()
    answers = [build_case(index, index % 2 == 0, query=QUERY) for index in range(40)]
    for case in answers + [build_case(index, final=True) for index in range(40, 240)]:
        store.put(case)
    cases = store.get_recent_labelled_cases()
    selected_cases = select_labels(cases, np.zeros(len(cases), bool), column_count=100_000)
    assert selected_cases[10:] == answers
    assert [case.label_sequence for case in selected_cases[:10]] == list(range(230, 240))
    assert (store.label_count, store.fraud_count) == (240, 220)


@pytest.mark.parametrize("fields", [{"final": True}, {"origin": "archive"}])
def test_reported_frauds_are_not_quarantined_with_inverted_answers(fields):
    def build_inverted_case(index, label, **fields):
        prediction = Prediction(score=0.01 if label else 0.99, flagged=not label, trained=True)
        return build_case(index, label, prediction=prediction, **fields)

    cases = [
        build_inverted_case(index, True, **fields)
        if index % 3
        else build_inverted_case(index, index % 2 == 0, query=QUERY)
        for index in range(90)
    ]
    bursts = find_label_bursts(cases)
    expected_mask = [index % 3 == 0 for index in range(90)]
    assert bursts.is_in_burst.tolist() == bursts.is_flipped.tolist() == expected_mask


def build_matrices(cases, events):
    layout = Layout(fields=infer_layout([encode_event(e).json for e in events], LearningSettings()))
    rng = np.random.default_rng(0)
    return build_fit_matrices(cases, build_sample(events), Decoder(layout), rng, current_model=None)


def test_unread_field_is_imputed_and_null_field_is_not():
    events = [
        {"a": None if index % 10 == 0 else index % 7 + 0.5, "b": index % 3 + 0.5}
        for index in range(200)
    ]
    cases = [build_case(index, event={"b": 1.5}, origin="archive") for index in range(50)]
    cases += [
        build_case(index, event={"a": None, "b": 1.5}, origin="archive") for index in range(50, 100)
    ]
    features = build_matrices(cases, events).label_features
    assert (features[50:] == features[-1]).all()
    assert (features[:50] == features[-1]).all(axis=1).mean() < 0.3


@pytest.mark.parametrize(
    ("origin", "expected_values"), [("archive", {"x", "y", "rare"}), ("event", set())]
)
def test_rare_category_of_archive_events_gets_a_column(origin, expected_values):
    sample = build_sample({"shop": "xy"[index % 2]} for index in range(200))
    cases = [build_case(index, event={"shop": "rare"}, origin=origin) for index in range(20)]
    layout = select_layout(
        LearningSettings(), sample, 200, cases, current_record=None, is_reusable=False
    )
    assert {
        text for field in layout.features for text in field.category_frequencies
    } == expected_values
