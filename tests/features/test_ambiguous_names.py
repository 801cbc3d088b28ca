"""In `data.x`, `data` is either a removed envelope or an object of the event."""

import pytest

from skewline.events.unwrapper import EventUnwrapper
from skewline.features.event_selector import EventSelector
from skewline.features.id_reader import IdReader
from skewline.features.named_reader import NamedFieldReader
from skewline.settings.filters import FilterSettings
from tests.support.envelopes import WRAPPERS
from tests.support.pipeline import PipelineHarness, encode_values


def read_values(reader, events):
    [values] = reader.read_columns(encode_values(events))[1].values()
    return values


def test_event_with_its_own_data_does_not_fall_back_to_the_top_level():
    reader = NamedFieldReader(["data.account"])
    events = [
        {"account": "platform", "data": data} for data in ({"account": "a1"}, {"account": None}, {})
    ]
    assert read_values(reader, events) == ["a1", None, None]
    assert read_values(reader, [events[2], {"account": "a2"}]) == [None, "a2"]


def test_id_does_not_fall_back_to_a_numeric_feature():
    events = [{"id": 1, "data": {"id": "p1"}}, {"id": 2, "data": {}}]
    assert read_values(IdReader(["data.id"], {("id",): float}), events) == ["p1", None]


@pytest.mark.parametrize("earlier_events", [[], [{"data": {"id": "p0"}}], [{"id": "p0"}]])
@pytest.mark.parametrize(
    ("name", "wrapper_name", "data", "expected_id"),
    [
        ("data.id", None, {"note": "a"}, None),
        ("data.id", None, {"iD": "p2"}, "p2"),
        ("data.id", "connect_debezium", {"note": "a"}, None),
        ("payload.data.id", "connect", {"note": "a"}, None),
        ("data.id", "cloud_event", {"note": "a"}, "p1"),
        ("Data.ID", "cloud_event_base64", {"note": "a"}, "p1"),
        ("data.id", "cloud_event", {"id": "p2"}, "p2"),
    ],
)
def test_only_an_event_from_a_data_envelope_falls_back_to_the_top_level(
    earlier_events, name, wrapper_name, data, expected_id
):
    reader = IdReader([name])
    read_values(reader, earlier_events)
    event = WRAPPERS.get(wrapper_name, dict)({"id": "p1", "amount": 1, "data": data})
    values = EventUnwrapper([name]).unwrap_values(encode_values([event])).values
    assert read_values(reader, [b"{", *values]) == [expected_id]


def test_condition_on_a_cloud_event_is_independent_of_earlier_events():
    events = [{"data": {"kind": "a"}}, WRAPPERS["cloud_event"]({"kind": "a", "data": {"n": 1}})]
    selector = EventSelector(FilterSettings(where=["data.kind=a"]))
    assert not selector.select_events(encode_values(events)).skip_reasons


def test_envelope_marker_is_no_field_of_the_model():
    events = [{"id": f"p{n}", "amount": n % 7, "data": {"n": n % 5}} for n in range(100)]
    plain_pipeline = PipelineHarness(id="id").score_first_events(events)
    pipeline = PipelineHarness(id="data.id").score_first_events(
        list(map(WRAPPERS["cloud_event"], events))
    )
    assert pipeline.model.layout.fields == plain_pipeline.model.layout.fields
    assert pipeline.read_messages("scores") == plain_pipeline.read_messages("scores")
