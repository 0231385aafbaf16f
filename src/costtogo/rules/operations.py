"""The linear algebra that rules may call. Matrices are flat arrays, row by row.

Each operation dispatches on the type of its vectors, which the backend selects through the feature tables. No
other module of this package touches SIMD or BLAS.
"""

import numpy as np

from costtogo._compiler.blas import gemm_tn
from costtogo._compiler.dispatch import inline
from costtogo._compiler.simd import simd_axpby
from costtogo._compiler.vectors import DenseVector, Vector, add_at, as_unsigned_index, dot_at, get_entry
from costtogo._utils.types import FloatArray
from costtogo.features.lookup import FeatureTable, get_vector


@inline
def dot(vector: Vector, array: FloatArray, start: int = 0) -> float:
    """Compute an inner product.

    Args:
        vector: A feature vector or a trace, dense or sparse.
        array: A flat array.
        start: The index in `array` that meets the vector's first entry.

    Returns:
        vector · array[start:]
    """
    return dot_at(vector, array, start)


@inline
def add_scaled(vector: Vector, scale: float, array: FloatArray, start: int = 0) -> None:
    """Add scale·vector to `array[start:]` in place (axpy).

    Args:
        vector: A feature vector or a trace, dense or sparse.
        scale: Its factor.
        array: A flat array.
        start: The index in `array` that meets the vector's first entry.
    """
    add_at(vector, scale, array, start)


@inline
def decay_and_add(vector: DenseVector, scale: float, decay: float, array: FloatArray) -> None:
    """Set `array` to decay·array + scale·vector (axpby), at the vector's active entries only."""
    simd_axpby(array, vector.offset, decay, vector.values, vector.start, scale, vector.size)


@inline
def fill_zero(array: FloatArray) -> None:
    for index in range(len(array)):
        array[index] = 0.0


@inline
def copy_scaled(vector: DenseVector, scale: float, array: FloatArray) -> None:
    """Set `array` to scale·vector."""
    if vector.size < len(array):
        fill_zero(array)
    decay_and_add(vector, scale, 0.0, array)


@inline
def add_outer(left: Vector, right: Vector, scale: float, matrix: FloatArray, width: int) -> None:
    """Add the rank-one matrix scale·left·right' to `matrix`, which has `width` columns."""
    for number in range(left.size):
        row, value = get_entry(left, number)
        add_scaled(right, scale * value, matrix, row * width)


@inline
def add_outer_products(left_rows: FloatArray, right_rows: FloatArray, matrix: FloatArray) -> None:
    """Add left_rows'·right_rows to the two-dimensional `matrix`."""
    gemm_tn(matrix, 1.0, 1.0, left_rows, right_rows)


@inline
def add_weighted_rows(weights: Vector, matrix: FloatArray, array: FloatArray) -> None:
    """Add matrix'·weights to `array`."""
    width = len(array)
    for number in range(weights.size):
        row, weight = get_entry(weights, number)
        add_scaled(DenseVector(matrix, row * width, 0, width), weight, array)


@inline
def get_mask_row(action_mask: FloatArray, state: int) -> np.uintp:
    """Return a state's row in an additive mask [s, a], whose last row serves all later states."""
    return as_unsigned_index(min(state, len(action_mask) - 1))


@inline
def select_greedy_action(
    features: FeatureTable, state: int, theta: FloatArray, action_mask: FloatArray
) -> tuple[int, float]:
    """Return the first action of least value, and that value. The mask is infinite where an action is not allowed."""
    best_action = 0
    least_value = np.inf
    mask_row = get_mask_row(action_mask, state)
    for action in range(action_mask.shape[1]):
        value = dot(get_vector(features, state, action), theta) + action_mask[mask_row, action]
        # Conditional expressions compile to selects; a branch here would be mispredicted.
        best_action = action if value < least_value else best_action
        least_value = value if value < least_value else least_value
    return best_action, least_value
