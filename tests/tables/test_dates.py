import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from costtogo.errors import InputError
from costtogo.tables.dates import has_dates
from costtogo.tables.times import parse_times
from tests.tables.helpers import make_column

DATE_PATTERNS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d-%m-%Y",
]
DATE_PATTERNS += ["%y-%m-%d", "%d %B %Y", "%d-%b-%y", "%b %d, %Y", "%a, %d %b %Y"]
CLOCK_PATTERNS = [" %H:%M:%S", "T%H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %H:%M:%S UTC", " %H:%M:%S%z"]


def get_steps(cells):
    return np.diff(parse_times(make_column(cells)).seconds)


@settings(max_examples=150)
@given(
    day=st.dates(datetime.date(2000, 1, 1), datetime.date(2040, 1, 1)),
    step_minutes=st.sampled_from([1, 15, 60, 360]),
    date_pattern=st.sampled_from(DATE_PATTERNS),
    clock_pattern=st.sampled_from(CLOCK_PATTERNS),
)
def test_timestamps_across_midnight_give_their_step(day, step_minutes, date_pattern, clock_pattern):
    midnight = datetime.datetime.combine(day, datetime.time(), datetime.UTC)
    times = [midnight + datetime.timedelta(minutes=step_minutes * index) for index in range(-5, 6)]
    cells = [time.strftime(date_pattern + clock_pattern) for time in times]
    assert_array_equal(get_steps(cells), 60 * step_minutes)


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-02T23:59:30Z", "2024-01-03T00:00:30Z"),
        ("02/01/2024 23:59", "03/01/2024 00:00"),
        ("1/2/2024 11:59 PM", "1/3/2024 12:00 AM"),
        ("2024-03-31 01:59:00+01:00", "2024-03-31 03:00:00+02:00"),
        ("2024-03-31 01:59:00 +0100", "2024-03-31 01:00:00 Z"),
        ("2024-01-02 23:59:00,000", "2024-01-03"),
        ("20240102_235900", "20240103_000000"),
        ("Tue Jan 2 23:59:00 2024", "Wed Jan 3 00:00:00 2024"),
    ],
)
def test_timestamps_one_minute_apart(cells):
    assert get_steps(cells) == [60]


@pytest.mark.parametrize("pattern", ["%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%Y-%m", "%m/%Y", "%b-%y", "%B %Y"])
def test_monthly_dates_are_not_daily(pattern):
    cells = [datetime.date(2000 + index // 12, 1 + index % 12, 1).strftime(pattern) for index in range(30)]
    assert set(get_steps(cells) / 86_400) == {28, 29, 30, 31}


def test_dates_that_are_even_in_both_orders_are_refused():
    with pytest.raises(InputError, match="day or the month first"):
        get_steps([f"{month:02}/01/2000" for month in range(1, 13)])


@pytest.mark.parametrize(
    "cells",
    [("2024-01-02", "soon"), ("13/01/2024", "01/14/2024"), ("2024-03-31 01:59 CET", "2024-03-31 03:00 CEST")],
)
def test_cell_that_contradicts_the_format_is_named(cells):
    with pytest.raises(InputError, match=r"row \d.*is not a time"):
        get_steps(cells)


@pytest.mark.parametrize("cell", ["2024", "2024.5", "1.10", "12-34", "May", "c1-2-3x", "5 Mar", "10:00:00"])
def test_other_text_is_no_date(cell):
    assert not has_dates(pl.Series([cell]))


@pytest.mark.parametrize(
    "cells", [["2024-01-30", "2024-01-31"], ["30/01/2024", " 31/01/2024"], [20240130, 20240131]]
)
def test_repeated_dates_keep_their_rows(cells):
    seconds = parse_times(make_column([*cells, None] * 5)).seconds
    assert_array_equal(seconds - seconds[0], [0, 86_400, np.nan] * 5)


def test_error_among_repeated_dates_names_its_row():
    with pytest.raises(InputError, match=r"row 12.*'soon'"):
        get_steps(["2024-01-30"] * 10 + ["soon"])
