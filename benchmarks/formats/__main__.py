"""Measures the service's throughput on ULB's events in each format, on a real broker."""

import os
import sys
import tempfile

import orjson

from benchmarks import document, streams
from benchmarks.formats.peer import AVRO_SCHEMA, Payment
from benchmarks.throughput.__main__ import ULB_OPTIONS
from benchmarks.throughput.harness import BROKER_CORE, CommandFactory, Harness, configure_service
from benchmarks.throughput.rate_table import publish_rate_table
from skewline.datasets.columns import RowChunk
from tests.broker import Broker
from tests.schema_registry.producers import RecordSerializer
from tests.schema_registry.server import RegistryServer

JSON = "skewline, JSON"
MAX_DISTINCT_EVENTS = 100_000
"""A backlog repeats these, since the serializers are slow."""


def serialize_events(rows: RowChunk, event_count: int, registry_url: str) -> dict[str, RowChunk]:
    """Return the first `event_count` events by format."""
    serializer, json_values = RecordSerializer(registry_url), rows.events[:event_count]
    events = list(map(orjson.loads, json_values))
    records_by_format = {
        "JSON": [(value, ()) for value in json_values],
        "JSON Schema": serializer.serialize_json(events, validate=False),
        "Avro": serializer.serialize_avro(AVRO_SCHEMA, events),
        "Protobuf": serializer.serialize_protobuf([Payment(**event) for event in events]),
    }
    return {
        name: RowChunk(
            range(len(events)), [value for value, _ in records], rows.labels[: len(events)]
        )
        for name, records in records_by_format.items()
    }


def configure_peer(format_name: str, registry_url: str) -> CommandFactory:
    command = [sys.executable, "-m", "benchmarks.formats.peer", format_name, registry_url]
    return lambda *arguments: [*command, *arguments]


def build_scenarios(registry_url: str) -> dict[str, tuple]:
    """Map each name to its format, command factory and (baseline, target ratio) pairs."""
    service = configure_service(*ULB_OPTIONS, "--schema-registry-url", registry_url)
    scenarios = {
        JSON: ("JSON", configure_service(*ULB_OPTIONS), []),
        "skewline, JSON Schema": ("JSON Schema", service, [(JSON, 0.5)]),
    }
    for name in ("Avro", "Protobuf"):
        peer_name = f"hand-tuned loop, {name}"
        scenarios[f"skewline, {name}"] = name, service, [(JSON, 0.5), (peer_name, 1)]
        scenarios[peer_name] = name, configure_peer(name, registry_url), []
    return scenarios


def main() -> None:
    parser = document.create_argument_parser(__doc__)
    parser.add_argument("--short", action="store_true", help="one short round, in three minutes")
    parser.add_argument("--events", type=int, help="the size of each format's backlog")
    options = parser.parse_args()
    round_count, measurement_seconds, event_count = (
        (1, 6, 1_500_000) if options.short else (3, 10, 3_000_000)
    )
    event_count = options.events or event_count
    ulb_rows = streams.load_ulb_events(options.data)
    # The broker and this process's later threads inherit the CPU affinity.
    os.sched_setaffinity(0, {BROKER_CORE})
    with (
        tempfile.TemporaryDirectory() as directory,
        Broker(directory) as broker,
        RegistryServer() as registry,
    ):
        harness, scenarios = Harness(broker.address), build_scenarios(registry.url)
        distinct_count = min(event_count, MAX_DISTINCT_EVENTS)
        backlogs = {
            name: harness.create_backlog(rows, event_count)
            for name, rows in serialize_events(ulb_rows, distinct_count, registry.url).items()
        }
        os.sync()
        rates = {name: [] for name in scenarios}
        for _ in range(round_count):
            for name, (format_name, command_factory, _) in scenarios.items():
                rate = harness.measure_throughput(
                    backlogs[format_name], command_factory, measurement_seconds=measurement_seconds
                )
                rates[name].append(rate)
                print(f"{name}: {rate:,.0f}", flush=True)
    comparisons = {name: scenario[2] for name, scenario in scenarios.items()}
    publish_rate_table("formats.md", "throughput", rates, comparisons, write=options.write)


if __name__ == "__main__":
    main()
