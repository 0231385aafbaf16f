import numpy as np
import pytest
from numpy.testing import assert_array_equal

from costtogo._utils import matrices
from costtogo.errors import InputError


@pytest.mark.parametrize(
    ("A", "B", "expected_shape"), [(1, 1, (1, 1)), (1, [1, 2], (1, 2)), (np.eye(2), [1, 2], (2, 1))]
)
def test_vector_B_takes_its_orientation_from_A(A, B, expected_shape):
    assert matrices.as_plant_matrices(A, B)[1].shape == expected_shape


def test_plant_without_inputs_is_rejected():
    with pytest.raises(InputError, match="A and B must not be empty"):
        matrices.as_plant_matrices(np.eye(2), np.empty((2, 0)))


def test_cost_matrix_has_the_block_layout():
    assert_array_equal(matrices.build_cost_matrix([4, 5], 6, [1, 2], 2, 1), [[4, 0, 1], [0, 5, 2], [1, 2, 6]])


@pytest.mark.parametrize(
    ("Q", "R", "N", "expected_message"),
    [(-1, 1, 0, "^Q is indefinite"), (1, -1, 0, "^R is indefinite"), (1, 1, 2, "^the cost .* is indefinite")],
)
def test_error_names_the_indefinite_block(Q, R, N, expected_message):
    with pytest.raises(InputError, match=expected_message):
        matrices.build_cost_matrix(Q, R, N, 1, 1)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(("correlation", "expected"), [(1, True), (1.0001, False)])
def test_semidefiniteness_does_not_depend_on_units(unit, correlation, expected):
    matrix = np.array([[1, correlation * unit], [correlation * unit, unit**2]])
    assert matrices.is_semidefinite(matrix) is expected


def test_asymmetry_from_rounding_is_removed():
    matrix = matrices.check_symmetric("Q", np.array([[10, 3.3], [1.1 * 3, 10]]))
    assert_array_equal(matrix, matrix.T)


def test_error_names_the_asymmetric_entries():
    with pytest.raises(InputError, match=r"Q must be symmetric, but \[0, 1\] is 0.5 and \[1, 0\] is 0"):
        matrices.check_symmetric("Q", np.array([[1, 0.5], [0, 1]]))


def test_asymmetry_from_rounding_is_accepted_beside_a_zero_diagonal():
    assert matrices.check_symmetric("Q", np.array([[1, 3.3], [1.1 * 3, 0]]))[0, 1] == pytest.approx(3.3)
