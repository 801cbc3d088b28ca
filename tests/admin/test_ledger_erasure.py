"""`labels forget --match` removes an entity from the backfill ledger."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest

from skewline.admin.erasure.report import PENDING_EXIT_CODE
from skewline.bus.provision import provision_topics
from skewline.messages.aggregates import decode_record, unpack_hashes
from skewline.messages.backfill import LEDGER_KEY_PREFIX, LedgerRecord
from tests.admin.backfill_support import FIELD_FLAGS, Deployment, Scorer, generate_payments
from tests.support.topics import read_records

PAYMENTS = generate_payments(60)
ERASED_MASK = np.array([payment["card"] == "c1" for payment in PAYMENTS])


def erase_card(deployment, *flags):
    provision_topics(deployment.bus, deployment.topics.name, ["labels", "state"])
    arguments = ["--match", "card=c1", "--entity", "card", "--timeout", "0s", *flags]
    with mock.patch("skewline.cli.forget.open_bus", return_value=nullcontext(deployment.bus)):
        return deployment.run_command(
            "labels", "forget", *arguments, expected_exit_code=PENDING_EXIT_CODE
        )


def read_fingerprints(deployment, column_name):
    values_by_key = dict(read_records(deployment.bus, deployment.topics.snapshots))
    records = [
        decode_record(value, LedgerRecord)
        for key, value in values_by_key.items()
        if value and key.startswith(LEDGER_KEY_PREFIX)
    ]
    return unpack_hashes(b"".join(record.fingerprints.get(column_name, b"") for record in records))


@pytest.mark.parametrize("has_secret_key", [False, True])
def test_ledger_loses_the_entity_and_its_amounts(tmp_path, has_secret_key):
    (key_path := tmp_path / "entity.key").write_text("0123456789abcdef" * 2)
    settings = {"entity_hash_key_file": key_path} if has_secret_key else {}
    deployment = Deployment(tmp_path)
    key_flags = ("--entity-hash-key-file", key_path) if has_secret_key else ()
    deployment.backfill_rows(PAYMENTS, *key_flags)
    column_names = [Scorer(deployment.bus, **settings).store.field_ids["card"], "amount"]
    initial_columns = [read_fingerprints(deployment, name) for name in column_names]
    output = erase_card(deployment, *key_flags)
    assert f"from {ERASED_MASK.sum()} rows of the backfill ledger" in output
    assert "ledger" not in output.partition("Not searched:")[2]
    for name, column in zip(column_names, initial_columns, strict=True):
        assert read_fingerprints(deployment, name).tolist() == column[~ERASED_MASK].tolist()


@pytest.mark.parametrize("flags", [(), ("--id", "id")])
@pytest.mark.parametrize("fields", [FIELD_FLAGS, FIELD_FLAGS[:-2]])
def test_repeated_backfill_does_not_restore_the_erased_entity(tmp_path, flags, fields):
    deployment = Deployment(tmp_path)
    # Events of other cards at the same times and shops must not match the erased rows.
    payments = [payment | {"id": f"x{payment['id']}", "card": "c9"} for payment in PAYMENTS]
    payments += PAYMENTS
    deployment.backfill_rows(payments, *flags, fields=fields)
    erase_card(deployment)
    block_count = len(deployment.read_blocks())
    assert "0 of 120 events added" in deployment.backfill_rows(payments, *flags, fields=fields)
    assert len(deployment.read_blocks()) == block_count


@pytest.mark.parametrize("client", ["confluent"])
def test_ledger_erasure_on_a_real_broker(tmp_path, kafka, name):
    deployment = Deployment(tmp_path, kafka, name)
    deployment.backfill_rows(PAYMENTS[:40])
    initial_amounts = read_fingerprints(deployment, "amount")
    assert f"from {ERASED_MASK[:40].sum()} rows of the backfill ledger" in erase_card(deployment)
    retained_amounts = initial_amounts[~ERASED_MASK[:40]].tolist()
    assert read_fingerprints(deployment, "amount").tolist() == retained_amounts
    assert f"{(~ERASED_MASK[40:]).sum()} of 60 events added" in deployment.backfill_rows(PAYMENTS)
