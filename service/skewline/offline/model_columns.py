"""The columns of a data set that scoring with a model needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from skewline.datasets.columns import ColumnSelection, KeyColumn, match_column
from skewline.errors import SkewlineError
from skewline.model.serving_model import Model
from skewline.settings.learning import LearningSettings

_MAX_KEY_NAME_COUNT = 9


class _FieldKeyColumn(KeyColumn):
    """`name` has a line for each of several fields. A header has at least half of them."""

    def _get_name(self, names: Sequence[str]) -> str:
        field_names = (self.name or "").splitlines()
        found_names = [name for name in field_names if match_column(name, names)]
        if 2 * len(found_names) >= len(field_names):
            return found_names[0]
        return next(name for name in field_names if name not in found_names)


@dataclass(frozen=True)
class _ModelColumns(ColumnSelection):
    field_names: tuple[str, ...] = ()
    """They identify the header of a file that needs no label and no time."""

    def get_key_column(self) -> KeyColumn:
        if self.label or self.time:
            return super().get_key_column()
        return _FieldKeyColumn("model-file", "\n".join(self.field_names))


def select_columns(
    model: Model, settings: LearningSettings, label: str | None = None, *, requires_id: bool = False
) -> ColumnSelection:
    """The time column is read only if the model has aggregates."""
    has_aggregates = bool(model.record.layout.aggregates)
    if has_aggregates and not settings.time:
        raise SkewlineError(
            "the model has aggregates, and was fitted without a time field; set --time to the "
            "column of each event's time"
        )
    fields = sorted(model.record.layout.features, key=lambda field: field.missing_rate)
    return _ModelColumns(
        label,
        settings.id,
        settings.time if has_aggregates else None,
        id_is_optional=not requires_id,
        time_format=settings.time_format,
        where=settings.where,
        field_names=tuple(".".join(field.source_path) for field in fields[:_MAX_KEY_NAME_COUNT]),
        amount_names=(*settings.entity, *filter(None, [settings.amount])),
    )
