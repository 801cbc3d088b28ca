import os
import signal
import subprocess

import pytest

from skewline.admin.feed import Feed
from tests.admin.test_labels import CARD_NUMBERS
from tests.support.processes import CLI_COMMAND
from tests.support.topics import read_messages

OPTIONS = ["--events", "payments", "--label", "fraud", "--linger", "0s"]
VALID_LINES = '{"id": 1, "fraud": 0}\n' * 6000


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_LINES + '{"id": 1, "fraud": "maybe"}', "row 6001"),
        (VALID_LINES + '{"id": 1, "fra', "line 6001"),
        (VALID_LINES + f'{{"id": "{"x" * 2**20}"}}', "line 6001"),
        ("id,fraud\n" + ",0\n".join([*CARD_NUMBERS, ""]), "contains card numbers"),
    ],
    ids=["label", "json", "size", "card"],
)
def test_invalid_file_publishes_nothing(
    run_command, memory_bus, tmp_path, content, expected_message
):
    (tmp_path / "in").write_text(content)
    output = run_command("feed", tmp_path / "in", "--id", "id", *OPTIONS, expected_exit_code=1)
    assert expected_message in output
    assert not memory_bus.get_partition_count("payments")


def test_pipe_is_published_without_units_and_totals(run_command, memory_bus):
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "w") as pipe:  # noqa: PTH123
        pipe.write("id,amount,fraud\n,EUR,\np1,5,1\np2,7,0\nTotal,12,\n")
    with open(read_descriptor):  # noqa: PTH123
        output = run_command("feed", f"/dev/fd/{read_descriptor}", *OPTIONS)
    assert "Skipped lines 2, 5" in output
    assert [event["id"] for event in read_messages(memory_bus, "payments")] == ["p1", "p2"]


def test_interrupt_during_write_reports_exact_count(run_command, memory_bus, tmp_path, monkeypatch):
    def write_after_signal(*arguments, write_events=Feed._write_events):
        signal.raise_signal(signal.SIGINT)
        write_events(*arguments)

    monkeypatch.setattr(Feed, "_write_events", write_after_signal)
    (tmp_path / "in").write_text("\n" + VALID_LINES)
    output = run_command("feed", tmp_path / "in", *OPTIONS, expected_exit_code=130)
    assert "after 5,000 of 6,000 rows, up to and including line 5001" in output
    assert len(read_messages(memory_bus, "payments")) == 5000


def test_interrupt_on_idle_pipe_exits(tmp_path):
    os.mkfifo(path := tmp_path / "in")
    command = [*CLI_COMMAND, "feed", path, "--brokers", "unused:9092", *OPTIONS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, path.open("w"):
        process.send_signal(signal.SIGINT)
        assert "0 events sent" in process.communicate(timeout=30)[0]
    assert process.returncode == 130


@pytest.mark.parametrize(("linger", "expects_hint"), [("0s", False), ("0.1s", True)])
def test_missing_queries_are_reported_only_after_waiting_for_them(
    run_command, tmp_path, linger, expects_hint
):
    (tmp_path / "in").write_text('{"id": 1, "fraud": 0}\n')
    output = run_command("feed", tmp_path / "in", *OPTIONS, "--linger", linger)
    assert ("No query was received" in output) == expects_hint
