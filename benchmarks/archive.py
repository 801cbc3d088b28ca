"""The archive's size, and the time and memory of a large join by id."""

import os
import tempfile
import time
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import Producer

from benchmarks import document, streams
from benchmarks.aggregates.deployment import Deployment
from benchmarks.throughput.harness import BROKER_CORE
from skewline import metrics
from skewline.archive.id_hashes import IdHasher
from skewline.bus.port import MAX_POLL_RECORDS
from skewline.bus.provision import provision_topics
from skewline.messages.aggregates import decode_record
from skewline.messages.archive import ArchiveBlock
from skewline.messages.public import format_position_id
from skewline.messages.records import ConsumerBatch, ProducerBatch
from tests.broker import Broker

DOCUMENT_NAME = "chargebacks.md"
ULB_OPTIONS = ("--ignore", "Time")


def _score_one_block(deployment: Deployment, rows) -> bytes:
    """Return a full block as a real scorer writes it."""
    producer = Producer(deployment.client_config | {"linger.ms": 100})
    for event in rows.events[: 10 * MAX_POLL_RECORDS]:
        producer.produce(deployment.events_topic, event)
    producer.flush()
    process = deployment.start_role("all")
    process.wait_until(
        lambda: (
            process.is_ready()
            and process.read_metric(metrics.EVENTS_SCORED) >= 10 * MAX_POLL_RECORDS
        ),
        "the scores",
    )
    process.stop()
    messages = deployment.read_messages(deployment.topics.archive)
    return max((message.value() or b"" for message in messages), key=len)


def _fill_archive(deployment: Deployment, block: ArchiveBlock, event_count: int) -> int:
    """Repeat `block` under new ids, which is far faster than scoring. Return the event count."""
    block_size, id_hasher = len(block.flags), IdHasher()
    starts = range(0, event_count, block_size)
    with closing(deployment.bus.create_writer()) as writer:
        for start in starts:
            batch = ConsumerBatch("past", [0] * block_size, range(start, start + block_size))
            id_hashes = memoryview(id_hasher.hash_events(batch, None).tobytes())
            value = msgspec.structs.replace(block, id_hashes=id_hashes).encode()
            writer.write(ProducerBatch.from_record(deployment.topics.archive, None, value))
    return len(starts) * block_size


def _measure_join(deployment: Deployment, trainer, numbers: np.ndarray) -> list[str]:
    def read_counts() -> tuple[float, float]:
        return trainer.read_metric(metrics.ARCHIVE_JOINS), trainer.read_metric(metrics.QUERIES)

    ids = (format_position_id("past", 0, number) for number in numbers.tolist())
    values = [msgspec.json.encode({"id": key, "label": True, "final": True}) for key in ids]
    trainer.take_peak_megabytes()
    initial_megabytes, (join_count, query_count) = trainer.take_peak_megabytes(), read_counts()
    start_time = time.monotonic()
    with closing(deployment.bus.create_writer()) as writer:
        writer.write(ProducerBatch(deployment.topics.labels, [None] * len(values), values))
    trainer.wait_until(lambda: read_counts()[0] >= join_count + len(values), "the joins")
    return [
        f"{len(values):,}",
        f"{time.monotonic() - start_time:.1f} s",
        f"{trainer.take_peak_megabytes() - initial_megabytes:.0f} MB",
        f"{read_counts()[1] - query_count:,.0f}",
    ]


def benchmark_join(broker_address: str, rows, options) -> None:
    service_options = (*ULB_OPTIONS, "--budget", "10/s", "--max-open", "10000")
    with Deployment(broker_address, 1, service_options) as deployment:
        provision_topics(deployment.bus, deployment.name, ["labels", "archive"])
        value = _score_one_block(deployment, rows)
        block = decode_record(value, ArchiveBlock)
        event_count = _fill_archive(deployment, block, options.events)
        os.sync()
        numbers, table = np.random.default_rng(0).choice(event_count, 30_000, replace=False), []
        for client in ("confluent", "kafka-python"):
            trainer = deployment.start_role("trainer", "--client", client)
            trainer.wait_until(trainer.is_ready, "the trainer")
            # The first join waits until the index is built, so it is not reported.
            for id_count in (1, 10, 10_000):
                cells, numbers = (
                    _measure_join(deployment, trainer, numbers[:id_count]),
                    numbers[id_count:],
                )
                table += [[client, *cells]] if id_count > 1 else []
            trainer.stop()
    header = [
        "client",
        f"ids among {event_count / 1e6:.0f} million events",
        "time",
        "extra peak memory",
        "queries meanwhile",
    ]
    document.publish_table(DOCUMENT_NAME, "archive-join", header, table, write=options.write)
    row_bytes, event_bytes = len(value) / len(block.flags), np.mean(list(map(len, rows.events)))
    sizes = [
        [f"{event_bytes:.0f}", f"{row_bytes:.0f}", f"{row_bytes / event_bytes:.0%} (target 25%)"]
    ]
    header = ["an event's bytes", "its bytes in the archive", "ratio"]
    document.publish_table(DOCUMENT_NAME, "archive-size", header, sizes, write=options.write)


def main() -> None:
    parser = document.create_argument_parser(__doc__)
    parser.add_argument("--events", type=int, default=20_000_000, help="the archive's size")
    options = parser.parse_args()
    rows = streams.load_ulb_events(options.data)
    os.sched_setaffinity(0, {BROKER_CORE})
    with tempfile.TemporaryDirectory() as directory, Broker(directory) as broker:
        benchmark_join(broker.address, rows, options)


if __name__ == "__main__":
    main()
