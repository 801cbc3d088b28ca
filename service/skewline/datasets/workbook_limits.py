"""Rejects a workbook that would exhaust memory: its sheets are parsed into dense arrays."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress

from skewline.errors import SkewlineError

MAX_UNCOMPRESSED_BYTES = 2**30
MAX_CELL_COUNT = 100_000_000
_HEAD_BYTES = 4096
_DIMENSION_PATTERN = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL_PATTERN = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^/>]*><(?!/)')


def reject_large_workbook(content: bytes) -> None:
    """Another format than a zip archive, or a corrupt one, is left to the workbook's reader."""
    with (
        suppress(zipfile.BadZipFile, zlib.error, RuntimeError),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise SkewlineError(
                f"the workbook exceeds {MAX_UNCOMPRESSED_BYTES >> 30} GiB uncompressed; "
                "save the sheet as CSV"
            )
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _reject_large_sheet(archive, name)


def _reject_large_sheet(archive: zipfile.ZipFile, name: str) -> None:
    with archive.open(name) as file:
        row_count, column_count = _get_extent(_DIMENSION_PATTERN.finditer(file.read(_HEAD_BYTES)))
    if not 0 < row_count * column_count <= MAX_CELL_COUNT:
        # The declared range includes cells that are only formatted, and those take no memory.
        row_count, column_count = _get_extent(_FILLED_CELL_PATTERN.finditer(archive.read(name)))
    if row_count * column_count > MAX_CELL_COUNT:
        raise SkewlineError(
            f"a sheet spans {row_count:,} rows and {column_count:,} columns, and the limit is "
            f"{MAX_CELL_COUNT:,} cells; delete the cells outside the table, or save it as CSV"
        )


def _get_extent(references: Iterable[re.Match[bytes]]) -> tuple[int, int]:
    """Return the last row and the last column of cell references such as AB12."""
    row_count, last_letters = 0, b""
    for match in references:
        row_count, last_letters = (
            max(row_count, int(match[2])),
            max(last_letters, match[1].rjust(3)),
        )
    letters = reversed(last_letters.lstrip())
    return row_count, sum((code - ord("A") + 1) * 26**index for index, code in enumerate(letters))
