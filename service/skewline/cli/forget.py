"""skewline labels forget"""

import click

from skewline.cli.options import add_settings_options, open_bus
from skewline.errors import SkewlineError
from skewline.messages.public import MAX_ID_LENGTH, normalize_id
from skewline.messages.topics import Topics
from skewline.settings.commands import ForgetSettings
from skewline.settings.values import parse_duration


@click.command("forget")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option(
    "--match",
    "matches",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Erase every stored event that has this value, such as customer=c42.",
)
@click.option(
    "--timeout",
    "timeout_seconds",
    type=parse_duration,
    default="2m",
    show_default=True,
    metavar="DURATION",
    help="How long --match waits for the trainer and the scorers.",
)
@add_settings_options(ForgetSettings)
def forget_events(
    settings: ForgetSettings, ids: tuple[str, ...], matches: tuple[str, ...], timeout_seconds: float
) -> None:
    """Permanently erase events and their labels, and every model that could hold their values.

    An ID is the `id` of an event's score. The command prints what is stored under each one.

    With --match, the exit code is 3 if the request is sent but not yet fully applied, and 4 if
    some stored events could not be searched.
    """
    # click would keep only the last of several values, which would look like success.
    if len(matches) + bool(ids) != 1:
        raise click.UsageError("pass either event ids or one --match FIELD=VALUE")
    if matches:
        _forget_matching_events(settings, matches[0], timeout_seconds)
    else:
        _forget_event_ids(settings, ids)


def _forget_event_ids(settings: ForgetSettings, ids: tuple[str, ...]) -> None:
    from skewline.admin.erasure.by_id import request_erasure

    if not all(map(normalize_id, ids)):
        raise SkewlineError(f"each ID must have 1 to {MAX_ID_LENGTH} characters")
    with open_bus(settings) as bus:
        click.echo("\n".join(request_erasure(bus, settings.name, list(dict.fromkeys(ids)))))


def _forget_matching_events(settings: ForgetSettings, match: str, timeout_seconds: float) -> None:
    from skewline.admin.erasure.by_match import erase_matching_events
    from skewline.admin.erasure.ledger import erase_ledger_entity

    with open_bus(settings) as bus:
        report = erase_matching_events(bus, settings, match, timeout_seconds)
        if row_count := erase_ledger_entity(bus, settings, report.target.entity_hashes):
            click.echo(f"Erased the entity from {row_count:,} rows of the backfill ledger.")
        click.echo("\n".join(report.format_lines(bus, Topics(settings.name))))
    click.get_current_context().exit(report.exit_code)
