"""Check the shapes, symmetry and definiteness of the matrices of a linear-quadratic problem.

The plant x⁺ = Ax + Bu has n states and m inputs, and its stage cost is x'Qx + u'Ru + 2x'Nu.
"""

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array, as_matrix, as_matrix_batch
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError

#: A negative eigenvalue of this size, after scaling to a unit diagonal, is attributed to rounding.
ROUNDING = 1e-10
#: Relative asymmetry that is attributed to rounding. It admits matrices that were computed in float32.
SYMMETRY_TOLERANCE = 1e-6


def as_plant_batch(A: ArrayLike, B: ArrayLike, name: str = "B") -> tuple[FloatArray, FloatArray]:
    """Convert A to shape (..., n, n) and B to shape (..., n, m). Error messages call B `name`."""
    A = as_float_array("A", A)
    B = as_float_array(name, B)
    n = A.shape[-2] if A.ndim > 1 else 1
    if B.ndim > 1:
        m = B.shape[-1]
    elif n == 1:
        m = B.size
    else:
        m = 1
    if n == 0 or m == 0:
        raise InputError(f"A and {name} must not be empty, but have shapes {A.shape} and {B.shape}")
    return as_matrix_batch("A", A, n, n), as_matrix_batch(name, B, n, m)


def as_plant_matrices(A: ArrayLike, B: ArrayLike, name: str = "B") -> tuple[FloatArray, FloatArray]:
    """Like `as_plant_batch`, for a single plant with finite entries."""
    A, B = as_plant_batch(A, B, name)
    n, m = B.shape[-2:]
    return as_matrix("A", A, n, n), as_matrix(name, B, n, m)


def _compute_entry_scale(matrix: FloatArray) -> FloatArray:
    """Return √|matrix[i, i]·matrix[j, j]|, which has the units of matrix[i, j]."""
    root_diagonal = np.sqrt(abs(matrix.diagonal()))
    return np.outer(root_diagonal, root_diagonal)


def check_symmetric(name: str, matrix: FloatArray) -> FloatArray:
    """Return an exactly symmetric copy of a finite matrix that is symmetric up to rounding."""
    if np.array_equal(matrix, matrix.T):
        return matrix.copy()
    scale = np.maximum(_compute_entry_scale(matrix), abs(matrix))
    is_asymmetric = abs(matrix - matrix.T) > SYMMETRY_TOLERANCE * scale
    if is_asymmetric.any():
        i, j = np.argwhere(is_asymmetric)[0]
        raise InputError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is {matrix[j, i]:g}"
        )
    return (matrix + matrix.T) / 2


def is_semidefinite(matrix: FloatArray) -> bool:
    """Test whether a symmetric matrix is positive semidefinite up to rounding, in any units."""
    scale = _compute_entry_scale(matrix)
    if matrix[scale == 0].any():
        return False
    return bool(np.linalg.eigvalsh(matrix / np.where(scale, scale, 1))[0] > -ROUNDING)


def check_semidefinite(name: str, matrix: FloatArray) -> FloatArray:
    """Like `check_symmetric`, for a matrix that must also be positive semidefinite."""
    diagonal = as_finite_array(name, matrix).diagonal()
    is_nonnegative_diagonal = np.count_nonzero(matrix) == np.count_nonzero(diagonal > 0)
    if is_nonnegative_diagonal:  # the usual case needs no eigenvalues
        return matrix.copy()
    matrix = check_symmetric(name, matrix)
    if not is_semidefinite(matrix):
        raise InputError(
            f"{name} is indefinite: it has the negative eigenvalue {np.linalg.eigvalsh(matrix)[0]:.3g}, "
            "and must be positive semidefinite"
        )
    return matrix


def build_symmetric_cost_matrix(
    Q: ArrayLike, R: ArrayLike, N: ArrayLike | None, n: int, m: int
) -> FloatArray:
    """Build G = [[Q, N], [N', R]], so that the cost of z = (x, u) is z'Gz. G may be indefinite."""
    G = np.zeros((n + m, n + m))
    G[:n, :n] = check_symmetric("Q", as_matrix("Q", Q, n, n))
    G[n:, n:] = check_symmetric("R", as_matrix("R", R, m, m))
    if N is not None:
        G[:n, n:] = as_matrix("N", N, n, m)
        G[n:, :n] = G[:n, n:].T
    return G


def build_cost_matrix(Q: ArrayLike, R: ArrayLike, N: ArrayLike | None, n: int, m: int) -> FloatArray:
    """Like `build_symmetric_cost_matrix`, for a cost that must be positive semidefinite."""
    G = build_symmetric_cost_matrix(Q, R, N, n, m)
    check_semidefinite("Q", G[:n, :n])
    check_semidefinite("R", G[n:, n:])
    return check_semidefinite("the cost [[Q, N], [N', R]]", G)
