import datetime

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.tables.helpers import read_labels, read_numbers


@pytest.fixture
def write_workbook(tmp_path):
    """A function that writes sheets of rows from the cell B3, and returns the path."""

    def write_sheets(**sheets):
        with xlsxwriter.Workbook(
            tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}
        ) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(2 + index, 1, row)
        return tmp_path / "log.xlsx"

    return write_sheets


def test_numbers_keep_their_digits_beside_text(write_workbook):
    path = write_workbook(log=[["a", "b"], ["m", "s"], [1.25e-12, 1e20], ["Bad", "2.50"]])
    assert_array_equal(read_numbers(path, ["a", "b"]), [[1.25e-12, np.nan], [1e20, 2.5]])


@pytest.mark.parametrize(
    "cells", [["1", "01", "001"], ["1.1", "1.10"], [str(93 * 10**17 + i) for i in range(2)]]
)
def test_text_cells_stay_text(write_workbook, cells):
    assert read_labels(write_workbook(log=[["s"], *zip(cells)]), "s") == cells


def test_title_may_have_a_line_break(write_workbook):
    assert read_numbers(write_workbook(log=[["Outlet\ntemp\n(°C)"], [1.5]]), ["outlet temp"]) == [[1.5]]


def test_sheet_of_notes_is_passed_over(write_workbook):
    path = write_workbook(notes=[["Columns a and b"], ["a", "the flow"]], empty=[], log=[["a", "b"], [1, 2]])
    assert read_numbers(path, ["a", "b"]) == [[1], [2]]


def test_all_sheets_with_the_columns_are_read_and_reported(write_workbook):
    log = ctg.read_log(write_workbook(Jan=[["a", "b"], [1, 2]], Feb=[["b", "a"], [4, 3]]), ["a", "b"])
    assert_array_equal(log.signals, [[1, 2], [3, 4]])
    assert "'Jan', 'Feb'" in log.notes[1]


def test_sheet_option_selects_one(write_workbook):
    assert read_numbers(write_workbook(Jan=[["a"], [1]], Feb=[["a"], [2]]), ["a"], sheet="Feb") == [[2]]


def test_unknown_sheet_is_refused(write_workbook):
    with pytest.raises(ctg.InputError, match=r"no sheet 'Mar'.*'Jan'"):
        read_numbers(write_workbook(Jan=[["a"], [1]]), ["a"], sheet="Mar")


def test_error_names_the_sheet_and_the_row(write_workbook):
    with pytest.raises(ctg.InputError, match="sheet 'Feb', row 5, column 'a'"):
        ctg.read_log(write_workbook(Jan=[["a"], [1]], Feb=[["a"], [2], ["2..3"]]), ["a"])


@pytest.mark.parametrize(
    "convert", [lambda time: [time], lambda time: [time.time()], lambda time: [time.time(), time.date()]]
)
def test_time_cells_keep_their_fractions_across_midnight(write_workbook, convert):
    start = datetime.datetime(2024, 1, 2, 23, 59, 59)
    rows = [[index, *convert(start + datetime.timedelta(seconds=index / 4))] for index in range(8)]
    titles = ["a", "Time", "Date"][: len(rows[0])]
    assert_allclose(np.diff(ctg.read_log(write_workbook(log=[titles, *rows]), ["a"]).time), 0.25)


def test_decimal_mark_applies_to_text_cells_only(write_workbook):
    path = write_workbook(log=[["a", "b"], ["1.234", 1.234], ["2,5", "3,5"]])
    assert read_numbers(path, ["a", "b"], decimal=",") == [[1234, 2.5], [1.234, 3.5]]
