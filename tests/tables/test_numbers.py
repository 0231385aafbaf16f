import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from costtogo.errors import InputError
from costtogo.tables.numbers import is_real_valued, parse_finite_numbers, parse_flags, parse_numbers
from tests.tables.helpers import make_column, read_numbers


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["TRUE", "false", "On"], [1, 0, 1]),
        (["1.5", "Bad", "I/O Timeout", "#N/A", " "], [1.5, np.nan, np.nan, np.nan, np.nan]),
        (["(1.21)", "−2.5", "3.5-"], [-1.21, -2.5, -3.5]),
        (["40%", "0", "60 %"], [40, 0, 60]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["1.234,5 €", "7 €"], [1234.5, 7]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["1,234e3", "2"], [1234, 2]),
        (["１２", "'3"], [12, 3]),
    ],
)
def test_formatted_numbers(cells, expected):
    assert_array_equal(parse_numbers(make_column(cells)), expected)


@pytest.mark.parametrize(
    "cells",
    [["1.5", "1.5k"], ["5%", "0.5"], ["1.5", "2,5"], ["0x1A", "0x2B"], ["(5", "5"], ["1.2.3"], ["1,234"]],
)
def test_inconsistent_or_ambiguous_numbers_are_refused(cells):
    with pytest.raises(InputError, match=r"log\.csv, row \d, column 'x'"):
        parse_numbers(make_column(cells))


@settings(max_examples=100)
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    characters=st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    template=st.sampled_from(["{}", "${}", "{} €", "{}%", "{} kWh"]),
    negative_template=st.sampled_from(["-{}", "−{}", "({})"]),
)
def test_formatting_is_undone(cents, characters, template, negative_template):
    cells = []
    for amount in cents:
        cell = template.format(f"{abs(amount) / 100:,.2f}".translate(str.maketrans(",.", characters)))
        cells.append(negative_template.format(cell) if amount < 0 else cell)
    assert_array_equal(parse_numbers(make_column(cells)), np.divide(cents, 100))


@pytest.mark.parametrize("text", ["a;b\n1;1.234\n2;2.500\n", "a\tb\n1\t1.200\n2\t950\n"])
def test_point_that_may_group_thousands_is_refused(write_file, text):
    with pytest.raises(InputError, match="--decimal"):
        read_numbers(write_file(text), ["b"])


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1.234), (",", 1234)])
def test_decimal_option_resolves_the_mark(write_file, decimal, expected):
    assert read_numbers(write_file("a;b\n1;1.234\n"), ["b"], decimal=decimal) == [[expected]]


@pytest.mark.parametrize(("other_cell", "expected"), [("0.5", 1.234), ("0,5", 1234)])
def test_another_column_shows_the_decimal_mark(write_file, other_cell, expected):
    assert read_numbers(write_file(f"a;b\n{other_cell};1.234\n"), ["b"]) == [[expected]]


def test_only_required_rows_must_be_finite():
    column = make_column(["1", None, "inf"])
    with pytest.raises(InputError, match=r"row 4.*missing or infinite"):
        parse_finite_numbers(column, np.array([True, False, True]))


@pytest.mark.parametrize(
    "cells",
    [["1", "0", None], ["Yes", " n", ""], ["1.0e+00", "0,0", "NaN"], [1.0, 0.0, np.nan], [True, False, None]],
)
def test_flags(cells):
    assert parse_flags(make_column(cells)).tolist() == [True, False, False]


@pytest.mark.parametrize("cells", [["1", "2"], ["1", "maybe"], [1.0, 0.5]])
def test_other_flags_are_refused(cells):
    with pytest.raises(InputError, match=r"row 3.*neither true nor false"):
        parse_flags(make_column(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.linspace(0, 1, 50), True),
        ([f"{index},5" for index in range(50)], True),
        (np.arange(500), True),
        (np.arange(50), False),
        ([0.5, 1.5] * 100, False),
        ([f"{index:05}" for index in range(500)], False),
        ([f"c{index}" for index in range(500)], False),
    ],
)
def test_many_distinct_numbers_are_real_values(cells, expected):
    assert is_real_valued(make_column(cells)) == expected
