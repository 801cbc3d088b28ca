"""Kafka connection settings, shared by both client libraries."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, FilePath, SecretStr, model_validator
from pydantic_settings import NoDecode

from skewline.settings.base import Settings, get_public_name
from skewline.settings.connection_values import (
    AWS_REGION_PATTERN,
    normalize_token_url,
    parse_broker_addresses,
    parse_options,
    validate_extensions,
    validate_region,
    validate_session_timeout,
    validate_topic_name,
)
from skewline.settings.values import Duration, LowerCase, NameList, declare_default

DEFAULT_SESSION_TIMEOUT_SECONDS = 8.0


def read_password(path: Path | None, password: SecretStr | None) -> str | None:
    if path:
        return path.read_text().rstrip("\r\n")
    return password.get_secret_value() if password else None


TopicName = Annotated[str, AfterValidator(validate_topic_name)]


class ConnectionSettings(Settings):
    brokers: Annotated[NameList, AfterValidator(parse_broker_addresses)]
    """A Kafka bootstrap server, as HOST:PORT."""
    name: TopicName = "skewline"
    """The prefix of the service's topics, consumer groups and transactional ids."""
    client: Annotated[Literal["kafka-python", "confluent"], LowerCase] | None = None
    """The Kafka client library. Default: confluent if installed, otherwise kafka-python."""
    tls: bool = False
    """Use TLS. Any --tls-* option turns it on, and so does SASL without --sasl-plaintext."""
    tls_ca: FilePath | None = None
    """A PEM file of CA certificates to trust instead of the system's."""
    tls_cert: FilePath | None = None
    """A PEM client certificate, for mutual TLS."""
    tls_key: FilePath | None = None
    """The PEM private key of the client certificate."""
    sasl_mechanism: (
        Annotated[
            Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam"],
            LowerCase,
        ]
        | None
    ) = None
    """The SASL authentication mechanism."""
    sasl_username: str | None = None
    """The SASL username, or the OAuth client id."""
    sasl_password: SecretStr | None = None
    """The SASL password or OAuth client secret. It has no flag, since other users can see flags."""
    sasl_password_file: FilePath | None = None
    """A file that contains the SASL password or the OAuth client secret."""
    sasl_plaintext: bool = False
    """Authenticate without TLS, on a SASL_PLAINTEXT listener."""
    oauth_token_url: Annotated[str, AfterValidator(normalize_token_url)] | None = None
    """The OAuth issuer's token endpoint, for the mechanism oauthbearer."""
    oauth_scope: str | None = None
    """The scopes to request, separated by spaces."""
    oauth_audience: str | None = None
    """The audience to request, for issuers that require one."""
    oauth_ca: FilePath | None = None
    """A PEM file of CA certificates to trust for the issuer, instead of the system's."""
    oauth_extension: Annotated[
        dict[str, str],
        NoDecode,
        BeforeValidator(parse_options),
        AfterValidator(validate_extensions),
    ] = {}  # noqa: RUF012
    """A SASL extension to send with the token, as KEY=VALUE, such as logicalCluster=lkc-abc123."""
    aws_region: Annotated[str, AfterValidator(validate_region)] | None = None
    """The cluster's region, for the mechanism aws-msk-iam. Default: the one in --brokers."""
    session_timeout: Annotated[Duration, AfterValidator(validate_session_timeout)] = (
        declare_default(f"{DEFAULT_SESSION_TIMEOUT_SECONDS:g}s")
    )
    """The consumer groups' session timeout. Transaction and request timeouts scale with it."""
    client_option: Annotated[dict[str, SecretStr], NoDecode, BeforeValidator(parse_options)] = {}  # noqa: RUF012
    """Any other client option, as KEY=VALUE, where KEY is the client library's name for it."""

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        sasl_credentials = [self.sasl_mechanism, self.sasl_username, self.get_password()]
        if self.sasl_mechanism == "aws-msk-iam":
            if any(sasl_credentials[1:]):
                raise ValueError(
                    "--sasl-mechanism aws-msk-iam uses the AWS SDK's credentials; remove "
                    "--sasl-username and the password"
                )
            if not self.get_aws_region():
                raise ValueError("--sasl-mechanism aws-msk-iam requires --aws-region")
        elif any(sasl_credentials) and not all(sasl_credentials):
            raise ValueError(
                "SASL authentication requires --sasl-mechanism, --sasl-username, and either "
                "--sasl-password-file or SKEWLINE_SASL_PASSWORD"
            )
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("mutual TLS requires both --tls-cert and --tls-key")
        return self

    @model_validator(mode="after")
    def _validate_mechanism_settings(self) -> Self:
        if self.sasl_mechanism == "oauthbearer" and not self.oauth_token_url:
            raise ValueError("--sasl-mechanism oauthbearer requires --oauth-token-url")
        for prefix, mechanism in [("oauth_", "oauthbearer"), ("aws_", "aws-msk-iam")]:
            for name in ConnectionSettings.model_fields:
                if (
                    name.startswith(prefix)
                    and getattr(self, name)
                    and self.sasl_mechanism != mechanism
                ):
                    raise ValueError(
                        f"--{get_public_name(name)} requires --sasl-mechanism {mechanism}"
                    )
        return self

    def omit_client_options(self) -> Self:
        """Return a copy for the other client, which has different names for its options."""
        return self.model_copy(update={"client_option": {}})

    def get_aws_region(self) -> str | None:
        match = re.search(rf"\.({AWS_REGION_PATTERN})\.amazonaws\.com", self.brokers[0])
        return self.aws_region or (match[1] if match else None)

    def get_password(self) -> str | None:
        return read_password(self.sasl_password_file, self.sasl_password)

    @property
    def kafka_sasl_mechanism(self) -> str | None:
        """The mechanism's name in Kafka's protocol."""
        if self.sasl_mechanism == "aws-msk-iam":
            return "OAUTHBEARER"
        return self.sasl_mechanism.upper() if self.sasl_mechanism else None

    @property
    def security_protocol(self) -> str:
        is_encrypted = self.tls or self.tls_ca or self.tls_cert
        if self.sasl_mechanism:
            return "SASL_PLAINTEXT" if self.sasl_plaintext and not is_encrypted else "SASL_SSL"
        return "SSL" if is_encrypted else "PLAINTEXT"
