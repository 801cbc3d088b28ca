"""A small two-class data set as a matrix, from a KEEL file, a CSV file or a workbook."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from skewline.datasets.columns import NULL_MARKERS, ColumnSelection, KeyColumn, find_column
from skewline.datasets.delimited import DelimitedReader
from skewline.datasets.file_content import open_content, translate_read_errors
from skewline.datasets.numbers import NumberReader
from skewline.errors import SkewlineError
from skewline.features.derivations import CURRENCY_SUFFIX
from skewline.settings.files import FileSettings

_MAX_CATEGORY_COUNT = 100
_ATTRIBUTE_PATTERN = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)""", re.IGNORECASE)
_OUTPUT_PATTERN = re.compile(r"@outputs?\s+(.*\S)", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    name: str
    x: NDArray[np.float64]
    y: NDArray[np.int64]
    """1 for the minority class."""


def read_dataset(
    path: Path, label: str | None = None, settings: FileSettings | None = None
) -> Dataset:
    """The class column is `label`, else the KEEL file's @output, else the last column."""
    with translate_read_errors(path):
        with (
            open_content(path, ColumnSelection(label) if label else None, settings) as (stream, _),
            io.TextIOWrapper(stream, encoding="utf-8-sig") as text_stream,
        ):
            text = text_stream.read()
        if len(sections := re.split(r"(?im)^\s*@data\s*$", text, maxsplit=1)) == 2:
            names = [name.strip("'\"") for name in _ATTRIBUTE_PATTERN.findall(sections[0])]
            label = label or next(iter(_OUTPUT_PATTERN.findall(sections[0])), None)
            # Replace the declarations with blank lines to preserve the line numbers in errors.
            blank_lines = "\n" * sections[0].count("\n")
            text = ",".join(names) + blank_lines + re.sub(r"(?m)^%.*|<null>", "", sections[1])
        reader = DelimitedReader(io.StringIO(text), KeyColumn("label", label))
        frames = [frame for frame, _ in reader.iter_frames()]
        if not frames or (frame := pl.concat(frames)).is_empty():
            raise SkewlineError("the file has no rows after its header")
        if not any(re.search(r"[^\W\d]", name) for name in frame.columns[:-1]):
            raise SkewlineError("the first line is numeric; add a header with the column names")
        label = find_column("label", label, frame.columns) if label else frame.columns[-1]
        columns = [
            cells
            for cells in NumberReader(reader.separator).convert_frame(frame.drop(label))
            if not cells.name.endswith(CURRENCY_SUFFIX) or cells.drop_nulls().n_unique() > 1
        ]
        x = np.hstack(list(map(_encode_column, columns)))
        return Dataset(path.stem, x, _encode_classes(frame[label]))


def _encode_column(cells: pl.Series) -> NDArray[np.float64]:
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
        numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
        return numbers.fill_null(numbers.median() or 0).to_numpy()[:, None]
    if cells.n_unique() > _MAX_CATEGORY_COUNT:
        raise SkewlineError(
            f"column {cells.name} has {cells.n_unique()} distinct strings, more than "
            f"{_MAX_CATEGORY_COUNT}; remove the column, or correct its non-numeric cells"
        )
    return cells.to_dummies().to_numpy().astype(float)


def _encode_classes(cells: pl.Series) -> NDArray[np.int64]:
    text = cells.str.strip_chars().str.to_lowercase().fill_null("")
    if (
        null_mask := text.is_in([marker for marker in NULL_MARKERS if marker not in ("none", "-")])
    ).any():
        raise SkewlineError(
            f"{cells.name} is empty in data row {null_mask.arg_true()[0] + 1}; add its class"
        )
    classes, class_indices, class_counts = np.unique(
        text.to_list(), return_inverse=True, return_counts=True
    )
    if len(classes) != 2:
        raise SkewlineError(
            f"{cells.name} has {len(classes)} different values, expected 2 classes; "
            "select the class column with --label"
        )
    if class_counts.min() < 5:
        raise SkewlineError(
            f"the minority class has {class_counts.min()} rows, and the splits need 5"
        )
    return (class_indices == int(class_counts[1] <= class_counts[0])).astype(np.int64)
