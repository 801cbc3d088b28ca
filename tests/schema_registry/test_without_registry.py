import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer

from skewline.errors import SkewlineError
from skewline.events.parsing import InvalidEventError
from skewline.events.wire_format import WireDecoder
from skewline.messages.topics import Topics
from skewline.scorer.binary_record_buffer import BinaryRecordBuffer
from skewline.scorer.event_validator import EventValidator
from skewline.step_output import StepOutput
from tests.schema_registry.conftest import create_decoder
from tests.schema_registry.producers import RecordSerializer, build_record_batch, decode_events

JSON, AVRO = b'{"a":1}', b"\x00\x00\x00\x00\x07\x02"
GUID_HEADERS = [("__value_schema_id", b"\x01" * 17)]


class BufferHarness:
    def __init__(self, *, has_model=True):
        self._decoder, self._has_model = WireDecoder(), has_model
        self.buffer = BinaryRecordBuffer(self._decoder, "events")
        self._now, self._next_offset = 0.0, 0
        self.released_offsets, self.dead_letter_offsets = [], []

    def poll_records(self, records, *, idle_seconds=0):
        """Poll `records`, and then nothing once a second."""
        for polled_records in [records, *[[]] * idle_seconds]:
            batch = build_record_batch(polled_records, self._next_offset)
            self._next_offset += len(polled_records)
            batch = self.buffer.release_records(batch, self._now, has_model=self._has_model)
            self._now += bool(idle_seconds)
            self.released_offsets += batch.offsets
            errors = self._decoder.decode_values(batch).errors
            self.dead_letter_offsets += [batch.offsets[row] for row in errors]
        return self


def test_plain_json_is_returned_without_a_copy():
    batch = build_record_batch([JSON, None, b"", b'{"broken'])
    values, errors = WireDecoder().decode_values(batch)
    assert (values is batch.values, errors) == (True, {})


def test_json_with_a_schema_id_is_read(server):
    serializer, config = RecordSerializer(server.url), {}
    records = serializer.serialize_json([{"a": 1}])
    config["schema.id.serializer"] = header_schema_id_serializer
    records += serializer.serialize_json([{"a": 2}], **config)
    records += [b"\x01" + b"\n" * 16 + b' { "a": 3}', b' {"a": 4}']
    assert decode_events(WireDecoder(), records) == [{"a": number} for number in (1, 2, 3, 4)]


def test_other_invalid_values_are_left_to_the_json_parser():
    records = [b"\x00avro", '{"a":1}'.encode("utf-16-be"), bytes(20), b"\x01" * 20, b"[]"] * 20
    assert WireDecoder().decode_values(build_record_batch(records)) == (records, {})


@pytest.mark.parametrize(
    "record", [AVRO, AVRO[:5] + b"{\x14\xae", (b"\x02", GUID_HEADERS), (b"{", GUID_HEADERS)]
)
def test_many_binary_records_raise_and_one_is_an_error(record):
    with pytest.raises(SkewlineError, match="set --schema-registry-url"):
        WireDecoder().decode_values(build_record_batch([record] * 10))
    errors = WireDecoder().decode_values(build_record_batch([JSON, record])).errors
    assert {row: error.cause for row, error in errors.items()} == {1: "unknown_schema"}


def test_url_none_dead_letters_every_binary_record():
    assert len(create_decoder("none").decode_values(build_record_batch([AVRO] * 50)).errors) == 50


@pytest.mark.parametrize("batch_size", [1, 7, 4000])
@pytest.mark.parametrize("new_records", [[AVRO], [AVRO, None], [AVRO] + [JSON] * 9])
def test_migration_stops_at_the_first_binary_record(batch_size, new_records):
    harness, records = BufferHarness(), [JSON] * 150 + new_records * 30
    for start in range(0, len(records), batch_size):
        harness.poll_records(records[start : start + batch_size])
        if harness.buffer.fatal_error:
            break
    assert "--schema-registry-url" in harness.buffer.fatal_error
    assert harness.released_offsets == list(range(150))


@pytest.mark.parametrize("batch_size", [1, 4000])
def test_sparse_binary_records_are_dead_letters(batch_size):
    harness, records = BufferHarness(has_model=False), ([AVRO] + [JSON] * 19) * 30
    for start in range(0, len(records), batch_size):
        harness.poll_records(records[start : start + batch_size])
    harness.poll_records([], idle_seconds=3)
    assert harness.buffer.fatal_error is None
    assert harness.released_offsets == list(range(600))
    assert harness.dead_letter_offsets == list(range(0, 600, 20))


@pytest.mark.parametrize(
    ("records", "has_model"), [([AVRO], False), ([AVRO] * 3, True), ([JSON, *[AVRO] * 3], False)]
)
def test_few_binary_records_stop_an_idle_scorer_until_json_follows(records, has_model):
    harness = BufferHarness(has_model=has_model).poll_records(records, idle_seconds=16)
    assert (bool(harness.buffer.fatal_error), harness.dead_letter_offsets) == (True, [])
    restarted = BufferHarness(has_model=has_model).poll_records([*records, JSON], idle_seconds=3)
    assert restarted.buffer.fatal_error is None
    assert len(restarted.dead_letter_offsets) == records.count(AVRO)


def test_last_record_of_a_json_topic_is_a_dead_letter_and_the_next_ones_are_withheld():
    harness = BufferHarness().poll_records([JSON, AVRO], idle_seconds=16)
    assert (harness.dead_letter_offsets, harness.buffer.wait_reason) == ([1], None)
    for _ in range(2):
        harness.poll_records([AVRO], idle_seconds=600)
        assert "--schema-registry-url" in harness.buffer.wait_reason
        assert harness.buffer.fatal_error is None
    harness.poll_records([AVRO])
    assert harness.buffer.fatal_error
    assert harness.released_offsets == [0, 1]


def test_slow_mixed_topic_stops_after_nine_dead_letters():
    harness = BufferHarness()
    for _ in range(19):
        harness.poll_records([AVRO, JSON], idle_seconds=5)
    assert harness.buffer.fatal_error
    assert len(harness.dead_letter_offsets) == 9


@pytest.mark.parametrize("cause", ["unknown_schema", "too_large"])
def test_dead_letter_keeps_only_the_schema_id(cause):
    # Masking misses this card number, because the next field's length is the digit 0.
    payload = b"\x204111111111111111" + b"0" + b"x" * 24
    batch = build_record_batch([AVRO[:5] + payload, (payload, GUID_HEADERS)])
    topics, output = Topics("test"), StepOutput()
    errors = dict.fromkeys([0, 1], InvalidEventError(cause, ""))
    EventValidator(topics, include_payload=True).reject_rows(batch, errors, output)
    assert output.get_values(topics.dead_letters) == [AVRO[:5], b"\x01" * 17]
