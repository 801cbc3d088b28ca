"""A backfill skips the rows that `labels forget` has erased."""

import time

import pytest

from skewline.admin.labels import send_labels
from skewline.messages.public import Label
from tests.admin.backfill_support import (
    FIELD_FLAGS,
    Deployment,
    Scorer,
    format_time,
    generate_payments,
)
from tests.admin.test_ledger_erasure import (
    ERASED_MASK,
    PAYMENTS,
    erase_card,
    read_fingerprints,
)
from tests.support.pipeline import PipelineHarness

RETAINED_PAYMENTS = [payment for payment in PAYMENTS if payment["card"] != "c1"]


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)


def count_block_events(blocks):
    return sum(len(block.times) // 8 for block in blocks)


@pytest.mark.parametrize("is_request_read", [False, True])
def test_new_rows_of_an_erased_entity_reach_neither_changelog_nor_ledger(tmp_path, is_request_read):
    pipeline = PipelineHarness()
    deployment = Deployment(tmp_path, pipeline.bus)
    erase_card(deployment)
    if is_request_read:
        pipeline.now = time.time()
        pipeline.step_trainer(fit=False)
        pipeline.bus.delete_records(pipeline.topics.labels)
    output = deployment.backfill_rows(PAYMENTS)
    deployment.assert_counted_once(RETAINED_PAYMENTS)
    assert len(read_fingerprints(deployment, "amount")) == len(RETAINED_PAYMENTS)
    assert f"{ERASED_MASK.sum()} skipped: `labels forget` erased" in output
    assert "live events" not in output


def test_new_field_adds_nothing_of_an_erased_entity(deployment):
    deployment.backfill_rows(PAYMENTS, fields=FIELD_FLAGS[:-2])
    erase_card(deployment)
    block_count = len(deployment.read_blocks())
    deployment.backfill_rows(PAYMENTS)
    assert count_block_events(deployment.read_blocks()[block_count:]) == len(RETAINED_PAYMENTS)


def test_erased_field_is_checked_when_the_command_omits_it(deployment):
    (scorer := Scorer(deployment.bus)).score_events(generate_payments(100, seed=1)[70:])
    scorer.write_snapshot()
    erase_card(deployment)
    output = deployment.backfill_rows(PAYMENTS, fields=("--time", "created", "--entity", "shop"))
    assert f"{len(RETAINED_PAYMENTS)} of 60 events added" in output


@pytest.mark.parametrize("is_erased_with_key", [False, True])
def test_erasure_holds_under_a_secret_key(deployment, tmp_path, is_erased_with_key):
    (key_path := tmp_path / "entity.key").write_text("0123456789abcdef" * 2)
    key_flags = ("--entity-hash-key-file", key_path)
    erase_card(deployment, *(key_flags if is_erased_with_key else ()))
    deployment.backfill_rows(PAYMENTS, *key_flags)
    deployment.assert_counted_once(RETAINED_PAYMENTS, entity_hash_key_file=key_path)


def test_rows_from_after_the_erasure_are_new_data(tmp_path):
    pipeline = PipelineHarness()
    erase_card(deployment := Deployment(tmp_path, pipeline.bus))
    pipeline.now = time.time() - 2 * 86_400
    pipeline.step_trainer(fit=False)
    rows = [
        PAYMENTS[0] | {"card": "c1", "created": format_time(pipeline.now + hours * 3600)}
        for hours in (-1, 9, 24)
    ]
    assert "1 of 3 events added" in deployment.backfill_rows(rows)


def test_row_of_an_erased_id_is_skipped(deployment):
    send_labels(deployment.bus, "skewline", [Label(id="p0-0", label=None, forget=True)])
    deployment.backfill_rows(PAYMENTS, "--id", "id")
    deployment.assert_counted_once(PAYMENTS[1:])


def test_label_gets_no_event_of_an_erased_entity(deployment):
    erased_id, retained_id = PAYMENTS[ERASED_MASK.argmax()]["id"], RETAINED_PAYMENTS[0]["id"]
    labels = [Label(id=event_id, label=True) for event_id in (erased_id, retained_id)]
    send_labels(deployment.bus, "skewline", labels)
    erase_card(deployment)
    deployment.backfill_rows(PAYMENTS, "--id", "id")
    cases = deployment.load_cases()
    assert cases[erased_id].event is None
    assert cases[retained_id].event.aggregates
