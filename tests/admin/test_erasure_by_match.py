"""`labels forget --match` leaves nothing of a customer, and keeps the other customers."""

from contextlib import nullcontext

import numpy as np
import pytest

from skewline.admin.erasure.by_match import erase_matching_events
from skewline.admin.erasure.matcher import hash_entity
from skewline.aggregates.hashing import hash_pairs
from skewline.errors import SkewlineError
from skewline.messages.aggregates import ErasureBlock
from skewline.messages.records import ProducerBatch
from skewline.names import TOPIC_KINDS
from skewline.settings.commands import ForgetSettings, RunSettings
from tests.support.in_process_cli import invoke_cli
from tests.support.pipeline import PipelineHarness

CUSTOMER, ADDRESS = "Zq8xKw3v", "Elm Row"
CUSTOMER_HASH = hash_entity("customer", CUSTOMER, None)
CARD, SIMILAR_CARD = "4111111111111111", "4111110000091111"


def generate_events(prefix, count, customer=CUSTOMER, other_customer=None):
    """Every fifth event is the customer's."""
    return [
        {
            "id": f"{prefix}{index}",
            "customer": (other_customer or f"c{index % 7}") if index % 5 else customer,
            "address": f"street {index % 3}" if index % 5 else ADDRESS,
            "shop": f"s{index % 4}",
            "amount": index % 17,
        }
        for index in range(count)
    ]


def start_pipeline(events=None, **settings):
    settings = {"brokers": "unused:1", "events": "events", "budget": "10%"} | settings
    pipeline = PipelineHarness(settings_class=RunSettings, **settings)
    pipeline.score_events(events or generate_events("e", 100))
    for _ in range(3):
        step_roles(pipeline, 10)
    pipeline.step_trainer([{"id": f"e{index}", "label": index < 6} for index in range(12)])
    step_roles(pipeline)
    return pipeline


def step_roles(pipeline, seconds=1):
    pipeline.now += seconds
    pipeline.step_trainer()
    pipeline.score_events([])


def erase(pipeline, match=f"customer={CUSTOMER}", timeout_seconds=20, sleep=None, **settings):
    settings = ForgetSettings(brokers="unused:1", **settings)
    sleep = sleep or (lambda _: step_roles(pipeline))
    return erase_matching_events(pipeline.bus, settings, match, timeout_seconds, sleep)


def format_report(pipeline, report):
    return "\n".join(report.format_lines(pipeline.bus, pipeline.topics))


def list_forgotten_ids(pipeline):
    return {case.id for case in pipeline.cases if case.forgotten}


def list_customer_ids(prefix, count):
    return {f"{prefix}{index}" for index in range(0, count, 5)}


def list_customer_keys():
    customer_key = np.array([int(CUSTOMER_HASH, 16)], np.uint64)
    shop_keys = np.array([int(hash_entity("shop", f"s{i}", None), 16) for i in range(4)], np.uint64)
    pair_keys = [hash_pairs(customer_key, shop_keys), hash_pairs(shop_keys, customer_key)]
    return np.concatenate([customer_key, *pair_keys])


def count_customer_rows(pipeline):
    tables = pipeline.aggregate_store.tables.all_tables.values()
    return sum(
        np.isin(table.get_keys()[table.get_use_times() >= 0], list_customer_keys()).sum()
        for table in tables
    )


def find_compacted_topics(pipeline, contents):
    return {
        kind
        for kind in ("state", "models", "snapshots", "offsets")
        for value in pipeline.read_compacted(kind).values()
        if any(content in value for content in contents)
    }


@pytest.fixture
def key_file(tmp_path):
    (path := tmp_path / "entity.key").write_text("0123456789abcdef" * 2)
    return path


@pytest.mark.parametrize("entity", [("customer", "shop"), ("shop", "customer")])
def test_no_topic_has_the_entity_after_compaction_or_gains_its_value(entity):
    pipeline = start_pipeline(entity=entity)
    pipeline.write_record("models", b"pin", pipeline.model.encode())
    step_roles(pipeline, 86_400)
    contents = [CUSTOMER.encode(), ADDRESS.encode(), *map(np.uint64.tobytes, list_customer_keys())]
    assert find_compacted_topics(pipeline, contents) == {"state", "models", "snapshots"}
    assert count_customer_rows(pipeline) == 6
    row_count = pipeline.aggregate_store.tables.row_count
    record_counts = {kind: len(pipeline.read_records(kind)) for kind in TOPIC_KINDS}

    report = erase(pipeline)

    assert report.exit_code == 0
    assert list_forgotten_ids(pipeline) == report.event_ids == list_customer_ids("e", 100)
    assert find_compacted_topics(pipeline, contents) == set()
    for kind, record_count in record_counts.items():
        assert CUSTOMER not in repr(pipeline.read_records(kind)[record_count:])
    assert pipeline.read_records("dead-letters") == []
    text = format_report(pipeline, report)
    assert CUSTOMER not in text + repr(pipeline.log_messages)
    for line in ("sample: 20", "and the pin", "the entity's row", "candidates: 7 hours"):
        assert line in text
    for _ in range(2):
        assert count_customer_rows(pipeline) == 0
        assert pipeline.aggregate_store.tables.row_count == row_count - 5
        pipeline.restart()
    assert pipeline.cases.label_count == 9


def test_field_that_is_no_entity_matches_by_value():
    pipeline = start_pipeline()
    report = erase(pipeline, f"Customer={CUSTOMER}")
    assert list_forgotten_ids(pipeline) == list_customer_ids("e", 100)
    assert "archived events: 20" in format_report(pipeline, report)
    assert report.exit_code == 0


def test_erasure_by_field_that_is_no_entity_is_complete_without_an_archive():
    assert erase(start_pipeline(archive_retention="0")).exit_code == 0


def test_category_value_is_erased_from_a_model_that_outlived_its_events():
    pipeline = start_pipeline(generate_events("unlabelled", 100))
    for event_id in list_customer_ids("unlabelled", 100):
        pipeline.trainer.state.uniform_sample.remove(event_id)
    forget_labels = [{"id": case.id, "forget": True} for case in pipeline.cases if case.query]
    pinned_model = pipeline.model
    pipeline.step_trainer(forget_labels)
    pinned_model = pinned_model.model_copy(update={"label_sequence": pipeline.model.label_sequence})
    pipeline.write_record("models", b"pin", pinned_model.encode())
    step_roles(pipeline)
    pipeline.bus.delete_records(pipeline.topics.candidates)
    assert find_compacted_topics(pipeline, [CUSTOMER.encode()]) == {"models"}
    assert erase(pipeline).event_ids == set()
    assert find_compacted_topics(pipeline, [CUSTOMER.encode()]) == set()


def test_unknown_value_keeps_the_pin():
    pipeline = start_pipeline(entity=("customer",))
    pipeline.write_record("models", b"pin", pipeline.model.encode())
    report = erase(pipeline, "customer=unknown customer")
    assert (report.exit_code, report.event_ids, report.has_aggregates) == (0, set(), False)
    assert b"pin" in pipeline.read_compacted("models")


def test_request_without_a_trainer_is_applied_later_also_to_events_in_flight():
    pipeline = start_pipeline(entity=("customer", "shop"))
    report = erase(pipeline, timeout_seconds=0)
    assert report.exit_code == 3
    assert "Not erased yet" in format_report(pipeline, report)
    pipeline.score_events(generate_events("unread", 100))
    pipeline.score_events(generate_events("unpublished", 1))
    pipeline.restart_trainer()
    step_roles(pipeline)
    pipeline.now += 1
    pipeline.score_events(generate_events("other", 10, customer="c1"))
    assert b'"unpublished0"' in pipeline.read_records("candidates")[-1][1]
    for _ in range(2):
        step_roles(pipeline)
        assert find_compacted_topics(pipeline, [CUSTOMER.encode()]) == set()
        assert CUSTOMER not in repr(pipeline.trainer._pool.list_candidates())
        assert count_customer_rows(pipeline) == 0
        pipeline.restart_trainer()


def test_later_events_are_new_data_although_the_request_is_read_again():
    pipeline = start_pipeline(entity=("customer", "shop"))
    scored_at = pipeline.now
    erase(pipeline)
    _, request, _ = pipeline.read_records("labels")[-1]
    pipeline.restart()
    pipeline.now += 1
    assert pipeline.trainer.state.is_entity_erased(["0" * 16, CUSTOMER_HASH], scored_at)
    assert not pipeline.trainer.state.is_entity_erased([CUSTOMER_HASH], pipeline.now)
    pipeline.score_events(generate_events("new", 100))
    pipeline.step_trainer([request])
    step_roles(pipeline)
    assert find_compacted_topics(pipeline, [CUSTOMER.encode()]) >= {"state"}
    assert count_customer_rows(pipeline) == 5


def test_archived_rows_of_the_entity_join_no_chargeback():
    pipeline = start_pipeline(generate_events("e", 1000), entity=("customer",), budget="0.1%")
    pipeline.score_events(generate_events("archived", 20))
    step_roles(pipeline, 60)
    assert not erase(pipeline).event_ids & {"archived0", "archived5"}
    pipeline.restart()
    event_ids = [f"archived{index}" for index in range(6)]
    pipeline.step_trainer([{"id": key, "label": True, "final": True} for key in event_ids])
    step_roles(pipeline, 60)
    origins = [pipeline.cases.get(key).origin for key in event_ids]
    assert origins == [None, *["archive"] * 4, None]


@pytest.mark.parametrize("earlier_entity", [(), ("customer",)], ids=["no entity", "public key"])
def test_rows_from_before_the_entity_or_its_key_join_no_chargeback(tmp_path, earlier_entity):
    (key_path := tmp_path / "entity.key").write_text("0123456789abcdef")
    pipeline = start_pipeline(generate_events("e", 1000), entity=earlier_entity, budget="0.01%")
    pipeline.score_events(generate_events("archived", 2))
    pipeline.restart(entity=("customer",), entity_hash_key_file=key_path)
    pipeline.score_events(generate_events("new", 2))
    pipeline.now += 86_400
    step_roles(pipeline)
    erase(pipeline, entity_hash_key_file=key_path)
    pipeline.step_trainer([{"id": f"archived{i}", "label": True, "final": True} for i in range(2)])
    assert [pipeline.cases.get(f"archived{i}").origin for i in range(2)] == [None, "archive"]


def test_cases_from_the_archive_that_lack_the_field_are_reported_as_not_searched():
    pipeline = start_pipeline(generate_events("e", 1000), ignore="customer", budget="0.01%")
    pipeline.score_events(generate_events("archived", 2))
    pipeline.step_trainer([{"id": "archived0", "label": True, "final": True}])
    report = erase(pipeline)
    assert report.exit_code == 4
    assert "1 cases that were joined from the archive" in format_report(pipeline, report)


def test_block_that_commits_after_an_erasure_does_not_restore_the_entity():
    pipeline = start_pipeline(entity=("customer", "shop"))
    late_block = next(value for key, value, _ in pipeline.read_records("changelog") if key)
    hashes = list_customer_keys()[:1].tobytes()
    erasure = ErasureBlock(created_at=pipeline.now, erasure_id="a", hashes=hashes)
    for key, value in [(None, erasure.encode()), (b"late", late_block)]:
        pipeline.bus.write(ProducerBatch(pipeline.topics.changelog, [key], [value]))
        pipeline.score_events([])
    for _ in range(2):
        assert count_customer_rows(pipeline) == 0
        pipeline.restart()


def test_snapshot_is_pending_without_a_scorer():
    pipeline = start_pipeline(entity=("customer",))
    erase(pipeline, timeout_seconds=0)
    report = erase(pipeline, timeout_seconds=0.3, sleep=lambda _: pipeline.step_trainer())
    assert report.is_snapshot_pending
    assert report.exit_code == 3


@pytest.mark.parametrize("redact", [(), ("customer",)])
def test_private_entity_matches_by_hash_and_only_with_the_right_key(key_file, redact):
    events = generate_events("e", 100, CARD, SIMILAR_CARD)
    settings = {"entity": ("customer",), "entity_hash_key_file": key_file, "redact": redact}
    pipeline = start_pipeline(events, **settings)
    label_count = len(pipeline.read_records("labels"))
    with pytest.raises(SkewlineError, match="another key"):
        erase(pipeline, f"customer={CARD}")
    assert len(pipeline.read_records("labels")) == label_count
    assert erase(pipeline, f"customer={CARD}", entity_hash_key_file=key_file).exit_code == 0
    assert list_forgotten_ids(pipeline) == list_customer_ids("e", 100)


def test_masked_field_without_a_hash_matches_no_event_and_is_reported():
    pipeline = start_pipeline(generate_events("e", 100, CARD, SIMILAR_CARD))
    report = erase(pipeline, f"customer={CARD}")
    assert (report.exit_code, list_forgotten_ids(pipeline)) == (4, set())
    assert "100 events whose masked customer" in format_report(pipeline, report)


def test_id_field_erases_an_id_that_only_the_archive_could_have():
    pipeline = start_pipeline()
    assert erase(pipeline, "id=archived", id="id").exit_code == 0
    assert list_forgotten_ids(pipeline) == {"archived"}


def test_command_refuses_what_cannot_match_and_sends_nothing(monkeypatch):
    pipeline = start_pipeline(entity=("shop",), redact=("address",))
    monkeypatch.setattr("skewline.cli.forget.open_bus", lambda _: nullcontext(pipeline.bus))
    monkeypatch.setenv("SKEWLINE_MATCH", f"customer={CUSTOMER}")
    label_count = len(pipeline.read_records("labels"))
    command = ["labels", "forget", "--brokers", "unused:1"]
    for arguments, exit_code, message in [
        (["--match", f"custmer={CUSTOMER}"], 1, "did you mean customer?"),
        (["--match", f"address={CUSTOMER}"], 1, "address is redacted"),
        (["--match", "customer=411111******1111"], 1, "unmasked value"),
        (["--match", "shop=N/A"], 1, "placeholder"),
        (["--match", CUSTOMER], 1, "FIELD=VALUE"),
        (["--match", "shop=s1", "--match", "shop=s2"], 2, "one --match"),
        (["--match", "shop=s1", "e1"], 2, "one --match"),
        (["--match", "shop=s1", "--timeout", "soon"], 2, "--timeout"),
        ([], 2, "one --match"),
    ]:
        output = invoke_cli(*command, *arguments, expected_exit_code=exit_code)
        assert message in output
        assert CUSTOMER not in output
    assert len(pipeline.read_records("labels")) == label_count
    output = invoke_cli(*command, "--match", "shop=s1", "--timeout", "0.1s", expected_exit_code=3)
    assert "Found 25 stored events" in output
