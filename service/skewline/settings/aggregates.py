"""The settings of entity aggregates."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, FilePath, model_validator

from skewline.names import normalize_name
from skewline.settings.base import Settings
from skewline.settings.time_format import normalize_time_format
from skewline.settings.values import NameList

MAX_ENTITY_FIELD_COUNT = 8
_MAX_TIME_FIELD_COUNT = 8
_MIN_KEY_BYTES, _MAX_KEY_BYTES = 16, 4096
_RECORD_TIMESTAMP_FORMAT = "record timestamp"
"""No option can have this value."""
KEY_REMEDY = (
    "create a secret key with `openssl rand -hex 32 > entity.key`, and pass "
    "--entity-hash-key-file entity.key to every scorer and trainer"
)


class EntitySettings(Settings):
    has_wall_clock: ClassVar[bool] = True

    time: str | None = None
    """The field with an event's time, or several, as in Date,Time. The hour becomes a feature."""
    time_format: Annotated[str, AfterValidator(normalize_time_format)] | None = None
    """A strptime pattern for --time, such as %d/%m/%Y %H:%M, or a unit, such as hours."""
    amount: str | None = None
    """The field with an event's amount. --entity sums it, and a replay reports money from it."""
    entity: NameList = ()
    """A field to keep a history for, such as a card or a shop. Repeatable. Name the payer first."""

    @model_validator(mode="after")
    def _validate_entity_fields(self) -> Self:
        if len(self.entity) > MAX_ENTITY_FIELD_COUNT:
            raise ValueError(
                f"--entity is given {len(self.entity)} times; the limit is {MAX_ENTITY_FIELD_COUNT}"
            )
        if self.time and not 0 < len(self.time_names) <= _MAX_TIME_FIELD_COUNT:
            raise ValueError(
                f"--time names {len(self.time_names)} fields; expected 1 to {_MAX_TIME_FIELD_COUNT}"
            )
        names = [*self.entity, *self.time_names, *filter(None, [self.amount])]
        names = names if self.entity else []
        normalized_names = list(map(normalize_name, names))
        for name, normalized_name in zip(names, normalized_names, strict=True):
            if normalized_names.count(normalized_name) > 1:
                raise ValueError(f"--entity, --time and --amount name {name} twice; name it once")
            if not normalized_name or not name.isprintable() or set(name) & set('*"\\'):
                raise ValueError(
                    f"{name!r} cannot be aggregated; "
                    "name one field, without *, quotes or backslashes"
                )
        return self

    @property
    def time_names(self) -> tuple[str, ...]:
        """The fields of `time`, which commas separate."""
        return tuple(filter(None, map(str.strip, (self.time or "").split(","))))

    @property
    def event_time_names(self) -> tuple[str, ...]:
        """The fields that a scorer reads the time from. Without any, it is the record's."""
        return () if self.time_format == _RECORD_TIMESTAMP_FORMAT else self.time_names

    def copy_with_record_timestamps(self) -> Self:
        """For a scorer whose caller parses `time`, and passes it as each record's timestamp."""
        return self.model_copy(update={"time_format": _RECORD_TIMESTAMP_FORMAT})

    @property
    def has_time_features(self) -> bool:
        """Whether the hour and the weekday are features."""
        return bool(self.entity or self.time)

    @property
    def entity_names(self) -> tuple[str, ...]:
        """The spellings under which aggregates and hashes are stored."""
        return tuple(map(normalize_name, self.entity))

    @property
    def stores_public_hashes(self) -> bool:
        return False

    def get_entity_hash_key(self) -> bytes | None:
        """None selects the public key."""
        return None


class HashKeySettings(EntitySettings):
    entity_hash_key_file: FilePath | None = None
    """A file with the secret key for hashing entities. A private --entity field requires it."""

    @model_validator(mode="after")
    def _validate_key_length(self) -> Self:
        key = self.get_entity_hash_key() if self.entity_hash_key_file else None
        if key is not None and len(key) < _MIN_KEY_BYTES:
            raise ValueError(
                f"--entity-hash-key-file has {len(key)} bytes, and a key under {_MIN_KEY_BYTES} "
                f"can be guessed; {KEY_REMEDY}"
            )
        return self

    @property
    def stores_public_hashes(self) -> bool:
        return self.entity_hash_key_file is None

    def get_entity_hash_key(self) -> bytes | None:
        if self.entity_hash_key_file is None:
            return None
        try:
            with self.entity_hash_key_file.open("rb") as key_file:
                return key_file.read(_MAX_KEY_BYTES).strip()
        except OSError as error:
            raise ValueError(f"--entity-hash-key-file cannot be read: {error.strerror}") from None


class AggregateSettings(EntitySettings):
    max_aggregate_rows: int = Field(default=5_000_000, ge=100, le=500_000_000)
    """The most entities and entity pairs that a scorer keeps. It evicts the least recently used."""
