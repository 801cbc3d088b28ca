import json

import pytest

from skewline.messages.records import ProducerBatch

TOPIC = "skewline.scores"


def write_scores(bus, decisions):
    """Write one score for each decision, with its index as its id."""
    values = [
        json.dumps({"id": str(index), "flagged": bool(decision), "decision": decision}).encode()
        for index, decision in enumerate(decisions)
    ]
    write_values(bus, values)


def write_values(bus, values):
    bus.create_topic(TOPIC, 1, {})
    bus.create_writer().write(ProducerBatch(TOPIC, [None] * len(values), values))


def parse_ids(output):
    return [int(json.loads(line)["id"]) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ([], [0, 1, 2, 3, 4]),
        (["--count", 2], [3, 4]),
        (["--flagged"], [0, 2, 3]),
        (["--decision", "block"], [0, 2]),
        (["--decision", "block", "--count", 1], [2]),
    ],
)
def test_latest_matches_are_printed_oldest_first(run_command, memory_bus, options, expected_ids):
    write_scores(memory_bus, ["block", None, "block", "review", None])
    assert parse_ids(run_command("tail", *options)) == expected_ids


def test_records_that_are_not_scores_are_skipped(run_command, memory_bus):
    write_scores(memory_bus, [None])
    write_values(memory_bus, [None, b"", b"[]", b'{"id": "\xff", "flagged": true}', b"{"])
    assert parse_ids(run_command("tail")) == [0]


def test_search_is_limited_to_the_latest_records(run_command, memory_bus, monkeypatch):
    monkeypatch.setattr("skewline.admin.latest_scores.SEARCH_OFFSET_COUNT", 2)
    write_scores(memory_bus, ["block", None, None])
    output = run_command("tail", "--flagged", expected_exit_code=1)
    assert f"no score matches in the last 2 records of {TOPIC}" in output


def test_missing_and_empty_topics_are_errors(run_command, memory_bus):
    assert f"{TOPIC} does not exist" in run_command("tail", expected_exit_code=1)
    memory_bus.create_topic(TOPIC, 1, {})
    assert f"{TOPIC} has no scores" in run_command("tail", expected_exit_code=1)
