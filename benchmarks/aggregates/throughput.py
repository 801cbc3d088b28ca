"""Compares the service's throughput with `--entity` to peers that keep the same aggregates."""

import os
import sys
import tempfile
from argparse import Namespace
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition

from benchmarks.aggregates import DOCUMENT_NAME
from benchmarks.aggregates.payments import generate_payments, list_entity_options
from benchmarks.throughput.harness import (
    PARTITION_COUNT,
    Backlog,
    CommandFactory,
    Harness,
    configure_service,
    read_cpu_seconds,
)
from benchmarks.throughput.rate_table import publish_rate_table
from tests.support.topics import wait_until

SKEWLINE, NO_AGGREGATES = "skewline, confluent-kafka", "skewline without `--entity`"
KAFKA_PYTHON = "skewline, kafka-python"
HAND_TUNED, QUIX = "hand-tuned loop with dicts", "Quix Streams with its state store"
TIER_OPTIONS = ("--tier=block=0.05%", "--tier=review=0.5%")
COMPARISONS = {
    SKEWLINE: [(HAND_TUNED, 3), (QUIX, None)],
    HAND_TUNED: [],
    QUIX: [],
    KAFKA_PYTHON: [(HAND_TUNED, None)],
    NO_AGGREGATES: [(SKEWLINE, None)],
}


def _configure_module(python_path: str, module: str, *options: str) -> CommandFactory:
    command = [python_path, "-m", f"benchmarks.aggregates.{module}", *options]
    return lambda *arguments: [*command, *arguments]


def _measure_pipeline_rate(harness: Harness, backlog: Backlog, command: CommandFactory) -> float:
    """Return events per CPU second, from the first stage's first output to the last score.

    On a long backlog the first stage starves the others, so no interval shows the sustained rate.
    A short backlog keeps the state small, and waits for commits are free. Both favour the peer.
    """
    config = {"bootstrap.servers": harness.broker_address, "group.id": "harness", "log_level": 0}
    with (
        harness.run_processes(backlog, command) as ([process], name, poll_progress),
        closing(Consumer(config | {"isolation.level": "read_uncommitted"})) as consumer,
    ):

        def read_record_count(topic: str) -> int:
            poll_progress(fetch_offsets=False)
            partitions = (TopicPartition(topic, index) for index in range(PARTITION_COUNT))
            with suppress(KafkaException):  # The peer creates its intermediate topics.
                return sum(consumer.get_watermark_offsets(p, 30)[1] for p in partitions)
            return 0

        wait_until(lambda: read_record_count(f"{name}.by-device"))
        initial_cpu_seconds = read_cpu_seconds(process)
        wait_until(lambda: read_record_count(f"{name}.scores") >= backlog.event_count, 180)
        return backlog.event_count / (read_cpu_seconds(process) - initial_cpu_seconds)


def benchmark_throughput(broker_address: str, options: Namespace) -> None:
    # No event repeats, because a repeated one would be late and would add no rows to the tables.
    rows, keys = generate_payments(1_000_000 if options.quick else 4_000_000)
    harness = Harness(broker_address)
    backlog = harness.create_backlog(rows, len(rows), keys)
    short_backlog = harness.create_backlog(rows, 10_000 if options.quick else 30_000, keys)
    os.sync()

    def measure_rate(scenario: str, command: CommandFactory) -> float:
        if scenario == QUIX:
            return _measure_pipeline_rate(harness, short_backlog, command)
        return harness.measure_throughput(
            backlog,
            command,
            warmup_seconds=2,
            measurement_seconds=1 if options.quick else 6,
            awaits_training=scenario != HAND_TUNED,
        )

    service_options = [*list_entity_options(), *TIER_OPTIONS]
    rates = {scenario: [] for scenario in COMPARISONS}
    with tempfile.TemporaryDirectory() as state_directory:
        commands = {
            SKEWLINE: configure_service(*service_options),
            HAND_TUNED: _configure_module(sys.executable, "dict_peer"),
            QUIX: _configure_module(options.quix_python, "quix_peer", state_directory),
            KAFKA_PYTHON: configure_service(*service_options, "--client", "kafka-python"),
            NO_AGGREGATES: configure_service(*TIER_OPTIONS),
        }
        for _ in range(1 if options.quick else options.rounds):
            for scenario, command in commands.items():
                rates[scenario].append(measure_rate(scenario, command))
                print(f"{scenario}: {rates[scenario][-1]:,.0f}", flush=True)
    publish_rate_table(
        DOCUMENT_NAME, "aggregates-throughput", rates, COMPARISONS, write=options.write
    )
