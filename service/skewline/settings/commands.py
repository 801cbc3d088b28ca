"""The settings of each command."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, model_validator

from skewline.names import TOPIC_KINDS
from skewline.settings.aggregates import HashKeySettings
from skewline.settings.connection import ConnectionSettings, TopicName
from skewline.settings.files import FileSettings, LabelValueSettings
from skewline.settings.filters import ChargebackSettings, FilterSettings
from skewline.settings.learning import LearningSettings
from skewline.settings.models import SUPPORT_VECTOR_ERROR, ScoreSettings
from skewline.settings.review import ReviewSettings
from skewline.settings.reviewers import ReviewerSettings
from skewline.settings.schema_registry import SchemaRegistrySettings
from skewline.settings.scoring_api import ScoringApiSettings
from skewline.settings.values import (
    DelayValue,
    Duration,
    LowerCase,
    NameList,
    Percentage,
    Retention,
    StartValue,
    declare_default,
)


class StreamSettings(ConnectionSettings):
    events: TopicName
    """The topic that contains the events."""


class RunSettings(
    ScoringApiSettings,
    ReviewSettings,
    SchemaRegistrySettings,
    ChargebackSettings,
    HashKeySettings,
    LearningSettings,
    StreamSettings,
):
    from_: StartValue = declare_default("1h")
    """Where a new deployment starts reading: a duration before now, a timestamp, or earliest."""
    previous_events: TopicName | None = None
    """The previous events topic. Set it for one start, to confirm that you changed --events."""
    archive_retention: Retention = declare_default("30d")
    """How long to archive scored events, so that late labels find them. 0 turns the archive off."""
    archive_retention_bytes: Annotated[ByteSize, Field(ge=10**8, le=10**15)] = declare_default(
        "10GB"
    )
    """The archive's size limit. At the limit, Kafka deletes the oldest events early."""
    role: Annotated[Literal["all", "scorer", "trainer", "review"], LowerCase] = "all"
    """The part of the service that this process runs."""
    port: int = Field(default=8080, ge=0, le=65_535)
    """The port of /metrics, /healthz and /readyz."""
    log_format: Annotated[Literal["auto", "plain", "json"], LowerCase] = "auto"
    """The log format. auto selects json in a container without a terminal, otherwise plain."""

    @model_validator(mode="before")
    @classmethod
    def _ignore_hash_key_in_review_role(cls, values: dict[str, Any]) -> dict[str, Any]:
        """That role hashes nothing, so it can share a config that names a file it cannot read."""
        is_review = str(values.get("role")).lower() == "review"
        return values | {"entity_hash_key_file": None} if is_review else values

    @model_validator(mode="before")
    @classmethod
    def _ignore_scoring_api_without_scorer(cls, values: dict[str, Any]) -> dict[str, Any]:
        has_scorer = str(values.get("role")).lower() not in ("trainer", "review")
        return values if has_scorer else values | {"score_port": None, "score_tokens_file": None}

    @model_validator(mode="after")
    def _reject_shared_tokens(self) -> Self:
        if self.load_score_tokens().keys() & self.load_tokens().keys():
            raise ValueError(
                "a token is in both score-tokens and review-tokens, so a caller of POST /score "
                "could read payments and train the model; generate a separate token"
            )
        return self

    @property
    def stores_public_hashes(self) -> bool:
        return self.role != "review" and self.entity_hash_key_file is None

    @property
    def uses_archive(self) -> bool:
        return self.archive_retention > 0

    @model_validator(mode="after")
    def _require_id_for_chargebacks(self) -> Self:
        if self.chargeback_id and not self.id:
            raise ValueError(
                "--chargeback-id requires --id, or no chargeback could find its payment; name the "
                "payment's field that has the same value"
            )
        return self

    @model_validator(mode="after")
    def _reject_own_topic_as_input(self) -> Self:
        prefix, _, kind = self.events.rpartition(".")
        if prefix == self.name and kind in TOPIC_KINDS:
            raise ValueError(
                f"--events {self.events} is a topic that the service writes, so it would score its "
                "own output; name the topic of your payments"
            )
        return self


class TableSettings(LabelValueSettings, FileSettings):
    label: str
    """The column that contains the fraud label."""


class FeedSettings(TableSettings, StreamSettings):
    id: str | None = None
    """The column to use as each event's key."""
    rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Events per second. Default: unlimited."""
    linger: Duration = declare_default("8s")
    """After the last row, keep answering queries until none has arrived for this duration."""


class ReplaySettings(ReviewerSettings, HashKeySettings, LearningSettings, TableSettings):
    has_wall_clock = False

    time: str | None = None
    """The time column, or several, as in Date,Time. It orders the rows. The hour is a feature."""
    window: int = Field(default=1000, ge=1, le=1_000_000)
    """The number of events scored between two rounds of querying and fitting."""
    label_delay: DelayValue = declare_default("1000")
    """The delay from a query to its label: a number of events, or a duration with --time."""
    chargebacks: Percentage | None = None
    """Simulate chargebacks for this percentage of all frauds, such as 60%."""
    chargeback_delay: DelayValue = declare_default("7d")
    """The delay from a fraud to its chargeback: a duration with --time, or a number of events."""
    freeze_at: Percentage | None = None
    """Stop querying and training after this percentage of the rows, such as 70%."""
    scores: Path | None = None
    """Write row,id,score,flagged,decision to this CSV file."""
    queries: Path | None = None
    """Write row,id,reason to this CSV file."""
    report: Path | None = None
    """Write a self-contained HTML report to this file."""
    save_model: Path | None = None
    """Write the final model to this file, for `skewline score` and `models import`."""
    seeds: int | None = Field(default=None, ge=1, le=100)
    """Compare with random queries and other budgets on this many seeds. --report implies 3."""

    @property
    def uses_archive(self) -> bool:
        return self.chargebacks is not None

    @model_validator(mode="before")
    @classmethod
    def _ignore_hash_key_without_model_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The replay can then share a config that names a key file that it cannot read."""
        return values if values.get("save_model") else values | {"entity_hash_key_file": None}

    @property
    def saves_label_aggregates(self) -> bool:
        """Without `time`, labels arrive on a simulated clock, which no scored file shares."""
        return bool(self.save_model and self.entity and self.time)

    @property
    def stores_public_hashes(self) -> bool:
        return self.saves_label_aggregates and self.entity_hash_key_file is None

    def get_entity_hash_key(self) -> bytes | None:
        """A constant if no hash is stored: the public key would remove a redacted field's."""
        return super().get_entity_hash_key() if self.saves_label_aggregates else b"replay"

    @model_validator(mode="after")
    def _validate_model_is_exportable(self) -> Self:
        if self.save_model and self.model != "elm" and self.kernel == "rbf":
            raise ValueError(f"--save-model cannot write this model: {SUPPORT_VECTOR_ERROR}")
        return self

    @model_validator(mode="after")
    def _validate_time_column(self) -> Self:
        if self.time is None and self.chargebacks and self.chargeback_delay.seconds:
            raise ValueError(
                "a --chargeback-delay duration requires timestamps; set --time to the timestamp "
                "column, or give a number of events"
            )
        if self.time is None and self.working_hours:
            raise ValueError("--working-hours requires timestamps; set --time to their column")
        if self.time is None and (self.budget.per_second or self.label_delay.seconds):
            raise ValueError(
                "a --budget per unit of time or a --label-delay duration requires timestamps; "
                "set --time to the timestamp column"
            )
        return self


class ExportSettings(ConnectionSettings):
    redact: NameList = ()
    """A field to remove from the events."""


class ForgetSettings(HashKeySettings, ConnectionSettings):
    redact: NameList = ()
    """A field that the service redacts, for --match."""
    id: str | None = None
    """The service's id field, for --match."""


class BackfillSettings(FilterSettings, FileSettings, HashKeySettings, ExportSettings):
    time: str
    """The column that contains each event's time."""
    entity: NameList = Field(min_length=1)
    """A field whose history is aggregated. Repeat it for each of the service's, in that order."""
    id: str | None = None
    """The id column. Set it to give aggregates to the labelled cases that are in the file."""
    label: str | None = None
    """A column that reveals the outcome. It is omitted from the events of labelled cases."""


class ImportSettings(
    FilterSettings, LabelValueSettings, FileSettings, HashKeySettings, ExportSettings
):
    time: str | None = None
    """The column that contains each event's time, for --entity."""
    label: str = "label"
    """The column that contains the fraud label."""
    id: str | None = None
    """The id column. Default: `id` if that column exists, otherwise a hash of the event."""


SETTINGS_CLASSES = (RunSettings, FeedSettings, ReplaySettings, ScoreSettings)
