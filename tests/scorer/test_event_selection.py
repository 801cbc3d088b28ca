import json

import pytest

from skewline import metrics
from skewline.errors import SkewlineError
from skewline.events.wire_format import WireDecoder
from skewline.features.event_selector import EventSelector
from skewline.messages.topics import Topics
from skewline.scorer.intake import Intake
from skewline.settings.commands import RunSettings
from skewline.settings.filters import ChargebackSettings
from skewline.settings.learning import LearningSettings
from skewline.settings.load import load_settings
from skewline.step_output import StepOutput
from tests.support.envelopes import (
    wrap_in_base64_cloud_event,
    wrap_in_cloud_event,
    wrap_in_connect_debezium,
    wrap_in_debezium,
    wrap_in_dynamodb,
)
from tests.support.in_process_cli import invoke_cli
from tests.support.payments import PaymentGenerator
from tests.support.pipeline import PipelineHarness, build_batch, encode_values

WEBHOOK_SETTINGS = {
    "id": "data.object.id",
    "where": ["type=charge.succeeded"],
    "chargeback_where": ["type=charge.dispute.created", "data.object.reason=fraudulent"],
    "chargeback_id": "data.object.charge",
}


class WebhookSettings(ChargebackSettings, LearningSettings):
    pass


def build_webhook(event_type, **fields):
    return {"type": event_type, "data": {"object": fields}}


def build_dispute(charge_id, reason="fraudulent"):
    return build_webhook("charge.dispute.created", id="dp", charge=charge_id, reason=reason)


def list_outcomes(events, **settings):
    selection = EventSelector(ChargebackSettings(**settings)).select_events(encode_values(events))
    outcomes = selection.skip_reasons | {row: e.cause for row, e in selection.errors.items()}
    return [outcomes.get(row, "scored") for row in range(len(events))]


@pytest.mark.parametrize(
    ("conditions", "expected_rows"),
    [
        (["kind=a"], [0]),
        (["KIND=a,b"], [0, 1]),
        (["kind!=a"], [1, 2, 3]),
        (["kind="], [2, 3]),
        (["kind!=", "n=5"], [0, 1]),
        (["n=2.50"], [2]),
        (["card.is_test=TRUE"], [0, 1]),
        (["items.sku=x"], [3]),
    ],
)
def test_where_selects_rows(conditions, expected_rows):
    events = [
        {"kind": "a", "n": 5, "card": {"is_test": True}},
        {"Kind": "b", "n": "5", "card.is_test": "true"},
        {"kind": None, "n": 2.5, "card": {"is_test": False}},
        {"items": [{"sku": "x"}]},
    ]
    outcomes = list_outcomes(events, where=conditions)
    assert outcomes == ["scored" if row in expected_rows else "where" for row in range(4)]


def test_only_inserts_and_snapshot_reads_are_scored_unless_where_names_the_operation():
    events = [wrap_in_debezium({"status": "paid"}, operation) for operation in "crudtm"]
    default_outcomes = ["scored"] * 2 + ["not_insert"] * 4
    assert list_outcomes(events) == default_outcomes
    assert list_outcomes(events, where=["after.status!=void"]) == default_outcomes
    assert list_outcomes(events, where=["op=c,r,u,d,t,m"]) == ["scored"] * 6
    assert list_outcomes(events[1:4], where=["payload.op=u"]) == ["where", "scored", "where"]
    assert list_outcomes(events[:3], where=["op=c,u", "before.status=paid"])[::2] == [
        "where",
        "scored",
    ]
    assert list_outcomes([wrap_in_dynamodb({"a": 1}, "MODIFY")]) == ["not_insert"]


def test_where_reads_the_envelope_before_the_event():
    events = [wrap_in_cloud_event({"type": "debit"}, "payment")]
    conditions = ["type=payment", "data.type=debit", "type=debit"]
    assert [list_outcomes(events, where=[text])[0] for text in conditions] == [
        *("scored", "scored", "where")
    ]


def test_invalid_record_is_an_error_and_tombstone_is_skipped_under_where():
    events = [b"{oops", None, {"schema": None, "payload": None}, b"", {"type": "other"}]
    assert list_outcomes(events, where=["type=charge"]) == [
        *("not_json", "tombstone", "tombstone", "empty", "where")
    ]


def test_database_update_can_be_a_chargeback():
    events = [wrap_in_debezium({"id": 7, "status": status}, "u") for status in ("lost", "paid")]
    settings = ChargebackSettings(chargeback_where=["status=lost"], chargeback_id="after.id")
    selection = EventSelector(settings).select_events(encode_values(events))
    assert selection.chargeback_ids == {0: "7"}
    assert selection.skip_reasons == {0: "chargeback", 1: "not_insert"}


def test_every_webhook_gets_one_outcome_and_only_payments_are_sampled_and_aggregated():
    pipeline = PipelineHarness(
        settings_class=WebhookSettings, entity=["data.object.card"], **WEBHOOK_SETTINGS
    )
    events = []
    for payment in pipeline.generate_payments(1000):
        events.append(build_webhook("charge.succeeded", card="c1", **payment))
        events.append(build_webhook("charge.refunded", card="c2", id=payment["id"], refund=1))
    events += [build_dispute("e5"), build_dispute("e6", "duplicate"), build_dispute(None)]
    events += [None, b"{oops"]
    pipeline.abort_events(events)
    pipeline.score_events(events)
    assert pipeline.read_messages("labels") == [], "the offsets are not committed yet"
    pipeline.step_trainer()
    assert pipeline.score_events([]).offsets == {0: len(events)}
    pipeline.step_trainer()

    assert [s["id"] for s in pipeline.read_messages("scores")] == list(pipeline.labels_by_id)
    reasons = metrics.EVENTS_SKIPPED.label_values
    assert {reason: pipeline.get_counter(metrics.EVENTS_SKIPPED, reason) for reason in reasons} == {
        "where": 1001,
        "not_insert": 0,
        "tombstone": 1,
        "chargeback": 1,
    }
    assert [
        (headers["cause"], int(headers["offset"]))
        for *_, headers in pipeline.read_records("dead-letters")
    ] == [("bad_label", 2002), ("not_json", 2004)]
    assert pipeline.read_messages("labels") == [
        {"id": "e5", "label": True, "final": True, "source": "chargeback"}
    ]
    assert json.loads(pipeline.cases.get("e5").event.json) == events[10]
    assert "refund" not in str(pipeline.read_messages("candidates"))
    assert pipeline.aggregate_store.tables.row_count == 1


def test_slices_of_a_batch_keep_each_outcome_with_its_offset():
    topics, payment = Topics(), build_webhook("charge.succeeded", id="p")
    intake = Intake(WebhookSettings(**WEBHOOK_SETTINGS), topics, WireDecoder())
    events = [build_dispute("a"), payment, None, payment, build_dispute("b"), b"{"]
    batch, output = intake.select_events(build_batch(events)), StepOutput()
    intake.publish_skipped_records(tail := batch.slice_rows(2, 6), output)
    assert [json.loads(value)["id"] for value in output.get_values(topics.labels)] == ["b"]
    assert (list(tail.events.offsets), list(tail.list_errors({}))) == ([3], [3])


def test_card_numbers_as_chargeback_ids_stop_the_scorer():
    pipeline = PipelineHarness(settings_class=WebhookSettings, **WEBHOOK_SETTINGS)
    output = pipeline.score_events([build_dispute("4111111111111111")] * 20)
    assert "--chargeback-id data.object.charge holds card" in pipeline.scorer.fatal_error
    assert not output.records


def test_misspelled_condition_is_logged():
    pipeline = PipelineHarness(where=["tpye=charge"])
    assert pipeline.score_events([{"type": "charge"}] * 1000).offsets == {0: 1000}
    assert pipeline.has_logged("The field tpye, which a condition names, is missing")
    assert pipeline.has_logged("None of the first 1,000 events matches --where tpye=charge")


def test_debezium_stream_gets_the_scores_and_queries_of_the_plain_stream():
    plain_pipeline = PipelineHarness(redact=["name"])
    pipeline = PipelineHarness(id="after.id", redact=["after.name"], ignore=["source.*"])
    for _ in range(3):
        payments = plain_pipeline.generate_payments(1000, name="A Person")
        pipeline.labels_by_id = plain_pipeline.labels_by_id
        plain_pipeline.score_events(payments)
        pipeline.score_events(
            [wrap_in_connect_debezium(event, operation) for event in payments for operation in "cu"]
        )
        for harness in (plain_pipeline, pipeline):
            harness.now += 10
            harness.step_trainer(harness.build_answers())
    assert len(scores := pipeline.read_messages("scores")) == 3000
    # Each insert is followed by an update, which has an offset and no score.
    plain_scores = plain_pipeline.read_messages("scores")
    assert scores == [score | {"offset": 2 * score["offset"]} for score in plain_scores]
    assert (events := [query["event"] for query in pipeline.read_messages("queries")])
    assert events == [query["event"] for query in plain_pipeline.read_messages("queries")]
    assert not [message for message in pipeline.log_messages if message.is_warning]


def test_redacted_field_of_the_old_row_is_not_reported_as_misspelled():
    pipeline = PipelineHarness(redact=["after.name", "before.name", "before.nmae"])
    for _ in range(2):
        payments = pipeline.generate_payments(1000, name="A Person")
        pipeline.score_events(list(map(wrap_in_connect_debezium, payments)))
        pipeline.step_trainer()
    assert pipeline.has_logged("--redact before.nmae matches no field")
    assert not pipeline.has_logged("--redact before.name")


def test_envelope_of_a_label_is_kept_unless_it_hides_a_redacted_field():
    pipeline = PipelineHarness(redact=["user.name", "x"])
    event = {"a": 1, "user": {"name": "A Person"}}
    # The redactor decodes only base64 that is long enough for a card number.
    events = [wrap_in_dynamodb(event), *map(wrap_in_base64_cloud_event, [event, {"x": 1}])]
    pipeline.step_trainer([{"id": n, "label": True, "event": e} for n, e in enumerate(events)])
    assert [json.loads(pipeline.cases.get(key).event.json) for key in "012"] == [
        wrap_in_dynamodb({"a": 1, "user": {}}),
        wrap_in_base64_cloud_event({"a": 1, "user": {}})
        | {"data_base64": "eyJhIjoxLCJ1c2VyIjp7fX0="},
        {},
    ]


def test_replay_leaves_the_score_of_a_skipped_row_empty(tmp_path):
    payments = PaymentGenerator()
    rows = [
        event | {"type": event_type, "fraud": payments.labels_by_id[event["id"]]}
        for event in payments(300)
        for event_type in ("charge", "refund")
    ]
    (path := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = ["replay", path, "--label", "fraud", "--scores", scores_path := tmp_path / "s.csv"]
    invoke_cli(*arguments, "--where", "type=charge")
    lines = scores_path.read_text().splitlines()[1:]
    assert [line.split(",")[2] == "" for line in lines] == [False, True] * 300


def test_conditions_load_from_a_variable_and_invalid_ones_are_refused(monkeypatch):
    flags = {"brokers": "unused:1", "events": "payments"}
    monkeypatch.setenv("SKEWLINE_WHERE", "op=c,r; status!=void")
    assert list(map(str, load_settings(RunSettings, flags).where)) == ["op=c,r", "status!=void"]
    for invalid_flags, message in [
        ({"where": ("amount>=5",)}, "expected FIELD=VALUE"),
        ({"where": ("type==a",)}, "expected FIELD=VALUE"),
        ({"chargeback_id": "charge"}, "require each other"),
        ({"chargeback_id": "charge", "chargeback_where": ("type=dispute",)}, "requires --id"),
    ]:
        with pytest.raises(SkewlineError, match=message):
            load_settings(RunSettings, flags | invalid_flags)


def test_object_or_list_is_present_unless_it_is_empty():
    events = [{"refund": value} for value in ({"id": 1}, [1], {}, [], None)]
    assert list_outcomes(events, where=["refund="]) == ["where"] * 2 + ["scored"] * 3


def test_condition_on_a_nested_field_does_not_match_a_top_level_field():
    events = [{"type": "a", "data": {"n": 1}}, {"type": "b", "data": {"type": "a"}}, {"type": "a"}]
    assert list_outcomes(events, where=["data.type=a"]) == ["where", "scored", "scored"]


def test_chargeback_id_inside_data_does_not_match_the_id_of_the_cloud_event():
    settings = ChargebackSettings(chargeback_where=["type=dispute"], chargeback_id="data.id")
    values = encode_values([wrap_in_cloud_event({"n": 1}, "dispute")])
    assert EventSelector(settings, ["id"]).select_events(values).errors[0].cause == "bad_label"


def test_condition_reads_the_old_row_of_a_deletion_and_inside_a_string():
    events = [wrap_in_debezium({"n": 1}, "d"), wrap_in_debezium('{"n": 1}', "u")]
    assert list_outcomes(events, where=["op=u,d", "before.n=1"]) == ["scored"] * 2


def test_list_of_several_events_is_skipped_if_its_envelope_excludes_it():
    events = [wrap_in_cloud_event([{"n": 1}] * 2, name) for name in ("other", "pay", "dispute")]
    settings = {"chargeback_where": ["type=dispute"], "chargeback_id": "n"}
    outcomes = list_outcomes(events, where=["type=pay", "n=1"], **settings)
    assert outcomes == ["where", "not_object", "not_object"]


def test_dead_letter_is_not_also_a_chargeback():
    settings = ChargebackSettings(where=["a=1"], chargeback_where=["b=1"], chargeback_id="b")
    selection = EventSelector(settings).select_events([b'{"a": "\xff", "b": 1}'])
    assert (list(selection.errors), selection.chargeback_ids) == ([0], {})
