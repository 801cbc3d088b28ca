"""skewline feed"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skewline.cli.options import INPUT_TABLE, add_settings_options, open_bus
from skewline.settings.commands import FeedSettings

if TYPE_CHECKING:
    from skewline.admin.feed import Feed, FeedCounts

_INTERRUPTED_EXIT_CODE = 130


@click.command("feed")
@click.argument("file", type=INPUT_TABLE)
@add_settings_options(FeedSettings)
def feed_file(settings: FeedSettings, file: Path) -> None:
    """Publish FILE's rows without their label, and answer the service's queries from it.

    FILE is CSV, JSON, a workbook, or Parquet (a file or a directory). A missing events topic is
    created. Nothing is published unless the whole file is valid, so a pipe is read first.

    \b
    Example:
      skewline feed cards.csv --brokers localhost:9092 --events payments --label Class --rate 5000
    """
    from skewline.admin.feed import Feed
    from skewline.admin.feed_validation import get_max_event_bytes, validate_table
    from skewline.cli.progress import open_progress_bar
    from skewline.datasets.columns import ColumnSelection
    from skewline.datasets.file_content import spool_content
    from skewline.datasets.table import Table

    feed: Feed | None = None
    row_count = 0
    columns = ColumnSelection(settings.label, settings.id).add_label_values(settings)

    def interrupt() -> None:
        # The first signal lets the current write finish, so that the count is exact.
        if feed is None or feed.is_interrupted:
            raise KeyboardInterrupt
        feed.is_interrupted = True

    try:
        with (
            _handle_stop_signals(interrupt),
            spool_content(file, columns, settings) as content_path,
            open_bus(settings) as bus,
            open_progress_bar() as update_progress,
        ):
            table = Table(file, columns, content_path)
            row_count = validate_table(
                table,
                get_max_event_bytes(bus, settings.events),
                lambda: update_progress(table.fraction_read, "validating"),
            )
            for warning in table.list_warnings():
                click.echo(warning)
            feed = Feed(
                bus,
                settings,
                lambda counts: update_progress(
                    counts.sent_count / row_count, _format_counts(counts)
                ),
            )
            feed.run(table.open_chunks())
    except KeyboardInterrupt:
        if feed is None:
            click.echo("Interrupted while reading the file: 0 events sent.")
        else:
            click.echo(f"{_describe_interruption(feed, row_count)} One more batch may be written.")
        raise SystemExit(_INTERRUPTED_EXIT_CODE) from None
    finally:
        if feed and feed.counts.sent_count:
            click.echo(_format_counts(feed.counts) + ".")
    if feed.is_interrupted:
        click.echo(_describe_interruption(feed, row_count))
        raise SystemExit(_INTERRUPTED_EXIT_CODE)
    if settings.linger and not feed.counts.answered_count:
        click.echo(
            "No query was received. Check that `skewline run` uses the same --events and --name."
        )


@contextmanager
def _handle_stop_signals(handler: Callable[[], None]) -> Iterator[None]:
    """Also replaces the handler of polars, under which a blocked read ignores SIGINT."""
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda *_: handler())
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


def _format_counts(counts: FeedCounts) -> str:
    return (
        f"{counts.sent_count:,} events sent, {counts.answered_count:,} queries answered, "
        f"{counts.fraud_count:,} as fraud"
    )


def _describe_interruption(feed: Feed, row_count: int) -> str:
    position = f", up to and including {feed.last_sent_position}" if feed.last_sent_position else ""
    return f"Interrupted after {feed.counts.sent_count:,} of {row_count:,} rows{position}."
