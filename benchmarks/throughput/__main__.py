"""Measures the service's throughput, latency, memory and fault recovery on a real broker."""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import replace

import numpy as np

from benchmarks import document, streams
from benchmarks.throughput import faults
from benchmarks.throughput.harness import (
    BROKER_CORE,
    CORES,
    Backlog,
    CommandFactory,
    Harness,
    configure_peer,
    configure_service,
)
from benchmarks.throughput.rate_table import publish_rate_table
from skewline import plots
from skewline.datasets.columns import RowChunk
from skewline.demo.simulator import CardStream
from tests.broker import Broker

NO_ARCHIVE = ("--archive-retention", "0")
ULB_OPTIONS = ("--ignore", "Time", *NO_ARCHIVE)
SKEWLINE, HAND_TUNED = "skewline, confluent-kafka", "hand-tuned loop"
HAND_TUNED_NESTED = "hand-tuned loop, nested events"
QUIX = "Quix Streams with river"
RELEASE, RELEASE_COMMIT = "version 0.1.0, which has no archive", "459b3e0"


def configure_release(directory: str) -> CommandFactory:
    """Extract the release from the repository's history. It runs on the current libraries."""
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, "service"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar_file:
        tar_file.extractall(directory)
    build_command = configure_service("--ignore", "Time")
    return lambda *arguments: ["env", f"PYTHONPATH={directory}/service", *build_command(*arguments)]


def build_scenarios(quix_python: str, release_directory: str) -> dict[str, tuple]:
    """Map each name to its backlog name, command factory and (baseline, target ratio) pairs."""
    return {
        SKEWLINE: ("ulb", configure_service(*ULB_OPTIONS), [(HAND_TUNED, 1.5), (QUIX, 4)]),
        HAND_TUNED: ("ulb", configure_peer("hand-tuned"), []),
        QUIX: ("ulb", configure_peer("quix", quix_python), []),
        "skewline with the archive": (
            "ulb",
            configure_service("--ignore", "Time"),
            [(RELEASE, 1), (SKEWLINE, 0.85)],
        ),
        RELEASE: ("ulb", configure_release(release_directory), []),
        "confluent-kafka floor": ("ulb", configure_peer("confluent-baseline"), []),
        "that floor, and decoding": ("ulb", configure_peer("decode-only"), [(HAND_TUNED, None)]),
        "that floor, decoding and the ELM": (
            "ulb",
            configure_peer("score-only"),
            [(HAND_TUNED, None)],
        ),
        "skewline, 1% bad events": (
            "malformed",
            configure_service(*ULB_OPTIONS),
            [(SKEWLINE, 0.85)],
        ),
        "skewline, svm": (
            "ulb",
            configure_service(*ULB_OPTIONS, "--model", "svm"),
            [(HAND_TUNED, 1)],
        ),
        "skewline, isvm": (
            "ulb",
            configure_service(*ULB_OPTIONS, "--model", "isvm"),
            [(HAND_TUNED, 1)],
        ),
        "skewline, kafka-python": (
            "ulb",
            configure_service(*ULB_OPTIONS, "--client", "kafka-python"),
            [("kafka-python floor", 0.8)],
        ),
        "kafka-python floor": ("ulb", configure_peer("kafka-python-baseline"), []),
        "skewline, nested events": (
            "nested",
            configure_service(*NO_ARCHIVE),
            [(HAND_TUNED_NESTED, 1.2)],
        ),
        HAND_TUNED_NESTED: ("nested", configure_peer("hand-tuned-nested"), []),
        "floor and decoding, nested": (
            "nested",
            configure_peer("decode-only"),
            [(HAND_TUNED_NESTED, None)],
        ),
    }


def generate_card_events() -> RowChunk:
    chunks = list(CardStream().generate_rows(200_000))
    return RowChunk(
        range(200_000),
        [event for chunk in chunks for event in chunk.events],
        np.concatenate([chunk.labels for chunk in chunks]),
    )


def benchmark_throughput(
    harness: Harness, scenarios: dict, backlogs: dict, round_count: int, write: bool
) -> None:
    rates = {name: [] for name in scenarios}
    for _ in range(round_count):
        for name, (backlog_name, command_factory, _) in scenarios.items():
            is_service = name == RELEASE or name.startswith("skewline")
            rates[name].append(
                harness.measure_throughput(
                    backlogs[backlog_name], command_factory, awaits_training=is_service
                )
            )
            print(f"{name}: {rates[name][-1]:,.0f}", flush=True)
    medians = {name: float(np.median(samples)) for name, samples in rates.items()}
    comparisons = {name: scenario[2] for name, scenario in scenarios.items()}
    publish_rate_table("performance.md", "throughput", rates, comparisons, write=write)
    if write:
        with plots.create_panels(1, 1, (7.5, 4)) as (figure, [panel]):
            colours = [plots.BLUE if name.startswith("skewline") else "#bbbbbb" for name in rates]
            error_bars = np.array(
                [
                    [medians[name] - min(samples), max(samples) - medians[name]]
                    for name, samples in rates.items()
                ]
            ).T
            panel.barh(list(rates), list(medians.values()), xerr=error_bars, color=colours)
            panel.invert_yaxis()
            panel.xaxis.set_major_formatter("{x:,.0f}")
            panel.set(xlabel="events a second, exactly once, on one core")
            figure.savefig(document.DOCS_DIRECTORY / "images/throughput.png")


def benchmark_service(harness: Harness, broker: Broker, backlog: Backlog, write: bool) -> None:
    service = configure_service(*ULB_OPTIONS)
    fixed_rate_metrics = harness.measure_at_fixed_rate(backlog.rows, service, 5000)
    replay_quality = streams.run_replay(backlog.rows, ignore=["Time"]).live_quality
    scorer, trainer = (
        configure_service(*ULB_OPTIONS, "--role", role) for role in ("scorer", "trainer")
    )
    peak_megabytes = harness.measure_peak_memory(backlog, scorer, trainer)
    one_scorer_rate, two_scorer_rate = (
        harness.measure_throughput(
            backlog, trainer, *[scorer] * scorer_count, cores=CORES, warmup_seconds=5
        )
        for scorer_count in (1, 2)
    )
    recovery_seconds = faults.measure_recovery_seconds(harness, backlog, scorer, trainer)
    max_pause_seconds = faults.measure_max_pause_seconds(harness, backlog, scorer, trainer)
    startup_seconds = harness.measure_startup_seconds(backlog, service)
    growth_megabytes = faults.measure_outage_memory_growth(harness, backlog, service, broker)
    table = [
        [
            "event to committed score, at 5,000 a second",
            f"median {fixed_rate_metrics['p50_ms']:.0f} ms, "
            f"p99 {fixed_rate_metrics['p99_ms']:.0f} ms",
            "p99 under 100 ms",
        ],
        [
            "live AP at that rate",
            f"{fixed_rate_metrics['average_precision']:.3f}; "
            f"`replay` gives {replay_quality.average_precision:.3f}",
            "within 0.03",
        ],
        ["idle", f"{fixed_rate_metrics['idle_cpu_fraction']:.1%} of a core", "under 2%"],
        [
            f"a scorer's peak memory over a backlog of {backlog.event_count:,}",
            f"{peak_megabytes['scorer']:.0f} MB "
            f"({peak_megabytes['scorer_at_20_percent']:.0f} MB after a fifth)",
            "under 250 MB",
        ],
        ["the trainer's peak memory there", f"{peak_megabytes['trainer']:.0f} MB", ""],
        [
            "one scorer, then two, sharing every core with the trainer and the broker",
            f"{round(one_scorer_rate, -3):,.0f}, then {round(two_scorer_rate, -3):,.0f} a second",
            "",
        ],
        [
            "from a scorer's `kill -9` until scores flow in every partition",
            f"{recovery_seconds:.0f} s",
            "under 20 s",
        ],
        [
            "a partition's longest pause while one scorer joins and another leaves",
            f"{max_pause_seconds:.1f} s",
            "",
        ],
        ["start-up to the first score", f"{startup_seconds:.1f} s", ""],
        [
            f"peak memory through an outage of {faults.OUTAGE_SECONDS} s",
            f"{growth_megabytes:.0f} MB more",
            "",
        ],
    ]
    document.publish_table(
        "performance.md", "service", ["", "measured", "target"], table, write=write
    )


def main() -> None:
    parser = document.create_argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["throughput", "service"])
    parser.add_argument(
        "--quix-python",
        default=".venv-quix/bin/python",
        help="the interpreter of an environment with the dependency group `quix`",
    )
    options = parser.parse_args()
    if options.only != "service" and not shutil.which(options.quix_python):
        parser.error(
            f"--quix-python {options.quix_python} is not an executable; `make bench` creates it"
        )
    ulb_rows = streams.load_ulb_events(options.data)
    malformed_rows = replace(
        ulb_rows,
        events=[
            event[:-9] if index % 100 == 99 else event
            for index, event in enumerate(ulb_rows.events)
        ],
    )
    # The broker and this process's later threads inherit the CPU affinity.
    os.sched_setaffinity(0, {BROKER_CORE})
    with tempfile.TemporaryDirectory() as directory, Broker(directory) as broker:
        harness = Harness(broker.address)
        backlogs = {"ulb": harness.create_backlog(ulb_rows, 10_000_000)}
        if options.only != "service":
            backlogs |= {
                "malformed": harness.create_backlog(malformed_rows, 4_000_000),
                "nested": harness.create_backlog(generate_card_events(), 4_000_000),
            }
        # Flush gigabytes of dirty pages now, so that writeback does not compete with the broker.
        os.sync()
        if options.only != "service":
            benchmark_throughput(
                harness,
                build_scenarios(options.quix_python, f"{directory}/release"),
                backlogs,
                options.rounds,
                options.write,
            )
        if options.only != "throughput":
            benchmark_service(harness, broker, backlogs["ulb"], options.write)


if __name__ == "__main__":
    main()
