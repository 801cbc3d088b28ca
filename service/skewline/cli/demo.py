"""skewline demo"""

import sys
import uuid
from contextlib import nullcontext

import click

from skewline.cli.options import open_bus
from skewline.settings.commands import FeedSettings, RunSettings
from skewline.settings.load import load_settings

_INTERACTIVE_EVENT_COUNT = 2_000_000
_NON_INTERACTIVE_EVENT_COUNT = 100_000


@click.command("demo")
@click.option(
    "--events", type=click.IntRange(min=1), help="Stop after this many events and print a summary."
)
@click.option(
    "--manual", is_flag=True, help="Disable the simulated reviewer and label on the review page."
)
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    help="Events per second.  [default: 4000, or 200 if manual]",
)
@click.option(
    "--brokers", metavar="HOST:PORT", help="Run on Kafka, in new topics, instead of in memory."
)
def start_demo(events: int | None, manual: bool, rate: int | None, brokers: str | None) -> None:
    """Run the service on a simulated card stream, starting with no labels and no model.

    Three fraud patterns occur from the start, and a fourth begins later. Half of the frauds come
    back as chargebacks. Ctrl-C stops the demo.
    """
    from skewline.bus.memory import MemoryBus
    from skewline.cli.demo_run import run_demo
    from skewline.demo.simulator import AGGREGATE_SETTINGS

    deployment_name = f"skewline-demo-{uuid.uuid4().hex[:6]}"
    stream_flags = {
        "brokers": brokers or "memory:1",
        "name": deployment_name,
        "events": f"{deployment_name}.payments",
        "id": "id",
    }
    # The short retention bounds the memory of the in-memory bus.
    service_flags = {"budget": "0.5%", "role": "all", "archive_retention": "90s"}
    run_settings = load_settings(RunSettings, stream_flags | AGGREGATE_SETTINGS | service_flags)
    feed_settings = load_settings(
        FeedSettings,
        stream_flags
        | {"label": "fraud", "rate": rate or (200 if manual else 4000), "linger": "1s"},
    )
    event_count = events or (
        _INTERACTIVE_EVENT_COUNT if sys.stdout.isatty() or manual else _NON_INTERACTIVE_EVENT_COUNT
    )
    with (
        open_bus(run_settings)
        if brokers
        else nullcontext(MemoryBus(retained_record_count=50_000)) as bus
    ):
        run_demo(bus, run_settings, feed_settings, event_count, manual=manual)
