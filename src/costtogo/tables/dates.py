"""Parse dates and timestamps to seconds since 1970. A cell shows the format, and Polars parses the column."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Column, format_cells
from costtogo.tables.labels import factorize_cells
from costtogo.tables.numbers import is_missing
from costtogo.tables.options import SECONDS_PER_DAY

#: The orders that a date such as 01/02/03 can have, each as its directives, with the field that comes first.
DATE_ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}
_AMBIGUOUS_DATE = r"(^|\s)\d\d?[-/]\d\d?[-/]\d"
# One column can mix formats, as when a spreadsheet omits 00:00 at midnight.
_MAX_FORMAT_COUNT = 8
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MAX_TIMESTAMP_LENGTH = 80
_ISO_DATE = r"^\d{4}-"
# Enough rows to show the repeated dates of a daily panel that spans years.
_REPETITION_SAMPLE_SIZE = 5000
_MIN_COMPACT_DATE = 1900_01_01
_YEAR = r"(?:19|20)\d\d"
# Substitutions that turn a cell into its format, in this order. Only the one- and two-digit numbers remain.
_DIRECTIVES = [
    (r"(?i)(\d:\d\d[\d:.]*(?: ?[ap]m)?(?: ?utc| ?gmt)?) ?(?:z|[+-]\d\d(?::?\d\d)?)$", r"\1%#z"),
    (r"\d\d?:\d\d:\d\d(\.\d+)?", "%H:%M:%S%.f"),
    (r"\d\d?:\d\d", "%H:%M"),
    (r"(?i)%H(\S*?)( ?)[ap]m", r"%I\1\2%p"),
    (rf"(?i)(?<![a-z])({_MONTHS})[a-z]*", "%B"),
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "%A"),
    (rf"^{_YEAR}\d{{4}}([T_ -]?)\d{{6}}", r"%Y%m%d\1%H%M%S"),
    (rf"^{_YEAR}\d{{4}}\b", "%Y%m%d"),
    (r"(?<!\d)\d{4}(?!\d)", "%Y"),
    (r"^%B-\d\d$", "%B-%y"),
]
# An order of day and month is ruled out if its steps are this many times as uneven as another's.
_UNEVENNESS_RATIO = 4
# No plant or process is logged once a year, but 01/03/24, 02/03/24 can be read so.
_MAX_STEP_SECONDS = 360 * SECONDS_PER_DAY


def _infer_format(cell: str, order: str) -> str | None:
    """Infer the strptime format of one cell, or return None if it is no date in that `order`."""
    if len(cell) > _MAX_TIMESTAMP_LENGTH:
        return None
    pattern = cell.replace("%", "%%")
    for expression, directive in _DIRECTIVES:
        pattern = re.sub(expression, directive, pattern, count=1)
    number_count = len(re.findall(r"\d+", pattern))
    if "%B" in pattern:
        fields = "dy"
    elif pattern.startswith("%Y") or number_count == 1:
        fields = "md"
    elif re.search(r"\d\.\d", pattern):
        fields = "dmy"
    else:
        fields = order
    for field in fields:
        pattern = re.sub(r"\d+", f"%{field}", pattern, count=1)
    has_one_year = pattern.count("%Y") + pattern.count("%y") == 1
    has_month = "%m" in pattern or "%B" in pattern
    is_decimal_number = re.fullmatch(r"[-+]?\d+[.,]\d+", cell)
    if not has_one_year or not has_month or is_decimal_number or re.search(r"\d|^[^%]", pattern):
        return None
    return pattern


def _parse_in_order(text: pl.Series, order: str, max_format_count: int = _MAX_FORMAT_COUNT) -> pl.Series:
    """Parse text to seconds. From the first cell that cannot be parsed, others may remain null too."""
    microseconds = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    zone_names = set[str]()
    for _ in range(max_format_count):
        is_pending = microseconds.is_null() & text.is_not_null()
        if not is_pending.any():
            break
        index = is_pending.arg_true()[0]
        pattern = _infer_format(text[index], order)
        # Polars matches a name such as CEST literally, so two names would hide a change of offset.
        zone_names.update(re.findall(r"[A-Z]{3,5}$", pattern or ""))
        if pattern is None or len(zone_names) > 1:
            break
        try:
            parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.epoch("us")
        except pl.exceptions.PolarsError:
            break
        microseconds = microseconds.fill_null(parsed)
        if microseconds[index] is None:
            break
    return microseconds / 1e6


def _clean_text(cells: pl.Series) -> pl.Series:
    text = format_cells(cells).str.strip_chars().str.replace(r"(\d:\d\d:\d\d)[,:](\d)", "${1}.${2}")
    return text.set(is_missing(text), None)


def is_date_type(dtype: pl.DataType) -> bool:
    """Test whether cells of this type are dates without any parsing."""
    return dtype in (pl.Date, pl.Datetime)


def has_dates(sample: pl.Series) -> bool:
    """Test whether the first cell that is not missing is a date or a timestamp."""
    if is_date_type(sample.dtype):
        return True
    if sample.dtype.is_numeric() and not (sample >= _MIN_COMPACT_DATE).any():
        return False
    first_cell = _clean_text(sample).drop_nulls().head(1)
    return any(_parse_in_order(first_cell, order).count() for order in DATE_ORDERS)


def has_ambiguous_dates(cells: pl.Series) -> bool:
    """Test whether the order of day, month and year matters to some cell."""
    return cells.dtype == pl.String and cells.str.contains(_AMBIGUOUS_DATE).any()


def _parse_cells(cells: pl.Series, orders: Iterable[str]) -> dict[str, pl.Series]:
    """Parse cells to seconds under each order. A missing cell gives NaN, and one that cannot be parsed null."""
    text = format_cells(cells)
    if text.head(1).str.contains(_ISO_DATE).any():
        # Most columns need no cleaning, which takes longer than parsing them.
        seconds = _parse_in_order(text, "ymd", max_format_count=1)
        if not seconds.null_count():
            return dict.fromkeys(orders, seconds)
    text = _clean_text(text)
    if has_ambiguous_dates(text):
        return {order: _parse_in_order(text, order).set(text.is_null(), np.nan) for order in orders}
    return dict.fromkeys(orders, _parse_in_order(text, "ymd").set(text.is_null(), np.nan))


def _parse_distinct_cells(cells: pl.Series, orders: Iterable[str]) -> dict[str, pl.Series]:
    """Like `_parse_cells`, but parse each distinct cell once."""
    codes, distinct = factorize_cells(cells)
    return {order: seconds.gather(codes) for order, seconds in _parse_cells(distinct, orders).items()}


def parse_date_readings(column: Column, orders: Iterable[str] = DATE_ORDERS) -> dict[str, FloatArray]:
    """Parse a column to seconds under each of `orders` that fits all of its cells.

    Returns:
        The seconds, with NaN for missing cells, by order.
    """
    if is_date_type(column.cells.dtype):
        return dict.fromkeys(orders, (column.cells.dt.epoch("us") / 1e6).to_numpy())
    sample = column.cells.head(_REPETITION_SAMPLE_SIZE)
    has_repetitions = sample.n_unique() < len(sample) / 2
    readings = (_parse_distinct_cells if has_repetitions else _parse_cells)(column.cells, orders)
    complete_readings = {
        order: seconds.to_numpy() for order, seconds in readings.items() if not seconds.has_nulls()
    }
    if not complete_readings:
        raise column.make_error(
            max(readings.values(), key=pl.Series.count).is_null(),
            "is not a time in the format of the other cells; write it like 2024-01-31 13:45:00+01:00",
        )
    return complete_readings


def select_date_order(column: Column, readings: dict[str, FloatArray], *, needs_steps: bool) -> str:
    """Select the order of day, month and year that gives the most even steps.

    Args:
        column: The column, for the error message.
        readings: The seconds under each possible order.
        needs_steps: Whether the lengths of the steps matter, or only the sequence of the times.

    Raises:
        InputError: If another order is about as even, and gives a different result.
    """
    first_order, *other_orders = readings
    if all(np.array_equal(readings[first_order], readings[order], equal_nan=True) for order in other_orders):
        return first_order
    steps = {order: np.diff(np.unique(seconds[np.isfinite(seconds)])) for order, seconds in readings.items()}
    if not all(len(order_steps) for order_steps in steps.values()):
        return first_order
    median_step = {order: np.quantile(steps[order], 0.5, method="lower") for order in readings}
    orders = [order for order in readings if median_step[order] < _MAX_STEP_SECONDS] or list(readings)
    unevenness = {order: steps[order].max() / median_step[order] for order in orders}
    best_order = min(orders, key=lambda order: (unevenness[order], median_step[order]))
    # Two stamps a minute apart across midnight could also be a month and a minute apart, but no logger does that.
    needs_steps = needs_steps and bool(median_step[best_order] >= SECONDS_PER_DAY)
    sequence = np.argsort(readings[best_order], kind="stable")
    for order in orders:
        has_same_sequence = np.array_equal(np.argsort(readings[order], kind="stable"), sequence)
        has_same_step = np.isclose(median_step[order], median_step[best_order], rtol=0.01)
        is_equivalent = has_same_sequence and (has_same_step or not needs_steps)
        if unevenness[order] < _UNEVENNESS_RATIO * unevenness[best_order] and not is_equivalent:
            raise InputError(
                f"{column.source_name}, column {column.title!r}: dates such as {column.cells.drop_nulls()[-1]!r} "
                "can be read with the day or the month first; write them like 2024-01-31"
            )
    return best_order
