from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skewline.features.decoder import Decoder
from skewline.features.spelling_scanner import SpellingScanner
from skewline.messages.layout import Field, Layout
from tests.support.pipeline import PipelineHarness, encode_values

LAYOUT = Layout(fields=(Field(name="a", path=("a",), kind="number"),))


def decode_ids(decoder, events):
    return decoder.decode(encode_values(events)).ids


@pytest.mark.parametrize("layout", [Layout(), LAYOUT], ids=["no_model", "model"])
@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("ID", {"id": 7}),
        ("transactionid", {"transactionId": "7"}),
        ("Order No", {"order_no": 7}),
        ("a1.b.id", {"A1.b": {"Id": 7}}),
        ("a1.b.id", {"a1": {"B.id": 7}}),
        ("ID", {"schema": {}, "payload": {"id": 7}}),
        ("id", {"payload.id": 7}),
        ("id", {"id": None, "ID": 7}),
        ("payload", {"payload": "7"}),
        ("payload", {"schema": {}, "payload": {"payload": 7}}),
        ("ID", b'{"id": 7, "x": NaN}'),
        ("ID", b'{"\\u0069d": 7}'),
        ("NÚMERO", {"número": 7}),
    ],
)
def test_id_is_found_in_any_spelling(layout, name, event):
    decoder = Decoder(layout, name)
    for _ in range(2):
        assert decode_ids(decoder, [b"{", {"x": {"id": 1}}, event]) == [None, "7"]


def test_id_is_found_in_more_spellings_than_are_compiled():
    keys = list(map("".join, product(*zip("orderid", "ORDERID", strict=True))))
    assert decode_ids(Decoder(LAYOUT, "orderid"), [{key: key} for key in keys]) == keys


@pytest.mark.parametrize("earlier_key_count", [0, 1, 100])
def test_choice_between_unconventional_spellings_is_independent_of_earlier_events(
    earlier_key_count,
):
    decoder = Decoder(LAYOUT, "orderid")
    keys = list(map("".join, product(*zip("orderid", "ORDERID", strict=True))))
    for key in keys[1 : 1 + earlier_key_count]:
        decode_ids(decoder, [{key: 0}])
    events = [{"orderiD": 1, "ORDERId": 2}, {"ORDERId": None, "orderiD": 1}]
    assert decode_ids(decoder, events[:1]) + decode_ids(decoder, events[1:]) == ["2", "1"]


@pytest.mark.parametrize(
    "name", ["orderid", "ORDERID", "data.orderid", "NewImage.orderid.S", "orderid.$oid"]
)
def test_conventional_spelling_needs_no_second_decode(name, monkeypatch):
    decoder, events = Decoder(LAYOUT, name), [{"orderid": 1, "a": 1}]
    decode_ids(decoder, events)
    monkeypatch.delattr(SpellingScanner, "find_values")
    assert decode_ids(decoder, events) == ["1"]


def test_type_wrapper_is_read_after_an_event_without_it():
    decoder = Decoder(LAYOUT, "orderid.S")
    assert decode_ids(decoder, [{"orderid": 1}, {"orderid": {"S": 2}}]) == ["1", "2"]


def test_number_feature_is_unchanged_if_it_is_id_in_other_letter_case():
    decoded = Decoder(LAYOUT, "A").decode([b'{"a": 5}'])
    assert (decoded.ids, decoded.unscaled_numbers.tolist()) == (["5"], [[5]])


members = st.dictionaries(st.sampled_from(["id", "ID", "Id", "iD"]), st.none() | st.integers(0, 9))


@settings(max_examples=60)
@given(st.lists(members | st.builds(dict, payload=members), min_size=2, max_size=4))
def test_id_is_independent_of_earlier_events(events):
    decoder = Decoder(LAYOUT, "ID")
    for event in events:
        assert decode_ids(decoder, [event]) == decode_ids(Decoder(LAYOUT, "ID"), [event])


@pytest.mark.parametrize("event", [{"id": 1, "a": 1}, {"a": 1, "customer": {"id": 1}}])
def test_event_with_known_keys_is_not_scanned(event, monkeypatch):
    decoder = Decoder(LAYOUT, "ID")
    expected = decode_ids(decoder, [event] * 9)
    monkeypatch.delattr(SpellingScanner, "_scan_event")
    assert decode_ids(decoder, [event] * 9) == expected


def test_scores_and_queries_carry_id_in_other_letter_case():
    harness = PipelineHarness(id="ID").run_windows(3)
    for kind in ("scores", "queries"):
        ids = {message["id"] for message in harness.read_messages(kind)}
        assert ids
        assert ids <= harness.labels_by_id.keys()
