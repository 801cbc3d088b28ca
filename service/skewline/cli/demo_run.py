"""Runs the demo: the service, the review server, a simulated feed and the terminal view."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from rich.console import Console
from rich.live import Live

from skewline.admin.feed import EVENT_PARTITION_COUNT, Feed, SimulatedReviewer
from skewline.bus.port import Bus
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.bus.topic_reader import TopicReader
from skewline.cli.demo_throttle import FeedThrottle
from skewline.cli.demo_view import DemoView
from skewline.datasets.columns import RowChunk
from skewline.demo.chargebacks import ChargebackSimulator
from skewline.demo.simulator import CardStream
from skewline.messages.labels import build_label_records
from skewline.runtime.review_role import ReviewRole
from skewline.runtime.service import Service
from skewline.settings.commands import FeedSettings, RunSettings
from skewline.web.review.server import serve_review

_REVIEWER_DELAY_SECONDS = 0.7
_STATUS_LINE_INTERVAL_SECONDS = 4.0


def run_demo(
    bus: Bus, settings: RunSettings, feed_settings: FeedSettings, event_count: int, *, manual: bool
) -> None:
    console, stream = Console(highlight=False), CardStream()
    topics = provision_topics(
        bus, settings.name, ["scores", "labels"], score_partition_count=EVENT_PARTITION_COUNT
    )
    ensure_topic(bus, settings.events, EVENT_PARTITION_COUNT, {})
    service = Service(bus, settings)
    [review_role] = [role for role in service.roles if isinstance(role, ReviewRole)]
    # The simulated reviewer skips any query that is leased to a user of the review page.
    reviewer = SimulatedReviewer(
        _REVIEWER_DELAY_SECONDS, lambda event_id: not manual and not review_role.is_leased(event_id)
    )
    feed = Feed(bus, feed_settings, reviewer=reviewer)
    with ExitStack() as exit_stack:
        view = DemoView(
            exit_stack.enter_context(serve_review(review_role, settings)),
            service.monitor,
            event_count,
        )
        throttle = FeedThrottle(
            service.monitor,
            lambda: view.scored_count,
            feed.stop_event,
            rate=feed_settings.rate or math.inf,
        )

        chargebacks = ChargebackSimulator()
        label_writer = exit_stack.enter_context(closing(bus.create_writer()))

        def generate_chunks() -> Iterator[RowChunk]:
            for chunk, patterns in stream.generate_rows_and_patterns(event_count):
                throttle.wait_to_send(len(chunk))
                view.add_ground_truth(patterns)
                if labels := chargebacks.advance(chunk):
                    label_writer.write(build_label_records(topics, labels))
                yield chunk

        score_reader = exit_stack.enter_context(closing(TopicReader(bus, topics.scores)))
        service.start()
        exit_stack.callback(service.drain)
        feed_future = exit_stack.enter_context(ThreadPoolExecutor(1)).submit(
            feed.run, generate_chunks()
        )
        exit_stack.callback(feed.stop_event.set)
        if not console.is_terminal:
            console.print(f"Review page: {view.review_url}")
        live_display = exit_stack.enter_context(
            Live(console=console, auto_refresh=False, transient=True)
        )
        last_print_time = time.monotonic()
        with suppress(KeyboardInterrupt):
            while not service.stop_event.wait(0.25) and not (
                feed_future.done() and view.scored_count == event_count
            ):
                while batch := score_reader.poll():
                    view.add_scores(batch)
                live_display.update(view.render_panel(), refresh=True)
                if feed_future.done():
                    feed_future.result()
                if (
                    not console.is_terminal
                    and time.monotonic() - last_print_time > _STATUS_LINE_INTERVAL_SECONDS
                ):
                    last_print_time = time.monotonic()
                    console.print(view.format_status_line(), soft_wrap=True)
        summary = view.render_panel(final=True)
    console.print(summary)
