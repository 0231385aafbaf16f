import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costtogo.errors import InputError
from costtogo.tables.labels import LabelEncoder, encode_labels, find_runs, match_labels
from tests.tables.helpers import convert_labels, make_column


@pytest.mark.parametrize(
    "cells",
    [
        ["7", "007"],
        ["7", "+7"],
        ["1.1", "1.10", "1.2"],
        ["1", "1.0"],
        ["1e3", "1000"],
        [str(93 * 10**17 + index) for index in range(3)],
        ["NA", "none", "Bad"],
        ["a", "A"],
    ],
)
def test_labels_stay_as_written(cells):
    assert convert_labels([make_column(cells)])[0] == cells


@settings(max_examples=100)
@given(st.lists(st.text("0012.+e", min_size=1, max_size=2), min_size=1, max_size=12), st.integers(0, 12))
def test_distinct_cells_give_distinct_labels(cells, split_index):
    parts = [part for part in (cells[:split_index], cells[split_index:]) if part]
    labels, _ = convert_labels(map(make_column, parts))
    assert len(set(zip(cells, labels, strict=True))) == len(set(cells)) == len(set(labels))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["10", " 9"], [10, 9]), (["1.0", "2.0"], [1, 2]), (["0.5", "2"], [0.5, 2.0]), ([1.0, 2.0], [1, 2])],
)
def test_labels_become_numbers_if_that_merges_nothing(cells, expected):
    assert repr(convert_labels([make_column(cells)])[0]) == repr(expected)


def test_labels_that_are_equal_as_numbers_are_reported():
    assert "'1.1' and '1.10'" in convert_labels([make_column(["1.1", "1.10"])])[1][0]


def test_files_may_write_an_integer_differently():
    columns = [make_column(cells, source_name=str(cells)) for cells in (["1"], ["1.0"], [1], [1.0])]
    assert convert_labels(columns) == ([1] * 4, [])


def test_composed_and_decomposed_accents_are_one_label():
    assert convert_labels([make_column(["caf\u00e9", "cafe\u0301"])])[0] == ["café"] * 2


@pytest.mark.parametrize("cells", [["Keep", "keep"], ["keep", "keep."], ["x²", "x2"]])
def test_near_duplicates_are_refused(cells):
    with pytest.raises(InputError, match="may be the same"):
        convert_labels([make_column(cells)])


@pytest.mark.parametrize("cells", [["a", None], ["a", " "], ["a", "#N/A"], [1.0, np.nan], [1, None]])
def test_missing_label_is_refused_where_it_is_required(cells):
    with pytest.raises(InputError, match=r"row 3.*is missing"):
        encode_labels([make_column(cells)])


def test_missing_label_that_is_not_required_has_code_zero():
    encoded = encode_labels([make_column(["a", None])], np.array([True, False]))
    assert LabelEncoder().add(encoded).tolist() == [1, 0]


@given(st.lists(st.tuples(st.integers(-3, 3), st.sampled_from("abc")), min_size=1, max_size=30))
def test_several_columns_give_sorted_tuples(rows):
    encoder = LabelEncoder()
    codes = encoder.add(encode_labels([make_column(cells) for cells in zip(*rows, strict=True)]))
    indices, labels, _ = encoder.sort_labels()
    assert labels == sorted(set(rows))
    assert [labels[index] for index in indices[codes]] == rows


@pytest.mark.parametrize(
    ("cells", "labels", "expected"),
    [(["1.10", "3"], ["1.1", "1.10"], [1, -1]), (["2.0", "x"], [1, 2], [1, -1]), (["'=a"], ["=a"], [0])],
)
def test_cells_are_matched_like_the_known_labels(cells, labels, expected):
    assert match_labels(make_column(cells), labels).tolist() == expected


@pytest.mark.parametrize("cells", [[7, 7, 3], ["7", "7", "3"], [7.0, 7.0, 3.0], [" 7", " 7", "3"]])
def test_integer_is_its_own_key_in_every_type(cells):
    starts, keys = find_runs(make_column(cells))
    assert (starts.tolist(), keys.tolist()) == ([0, 2], [7, 3])


@pytest.mark.parametrize(
    "cells", [["7", "007"], [1.25, 1.5], pl.Series([2**63, 2**63 + 1], dtype=pl.UInt64), ["#a", "#b"]]
)
def test_distinct_labels_have_distinct_keys(cells):
    assert len(set(find_runs(make_column(cells)).keys)) == 2


@pytest.mark.parametrize("cells", [[-0.0, 0.0], ["-0.0", "0.0"], ["-0", "0"]])
def test_negative_zero_is_zero(cells):
    assert convert_labels([make_column(cells)]) == ([0, 0], [])
