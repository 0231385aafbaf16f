import numpy as np
import pytest
from numpy.testing import assert_array_equal

from costtogo.errors import InputError
from costtogo.tables.options import ColumnSelection
from costtogo.tables.reader import read_table
from tests.tables.helpers import read_cells, read_numbers

ROWS = "0,1.5,2\n1,2.5,3\n"


@pytest.mark.parametrize(
    "annotation",
    [
        "t,a,b",
        "# valve changed",
        "# paused, then restarted",
        "# 7,7.5,7",
        "End of report",
        "End,,",
        "Total,4,5",
        "---,---,---",
        "```",
    ],
)
def test_annotation_is_skipped_and_reported(write_file, annotation):
    path = write_file(f"t,a,b\n{ROWS}{annotation}\n{ROWS}")
    assert read_numbers(path, ["a", "b"]) == [[1.5, 2.5] * 2, [2, 3] * 2]
    (note,) = read_table(path, ColumnSelection(["a"], ["a"])).notes
    assert "skipped row 4" in note


def test_empty_rows_need_no_note(write_file):
    table = read_table(write_file(f"t,a,b\n\n{ROWS} \n,,\n"), ColumnSelection(["a"], ["a"]))
    assert table["a"].row_numbers.to_list() == [3, 4]
    assert not table.notes


def test_rows_of_descriptions_and_units_are_skipped_and_reported(write_file):
    path = write_file(f"t,a,b\n,OUTLET TEMPERATURE,SPEED\nms,DEG C,1/s\n{ROWS}")
    table = read_table(path, ColumnSelection(["a", "b"], ["a", "b"], time=True))
    assert table.row_count == 2
    assert table.time.unit == "ms"
    assert "skipped row 2" in table.notes[0]


def test_segments_of_a_labview_file_are_joined(write_file):
    segment = "Channels\t2\t\nSamples\t2\t2\nX0\t0.0\t0.0\n***End_of_Header***\t\t\nX_Value\ta\tb\tComment\n"
    segment += ROWS.replace(",", "\t")
    path = write_file(
        "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\n\n" + segment * 2, "log.lvm"
    )
    assert read_numbers(path, ["a", "b"]) == [[1.5, 2.5] * 2, [2, 3] * 2]


@pytest.mark.parametrize("second_action", ["10% off", "10"])
def test_first_row_of_labels_is_not_taken_for_units(write_file, second_action):
    path = write_file(f"state,action\nA,call\nB,{second_action}\n")
    assert read_cells(path, ["state", "action"]) == [["A", "B"], ["call", second_action]]


def test_first_row_with_a_known_label_and_a_bad_number_is_data(write_file):
    path = write_file("state,cost\nA,oops\nB,1\nA,2\n")
    assert read_cells(path, ["state", "cost"], ["cost"])[1] == ["oops", "1", "2"]


@pytest.mark.parametrize("label", ["#1a", "#abc", "# 12", "Total", "id"])
def test_label_that_resembles_an_annotation_is_data(write_file, label):
    path = write_file(f"id,cost\n{label},1\nb,2\n{label},3\n")
    assert read_cells(path, ["id", "cost"], ["cost"])[0] == [label, "b", label]


@pytest.mark.parametrize("label", ["#a", "max", "id"])
def test_word_among_numeric_labels_is_data(write_file, label):
    path = write_file(f"id,cost\n1,1\n2,2\n{label},3\n")
    assert read_cells(path, ["id", "cost"], ["cost"])[0] == ["1", "2", label]


def test_missing_values_keep_their_rows(write_file):
    path = write_file("a,b\nBad,Bad\n1,2\n#N/A,3\n#N/A,#N/A\nNaN,\n4,#DIV/0!\n5,6\n7,8\n9,1\n")
    expected = [np.nan, 1, np.nan, np.nan, np.nan, 4, 5, 7, 9]
    assert_array_equal(read_numbers(path, ["a", "b"])[0], expected)


def test_words_in_a_row_of_data_are_refused(write_file):
    with pytest.raises(InputError, match="row 4, column 'a': 'high'"):
        read_numbers(write_file(f"t,a,b\n{ROWS}2,high,low\n"), ["a", "b"])


def test_header_is_preferred_to_a_preamble_with_the_same_names(write_file):
    path = write_file(f"Channels,a,b\nt,a,b\n{ROWS}")
    assert read_table(path, ColumnSelection(["a", "b"], ["a", "b"], time=True)).time.title == "t"


def test_row_of_dashes_below_the_header_is_a_row_of_units(write_file):
    assert read_numbers(write_file(f"t,a,b\n-,-,-\n{ROWS}"), ["a"]) == [[1.5, 2.5]]


def test_first_row_without_a_header_may_lack_its_last_cell(write_file):
    assert read_numbers(write_file(f"7,8,\n{ROWS}"), ["1"]) == [[7, 0, 1]]


def test_header_that_no_name_confirms_is_reported(write_file):
    (note,) = read_table(write_file(f"t,a,b\n{ROWS}"), ColumnSelection(["2"], ["2"])).notes
    assert "skipped row 1 ('t a b')" in note


def test_empty_cell_in_another_column_does_not_make_a_comment(write_file):
    path = write_file("id,state,remark\n#1,A,\n")
    assert read_table(path, ColumnSelection(["state"], includes_all=True)).row_count == 1


@pytest.mark.parametrize("label", ["#1a", "#abc", "# 12"])
def test_row_of_a_label_with_a_hash_may_lack_its_number(write_file, label):
    path = write_file(f"id,state,cost\n{label},A,1\n# a remark, with a comma\n#\n{label},B,\n")
    assert read_cells(path, ["id", "state", "cost"], ["cost"])[1] == ["A", "B"]
