"""Finds and scans the Parquet files of a directory, as Spark, Hive and pyarrow write them."""

import re
from pathlib import Path

import polars as pl

from skewline.datasets.file_content import PARQUET_MAGIC
from skewline.errors import SkewlineError

_TABLE_LOG_GLOBS = ("_delta_log", ".hoodie", "metadata/*.metadata.json")


def list_parts(directory: Path) -> tuple[list[Path], list[str]]:
    """Return the parts in natural order, and the names of the other visible files."""
    if any(any(directory.glob(pattern)) for pattern in _TABLE_LOG_GLOBS):
        raise SkewlineError(
            "the directory is a Delta, Hudi or Iceberg table, whose files include deleted rows; "
            "export the table as plain Parquet"
        )
    parts, other_names = [], []
    for path in sorted(directory.rglob("*"), key=_get_sort_key):
        relative_path = path.relative_to(directory)
        if not path.is_file() or any(map(_is_hidden, relative_path.parts)):
            continue
        with path.open("rb") as file:
            magic = file.read(len(PARQUET_MAGIC))
        # A corrupt part must cause an error. An empty file marks a directory in object storage.
        if magic == PARQUET_MAGIC or path.suffix == ".parquet":
            parts.append(path)
        elif magic:
            other_names.append(str(relative_path))
    if not parts:
        raise SkewlineError("the directory has no Parquet file; name a file of another format")
    return parts, other_names


def scan_parts(parts: list[Path]) -> pl.LazyFrame:
    """A column that some parts lack is null there. A directory named KEY=VALUE adds a column."""
    empty_frames = []
    for part in parts:
        try:
            empty_frames.append(pl.scan_parquet(part, glob=False).clear().collect())
        except pl.exceptions.PolarsError as error:
            raise SkewlineError(
                f"the part {part.name} cannot be read: {str(error).splitlines()[0]}"
            ) from None
    return pl.scan_parquet(
        parts,
        glob=False,
        hive_partitioning=True,
        schema=pl.concat(empty_frames, how="diagonal_relaxed").schema,
        missing_columns="insert",
        cast_options=pl.ScanCastOptions(
            integer_cast=["upcast", "allow-float"],
            float_cast="upcast",
            datetime_cast="downcast",
            missing_struct_fields="insert",
            categorical_to_string="allow",
        ),
    )


def _is_hidden(name: str) -> bool:
    """Such as _SUCCESS, _temporary and .part-0.crc, but not the partition _day=1."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _get_sort_key(path: Path) -> list[str | int]:
    """`month=2` precedes `month=10`."""
    return [
        int(text) if index % 2 else text for index, text in enumerate(re.split(r"(\d+)", str(path)))
    ]
