import json
import shlex
from collections import Counter

import numpy as np
import pytest
import yaml

from skewline.demo.simulator import AGGREGATE_FLAGS, AGGREGATE_SETTINGS, PATTERNS, CardStream
from skewline.events.redaction import EventRedactor
from tests.generated import ROOT
from tests.support.in_process_cli import invoke_cli


def generate_events(stream, row_count):
    return [event for chunk in stream.generate_rows(row_count) for event in chunk.events]


def test_rows_depend_on_seed_and_not_on_row_count():
    events = generate_events(CardStream(), 2500)
    assert len(events) == 2500
    assert generate_events(CardStream(), 1234) == events[:1234]
    assert generate_events(CardStream(seed=1), 1234) != events[:1234]


def test_last_pattern_starts_at_given_row():
    stream = CardStream(fraud_rate=0.03, new_pattern_at=5000)
    chunks, patterns = zip(*stream.generate_rows_and_patterns(10_000), strict=True)
    patterns = np.concatenate(patterns)
    assert set(patterns[:5000]) == set(range(len(PATTERNS) - 1))
    assert set(patterns[5000:]) == set(range(len(PATTERNS)))
    assert np.array_equal(np.concatenate([chunk.labels for chunk in chunks]), patterns > 0)
    assert (patterns[:5000] > 0).mean() == pytest.approx(0.03, rel=0.5)


def test_card_count_sets_population_size():
    def count_cards(card_count):
        events = generate_events(CardStream(card_count=card_count), 2000)
        return len({json.loads(event)["card"]["id"] for event in events})

    assert count_cards(100) == 100
    assert count_cards(10**9) > 1800


def test_genuine_payments_have_shared_and_missing_devices_and_one_busy_shop():
    events = list(map(json.loads, generate_events(CardStream(fraud_rate=0), 5000)))
    online_events = [event for event in events if event["channel"] == "online"]
    assert any(event["device"] is None for event in online_events)
    pairs = {(event["device"]["id"], event["card"]["id"]) for event in events if event["device"]}
    assert max(Counter(device for device, _ in pairs).values()) == 3
    assert max(Counter(event["merchant"]["id"] for event in events).values()) > 500


def test_events_hold_no_private_value():
    events = generate_events(CardStream(), 2000)
    assert list(map(EventRedactor([]).redact_json, events)) == events


def test_compose_file_aggregates_simulated_fields():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    for name, value in AGGREGATE_SETTINGS.items():
        expected_text = value if type(value) is str else ",".join(value)
        assert services["skewline"]["environment"][f"SKEWLINE_{name.upper()}"] == expected_text


def test_simulate_prints_command_whose_flags_replay_suggests(tmp_path):
    command = invoke_cli("simulate", tmp_path / "my cards.jsonl", "--events", 1000).splitlines()[-1]
    assert "Suggested flags" not in invoke_cli(*shlex.split(command)[1:])
    summary = invoke_cli(*shlex.split(command.removesuffix(AGGREGATE_FLAGS))[1:])
    assert f"Suggested flags    {AGGREGATE_FLAGS}\n" in summary
