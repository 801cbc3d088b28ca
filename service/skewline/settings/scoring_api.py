"""The settings of POST /score. Listening on a non-loopback address requires tokens."""

from typing import Self

from pydantic import Field, FilePath, SecretStr, model_validator

from skewline.settings.base import Settings
from skewline.settings.tokens import is_loopback, parse_tokens
from skewline.settings.values import NameList


class ScoringApiSettings(Settings):
    score_port: int | None = Field(default=None, ge=0, le=65_535)
    """The port on which a scorer answers POST /score. Default: POST /score is off."""
    score_host: str = "127.0.0.1"
    """The bind address of POST /score. A non-loopback address requires tokens."""
    score_tokens: SecretStr | None = None
    """NAME:TOKEN pairs for POST /score, separated by newlines or commas. It has no flag."""
    score_tokens_file: FilePath | None = None
    """A file of NAME:TOKEN pairs for POST /score."""
    score_allowed_host: NameList = ()
    """A host name that POST /score accepts in the Host header, in addition to localhost."""

    @model_validator(mode="after")
    def _validate_score_authentication(self) -> Self:
        is_exposed = self.score_port is not None and not is_loopback(self.score_host)
        if not self.load_score_tokens() and is_exposed:
            raise ValueError(
                f"--score-host {self.score_host} is not a loopback address, so without "
                "authentication anyone could probe the model and customers' aggregates; set "
                "--score-tokens-file"
            )
        return self

    def load_score_tokens(self) -> dict[str, str]:
        """Return the callers' names, keyed by token."""
        return parse_tokens(self.score_tokens, self.score_tokens_file, "score-tokens")
