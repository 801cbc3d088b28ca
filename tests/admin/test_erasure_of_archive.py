"""`labels forget --match` finds the archived rows of a value that has no entity hash."""

import httpx
import pytest

from skewline.admin.erasure import by_match
from skewline.admin.explain import load_explanation
from skewline.errors import SkewlineError
from skewline.settings.explain import ExplainSettings
from skewline.step_output import StepOutput
from tests.admin.test_erasure_by_match import (
    CUSTOMER,
    erase,
    format_report,
    generate_events,
    start_pipeline,
    step_roles,
)
from tests.support.review_server import ReviewServerHarness
from tests.support.topics import write_records


def archive_events(pipeline, events):
    """The events are in no other topic that the command searches."""
    pipeline.score_events(events)
    pipeline.bus.delete_records(pipeline.topics.candidates)
    pipeline.restart()


def list_origins(pipeline, event_ids):
    pipeline.step_trainer([{"id": key, "label": True, "final": True} for key in event_ids])
    step_roles(pipeline, 60)
    cases = list(map(pipeline.cases.get, event_ids))
    assert not any(case.forgotten for case in cases)
    return [case.origin for case in cases]


def start_numeric_pipeline():
    events = [{"id": f"e{i}", "customer": i * 37 % 61 * 1.5, "amount": i % 7} for i in range(300)]
    pipeline = start_pipeline(events, budget="0.01%")
    assert pipeline.model.layout.group_names_by_kind()["number"].count("customer")
    return pipeline


@pytest.mark.parametrize("entity", [(), ("customer",)], ids=["no entity", "later entity"])
def test_archived_row_is_neither_explained_nor_shown_nor_joined(entity):
    pipeline = start_pipeline(generate_events("e", 300), budget="0.01%")
    archive_events(pipeline, generate_events("archived", 2, customer="rare"))
    pipeline.restart(entity=entity)
    pipeline.score_events(generate_events("new", 2))
    step_roles(pipeline, 86_400)
    report = erase(pipeline, "customer=rare")
    assert report.event_ids == set()
    pipeline.restart()
    server = ReviewServerHarness(pipeline.bus, "skewline")
    try:
        url = f"{server.start()}/api/case"
        statuses = [httpx.get(url, params={"id": f"archived{i}"}).status_code for i in range(2)]
    finally:
        server.stop()
    assert statuses == [404, 200]
    settings = ExplainSettings(brokers="unused:1")
    with pytest.raises(SkewlineError, match="was erased"):
        load_explanation(pipeline.bus, settings, "archived0", pipeline.now, StepOutput())
    assert list_origins(pipeline, ["archived0", "archived1"]) == [None, "archive"]
    assert report.exit_code == 0
    assert "archived events: 1\n" in format_report(pipeline, report)
    assert erase(pipeline, "customer=rare").archived_event_count == 0


def test_row_that_is_archived_during_the_command_is_erased():
    pipeline = start_pipeline(generate_events("e", 300), budget="0.01%")
    batches = [generate_events("late", 2)]

    def sleep(_):
        if batches:
            archive_events(pipeline, batches.pop())
        step_roles(pipeline)

    assert erase(pipeline, sleep=sleep).exit_code == 0
    assert list_origins(pipeline, ["late0", "late1"]) == [None, "archive"]


@pytest.mark.parametrize(
    ("value", "exit_code", "origin"), [(1_000_003, 0, None), (100_000_003, 4, "archive")]
)
def test_number_matches_unless_rounding_makes_it_ambiguous(value, exit_code, origin):
    pipeline = start_numeric_pipeline()
    archive_events(pipeline, [{"id": f"a{i}", "customer": value + i, "amount": 1} for i in (0, 1)])
    assert erase(pipeline, f"customer={value}").exit_code == exit_code
    assert list_origins(pipeline, ["a0", "a1"]) == [origin, "archive"]


def test_rows_without_the_field_are_counted():
    pipeline = start_pipeline(ignore="customer")
    report = erase(pipeline)
    assert report.exit_code == 4
    assert "100 archived events that lack customer" in format_report(pipeline, report)


def test_field_in_a_list_is_searched_in_every_item_of_a_stored_event():
    events = [
        event | {"payers": [{"name": event["shop"]}, {"name": event["customer"]}]}
        for event in generate_events("e", 100)
    ]
    report = erase(start_pipeline(events), f"payers.name={CUSTOMER}")
    assert (len(report.event_ids), report.exit_code) == (20, 4)


def test_too_many_archived_rows_are_refused_and_nothing_is_sent(monkeypatch):
    monkeypatch.setattr(by_match, "_MAX_ARCHIVED_EVENT_COUNT", 19)
    pipeline = start_pipeline()
    label_count = len(pipeline.read_records("labels"))
    with pytest.raises(SkewlineError, match="more than 19 archived events"):
        erase(pipeline)
    assert len(pipeline.read_records("labels")) == label_count


def test_truncated_text_does_not_erase_another_value_with_the_same_prefix():
    pipeline, prefix = start_pipeline(generate_events("e", 300), budget="0.01%"), "x" * 250
    archive_events(pipeline, generate_events("a", 2, f"{prefix}1", other_customer=f"{prefix}2"))
    report = erase(pipeline, f"customer={prefix}1")
    assert list_origins(pipeline, ["a1"]) == ["archive"]
    assert (report.exit_code, report.undecided_row_count) == (4, 2)


def test_unreadable_archive_block_makes_the_erasure_incomplete():
    pipeline = start_pipeline(generate_events("e", 300), budget="0.01%")
    write_records(pipeline.bus, pipeline.topics.archive, [b"not a block"])
    report = erase(pipeline)
    assert report.exit_code == 4
    assert "1 unreadable records of the archive" in format_report(pipeline, report)
