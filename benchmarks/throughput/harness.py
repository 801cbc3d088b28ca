"""Fills a topic, runs a benchmarked process on one core, and monitors it from the broker's core."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from skewline.bus.connect import connect
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.datasets.columns import RowChunk
from skewline.learn.evaluation import compute_average_precision
from skewline.messages.models import ModelRecord
from skewline.settings.connection import ConnectionSettings
from tests.support.topics import wait_until

PARTITION_COUNT = 4
WARMUP_SECONDS, MEASUREMENT_SECONDS = 2, 8
CORES = sorted(os.sched_getaffinity(0))
SERVICE_CORE, BROKER_CORE = CORES[0], CORES[-1]

type CommandFactory = Callable[[str, str, str], list[str]]
"""Builds a command line from a broker address, an events topic and a deployment name."""


@dataclass(frozen=True)
class Backlog:
    """Event n is row `n % len(rows)`, in partition `n % PARTITION_COUNT`."""

    topic: str
    rows: RowChunk
    event_count: int
    keys: Sequence[bytes | None] = (None,)
    """Event n has the record key `keys[n % len(keys)]`."""


def configure_service(*options: str) -> CommandFactory:
    command = [sys.executable, "-m", "skewline", "run", "--port", "0", "--from", "earliest"]
    return lambda broker_address, topic, name: [
        *command,
        *options,
        "--brokers",
        broker_address,
        "--events",
        topic,
        "--name",
        name,
    ]


def configure_peer(peer_name: str, python_path: str = sys.executable) -> CommandFactory:
    return lambda *arguments: [
        python_path,
        "-m",
        "benchmarks.throughput.peers",
        peer_name,
        *arguments,
    ]


def read_cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def read_peak_megabytes(process: subprocess.Popen) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


class Harness:
    def __init__(self, broker_address: str) -> None:
        self.broker_address = broker_address
        self._config = {"bootstrap.servers": broker_address, "log_level": 0}
        self._bus = connect(ConnectionSettings(brokers=broker_address))
        self._producer = Producer(
            self._config | {"enable.idempotence": True, "socket.nagle.disable": True}
        )

    def create_backlog(self, rows: RowChunk, event_count: int, keys=(None,)) -> Backlog:
        backlog = Backlog(f"events-{uuid.uuid4().hex[:6]}", rows, event_count, keys)
        ensure_topic(self._bus, backlog.topic, PARTITION_COUNT, {})
        for start in range(0, event_count, 50_000):
            self.produce_events(backlog, start, min(start + 50_000, event_count))
            self._producer.flush()
        wait_until(lambda: self._has_coordinator(backlog.topic))
        return backlog

    def _has_coordinator(self, topic: str) -> bool:
        """A new broker creates its offsets topic on demand, and fails requests until it exists."""
        with closing(self._create_consumer(topic, 1)) as consumer, suppress(KafkaException):
            return bool(consumer.committed([TopicPartition(topic, 0)], 30))
        return False

    def produce_events(self, backlog: Backlog, start: int, stop: int) -> None:
        events, keys, produce = backlog.rows.events, backlog.keys, self._producer.produce
        for index in range(start, stop):
            event, key = events[index % len(events)], keys[index % len(keys)]
            produce(backlog.topic, event, key, index % PARTITION_COUNT)

    @contextmanager
    def run_processes(self, backlog: Backlog, *command_factories, cores=(SERVICE_CORE,)):
        """Yield the processes, their deployment name, and the function `poll_progress`."""
        name = f"b{uuid.uuid4().hex[:6]}"
        provision_topics(
            self._bus, name, ["scores", "queries", "labels"], score_partition_count=PARTITION_COUNT
        )
        taskset_prefix = ["taskset", "-c", ",".join(map(str, cores))]
        offset_consumer_config = self._config | {
            "group.id": f"{name}.scorer",
            "enable.auto.commit": False,
            "isolation.level": "read_uncommitted",
        }
        with (
            tempfile.TemporaryFile("w+") as log_file,
            closing(Consumer(offset_consumer_config)) as offset_consumer,
            closing(self._create_consumer(f"{name}.queries", 1)) as query_consumer,
        ):
            processes = [
                subprocess.Popen(
                    [*taskset_prefix, *build_command(self.broker_address, backlog.topic, name)],
                    stderr=log_file,
                )
                for build_command in command_factories
            ]

            def poll_progress(fetch_offsets: bool = True) -> int:
                """Answer queries. Return the committed event count if `fetch_offsets`, else 0."""
                exit_codes = [process.poll() for process in processes]
                if any(exit_code is not None for exit_code in exit_codes):
                    log_file.seek(0)
                    sys.exit(f"a benchmarked process exited, {exit_codes=}:\n{log_file.read()}")
                for message in query_consumer.consume(500, 0):
                    query = orjson.loads(message.value())
                    event_index = query["offset"] * PARTITION_COUNT + query["partition"]
                    is_fraud = bool(backlog.rows.labels[event_index % len(backlog.rows)])
                    label = {"id": query["id"], "label": is_fraud}
                    self._producer.produce(f"{name}.labels", orjson.dumps(label))
                self._producer.poll(0)
                if not fetch_offsets:
                    return 0
                partitions = [
                    TopicPartition(backlog.topic, index) for index in range(PARTITION_COUNT)
                ]
                return sum(
                    max(0, partition.offset)
                    for partition in offset_consumer.committed(partitions, 30)
                )

            try:
                yield processes, name, poll_progress
            finally:
                for process in processes:
                    process.kill()
                    process.wait()

    def _create_consumer(self, topic: str, partition_count: int) -> Consumer:
        consumer = Consumer(self._config | {"group.id": "harness", "enable.auto.commit": False})
        consumer.assign(
            [TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(partition_count)]
        )
        return consumer

    def measure_throughput(
        self,
        backlog: Backlog,
        *command_factories,
        warmup_seconds=WARMUP_SECONDS,
        measurement_seconds=MEASUREMENT_SECONDS,
        awaits_training=False,
        **options,
    ) -> float:
        """Return events per second from the first commit after the warm-up to the last commit.

        With `awaits_training`, the warm-up starts once a trained model has been promoted.
        """
        commits, deadline = [(0.0, 0)], time.monotonic() + 120
        duration_seconds = warmup_seconds + measurement_seconds
        with self.run_processes(backlog, *command_factories, **options) as (_, name, poll_progress):
            if awaits_training:
                self._wait_for_trained_model(backlog, name, poll_progress)
            while len(commits) < 3 or commits[-1][0] - commits[1][0] < duration_seconds:
                committed_count = poll_progress()
                if committed_count >= 0.98 * backlog.event_count or time.monotonic() > deadline:
                    break
                if committed_count > commits[-1][1]:
                    commits.append((time.monotonic(), committed_count))
                time.sleep(0.02)
        warmup_seconds = min(warmup_seconds, (commits[-1][0] - commits[1][0]) / 3)
        start_time, start_count = next(
            commit for commit in commits[1:] if commit[0] >= commits[1][0] + warmup_seconds
        )
        end_time, end_count = commits[-1]
        return (end_count - start_count) / (end_time - start_time)

    def _wait_for_trained_model(self, backlog: Backlog, name: str, poll_progress) -> None:
        topics, deadline = provision_topics(self._bus, name, ["models"]), time.monotonic() + 90
        with closing(self._create_consumer(topics.models, 1)) as consumer:
            while poll_progress() < 0.8 * backlog.event_count and time.monotonic() < deadline:
                for value in filter(None, map(Message.value, consumer.consume(10, 0.02))):
                    record = ModelRecord.decode(value)
                    if record.stage == "trained" and record.promoted:
                        return
        sys.exit(f"no trained model within 90 s and 80% of {backlog.event_count:,} events")

    def measure_peak_memory(self, backlog: Backlog, scorer, trainer) -> dict[str, float]:
        """Return peak resident memory in megabytes."""
        with self.run_processes(backlog, scorer, trainer) as (processes, _, poll_progress):
            megabytes_at_20_percent = None
            while (committed_count := poll_progress()) < backlog.event_count:
                megabytes_at_20_percent = megabytes_at_20_percent or (
                    committed_count > backlog.event_count / 5 and read_peak_megabytes(processes[0])
                )
                time.sleep(0.05)
            return {
                "scorer_at_20_percent": megabytes_at_20_percent,
                "scorer": read_peak_megabytes(processes[0]),
                "trainer": read_peak_megabytes(processes[1]),
            }

    def measure_at_fixed_rate(
        self, rows: RowChunk, command_factory: CommandFactory, events_per_second: int
    ) -> dict[str, float]:
        """Measure latency to a read_committed consumer, live AP, and then idle CPU usage."""
        backlog = Backlog(self.create_backlog(rows, 0).topic, rows, len(rows))
        send_times, receive_times, scores = np.zeros((3, len(rows)))
        with (
            self.run_processes(backlog, command_factory) as ([process], name, poll_progress),
            closing(self._create_consumer(f"{name}.scores", PARTITION_COUNT)) as consumer,
        ):
            time.sleep(8)
            start_time, sent_count, received_count = time.monotonic(), 0, 0
            while received_count < len(rows):
                elapsed_seconds = time.monotonic() - start_time
                scheduled_count = min(len(rows), int(elapsed_seconds * events_per_second))
                send_times[sent_count:scheduled_count] = time.monotonic()
                self.produce_events(backlog, sent_count, scheduled_count)
                sent_count = scheduled_count
                for message in consumer.consume(5000, 0.004):
                    score = orjson.loads(message.value())
                    partition, offset = map(int, score["id"].split(":")[1:])
                    row_index = offset * PARTITION_COUNT + partition
                    receive_times[row_index] = time.monotonic()
                    scores[row_index] = score["score"] or 0
                    received_count += 1
                poll_progress(fetch_offsets=False)
            time.sleep(3)
            initial_cpu_seconds = read_cpu_seconds(process)
            time.sleep(15)
            idle_cpu_fraction = (read_cpu_seconds(process) - initial_cpu_seconds) / 15
        # Skip the first 2 seconds of events, which wait for the first model.
        latencies_ms = (receive_times - send_times)[2 * events_per_second :] * 1000
        warmup_row_count = len(rows) // 5
        return {
            "p50_ms": np.median(latencies_ms),
            "p99_ms": np.quantile(latencies_ms, 0.99),
            "average_precision": compute_average_precision(
                rows.labels[warmup_row_count:], scores[warmup_row_count:]
            ),
            "idle_cpu_fraction": idle_cpu_fraction,
        }

    def measure_startup_seconds(self, backlog: Backlog, command_factory: CommandFactory) -> float:
        """Return the time from process start to the first committed score."""
        with self.run_processes(backlog, command_factory) as (_, _, poll_progress):
            start_time = time.monotonic()
            while not poll_progress():
                time.sleep(0.02)
            return time.monotonic() - start_time
