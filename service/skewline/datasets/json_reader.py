"""Reads JSON Lines, or a JSON array, as events."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from itertools import batched, chain, pairwise
from operator import itemgetter
from typing import IO

import polars as pl

from skewline.datasets.columns import ColumnSelection, RowChunk
from skewline.datasets.json_lines import JsonRows, build_string_series, flatten_line
from skewline.datasets.table_reader import CHUNK_ROW_COUNT, TableReader
from skewline.datasets.trailing_totals import SAMPLE_ROW_COUNT, count_trailing_totals
from skewline.errors import SkewlineError
from skewline.events.unwrapper import EventUnwrapper

_MAX_SPOOL_MEMORY_BYTES = 2**25

type _NumberedLine = tuple[int, bytes]
type _Batch = Sequence[_NumberedLine]


def iter_lines(stream: IO[bytes]) -> Iterator[_NumberedLine]:
    return filter(itemgetter(1), enumerate(map(bytes.strip, stream), 1))


class JsonReader(TableReader):
    def __init__(
        self, lines: Iterator[_NumberedLine], columns: ColumnSelection, position_noun: str = "line"
    ) -> None:
        super().__init__(columns)
        self.position_noun = position_noun
        self._batches: Iterator[_Batch] = batched(lines, CHUNK_ROW_COUNT, strict=False)

    def _iter_chunks(self) -> Iterator[RowChunk]:
        with tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES) as spool:
            batch_count = self._scan_field_names(spool)
            spool.seek(0)
            batches = chain((pickle.load(spool) for _ in range(batch_count)), self._batches)
            for batch in self._remove_totals(batches):
                yield self._convert_lines(*zip(*batch, strict=True))

    def _convert_lines(self, line_numbers: Sequence[int], lines: Sequence[bytes]) -> RowChunk:
        id_name, time_names = self.columns.id, self.columns.time_columns
        rows = JsonRows(lines, self.columns.label)
        selection = self._selector.select_events(rows.events)
        cells = rows.read_fields([*filter(None, [id_name]), *time_names], selection.values)
        times = [build_string_series(name, cells[name]) for name in time_names]
        return self._build_chunk(
            rows.events,
            selection,
            build_string_series("label", rows.labels),
            cells[id_name] if id_name else None,
            pl.DataFrame(times) if times else None,
            line_numbers if self.position_noun == "line" else None,
            {},
        )

    def _scan_field_names(self, spool: IO[bytes]) -> int:
        """Move batches to `spool` until every required column has appeared; return their count."""
        names: list[str] = []
        batch_count, lines = 0, list[bytes]()
        for batch in self._batches:
            pickle.dump(batch, spool)
            batch_count += 1
            new_names = self._list_field_names(lines := [line for _, line in batch])
            names = list(dict.fromkeys(names + new_names))
            if self.columns.has_required_columns(names):
                break
        if not names:
            # Raise UnicodeDecodeError instead if the cause is the encoding.
            b"".join(lines).decode()
            raise SkewlineError("no line is a JSON object; write one object on each line")
        self._resolve_columns(names)
        return batch_count

    def _list_field_names(self, lines: list[bytes]) -> list[str]:
        """Return the names in the plain events, and then those in the lines as they are."""
        # A label beside an envelope's members hides the envelope.
        rows = JsonRows(lines, label := self.columns.label)
        batch = EventUnwrapper(self.columns.list_field_names()).unwrap_values(rows.events)
        plain_events = [batch.values[row] for row in batch.events]
        names = list(dict.fromkeys(chain.from_iterable(map(flatten_line, plain_events + lines))))
        # An object, such as {"seconds": 1, "nanos": 0}, can be a time.
        object_names = [name.rpartition(".")[0] for name in names if "." in name]
        return names + object_names + ([label] if label and rows.has_enveloped_label else [])

    def _remove_totals(self, batches: Iterator[_Batch]) -> Iterator[_Batch]:
        previous_batch: _Batch = ()
        for batch, next_batch in pairwise(chain(batches, [()])):
            totals_count = 0
            if not next_batch:
                sample = [*previous_batch, *batch][-SAMPLE_ROW_COUNT:]
                totals_count = count_trailing_totals(
                    [flatten_line(line) for _, line in sample], self.columns
                )
            event_count = max(0, len(batch) - totals_count)
            self.skipped_lines = [line_number for line_number, _ in batch[event_count:]]
            if event_count:
                yield batch[:event_count]
            previous_batch = batch
