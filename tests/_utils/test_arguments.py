import numpy as np
import pytest
from numpy.testing import assert_array_equal

from costtogo._utils import arguments
from costtogo.errors import InputError


@pytest.mark.parametrize("value", [None, "text", [1j], [[1], [1, 2]]])
def test_value_that_is_not_a_real_array_is_rejected(value):
    with pytest.raises(InputError, match="x must be an array of real numbers"):
        arguments.as_float_array("x", value)


def test_float_array_is_not_copied():
    array = np.ones(3)
    assert arguments.as_float_array("x", array) is array


def test_float_array_is_c_ordered():
    assert arguments.as_float_array("x", np.ones((2, 3)).T).flags.c_contiguous


def test_masked_entries_become_nan():
    assert_array_equal(arguments.as_float_array("x", np.ma.array([1, 2], mask=[0, 1])), [1, np.nan])


def test_error_gives_the_index_of_the_first_non_finite_entry():
    with pytest.raises(InputError, match=r"x\[1, 0\] is inf"):
        arguments.as_finite_array("x", [[1, 2], [np.inf, np.nan]])


def test_finite_entries_whose_squares_overflow_are_accepted():
    assert_array_equal(arguments.as_finite_array("x", [1e300]), [1e300])


@pytest.mark.parametrize(
    ("value", "shape", "expected"),
    [
        (2, (2, 2), [[2, 0], [0, 2]]),
        ([1, 2], (2, 2), [[1, 0], [0, 2]]),
        ([1, 2], (2, 1), [[1], [2]]),
        ([1, 2], (1, 2), [[1, 2]]),
    ],
)
def test_scalar_or_vector_becomes_a_matrix(value, shape, expected):
    assert_array_equal(arguments.as_matrix("M", value, *shape), expected)


@pytest.mark.parametrize("value", [np.ones((3, 2)), np.ones((4, 2, 3)), 1])
def test_matrix_of_another_shape_is_rejected(value):
    with pytest.raises(InputError, match=r"M must have shape \(2, 3\)"):
        arguments.as_matrix("M", value, 2, 3)


@pytest.mark.parametrize(("value", "brackets"), [(0, "[)"), (1, "(]"), (np.float32(0.5), "()")])
def test_number_in_the_interval_is_accepted(value, brackets):
    assert arguments.check_range("x", value, 0, 1, brackets) == value


@pytest.mark.parametrize(("value", "brackets"), [(0, "(]"), (1, "[)"), (np.nan, "[]"), ("0.5", "[]")])
def test_value_outside_the_interval_is_rejected(value, brackets):
    with pytest.raises(InputError, match="x must be a number in"):
        arguments.check_range("x", value, 0, 1, brackets)


@pytest.mark.parametrize("value", [0, np.inf])
def test_positive_excludes_zero_and_infinity(value):
    with pytest.raises(InputError, match=r"\(0, inf\)"):
        arguments.check_positive("x", value)


def test_integral_float_becomes_an_integer():
    assert repr(arguments.check_integer("x", 1e6)) == "1000000"


@pytest.mark.parametrize("value", [0, 1.5, np.inf, np.nan, "1"])
def test_invalid_integer_is_rejected(value):
    with pytest.raises(InputError, match="x must be an integer of at least 1"):
        arguments.check_integer("x", value)


def test_error_lists_the_choices():
    with pytest.raises(InputError, match="x must be one of 'a', 'b', but is 'c'"):
        arguments.check_choice("x", "c", ["a", "b"])


@pytest.mark.parametrize("rng", [-1, "seed"])
def test_invalid_seed_is_rejected(rng):
    with pytest.raises(InputError, match="rng must be"):
        arguments.make_generator(rng)
