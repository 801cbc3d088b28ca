"""Fetches a schema and its references through Confluent's client."""

import ssl
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from skewline.errors import SkewlineError
from skewline.schema_registry.errors import RegistryUnavailableError, SchemaNotFoundError
from skewline.schema_registry.protobuf_schema import load_bundled_file
from skewline.settings.schema_registry import SchemaRegistrySettings

type SchemaId = int | uuid.UUID

_NOT_FOUND_CODES = (40401, 40402, 40403)
"""The registry's error codes for a missing subject, version and schema."""
_UNUSED_SCHEMA_ID = 2**31 - 1


class ResolvedSchema(NamedTuple):
    schema_type: str
    text: str
    """For Protobuf, a FileDescriptorProto in base64."""
    references: dict[str, str]
    """The transitive references' texts by name. Each follows those that it depends on."""


class RegistryClient:
    def __init__(self, settings: SchemaRegistrySettings, on_request: Callable[[], None]) -> None:
        self._timeout_seconds, self._on_request = settings.schema_registry_timeout, on_request
        try:
            self._client = SchemaRegistryClient(_build_config(settings))
        except ssl.SSLError:
            raise SkewlineError(
                "cannot load --schema-registry-ca, --schema-registry-cert or "
                "--schema-registry-key; expected PEM files, and the certificate's own key"
            ) from None

    def fetch_schema(self, schema_id: SchemaId) -> ResolvedSchema:
        """Raise SchemaNotFoundError or RegistryUnavailableError."""
        schema, schema_format = self._fetch_by_id(schema_id, None), None
        if schema.schema_type == "PROTOBUF":
            # Older registries reject this format for the other schema types.
            schema_format = "serialized"
            schema = self._fetch_by_id(schema_id, schema_format)
        references: dict[str, str] = {}
        self._fetch_references(schema, schema_format, references, set())
        return ResolvedSchema(schema.schema_type or "AVRO", schema.schema_str or "", references)

    def _fetch_by_id(self, schema_id: SchemaId, schema_format: str | None) -> Schema:
        if isinstance(schema_id, int):
            return self._request(self._client.get_schema, schema_id, fmt=schema_format)
        try:
            return self._request(self._client.get_schema_by_guid, str(schema_id), fmt=schema_format)
        except _UnknownPathError:
            # A registry that serves ids but not this path has issued no GUID.
            with suppress(SchemaNotFoundError):
                self._fetch_by_id(_UNUSED_SCHEMA_ID, None)
            raise SchemaNotFoundError from None

    def _fetch_references(
        self, schema: Schema, schema_format: str | None, texts: dict[str, str], visited: set[str]
    ) -> None:
        # JSON is read without its schema.
        for reference in (schema.references or ()) if schema.schema_type != "JSON" else ():
            name = reference.name or ""
            if name in visited or (schema.schema_type == "PROTOBUF" and load_bundled_file(name)):
                continue
            visited.add(name)
            referenced_schema = self._request(
                lambda *arguments: self._client.get_version(*arguments).schema,
                *(reference.subject, reference.version, True, schema_format),
            )
            self._fetch_references(referenced_schema, schema_format, texts, visited)
            texts[name] = referenced_schema.schema_str or ""

    def _request(
        self, get_schema: Callable[..., Schema], *arguments: Any, **options: Any
    ) -> Schema:
        self._on_request()
        # The client's cache is unbounded, and it ignores the requested format.
        self._client.clear_caches()  # type: ignore[no-untyped-call]
        try:
            schema = get_schema(*arguments, **options)
        except SchemaRegistryError as error:
            raise _translate_response(error) from None
        except httpx2.TimeoutException:
            raise RegistryUnavailableError(
                f"the schema registry did not respond within {self._timeout_seconds:g} s "
                "(--schema-registry-timeout)"
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise RegistryUnavailableError(_describe_transport_error(error)) from None
        except ValueError, TypeError, AttributeError:
            # The client parses a successful response without validating it.
            schema = Schema(None)
        if not isinstance(schema.schema_str, str):
            raise RegistryUnavailableError(
                "the schema registry's response is not a schema; check --schema-registry-url"
            )
        return schema


class _UnknownPathError(RegistryUnavailableError):
    """HTTP 404 without one of `_NOT_FOUND_CODES`."""


def _build_config(settings: SchemaRegistrySettings) -> dict[str, Any]:
    paths = {
        "ssl.ca.location": settings.schema_registry_ca,
        "ssl.certificate.location": settings.schema_registry_cert,
        "ssl.key.location": settings.schema_registry_key,
    }
    config: dict[str, Any] = {name: str(path) for name, path in paths.items() if path}
    if username := settings.schema_registry_username:
        config["basic.auth.user.info"] = f"{username}:{settings.get_schema_registry_password()}"
    # The client's retries would sleep through a shutdown, so the caller retries.
    return config | {
        "url": settings.schema_registry_url,
        "timeout": settings.schema_registry_timeout,
        "max.retries": 0,
    }


def _translate_response(error: SchemaRegistryError) -> Exception:
    """The response body is omitted, since a proxy can echo the request's credentials."""
    status = error.http_status_code
    if status == 404 and error.error_code in _NOT_FOUND_CODES:
        return SchemaNotFoundError()
    message = f"the schema registry responded with HTTP {status}"
    if status in (401, 403):
        return RegistryUnavailableError(
            f"{message}; check --schema-registry-username, the password, and the user's permissions"
        )
    if status == 429 or status >= 500:
        return RegistryUnavailableError(message)
    error_class = _UnknownPathError if status == 404 else RegistryUnavailableError
    return error_class(f"{message}; check the scheme and the path of --schema-registry-url")


def _describe_transport_error(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLError):
        return (
            f"TLS with the schema registry failed ({cause.reason}); check that its certificate is "
            "signed by --schema-registry-ca and matches the host name, and check "
            "--schema-registry-cert if it requires one"
        )
    return (
        f"the schema registry is unreachable ({type(error).__name__}); check that it is running, "
        "and --schema-registry-url"
    )
