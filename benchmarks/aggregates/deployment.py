"""Runs the service's roles as processes, and sends them events at a fixed rate."""

import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.throughput.harness import CORES, configure_service, read_peak_megabytes
from skewline.bus.connect import connect
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.metrics import Metric
from skewline.settings.connection import ConnectionSettings
from tests.broker import find_free_port

_TIMEOUT_SECONDS = 180


class RoleProcess:
    def __init__(self, command: list[str], port: int, exit_stack: ExitStack) -> None:
        self._port, self._log_file = port, exit_stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self._process = exit_stack.enter_context(subprocess.Popen(command, stderr=self._log_file))
        exit_stack.callback(self._process.kill)

    def _fetch(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def is_ready(self) -> bool:
        try:
            return self._fetch("/readyz")[0] == 200
        except ConnectionError:
            return False

    def read_metric(self, metric: Metric) -> float:
        """Return the sum over the metric's labels."""
        samples = (line.rpartition(" ") for line in self._fetch("/metrics")[1].splitlines())
        return sum(float(value) for name, _, value in samples if name.split("{")[0] == metric.name)

    def take_peak_megabytes(self) -> float:
        """Return the peak resident memory since the previous call."""
        megabytes = read_peak_megabytes(self._process)
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")
        return megabytes

    def wait_until(self, predicate: Callable[[], object], description: str) -> None:
        """Exit with the process's log if it exits or the wait times out."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while (exit_code := self._process.poll()) is None and time.monotonic() < deadline:
            if predicate():
                return
            time.sleep(0.1)
        self._log_file.seek(0)
        raise SystemExit(
            f"failed to wait for {description}, {exit_code=}:\n{self._log_file.read()}"
        )

    def stop(self) -> None:
        """A scorer leaves its group, so that the next one need not wait for a session timeout."""
        self._process.terminate()
        self._process.wait(_TIMEOUT_SECONDS)


class Deployment(ExitStack):
    """Its processes are killed on exit."""

    def __init__(self, broker_address: str, partition_count: int, options: Sequence[str]) -> None:
        super().__init__()
        self._broker_address, self._options = broker_address, options
        self.name = f"b{uuid.uuid4().hex[:6]}"
        self.events_topic = f"events-{self.name}"
        self.client_config = {"bootstrap.servers": broker_address, "log_level": 0}
        self.bus = connect(ConnectionSettings(brokers=broker_address))
        ensure_topic(self.bus, self.events_topic, partition_count, {})
        self.topics = provision_topics(
            self.bus,
            self.name,
            ["scores", "candidates", "changelog", "snapshots"],
            score_partition_count=partition_count,
        )

    def start_role(self, role: str, *options: str, cores: Sequence[int] = CORES) -> RoleProcess:
        port = find_free_port()
        build_command = configure_service(
            *self._options, *options, "--role", role, "--port", str(port)
        )
        command = build_command(self._broker_address, self.events_topic, self.name)
        return RoleProcess(["taskset", "-c", ",".join(map(str, cores)), *command], port, self)

    def create_consumer(self, topic: str) -> Consumer:
        """Return a read_committed consumer at the start of every partition."""
        config = {"group.id": "harness", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = self.enter_context(closing(Consumer(self.client_config | config)))
        partitions = range(self.bus.get_partition_count(topic))
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in partitions])
        return consumer

    def read_messages(self, topic: str) -> Iterator:
        consumer, open_count = self.create_consumer(topic), self.bus.get_partition_count(topic)
        while open_count > 0:
            for message in consumer.consume(10_000, 0.1):
                if message.error():
                    open_count -= 1
                else:
                    yield message

    @contextmanager
    def send_events(self, events: Iterable[tuple[int, bytes]], events_per_second: int):
        """Produce (partition, value) pairs in a thread until the context exits.

        Each record's timestamp is the time at which it was sent.
        """
        config = {"enable.idempotence": True, "socket.nagle.disable": True, "linger.ms": 2}
        producer, stop_event = Producer(self.client_config | config), threading.Event()

        def produce_events() -> None:
            start_time = time.monotonic()
            for index, (partition, value) in enumerate(events):
                if stop_event.wait(start_time + index / events_per_second - time.monotonic()):
                    return
                producer.produce(self.events_topic, value, partition=partition)
                producer.poll(0)

        thread = threading.Thread(target=produce_events)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
            producer.flush(30)
