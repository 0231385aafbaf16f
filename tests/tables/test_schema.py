import datetime

import numpy as np
import pytest

from costtogo.tables.options import ColumnSelection
from costtogo.tables.reader import read_table
from costtogo.tables.times import parse_times

EVEN = np.arange(20.0)
NOISE = np.random.default_rng(0).normal(size=20)


def find_time(columns):
    return read_table(
        {"y": np.zeros(len(next(iter(columns.values()))))} | columns, ColumnSelection(["y"], time=True)
    ).time


@pytest.mark.parametrize(
    "title",
    [
        "t",
        "tout",
        "X_Value",
        "Elapsed Time (s)",
        "TimeUS",
        "Time_stamp",
        "Tempo_s",
        "T (s)",
        "log.t",
        "sim_time",
        "sec",
        "Time since start",
    ],
)
def test_time_column_is_found_by_its_title(title):
    assert find_time({title: EVEN}).title == title


@pytest.mark.parametrize("title", ["T", "t1", "t_out", "t (°C)", "Tout", "s", "index"])
def test_temperature_or_counter_is_not_a_time(title):
    assert find_time({title: EVEN}) is None


def test_doubtful_title_needs_increasing_numbers():
    assert find_time({"run time": abs(NOISE).cumsum()}) is not None
    assert find_time({"time_on_site": NOISE}) is None


def test_plain_title_is_preferred():
    assert find_time({"residence time": EVEN, "Time": EVEN}).title == "Time"


@pytest.mark.parametrize("header", ["when,y,z", "y,,z"])
def test_first_or_untitled_column_of_timestamps_is_the_time(write_file, header):
    path = write_file(f"{header}\n2024-01-01,2024-01-01,1\n2024-01-02,2024-01-02,2\n")
    assert read_table(path, ColumnSelection(["y"], time=True)).time is not None


@pytest.mark.parametrize(
    "dates", [["13.01.2024", "15.01.2024"], [datetime.date(2024, 1, 13), datetime.date(2024, 1, 15)]]
)
@pytest.mark.parametrize("times", [["09:00", "10:00"], [datetime.time(9), datetime.time(10)]])
def test_date_and_time_columns_are_joined(dates, times):
    assert np.diff(parse_times(find_time({"Date": dates, "Time": times})).seconds) == [49 * 3600]


def test_optional_column_is_never_a_required_one():
    table = read_table({"Probability": [1]}, ColumnSelection(["1"], optional=["probability", "weight"]))
    assert list(table.columns) == ["1"]


def test_all_columns_are_read_as_written_and_in_order(write_file):
    table = read_table(write_file("a,b,c,a\n007,x,1.50,2\n"), ColumnSelection(["B"], includes_all=True))
    cells = [(name, column.cells.item()) for name, column in table.columns.items()]
    assert cells == [("a", "007"), ("B", "x"), ("c", "1.50"), ("a_4", "2")]
