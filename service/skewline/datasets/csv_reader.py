"""Reads the rows of delimited text as events."""

import io
from collections.abc import Iterator
from typing import IO

import polars as pl

from skewline.datasets.columns import ColumnSelection, RowChunk, split_label_column
from skewline.datasets.delimited import DelimitedReader
from skewline.datasets.numbers import NumberReader
from skewline.datasets.summary_rows import SummaryRowDetector
from skewline.datasets.table_reader import TableReader, format_list


class CsvReader(TableReader):
    def __init__(self, stream: IO[bytes], columns: ColumnSelection) -> None:
        super().__init__(columns)
        self._stream = stream

    def _iter_chunks(self) -> Iterator[RowChunk]:
        with io.TextIOWrapper(self._stream, encoding="utf-8-sig") as text_stream:
            reader = DelimitedReader(text_stream, self.columns.get_key_column())
            self._resolve_columns(reader.column_names)
            self.skipped_lines = reader.skipped_lines
            if reader.renamed_columns:
                self.warnings.append(
                    "The header repeats names, so the later columns are named "
                    f"{format_list(list(reader.renamed_columns))}."
                )
            number_reader = NumberReader(reader.separator)
            detector = SummaryRowDetector(self.columns, reader.separator)
            for frame, line_numbers in reader.iter_frames():
                if summary_indices := detector.find_summary_rows(frame):
                    self.skipped_lines += line_numbers.gather(summary_indices).to_list()
                    row_mask = ~pl.int_range(frame.height, eager=True).is_in(summary_indices)
                    frame, line_numbers = frame.filter(row_mask), line_numbers.filter(row_mask)
                if frame.is_empty():
                    continue
                frame, label_cells = split_label_column(frame, self.columns.label)
                events = number_reader.convert_frame(frame, self.columns.id)
                detector.add_to_sums(events)
                yield self._convert_frame(events, label_cells, frame, line_numbers.to_list())
