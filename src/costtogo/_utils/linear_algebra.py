"""Solve linear equations in features, which may be redundant and have any units."""

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray

_RANK_TOLERANCE = 1e-11  # relative singular values below this are rounding errors of the sums
_MIN_RECIPROCAL_CONDITION = 100 * _RANK_TOLERANCE  # the margin covers the error of LAPACK's estimate
_RESIDUAL_TOLERANCE = 1e-6


def _compute_scale(A: FloatArray) -> FloatArray:
    """Return the size of each unknown's feature, which gives the scaled matrix a unit diagonal."""
    magnitude = abs(A)
    scale = np.sqrt(magnitude.diagonal())
    largest_entry = np.maximum(magnitude.max(axis=0), magnitude.max(axis=1))
    return np.where(scale > 0, scale, np.sqrt(largest_entry))


def solve_least_norm(A: FloatArray, b: FloatArray) -> tuple[FloatArray, bool]:
    """Solve Ax = b for a square A that may be singular.

    An unknown whose own equation is all zeros is set to zero, and not adjusted to fit the other equations. In
    temporal-difference equations it is the value of a state that the samples never leave, which TD never changes.

    Returns:
        The least-squares solution of least norm in scaled units, and whether it satisfies the equations.
    """
    has_equation = A.any(axis=1)
    if not has_equation.all():
        solution = np.zeros(b.shape)
        is_consistent = not b[~has_equation].any()
        if has_equation.any():
            solution[has_equation], is_rest_consistent = solve_least_norm(
                A[np.ix_(has_equation, has_equation)], b[has_equation]
            )
            is_consistent &= is_rest_consistent
        return solution, is_consistent
    scale = _compute_scale(A)
    scaled_A = A / scale / scale[:, None]
    scaled_b = (b.T / scale).T
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(scaled_A)
    reciprocal_condition, _ = scipy.linalg.lapack.dgecon(factors, abs(scaled_A).sum(axis=0).max())
    if reciprocal_condition > _MIN_RECIPROCAL_CONDITION:
        solution, _ = scipy.linalg.lapack.dgetrs(factors, pivots, scaled_b)
        return (solution.T / scale).T, True
    solution = scipy.linalg.lstsq(scaled_A, scaled_b, cond=_RANK_TOLERANCE, lapack_driver="gelsy")[0]
    residual = np.linalg.norm(scaled_A @ solution - scaled_b)
    return (solution.T / scale).T, bool(residual <= _RESIDUAL_TOLERANCE * np.linalg.norm(scaled_b))
