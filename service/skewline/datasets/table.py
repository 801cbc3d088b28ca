"""A user's file of any supported format, read a chunk at a time."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from skewline.datasets.columns import ColumnSelection, RowChunk
from skewline.datasets.csv_reader import CsvReader
from skewline.datasets.file_content import (
    PARQUET_MAGIC,
    open_content,
    spool_stream,
    translate_read_errors,
)
from skewline.datasets.json_array import is_json_array, iter_elements
from skewline.datasets.json_lines import is_json_lines
from skewline.datasets.json_reader import JsonReader, iter_lines
from skewline.datasets.parquet_reader import ParquetReader
from skewline.datasets.table_reader import TableReader, format_list
from skewline.errors import SkewlineError
from skewline.settings.files import FileSettings


class Table:
    """Detects the format from the file's content, not from its extension."""

    def __init__(
        self,
        path: Path,
        columns: ColumnSelection,
        content_path: Path | None = None,
        settings: FileSettings | None = None,
    ) -> None:
        """`content_path`, from `spool_content`, is read instead of `path`, which errors name."""
        self.path, self._content_path, self._settings = path, content_path or path, settings
        self._requested_columns = self.columns = columns
        """After the first chunk is read, these are the file's spellings of the names."""
        self.column_names: list[str] = []
        """For JSON, only the fields of the first lines."""
        self.fraction_read = 0.0
        self._reader: TableReader | None = None

    def __iter__(self) -> Iterator[RowChunk]:
        with translate_read_errors(self.path), ExitStack() as exit_stack:
            columns, file_size = self._requested_columns, 0
            if self._content_path.is_dir():
                reader = _open_parquet(self._content_path, columns)
            else:
                stream, file = exit_stack.enter_context(
                    open_content(self._content_path, columns, self._settings)
                )
                file_size = os.fstat(file.fileno()).st_size if file.seekable() else 0
                has_random_access = stream is file and file_size > 0
                reader = self._create_reader(stream, has_random_access, exit_stack)
            self._reader = reader
            for chunk in reader:
                self.columns, self.column_names = reader.columns, reader.column_names
                if reader.position_noun == "row":
                    self.fraction_read = reader.fraction_read
                elif file_size:
                    self.fraction_read = 1.0 if file.closed else file.tell() / file_size
                yield chunk

    def _create_reader(
        self, stream: Any, has_random_access: bool, exit_stack: ExitStack
    ) -> TableReader:
        columns = self._requested_columns
        head = stream.peek(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
        if head.startswith(PARQUET_MAGIC):
            if has_random_access:
                return _open_parquet(self._content_path, columns)
            return _open_parquet(exit_stack.enter_context(spool_stream(stream)), columns)
        if is_json_array(head):
            return JsonReader(iter_elements(stream), columns)
        if is_json_lines(head):
            return JsonReader(iter_lines(stream), columns)
        return CsvReader(stream, columns)

    def open_chunks(self) -> Iterator[RowChunk]:
        """Read the first chunk eagerly, so that an unknown column is reported immediately."""
        chunks = filter(None, self)
        if (first_chunk := next(chunks, None)) is None:
            raise SkewlineError(f"{self.path} has no rows after its header")
        return _prefetch_chunks(chain([first_chunk], chunks))

    def list_warnings(self) -> list[str]:
        """Describe what was skipped or renamed, after the whole file has been read."""
        if (reader := self._reader) is None:
            return []
        if not (line_numbers := sorted(reader.skipped_lines)):
            return reader.warnings
        noun = reader.position_noun + "s" * (len(line_numbers) > 1)
        return [
            f"Skipped {noun} {format_list(line_numbers)} of {self.path}: "
            "totals, units or a footer.",
            *reader.warnings,
        ]


def _open_parquet(path: Path, columns: ColumnSelection) -> TableReader:
    parquet_reader = ParquetReader(path, columns)
    if not parquet_reader.requires_json_reader():
        return parquet_reader
    reader = JsonReader(parquet_reader.iter_lines(), columns, parquet_reader.position_noun)
    reader.warnings = parquet_reader.warnings
    return reader


def _prefetch_chunks(chunks: Iterator[RowChunk]) -> Iterator[RowChunk]:
    """Parse the next chunk in a background thread; parsing mostly releases the GIL."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = executor.submit(next, chunks, None)
            yield chunk
