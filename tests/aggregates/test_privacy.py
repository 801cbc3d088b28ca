import pytest

from skewline.errors import SkewlineError
from skewline.names import TOPIC_KINDS
from skewline.settings.commands import ReplaySettings, RunSettings
from skewline.settings.load import load_settings
from tests.aggregates.reference import generate_events, probe_store
from tests.aggregates.test_pipeline import count_mismatches, get_label_aggregates, start_pipeline
from tests.support.pipeline import PipelineHarness

RUN_SETTINGS = {"brokers": "unused:1", "events": "events", "settings_class": RunSettings}


def add_check_digit(digits):
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(digits)))
    return digits + str(-total % 10)


@pytest.fixture
def key_file(tmp_path):
    (path := tmp_path / "entity.key").write_text("0123456789abcdef0123456789abcdef\n")
    return path


def read_all_bytes(pipeline, kinds=TOPIC_KINDS):
    return b"".join(value or b"" for kind in kinds for _, value, _ in pipeline.read_records(kind))


@pytest.mark.parametrize("batch_size", [1, 200])
@pytest.mark.parametrize(
    ("field", "format_value"),
    [
        ("payer", lambda index: add_check_digit(f"4111111111{index:05}")),
        ("payer", lambda index: int(add_check_digit(f"5500000000{index:05}"))),
        ("payer", lambda index: f"user{index}@example.com"),
        ("payer", lambda index: f"+44 7700 900{index:03}"),
        ("payer", lambda index: f"(555) 010-{index:04}"),
        ("payer", lambda index: f"192.0.2.{index}"),
        ("payer", lambda index: f"2001:db8::{index}"),
        ("password", lambda index: f"hunter{index}"),
        ("customerPhone", lambda index: 7700900000 + index),
    ],
)
def test_private_entity_without_key_stops_the_scorer_before_any_output(
    field, format_value, batch_size
):
    pipeline = PipelineHarness(**RUN_SETTINGS, entity=field)
    output = pipeline.score_events([{field: format_value(index)} for index in range(batch_size)])
    assert "--entity-hash-key-file" in pipeline.scorer.fatal_error
    assert str(format_value(0)) not in pipeline.scorer.fatal_error
    assert (output.records, output.offsets) == ([], {})


@pytest.mark.parametrize(
    "format_value",
    [
        str,
        lambda index: 4000_0000_0000_0001 + 7919 * index,
        lambda index: f"434505******{index:04}",
    ],
)
def test_opaque_entity_needs_no_key_and_one_odd_value_stops_nothing(format_value):
    events = [{"id": index, "payer": format_value(index)} for index in range(200)]
    pipeline = start_pipeline(events, **RUN_SETTINGS, entity="payer", time=None, amount=None)
    pipeline.score_events([{"id": "odd", "payer": "someone@example.com"}])
    assert pipeline.scorer.fatal_error is None
    assert len(pipeline.read_messages("scores")) == 201


def test_partly_private_entity_stops_the_scorer_even_if_its_first_value_is_opaque():
    pipeline = start_pipeline(
        [{"payer": "u0"}], **RUN_SETTINGS, entity="payer", time=None, amount=None
    )
    for index in range(1, 13):
        pipeline.score_events([{"payer": f"u{index}" if index % 4 else f"u{index}@example.com"}])
    assert "--entity-hash-key-file" in pipeline.scorer.fatal_error


def test_redacted_entity_keeps_its_label_aggregates_in_a_replay():
    events = generate_events(50)
    pipeline = start_pipeline(events, settings_class=ReplaySettings, label="y", redact="card")
    pipeline.step_trainer([{"id": events[0]["id"], "label": True}], fit=False)
    assert get_label_aggregates(pipeline, events[0])[0] == 1


def test_redacted_entity_is_aggregated_and_in_no_topic(key_file):
    events = [event | {"card": f"private-{event['card']}"} for event in generate_events(300)]
    pipeline = start_pipeline(events, **RUN_SETTINGS, redact="card", entity_hash_key_file=key_file)
    pipeline.step_trainer([{"id": e["id"], "label": e["shop"] == "busy"} for e in events[:100]])
    assert count_mismatches(pipeline, events) == 0
    assert b"private-" not in read_all_bytes(pipeline)
    assert b"busy" in read_all_bytes(pipeline, ["state"])
    assert b"busy" not in read_all_bytes(pipeline, ["models", "changelog", "snapshots"])


def test_new_key_resets_the_table_and_new_redaction_removes_the_public_hashes(key_file):
    events = generate_events(100)
    pipeline = start_pipeline(events, **RUN_SETTINGS)
    pipeline.step_trainer([{"id": events[0]["id"], "label": True}])
    pipeline.score_events([])
    public_hash = dict(pipeline.cases.get(events[0]["id"]).event.entity_hashes)["card"].encode()
    pipeline.restart(redact="card", entity_hash_key_file=key_file)
    pipeline.step_trainer()
    assert pipeline.has_logged("--entity card has another hash key")
    assert (
        probe_store(pipeline.aggregate_store, pipeline.settings, events[:1])[0]["count_1w(card)"]
        == 0
    )
    assert public_hash in read_all_bytes(pipeline, ["state"])
    assert public_hash not in b"".join(pipeline.read_compacted("state").values())


@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ({"entity": "user.email", "redact": "email"}, "--entity-hash-key-file"),
        ({"entity": "card", "amount": "total", "redact": "total"}, "cannot be redacted"),
        ({"entity": "Ref", "id": "ref"}, "cannot be an --entity"),
        ({"entity": "card,CARD"}, "twice"),
        ({"entity": "card*"}, "name one field"),
        ({"entity": "a,b,c,d,e,f,g,h,i"}, "the limit is 8"),
    ],
)
def test_invalid_entity_settings_are_refused_at_once(flags, expected_text):
    with pytest.raises(SkewlineError, match=expected_text):
        load_settings(RunSettings, RUN_SETTINGS | flags)


def test_short_key_is_refused_and_replay_needs_no_key(key_file):
    key_file.write_text("secret\n")
    with pytest.raises(SkewlineError, match="has 6 bytes"):
        load_settings(RunSettings, RUN_SETTINGS | {"entity_hash_key_file": key_file})
    assert load_settings(
        ReplaySettings, {"label": "y", "entity": "email", "redact": "email"}
    ).entity
