"""The connection to a schema registry."""

from typing import Annotated, Self

from pydantic import AfterValidator, FilePath, HttpUrl, SecretStr, ValidationError, model_validator

from skewline.settings.base import Settings
from skewline.settings.connection import read_password
from skewline.settings.values import Duration, declare_default

NO_REGISTRY = "none"
_MAX_TIMEOUT_SECONDS = 30
"""A request blocks the poll loop, whose heartbeat the liveness probe checks."""


def _normalize_urls(text: str) -> str:
    if text.strip().lower() == NO_REGISTRY:
        return NO_REGISTRY
    try:
        urls = [HttpUrl(url.strip()) for url in text.split(",")]
    except ValidationError:
        urls = []
    if not urls or any(url.query or url.fragment or "@" in (url.path or "") for url in urls):
        raise ValueError(
            "expected an http:// or https:// URL without a query, such as http://registry:8081"
        )
    return ",".join(map(str, urls))


def _validate_timeout(seconds: float) -> float:
    if not 0 < seconds <= _MAX_TIMEOUT_SECONDS:
        raise ValueError(f"expected a duration above 0s and up to {_MAX_TIMEOUT_SECONDS}s")
    return seconds


class SchemaRegistrySettings(Settings):
    schema_registry_url: Annotated[str, AfterValidator(_normalize_urls)] | None = None
    """The schema registry for Avro or Protobuf events. With `none`, they become dead letters."""
    schema_registry_username: str | None = None
    """The registry's basic auth username, or API key."""
    schema_registry_password: SecretStr | None = None
    """The registry's password. It has no flag, because other users can see a command line."""
    schema_registry_password_file: FilePath | None = None
    """A file that contains the registry's password."""
    schema_registry_ca: FilePath | None = None
    """A PEM file of CA certificates to trust for the registry, instead of the public ones."""
    schema_registry_cert: FilePath | None = None
    """A PEM client certificate, for mutual TLS with the registry."""
    schema_registry_key: FilePath | None = None
    """The PEM private key of --schema-registry-cert."""
    schema_registry_timeout: Annotated[Duration, AfterValidator(_validate_timeout)] = (
        declare_default("5s")
    )
    """The timeout for connecting to the registry, and for its responses."""

    @model_validator(mode="after")
    def _validate_registry_credentials(self) -> Self:
        username, url = self.schema_registry_username, self.schema_registry_url or ""
        if bool(username) != bool(self.get_schema_registry_password()):
            raise ValueError(
                "basic auth requires --schema-registry-username, and either "
                "--schema-registry-password-file or SKEWLINE_SCHEMA_REGISTRY_PASSWORD"
            )
        if username and "@" in url:
            raise ValueError(
                "--schema-registry-url has credentials and --schema-registry-username is set; "
                "remove the credentials from the URL"
            )
        if bool(self.schema_registry_cert) != bool(self.schema_registry_key):
            raise ValueError(
                "mutual TLS requires both --schema-registry-cert and --schema-registry-key"
            )
        if (self.schema_registry_ca or self.schema_registry_cert) and not url.startswith("https:"):
            raise ValueError(
                "--schema-registry-ca and --schema-registry-cert require an https:// "
                "--schema-registry-url"
            )
        return self

    def get_schema_registry_password(self) -> str | None:
        return read_password(self.schema_registry_password_file, self.schema_registry_password)
