"""The inverse of a ridge plus a sum of outer products, updated by the Sherman-Morrison formula."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import helper, inline
from costtogo._compiler.vectors import Vector, as_dense_vector, as_unsigned_index, get_entry
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.operations import add_scaled, add_weighted_rows, dot, fill_zero

SMALL_RELATIVE_RIDGE = 1e-3  # of a feature's largest square, so a thousandth of one sample
_RIDGE_GROWTH = 4.0  # a ridge is raised once its feature's magnitude has doubled
_MIN_RIDGE = (
    1e-100  # a smaller feature counts as zero, since products of the inverse's entries would overflow
)


class RunningInverse(NamedTuple):
    transposed: FloatArray  # flat
    ridges: FloatArray  # zero until a feature occurs
    relative_ridge: float  # of each feature's largest square; zero if the ridges are fixed
    solution: FloatArray  # the inverse times the left vector of the latest update

    @classmethod
    def declare_state(
        cls,
        state: RunState,
        size: int,
        ridge: float | None = None,
        relative_ridge: float = SMALL_RELATIVE_RIDGE,
    ) -> RunningInverse:
        """With `ridge=None`, each feature's ridge follows its own scale."""
        scope = state.make_scope("inverse")
        transposed = scope.declare_array("transposed", size * size)
        if ridge is not None:
            np.fill_diagonal(transposed.reshape(size, size), 1 / ridge)
        return cls(
            transposed,
            ridges=scope.declare_array("ridges", size, initial=ridge),
            relative_ridge=relative_ridge if ridge is None else 0.0,
            solution=scope.declare_array("solution", size, is_scratch=True),
        )


@inline
def update_ridges(inverse: RunningInverse, vector: Vector, weight: float, parameters: FloatArray) -> bool:
    """Raise the ridges of the features that have grown, and return whether there were any.

    A ridge that stayed at a feature's first value could be negligible, as for a radial basis function that is
    first seen from a distance. `parameters` is a flat matrix with a row for each feature; it is corrected as the
    solution of the regularised equations would be.
    """
    has_changed = False
    for number in range(vector.size):
        position, value = get_entry(vector, number)
        ridge = inverse.relative_ridge * value * value
        if ridge > _RIDGE_GROWTH * inverse.ridges[as_unsigned_index(position)] + _MIN_RIDGE:
            _raise_ridge(inverse, position, ridge, weight, parameters)
            has_changed = True
    return has_changed


@helper
def _raise_ridge(
    inverse: RunningInverse, index: int, ridge: float, weight: float, parameters: FloatArray
) -> None:
    size = len(inverse.ridges)
    width = len(parameters) // size
    matrix = inverse.transposed
    is_new = inverse.ridges[index] == 0
    increase = weight * (ridge - inverse.ridges[index])
    inverse.ridges[index] = ridge
    if is_new:
        matrix[index * size + index] = 1 / increase
        return
    # The feature's own row and column are scaled, since a subtraction there would cancel all their digits.
    factor = 1 / (1 + increase * matrix[index * size + index])
    for other in range(size):
        if other == index:
            continue
        row_scale = increase * factor * matrix[other * size + index]
        for column in range(size):
            if column != index:
                matrix[other * size + column] -= row_scale * matrix[index * size + column]
        matrix[other * size + index] *= factor
        parameter_scale = increase * factor * matrix[index * size + other]
        for column in range(width):
            parameters[other * width + column] -= parameter_scale * parameters[index * width + column]
    for column in range(size):
        matrix[index * size + column] *= factor
    for column in range(width):
        parameters[index * width + column] *= factor


@inline
def apply_rank_one_update(inverse: RunningInverse, left: Vector, right: Vector, weight: float) -> None:
    """Add weight·left·right' to the sum, and leave the new inverse times `left` in `inverse.solution`."""
    size = len(inverse.solution)
    fill_zero(inverse.solution)
    add_weighted_rows(left, inverse.transposed, inverse.solution)
    factor = 1 / (1 + weight * dot(right, inverse.solution))
    for index in range(size):
        inverse.solution[index] *= factor
    for row in range(size):
        scale = -weight * dot(right, inverse.transposed, row * size)
        add_scaled(as_dense_vector(inverse.solution), scale, inverse.transposed, row * size)
