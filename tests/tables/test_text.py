import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from costtogo.errors import InputError
from costtogo.tables import decoding
from tests.tables.helpers import read_cells, read_labels, read_numbers

VALUES = np.random.default_rng(0).normal(size=(30, 2)) * [1e-9, 5000]


@settings(max_examples=80)
@given(
    characters=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    line_ends=st.lists(st.sampled_from(["\n", "\r\n", "\r", "\r\r\n", "\n\n"]), min_size=1, max_size=3),
    preamble=st.sampled_from([[], ["Rig 7, run 2; température"], ["# flow and Tür were logged", ""]]),
    has_units=st.booleans(),
    has_trailing_separator=st.booleans(),
    change_case=st.sampled_from([str, str.upper]),
)
def test_every_dialect_gives_the_written_numbers(
    write_file, characters, encoding, line_ends, preamble, has_units, has_trailing_separator, change_case
):
    separator, decimal = characters
    rows = [[change_case("flow"), change_case("Tür")]] + [["l/s", "°C"]] * has_units
    rows += [[repr(value).replace(".", decimal) for value in row] for row in VALUES.tolist()]
    lines = preamble + [separator.join(row + [""] * has_trailing_separator) for row in rows]
    text = "".join(line + line_ends[index % len(line_ends)] for index, line in enumerate(lines))
    assert_array_equal(read_numbers(write_file(text.encode(encoding)), ["Flow", "tür"]), VALUES.T)


@pytest.mark.parametrize("header", ["", "a b"])
def test_columns_of_savetxt_are_selected_by_number(tmp_path, header):
    np.savetxt(tmp_path / "log.txt", VALUES, fmt="%30.20e", header=header)
    assert_array_equal(read_numbers(tmp_path / "log.txt", ["2", "1"]), VALUES.T[::-1])


def test_wide_gaps_separate_titles_with_spaces(write_file):
    path = write_file("Flow rate   Tank level\n  1.5   2.5\n  3.5   4.5\n")
    assert read_numbers(path, ["tank level"]) == [[2.5, 4.5]]


def test_separator_option_overrides_detection(write_file):
    assert read_numbers(write_file("a:b\n1,5:2\n"), ["a", "b"], separator=":") == [[1.5], [2]]


def test_zero_padded_label_after_the_first_rows_stays_distinct(write_file):
    path = write_file("s,c\n" + "7,1\n" * 300 + "007,1\n")
    assert read_labels(path, "s")[-2:] == ["7", "007"]


def test_error_in_a_subsequent_chunk_names_its_row(write_file, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_SIZE", 500)
    path = write_file("title\r\n\r\na,b\r\n" + "1,2\r\n" * 900 + "1,x\r\n")
    with pytest.raises(InputError, match="row 904, column 'b'"):
        read_numbers(path, ["a", "b"])


def test_quoted_line_breaks_survive_chunk_boundaries(write_file, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_SIZE", 101)
    path = write_file("a,note\n" + "".join(f'{index},"two\n""lines"""\n' for index in range(300)))
    assert read_cells(path, ["a", "note"], ["a"]) == [list(range(300)), ['two\n"lines"'] * 300]


@pytest.mark.parametrize(
    "remarks", [('2" valve', ""), ('"open', ""), ('"', '"'), ('"open', '2"'), ('2"', '3"')]
)
@pytest.mark.parametrize("row_index", [3, 250])
def test_stray_quotes_lose_no_row(write_file, remarks, row_index):
    remark_by_row = dict(enumerate(remarks, row_index))
    text = "a,remark,b\n" + "".join(f"{i},{remark_by_row.get(i, '')},{i}\n" for i in range(300))
    assert read_numbers(write_file(text), ["a", "b"]) == [list(range(300))] * 2


def test_quotes_may_follow_a_space(write_file):
    assert read_labels(write_file('a, b\n1, "x, y"\n2, "z"\n'), "b") == ["x, y", "z"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (bytes(range(256)) * 9, "not a text table"),
        (b"a,b\n1,2\n3,x7\n", "row 3, column 'b': 'x7' is not a number"),
        (b'a,b\n1,"1,234"\n3,"2,500"\n', "row 2, column 'b': '1,234' may have a decimal mark"),
        (b"a,b\n1,2\n1,2\n3,4,5\n", "row 4 has more cells"),
        (b"a,b (m),b (ft)\n1,2,3\n", "could be column 2"),
        (b"a,c\n1,2\n", "no column 'b'. The columns are: 'a', 'c'"),
    ],
)
def test_error_names_the_cause(write_file, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_numbers(write_file(content), ["a", "b"])


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*'ab,,;\t "\n\n\r#12.-\0é', "a,b\n", "1,2\n"]), max_size=25))
def test_arbitrary_text_is_read_or_refused(write_file, pieces):
    try:
        first, second = read_numbers(write_file("".join(pieces)), ["a", "b"])
    except InputError as error:
        message = str(error)
    else:
        message = ""
        assert len(first) == len(second) > 0
    assert "damaged" not in message


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(["7", "007", "+7", "0", "00", "-7", "-07", "10", "7.0"]), min_size=1, max_size=3)
)
def test_late_labels_are_read_as_written(write_file, labels):
    path = write_file("s,c\n" + "7,0.5\n" * 200 + "".join(f"{label},-0.5\n" for label in labels))
    assert list(map(str, read_cells(path, ["s", "c"], ["c"])[0][200:])) == labels


def test_stray_quote_in_an_unselected_column_beside_an_annotation(write_file):
    assert read_numbers(write_file('a,b\n1,"x" y\n2,z\nEnd\n'), ["a"]) == [[1, 2]]
