"""Envelopes, --where and the file options in `feed`, `labels` and `aggregates backfill`."""

import csv
import json

import polars as pl
import pytest

from skewline.admin.erasure.matcher import EventMatcher
from skewline.admin.import_ids import _hash_event
from skewline.admin.labels import send_labels
from skewline.messages.public import Label
from tests.admin.backfill_support import FIELD_FLAGS, Deployment, generate_payments
from tests.datasets.support import format_lines
from tests.datasets.test_workbooks import build_workbook
from tests.support.topics import read_records

PAYMENTS = generate_payments(20)


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)


@pytest.fixture
def changes_path(tmp_path):
    """Debezium's records: each insert, an update of it, and a row of another table."""
    records = []
    for index, payment in enumerate(PAYMENTS):
        row, source = payment | {"fraud": index % 2}, {"table": "payments"}
        records += [
            {"op": "c", "source": source, "after": json.dumps(row)},
            {"op": "u", "source": source, "before": row, "after": row | {"amount": 0}},
            {"op": "c", "source": {"table": "users"}, "after": {"card": "c1", "fraud": "n/k"}},
        ]
    (tmp_path / "changes").write_text(format_lines(records))
    return tmp_path / "changes"


def load_labels(deployment):
    return {key: case.label for key, case in deployment.load_cases().items()}


def test_backfill_and_import_read_what_the_service_scores(deployment, changes_path):
    flags = [changes_path, *FIELD_FLAGS, "--id", "after.id", "--where", "source.table=payments"]
    skipped_text = "20 by --where, 20 database changes other than inserts"
    assert skipped_text in deployment.run_command("aggregates", "backfill", *flags)
    deployment.assert_counted_once(PAYMENTS)
    output = deployment.run_command("labels", "import", *flags, "--label", "fraud")
    assert skipped_text in output
    assert "20 have aggregates" in output
    cases = deployment.load_cases().values()
    assert [json.loads(case.event.json) for case in cases] == PAYMENTS
    assert [case.label for case in cases] == [False, True] * 10


@pytest.mark.parametrize("command", [("aggregates", "backfill"), ("labels", "import")])
@pytest.mark.parametrize(
    ("condition", "cause"),
    [("source.table=none", "every row is skipped"), ("tabel=payments", "no field 'tabel'")],
)
def test_wrong_condition_is_rejected(deployment, changes_path, command, condition, cause):
    flags = [changes_path, *FIELD_FLAGS, "--label", "fraud"]
    output = deployment.run_command(*command, *flags, "--where", condition, expected_exit_code=1)
    assert cause in output


def test_service_condition_does_not_block_a_list_of_ids(deployment, monkeypatch):
    monkeypatch.setenv("SKEWLINE_WHERE", "type=charge.succeeded")
    output = deployment.import_rows([{"id": "p1", "label": 1}])
    assert "--where type=charge.succeeded was not applied" in output
    assert load_labels(deployment) == {"p1": True}


def test_id_derived_from_an_enveloped_event_is_kept(deployment, tmp_path):
    event = {"schema": None, "payload": {"amount": 1, "shop": "a"}}
    stored_id = _hash_event(json.dumps(event, separators=",:").encode())
    send_labels(deployment.bus, "skewline", [Label(id=stored_id, label=False, event=event)])
    (tmp_path / "in").write_text(format_lines([event | {"label": 1}]))
    deployment.run_command("labels", "import", tmp_path / "in")
    assert load_labels(deployment) == {stored_id: True}


def test_misspelled_fraud_value_sends_nothing(deployment):
    rows = [{"id": "p1", "reason": "fraudulent"}, {"id": "p2", "reason": ""}]
    flags = ["--label", "reason", "--fraud-value"]
    assert "never occurs" in deployment.import_rows(rows, *flags, "frad", expected_exit_code=1)
    assert not deployment.bus.get_partition_count(deployment.topics.labels)
    deployment.import_rows(rows, *flags, "fraudulent")
    assert load_labels(deployment) == {"p1": True, "p2": False}


def test_export_is_imported_from_a_workbook(deployment, tmp_path):
    deployment.import_rows([PAYMENTS[0] | {"label": 1}])
    deployment.run_command("labels", "export", tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    (tmp_path / "in").write_bytes(build_workbook({"Notes": [["March"]], "Labels": rows}))
    copy = Deployment(tmp_path)
    copy.run_command("labels", "import", tmp_path / "in")
    assert [case.event for case in copy.load_cases().values()] == [
        case.event for case in deployment.load_cases().values()
    ]


@pytest.mark.parametrize("file_format", ["workbook", "utf-16", "directory"])
def test_final_ids_are_imported(deployment, tmp_path, file_format):
    path = tmp_path / "in"
    if file_format == "directory":
        path.mkdir()
        pl.DataFrame({"id": [7, 8]}).write_parquet(path / "part-0.parquet")
    elif file_format == "workbook":
        path.write_bytes(build_workbook({"a": [["id"], [7], [8]]}))
    else:
        path.write_text("id\n7\n8", "utf-16")
    flags = ["--final", "--timeout", "0", "--encoding", "utf-16"]
    deployment.run_command("labels", "import", path, *flags)
    labels = [json.loads(value) for _, value in read_records(deployment.bus, "skewline.labels")]
    assert [(label["id"], label["label"]) for label in labels] == [("7", True), ("8", True)]


def test_feed_publishes_envelopes_in_utf8(run_command, memory_bus, tmp_path):
    event = {"op": "c", "after": {"id": "p1", "shop": "Café"}}
    line = json.dumps(event | {"reason": "stolen"}, ensure_ascii=False)
    (tmp_path / "in").write_text(line, "windows-1252")
    flags = ["feed", tmp_path / "in", "--events", "payments", "--id", "id", "--linger", "0.01s"]
    flags += ["--label", "reason", "--fraud-value", "stolen"]
    assert "--encoding" in run_command(*flags, expected_exit_code=1)
    run_command(*flags, "--encoding", "windows-1252")
    [(key, value)] = read_records(memory_bus, "payments")
    assert (key, json.loads(value)) == (b"p1", event)


@pytest.mark.parametrize("name", ["card", "after.card"])
@pytest.mark.parametrize(
    "event",
    [
        {"card": "c1"},
        {"op": "c", "after": '{"card": "c1"}'},
        {"schema": {}, "payload": {"op": "u", "before": {"card": "c1"}, "after": {"card": "c2"}}},
        {"NewImage": {"card": {"S": "c1"}}},
        {"notificationItems": [{"NotificationRequestItem": {"card": "c1"}}]},
    ],
)
def test_match_finds_an_event_that_is_stored_with_its_envelope(name, event):
    assert EventMatcher(name, "c1").match_event("p1", event, {})
    assert not EventMatcher(name, "c3").match_event("p1", event, {})
