"""Sort keys from the time column of a log that is read a block at a time. Units do not matter here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Block, Column, concatenate_columns
from costtogo.tables.dates import (
    DATE_ORDERS,
    has_ambiguous_dates,
    has_dates,
    parse_date_readings,
    select_date_order,
)
from costtogo.tables.numbers import is_numeric, parse_numbers
from costtogo.tables.options import DEFAULT_OPTIONS, ColumnSelection, ReadOptions
from costtogo.tables.reader import read_lazy_blocks
from costtogo.tables.sources import TableSource
from costtogo.tables.times import get_sample, has_clock_times, has_only_digits, parse_clock_times
from costtogo.tables.titles import TimeTitle, classify_title

_PERIOD = re.compile(
    r"(?:(?P<year>\d{4})[-/ ]?)?(?P<unit>q|w|week|month|day|step|period) ?(?P<number>\d+)"
    r"(?:[-/ ](?P<last_year>\d{4}))?",
    re.IGNORECASE,
)
_PLAIN_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d((?P<separator>[T ])\d\d:\d\d:\d\d)?")


def _parse_plain_iso(cells: pl.Series) -> FloatArray | None:
    """Parse a column of plain ISO dates or timestamps in one call, which is five times as fast as detection."""
    match = _PLAIN_ISO_TIME.fullmatch(cells[0] or "") if cells.dtype == pl.String else None
    if match is None:
        return None
    separator = match["separator"]
    pattern = f"%Y-%m-%d{separator}%H:%M:%S" if separator else "%Y-%m-%d"
    times = cells.str.to_datetime(pattern, time_unit="ms", strict=False)
    return None if times.has_nulls() else times.to_physical().to_numpy() / 1000


def _parse_periods(cells: pl.Series) -> FloatArray | None:
    """Number periods such as 2020-Q1, Q1 2020, 2023-W45 and Week 3 consecutively. Return None for other cells."""
    if cells.dtype != pl.String or not _PERIOD.fullmatch((cells[0] or "").strip()):
        return None
    fields = cells.str.strip_chars().str.extract_groups(f"(?i)^{_PERIOD.pattern}$").struct.unnest()
    year = pl.coalesce("year", "last_year")
    number = pl.col("number").cast(pl.Float64)
    monday = pl.format("{}-{}-1", year, "number").str.to_date("%G-%V-%u", strict=False)
    keys = (
        pl.when(year.is_null())
        .then(number)
        .when(pl.col("unit").str.to_lowercase().str.starts_with("q"))
        .then(4 * year.cast(pl.Float64) + number)
        .when(pl.col("unit").str.to_lowercase().str.starts_with("w"))
        .then(monday.to_physical() / 7)
    )
    return fields.select(keys).to_series().to_numpy()


def _parse_readings(column: Column, orders: Sequence[str]) -> dict[str, FloatArray]:
    """Parse a column to numbers that increase with time, under each order of day and month that fits."""
    seconds = _parse_plain_iso(column.cells)
    keys = _parse_periods(column.cells) if seconds is None else seconds
    if keys is not None:
        return dict.fromkeys(orders, keys)
    sample = get_sample(column.cells)
    if has_clock_times(sample):
        # 12:30 has the same rank as hours and minutes, and as minutes and seconds.
        return dict.fromkeys(orders, parse_clock_times(replace(column, unit="hh:mm"))[0])
    if has_dates(sample) and not has_only_digits(sample):
        return parse_date_readings(column, orders)
    return dict.fromkeys(orders, parse_numbers(column))


def _can_order_rows(column: Column) -> bool:
    """Test whether a column that was found by its title is safe to sort by.

    Times of day are not, since they restart at midnight. Nor are numbers under a title such as time_since_visit.
    """
    sample = get_sample(column.cells)
    if has_dates(sample):
        return True
    return classify_title(column.title) <= TimeTitle.DATE and is_numeric(column)


@dataclass(frozen=True)
class TimeOrder:
    """How to read a log's time column: its title, and the order of day, month and year."""

    title: str
    date_order: str

    def parse_keys(self, block: Block) -> FloatArray:
        """Parse the block's times to numbers that increase with time, across all blocks and files."""
        if block.time is None:
            source_name = next(iter(block.columns.values())).source_name
            raise InputError(
                f"{source_name} lacks the time column {self.title!r}; add it, or give --time none"
            )
        keys = _parse_readings(block.time, [self.date_order])[self.date_order]
        if not np.isfinite(keys).all():
            raise block.time.make_error(~np.isfinite(keys), "is not a time; fill it in, or give --time none")
        return keys


def _read_time_columns(
    sources: Sequence[TableSource], selection: ColumnSelection, options: ReadOptions
) -> Iterator[Column | None]:
    for source in sources:
        for lazy_block in read_lazy_blocks(source, selection, options):
            block = lazy_block()
            if block.row_count:
                yield block.time


def detect_time_order(
    sources: Sequence[TableSource], selection: ColumnSelection, options: ReadOptions = DEFAULT_OPTIONS
) -> TimeOrder | None:
    """Detect how to read the time column. Blocks after the first are read only while dates are ambiguous.

    Returns:
        None if `selection` names no time column and none is found that orders the rows.
    """
    is_named = isinstance(selection.time, str)
    orders = list(DATE_ORDERS)
    distinct_columns: list[Column] = []
    for column in _read_time_columns(sources, selection, options):
        if column is None or not (is_named or _can_order_rows(column)):
            return None
        orders = list(_parse_readings(column, orders))
        if len(orders) == 1 or not has_ambiguous_dates(column.cells):
            return TimeOrder(column.title, orders[0])
        distinct_columns.append(column.select_rows(column.cells.arg_unique()))
    if not distinct_columns:
        return None
    column = concatenate_columns(distinct_columns)
    return TimeOrder(
        column.title, select_date_order(column, _parse_readings(column, orders), needs_steps=False)
    )
