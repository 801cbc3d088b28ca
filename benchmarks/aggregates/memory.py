"""Measures a scorer's memory, pauses and restore time with a full table."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle

import numpy as np

from benchmarks import document
from benchmarks.aggregates import CLIENTS, DOCUMENT_NAME
from benchmarks.aggregates.changelog_writer import ChangelogWriter, build_events
from benchmarks.aggregates.deployment import Deployment, RoleProcess
from benchmarks.aggregates.payments import create_settings, generate_payments, list_entity_options
from benchmarks.throughput.harness import BROKER_CORE, SERVICE_CORE
from skewline import metrics
from skewline.aggregates.store import AggregateStore
from skewline.drivers.snapshot_reader import read_snapshot_state
from skewline.step_output import StepOutput

FIELD_COUNTS = {"one field": 1, "three fields, with pairs": 3}
_LIVE_EVENTS_PER_SECOND = 200
_FILL_FRACTION = 0.99
_LONGEST_TAIL_FRACTION = 0.97
"""The rest is left for the cost that each block adds, so that a restore starts no snapshot."""
_STEP_EVENT_COUNT = 10_000
"""Blocks of this many events take far less time to merge than the pauses that are measured."""


class _TableBenchmark:
    """Every filled entity has a single partner, so the table has as many wide rows as it can."""

    def __init__(self, deployment: Deployment, field_count: int, max_row_count: int) -> None:
        self._deployment, self._field_count = deployment, field_count
        self._max_row_count, self._rows_per_index = max_row_count, 2 * field_count - 1
        topic = deployment.topics.changelog
        field_ids = AggregateStore(create_settings(field_count), topic).tables.field_ids
        self._writer = ChangelogWriter(deployment.client_config, topic, field_ids)
        self._next_index, self._rng = 0, np.random.default_rng(0)
        self._measured_intervals: dict[str, tuple[float, float]] = {}
        self.results: dict[str, str] = {}

    def run(self) -> None:
        deployment = self._deployment
        trainer = deployment.start_role("trainer", cores=[BROKER_CORE])
        self._scorer = scorer = self._start_scorer(CLIENTS[0])
        events = cycle(generate_payments(1000, card_count=100).rows.events)
        with deployment.send_events(((0, event) for event in events), _LIVE_EVENTS_PER_SECOND):
            scorer.wait_until(lambda: scorer.read_metric(metrics.EVENTS_SCORED), "the first score")
            self._fill_table()
            self._record_peak_memory("while filling", scorer)
            self._measure_eviction()
            self._fill_table()
            self._measure_snapshot()
        scorer.stop()
        trainer.stop()
        self._record_pauses()
        self._write_tail(_LONGEST_TAIL_FRACTION)
        for client in CLIENTS:
            self._measure_restore(client)

    def _start_scorer(self, client: str) -> RoleProcess:
        scorer = self._deployment.start_role("scorer", "--client", client, cores=[SERVICE_CORE])
        scorer.wait_until(scorer.is_ready, "readiness")
        return scorer

    def _write_new_entities(self, row_count: float) -> None:
        start, self._next_index = (
            self._next_index,
            self._next_index + max(1, int(row_count / self._rows_per_index)),
        )
        self._writer.write_events(
            build_events(np.arange(start, self._next_index), self._field_count)
        )

    def _write_known_entities(self, event_count: int) -> None:
        # The eviction has removed the lowest indices.
        indices = self._rng.integers(self._next_index // 4, self._next_index, max(0, event_count))
        self._writer.write_events(build_events(indices, self._field_count))

    def _wait_for_merge(self) -> None:
        scorer, event_count = self._scorer, self._writer.count_events()
        scorer.wait_until(
            lambda: scorer.read_metric(metrics.CHANGELOG_EVENTS) >= event_count, "the merge"
        )

    def _read_snapshot_state(self):
        deployment = self._deployment
        return read_snapshot_state(deployment.bus, deployment.topics.snapshots, StepOutput())

    def _fill_table(self) -> None:
        row_count = self._scorer.read_metric(metrics.AGGREGATE_ROWS)
        self._write_new_entities(_FILL_FRACTION * self._max_row_count - row_count)
        self._wait_for_merge()
        # Wait for a snapshot that the new rows have triggered.
        previous_state = None
        while (state := self._read_snapshot_state()) != previous_state:
            previous_state = state
            time.sleep(1)

    def _write_tail(self, fraction: float) -> None:
        """Extend the changelog to `fraction` of an event a row, at which a snapshot is due."""
        due_count = _FILL_FRACTION * self._max_row_count
        start_offset = self._read_snapshot_state().manifest.next_changelog_offset
        self._write_known_entities(
            int(fraction * due_count) - self._writer.count_events(start_offset)
        )

    def _write_until_metric_changes(self, write: Callable[[], None], metric) -> None:
        initial_value = self._scorer.read_metric(metric)

        def write_and_check() -> bool:
            write()
            self._wait_for_merge()
            return self._scorer.read_metric(metric) != initial_value

        self._scorer.wait_until(write_and_check, f"a change of {metric.name}")

    @contextmanager
    def _measure_phase(self, phase: str) -> Iterator[None]:
        self._scorer.take_peak_megabytes()
        start_time = time.time()
        yield
        time.sleep(0.5)
        self._measured_intervals[phase] = start_time, time.time()
        self._record_peak_memory(phase, self._scorer)

    def _measure_eviction(self) -> None:
        step_row_count = min(_STEP_EVENT_COUNT, self._max_row_count / 200)
        with self._measure_phase("while evicting"):
            self._write_until_metric_changes(
                lambda: self._write_new_entities(step_row_count), metrics.AGGREGATE_EVICTIONS
            )

    def _measure_snapshot(self) -> None:
        self._write_tail(0.9)
        self._wait_for_merge()
        with self._measure_phase("while writing a snapshot"):
            self._write_until_metric_changes(
                lambda: self._write_known_entities(_STEP_EVENT_COUNT), metrics.SNAPSHOT_TIMESTAMP
            )

    def _measure_restore(self, client: str) -> None:
        start_time = time.monotonic()
        scorer = self._start_scorer(client)
        self.results[f"start to ready, {client}"] = f"{time.monotonic() - start_time:.1f} s"
        self._record_peak_memory(f"in a restore, {client}", scorer)
        scorer.wait_until(lambda: scorer.read_metric(metrics.AGGREGATE_ROWS), "the row count")
        self.results["rows restored"] = f"{scorer.read_metric(metrics.AGGREGATE_ROWS):,.0f}"
        tail_event_count = scorer.read_metric(metrics.CHANGELOG_EVENTS)
        self.results["events after the snapshot"] = f"{tail_event_count:,.0f}"
        scorer.stop()

    def _record_peak_memory(self, phase: str, scorer: RoleProcess) -> None:
        self.results[f"peak memory {phase}"] = f"{scorer.take_peak_megabytes():.0f} MB"

    def _record_pauses(self) -> None:
        """A pause is the interval between the timestamps of two consecutive score records."""
        messages = self._deployment.read_messages(self._deployment.topics.scores)
        times = np.array([message.timestamp()[1] for message in messages]) / 1000
        for phase, (start_time, end_time) in self._measured_intervals.items():
            pauses = np.diff(times)[(times[1:] > start_time) & (times[:-1] < end_time)]
            self.results[f"longest pause in scoring {phase}"] = f"{pauses.max():.2f} s"


def benchmark_memory(broker_address: str, options: Namespace) -> None:
    max_row_count = 200_000 if options.quick else create_settings().max_aggregate_rows
    columns = []
    for field_count in FIELD_COUNTS.values():
        flags = [*list_entity_options(field_count), f"--max-aggregate-rows={max_row_count}"]
        with Deployment(broker_address, 1, flags) as deployment:
            benchmark = _TableBenchmark(deployment, field_count, max_row_count)
            benchmark.run()
        print(benchmark.results, flush=True)
        columns.append(benchmark.results)
    targets = {"peak": "under 700 MB", "start": "under 20 s"}
    table = [
        [name, *(column[name] for column in columns), targets.get(name.split()[0], "")]
        for name in sorted(columns[0], key=lambda name: name.split()[0], reverse=True)
    ]
    header = [f"a cap of {max_row_count:,} rows", *FIELD_COUNTS, "target"]
    document.publish_table(DOCUMENT_NAME, "aggregates-memory", header, table, write=options.write)
