import csv

import pytest

from skewline.admin import import_progress
from skewline.admin.labels import load_stored_cases, send_labels
from skewline.bus.provision import provision_topics
from skewline.events.redaction import EventRedactor
from skewline.messages.public import Label
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from tests.support.topics import read_messages, write_records


@pytest.fixture
def import_final(run_command, tmp_path):
    def run(text, *options, **arguments):
        (tmp_path / "in").write_text(text)
        return run_command("labels", "import", tmp_path / "in", "--final", *options, **arguments)

    return run


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("id\n007\np2\n", [True, True]),
        ("id,\n007,\np2,\n", [True, True]),
        ("007\r\n\r\np2", [True, True]),
        ("Disputes\nID;amount;shop;reason\n007;5,5;a;stolen\np2;7;b;\n", [True, True]),
        ('{"id": "007", "amount": 5}\n{"id": "p2"}\n', [True, True]),
        ("id,label,amount\n007,1,5\np2,0,7\n", [True, False]),
    ],
)
def test_rows_are_sent_as_final_labels_by_id(import_final, memory_bus, text, expected_labels):
    assert "0 joined, 2 pending" in import_final(text)
    assert read_messages(memory_bus, "skewline.labels") == [
        {"id": event_id, "label": label, "source": "import", "final": True}
        for event_id, label in zip(["007", "p2"], expected_labels, strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "options", "expected_error"),
    [
        ("id,isFraud\np1,0\n", [], "pass --label isFraud"),
        ("id,amount\np1,5\n", ["--label", "outcome"], "no column 'outcome'"),
        ("id,label,source,event\np1,false,ann,\n", [], "omit --final"),
        ("payment\np1\n", [], "no column 'id'"),
        (
            "id,changed_at,source,previous_label,new_label,final\np1,,a,,false,false\n",
            [],
            "audit trail",
        ),
    ],
)
def test_ambiguous_file_sends_nothing(import_final, memory_bus, text, options, expected_error):
    assert expected_error in import_final(text, *options, expected_exit_code=1)
    assert not memory_bus.get_partition_count("skewline.labels")


def test_ids_that_a_spreadsheet_wrote_as_decimals_are_sent_as_integers(import_final, memory_bus):
    import_final("id,reason\n10040.0,a\n10041.0,b\n")
    assert [label["id"] for label in read_messages(memory_bus, "skewline.labels")] == [
        "10040",
        "10041",
    ]


def test_import_reports_states_when_trainer_is_idle(import_final, memory_bus, monkeypatch):
    monkeypatch.setattr(import_progress, "SEARCH_IDLE_TIMEOUT_SECONDS", 0.01)
    fields = {"updated_at": 0, "label": True, "final": True}
    cases = [
        Case(id="p1", event=StoredEvent(b"{}"), **fields),
        Case(id="p2", **fields),
        Case(id="p3", is_archive_searched=True, **fields),
        Case(id="p4", updated_at=0, forgotten=True),
    ]
    records = {f"case/{case.id}".encode(): case.encode() for case in cases}
    records[b"progress"] = TrainerCheckpoint(next_label_offset=5).encode()
    topics = provision_topics(memory_bus, "skewline", ["state"])
    write_records(memory_bus, topics.state, list(records.values()), keys=list(records))
    output = import_final("id\np1\np1\np2\np3\np4\n")
    assert "Of 4 ids: 1 joined, 1 pending, 1 unknown or too old.\n1 were rejected" in output


def test_rejected_label_is_reported_when_the_topic_ends_past_the_trainer_offset(
    import_final, memory_bus, monkeypatch
):
    """With --chargeback-where, a transaction marker follows the trainer's last label."""
    monkeypatch.setattr(import_progress, "IDLE_TIMEOUT_SECONDS", 0.01)
    topics = provision_topics(memory_bus, "skewline", ["state"])
    checkpoint = TrainerCheckpoint(next_label_offset=1).encode()
    write_records(memory_bus, topics.state, [checkpoint], keys=[b"progress"])
    wait_for_joins = import_progress.wait_for_joins

    def wait_after_later_record(*arguments):
        send_labels(memory_bus, "skewline", [Label(id="later", label=True)])
        return wait_for_joins(*arguments)

    monkeypatch.setattr(import_progress, "wait_for_joins", wait_after_later_record)
    assert "0 pending, 0 unknown or too old.\n1 were rejected" in import_final("id\np1\n")


def test_export_has_revisions_and_import_keeps_metadata(run_command, memory_bus, tmp_path):
    chargeback = Label(
        id="a",
        label=True,
        source="bank",
        final=True,
        event={"a": 1},
        label_origin="archive",
        labelled_at="2026-01-02T03:04:05Z",
    )
    send_labels(memory_bus, "skewline", [Label(id="a", label=False, source="ann"), chargeback])
    run_command("labels", "export", tmp_path / "revisions.csv", "--revisions")
    rows = list(csv.DictReader((tmp_path / "revisions.csv").read_text().splitlines()))
    assert all(row.pop("changed_at") > "2025" for row in rows)
    assert [list(row.values()) for row in rows] == [
        ["a", "ann", "", "false", "false", "false"],
        ["a", "bank", "false", "true", "true", "false"],
    ]
    run_command("labels", "export", tmp_path / "labels.csv")
    run_command("labels", "import", tmp_path / "labels.csv", "--name", "copy")
    [case] = load_stored_cases(memory_bus, Topics("copy"), EventRedactor([]), StepOutput())
    assert (case.final, case.origin) == (True, "archive")
    assert case.labelled_at == chargeback.labelled_at.timestamp()
