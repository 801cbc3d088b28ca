"""The steps of `skewline labels import`."""

from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from skewline.admin.import_columns import select_columns, select_conditions
from skewline.admin.import_entities import format_backfill_command
from skewline.admin.import_final import convert_id_list
from skewline.admin.import_reader import ImportSummary, LabelReader
from skewline.admin.label_export import is_export
from skewline.admin.labels import send_labels
from skewline.bus.port import Bus
from skewline.datasets.file_content import spool_content, translate_read_errors
from skewline.datasets.table import Table
from skewline.errors import SkewlineError
from skewline.settings.commands import ImportSettings


def import_label_file(
    bus: Bus,
    path: Path,
    settings: ImportSettings,
    *,
    is_final: bool = False,
    requires_where_fields: bool = True,
) -> ImportSummary:
    """Send nothing unless the whole file is valid."""
    columns = select_columns(settings, is_final=is_final)
    with ExitStack() as exit_stack:
        content_path = exit_stack.enter_context(spool_content(path, columns, settings))
        if is_final:
            content_path = exit_stack.enter_context(
                convert_id_list(path, content_path, settings.id or "id")
            )
        with translate_read_errors(path):
            has_export_format = is_export(content_path)
        if is_final and has_export_format:
            raise SkewlineError(
                f"{path} is an export, which already says which labels are final; omit --final"
            )
        if not has_export_format:
            table = Table(path, columns, content_path)
            conditions = select_conditions(table, is_required=requires_where_fields)
            columns = replace(columns, where=conditions)
        reader = LabelReader(
            path, content_path, columns, settings, bus, is_export=has_export_format
        )
        deque(reader.iter_labels(), maxlen=0)
        end_offset = send_labels(bus, settings.name, reader.iter_labels())
    summary = reader.summary
    summary.end_offset = end_offset
    if has_export_format and (settings.fraud_value or settings.empty_label):
        summary.file_warnings.append("--fraud-value and --empty-label do not apply to an export.")
    summary.file_warnings += [
        f"--where {condition} was not applied: the file has no such column."
        for condition in settings.where
        if condition not in columns.where
    ]
    # A final label without an event gets its aggregates from the archive.
    label_count = summary.with_event_count + (0 if is_final else summary.without_event_count)
    if summary.with_aggregates_count < label_count:
        summary.backfill_command = format_backfill_command(bus, settings)
    return summary
