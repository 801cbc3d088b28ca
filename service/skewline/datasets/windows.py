"""Groups rows into the windows that a replay processes, in file order or time order."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.datasets.columns import RowChunk
from skewline.datasets.times import convert_to_seconds

_MAX_TIME_WINDOW_COUNT = 500


@dataclass(frozen=True)
class Window:
    row_numbers: list[int]
    events: list[bytes]
    labels: NDArray[np.int8]
    starts_at: float | None = None
    ends_at: float | None = None
    times: NDArray[np.float64] | None = None
    """Each row's time, in seconds."""


def iter_windows_in_file_order(chunks: Iterable[RowChunk], window_size: int) -> Iterator[Window]:
    first_row, events, labels = 0, list[bytes](), np.empty(0, np.int8)
    for chunk in chunks:
        events, labels = events + chunk.events, np.concatenate([labels, chunk.labels])
        full_window_row_count = len(events) - len(events) % window_size
        for start in range(0, full_window_row_count, window_size):
            window_slice = slice(start, start + window_size)
            yield Window(
                list(range(first_row, first_row + window_size)),
                events[window_slice],
                labels[window_slice],
            )
            first_row += window_size
        events, labels = events[full_window_row_count:], labels[full_window_row_count:]
    if events:
        yield Window(list(range(first_row, first_row + len(events))), events, labels)


def _replace_skipped_times(
    times: pl.DataFrame, is_skipped: NDArray[np.bool_]
) -> pl.DataFrame | None:
    """A skipped row takes the time of the preceding selected row, or else of the first one."""
    if is_skipped.all():
        return None
    rows = np.where(is_skipped, is_skipped.argmin(), np.arange(len(is_skipped)))
    return times[np.maximum.accumulate(rows)]


class RowSpool:
    """Buffers the whole file, for a replay that needs its row count or must sort it.

    Events are stored on disk. Their byte offsets, labels and times are kept in memory.
    """

    def __init__(self, chunks: Iterable[RowChunk], time_format: str | None = None) -> None:
        self._time_format = time_format
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        event_sizes, labels, times = [np.zeros(1, int)], [np.empty(0, np.int8)], []
        skipped_masks = [np.empty(0, bool)]
        for chunk in chunks:
            self._file.write(b"".join(chunk.events))
            event_sizes.append(np.fromiter(map(len, chunk.events), int))
            labels.append(chunk.labels)
            skipped_masks.append(chunk.get_skipped_mask())
            times += [] if chunk.times is None else [chunk.times]
        self._byte_offsets, self._labels = (
            np.concatenate(event_sizes).cumsum(),
            np.concatenate(labels),
        )
        self._times = pl.concat(times, how="vertical_relaxed") if times else None
        if self._times is not None and (is_skipped := np.concatenate(skipped_masks)).any():
            self._times = _replace_skipped_times(self._times, is_skipped)

    def __len__(self) -> int:
        return len(self._labels)

    def iter_windows(
        self, window_size: int, max_window_seconds: float, split_row: int | None
    ) -> Iterator[Window]:
        """Return windows in time order if the rows have times. An invalid time raises eagerly.

        A window also ends after `max_window_seconds`, and at row `split_row`.
        """
        seconds = (
            None if self._times is None else convert_to_seconds(self._times, self._time_format)
        )
        row_order = np.arange(len(self)) if seconds is None else np.argsort(seconds, stable=True)
        sorted_seconds = np.zeros(len(self)) if seconds is None else seconds[row_order]
        max_window_seconds = max(
            max_window_seconds, np.ptp(sorted_seconds) / _MAX_TIME_WINDOW_COUNT
        )
        boundaries = [0]
        while (start := boundaries[-1]) < len(self):
            time_limit_index = int(
                sorted_seconds.searchsorted(
                    sorted_seconds[start] + max_window_seconds, side="right"
                )
            )
            boundaries.append(
                min(
                    start + window_size,
                    time_limit_index,
                    split_row if split_row and start < split_row else len(self),
                )
            )
        return self._read_windows(np.split(row_order, boundaries[1:-1]), seconds)

    def _read_windows(
        self, windows: list[NDArray[np.intp]], seconds: NDArray[np.float64] | None
    ) -> Iterator[Window]:
        with self._file as file:
            for row_numbers in windows:
                starts, ends = self._byte_offsets[row_numbers], self._byte_offsets[row_numbers + 1]
                events = list(
                    map(os.pread, repeat(file.fileno()), (ends - starts).tolist(), starts.tolist())
                )
                window = Window(row_numbers.tolist(), events, self._labels[row_numbers])
                if seconds is not None:
                    times = seconds[row_numbers]
                    starts_at, ends_at = times[[0, -1]].tolist()
                    window = replace(window, starts_at=starts_at, ends_at=ends_at, times=times)
                yield window
