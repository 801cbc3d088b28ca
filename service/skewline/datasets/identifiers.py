"""Reads columns of identifiers with the exact text that they have in JSON events."""

from collections.abc import Iterable, Mapping

import polars as pl

from skewline.datasets.columns import WHOLE_NUMBER_REGEX, match_column
from skewline.errors import SkewlineError

_ROUNDED_NUMBER_REGEX = r"^\d([.,]\d+)?[eE]\+\d+$"
_MISSING_VALUE_REGEX = r"(?i)^(#n/a|\\N|<NA>)?$"


def convert_id_column(cells: pl.Series, first_row: int) -> pl.Series:
    """Return strings or numbers, the types of a live event's id."""
    if cells.dtype.is_nested():
        raise SkewlineError(
            f"column {cells.name} contains objects or arrays; --id requires a scalar column"
        )
    if cells.dtype.is_decimal():
        return cells.cast(pl.String).str.replace(WHOLE_NUMBER_REGEX, "${1}")
    if cells.dtype.is_float():
        _reject_rounded_floats(cells, cells.name, first_row)
    elif cells.dtype == pl.String:
        # Unlike a rounded number, an id such as 1e+5 has no decimals.
        is_rounded = cells.str.contains(r"^\d[.,]\d+[eE]\+\d+$")
        _reject_rounded_numbers(is_rounded, cells.name, first_row)
        # pandas writes 123 as 123.0 in a column that has empty cells.
        if cells.str.contains(r"^\d+[.,]0$").all():
            return cells.str.head(-2)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    return cells if cells.dtype.is_numeric() else cells.cast(pl.String)


def read_identifiers(
    names: Iterable[str],
    columns: Mapping[str, pl.Series],
    text_frame: pl.DataFrame | None,
    first_row: int,
) -> dict[str, list[str | None]]:
    """`text_frame` is None if `columns` have the file's own types. Exact types are omitted."""
    identifiers = {}
    for name in names:
        if (column := match_column(name, list(columns))) is None:
            continue
        cells = columns[column] if text_frame is None else text_frame[column].str.strip_chars()
        if cells.dtype.is_float():
            _reject_rounded_floats(cells, name, first_row)
        elif text_frame is not None or cells.dtype.is_decimal():
            text = cells.cast(pl.String)
            _reject_rounded_numbers(text.str.contains(_ROUNDED_NUMBER_REGEX), name, first_row)
            # pandas writes 123 as 123.0 in a column that has empty cells.
            zeros_regex = WHOLE_NUMBER_REGEX if text_frame is None else r"^(-?\d+)[.,]0{1,2}$"
            text = text.str.replace(zeros_regex, "${1}")
            text = text.set(text.str.contains(_MISSING_VALUE_REGEX), None)
            identifiers[name] = _remove_thousands_separators(text).to_list()
    return identifiers


def _remove_thousands_separators(text: pl.Series) -> pl.Series:
    """Phone numbers and IP addresses have such groups too, but equally many in every cell."""
    for separator in (",", r"\.", r"[\s']"):
        has_groups = text.str.contains(rf"^[1-9]\d{{0,2}}({separator}\d{{3}})*$|^0$")
        if has_groups.all() and (
            separator == "," or text.drop_nulls().str.count_matches(separator).n_unique() > 1
        ):
            return text.str.replace_all(separator, "")
    return text


def _reject_rounded_floats(cells: pl.Series, name: str, first_row: int) -> None:
    max_exact_integer = 2**53 if cells.dtype == pl.Float64 else 2**24
    _reject_rounded_numbers(cells.fill_nan(None).abs() > max_exact_integer, name, first_row)


def _reject_rounded_numbers(is_rounded: pl.Series, name: str, first_row: int) -> None:
    if is_rounded.any():
        raise SkewlineError(
            f"{name} is a rounded floating-point number in data row "
            f"{first_row + is_rounded.arg_true()[0] + 1}, so it would match no live event; "
            "export the column as text"
        )
