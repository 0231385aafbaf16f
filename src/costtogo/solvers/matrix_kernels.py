"""Small dense-matrix operations for the Riccati kernels. They are loops, since array expressions compile slowly."""

import numpy as np

from costtogo._compiler.blas import is_positive_definite
from costtogo._compiler.dispatch import helper
from costtogo._utils.types import FloatArray

#: For `copy_block`. Numba would compile another copy of it for each combination of literal arguments.
ORIGIN = np.intp(0)


@helper
def copy_block(
    matrix: FloatArray, first_row: int | np.intp, first_column: int | np.intp, shape: tuple[int, ...]
) -> FloatArray:
    """Return a contiguous copy of the block of `matrix` with this corner and shape."""
    block = np.empty(shape)
    for i in range(shape[0]):
        for j in range(shape[1]):
            block[i, j] = matrix[first_row + i, first_column + j]
    return block


@helper
def symmetrize_matrix(matrix: FloatArray) -> None:
    """Replace `matrix` by its symmetric part."""
    for i in range(len(matrix)):
        for j in range(i):
            mean = 0.5 * (matrix[i, j] + matrix[j, i])
            matrix[i, j] = mean
            matrix[j, i] = mean


@helper
def compute_squared_norm(matrix: FloatArray) -> float:
    """Return the square of the Frobenius norm."""
    total = 0.0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * matrix[i, j]
    return total


@helper
def has_eigenvalues_above(matrix: FloatArray, bound: float) -> bool:
    """Test whether all eigenvalues of a symmetric matrix, scaled to a unit diagonal, exceed `bound`."""
    shifted = np.empty(matrix.shape)
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            shifted[i, j] = matrix[i, j]
            if matrix[i, i] == 0 and matrix[i, j] != 0:
                return False
        shifted[i, i] = matrix[i, i] * (1 - bound) if matrix[i, i] != 0 else -bound
    return is_positive_definite(shifted)
