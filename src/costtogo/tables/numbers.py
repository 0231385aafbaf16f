"""Parse a column as numbers or flags, or name the cell that is neither."""

from typing import NamedTuple

import numpy as np
import polars as pl

from costtogo._utils.types import BoolArray, FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Column, format_cells

#: Spreadsheet errors, such as #DIV/0!.
ERROR_PATTERN = r"#[\w/]+[!?]|#N/?[AV]"
# What data historians and loggers write in place of a measurement.
_STATUS_PATTERN = (
    r"bad( \w+)?|error|err|invalid|no (data|sample|result)|i/o timeout|comm fail|calc failed|shutdown|intf shut"
    r"|scan off|pt created|not connect(ed)?|out of (range|serv(ice)?)|(over|under) ?(range|flow)"
)
_PLACEHOLDER_PATTERN = r"[-–—]*|\?+|#+|n/?a|n\.a\.|<na>|nat|[-+]?nan|null|none|missing"
#: The cells that stand for a missing value in a numeric or time column.
MISSING_PATTERN = rf"(?i)^({_PLACEHOLDER_PATTERN}|{ERROR_PATTERN}|{_STATUS_PATTERN})$"
_BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_FLAG_WORDS = _BOOLEAN_WORDS | {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0, "": 0.0}
_QUANTITY_PATTERN = (
    r"^'?(?<sign>[-+(]?) ?(?<prefix>[A-Z]{0,2}\p{Sc}|[A-Z]{3} )? ?(?<inner_sign>[-+(]?)"
    r"(?<digits>[.,]?\d(?:[\d.,]|[ '’]\d{3})*)(?<exponent>[eE][-+]?\d+)?"
    r" ?(?<suffix>[%°\p{Sc}\p{L}][\p{L}\d/·^°]*)?(?<trailing_sign>[-)]?)$"
)
_OTHER_MARK = {".": ",", ",": "."}
# Counts of distinct numbers above which a column is a measurement, not a set of labels.
_MAX_FRACTIONAL_LABEL_COUNT = 20
_MAX_INTEGER_LABEL_COUNT = 100
#: A leading zero marks a code, and more digits than a float64 holds mark an identifier.
CODE_PATTERN = r"^[-+]?(0\d|\d{16,}$)"


class Quantities(NamedTuple):
    """Numbers, with NaN for missing values, and the unit that their cells carry, such as "%"."""

    values: FloatArray
    unit: str = ""


def is_missing(text: pl.Series) -> pl.Series:
    """Test which cells of a numeric or time column stand for a missing value."""
    return text.str.strip_chars().str.contains(MISSING_PATTERN).fill_null(True)


def is_boolean(text: pl.Series) -> pl.Series:
    """Test which cells are words that are read as 1 or 0."""
    return text.str.to_lowercase().is_in(list(_BOOLEAN_WORDS)).fill_null(False)


def _split_quantities(text: pl.Series) -> pl.DataFrame:
    """Split cells into `sign`, `digits`, `exponent` and `unit`. `digits` is null where a cell is no number."""
    normalized = text.str.normalize("NFKC").str.replace_all("[−–]", "-")
    return (
        normalized.str.extract_groups(_QUANTITY_PATTERN)
        .struct.unnest()
        .select(
            sign=pl.concat_str("sign", "inner_sign", "trailing_sign"),
            digits=pl.col("digits").str.replace_all("[ '’]", ""),
            exponent=pl.col("exponent").fill_null(""),
            unit=pl.concat_str("prefix", "suffix", ignore_nulls=True),
        )
    )


def _make_grouped_pattern(mark: str) -> str:
    """Match digits that `mark` groups in thousands, or in lakhs and crores."""
    return rf"[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}"


def _find_decimal_evidence(parts: pl.DataFrame) -> list[str]:
    """Find the marks that some number uses where a thousands mark cannot stand."""
    numbers = parts["digits"] + parts["exponent"]
    decimals = []
    for mark, other_mark in _OTHER_MARK.items():
        has_fraction = numbers.str.contains(
            rf"^(\d*|{_make_grouped_pattern(other_mark)})\{mark}\d*([eE].*)?$"
        )
        if (has_fraction & ~numbers.str.contains(f"^{_make_grouped_pattern(mark)}$")).any():
            decimals.append(mark)
    return decimals


def detect_decimal_mark(sample: pl.DataFrame, *, is_comma_likely: bool = False) -> str | None:
    """Detect a table's decimal mark from its first rows, or return None if they leave it open.

    Args:
        sample: The first rows. Only the text columns matter.
        is_comma_likely: Whether the file's format suggests a decimal comma, as semicolons do.
    """
    text_columns = sample.select(pl.selectors.string())
    if text_columns.is_empty():
        return None
    cells = text_columns.unpivot()
    parts = _split_quantities(cells["value"].str.strip_chars()).with_columns(cells["variable"])
    decimals = _find_decimal_evidence(parts)
    if decimals:
        return decimals[0] if len(decimals) == 1 else None
    # A program that writes 1.200 with fixed decimals does not write 950 in the same column.
    digits = pl.col("digits")
    has_groups = digits.str.contains(r"\.\d\d0$").any() & digits.str.contains(r"^\d+$").any()
    is_doubtful = parts.group_by("variable").agg(has_groups | digits.str.contains(",").any())["digits"].any()
    return None if is_comma_likely or is_doubtful else "."


def _remove_grouping(column: Column, parts: pl.DataFrame) -> pl.Series:
    """Return the digits with a decimal point and without thousands marks."""
    digits = parts["digits"]
    decimals = [column.decimal] if column.decimal else _find_decimal_evidence(parts)
    decimals = decimals or [
        other_mark
        for mark, other_mark in _OTHER_MARK.items()
        if (digits.str.count_matches(f"[{mark}]") > 1).any()
    ]
    if not decimals:
        has_mark = digits.str.contains("[.,]")
        if has_mark.any():
            raise column.make_error(
                has_mark, "may have a decimal mark or a thousands mark; give the decimal mark with --decimal"
            )
        return digits
    decimal = decimals[0]
    grouping = _OTHER_MARK[decimal]
    is_malformed = ~digits.str.contains(rf"^(\d*|{_make_grouped_pattern(grouping)})(\{decimal}\d*)?$")
    if is_malformed.any():
        raise column.make_error(
            is_malformed, f"is not a number with the decimal mark {decimal!r}; correct it, or give --decimal"
        )
    return digits.str.replace_many([grouping, decimal], ["", "."])


def _parse_formatted(column: Column, text: pl.Series) -> Quantities:
    """Parse numbers with thousands marks, units, currencies or accounting signs, and Boolean words."""
    parts = _split_quantities(text)
    magnitudes = (_remove_grouping(column, parts) + parts["exponent"]).cast(pl.Float64, strict=False)
    signs = parts["sign"].replace_strict({"": 1, "+": 1, "-": -1, "()": -1}, default=None)
    words = text.str.to_lowercase().replace_strict(
        _BOOLEAN_WORDS | {"inf": np.inf, "+inf": np.inf, "-inf": -np.inf},
        default=None,
        return_dtype=pl.Float64,
    )
    values = (magnitudes * signs).fill_null(words)
    is_invalid = values.is_null() & ~is_missing(text)
    if is_invalid.any():
        raise column.make_error(is_invalid, "is not a number; correct it, or empty the cell")
    # Zero needs no unit. All other numbers must agree, since 1.5k is not 1.5.
    is_compared = magnitudes.is_not_null() & ((magnitudes != 0) | (parts["unit"] != ""))
    units = parts["unit"].filter(is_compared)
    unit = units.mode().sort()[0] if len(units) else ""
    has_other_unit = is_compared & (parts["unit"] != unit)
    if has_other_unit.any():
        expected = f"a number in {unit!r}" if unit else "a number"
        raise column.make_error(has_other_unit, f"is not {expected} like the other cells; correct it")
    return Quantities(values.to_numpy(), unit)


def _parse_plain(text: pl.Series, decimal: str | None) -> pl.Series:
    """Parse the cells that are plain numbers. The others become null."""
    if decimal is None:
        return text.cast(pl.Int64, strict=False).cast(pl.Float64)
    if decimal == ",":
        text = text.str.replace_many(_OTHER_MARK)
    return text.cast(pl.Float64, strict=False)


def parse_quantities(column: Column) -> Quantities:
    """Parse a column as numbers that may all carry one unit. A duration is read in seconds."""
    cells = column.cells
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return Quantities(cells.cast(pl.Float64).to_numpy())
    if cells.dtype == pl.Duration:
        return Quantities(cells.dt.total_seconds(fractional=True).to_numpy(), "s")
    text = format_cells(cells).str.strip_chars()
    values = _parse_plain(text, column.decimal)
    if values.null_count() == text.null_count() or is_missing(text.filter(values.is_null())).all():
        return Quantities(values.to_numpy())
    return _parse_formatted(column, text)


def parse_numbers(column: Column) -> FloatArray:
    """Parse a column as numbers, with NaN for missing values."""
    return parse_quantities(column).values


def parse_finite_numbers(column: Column, is_required: BoolArray | bool = True) -> FloatArray:
    """Like `parse_numbers`, but raise an error if a required row is missing or infinite."""
    values = parse_numbers(column)
    is_invalid = ~np.isfinite(values) & is_required
    if is_invalid.any():
        raise column.make_error(is_invalid, "is missing or infinite; fill it in, or remove the row")
    return values


def parse_flags(column: Column) -> BoolArray:
    """Parse a column as true or false. An empty cell is false."""
    cells = column.cells
    if cells.dtype in (pl.Int64, pl.Boolean):
        values = cells.cast(pl.Int64)
    elif cells.dtype.is_numeric():
        values = cells.cast(pl.Float64).fill_nan(0)
    else:
        text = format_cells(cells)
        values = text.cast(pl.UInt8, strict=False)
        if values.null_count() > text.null_count():
            distinct = text.unique().drop_nulls()
            words = distinct.str.strip_chars().str.to_lowercase()
            numbers = words.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(0)
            meanings = numbers.fill_null(words.replace_strict(_FLAG_WORDS, default=np.nan))
            values = text.replace_strict(distinct, meanings, default=None, return_dtype=pl.Float64)
    flags = values.fill_null(0).to_numpy()
    is_true = flags == 1
    is_invalid = ~is_true & (flags != 0)
    if is_invalid.any():
        raise column.make_error(is_invalid, "is neither true nor false; write 1 or 0")
    return is_true


def is_numeric(column: Column) -> bool:
    """Test whether every cell is a number or is missing."""
    try:
        parse_numbers(column)
    except InputError:
        return False
    return True


def is_real_valued(column: Column) -> bool:
    """Test whether a column holds many distinct numbers and nothing else. Otherwise it holds labels."""
    is_text_or_integer = column.cells.dtype == pl.String or column.cells.dtype.is_integer()
    has_codes = is_text_or_integer and format_cells(column.cells.unique()).str.contains(CODE_PATTERN).any()
    if has_codes or not is_numeric(column):
        return False
    values = parse_numbers(column)
    distinct = np.unique(values[np.isfinite(values)])
    has_fractions = (distinct % 1 != 0).any()
    return len(distinct) > (_MAX_FRACTIONAL_LABEL_COUNT if has_fractions else _MAX_INTEGER_LABEL_COUNT)
