"""Past payments, and a deployment that backfills them."""

import csv
import json
import math
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from unittest import mock

import numpy as np

from skewline.admin.labels import load_stored_cases
from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.store import AggregateStore
from skewline.bus.memory import MemoryBus
from skewline.bus.provision import provision_topics
from skewline.drivers.changelog_driver import ChangelogDriver
from skewline.drivers.snapshot_driver import SnapshotDriver
from skewline.events.redaction import EventRedactor
from skewline.messages.aggregates import EventBlock, LabelBlock, decode_record
from skewline.messages.topics import Topics
from skewline.settings.aggregates import AggregateSettings, HashKeySettings
from skewline.step_output import StepOutput
from tests.support.in_process_cli import invoke_cli
from tests.support.topics import read_records

START_TIME = 1_750_000_000
FIELD_FLAGS = ("--time", "created", "--amount", "amount", "--entity", "card", "--entity", "shop")


class ScorerSettings(HashKeySettings, AggregateSettings):
    pass


def generate_payments(count, *, seed=0, interval_seconds=700):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": f"p{seed}-{index}",
            "created": format_time(START_TIME + index * interval_seconds),
            "amount": int(rng.integers(100, 9000)) / 100,
            "card": f"c{rng.integers(5)}",
            "shop": f"s{rng.integers(3)}",
        }
        for index in range(count)
    ]


def format_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


class Scorer:
    """The aggregates of a scorer that starts now."""

    def __init__(self, bus, name="skewline", **settings):
        defaults = {"time": "created", "amount": "amount", "entity": ["card", "shop"]}
        self._bus, self._settings = bus, ScorerSettings(**defaults | settings)
        self._topics = provision_topics(bus, name, ("changelog", "snapshots"))
        self.store = AggregateStore(self._settings, self._topics.changelog)
        self._changelog = ChangelogDriver(bus, self._topics, self.store)
        self.merge_changelog()

    def merge_changelog(self):
        with ExitStack() as exit_stack:
            self._changelog.open_session(exit_stack, StepOutput())
        return self

    def read_columns(self, events):
        reader = EventColumnReader(self._settings)
        return reader.build_columns(reader.read_values([json.dumps(e).encode() for e in events]))

    def score_events(self, events, timestamp=math.inf):
        output, timestamps = StepOutput(), [timestamp] * len(events)
        aggregates = self.store.add_events(
            self.read_columns(events), START_TIME, output, timestamps
        )
        self._commit(output)
        return aggregates

    def write_snapshot(self, now=1e10):
        output = StepOutput()
        self.merge_changelog()
        SnapshotDriver(self._bus, self._topics, self._changelog).append_records_if_due(now, output)
        assert output.records
        self._commit(output)

    def preview_probes(self):
        """Return the aggregates that later payments of every card and shop would get."""
        created = format_time(START_TIME + 86_400)
        probes = [payment | {"created": created} for payment in generate_payments(40, seed=99)]
        return self.store.preview_events(self.read_columns(probes), START_TIME).values

    def _commit(self, output):
        for batch in output.records:
            self._bus.write(batch)
        self.store.commit()


class Deployment:
    def __init__(self, directory, bus=None, name="skewline"):
        self.bus, self.topics, self._directory = bus or MemoryBus(), Topics(name), directory

    def run_command(self, *arguments, expected_exit_code=0):
        target = f"skewline.cli.{arguments[0]}.open_bus"
        with mock.patch(target, return_value=nullcontext(self.bus)):
            return invoke_cli(
                *arguments,
                *("--brokers", "unused:9092", "--name", self.topics.name),
                expected_exit_code=expected_exit_code,
            )

    def backfill_rows(self, rows, *flags, fields=FIELD_FLAGS, **arguments):
        path = write_csv(self._directory / "history.csv", rows)
        return self.run_command("aggregates", "backfill", path, *fields, *flags, **arguments)

    def import_rows(self, rows, *flags, **arguments):
        path = write_csv(self._directory / "cases.csv", rows)
        return self.run_command("labels", "import", path, *flags, **arguments)

    def read_blocks(self):
        values = [value for _, value in read_records(self.bus, self.topics.changelog)]
        blocks = [decode_record(value, EventBlock | LabelBlock) for value in values]
        return [block for block in blocks if isinstance(block, EventBlock)]

    def load_cases(self):
        cases = load_stored_cases(self.bus, self.topics, EventRedactor([]), StepOutput())
        return {case.id: case for case in cases}

    def assert_counted_once(self, payments, **settings):
        """Assert that a restarted scorer equals one that has scored `payments` live."""
        reference = Scorer(MemoryBus(), **settings)
        reference.score_events(payments)
        actual_values = Scorer(self.bus, self.topics.name, **settings).preview_probes()
        np.testing.assert_allclose(actual_values, reference.preview_probes(), rtol=1e-4, atol=1e-6)
