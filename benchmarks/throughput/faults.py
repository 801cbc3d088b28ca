"""Measures the effects of a SIGKILL, a rebalance and a broker outage."""

import signal
import time
from contextlib import closing, contextmanager

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.throughput.harness import PARTITION_COUNT, Backlog, Harness, read_peak_megabytes
from tests.broker import Broker

OUTAGE_SECONDS = 120


@contextmanager
def _start_and_warm_up(
    harness: Harness, backlog: Backlog, *command_factories, suspended_count: int = 0
):
    """Start the processes, suspend the last `suspended_count`, and wait for 10% of `backlog`.

    Yield the processes and a function that returns the end offset of each score partition.
    """
    config = {"bootstrap.servers": harness.broker_address, "group.id": "harness", "log_level": 0}
    with (
        harness.run_processes(backlog, *command_factories) as (processes, name, poll_progress),
        closing(Consumer(config)) as consumer,
    ):

        def get_end_offsets() -> np.ndarray:
            partitions = (
                TopicPartition(f"{name}.scores", index) for index in range(PARTITION_COUNT)
            )
            return np.array(
                [consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions]
            )

        for process in processes[len(processes) - suspended_count :]:
            process.send_signal(signal.SIGSTOP)
        while poll_progress() < backlog.event_count / 10:
            time.sleep(0.05)
        yield processes, get_end_offsets


def measure_recovery_seconds(harness: Harness, backlog: Backlog, scorer, trainer) -> float:
    """Return the time from killing one of two scorers until every partition has new scores."""
    with _start_and_warm_up(harness, backlog, trainer, scorer, scorer) as (
        processes,
        get_end_offsets,
    ):
        processes[-1].kill()
        kill_time = time.monotonic()
        time.sleep(1)
        initial_offsets = get_end_offsets()
        while not (get_end_offsets() > initial_offsets + 1000).all():
            time.sleep(0.1)
        return time.monotonic() - kill_time


def measure_max_pause_seconds(harness: Harness, backlog: Backlog, scorer, trainer) -> float:
    """Return any score partition's longest pause while a scorer joins and then the other leaves."""
    with _start_and_warm_up(harness, backlog, trainer, scorer, scorer, suspended_count=1) as (
        processes,
        get_end_offsets,
    ):
        end_offsets, max_pause_seconds = get_end_offsets(), 0.0
        last_progress_times = np.full(PARTITION_COUNT, time.monotonic())
        for process, signal_number in [
            (processes[2], signal.SIGCONT),
            (processes[1], signal.SIGTERM),
        ]:
            process.send_signal(signal_number)
            deadline = time.monotonic() + 10
            while (now := time.monotonic()) < deadline:
                max_pause_seconds = max(max_pause_seconds, now - last_progress_times.min())
                previous_offsets, end_offsets = end_offsets, get_end_offsets()
                last_progress_times[end_offsets > previous_offsets] = now
                time.sleep(0.05)
        return max_pause_seconds


def measure_outage_memory_growth(
    harness: Harness, backlog: Backlog, command_factory, broker: Broker
) -> float:
    """Return the growth of peak memory in megabytes during an outage. Leaves `broker` stopped."""
    with _start_and_warm_up(harness, backlog, command_factory) as ([process], _):
        initial_megabytes = read_peak_megabytes(process)
        broker.kill()
        time.sleep(OUTAGE_SECONDS)
        return read_peak_megabytes(process) - initial_megabytes
