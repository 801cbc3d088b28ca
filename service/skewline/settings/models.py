"""The settings of the commands that describe, export or score with a model."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, FilePath

from skewline.settings.connection import ConnectionSettings
from skewline.settings.files import FileSettings, LabelValueSettings
from skewline.settings.filters import FilterSettings
from skewline.settings.tiers import TierSettings
from skewline.settings.time_format import normalize_time_format

SUPPORT_VECTOR_ERROR = (
    "a kernel SVM's support vectors are training rows, and a model file holds none; "
    "use --model elm or --kernel linear"
)


class ScoreSettings(TierSettings, FilterSettings, LabelValueSettings, FileSettings):
    model_file: FilePath
    """The file that `models export` or `replay --save-model` wrote."""
    scores: Path
    """Write row,id,score,flagged,decision to this CSV file."""
    id: str | None = None
    """The id column."""
    time: str | None = None
    """The time column, or several: Date,Time."""
    time_format: Annotated[str, AfterValidator(normalize_time_format)] | None = None
    """A strptime pattern for --time, such as %d/%m/%Y %H:%M, or a unit, such as hours."""
    label: str | None = None
    """A label column to omit from the events. Needed only if the events have an envelope."""
    entity_hash_key_file: FilePath | None = None
    """A file with the secret key for hashing entities. A private --entity field requires it."""
    allow_missing_fields: bool = False
    """Score the file even if one of the model's fields is missing from every row."""


class ModelCardSettings(TierSettings, ConnectionSettings):
    pass


class ModelExportSettings(FilterSettings, ModelCardSettings):
    pass
