import numpy as np
import pytest

from costtogo.errors import InputError
from costtogo.tables.options import ColumnSelection
from costtogo.tables.reader import read_table
from costtogo.tables.time_order import detect_time_order

SELECTION = ColumnSelection(["s"], time=True)


def make_source(times, title="date"):
    return {"s": [0] * len(times), title: times}


def get_sequence(sources):
    time_order = detect_time_order(sources, SELECTION)
    return np.argsort(
        [key for source in sources for key in time_order.parse_keys(read_table(source, SELECTION))]
    )


@pytest.mark.parametrize(
    "times",
    [
        [3, 1, 2],
        ["10", "8", "9"],
        ["2011-01", "2010-02", "2010-11"],
        ["01/03/2024", "01/01/2024", "01/02/2024"],
    ],
)
def test_keys_sort_the_rows(times):
    assert get_sequence([make_source(times)]).tolist() == [1, 2, 0]


def test_subsequent_file_resolves_the_order_of_day_and_month():
    sources = [make_source(["01/02/2024", "02/01/2024"]), make_source(["13/02/2024"])]
    assert get_sequence(sources).tolist() == [1, 0, 2]


def test_dates_whose_sequence_is_ambiguous_are_refused():
    with pytest.raises(InputError, match="day or the month first"):
        get_sequence([make_source(["01/02/2024", "02/01/2024"])])


@pytest.mark.parametrize(
    "source",
    [make_source([1, 2], "age"), make_source(["am", "pm"], "time"), make_source(["23:00", "01:00"], "time")],
)
def test_column_that_orders_nothing_is_not_used(source):
    assert detect_time_order([source], SELECTION) is None


def test_named_column_without_times_is_refused():
    with pytest.raises(InputError, match="'am'"):
        detect_time_order([make_source(["am", "pm"])], ColumnSelection(["s"], time="date"))


def test_missing_time_is_refused():
    with pytest.raises(InputError, match=r"row 2.*is not a time"):
        get_sequence([make_source([1, None])])


@pytest.mark.parametrize("title", ["time_since_visit", "TimeOfDay", "days"])
def test_numbers_under_a_doubtful_title_are_not_used(title):
    assert detect_time_order([make_source(range(9), title)], SELECTION) is None
