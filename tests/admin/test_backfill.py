import time

import numpy as np
import pytest

from skewline.admin.backfill import ledger
from skewline.bus.memory import MemoryBus
from skewline.bus.port import BusError
from skewline.messages.aggregates import unpack_values
from skewline.messages.backfill import LEDGER_KEY_PREFIX
from skewline.messages.records import ProducerBatch
from tests.admin.backfill_support import (
    FIELD_FLAGS,
    Deployment,
    Scorer,
    format_time,
    generate_payments,
)
from tests.support.topics import read_records

PAYMENTS = generate_payments(60)
ID_FLAGS = ("--id", "id")
CARD_FLAGS = FIELD_FLAGS[:-2]
CARD_NUMBERS = ["4111111111111111", "5555555555554444", "4012888888881881"]


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)


@pytest.fixture
def key_path(tmp_path):
    (tmp_path / "entity.key").write_text("0123456789abcdef" * 4)
    return tmp_path / "entity.key"


def test_second_backfill_adds_nothing_on_every_bus(bus, name, tmp_path):
    deployment = Deployment(tmp_path, bus, name)
    assert "60 of 60 events added" in deployment.backfill_rows(PAYMENTS)
    assert "60 skipped: an earlier backfill" in deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize("first_flags", [(), ID_FLAGS])
@pytest.mark.parametrize("second_flags", [(), ID_FLAGS, ("--id", "number")])
def test_extended_and_reordered_file_adds_only_new_rows(deployment, first_flags, second_flags):
    # These differ only in their ids, so each needs its occurrence index.
    payments = [PAYMENTS[0] | {"id": f"twin{index}"} for index in range(3)] + PAYMENTS
    payments = [payment | {"number": index} for index, payment in enumerate(payments)]
    deployment.backfill_rows(payments[1:30], *first_flags)
    assert "34 of 63 events added" in deployment.backfill_rows(payments[::-1], *second_flags)
    deployment.assert_counted_once(payments)


def test_resaved_file_without_seconds_or_amounts_adds_nothing(deployment):
    deployment.backfill_rows(PAYMENTS, *ID_FLAGS)
    resaved_rows = [payment | {"created": payment["created"][:16]} for payment in PAYMENTS]
    assert "0 of 60 events added" in deployment.backfill_rows(resaved_rows, *ID_FLAGS)
    fields = (*FIELD_FLAGS[:2], *FIELD_FLAGS[4:])
    assert "0 of 60 events added" in deployment.backfill_rows(PAYMENTS, fields=fields)
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize("flags", [(), ID_FLAGS])
def test_different_events_at_the_same_times_both_count(deployment, flags):
    other_payments = generate_payments(60, seed=1)
    for payments in (PAYMENTS, other_payments):
        assert "60 of 60 events added" in deployment.backfill_rows(payments, *flags)
    deployment.assert_counted_once(PAYMENTS + other_payments)


def test_row_repeated_with_its_id_counts_once(deployment):
    assert "5 skipped: they repeat" in deployment.backfill_rows(PAYMENTS + PAYMENTS[:5], *ID_FLAGS)
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize("flags", [(), ID_FLAGS])
def test_added_field_is_filled_without_recounting_the_others(deployment, flags):
    payments = [p | {"shop": None} if i % 7 == 0 else p for i, p in enumerate(PAYMENTS)]
    deployment.backfill_rows(payments, *flags, fields=CARD_FLAGS)
    assert "card 0, shop 51" in deployment.backfill_rows(payments, *flags)
    assert "0 of 60 events added" in deployment.backfill_rows(payments, *flags)
    deployment.assert_counted_once(payments)


@pytest.mark.parametrize("flags", [(), ID_FLAGS])
@pytest.mark.parametrize("first_entity_flags", [FIELD_FLAGS[4:], FIELD_FLAGS[4:6]])
def test_second_backfill_adds_the_omitted_amounts_once(deployment, flags, first_entity_flags):
    first_fields = (*FIELD_FLAGS[:2], *first_entity_flags)
    assert "again with it" in deployment.backfill_rows(PAYMENTS[:40], *flags, fields=first_fields)
    assert "40 events of an earlier backfill got" in deployment.backfill_rows(PAYMENTS, *flags)
    deployment.assert_counted_once(PAYMENTS)
    Scorer(deployment.bus).write_snapshot()
    assert "earlier backfill got" not in deployment.backfill_rows(PAYMENTS, *flags)
    deployment.assert_counted_once(PAYMENTS)


def test_resent_events_omit_the_amounts_that_a_retained_block_has(deployment):
    deployment.backfill_rows(PAYMENTS, fields=(*FIELD_FLAGS[:2], *FIELD_FLAGS[4:]))
    records = read_records(deployment.bus, deployment.topics.snapshots)
    [ledger_key] = [key for key, _ in records if key.startswith(LEDGER_KEY_PREFIX)]
    deployment.backfill_rows(PAYMENTS)
    deployment.bus.write(ProducerBatch(deployment.topics.snapshots, [ledger_key], [None]))
    assert "60 of 60 events added" in deployment.backfill_rows(PAYMENTS)
    assert np.isnan(unpack_values(deployment.read_blocks()[-1].amounts)).all()


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_events_that_scorers_counted_are_skipped(deployment, has_snapshot):
    scorer = Scorer(deployment.bus)
    scorer.score_events(PAYMENTS[40:])
    if has_snapshot:
        scorer.write_snapshot()
        deployment.bus.delete_records(deployment.topics.changelog)
    output = deployment.backfill_rows(PAYMENTS)
    assert "20 skipped: the service has counted live events since" in output
    deployment.assert_counted_once(PAYMENTS)


def test_live_start_time_covers_a_long_first_backlog_but_not_a_stray_event(deployment):
    payments, scorer = generate_payments(60, interval_seconds=20_000), Scorer(deployment.bus)
    stray_payment = payments[0] | {"created": format_time(0), "card": "other", "shop": "other"}
    scorer.score_events([stray_payment, *payments[20::2]])
    scorer.score_events([*payments[10:20], *payments[21::2]])
    assert "10 of 60 events added" in deployment.backfill_rows(payments)
    deployment.assert_counted_once(payments)


def test_each_field_has_its_own_live_start_time(deployment):
    Scorer(deployment.bus, entity=["card"]).score_events(PAYMENTS[20:40])
    Scorer(deployment.bus).score_events(PAYMENTS[40:])
    assert "card 20, shop 40" in deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_live_events_that_the_backfill_included_count_once(deployment, has_snapshot):
    timestamp = time.time()
    deployment.backfill_rows(PAYMENTS[:50])
    if has_snapshot:
        Scorer(deployment.bus).write_snapshot()
    scorer = Scorer(deployment.bus)
    aggregates = scorer.score_events(PAYMENTS[:39:-1], timestamp)
    has_aggregates = [bool(aggregates.build_stored_event(i, b"{}").aggregates) for i in range(20)]
    assert has_aggregates == [True] * 10 + [False] * 10
    deployment.assert_counted_once(PAYMENTS)
    late_payments = generate_payments(5, seed=1)
    scorer.score_events(late_payments, time.time() + 1)
    deployment.assert_counted_once(PAYMENTS + late_payments)


def test_field_that_was_added_after_its_backfill_was_dropped_is_resent(deployment):
    deployment.backfill_rows(PAYMENTS)
    Scorer(deployment.bus, entity=["card"]).write_snapshot()
    Scorer(deployment.bus).write_snapshot(now=2e10)
    assert "card 0, shop 60" in deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize("deletion", ["delete_records", "delete_topic"])
@pytest.mark.parametrize("is_in_snapshot", [False, True])
def test_deleted_blocks_are_resent_unless_a_snapshot_has_them(deployment, deletion, is_in_snapshot):
    deployment.backfill_rows(PAYMENTS)
    if is_in_snapshot:
        Scorer(deployment.bus).write_snapshot()
    getattr(deployment.bus, deletion)(deployment.topics.changelog)
    for _ in range(2):
        deployment.backfill_rows(PAYMENTS)
        deployment.assert_counted_once(PAYMENTS)


def test_blocks_in_a_gap_of_the_snapshot_are_resent(deployment):
    deployment.backfill_rows(PAYMENTS[:20])
    deployment.backfill_rows(PAYMENTS[:40])
    deployment.bus.delete_records(deployment.topics.changelog)
    scorer = Scorer(deployment.bus)
    scorer.score_events(PAYMENTS[40:])
    scorer.write_snapshot()
    assert "40 of 60 events added" in deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(PAYMENTS)


def test_field_that_a_snapshot_dropped_is_resent(deployment):
    scorer = Scorer(deployment.bus, entity=["card"])
    scorer.score_events(PAYMENTS[40:])
    assert "does not aggregate shop yet" in deployment.backfill_rows(PAYMENTS)
    scorer.write_snapshot()
    assert "card 0, shop 60" in deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(PAYMENTS)


def test_concurrent_backfill_fences_the_first_and_resumes_it(deployment, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_ARRAY_BYTES", 200)
    commit_transaction, outputs = ledger.commit_transaction, []

    def commit_after_other_backfill(*arguments):
        if deployment.read_blocks():
            monkeypatch.setattr(ledger, "commit_transaction", commit_transaction)
            outputs.append(deployment.backfill_rows(PAYMENTS))
        commit_transaction(*arguments)

    monkeypatch.setattr(ledger, "commit_transaction", commit_after_other_backfill)
    with pytest.raises(BusError, match=r"fenced.*run the command again"):
        deployment.backfill_rows(PAYMENTS)
    assert "40 of 60 events added" in outputs[0]
    deployment.assert_counted_once(PAYMENTS)


def test_blocks_are_in_time_order_and_end_now(deployment):
    deployment.backfill_rows(generate_payments(20, interval_seconds=10 * 86_400)[::-1])
    blocks = deployment.read_blocks()
    times = [value for block in blocks for value in unpack_values(block.times)]
    assert times == sorted(times)
    assert all(block.is_backfill for block in blocks)
    assert blocks[-1].created_at == pytest.approx(time.time(), abs=600)
    assert blocks[-1].created_at - blocks[-2].created_at == pytest.approx(10 * 86_400)
    assert blocks[-1].created_at - blocks[0].created_at > 90 * 86_400


def test_future_times_are_skipped_and_reported(deployment):
    output = deployment.backfill_rows([*PAYMENTS, PAYMENTS[0] | {"created": "2999-01-01"}])
    assert "1 skipped: their time is over a day in the future" in output
    assert "data row 61" in output
    deployment.assert_counted_once(PAYMENTS)


@pytest.mark.parametrize(
    ("changes", "flags", "expected_text"),
    [
        (lambda index: {"created": ""} if index == 59 else {}, (), "empty in data row 60"),
        (lambda index: {"created": "soon"} if index == 59 else {}, (), "data row 60"),
        (lambda _: {"created": "2999-01-01"}, (), "every created is in the future"),
        (lambda _: {"card": "4.11111E+15"}, (), "export the column as text"),
        (lambda index: {"created": 45_726 + index / 7}, (), "day numbers"),
        (lambda _: {"card": ""}, (), "no row has a string or a number for --entity card"),
        (lambda _: {"amount": "free"}, (), "no row has a number for --amount"),
        (lambda _: {}, ("--entity", "shops"), "did you mean shop"),
        (lambda _: {}, ("--redact", "Card"), "--entity-hash-key-file"),
        (lambda index: {"card": CARD_NUMBERS[index % 3]}, (), "--entity-hash-key-file"),
        (lambda index: {"shop": f"user{index}@example.com"}, (), "--entity-hash-key-file"),
    ],
)
def test_invalid_file_sends_nothing(deployment, changes, flags, expected_text):
    rows = [payment | changes(index) for index, payment in enumerate(PAYMENTS)]
    output = deployment.backfill_rows(rows, *flags, expected_exit_code=1)
    assert expected_text in output
    assert not any(number in output for number in CARD_NUMBERS)
    assert not deployment.bus.logs


def test_key_must_be_that_of_the_service(deployment, key_path):
    scorer = Scorer(deployment.bus)
    scorer.score_events(PAYMENTS[40:])
    scorer.write_snapshot()
    flags = ("--entity-hash-key-file", key_path, "--redact", "card")
    assert "with another key" in deployment.backfill_rows(PAYMENTS, *flags, expected_exit_code=1)
    # The manifest still has the old key.
    Scorer(deployment.bus, entity_hash_key_file=key_path).score_events(PAYMENTS[50:])
    assert "with another key" in deployment.backfill_rows(PAYMENTS, expected_exit_code=1)
    assert "50 of 60 events added" in deployment.backfill_rows(PAYMENTS, *flags)
    deployment.assert_counted_once(PAYMENTS, entity_hash_key_file=key_path)


def test_settings_come_from_the_service_config_and_variables(tmp_path, monkeypatch):
    deployment = Deployment(tmp_path, MemoryBus())
    (tmp_path / "config.yaml").write_text("events: payments\nentity: [card, shop]\ntime: created")
    monkeypatch.setenv("SKEWLINE_AMOUNT", "amount")
    deployment.backfill_rows(PAYMENTS, fields=("--config", tmp_path / "config.yaml"))
    deployment.assert_counted_once(PAYMENTS)


def test_unreadable_ledger_stops_the_backfill(deployment):
    deployment.backfill_rows(PAYMENTS)
    deployment.bus.write(ProducerBatch(deployment.topics.snapshots, [b"backfill/block/0"], [b"?"]))
    assert "unreadable record" in deployment.backfill_rows(PAYMENTS, expected_exit_code=1)
