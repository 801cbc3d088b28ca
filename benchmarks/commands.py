"""Times each command and endpoint on a small and a large deployment of raw payments."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import polars as pl

import skewline
from benchmarks import document
from benchmarks.interfaces import measure_seconds
from skewline.demo.simulator import AGGREGATE_FLAGS
from tests.broker import Broker, find_free_port
from tests.support.processes import CLI_COMMAND, ServiceProcess
from tests.support.topics import wait_until

EVENT_COUNTS = (10_000, 500_000)
EVENTS_PER_LABEL, EVENTS_PER_CHARGEBACK = 10, 100
FIELD_OPTIONS = ["--id", "id", *AGGREGATE_FLAGS.split()]
_FEED_OPTIONS = ("--label", "fraud", "--linger", "0s")
_REQUEST_COUNT, _RESCORED_COUNT, _TIMEOUT_SECONDS = 5, 5000, 300

type Measurements = Iterator[tuple[str, float]]


def time_command(*arguments) -> float:
    command = [*CLI_COMMAND, *map(str, arguments)]
    return measure_seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))


def time_request(port: int, path: str, body: object = None) -> float:
    """Return the slowest of a few requests, because the first may fill a cache."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})

    def send_request() -> None:
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            response.read()

    return max(measure_seconds(send_request) for _ in range(_REQUEST_COUNT))


class Deployment:
    def __init__(self, broker_address: str, directory: Path, event_count: int) -> None:
        self._directory, self._event_count = directory, event_count
        self._connection_options = ["--brokers", broker_address, "--name", f"d{event_count}"]
        self._topic_options = ["--events", f"payments-{event_count}"]
        self._events_path, self._model_path = directory / "cards.jsonl", directory / "model.json"
        self._review_port, self._score_port = find_free_port(), find_free_port()

    def measure_all(self) -> Measurements:
        path = self._events_path
        yield "`simulate`", time_command("simulate", path, "--events", self._event_count)
        self._payments = pl.read_ndjson(path, infer_schema_length=None)
        yield "`feed`", self._time_command("feed", path, *self._topic_options, *_FEED_OPTIONS)
        yield "`check`", self._time_command("check", *self._topic_options, *FIELD_OPTIONS)
        with ServiceProcess(
            self._directory / "log",
            *(*self._connection_options, *self._topic_options, *FIELD_OPTIONS),
            *("--review-port", self._review_port, "--score-port", self._score_port),
            *("--tier", "block=0.05%", "--tier", "review=0.5%"),
        ) as self._service:
            self._wait_for_metric("events_scored_total", lambda n: n >= self._event_count)
            yield from self._measure_imports()
            yield from self._measure_endpoints()
            yield from self._measure_reads()
            yield from self._measure_changes()
        yield from self._measure_offline_scoring()

    def _time_command(self, *arguments) -> float:
        return time_command(*arguments, *self._connection_options)

    def _wait_for_metric(self, name: str, is_expected: Callable[[float], bool], **labels) -> None:
        wait_until(self._service.is_ready, _TIMEOUT_SECONDS)
        get_metric = partial(self._service.get_metric, name, **labels)
        wait_until(lambda: is_expected(get_metric()), _TIMEOUT_SECONDS, 0.5)

    def _measure_imports(self) -> Measurements:
        labels_path, ids_path = self._directory / "labels.jsonl", self._directory / "ids.csv"
        labels = self._payments.gather_every(EVENTS_PER_LABEL, 1)
        labels.write_ndjson(labels_path)
        arguments = ("labels", "import", labels_path, "--label", "fraud", "--id", "id")
        yield "`labels import`, a tenth of the payments", self._time_command(*arguments)
        self._wait_for_metric("labels", lambda count: count >= len(labels))
        frauds = self._payments.filter("fraud").select("id")
        frauds.head(self._event_count // EVENTS_PER_CHARGEBACK).write_csv(ids_path)
        arguments = ("labels", "import", ids_path, "--final", "--id", "id")
        yield "`labels import --final`, every fraud, until joined", self._time_command(*arguments)
        self._wait_for_metric("stage", bool, stage="trained")
        # The first scores predate the labels, so none has a decision.
        self._payments.tail(_RESCORED_COUNT).write_ndjson(labels_path)
        self._time_command("feed", labels_path, *self._topic_options, *_FEED_OPTIONS)
        self._wait_for_metric("events_flagged_total", bool)

    def _measure_endpoints(self) -> Measurements:
        event_id, port = self._payments["id"][2], self._review_port
        for path in ("status", "queries", "overview", "answers"):
            yield f"`GET /api/{path}`", time_request(port, f"/api/{path}")
        for path in ("case", "related"):
            yield f"`GET /api/{path}`, archived", time_request(port, f"/api/{path}?id={event_id}")
        label = {"id": event_id, "label": False}
        yield "`POST /api/labels`", time_request(port, "/api/labels", label)
        events = self._payments.tail(1000).drop("fraud").to_dicts()
        yield "`POST /score`, one event", time_request(self._score_port, "/score", events[0])
        yield "`POST /score`, 1,000 events", time_request(self._score_port, "/score", events)

    def _measure_reads(self) -> Measurements:
        yield "`tail`", self._time_command("tail")
        yield "`tail --decision`", self._time_command("tail", "--decision", "review")
        yield "`explain`", self._time_command("explain", self._payments["id"][0])
        export_path = self._directory / "export.csv"
        yield "`labels export`", self._time_command("labels", "export", export_path)
        yield "`models list`", self._time_command("models", "list")
        version = int(self._service.get_metric("model_version"))
        yield "`models show`", self._time_command("models", "show", version)
        yield "`models export`", self._time_command("models", "export", version, self._model_path)

    def _measure_changes(self) -> Measurements:
        payment = self._payments.row(1, named=True)
        yield "`labels forget`", self._time_command("labels", "forget", payment["id"])
        match_option = f"--match=card.id={payment['card']['id']}"
        yield "`labels forget --match`", self._time_command("labels", "forget", match_option)
        yield "`models import`", self._time_command("models", "import", self._model_path)
        history_path = self._directory / "history.jsonl"
        self._payments.with_columns(pl.col("created") - 400 * 86_400).write_ndjson(history_path)
        arguments = ("aggregates", "backfill", history_path, *FIELD_OPTIONS)
        yield "`aggregates backfill`", self._time_command(*arguments)

    def _measure_offline_scoring(self) -> Measurements:
        options = ("--model-file", self._model_path, "--scores", self._directory / "scores.csv")
        yield "`score`", time_command("score", self._events_path, *options)
        model, frame = skewline.load_model(self._model_path), self._payments.drop("fraud")
        yield "`load_model(...).score`, a frame", measure_seconds(partial(model.score, frame))
        encoder = skewline.EventEncoder(
            id="id",
            time="created",
            amount="amount.minor_units",
            entity=["card.id", "merchant.id", "device.id"],
        )
        yield "`EventEncoder.fit_transform`", measure_seconds(partial(encoder.fit_transform, frame))


def main() -> None:
    options = document.create_argument_parser(__doc__).parse_args()
    cells_by_name: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as broker_directory, Broker(broker_directory) as broker:
        for event_count in EVENT_COUNTS:
            with tempfile.TemporaryDirectory() as directory:
                deployment = Deployment(broker.address, Path(directory), event_count)
                for name, seconds in deployment.measure_all():
                    text = f"{seconds:.1f} s" if seconds >= 0.5 else f"{1000 * seconds:.0f} ms"
                    print(f"{event_count:,} payments, {name}: {text}", flush=True)
                    cells_by_name.setdefault(name, []).append(text)
    header = ["", *(f"{event_count:,} payments" for event_count in EVENT_COUNTS)]
    rows = [[name, *cells] for name, cells in cells_by_name.items()]
    document.publish_table("performance.md", "commands", header, rows, write=options.write)


if __name__ == "__main__":
    main()
