"""Converts a model to the content of a model file, and checks a file before it is used."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from skewline.errors import SkewlineError
from skewline.events.parsing import MAX_FEATURE_DEPTH
from skewline.features.aggregate_columns import (
    LABEL_STATISTICS,
    format_aggregate_name,
    list_aggregate_paths,
)
from skewline.features.layout_inference import MAX_COLUMNS
from skewline.features.values import MAX_NUMBER_MAGNITUDE
from skewline.messages.label_history import LabelHistory
from skewline.messages.layout import Layout
from skewline.messages.model_file import MAX_MODEL_FILE_BYTES, ModelFile
from skewline.messages.models import ModelRecord
from skewline.messages.public import describe_validation_error
from skewline.messages.stored import UnreadableRecordError
from skewline.model.private_data import PrivateDataDetector
from skewline.model.serving_model import Model
from skewline.settings.filters import Condition
from skewline.settings.learning import LearningSettings
from skewline.settings.models import SUPPORT_VECTOR_ERROR
from skewline.settings.tiers import Tier

_EXPORTED_FIELDS = {
    *("format", "version", "created_at", "stage", "promoted", "verdict", "settings"),
    *("fraud_count", "genuine_count", "label_counts", "statistics"),
    *("label_sequence", "labels_topic_id"),
    *("layout", "kind", "arrays", "threshold", "high_margin_cutoff", "sample_margins"),
}
"""Landmarks, held-out margins, id hashes and any later field stay out unless they are listed."""
_FIELD_SETTING_NAMES = {"id", "time", "time_format", "amount", "entity", "redact"}
_MIN_SAMPLED_COUNT = 20
_MAX_WEIGHT = 1e8
"""Keeps every margin finite in float32."""


class LoadedModel(NamedTuple):
    model: Model
    settings: LearningSettings
    label_history: LabelHistory | None


def uses_label_aggregates(record: ModelRecord) -> bool:
    return any(field.path[0] in LABEL_STATISTICS for field in record.layout.aggregates)


def export_model(
    record: ModelRecord,
    tiers: Iterable[Tier] = (),
    where: Iterable[Condition] = (),
    label_history: LabelHistory | None = None,
) -> str:
    """Raise `SkewlineError` if the file would hold training rows or private data."""
    if record.kind == "rbf":
        raise SkewlineError(f"model {record.version} cannot be exported: {SUPPORT_VECTOR_ERROR}")
    if not record.layout.inputs:
        raise SkewlineError(f"model {record.version} uses no field; export another version")
    if record.layout.sampled_count < _MIN_SAMPLED_COUNT:
        raise SkewlineError(
            f"model {record.version} cannot be exported: its medians come from under "
            f"{_MIN_SAMPLED_COUNT} events, so they could reveal one; export a later model"
        )
    if PrivateDataDetector(()).has_private_data(record.layout):
        raise SkewlineError(
            f"model {record.version} cannot be exported: it holds private values; "
            "export a model that this release has fitted"
        )
    model_file = ModelFile(
        model=_copy_exported_fields(record),
        tiers=tuple(map(str, tiers)),
        where=tuple(map(str, where)),
        label_history=label_history,
    )
    if len(data := model_file.encode_file()) > MAX_MODEL_FILE_BYTES:
        raise SkewlineError(
            f"model {record.version} cannot be exported: with its label aggregates the file "
            f"exceeds {MAX_MODEL_FILE_BYTES >> 20} MiB; `models export --no-label-aggregates` "
            "omits them"
        )
    return data.decode()


def _copy_exported_fields(record: ModelRecord) -> ModelRecord:
    return ModelRecord(**{name: getattr(record, name) for name in _EXPORTED_FIELDS})


def read_field_settings(record: ModelRecord, **values: Any) -> LearningSettings:
    """Return the settings with which `record` reads events. `values` add to or replace them."""
    stored_values: dict[str, Any] = {
        key: record.settings[key] for key in _FIELD_SETTING_NAMES & {*record.settings}
    }
    return LearningSettings(**stored_values | values)


def load_exported_model(data: bytes) -> LoadedModel:
    """Raise `UnreadableRecordError` unless `data` is a model that is safe to score with."""
    model_file = ModelFile.decode_file(data)
    record = _copy_exported_fields(model_file.model)
    try:
        settings = read_field_settings(record, tier=model_file.tiers, where=model_file.where)
    except ValidationError as error:
        raise UnreadableRecordError(
            f"its settings are invalid ({describe_validation_error(error)})"
        ) from None
    if record.kind == "rbf":
        raise UnreadableRecordError(SUPPORT_VECTOR_ERROR)
    _validate_layout(record.layout, settings)
    if not all((np.abs(array.unpack()) <= _MAX_WEIGHT).all() for array in record.arrays.values()):
        raise UnreadableRecordError(f"a weight is NaN or exceeds {_MAX_WEIGHT:g}")
    if not 0 <= record.created_at <= 1e11 or record.version > 2**53:
        raise UnreadableRecordError("`created_at` or `version` is out of range")
    return LoadedModel(Model.load(record, None, None), settings, model_file.label_history)


def _validate_layout(layout: Layout, settings: LearningSettings) -> None:
    if not 0 < layout.width <= 2 * MAX_COLUMNS:
        raise UnreadableRecordError(
            f"its layout has {layout.width:,} columns; expected 1 to {2 * MAX_COLUMNS:,}"
        )
    if any(max(len(f.path), len(f.source_path)) > 2 * MAX_FEATURE_DEPTH for f in layout.fields):
        raise UnreadableRecordError(f"a field is over {2 * MAX_FEATURE_DEPTH} levels deep")
    known_paths = set(list_aggregate_paths(settings))
    for path, name in ((field.path, field.name) for field in layout.aggregates):
        if path not in known_paths or name != format_aggregate_name(path):
            raise UnreadableRecordError(f"its settings do not define the aggregate {name!r}")
    for field in layout.inputs:
        fractions = [field.missing_rate, *field.category_frequencies.values()]
        if not (
            1 <= field.knee <= _MAX_WEIGHT
            and field.spread * MAX_NUMBER_MAGNITUDE >= 0.5
            and all(-1e-9 <= fraction <= 1 for fraction in fractions)
        ):
            raise UnreadableRecordError(f"the scaling of the field {field.name!r} is out of range")
