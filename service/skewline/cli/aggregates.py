"""skewline aggregates"""

from pathlib import Path

import click

from skewline.cli.options import INPUT_TABLE, add_settings_options, open_bus
from skewline.settings.commands import BackfillSettings


@click.group("aggregates")
def aggregates_group() -> None:
    """Fill the entity aggregates from past events."""


@aggregates_group.command("backfill")
@click.argument("file", type=INPUT_TABLE)
@add_settings_options(BackfillSettings)
def backfill_aggregates(settings: BackfillSettings, file: Path) -> None:
    """Add FILE's past events to the aggregates.

    FILE has every event of a period, one per row. Use the service's --entity, --amount and hash
    key. Events that are already counted are skipped. Nothing is sent unless the file is valid.
    """
    from skewline.admin.backfill.command import backfill_file

    with open_bus(settings) as bus:
        for line in backfill_file(bus, file, settings):
            click.echo(line)
