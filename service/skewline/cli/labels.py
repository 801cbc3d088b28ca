"""skewline labels"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewline.cli.forget import forget_events
from skewline.cli.options import INPUT_TABLE, add_settings_options, open_bus
from skewline.messages.topics import Topics
from skewline.settings.commands import ExportSettings, ImportSettings

if TYPE_CHECKING:
    from skewline.admin.import_reader import ImportSummary


@click.group("labels")
def labels_group() -> None:
    """Export, import or erase labels."""


@labels_group.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--revisions", is_flag=True, help="Write each change of a label: who, when, from what to what."
)
@add_settings_options(ExportSettings)
def export_labels(settings: ExportSettings, file: Path, revisions: bool) -> None:
    """Write every label to FILE as CSV: id, label, source, event.

    If ids were erased, a fifth column lists them, so that an import erases them too. With
    entity aggregates, the columns event_time, aggregates and entity_hashes follow. The last
    columns are final, label_origin, labelled_at, note and inconclusive.
    """
    from skewline.admin.label_export import write_export
    from skewline.admin.label_revisions import write_revisions
    from skewline.admin.labels import load_stored_cases
    from skewline.datasets.atomic_file import is_stream, open_atomically
    from skewline.events.redaction import EventRedactor
    from skewline.step_output import StepOutput

    output, redactor = StepOutput(), EventRedactor(settings.redact)
    with open_bus(settings) as bus:
        cases = load_stored_cases(bus, Topics(settings.name), redactor, output)
    for log_message in output.log_messages:
        click.echo(log_message.text, err=True)
    if revisions:
        with open_atomically(file) as output_file:
            revision_count = write_revisions(cases, output_file)
        click.echo(f"{revision_count:,} revisions written to {file}.", err=is_stream(file))
        return
    with open_atomically(file) as output_file:
        write_export(cases, redactor, output_file)
    label_count = sum(case.label is not None for case in cases)
    click.echo(f"{label_count:,} labels written to {file}.", err=is_stream(file))
    if inconclusive_count := sum(case.inconclusive for case in cases):
        click.echo(f"{inconclusive_count:,} more rows are inconclusive.", err=is_stream(file))
    if forgotten_count := sum(case.forgotten for case in cases):
        click.echo(f"Its fifth column lists {forgotten_count:,} erased ids.", err=is_stream(file))


@labels_group.command("import")
@click.argument("file", type=INPUT_TABLE)
@click.option(
    "--final",
    is_flag=True,
    help="Send final labels, such as chargebacks, by id. Without a label column, all are frauds.",
)
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(min=0),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="With --final, the maximum time to wait for the trainer to join the labels.",
)
@add_settings_options(ImportSettings)
def import_labels(
    settings: ImportSettings, file: Path, final: bool, timeout_seconds: float
) -> None:
    """Send FILE's labels to the service.

    FILE is an export, historical data with one event and its label per row, or a list of ids and
    labels. It may contain only frauds. Nothing is sent unless the whole file is valid.
    """
    from skewline.admin.import_progress import wait_for_joins
    from skewline.admin.label_import import import_label_file

    # A config file or a variable may hold the service's conditions, whose fields FILE can lack.
    has_where_flag = bool(click.get_current_context().params["where"])
    with open_bus(settings) as bus:
        summary = import_label_file(
            bus, file, settings, is_final=final, requires_where_fields=has_where_flag
        )
        _print_summary(summary)
        if not summary.final_ids:
            return
        counts = wait_for_joins(
            bus, Topics(settings.name), summary.final_ids, summary.end_offset, timeout_seconds
        )
    click.echo(
        f"Of {len(summary.final_ids):,} ids: {counts['joined']:,} joined, "
        f"{counts['pending']:,} pending, {counts['unknown']:,} unknown or too old."
    )
    if counts["rejected"]:
        click.echo(f"{counts['rejected']:,} were rejected: erased earlier, or dead-lettered.")
    if counts["pending"]:
        click.echo("A running trainer will process the pending ones; see skewline_final_labels.")


def _print_summary(summary: ImportSummary) -> None:
    click.echo(
        f"{summary.with_event_count + summary.without_event_count:,} labels sent: "
        f"{summary.with_event_count:,} with an event, {summary.without_event_count:,} without."
    )
    if summary.with_aggregates_count:
        click.echo(f"{summary.with_aggregates_count:,} have aggregates.")
    if summary.backfill_command:
        click.echo(
            "To give the cases without aggregates those of their own time, backfill a file that "
            f"has all events of their period, with their ids:\n  {summary.backfill_command}"
        )
    if summary.unused_columns:
        column_list = ", ".join(list(summary.unused_columns)[:10])
        click.echo(f"Not sent, because they do not amount to an event: {column_list}.")
    if summary.without_event_count and not summary.final_ids:
        click.echo(
            "A label without an event is trained on only if the archive still has the event "
            "with that id. Otherwise, import a file that has the events' fields."
        )
    if summary.forgotten_count:
        click.echo(f"{summary.forgotten_count:,} erased ids sent.")
    if summary.unlabelled_count:
        click.echo(
            f"{summary.unlabelled_count:,} rows have no label and were not sent. "
            "If an empty cell means genuine, pass --empty-label genuine."
        )
    for warning in summary.file_warnings:
        click.echo(warning)


labels_group.add_command(forget_events)
