"""Converts a sheet of a workbook to tab-separated text, with one line for each row."""

from typing import IO

import fastexcel
import polars as pl

from skewline.datasets.columns import ColumnSelection, match_column
from skewline.datasets.header import MAX_HEADER_SEARCH_LINES
from skewline.datasets.workbook_limits import reject_large_workbook
from skewline.errors import SkewlineError

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAMPLE_ROW_COUNT = 20
_LONG_INTEGER_REGEX = r"^-?\d{16,}$"
_TIME_OF_DAY_REGEX = r"^(?:1899-12-3[01]|1904-01-01) (\d\d:\d\d:[\d.]+)$"
"""A cell with only a time is read as that time on the first day of the workbook's calendar."""
_DATETIME_REGEX = r"^\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+$"
_MIDNIGHT_REGEX = r"^(\d{4}-\d\d-\d\d) 00:00:00$"


def convert_workbook(
    content: bytes, sheet_name: str | None, columns: ColumnSelection | None, output_file: IO[bytes]
) -> None:
    reject_large_workbook(content)
    try:
        workbook = fastexcel.read_excel(content)
        sheet_name = _select_sheet(workbook, sheet_name, columns)
        frame = _load_cells(workbook, sheet_name, "string")
        numbers = _load_cells(workbook, sheet_name, "float")
        if columns:
            _reject_rounded_identifiers(workbook, sheet_name, frame, columns)
    except fastexcel.FastExcelError as error:
        raise SkewlineError(
            f"the file is not a readable workbook ({str(error).splitlines()[0]}); remove its "
            "password, or unpack it if it is a zip archive"
        ) from None
    if frame.width:
        text_frame = pl.DataFrame(list(map(_format_cells, frame, numbers, strict=True)))
        text_frame.write_csv(output_file, include_header=False, separator="\t")


def _load_cells(
    workbook: fastexcel.ExcelReader, sheet_name: str, data_type: fastexcel.DType
) -> pl.DataFrame:
    """A cell that cannot be converted to `data_type` is null."""
    sheet = workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes=data_type)
    return sheet.to_polars()


def _format_cells(text: pl.Series, numbers: pl.Series) -> pl.Series:
    # The text of a number has only nine decimals.
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text)
    text = text.str.replace_all(r"\s*[\r\n]\s*", " ").str.replace(_TIME_OF_DAY_REGEX, "${1}")
    has_only_dates = (
        text.str.contains(_DATETIME_REGEX) == text.str.contains(_MIDNIGHT_REGEX)
    ).all()
    return text.str.replace(_MIDNIGHT_REGEX, "${1}") if has_only_dates else text


def _select_sheet(
    workbook: fastexcel.ExcelReader, sheet_name: str | None, columns: ColumnSelection | None
) -> str:
    names = workbook.sheet_names
    if sheet_name is not None:
        if matched_name := match_column(sheet_name, names):
            return matched_name
        raise SkewlineError(f"--sheet {sheet_name!r} is none of the sheets {', '.join(names)}")
    if len(names) == 1:
        return names[0]
    ranks = {name: _rank_sheet(workbook, name, columns) for name in names}
    best_names = [name for name in names if ranks[name] == max(ranks.values())]
    if len(best_names) != 1:
        raise SkewlineError(
            f"the table may be in any of the sheets {', '.join(best_names)}; name one with --sheet"
        )
    return best_names[0]


def _rank_sheet(
    workbook: fastexcel.ExcelReader, name: str, columns: ColumnSelection | None
) -> tuple[bool, ...]:
    """A cover sheet lacks the header, and a data dictionary lacks valid cells below it."""
    sheet = workbook.load_sheet(
        name,
        header_row=None,
        skip_rows=0,
        n_rows=MAX_HEADER_SEARCH_LINES + _SAMPLE_ROW_COUNT,
        dtypes="string",
    )
    frame = sheet.to_polars()
    has_header = has_valid_cells = False
    if columns and (header := _find_header(frame, columns)):
        (header_index, names), key_column = header, columns.get_key_column()
        cells = frame.to_series(names.index(key_column.find(names)))[header_index + 1 :]
        has_header = True
        has_valid_cells = 2 * sum(key_column.is_value(cell or "") for cell in cells) > len(cells)
    return (
        has_header,
        has_valid_cells,
        frame.height > 0,
        sheet.visible == "visible",
        frame.width > 1,
    )


def _find_header(frame: pl.DataFrame, columns: ColumnSelection) -> tuple[int, list[str]] | None:
    for index, row in enumerate(frame.head(MAX_HEADER_SEARCH_LINES).iter_rows()):
        names = [" ".join((cell or "").split()) for cell in row]
        if columns.get_key_column().match(names) and columns.has_required_columns(names):
            return index, names
    return None


def _reject_rounded_identifiers(
    workbook: fastexcel.ExcelReader, sheet_name: str, frame: pl.DataFrame, columns: ColumnSelection
) -> None:
    _, names = _find_header(frame, columns) or (0, [])
    for name in filter(None, dict.fromkeys([columns.id, *columns.identifiers])):
        if not (column := match_column(name, names)):
            continue
        text = frame.to_series(index := names.index(column))
        if not (is_long := text.str.contains(_LONG_INTEGER_REGEX)).any():
            continue
        # Only a cell that is stored as a number converts to a boolean.
        is_long &= _load_cells(workbook, sheet_name, "boolean").to_series(index).is_not_null()
        long_cells = text.filter(is_long)
        # Excel zeroes every digit after the 15th. Other writers store as many as a double has.
        if is_long.any() and (
            long_cells.str.ends_with("0").all() or (long_cells.cast(pl.Float64).abs() > 2**53).any()
        ):
            raise SkewlineError(
                f"{column} is a number of over 15 digits in row {is_long.arg_true()[0] + 1}, which "
                "a workbook rounds, so it would match no live event; export the column as text"
            )
