"""Reads a small file with `Table`."""

import json
from types import SimpleNamespace

import polars as pl

from skewline.datasets.columns import ColumnSelection
from skewline.datasets.table import Table
from skewline.datasets.times import convert_to_seconds
from skewline.settings.files import FileSettings


def read_file(path, content=None, label="fraud", encoding=None, sheet=None, **columns):
    """Write `content` to `path` unless it is None, and return all that the table yields."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    settings = FileSettings(encoding=encoding, sheet=sheet)
    table = Table(path, ColumnSelection(label, **columns), settings=settings)
    chunks = list(table)
    times = [chunk.times for chunk in chunks if chunk.times is not None]
    return SimpleNamespace(
        events=[json.loads(event) for chunk in chunks for event in chunk.events],
        labels=[label for chunk in chunks for label in chunk.labels.tolist()],
        ids=[event_id for chunk in chunks for event_id in chunk.ids or ()],
        seconds=times and convert_to_seconds(pl.concat(times), columns.get("time_format")).tolist(),
        positions=[chunk.describe_position(i) for chunk in chunks for i in range(len(chunk))],
        warnings=table.list_warnings(),
    )


def format_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
