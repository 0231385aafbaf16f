import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.tables.helpers import read_labels, read_numbers

STEPS = np.arange(5)


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
@pytest.mark.parametrize("missing", [np.nan, pd.NA, None])
def test_missing_pandas_label_is_missing(dtype, missing):
    with pytest.raises(ctg.InputError, match=r"row 2.*is missing"):
        read_labels(pd.DataFrame({"s": pd.Series(["a", missing], dtype=dtype)}), "s")


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "category"])
def test_nullable_pandas_numbers(dtype):
    assert_array_equal(
        read_numbers(pd.DataFrame({"a": pd.Series([1, None], dtype=dtype)}), ["a"]), [[1, np.nan]]
    )


def test_nullable_pandas_integers_keep_their_digits():
    labels = [2**60, 2**60 + 1]
    assert read_labels(pd.DataFrame({"s": pd.Series(labels, dtype="Int64")}), "s") == labels


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta(3600 * STEPS, "s"),
        pd.date_range("2024-03-31", periods=5, freq="h", tz="Europe/Berlin"),
        (3600 * STEPS).astype("M8[s]"),
        STEPS.astype("m8[h]"),
    ],
)
def test_typed_times_as_a_column_or_an_index(times):
    sources = [
        pd.DataFrame({"a": STEPS, "time": times}),
        pd.DataFrame({"a": STEPS}, index=times),
        {"a": STEPS, "t": times},
    ]
    for source in sources:
        assert_allclose(np.diff(ctg.read_log(source, ["a"]).time), 3600)


def test_masked_entries_are_missing():
    assert_array_equal(read_numbers({"a": np.ma.array([1, 2], mask=[0, 1])}, ["a"]), [[1, np.nan]])


def test_list_of_integers_and_floats_is_not_truncated():
    assert read_numbers({"a": [np.int64(1), np.float64(2.5)]}, ["a"]) == [[1, 2.5]]


def test_list_of_words_and_numbers_gives_text_labels():
    assert read_labels({"s": ["a", 1, 2**70]}, "s") == ["a", "1", str(2**70)]


def test_complex_numbers_are_refused():
    with pytest.raises(ctg.InputError, match="complex128"):
        read_numbers({"a": np.array([1j])}, ["a"])


def test_columns_of_a_matrix_are_numbered(tmp_path):
    np.savez(tmp_path / "log.npz", X=np.c_[STEPS, -STEPS], notes=np.array([{}], object))
    assert_array_equal(read_numbers(tmp_path / "log.npz", ["X_2"]), [-STEPS])


def test_fields_of_nested_structs_are_found_by_their_own_names(tmp_path):
    variables = {"out": {"tout": 2.0 * STEPS, "signals": {"a": STEPS}}, "notes": np.array([{"b": 1}], object)}
    scipy.io.savemat(tmp_path / "log.mat", variables)
    signals, time = ctg.read_log(tmp_path / "log.mat", ["a"])
    assert_array_equal([signals[:, 0], time], [STEPS, 2 * STEPS])


def test_time_variable_of_another_length_is_passed_over():
    assert ctg.read_log({"time": [0, 10], "a": STEPS}, ["a"]).time is None


def test_selected_columns_must_have_one_length():
    with pytest.raises(ctg.InputError, match="differ in length"):
        read_numbers({"a": [1], "b": [1, 2]}, ["a", "b"])
