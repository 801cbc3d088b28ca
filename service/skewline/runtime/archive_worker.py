"""Runs the archive's driver on its own thread, so that a long search delays no query."""

import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from queue import Full, Queue, SimpleQueue

from skewline.bus.port import Bus
from skewline.drivers.archive_driver import ArchiveDriver
from skewline.drivers.archive_search import LookupResult
from skewline.messages.topics import Topics
from skewline.runtime.archive_topics import ArchiveAgeReporter
from skewline.runtime.monitor import Monitor
from skewline.settings.commands import RunSettings
from skewline.step_output import StepOutput
from skewline.trainer.trainer import Trainer

MAX_RESULTS_PER_STEP = 1000
_POLL_SECONDS = 0.2
_INDEX_INTERVAL_SECONDS = 0.5
_SEARCH_COOLDOWN_FACTOR = 2.0
"""Each search reads the whole index, so a trickle of labels is searched for in groups."""
_MAX_SEARCH_COOLDOWN_SECONDS = 20.0


class _StoppedError(Exception):
    pass


class ArchiveWorker:
    """It lasts as long as one leadership. Its lookups are stored only as their cases' changes."""

    def __init__(self, bus: Bus, topics: Topics, settings: RunSettings, monitor: Monitor) -> None:
        self._bus, self._topics, self._monitor = bus, topics, monitor
        self._age_reporter = ArchiveAgeReporter(bus, topics, settings)
        self._requests: SimpleQueue[dict[str, bool]] = SimpleQueue()
        self._results: Queue[LookupResult] = Queue(MAX_RESULTS_PER_STEP)
        self._stop_event = threading.Event()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="archive", daemon=True)
        self._thread.start()

    def exchange(self, trainer: Trainer, output: StepOutput) -> int:
        """Pass on the trainer's requests and apply the results, whose number is returned."""
        if self._error:
            raise self._error
        if changes := trainer.take_lookup_changes():
            self._requests.put(changes)
        results = [self._results.get_nowait() for _ in range(self._results.qsize())]
        trainer.apply_lookup_results(results, output)
        return len(results)

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join(2 * _POLL_SECONDS)

    def _run(self) -> None:
        try:
            with ExitStack() as exit_stack:
                self._serve(
                    ArchiveDriver(self._bus, self._topics, exit_stack, self._raise_if_stopped)
                )
        except BaseException as error:
            self._error = error

    def _serve(self, driver: ArchiveDriver) -> None:
        next_search_time = 0.0
        while True:
            output, start_time = StepOutput(), time.monotonic()
            while not self._requests.empty():
                driver.update_requests(self._requests.get())
            if driver.has_unsearched_ids and start_time >= next_search_time:
                self._put_results(driver.search_ids(output))
                cooldown_seconds = _SEARCH_COOLDOWN_FACTOR * (time.monotonic() - start_time)
                next_search_time = time.monotonic() + min(
                    cooldown_seconds, _MAX_SEARCH_COOLDOWN_SECONDS
                )
            else:
                self._put_results(driver.index_available_blocks(output))
                self._stop_event.wait(start_time + _INDEX_INTERVAL_SECONDS - time.monotonic())
            self._age_reporter.report_if_due(time.time(), output)
            self._raise_if_stopped()
            self._monitor.record_output(output)

    def _put_results(self, results: Iterable[LookupResult]) -> None:
        for result in results:
            while True:
                self._raise_if_stopped()
                with suppress(Full):
                    self._results.put(result, timeout=_POLL_SECONDS)
                    break

    def _raise_if_stopped(self) -> None:
        if self._stop_event.is_set():
            raise _StoppedError
