"""Labels that have only an id, on the in-process pipeline."""

import json

import numpy as np
import pytest

from skewline import metrics
from skewline.archive import index
from skewline.drivers import archive_search
from skewline.messages.candidates import CandidateBatch
from skewline.messages.state import list_events
from skewline.settings.commands import RunSettings
from tests.aggregates import reference
from tests.support.pipeline import PipelineHarness

CARD_NUMBER = "4111111111111111"


def generate_events(event_count, seed=0):
    """The merchants are a few frequent values and many rare ones."""
    rng = np.random.default_rng(seed)
    return [
        event
        | {
            "place": {
                "latitude": round(51.5 + rng.normal(0, 1e-4), 8),
                "indoors": bool(rng.integers(2)),
            },
            "merchant": f"m{rng.integers(3) if rng.random() < 0.7 else rng.integers(10**6)}",
            "mcc": [5411, 5812, None][rng.integers(3)],
        }
        for event in reference.generate_events(event_count, seed)
    ]


def start_pipeline(events=None, /, **settings):
    defaults = {"brokers": "unused:1", "events": "events", "budget": "0.01%"}
    pipeline = PipelineHarness(settings_class=RunSettings, **defaults | settings)
    pipeline.score_events(events or generate_events(1000))
    pipeline.step_trainer()
    pipeline.score_events([])
    return pipeline


def report_frauds(pipeline, event_ids):
    labels = [{"id": event_id, "label": True, "final": True} for event_id in event_ids]
    pipeline.step_trainer(labels, fit=False)
    return [pipeline.cases.get(event_id) for event_id in event_ids]


def read_archive_bytes(pipeline):
    return b"".join(value for _, value, _ in pipeline.read_records("archive"))


@pytest.mark.parametrize("settings", [{}, reference.SETTINGS], ids=["plain", "aggregates"])
def test_label_joined_by_id_gives_the_training_row_of_a_query(settings):
    events = generate_events(400, seed=1)
    asked = start_pipeline(**settings, budget="100%", max_open=5000)
    joined = start_pipeline(**settings)
    for pipeline in (asked, joined):
        pipeline.now += 10
        pipeline.score_events(events)
    queried_events = {
        candidate.id: candidate.event
        for _, value, _ in asked.read_records("candidates")
        for candidate in CandidateBatch.decode(value).candidates
        if candidate.offset >= 1000
    }
    cases = report_frauds(joined, list(queried_events))
    assert len(cases) > 50
    assert {case.origin for case in cases} == {"archive"}
    decoder = joined.scorer.model_registry.serving_model.decoder
    expected_rows = decoder.decode_features(list(queried_events.values()))
    assert decoder.decode_features(list_events(cases)) == pytest.approx(expected_rows, abs=1e-5)
    events_by_id, scores = (
        {event["id"]: event for event in events},
        {s["id"]: s for s in joined.read_messages("scores")},
    )
    for case in cases:
        event, archived_event = events_by_id[case.id], json.loads(case.event.json)
        assert (archived_event["merchant"], archived_event["amount"]) == (
            event["merchant"],
            event["amount"],
        )
        assert case.event.entity_hashes == queried_events[case.id].entity_hashes
        assert case.archived_score.score == pytest.approx(scores[case.id]["score"], rel=1e-6)


@pytest.mark.parametrize("id_field", ["id", None])
def test_every_id_joins_after_a_restart_through_index_runs(monkeypatch, id_field):
    monkeypatch.setattr(index, "MAX_RUN_HASH_COUNT", 250)
    monkeypatch.setattr(archive_search, "_MAX_SKIPPED_BYTES", 0)
    pipeline, events = start_pipeline(id=id_field), generate_events(700, seed=1)
    del events[5]["id"]
    for start in range(0, len(events), 70):
        pipeline.score_events(events[start : start + 70])
        pipeline.step_trainer(fit=False)
    pipeline.restart()
    assert len(pipeline.read_records("archive-index")) == 3
    event_ids = [score["id"] for score in pipeline.read_messages("scores")[1000:]]
    cases = report_frauds(pipeline, event_ids)
    assert [json.loads(case.event.json)["merchant"] for case in cases] == [
        e["merchant"] for e in events
    ]
    report_frauds(pipeline, event_ids)
    assert pipeline.get_counter(metrics.ARCHIVE_JOINS) == pipeline.cases.label_count == 700


def test_lookup_reads_only_the_blocks_that_have_its_ids(monkeypatch):
    pipeline = start_pipeline()
    for seed in range(1, 11):
        pipeline.score_events(generate_events(20, seed))
    pipeline.step_trainer(fit=False)
    take_events, block_sizes = archive_search.IdSet.take_events, []
    monkeypatch.setattr(
        archive_search.IdSet,
        "take_events",
        lambda self, block: block_sizes.append(len(block.flags)) or take_events(self, block),
    )
    assert all(case.event for case in report_frauds(pipeline, ["e3-1", "e8-1"]))
    assert block_sizes == [20, 20]


@pytest.mark.parametrize("restarts", [False, True])
def test_label_that_precedes_its_event_joins_when_the_event_is_scored(restarts):
    pipeline = start_pipeline()
    [case] = report_frauds(pipeline, ["e1-7"])
    assert (case.event, case.is_archive_searched) == (None, True)
    pipeline.score_events(generate_events(20, seed=1))
    if restarts:
        pipeline.restart_trainer()
    pipeline.step_trainer(fit=False)
    assert pipeline.cases.get("e1-7").origin == "archive"


def test_label_joins_the_first_event_with_its_id_even_if_a_later_one_is_a_candidate():
    pipeline = start_pipeline()
    [payment] = generate_events(1, seed=1)
    pipeline.score_events([payment | {"amount": 10}, payment | {"amount": 11}])
    pipeline.restart(budget="100%", max_open=1)
    pipeline.score_events([payment | {"amount": -10}, *generate_events(3, seed=2)] * 30)
    pipeline.step_trainer(fit=False)
    assert b'\\"amount\\":-10' in b"".join(
        value for _, value, _ in pipeline.read_records("candidates")
    )
    first_case, sampled_case = report_frauds(pipeline, [payment["id"], "e0-999"])
    assert json.loads(first_case.event.json)["amount"] == 10
    assert (sampled_case.origin, json.loads(sampled_case.event.json)["id"]) == (
        "candidate",
        "e0-999",
    )


def test_archive_has_no_redacted_field_and_only_masked_private_values():
    events = [
        event
        | {"segment": f"secret-{index % 2}", "extra": {"name": "colour", "value": f"v{index % 2}"}}
        for index, event in enumerate(generate_events(1000))
    ]
    pipeline = start_pipeline(events)
    assert b"secret-1" in read_archive_bytes(pipeline)
    pipeline.score_events([events[0] | {"id": "before"}])
    pipeline.restart(redact="segment")
    [case] = report_frauds(pipeline, ["before"])
    assert json.loads(case.event.json).keys() & {"segment", "merchant"} == {"merchant"}
    pipeline.bus.delete_records(pipeline.topics.archive)
    private_values = [
        CARD_NUMBER,
        int(CARD_NUMBER),
        f"paid by {CARD_NUMBER}",
        "someone@example.com",
        10**30,
    ]
    private_fields = {"extra": {"name": "cvv", "value": "x7319x"}, "amount": int(CARD_NUMBER)}
    pipeline.score_events(
        [events[0] | private_fields | {"merchant": value} for value in private_values]
    )
    archive_bytes = read_archive_bytes(pipeline)
    assert b"411111******1111" in archive_bytes
    for private_bytes in (
        b"secret-",
        b"someone",
        b"x7319x",
        CARD_NUMBER.encode(),
        int(CARD_NUMBER).to_bytes(8),
    ):
        assert private_bytes not in archive_bytes


def test_value_of_a_named_pair_is_archived_unless_its_name_is_a_secret():
    events = [
        event | {"total": {"type": ["credit", "debit"][index % 2], "value": index % 17}}
        for index, event in enumerate(generate_events(1000))
    ]
    pipeline, totals = (
        start_pipeline(events),
        [{"type": kind, "value": 737} for kind in ("credit", "cvv")],
    )
    pipeline.score_events([events[0] | {"id": total["type"], "total": total} for total in totals])
    cases = report_frauds(pipeline, ["credit", "cvv"])
    assert [json.loads(case.event.json)["total"].get("value") for case in cases] == [737, None]
    assert pipeline.read_records("archive")[-1][1].count(np.float32(737).tobytes()) == 1


def test_early_chargeback_gets_its_score_even_if_its_event_becomes_a_candidate():
    pipeline, events = start_pipeline(budget="100%", max_open=1), generate_events(60, seed=1)
    report_frauds(pipeline, event_ids := [event["id"] for event in events])
    pipeline.now += 10
    pipeline.score_events(events)
    pipeline.step_trainer(fit=False)
    cases = list(map(pipeline.cases.get, event_ids))
    assert any(case.origin == "candidate" for case in cases)
    assert all(case.archived_score and case.prediction for case in cases)


def test_chargeback_for_a_sampled_event_that_awaits_the_first_model_gets_its_score():
    pipeline = PipelineHarness(settings_class=RunSettings, brokers="unused:1", events="events")
    pipeline.score_events(generate_events(1000))
    pipeline.step_trainer(fit=False)
    [case] = report_frauds(pipeline, ["e0-5"])
    assert (case.origin, case.archived_score) == ("candidate", None)
    for _ in range(2):
        pipeline.step_trainer()
        pipeline.score_events([])
    assert pipeline.cases.get("e0-5").archived_score


def test_chargeback_does_not_join_a_queried_refund_with_the_same_id():
    pipeline, payments = start_pipeline(), generate_events(40, seed=1)
    pipeline.score_events(payments)
    pipeline.restart(budget="100%")
    pipeline.score_events([payment | {"amount": -9999} for payment in payments])
    pipeline.step_trainer(fit=False)
    cases = report_frauds(pipeline, [payment["id"] for payment in payments])
    assert any(case.query for case in cases)
    assert [json.loads(case.event.json)["amount"] for case in cases] == [
        p["amount"] for p in payments
    ]


def test_final_label_that_is_too_old_takes_the_event_of_a_later_label():
    pipeline = start_pipeline()
    report_frauds(pipeline, ["old"])
    pipeline.step_trainer([{"id": "old", "label": False, "event": {"amount": 5}}], fit=False)
    case = pipeline.cases.get("old")
    assert (case.label, case.final, case.event.json) == (True, True, b'{"amount":5}')


def test_forgotten_id_does_not_join():
    pipeline = start_pipeline()
    pipeline.score_events(generate_events(5, seed=1))
    pipeline.step_trainer([{"id": "e1-1", "forget": True}], fit=False)
    assert [bool(case.event) for case in report_frauds(pipeline, ["e1-1", "e1-2"])] == [False, True]


def test_without_the_archive_nothing_is_written_and_a_label_is_unknown():
    pipeline = start_pipeline(archive_retention="0")
    pipeline.score_events(generate_events(5, seed=1))
    [case] = report_frauds(pipeline, ["e1-1"])
    assert (case.event, case.is_archive_searched) == (None, True)
    assert pipeline.read_records("archive") == []


def test_large_batch_of_long_texts_is_split_under_the_default_record_size():
    pipeline = start_pipeline()
    events = [
        {"id": f"x{index}", "merchant": f"shop {index} " + "é" * 500} for index in range(5000)
    ]
    pipeline.score_events(events)
    assert max(len(value) for _, value, _ in pipeline.read_records("archive")) < 2**20 - 4096
    [case] = report_frauds(pipeline, ["x4999"])
    assert json.loads(case.event.json)["merchant"].startswith("shop 4999 é")


def test_unreadable_records_are_skipped():
    pipeline = start_pipeline()
    for kind in ("archive", "archive-index"):
        pipeline.write_record(kind, None, b"\x81\xa6format\x01")
    pipeline.score_events(generate_events(5, seed=1))
    assert report_frauds(pipeline, ["e1-1"])[0].event
    assert pipeline.get_counter(metrics.UNREADABLE_RECORDS, "archive") == 1
