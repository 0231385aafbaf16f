"""Expected total costs and visit counts of a chain that terminates, accurate however stiff it is.

The horizon T is the largest expected number of state changes before termination. It is the norm of (I - P)⁻¹, so the
error of a solution is at most T times its residual. If T is moderate, the fast solvers and iterative refinement bring
that bound below `_ACCURACY`. Otherwise GTH elimination is used.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse

from costtogo._compiler.dispatch import inline, kernel
from costtogo._utils.types import FloatArray, IntArray, Matrix, SparseMatrix
from costtogo.models.finite_outcomes import expand_row_offsets
from costtogo.solvers.elimination import GTHFactorization
from costtogo.solvers.extended_floats import to_float, to_scaled_float
from costtogo.solvers.linear_systems import ChainSystem

#: The bound on the error of a solution, relative to its norm.
_ACCURACY = 1e-11
_EPSILON = float(np.finfo(float).eps)
_MAX_HORIZON = 1e11  # each refinement then gains at least two digits, even with an iterative solver
_MAX_HORIZON_RESIDUAL = 0.5  # if (I - P)t differs from 1 by at most this, then T is at most 2 max t
_MAX_REFINEMENT_COUNT = 10


def _build_jump_chain(P: Matrix, termination_probability: FloatArray) -> tuple[Matrix, FloatArray]:
    """Return P conditional on leaving the current state, and the probability of leaving it."""
    if isinstance(P, np.ndarray):
        dense = P.copy()
        np.fill_diagonal(dense, 0)
        leaving_probability = termination_probability + dense.sum(axis=1)
        dense /= leaving_probability[:, None]
        return dense, leaving_probability
    sparse = scipy.sparse.csr_array(P, copy=True)
    sparse.data[expand_row_offsets(sparse.indptr) == sparse.indices] = 0
    sparse.eliminate_zeros()
    leaving_probability = termination_probability + sparse @ np.ones(sparse.shape[1])
    sparse.data /= np.repeat(leaving_probability, np.diff(sparse.indptr))
    return sparse, leaving_probability


class AbsorbingChain:
    """A chain in which every state can reach termination.

    Args:
        P: The transition matrix. Its diagonal is not read.
        termination_probability: 1 minus the row sums of P, which the caller knows without that subtraction.
        is_iterative: Whether to try an iteration before a factorisation.
    """

    def __init__(self, P: Matrix, termination_probability: FloatArray, is_iterative: bool = True) -> None:
        # Without self-loops, a single state that is rarely left does not make the system ill-conditioned.
        jump_P, self._leaving_probability = _build_jump_chain(P, termination_probability)
        self._termination_probability = termination_probability / self._leaving_probability
        self.system = ChainSystem(jump_P, 1.0, is_iterative)

    def compute_total_cost(self, cost: FloatArray, guess: FloatArray | None = None) -> FloatArray:
        """Return the expected sum of costs from each state. It is infinite where it overflows."""
        jump_cost = cost / self._leaving_probability
        value = self._solve_with_refinement(jump_cost, guess, False, lambda x: abs(x).max())
        return to_float(self._factorization.solve(jump_cost)) if value is None else value

    def compute_correction(self, cost: FloatArray, value: FloatArray) -> FloatArray:
        """Return the exact total cost minus `value`, which recovers differences that rounding has removed."""
        residual = self._compute_residual(cost / self._leaving_probability, value)
        if self._horizon < np.inf:
            return self.system.solve(residual)
        return to_float(self._factorization.solve(residual))

    def compute_visit_fractions(self, start: FloatArray, groups: IntArray) -> FloatArray:
        """Return the expected visits to each state, as a fraction of those to its group. All must be reachable."""
        _, groups = np.unique(groups, return_inverse=True)
        holding_time = 1 / self._leaving_probability

        def compute_scale(jump_counts: FloatArray) -> float:
            return np.bincount(groups, jump_counts * holding_time).min() / holding_time.max()

        jump_counts = self._solve_with_refinement(start, None, True, compute_scale)
        if jump_counts is None:
            jump_counts = to_scaled_float(self._factorization.solve(start, is_transposed=True), groups)
        visits = jump_counts.clip(0) * holding_time
        return visits / np.bincount(groups, visits)[groups]

    @cached_property
    def _sparse_P(self) -> SparseMatrix:
        return scipy.sparse.csr_array(self.system.P)

    @cached_property
    def _factorization(self) -> GTHFactorization:
        return GTHFactorization(self._sparse_P, self._termination_probability)

    @cached_property
    def _horizon(self) -> float:
        """An upper bound on T, or infinity if the fast solvers cannot verify a moderate one."""
        ones = np.ones(len(self._leaving_probability))
        try:
            jump_counts = self.system.solve(ones, max_residual=_MAX_HORIZON_RESIDUAL)
        except np.linalg.LinAlgError:
            return np.inf
        horizon = abs(jump_counts).max() / (1 - _MAX_HORIZON_RESIDUAL)
        if (
            horizon <= _MAX_HORIZON
            and abs(self.system.multiply_vector(jump_counts) - 1).max() <= _MAX_HORIZON_RESIDUAL
        ):
            return float(horizon)
        return np.inf

    def _solve_with_refinement(
        self,
        b: FloatArray,
        guess: FloatArray | None,
        is_transposed: bool,
        compute_scale: Callable[[FloatArray], float],
    ) -> FloatArray | None:
        """Return x with an error below _ACCURACY·compute_scale(x), or None if that cannot be verified."""
        if self._horizon == np.inf:
            return None
        norm_order = 1 if is_transposed else np.inf  # in which the inverse has the norm T
        entry_count = len(b) if is_transposed else 1  # bounds that norm, relative to the largest entry
        x = np.zeros(len(b))
        residual = b
        max_residual = 0.0
        for _ in range(_MAX_REFINEMENT_COUNT):
            correction = self.system.solve(residual, guess, max_residual / entry_count / 2, is_transposed)
            x += correction
            remainder = abs(residual - self.system.multiply_vector(correction, is_transposed))
            max_residual = _ACCURACY * compute_scale(x) / self._horizon
            if np.linalg.norm(remainder + _EPSILON * abs(correction), norm_order) <= max_residual:
                return x
            residual = self._compute_residual(b, x, is_transposed)
            guess = None
        return None

    def _compute_residual(self, b: FloatArray, x: FloatArray, is_transposed: bool = False) -> FloatArray:
        P = self._sparse_P
        compute_residual = _compute_visit_residual if is_transposed else _compute_value_residual
        return compute_residual(P.indptr, P.indices, P.data, self._termination_probability, b, x)


# The rounding errors of these residuals equal small relative changes of b and of the probabilities, to which the
# solution is insensitive. Those of b - x + Px would act as false terminations, and be amplified by T.


@kernel
def _compute_value_residual(
    row_offsets: IntArray,
    columns: IntArray,
    probabilities: FloatArray,
    termination_probability: FloatArray,
    b: FloatArray,
    x: FloatArray,
) -> FloatArray:
    """Return b - (I - P)x, from the differences between the values of adjacent states."""
    residual = np.empty(len(x))
    for i in range(len(x)):
        total = b[i] - termination_probability[i] * x[i]
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            total += probabilities[entry] * (x[columns[entry]] - x[i])
        residual[i] = total
    return residual


@inline
def _add_compensated(sums: FloatArray, errors: FloatArray, index: int, term: float) -> None:
    """Add `term` to sums[index], and the rounding error to errors[index] (Knuth's two-sum)."""
    total = sums[index] + term
    rounded_term = total - sums[index]
    errors[index] += (sums[index] - (total - rounded_term)) + (term - rounded_term)
    sums[index] = total


@kernel
def _compute_visit_residual(
    row_offsets: IntArray,
    columns: IntArray,
    probabilities: FloatArray,
    termination_probability: FloatArray,
    b: FloatArray,
    x: FloatArray,
) -> FloatArray:
    """Return b - (I - P')x, as the balance of the flows into and out of each state."""
    sums = b.copy()
    errors = np.zeros(len(x))
    for i in range(len(x)):
        _add_compensated(sums, errors, i, -termination_probability[i] * x[i])
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            flow = probabilities[entry] * x[i]
            _add_compensated(sums, errors, i, -flow)
            _add_compensated(sums, errors, columns[entry], flow)
    for i in range(len(x)):
        sums[i] += errors[i]
    return sums
