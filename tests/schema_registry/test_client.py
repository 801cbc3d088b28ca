import json
import ssl
import sys

import pytest
from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer
from google.type.money_pb2 import Money

from skewline.errors import SkewlineError
from skewline.schema_registry.client import RegistryClient
from skewline.schema_registry.decoder import FAILURE_TTL_SECONDS, RegistryDecoder
from skewline.schema_registry.errors import RegistryUnavailableError
from skewline.settings.load import load_settings
from skewline.settings.schema_registry import SchemaRegistrySettings
from tests.schema_registry.conftest import create_decoder
from tests.schema_registry.producers import (
    RecordSerializer,
    build_record_batch,
    build_record_schema,
    decode_events,
)
from tests.schema_registry.server import RegistryServer
from tests.support.certificates import create_certificate

SCHEMA = build_record_schema(a="int")
VALUE = b"\x00\x00\x00\x00\x01\x02"
"""{"a": 1} under schema 1."""


def add_schema(server):
    server.schemas.append({"schema": json.dumps(SCHEMA)})


def get_causes(decoder, records):
    errors = decoder.decode_values(build_record_batch(records)).errors
    return [error.cause for error in errors.values()]


def test_schema_guid_is_read_from_the_header(server):
    serializer = RecordSerializer(server.url)
    config = {"schema.id.serializer": header_schema_id_serializer}
    records = [
        # These payloads start like a prefix and like JSON.
        *serializer.serialize_avro(SCHEMA, [{"a": 0}, {"a": -62}], **config),
        *serializer.serialize_protobuf([Money(), Money(units=2)], **config),
        *serializer.serialize_json([{"a": 3}], **config),
    ]
    assert [value for value, _ in records[:3]] == [b"\x00", b"{", b""]
    assert decode_events(create_decoder(server.url), records) == [
        *({"a": 0}, {"a": -62}),
        *({"currency_code": "", "amount": 0}, {"currency_code": "", "amount": 2}),
        {"a": 3},
    ]


def test_unknown_ids_and_guids_are_errors(decoder):
    records = [b"\x00\x7f\x00\x00\x00\x02", b"\x01" + b"\x77" * 20]
    assert get_causes(decoder, records) == ["unknown_schema"] * 2


def test_guid_is_unknown_to_a_registry_without_guids(server):
    server.supports_guids = False
    assert get_causes(create_decoder(server.url), [b"\x01" * 20]) == ["unknown_schema"]


def test_values_without_a_valid_prefix_cause_no_request(server):
    batch = build_record_batch(
        [b"\x00\xff\xff\xff\xff\x02", b"\x00\x00", b"\x01", b"", b"{}", None]
    )
    values, errors = create_decoder(server.url).decode_values(batch)
    assert (values is batch.values, errors, server.request_paths) == (True, {}, [])


def test_unknown_id_is_requested_again_only_after_its_ttl(server):
    clock_times = [0.0]
    client = RegistryClient(SchemaRegistrySettings(schema_registry_url=server.url), lambda: None)
    decoder = RegistryDecoder(client, lambda: clock_times[-1])
    assert get_causes(decoder, [VALUE] * 100) == ["unknown_schema"] * 100
    add_schema(server)
    assert get_causes(decoder, [VALUE]) == ["unknown_schema"]
    clock_times.append(FAILURE_TTL_SECONDS)
    assert decode_events(decoder, [VALUE]) == [{"a": 1}]
    server.forced_response = 500, b""
    clock_times.append(10**6)
    assert decode_events(decoder, [VALUE]) == [{"a": 1}]
    assert len(server.request_paths) == 2


def test_missing_reference_and_invalid_schema_are_errors(server):
    reference = SchemaReference("Card", "deleted", 1).to_dict()
    server.schemas += [{"schema": '"Card"', "references": [reference]}, {"schema": '"Card"'}]
    causes = get_causes(create_decoder(server.url), [VALUE, b"\x00\x00\x00\x00\x02\x02"])
    assert causes == ["unknown_schema", "undecodable"]


@pytest.mark.parametrize("value", [VALUE, b"\x01" + (1).to_bytes(16) + b"\x02"], ids=["id", "guid"])
def test_failed_responses_are_retriable(server, value):
    add_schema(server)
    decoder = create_decoder(server.url)
    for server.forced_response, expected_message in [
        ((500, {"error_code": 50001}), "HTTP 500"),
        ((502, {"error_code": 40403}), "HTTP 502"),
        ((429, b""), "HTTP 429"),
        ((403, {"error_code": 40301}), "permissions"),
        ((404, b"<html>Not Found</html>"), "HTTP 404; check the scheme and the path"),
        ((404, {"error_code": 404}), "HTTP 404"),
        ((302, b""), "HTTP 302"),
        *(((200, body), "not a schema") for body in (b"<html>Sign in</html>", b"", b"{}", b"[]")),
    ]:
        with pytest.raises(RegistryUnavailableError, match=expected_message):
            decode_events(decoder, [value])
    server.forced_response = None
    assert decode_events(decoder, [value]) == [{"a": 1}]


def test_protobuf_schema_as_text_is_retriable(server):
    server.supports_serialized_format = False
    records = RecordSerializer(server.url).serialize_protobuf([Money()])
    with pytest.raises(RegistryUnavailableError, match="format=serialized"):
        decode_events(create_decoder(server.url), records)


def test_request_times_out(server):
    server.is_responding.clear()
    with pytest.raises(RegistryUnavailableError, match=r"did not respond within 0\.1 s"):
        decode_events(create_decoder(server.url, timeout="0.1s"), [VALUE])
    assert len(server.request_paths) == 1


def test_stopped_registry_is_retriable_and_the_next_url_is_tried(server):
    add_schema(server)
    with RegistryServer() as stopped_server:
        pass
    with pytest.raises(RegistryUnavailableError, match="unreachable"):
        decode_events(create_decoder(stopped_server.url), [VALUE])
    decoder = create_decoder(f"{stopped_server.url},{server.url}")
    assert decode_events(decoder, [VALUE]) == [{"a": 1}]


def test_basic_auth_works_and_errors_omit_the_credentials(server, tmp_path):
    add_schema(server)
    server.credentials = "scorer:p@ss:word"
    (password_path := tmp_path / "password").write_text("p@ss:word\n")
    for decoder in [
        create_decoder(server.url, username="scorer", password="p@ss:word"),
        create_decoder(server.url, username="scorer", password_file=password_path),
        create_decoder(server.url.replace("//", "//scorer:p%40ss%3Aword@")),
    ]:
        assert decode_events(decoder, [VALUE]) == [{"a": 1}]
    with pytest.raises(RegistryUnavailableError, match="HTTP 401") as error_info:
        decode_events(create_decoder(server.url.replace("//", "//scorer:hunter2@")), [VALUE])
    assert "hunter2" not in str(error_info.value)


def test_mutual_tls_verifies_both_certificates(tmp_path):
    (server_key, server_cert), (key, cert) = (
        create_certificate(tmp_path, subject) for subject in ("registry", "scorer")
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(server_cert, server_key)
    context.verify_mode = ssl.CERT_REQUIRED
    with RegistryServer(ssl_context=context) as server:
        add_schema(server)
        decoder = create_decoder(server.url, ca=server_cert, cert=cert, key=key)
        assert decode_events(decoder, [VALUE]) == [{"a": 1}]
        with pytest.raises(RegistryUnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            decode_events(create_decoder(server.url, cert=cert, key=key), [VALUE])
        with pytest.raises(RegistryUnavailableError):
            decode_events(create_decoder(server.url, ca=server_cert), [VALUE])
        with pytest.raises(SkewlineError, match="the certificate's own key"):
            create_decoder(server.url, cert=cert, key=server_key)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"url": "127.0.0.1:8081"}, "expected an http"),
        ({"url": "http://user:1/hunter2@127.0.0.1"}, "expected an http"),
        ({"url": "http://a:hunter2@127.0.0.1", "username": "a", "password": "b"}, "remove the"),
        ({"password": "hunter2"}, "requires --schema-registry-username"),
        ({"cert": __file__}, "requires both"),
        ({"url": "http://127.0.0.1", "ca": __file__}, "require an https"),
        ({"timeout": "0s"}, "above 0s"),
        ({"timeout": "5m"}, "up to 30s"),
    ],
)
def test_invalid_settings_are_rejected_without_echoing_credentials(settings, expected_message):
    flags = {f"schema_registry_{name}": value for name, value in settings.items()}
    with pytest.raises(SkewlineError, match=expected_message) as error_info:
        load_settings(SchemaRegistrySettings, flags)
    assert "hunter2" not in str(error_info.value)


def test_missing_extra_is_named(monkeypatch, server):
    monkeypatch.delitem(sys.modules, "skewline.schema_registry.client")
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(SkewlineError, match="`registry` extra"):
        create_decoder(server.url)
