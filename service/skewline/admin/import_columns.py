"""Selects the columns and the rows of an imported file."""

from skewline.admin.import_final import FinalLabelColumns
from skewline.datasets.columns import ColumnSelection
from skewline.datasets.field_check import NameMatcher
from skewline.datasets.table import Table
from skewline.errors import SkewlineError
from skewline.settings.commands import ImportSettings
from skewline.settings.filters import Condition


def select_columns(settings: ImportSettings, *, is_final: bool) -> ColumnSelection:
    id_name, has_entities = settings.id or "id", bool(settings.entity) and not is_final
    # A processor's file has often passed through a spreadsheet, which writes the id 7 as 7.0.
    return (FinalLabelColumns if is_final else ColumnSelection)(
        settings.label,
        id_name,
        settings.time if has_entities else None,
        id_is_optional=not settings.id and not is_final,
        time_is_optional=True,
        identifiers=(*settings.entity, id_name) if has_entities else (id_name,) * is_final,
        time_format=settings.time_format,
        where=settings.where,
        amount_names=(settings.amount,) if has_entities and settings.amount else (),
    ).add_label_values(settings)


def select_conditions(table: Table, *, is_required: bool) -> tuple[Condition, ...]:
    """Return the conditions whose field the file has. A list of ids lacks the service's."""
    if not (conditions := table.columns.where):
        return ()
    matcher = NameMatcher({"where": [condition.field_name for condition in conditions]})
    for chunk in table:
        matcher.match_events(chunk.events)
        if not matcher.unmatched_names:
            break
    if matcher.unmatched_names and is_required:
        raise SkewlineError(matcher.describe_unmatched_names())
    return tuple(
        condition
        for condition in conditions
        if ("where", condition.field_name) not in matcher.unmatched_names
    )
