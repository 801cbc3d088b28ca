"""Runs model fits on a worker thread, with a cooldown that bounds their CPU usage."""

import threading
import time
import traceback
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue

from skewline import metrics
from skewline.step_output import StepOutput
from skewline.trainer.training.fit_job import FitJob, FitResult
from skewline.trainer.training.retrainer import Retrainer

_COOLDOWN_FACTOR = 3.0
"""Cooldown per CPU second of the last fit. Limits fits to 25% of one core."""
_BUSY_COOLDOWN_FACTOR = 32.0
"""Limits fits to 3% of one core while the process has a backlog."""
_MAX_COOLDOWN_SECONDS = 20.0

_FitFuture = Future[tuple[FitResult, float]]
"""Resolves to the fit's result and its CPU time in seconds."""


class BackgroundFitRunner:
    def __init__(self, retrainer: Retrainer) -> None:
        self._retrainer = retrainer
        self._pending_fit: _FitFuture | None = None
        self._last_fit_cpu_seconds = self._last_fit_end_time = 0.0

    @property
    def is_fitting(self) -> bool:
        return self._pending_fit is not None

    def poll(self, output: StepOutput, *, is_process_busy: bool) -> None:
        if self._pending_fit and self._pending_fit.done():
            self._handle_completed_fit(self._pending_fit, output)
            self._pending_fit, self._last_fit_end_time = None, time.monotonic()
        if (
            not self._pending_fit
            and (
                self._retrainer.is_layout_replacement_due
                or self._has_cooldown_elapsed(is_process_busy)
            )
            and (job := self._retrainer.create_job_if_due(time.time()))
        ):
            self._pending_fit = Future()
            _get_job_queue().put((job, self._pending_fit))

    def _has_cooldown_elapsed(self, is_process_busy: bool) -> bool:
        cooldown_factor = _BUSY_COOLDOWN_FACTOR if is_process_busy else _COOLDOWN_FACTOR
        cooldown_seconds = min(cooldown_factor * self._last_fit_cpu_seconds, _MAX_COOLDOWN_SECONDS)
        return time.monotonic() - self._last_fit_end_time >= cooldown_seconds

    def _handle_completed_fit(self, future: _FitFuture, output: StepOutput) -> None:
        if error := future.exception():
            # Omit the exception message, which could contain event values.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            output.log_warning(
                f"A model fit failed with {type(error).__name__} in {frame.name}; "
                "the serving model is unchanged."
            )
            output.metrics.increment_counter(metrics.MODELS, label="rejected")
            return
        fit_result, self._last_fit_cpu_seconds = future.result()
        self._retrainer.publish_model(fit_result, output)
        output.metrics.observe_histogram(metrics.TRAINING_SECONDS, self._last_fit_cpu_seconds)


@cache
def _get_job_queue() -> SimpleQueue[tuple[FitJob, _FitFuture]]:
    """Start the worker thread on the first call, and return its queue.

    One thread runs all fits, because glibc would retain a fit's memory for each new thread.
    """
    job_queue: SimpleQueue[tuple[FitJob, _FitFuture]] = SimpleQueue()

    def process_jobs() -> None:
        while True:
            _run_fit_job(*job_queue.get())

    # A daemon thread, because an exiting process does not need the result.
    threading.Thread(target=process_jobs, name="fit", daemon=True).start()
    return job_queue


def _run_fit_job(job: FitJob, future: _FitFuture) -> None:
    start_cpu_time = time.thread_time()
    try:
        future.set_result((job.run(), time.thread_time() - start_cpu_time))
    except Exception as error:
        future.set_exception(error)
