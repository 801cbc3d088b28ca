"""Measures the CPU time in which a scorer fetches and merges one event of another scorer."""

import time
from argparse import Namespace
from contextlib import ExitStack

import numpy as np

from benchmarks import document
from benchmarks.aggregates import CLIENTS, DOCUMENT_NAME
from benchmarks.aggregates.changelog_writer import LARGE_BLOCK_SIZE, ChangelogWriter, build_events
from benchmarks.aggregates.deployment import Deployment
from benchmarks.aggregates.payments import create_settings
from skewline.aggregates.store import AggregateStore
from skewline.bus.connect import connect
from skewline.bus.port import Bus
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.messages.topics import Topics
from skewline.runtime.process_tuning import tune_process
from skewline.settings.connection import ConnectionSettings
from skewline.step_output import StepOutput

_ROW_COUNTS = (100_000, 1_000_000, 5_000_000)
_EVENT_COUNTS_BY_BLOCK_SIZE = {10: 100_000, LARGE_BLOCK_SIZE: 500_000}
_FILL_STEP_COUNT = 1000


def _grow_tables(store: AggregateStore, index_count: int, row_count: int) -> int:
    """Add entities from `index_count` on, to just below `row_count`. Return the new count."""
    field_count = len(store.field_ids)
    while store.tables.row_count + (2 * field_count - 1) * _FILL_STEP_COUNT <= row_count:
        indices = np.arange(index_count, index_count := index_count + _FILL_STEP_COUNT)
        events = build_events(indices, field_count, shares_merchants=True)
        store.tables.add_events(events, time.time())
        store.commit()
    return index_count


def _measure_cpu_seconds(bus: Bus, topics: Topics, store: AggregateStore) -> float:
    """Merge the whole changelog. The process's CPU time includes the client's threads."""
    with ExitStack() as exit_stack:
        start_seconds = time.process_time()
        ChangelogDriver(bus, topics, store).open_session(exit_stack, StepOutput())
        return time.process_time() - start_seconds


def benchmark_merge_cost(broker_address: str, options: Namespace) -> None:
    tune_process()
    store, rng = AggregateStore(create_settings(), "changelog"), np.random.default_rng(0)
    buses = [connect(ConnectionSettings(brokers=broker_address, client=name)) for name in CLIENTS]
    table, index_count = [], 0
    for row_count in _ROW_COUNTS[: 1 if options.quick else None]:
        index_count = _grow_tables(store, index_count, row_count)
        for block_size, full_event_count in _EVENT_COUNTS_BY_BLOCK_SIZE.items():
            event_count = full_event_count // (5 if options.quick else 1)
            deployment = Deployment(broker_address, 1, ())
            topics, indices = deployment.topics, rng.integers(index_count, size=event_count)
            writer = ChangelogWriter(
                deployment.client_config, topics.changelog, store.tables.field_ids
            )
            cells = []
            events = build_events(indices, len(store.field_ids), shares_merchants=True)
            writer.write_events(events, block_size)
            for bus in buses:
                seconds = _measure_cpu_seconds(bus, topics, store) / event_count
                cells += [f"{seconds * 1e6:.1f} µs", f"{round(0.5 / seconds, -3):,.0f}"]
            table.append([f"{row_count:,}", f"{block_size:,}", *cells])
    header = ["rows", "events a block"]
    for client in CLIENTS:
        header += [f"CPU an event, {client}", "events a second at half a core"]
    document.publish_table(DOCUMENT_NAME, "aggregates-limit", header, table, write=options.write)
