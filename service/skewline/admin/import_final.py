"""Reads a processor's file of ids, which needs no label column and may have a single column."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

from skewline.datasets.columns import ColumnSelection, KeyColumn, match_column
from skewline.datasets.file_content import open_content, translate_read_errors
from skewline.datasets.header import MAX_HEADER_SEARCH_LINES, SEPARATORS
from skewline.errors import SkewlineError

_DEFAULT_LABEL_COLUMN = "label"
_LABEL_COLUMN_SYNONYMS = ("fraud", "is_fraud", "isfraud", "fraudulent", "is_fraudulent", "class")


class FinalLabelColumns(ColumnSelection):
    """The default label column is optional, unless --fraud-value names its values."""

    def has_required_columns(self, column_names: Sequence[str]) -> bool:
        names = [self.id, None if self._is_label_optional() else self.label]
        return all(match_column(name, column_names) for name in names if name)

    def get_key_column(self) -> KeyColumn:
        return KeyColumn("id", self.id)

    def resolve_names(self, column_names: Sequence[str]) -> Self:
        if not self._is_label_optional() or match_column(_DEFAULT_LABEL_COLUMN, column_names):
            return super().resolve_names(column_names)
        for name in _LABEL_COLUMN_SYNONYMS:
            if column := match_column(name, column_names):
                raise SkewlineError(
                    f"--final would label every row as fraud, but the column {column} may "
                    f"contain labels; pass --label {column}, or remove that column"
                )
        return replace(self, label=None).resolve_names(column_names)

    def _is_label_optional(self) -> bool:
        return self.label == _DEFAULT_LABEL_COLUMN and not self.fraud_values


@contextmanager
def convert_id_list(path: Path, content_path: Path, id_column: str) -> Iterator[Path]:
    """Yield `content_path`, or a copy with a second column if it has one: `Table` needs two."""
    with tempfile.TemporaryDirectory() as directory:
        with translate_read_errors(path):
            header_index = None if path.is_dir() else _find_id_list_header(content_path, id_column)
            if header_index is not None:
                table_path = Path(directory) / "ids.csv"
                with table_path.open("w", encoding="utf-8") as table_file:
                    table_file.write("\n" * header_index + f'"{id_column}",source\n')
                    lines = islice(_iter_lines(content_path), header_index + 1, None)
                    table_file.writelines(f"{line},import\n" if line else "\n" for line in lines)
        yield content_path if header_index is None else table_path


def _find_id_list_header(path: Path, id_column: str) -> int | None:
    """Return the header's line index, -1 for a list without one, or None for another format."""
    try:
        lines = list(islice(_iter_lines(path), MAX_HEADER_SEARCH_LINES))
    except UnicodeDecodeError:
        return None
    for index, line in enumerate(lines):
        if line and match_column(id_column, [line.strip('"')]):
            return index if _is_single_column(lines[index:]) else None
    first_line = next(filter(None, lines), "")
    is_id = any(map(str.isdigit, first_line)) and first_line.isprintable() and " " not in first_line
    return -1 if is_id and _is_single_column(lines) else None


def _is_single_column(lines: Sequence[str]) -> bool:
    return not any(character in line for line in lines for character in (*SEPARATORS, "{"))


def _iter_lines(path: Path) -> Iterator[str]:
    with (
        open_content(path) as (stream, _),
        io.TextIOWrapper(stream, encoding="utf-8-sig") as text_stream,
    ):
        trailing_characters = "".join(SEPARATORS)
        yield from (line.strip().rstrip(trailing_characters) for line in text_stream)
