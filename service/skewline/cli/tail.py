"""skewline tail"""

import click

from skewline.cli.options import add_settings_options, open_bus
from skewline.errors import SkewlineError
from skewline.messages.topics import Topics
from skewline.settings.connection import ConnectionSettings


@click.command("tail")
@click.option(
    "--count",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="The number of scores to print.",
)
@click.option("--flagged", "is_flagged_only", is_flag=True, help="Print only flagged scores.")
@click.option("--decision", metavar="TIER", help="Print only scores with this decision.")
@add_settings_options(ConnectionSettings)
def print_latest_scores(
    settings: ConnectionSettings, count: int, is_flagged_only: bool, decision: str | None
) -> None:
    """Print the latest scores as JSON Lines, oldest first.

    It searches the last 100,000 records of the scores topic, and joins no consumer group. The exit
    code is 1 if no score matches.

    \b
    Example:
      skewline tail --brokers localhost:9092 --decision block --count 3
    """
    from skewline.admin.latest_scores import SEARCH_OFFSET_COUNT, ScoreSummary, read_latest_scores

    def is_match(score: ScoreSummary) -> bool:
        return (score.flagged or not is_flagged_only) and decision in (None, score.decision)

    topics = Topics(settings.name)
    with open_bus(settings) as bus:
        scores = read_latest_scores(bus, topics, count, is_match)
    if not scores and (is_flagged_only or decision is not None):
        raise SkewlineError(
            f"no score matches in the last {SEARCH_OFFSET_COUNT:,} records of {topics.scores}. "
            "Nothing is flagged before the stage `trained`, and --decision must name a --tier of "
            "the service"
        )
    if not scores:
        raise SkewlineError(
            f"topic {topics.scores} has no scores; check that `skewline run` is running, and that "
            "its events topic has events"
        )
    for score in scores:
        click.echo(score)
