"""Solve (I - γP)x = b for a transition matrix P, by an iteration or a factorisation.

Chains that mix fast suit an iteration, and fill in a factorisation. For chains that mix slowly it is the reverse.
"""

from functools import cached_property, partial

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from costtogo._utils.types import FloatArray, IntArray, Matrix
from costtogo.models.finite_outcomes import expand_row_offsets

#: Up to this size a dense factorisation is faster than any iteration.
MAX_SMALL_STATE_COUNT = 150
_BACKWARD_ERROR = 1e-13  # the residual at which an iteration stops, relative to the sizes of x and b
_ITERATIONS_PER_ROUND = 80  # BiCGSTAB restarts after this many, since its recursive residual drifts
_MAX_ROUND_COUNT = 100
_OPERATIONS_PER_ENTRY = (
    2000  # one round takes as long as this many operations of a factorisation, per entry of P
)
# A banded factorisation is the fastest method for a narrow band that is mostly full, as in a queue.
_MAX_BANDWIDTH = 30
_MAX_BANDWIDTH_PER_ROW_ENTRY = 4


def to_dense(matrix: Matrix) -> FloatArray:
    """Convert a dense or sparse matrix to an array."""
    return np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix.toarray()


def _extract_band(P: Matrix) -> FloatArray | None:
    """Return the diagonals of P in LAPACK's layout, or None unless P is sparse and narrowly banded."""
    if isinstance(P, np.ndarray) or not P.nnz:
        return None
    P = scipy.sparse.csr_array(P)
    state_count = P.shape[0]
    offsets = expand_row_offsets(P.indptr) - P.indices
    bandwidth = int(abs(offsets).max())
    if bandwidth > min(_MAX_BANDWIDTH, _MAX_BANDWIDTH_PER_ROW_ENTRY * P.nnz / state_count):
        return None
    flat_indices = (bandwidth + offsets) * state_count + P.indices
    return np.bincount(flat_indices, P.data, (2 * bandwidth + 1) * state_count).reshape(-1, state_count)


def estimate_factorization_time(P: Matrix) -> float:
    """Estimate the time to factorise I - P, in rounds of iteration. It grows as the bandwidth cubed."""
    if isinstance(P, np.ndarray):
        return len(P) / _OPERATIONS_PER_ENTRY
    sparse = scipy.sparse.csr_array(P)
    if not sparse.nnz:
        return 0.0
    position = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(sparse))
    mean_bandwidth = abs(position[expand_row_offsets(sparse.indptr)] - position[sparse.indices]).mean()
    return float(mean_bandwidth**3 / (_OPERATIONS_PER_ENTRY * sparse.nnz))


class ChainSystem:
    """The matrix I - γP. It keeps its factorisation for further right-hand sides.

    Args:
        P: A square matrix with non-negative entries.
        discount: γ.
        is_iterative: Whether to try an iteration first. The attribute becomes False once one has failed.
    """

    def __init__(self, P: Matrix, discount: float, is_iterative: bool = True) -> None:
        self.P = P
        self.discount = discount
        self.is_iterative = is_iterative
        self._bands: dict[bool, FloatArray | None] = {}  # by is_transposed

    def multiply_vector(self, x: FloatArray, is_transposed: bool = False) -> FloatArray:
        """Return (I - γP)x, or (I - γP')x."""
        product = self._get_matrix(is_transposed) @ x
        product *= -self.discount
        product += x
        return product

    def solve(
        self,
        b: FloatArray,
        guess: FloatArray | None = None,
        max_residual: float = 0.0,
        is_transposed: bool = False,
    ) -> FloatArray:
        """Return (I - γP)⁻¹b, or (I - γP')⁻¹b, for a vector or a matrix b.

        An iteration starts from `guess`, and may stop early once no entry of its residual exceeds `max_residual`.
        """
        if self.discount == 0 or not b.size:
            return b.astype(float)
        if len(b) <= MAX_SMALL_STATE_COUNT:
            return self._solve_dense(b, is_transposed)
        band = self._get_band(is_transposed)
        if band is not None:
            bandwidth = len(band) // 2
            return scipy.linalg.solve_banded((bandwidth, bandwidth), band, b, check_finite=False)
        if self.is_iterative and b.ndim > 1 and self._factorization_round_count > b.shape[1]:
            columns = np.ascontiguousarray(b.T)
            return np.column_stack(
                [self.solve(column, None, max_residual, is_transposed) for column in columns]
            )
        if self.is_iterative and b.ndim == 1:
            x = self._solve_iteratively(b, guess, max_residual, is_transposed)
            if x is not None:
                return x
            self.is_iterative = False
        if isinstance(self.P, np.ndarray):
            return self._solve_dense(b, is_transposed)
        return self._sparse_factors.solve(np.asarray(b, dtype=float), "T" if is_transposed else "N")

    def _solve_dense(self, b: FloatArray, is_transposed: bool) -> FloatArray:
        x, _ = scipy.linalg.lapack.dgetrs(*self._dense_factors, b, trans=int(is_transposed))
        return x

    def _solve_iteratively(
        self, b: FloatArray, guess: FloatArray | None, max_residual: float, is_transposed: bool
    ) -> FloatArray | None:
        """Run BiCGSTAB, and return None once a factorisation would have been faster."""
        operator = scipy.sparse.linalg.LinearOperator(
            self.P.shape, partial(self.multiply_vector, is_transposed=is_transposed), dtype=float
        )
        scale = abs(b).max() or 1.0  # SciPy's tests for a breakdown are absolute
        scaled_b = b / scale
        tolerance = max(max_residual, 0) / scale
        x = np.zeros(len(b)) if guess is None else guess / scale
        for round_count in range(1, _MAX_ROUND_COUNT):
            with np.errstate(all="ignore"):
                x, _ = scipy.sparse.linalg.bicgstab(
                    operator,
                    scaled_b,
                    x,
                    rtol=_BACKWARD_ERROR / 10,
                    atol=tolerance,
                    maxiter=_ITERATIONS_PER_ROUND,
                )
            if not np.isfinite(x).all():
                break
            if abs(operator @ x - scaled_b).max() <= max(tolerance, _BACKWARD_ERROR * (abs(x).max() + 1)):
                return scale * x
            if round_count >= self._factorization_round_count:
                break
        return None

    def _get_matrix(self, is_transposed: bool) -> Matrix:
        return self._transposed_P if is_transposed else self.P

    def _get_band(self, is_transposed: bool) -> FloatArray | None:
        if is_transposed not in self._bands:
            band = _extract_band(self._get_matrix(is_transposed))
            if band is not None:
                band *= -self.discount
                band[len(band) // 2] += 1
            self._bands[is_transposed] = band
        return self._bands[is_transposed]

    @cached_property
    def _transposed_P(self) -> Matrix:
        return self.P.T

    @cached_property
    def _dense_factors(self) -> tuple[FloatArray, IntArray]:
        matrix = np.eye(self.P.shape[0]) - self.discount * to_dense(self.P)
        factors, pivots, status = scipy.linalg.lapack.dgetrf(matrix)
        if status != 0:
            raise np.linalg.LinAlgError("I - γP is singular")
        return factors, pivots

    @cached_property
    def _sparse_factors(self) -> scipy.sparse.linalg.SuperLU:
        matrix = scipy.sparse.eye_array(self.P.shape[0]) - self.discount * self.P
        try:
            return scipy.sparse.linalg.splu(matrix.tocsc())
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None

    @cached_property
    def _factorization_round_count(self) -> float:
        return estimate_factorization_time(self.P)
