import json
import time
import tracemalloc

import pytest

from skewline.features import observations
from skewline.features.decoder import Decoder
from skewline.features.layout_inference import infer_layout
from skewline.messages.layout import Field, Layout
from skewline.messages.stored_event import StoredEvent
from skewline.settings.learning import FieldSettings
from tests.support.pipeline import encode_values

WIDE_LAYOUT = Layout(
    fields=tuple(Field(name=f"f{n}", path=("o", f"f{n:05}"), kind="number") for n in range(1000))
)


def build_wide_event(field_count, **overrides):
    return json.dumps({"o": {f"f{n:05}": n % 7 for n in range(field_count)} | overrides}).encode()


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "extra_fields",
    [{"x": "x" * 50_000}, {"x": [0.5] * 2000}, {f"f{n}": 0.5 for n in range(1000)}],
    ids=["string", "array", "fields"],
)
def test_inference_memory_is_bounded(extra_fields, monkeypatch):
    monkeypatch.setattr(observations, "MAX_SAMPLE_BYTES", 2**19)
    sample = encode_values([{"a": n % 7} | extra_fields for n in range(200)])
    assert measure_peak_bytes(lambda: infer_layout(sample, FieldSettings())) < 4 * 2**20


def test_sample_is_reduced_if_probed_events_are_small(monkeypatch):
    monkeypatch.setattr(observations, "MAX_SAMPLE_BYTES", 2**19)
    sample = [b"{}" if n % 50 == 0 else build_wide_event(1000) for n in range(101)]
    assert 1 < observations.collect_sample_values(sample).event_count < 15


def test_decoding_memory_is_bounded_for_large_imported_events():
    field = Field(name="c", path=("c",), kind="category", category_frequencies={"x": 1})
    events = [StoredEvent(json.dumps({"C": "y" * 240_000}).encode())] * 200
    decoder = Decoder(Layout(fields=(field,)))
    assert measure_peak_bytes(lambda: decoder.decode_features(events)) < 16 * 2**20


def test_decoding_time_is_proportional_to_parsing_time_for_unread_fields():
    decoder, events = Decoder(WIDE_LAYOUT), [build_wide_event(10_000)] * 10

    def measure_cpu_seconds(function):
        start = time.thread_time()
        function(events)
        return time.thread_time() - start

    decode_seconds, parse_seconds = (
        min(measure_cpu_seconds(function) for _ in range(3))
        for function in (decoder.decode, lambda events: list(map(json.loads, events)))
    )
    assert decode_seconds < 2.5 * parse_seconds


@pytest.mark.parametrize("value", [None, "2.5", "text", [1], float("nan"), 10**400], ids=range(6))
def test_unread_fields_do_not_change_result(value):
    narrow, wide = (
        Decoder(WIDE_LAYOUT).decode([build_wide_event(count, f00003=value), b"[]", None, b"{}"])
        for count in (1000, 3000)
    )
    assert wide.features.tolist() == narrow.features.tolist()
    assert wide.wrong_type_counts == narrow.wrong_type_counts
    assert wide.rejected_rows.keys() == {1, 2}
