"""Converts the columns of a CSV file that hold numbers or amounts."""

import numpy as np
import polars as pl

from skewline.datasets.columns import NULL_MARKERS
from skewline.errors import SkewlineError
from skewline.events.money import (
    examine_amounts,
    has_thousands_dots,
    normalize_amount,
    parse_currency,
)
from skewline.features.derivations import CURRENCY_SUFFIX
from skewline.messages.layout import MoneyFormat

_SPREADSHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
_MIN_READABLE_FRACTION = 0.95
_PROBE_COUNT, _FORMAT_PROBE_COUNT = 200, 5000


class NumberReader:
    """Caches each column's money format, because a later chunk may be ambiguous."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._money_formats: dict[str, MoneyFormat] = {}

    def convert_frame(self, frame: pl.DataFrame, id_column: str | None = None) -> pl.DataFrame:
        """A column of amounts with a currency also gives the column `NAME.currency()`."""
        # All columns are cast at once, since each call to polars has a fixed cost.
        float_frame = frame.cast(pl.Float64, strict=False)
        decimal_mask = (np.abs(np.modf(float_frame.head(_PROBE_COUNT).to_numpy())[0]) > 0).any(
            axis=0
        )
        columns, currency_columns = [], []
        for cells, numbers, has_decimals in zip(frame, float_frame, decimal_mask, strict=True):
            if cells.name == id_column:
                columns.append(cells.str.strip_chars())
                continue
            unformatted = _parse_unformatted(cells, numbers, has_decimals=has_decimals)
            columns.append(converted := self._convert_column(cells, unformatted))
            if unformatted is None and converted.dtype.is_numeric():
                currency_columns.append(_parse_currencies(cells))
        return pl.DataFrame(columns).with_columns(
            cells for cells in currency_columns if cells.count()
        )

    def _convert_column(self, cells: pl.Series, unformatted: pl.Series | None) -> pl.Series:
        """Return numbers if nearly all of `cells` are numeric, and otherwise strings."""
        if (
            unformatted is not None
            and unformatted.dtype == pl.Float64
            and has_thousands_dots(filter(None, cells.head(_PROBE_COUNT).to_list()))
        ):
            self._money_formats.setdefault(cells.name, "decimal_comma")
        if unformatted is not None and self._money_formats.get(cells.name) != "decimal_comma":
            return unformatted
        text = cells.str.strip_chars().replace("", None)
        cleaned = text.set(text.str.to_lowercase().is_in(NULL_MARKERS + _SPREADSHEET_ERRORS), None)
        # Fixed-width exports pad cells with NUL characters.
        cleaned = cleaned.str.strip_chars_end("\0")
        texts = cleaned.drop_nulls()
        if examine_amounts(texts.head(_PROBE_COUNT)).readable_fraction <= _MIN_READABLE_FRACTION:
            return text
        # A column that only has null markers needs no reader.
        numbers = _parse_unformatted(cleaned, cleaned.cast(pl.Float64, strict=False))
        if numbers is None or self._money_formats.get(cells.name) == "decimal_comma":
            numbers = self._convert_amounts(cleaned)
        return text if numbers is None or numbers.dtype == pl.String else numbers

    def _convert_amounts(self, cells: pl.Series) -> pl.Series | None:
        texts = cells.drop_nulls().unique(maintain_order=True)
        money_format = self._select_format(texts)
        amounts = pl.Series(
            [normalize_amount(text, money_format) for text in texts], dtype=pl.String
        )
        # A cell such as "pending" or "#VALUE!" becomes null, so that the column stays numeric.
        converted = cells.replace_strict(texts, amounts, default=None)
        if converted.count() <= _MIN_READABLE_FRACTION * cells.count():
            return None
        return _parse_unformatted(converted, converted.cast(pl.Float64, strict=False))

    def _select_format(self, texts: pl.Series) -> MoneyFormat | None:
        # Only a text with a comma or a dot shows the format, and the others are compared with it.
        has_mark = texts.str.contains("[.,]")
        probes = [
            *texts.filter(has_mark).head(_FORMAT_PROBE_COUNT),
            *texts.filter(~has_mark).head(1),
        ]
        if texts.name not in self._money_formats and (
            money_format := examine_amounts(probes).money_format
        ):
            self._money_formats[texts.name] = money_format
        ambiguous_texts = texts.filter(texts.str.contains(r"^\D*[1-9]\d{0,2},\d{3}\D*$"))
        if (
            texts.name in self._money_formats
            or ambiguous_texts.is_empty()
            or self._separator == ","
        ):
            return self._money_formats.get(texts.name)
        raise SkewlineError(
            f"in column {texts.name}, the comma in {ambiguous_texts[0]!r} may separate decimals or "
            "thousands; save the file with decimal points and no thousands separator"
        )


def _parse_currencies(cells: pl.Series) -> pl.Series:
    """Texts that differ only in their digits have the same currency, so few are parsed."""
    patterns = cells.str.strip_chars_end("\0").str.replace_all(r"[0-9]", "1")
    distinct_patterns = patterns.unique()
    currencies = pl.Series(map(parse_currency, distinct_patterns), dtype=pl.String)
    currencies = patterns.replace_strict(distinct_patterns, currencies, return_dtype=pl.String)
    return currencies.alias(cells.name + CURRENCY_SUFFIX)


def _parse_unformatted(
    cells: pl.Series, numbers: pl.Series, *, has_decimals: bool = False
) -> pl.Series | None:
    """`numbers` is `cells` cast to floats. If `has_decimals`, the text search is skipped."""
    if numbers.null_count() > cells.null_count():
        return None
    if has_decimals or cells.str.contains("[.eE]").any():
        return numbers
    if not numbers.is_finite().all():
        # As floats, long codes would lose digits, so the caller must remove each "NaN" first.
        return None if cells.str.contains(r"\d{16}").any() else numbers
    integers = cells.cast(pl.Int64, strict=False)
    # A code with leading zeros, or one that overflows Int64, stays a string.
    is_lossless = (
        integers.null_count() == cells.null_count() and not cells.str.contains(r"^0\d").any()
    )
    return integers if is_lossless else cells
