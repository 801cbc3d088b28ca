"""Measures each role's peak memory on the largest inputs that the documented limits allow."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks import document
from benchmarks.throughput.harness import read_peak_megabytes
from skewline.bus.connect import connect
from skewline.bus.port import Bus
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.settings.connection import ConnectionSettings
from tests.broker import Broker, find_free_port
from tests.support.processes import ServiceProcess
from tests.support.topics import read_messages, wait_until, write_records

_CHART_LIMITS_MIB = {"scorer": 512, "trainer": 2048, "review": 1024}
_LARGE_EVENT_COUNT = 3000
_TIMEOUT_SECONDS = 1800

type EventFactory = Callable[[np.random.Generator], dict]


def create_small_event(rng: np.random.Generator) -> dict:
    return {f"V{index}": value for index, value in enumerate(rng.normal(size=30).round(9).tolist())}


def create_text_event(rng: np.random.Generator) -> dict:
    letters = rng.integers(ord("a"), ord("z") + 1, 240 * 1024, np.uint8)
    return create_small_event(rng) | {"text": letters.tobytes().decode()}


def create_wide_event(rng: np.random.Generator) -> dict:
    values = rng.normal(size=10_000).round(9).tolist()
    return {f"f{index}": value for index, value in enumerate(values)}


class Deployment:
    """One process for each role, as in the chart."""

    def __init__(self, bus: Bus, address: str, name: str, directory: Path) -> None:
        self._bus, self._name, self._directory = bus, name, directory
        self._options = ["--brokers", address, "--name", name, "--events", name, "--budget", "5%"]
        self._rng = np.random.default_rng(0)
        self.services: dict[str, ServiceProcess] = {}
        ensure_topic(bus, name, 1, {})
        provision_topics(bus, name, ["labels"])

    def start_roles(self, exit_stack: ExitStack) -> None:
        for role in _CHART_LIMITS_MIB:
            options = [*self._options, "--role", role, "--review-port", find_free_port()]
            service = ServiceProcess(self._directory / f"{self._name}-{role}.log", *options)
            self.services[role] = exit_stack.enter_context(service)

    def send_events(self, create_event: EventFactory, count: int) -> None:
        self._write_records(self._name, (create_event(self._rng) for _ in range(count)))

    def send_labels(self, create_event: EventFactory, count: int) -> None:
        labels = (
            {"id": f"past-{index}", "label": index % 10 == 0, "event": create_event(self._rng)}
            for index in range(count)
        )
        self._write_records(f"{self._name}.labels", labels)

    def _write_records(self, topic: str, values: Iterator[dict]) -> None:
        encoded_values = (json.dumps(value, separators=",:").encode() for value in values)
        first_value = next(encoded_values)
        write_records(self._bus, topic, [first_value])
        for chunk in batched(encoded_values, 2**24 // len(first_value), strict=False):
            write_records(self._bus, topic, chunk)

    def wait_until_processed(self, event_count: int, label_count: int) -> None:
        def is_processed() -> bool:
            if not all([service.is_ready() for service in self.services.values()]):  # noqa: C419
                return False
            models = read_messages(self._bus, f"{self._name}.models")
            return (
                bool(models)
                and models[-1]["frauds"] + models[-1]["genuine"] == label_count
                and len(read_messages(self._bus, f"{self._name}.scores")) == event_count
            )

        wait_until(is_processed, _TIMEOUT_SECONDS, poll_interval_seconds=3)


def measure_peak_memory(
    deployment: Deployment, create_event: EventFactory, event_count: int, label_count: int
) -> list[str]:
    """Return each role's peak over a backlog of events and labels, and over a restart after it."""
    deployment.send_events(create_event, event_count)
    deployment.send_labels(create_event, label_count)
    peaks_mib = dict.fromkeys(_CHART_LIMITS_MIB, 0.0)
    for _ in range(2):
        with ExitStack() as exit_stack:
            deployment.start_roles(exit_stack)
            deployment.wait_until_processed(event_count, label_count)
            for role, service in deployment.services.items():
                peak_mib = read_peak_megabytes(service.process) * 1000 / 1024
                peaks_mib[role] = max(peaks_mib[role], peak_mib)
                service.stop()
    return [f"{peak_mib:,.0f} MiB" for peak_mib in peaks_mib.values()]


def main() -> None:
    parser = document.create_argument_parser(__doc__)
    parser.add_argument("--labels", type=int, default=1_000_000)
    options = parser.parse_args()
    counts = (_LARGE_EVENT_COUNT, _LARGE_EVENT_COUNT // 3)
    scenarios = {
        "240 KiB of text": (create_text_event, *counts),
        "10,000 numbers": (create_wide_event, *counts),
        "30 numbers": (create_small_event, _LARGE_EVENT_COUNT, options.labels),
    }
    rows = [["the chart's limit", *(f"{limit:,} MiB" for limit in _CHART_LIMITS_MIB.values())]]
    with (
        tempfile.TemporaryDirectory() as directory,
        Broker(Path(directory)) as broker,
        closing(connect(ConnectionSettings(brokers=broker.address))) as bus,
    ):
        for index, (description, (factory, event_count, label_count)) in enumerate(
            scenarios.items()
        ):
            deployment = Deployment(bus, broker.address, f"memory{index}", Path(directory))
            peaks = measure_peak_memory(deployment, factory, event_count, label_count)
            rows.append([f"{event_count:,} events and {label_count:,} labels of {description}"])
            rows[-1] += peaks
            print(*rows[-1], flush=True)
    header = ["", *_CHART_LIMITS_MIB]
    document.publish_table("performance.md", "memory", header, rows, write=options.write)


if __name__ == "__main__":
    main()
