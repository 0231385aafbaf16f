"""Parse a time column to seconds, and say which unit or format was used."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Column, format_cells
from costtogo.tables.dates import (
    DATE_ORDERS,
    has_ambiguous_dates,
    has_dates,
    parse_date_readings,
    select_date_order,
)
from costtogo.tables.numbers import is_missing, parse_quantities
from costtogo.tables.options import SECONDS_PER_DAY, SECONDS_PER_UNIT, parse_time_unit
from costtogo.tables.titles import TimeTitle, classify_title, find_unit_words

#: The number of cells that show what a column holds.
SAMPLE_ROW_COUNT = 200
_CLOCK_PATTERN = (
    r"(?i)^(?:(?<days>\d+) days?,? )?(?<first>\d+):(?<second>[0-5]?\d)(?::(?<third>[0-6]?\d))?"
    r"(?<fraction>[.,]\d+|:\d{3})? ?(?<half_day>[ap]m)?$"
)
# Unix time in seconds from 2000 to 2100. No logger counts that far in units a thousand times as long.
_UNIX_TIME_RANGE = (946_684_800, 4_102_444_800)
# Day numbers from 2000 to 2040, as spreadsheets, MATLAB and astronomers (Julian dates) count them.
_SERIAL_DAY_RANGES = ((36_526, 51_136), (730_486, 745_096), (2_451_544, 2_466_154))
# Steps between day numbers that are also round numbers of seconds.
_COMMON_STEPS_IN_DAYS = (0.25, 0.5, 1, 7, 30, 31)
_MAX_SUBDAILY_STEP = 0.34
_UNIT_REMEDY = "give --time-unit (such as s, ms, min or days), or --dt to take the rows as evenly spaced"


class Times(NamedTuple):
    """Seconds, with NaN for missing cells, and how the column was read, such as "timestamps"."""

    seconds: FloatArray
    description: str


def get_sample(cells: pl.Series) -> pl.Series:
    """Return the first cells that are not null."""
    return cells.drop_nulls().head(SAMPLE_ROW_COUNT)


def has_only_digits(sample: pl.Series) -> bool:
    """Test whether all cells are integers without a sign, in any type."""
    return format_cells(sample).str.contains(r"^\s*\d+\s*$").all()


def has_clock_times(sample: pl.Series) -> bool:
    """Test whether the cells are times of day or elapsed times, such as 13:45:00, without a date."""
    if sample.dtype == pl.String:
        return sample.str.strip_chars().str.contains(_CLOCK_PATTERN).any()
    return sample.dtype == pl.Time


def _make_unit_error(column: Column, cause: str) -> InputError:
    return InputError(f"{column.source_name}, column {column.title!r}: {cause}; {_UNIT_REMEDY}")


def _make_unused_unit_error(column: Column, time_unit: str | float) -> InputError:
    return InputError(
        f"{column.source_name}, column {column.title!r}: time_unit is {time_unit!r}, but times such as "
        f"{format_cells(get_sample(column.cells))[0]!r} have their own unit; leave out --time-unit"
    )


def _get_clock_unit(column: Column, parts: pl.DataFrame, time_unit: str | float | None) -> float:
    """Return the seconds in one unit of the second field of a time such as 12:30."""
    unit_words = find_unit_words(column.title, column.unit)
    has_hours = parts["third"].count() or parts["half_day"].count()
    if time_unit is not None:
        if has_hours or parse_time_unit(time_unit) not in (1, 60):
            raise _make_unused_unit_error(column, time_unit)
        return parse_time_unit(time_unit)
    if has_hours or unit_words[:1] in (["h"], ["hh"]):
        return 60
    if parts["fraction"].count() or unit_words[-1:] in (["s"], ["ss"], ["sec"]):
        return 1
    raise InputError(
        f"{column.source_name}, column {column.title!r}: {get_sample(column.cells)[0]!r} can be hours and minutes, "
        "or minutes and seconds; give the unit of its last field, as --time-unit min or --time-unit s"
    )


def parse_clock_times(column: Column, time_unit: str | float | None = None) -> tuple[FloatArray, float]:
    """Parse times without a date. Return the seconds, and the period after which such a clock restarts."""
    if column.cells.dtype == pl.Time:
        return (column.cells.cast(pl.Int64) / 1e9).to_numpy(), SECONDS_PER_DAY
    text = column.cells.str.strip_chars()
    parts = text.str.extract_groups(_CLOCK_PATTERN).struct.unnest()
    is_invalid = parts["first"].is_null() & ~is_missing(text)
    if is_invalid.any():
        raise column.make_error(is_invalid, "is not a time like the other cells; write it like 13:45:00")
    unit = _get_clock_unit(column, parts, time_unit)
    days, first, second, third = (
        pl.col(name).cast(pl.Float64, strict=False) for name in ("days", "first", "second", "third")
    )
    offset = pl.col("half_day").str.to_lowercase().replace_strict({"am": 0, "pm": 12}, default=None)
    fraction = pl.col("fraction").str.replace("[,:]", ".").cast(pl.Float64, strict=False)
    seconds = (
        days.fill_null(0) * SECONDS_PER_DAY
        + ((first % 12 + offset).fill_null(first) * 60 + second) * unit
        + third.fill_null(0)
        + fraction.fill_null(0) * pl.when(third.is_null()).then(unit).otherwise(1)
    )
    return parts.select(seconds).to_series().to_numpy(), SECONDS_PER_DAY if unit == 60 else 3600


def _unwrap_clock(seconds: FloatArray, period: float) -> FloatArray:
    """Continue a clock across midnight, unless it counts beyond its period."""
    is_known = np.isfinite(seconds)
    if not (seconds[is_known] <= period).all():
        return seconds
    unwrapped = seconds.copy()
    unwrapped[is_known] = np.unwrap(seconds[is_known], period=period)
    return unwrapped


def _has_steps_of_days(values: FloatArray) -> bool:
    """Test whether the typical step is likelier for days than for seconds, as 1/1440 is and 0.01 is not."""
    steps = np.diff(np.unique(values))
    if not len(steps):
        return False
    # Rounded day numbers make some steps twice as long as others.
    step = steps[steps < 2.5 * np.median(steps)].mean()
    is_round = np.isclose(step, float(f"{step:.2g}"), rtol=1e-3, atol=0)
    return bool(np.median(steps) in _COMMON_STEPS_IN_DAYS or (step < _MAX_SUBDAILY_STEP and not is_round))


def _infer_unit(column: Column, values: FloatArray) -> tuple[float, str]:
    """Infer the unit of bare numbers from their size. Return its length in seconds, and its description."""
    finite_values = values[np.isfinite(values)]
    # The median ignores the few rows that a logger writes before its clock is set.
    typical = np.median(finite_values) if len(finite_values) else 0
    for unit in ("s", "ms", "us", "ns"):
        if _UNIX_TIME_RANGE[0] <= typical * SECONDS_PER_UNIT[unit] <= _UNIX_TIME_RANGE[1]:
            return SECONDS_PER_UNIT[unit], f"Unix time in {unit}"
    has_date_title = classify_title(column.title) == TimeTitle.DATE
    if any(first_day <= typical <= last_day for first_day, last_day in _SERIAL_DAY_RANGES):
        if has_date_title:
            return SECONDS_PER_DAY, "serial day numbers"
        if _has_steps_of_days(finite_values):
            raise _make_unit_error(column, f"numbers such as {typical:.12g} can be serial days or seconds")
    if has_date_title or typical > _UNIX_TIME_RANGE[1]:
        raise _make_unit_error(column, f"numbers such as {typical:.12g} are not likely to be seconds")
    return 1, "seconds, since it names no unit (--time-unit changes that)"


def _parse_numeric_times(column: Column, time_unit: str | float | None) -> Times:
    values, cell_unit = parse_quantities(column)
    if time_unit is not None:
        seconds = parse_time_unit(time_unit)
        return Times(values * seconds, f"units of {seconds:g} s, as given")
    unit_words = find_unit_words(column.title, cell_unit or column.unit)
    if not unit_words:
        seconds, description = _infer_unit(column, values)
        return Times(values * seconds, description)
    known_words = [word for word in unit_words if word in SECONDS_PER_UNIT]
    has_factor = any(re.search(r"\d", word) for word in unit_words)
    if has_factor or len({SECONDS_PER_UNIT[word] for word in known_words}) != 1:
        raise _make_unit_error(column, f"the unit {' '.join(unit_words)!r} has no known length in seconds")
    return Times(values * SECONDS_PER_UNIT[known_words[0]], f"numbers in {known_words[0]}")


def parse_times(column: Column, time_unit: str | float | None = None) -> Times:
    """Parse a whole time column.

    Args:
        column: Timestamps, dates, clock times, durations or numbers.
        time_unit: The unit of numbers. It overrides the one that the column declares.
    """
    sample = get_sample(column.cells)
    if time_unit is not None and len(sample) and sample.dtype.is_temporal():
        raise _make_unused_unit_error(column, time_unit)
    if sample.dtype == pl.Duration:
        return Times(parse_quantities(column).values, "durations")
    if has_clock_times(sample):
        seconds, period = parse_clock_times(column, time_unit)
        description = "clock times" if period == SECONDS_PER_DAY else "minutes and seconds"
        return Times(_unwrap_clock(seconds, period), description)
    # A count such as 20240131 can look like a date.
    has_unit = time_unit is not None or find_unit_words(column.title, column.unit)
    if (has_unit and has_only_digits(sample)) or not has_dates(sample):
        return _parse_numeric_times(column, time_unit)
    if time_unit is not None:
        raise _make_unused_unit_error(column, time_unit)
    readings = parse_date_readings(column)
    order = select_date_order(column, readings, needs_steps=True)
    description = (
        f"timestamps with the {DATE_ORDERS[order]} first" if has_ambiguous_dates(sample) else "timestamps"
    )
    return Times(readings[order], description)
