"""Measures the delay until an event counts in the features of another scorer.

Each partition shares a probe device with one partition of another scorer. All events have the same
time, so nothing decays, and an event's count for the device is the number of events that its scorer
knew of. At a budget of 100%, the candidates topic shows that count for up to 500 events a
second. A sample's delay is the age, when its score is produced, of the oldest event of the other
partition that it did not count.
"""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

import numpy as np
import orjson
from confluent_kafka.admin import AdminClient

from benchmarks import document
from benchmarks.aggregates import CLIENTS, DOCUMENT_NAME
from benchmarks.aggregates.deployment import Deployment
from benchmarks.aggregates.payments import generate_payments, list_entity_options
from skewline import metrics
from skewline.features.aggregate_columns import format_aggregate_name
from skewline.messages.candidates import CandidateBatch

_SCORER_COUNT, _PARTITION_COUNT = 3, 6
_EVENTS_PER_SECOND = 2000
_WARMUP_SECONDS = 8
"""The scorers drain the events that waited for the first model, and the broker's JIT warms up."""
_COUNT_NAME = format_aggregate_name(("count_1w", "device"))


def _read_assignments(admin_client: AdminClient, group: str) -> list[list[int]]:
    members = admin_client.describe_consumer_groups([group])[group].result(30).members
    return [
        [topic_partition.partition for topic_partition in member.assignment.topic_partitions]
        for member in members
    ]


def _generate_probe_events(partners: dict[int, int]) -> Iterator[tuple[int, bytes]]:
    rng, events = np.random.default_rng(0), generate_payments(20_000).rows.events
    for event in map(orjson.loads, cycle(events)):
        partition = int(rng.integers(_PARTITION_COUNT))
        device = f"probe_{min(partition, partners[partition])}"
        yield partition, orjson.dumps(event | {"created": "2026-01-01T00:00:00Z", "device": device})


def _run_scorers(deployment: Deployment, rate: int, seconds: float) -> tuple[dict[int, int], float]:
    """Return each partition's partner, and the time at which the measured `seconds` began."""
    trainer = deployment.start_role("trainer")
    scorers = [deployment.start_role("scorer") for _ in range(_SCORER_COUNT)]
    for process in (trainer, *scorers):
        process.wait_until(process.is_ready, "readiness")
    admin_client, group = AdminClient(deployment.client_config), f"{deployment.name}.scorer"
    trainer.wait_until(
        lambda: list(map(len, _read_assignments(admin_client, group))) == [2] * _SCORER_COUNT,
        "two partitions for each scorer",
    )
    assignments = _read_assignments(admin_client, group)
    partners = {assignments[index][0]: assignments[index - 1][1] for index in range(_SCORER_COUNT)}
    partners |= {partner: partition for partition, partner in partners.items()}
    with deployment.send_events(_generate_probe_events(partners), rate):
        for scorer in scorers:
            scorer.wait_until(lambda s=scorer: s.read_metric(metrics.EVENTS_SCORED), "a score")
        # At this budget the trainer would use the CPU on a candidate for every event.
        trainer.stop()
        start_time = time.time() + _WARMUP_SECONDS
        time.sleep(_WARMUP_SECONDS + seconds)
    if sorted(_read_assignments(admin_client, group)) != sorted(assignments):
        raise SystemExit(f"the group {group} rebalanced during the measurement; run it again")
    for scorer in scorers:
        scorer.stop()
    return partners, start_time


def _read_timestamps(deployment: Deployment, topic: str) -> dict[int, np.ndarray]:
    """Element n is the time of a partition's nth record, which is its nth event or that score."""
    timestamps = defaultdict(list)
    for message in deployment.read_messages(topic):
        timestamps[message.partition()].append(message.timestamp()[1] / 1000)
    return {partition: np.array(values) for partition, values in timestamps.items()}


def _read_partner_counts(deployment: Deployment) -> dict[int, dict[int, int]]:
    """Return, by partition and offset, how many of the partner's events a candidate counted."""
    counts = defaultdict(dict)
    for message in deployment.read_messages(deployment.topics.candidates):
        for candidate in CandidateBatch.decode(message.value()).candidates:
            count = round(candidate.event.decode_aggregates()[_COUNT_NAME])
            counts[candidate.partition][candidate.offset] = count - candidate.offset
    return counts


def _measure_delays(
    deployment: Deployment, rate: int, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's visibility delay, and the latency of its own score, in seconds."""
    partners, start_time = _run_scorers(deployment, rate, seconds)
    send_times = _read_timestamps(deployment, deployment.events_topic)
    score_times = _read_timestamps(deployment, deployment.topics.scores)
    counts_by_partition, delays, latencies = _read_partner_counts(deployment), [], []
    for partition, partner in partners.items():
        offsets, counts = np.array(list(counts_by_partition[partition].items())).T
        if counts.min() < 0 or counts.max() > len(send_times[partner]):
            raise SystemExit(f"{_COUNT_NAME} in partition {partition} is not a count of its events")
        times = score_times[partition][offsets]
        is_measured = (times >= start_time) & (times < start_time + seconds)
        oldest_uncounted_times = np.append(send_times[partner], np.inf)[counts]
        delays += (times - oldest_uncounted_times).clip(0)[is_measured].tolist()
        latencies += (times - send_times[partition][offsets])[is_measured].tolist()
    return np.array(delays), np.array(latencies)


def benchmark_visibility(broker_address: str, options: Namespace) -> None:
    table, rate = [], _EVENTS_PER_SECOND // (10 if options.quick else 1)
    for client in CLIENTS:
        flags = [*list_entity_options(), "--budget=100%", f"--client={client}"]
        with Deployment(broker_address, _PARTITION_COUNT, flags) as deployment:
            delays, latencies = _measure_delays(deployment, rate, 3 if options.quick else 15)
        print(
            f"{client}: {len(delays):,} samples; from an event to its own score, median "
            f"{1000 * np.median(latencies):.0f} ms and maximum {1000 * latencies.max():.0f} ms",
            flush=True,
        )
        quantiles = np.quantile(delays, [0.5, 0.99, 1])
        table.append([client, *(f"{1000 * delay:.0f} ms" for delay in quantiles), "under 200 ms"])
    title = f"{_SCORER_COUNT} scorers, {rate:,} events a second"
    header = [title, "median", "p99", "maximum", "target"]
    document.publish_table(
        DOCUMENT_NAME, "aggregates-visibility", header, table, write=options.write
    )
