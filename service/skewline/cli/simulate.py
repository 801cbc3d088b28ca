"""skewline simulate"""

import shlex
from pathlib import Path

import click

from skewline.errors import SkewlineError


@click.command("simulate")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--events",
    "event_count",
    type=click.IntRange(min=1),
    default=120_000,
    show_default=True,
    help="The number of events.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="The random seed."
)
def simulate_payments(file: Path, event_count: int, seed: int) -> None:
    """Write simulated card payments to a new FILE as JSON Lines, with the label in `fraud`."""
    from skewline.demo.simulator import AGGREGATE_FLAGS, CardStream

    if file.exists():
        raise SkewlineError(f"{file} exists; pass a new path as FILE, or remove it first")
    label_suffixes = (b',"fraud":false}\n', b',"fraud":true}\n')
    with file.open("xb") as output_file:
        for chunk in CardStream(seed).generate_rows(event_count):
            output_file.writelines(
                event[:-1] + label_suffixes[label]
                for event, label in zip(chunk.events, chunk.labels, strict=True)
            )
    click.echo(
        f"{event_count:,} events written. Try:\n"
        f"skewline replay {shlex.quote(str(file))} --label fraud --id id {AGGREGATE_FLAGS}"
    )
