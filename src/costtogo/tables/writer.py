"""Write tables for people to open in a spreadsheet."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from numpy.typing import ArrayLike

from costtogo._utils.files import open_atomic

_FORMULA_PATTERN = r"^\s*[=+\-@\t\r]"
_NON_ASCII_PATTERN = r"[^\x00-\x7f]"


def _escape_formulas(text: pl.Series) -> pl.Series:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula. The reader removes it from labels."""
    is_formula = text.str.contains(_FORMULA_PATTERN) & text.cast(pl.Float64, strict=False).is_null()
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(text.name)


def write_csv(path: str | Path, columns: pl.DataFrame | Mapping[str, ArrayLike]) -> None:
    """Write a CSV file atomically. It has a byte-order mark if it is not ASCII, so that Excel reads it as UTF-8."""
    frame = pl.DataFrame(columns)
    text_columns = frame.select(pl.selectors.string() | pl.selectors.categorical() | pl.selectors.enum())
    escaped_columns = [_escape_formulas(column.cast(pl.String)) for column in text_columns]
    titles = _escape_formulas(pl.Series(frame.columns))
    frame = frame.with_columns(escaped_columns).rename(dict(zip(frame.columns, titles, strict=True)))
    has_non_ascii = any(text.str.contains(_NON_ASCII_PATTERN).any() for text in [titles, *escaped_columns])
    with open_atomic(path) as file:
        frame.write_csv(file, include_bom=has_non_ascii)
