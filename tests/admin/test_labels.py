import csv
import gzip
import hashlib
import json

import pytest

from skewline.admin import label_export
from skewline.admin.labels import load_stored_cases, send_labels
from skewline.bus.provision import provision_topics
from skewline.events.redaction import EventRedactor
from skewline.messages.public import Label
from skewline.messages.state import Case, TrainerCheckpoint
from skewline.messages.stored_event import StoredEvent
from skewline.messages.topics import Topics
from skewline.step_output import StepOutput
from tests.events.card_numbers import generate_ids
from tests.support.topics import read_messages, write_records
from tests.test_released_topics import FIXTURE_PATHS

UNUSUAL_TEXTS = [" a ", "0042", "1e5", "7.0", " ", "NA", "null", "=1+1", "'=x", "-5", "-a", "Total"]
UNUSUAL_TEXTS += ['"q', "a\r\nb", "a\rb", "a,b;c", "\ufeffx", "1,234", "true"]
CARD_NUMBERS = ["4111111111111111", "5555555555554444", "4012888888881881", "378282246310005"]
CARD_NUMBERS += ["6011111111111117", "5105105105105100", "4242424242424242", "371449635398431"]


def load_state(bus, name):
    cases = load_stored_cases(bus, Topics(name), EventRedactor([]), StepOutput())
    labels = [
        (case.id, case.label, case.source, case.event) for case in cases if not case.forgotten
    ]
    return labels, {case.id for case in cases if case.forgotten}


def publish_trained_model(bus):
    """Its features include `amount`, `risk` and `shop.kind`."""
    release = json.loads(gzip.decompress(FIXTURE_PATHS[0].read_bytes()))
    key, value = [record for record in release["topics"]["models"] if record[0].isdigit()][-1]
    topics = provision_topics(bus, "skewline", ["labels", "models"])
    write_records(bus, topics.models, [value.encode()], keys=[key.encode()])


@pytest.fixture
def import_text(run_command, memory_bus, tmp_path):
    def run(text, *options, **arguments):
        (tmp_path / "in").write_text(text)
        output = run_command("labels", "import", tmp_path / "in", *options, **arguments)
        has_topic = memory_bus.get_partition_count("skewline.labels")
        return output, read_messages(memory_bus, "skewline.labels") if has_topic else []

    return run


@pytest.mark.parametrize("texts", [UNUSUAL_TEXTS, ["0042", "1e5"], CARD_NUMBERS, []])
def test_export_and_import_preserve_state(run_command, memory_bus, tmp_path, texts):
    labels = [
        Label(id=text, label=index % 3 == 0, source=text, event={"a": text} if index % 2 else None)
        for index, text in enumerate(texts)
    ]
    erasures = [Label(id=f"{text}!", label=None, forget=True) for text in UNUSUAL_TEXTS]
    send_labels(memory_bus, "skewline", labels + erasures)
    path, config_path = tmp_path / "labels.csv", tmp_path / "config.yaml"
    config_path.write_text("id: payment.id\nlabel: Class\n")
    run_command("labels", "export", path, "--config", config_path)
    run_command("labels", "import", path, "--config", config_path, "--name", "copy")
    assert load_state(memory_bus, "copy") == load_state(memory_bus, "skewline")
    assert len(load_state(memory_bus, "copy")[1]) == len(erasures)
    with path.open(newline="") as file:
        assert sum(bool(row["id"] or row["label"]) for row in csv.DictReader(file)) == len(labels)


@pytest.mark.parametrize("file_name", ["labels.csv", "link.csv"])
def test_failed_export_keeps_earlier_file(
    run_command, memory_bus, tmp_path, monkeypatch, file_name
):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    send_labels(memory_bus, "skewline", [Label(id="a", label=True)])
    (tmp_path / "labels.csv").write_text("earlier")
    (tmp_path / "link.csv").symlink_to("labels.csv")
    monkeypatch.setattr(label_export, "_format_case", raise_disk_full)
    run_command("labels", "export", tmp_path / file_name, expected_exit_code=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


def test_export_redacts_stored_events(run_command, memory_bus, tmp_path):
    topics = provision_topics(memory_bus, "skewline", ["labels", "state"])
    event = StoredEvent(b'{"amount":1,"customer":{"city":"Oslo"}}')
    records = [Case(id="a", updated_at=0, label=True, event=event), TrainerCheckpoint()]
    write_records(
        memory_bus,
        topics.state,
        [record.encode() for record in records],
        keys=[b"case/a", b"progress"],
    )
    run_command("labels", "export", tmp_path / "out.csv", "--redact", "city")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert json.loads(row["event"]) == {"amount": 1, "customer": {}}


def test_export_refuses_if_state_was_lost(run_command, memory_bus, tmp_path):
    publish_trained_model(memory_bus)
    run_command("labels", "export", tmp_path / "out.csv", expected_exit_code=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bad_line", ['{"id": 2, "label": 1, "a"', "[1]", "text", '{"a":1}{"a":2}'])
def test_import_rejects_invalid_json_line(import_text, bad_line):
    text = f'{{"id": 1, "label": 1, "a": 1}}\n\n{bad_line}\n'
    output, labels = import_text(text, expected_exit_code=1)
    assert "line 3 cannot be imported" in output
    assert not labels


@pytest.mark.parametrize("columns", ["reason", "Reviewer,reviewedAt", "note,chargeback_date"])
def test_annotations_are_not_an_event(import_text, columns):
    cells = ",stolen" * len(columns.split(","))
    output, labels = import_text(f"id,label,{columns}\na,1{cells}\nb,{cells}\n")
    assert labels == [{"id": "a", "label": True, "source": "import"}]
    assert "1 labels sent: 0 with an event, 1 without" in output
    assert "1 rows have no label" in output


@pytest.mark.parametrize(
    ("columns", "is_event"), [("Grund,Bearbeiter,x", False), ("Amount,risk,shop.kind", True)]
)
def test_live_layout_decides_what_is_an_event(import_text, memory_bus, columns, is_event):
    publish_trained_model(memory_bus)
    _, [label] = import_text(f"id,label,{columns}\na,1,1,2,x\n")
    assert ("event" in label) == is_event


def test_import_reads_event_column_and_masks_source(import_text):
    line = {"id": "a", "label": 1, "note": "x", "source": CARD_NUMBERS[0], "event": {"amount": 1}}
    _, [label] = import_text(json.dumps(line))
    assert (label["source"], label["event"]) == ("411111******1111", {"amount": 1})


def test_import_skips_and_reports_totals_row(import_text):
    output, labels = import_text("id,amount,label\np1,5,1\np2,7,0\nTotal,12,1\n")
    assert [label["id"] for label in labels] == ["p1", "p2"]
    assert "Skipped line 4" in output


def test_import_rejects_card_numbers_as_ids(import_text):
    text = "ref,amount,label\n" + "".join(f"{number},1,1\n" for number in CARD_NUMBERS)
    output, labels = import_text(text, "--id", "ref", expected_exit_code=1)
    assert "set --id" in output
    assert not labels
    assert CARD_NUMBERS[0] not in output


@pytest.mark.parametrize(
    "text",
    [
        'id,label,forgotten_ids\na,true,"[""b""]"\n',
        'id, label, source, event, forgotten_ids\na, true, , , "[""b""]"\n',
    ],
)
def test_edited_export_keeps_erasures(import_text, memory_bus, text):
    import_text(text)
    assert load_state(memory_bus, "skewline") == ([("a", True, None, None)], {"b"})


def test_default_id_is_independent_of_other_rows(import_text, memory_bus):
    rows = [f"{order},1,1\n" for order in generate_ids(60)]
    for row_count in (60, 6, 12):
        import_text("order,amount,label\n" + "".join(rows[:row_count]))
    assert len(load_state(memory_bus, "skewline")[0]) == len(rows)


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_import_reuses_default_id_of_earlier_release(import_text, memory_bus, is_forgotten):
    def hash_event(amount):
        event_json = f'{{"pan":"411111******1111","cvv":987,"amount":{amount}}}'
        return "import:" + hashlib.sha256(event_json.encode()).hexdigest()[:24]

    send_labels(memory_bus, "skewline", [Label(id=hash_event(1), label=True, forget=is_forgotten)])
    rows = "".join(f"{CARD_NUMBERS[0]},987,{amount},1\n" for amount in (1, 2))
    _, [_, repeated_label, new_label] = import_text("pan,cvv,amount,label\n" + rows)
    assert repeated_label["id"] == hash_event(1)
    assert new_label["id"] != hash_event(2)


@pytest.mark.parametrize("first_line", ["# exported today", '5, "label": 1}'])
def test_import_names_invalid_first_json_line(import_text, first_line):
    text = f'{first_line}\n{{"id": 1, "label": 1, "a": 1}}\n'
    assert "line 1 cannot be imported" in import_text(text, expected_exit_code=1)[0]


def test_import_resolves_names_on_each_json_line(import_text):
    _, labels = import_text('{"id":"a","label":1,"x":1}\n{"ID":"b","Label":0,"x":2}\n')
    assert [(label["id"], label["label"]) for label in labels] == [("a", True), ("b", False)]
    assert labels[1]["event"] == {"ID": "b", "x": 2}
