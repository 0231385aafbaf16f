"""The optimal gain of a known plant x⁺ = Ax + Bu with n states, m inputs and a quadratic cost.

F = [A B] is the plant, and G = [[Q, N], [N', R]] is the cost.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_matrix_batch, check_range
from costtogo._utils.matrices import as_plant_batch, build_symmetric_cost_matrix, is_semidefinite
from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.errors import CostToGoWarning, InputError, NoSolutionError
from costtogo.solvers.balancing import balance_problem
from costtogo.solvers.controllability import compute_uncontrollable_block, select_unstable_modes
from costtogo.solvers.riccati_kernels import MARGINAL, SOLVED, UNSOLVED, solve_batch

_UNIT_POLE_TOLERANCE = 1e-9  # for the rounding error of a simple pole
_REAL_MODE_TOLERANCE = 1e-6  # a smaller imaginary part is not printed
_CANCELLATION_TOLERANCE = 1e-13  # a relative difference below this is a rounded zero
_REPEATED_MODE_SPREAD = 1e-2  # rounding splits a mode of multiplicity j by about 10^(-16/j)
_SINGULARITY_TOLERANCE = 1e-12  # for the smallest singular value of a balanced matrix


class Regulator(NamedTuple):
    """The solution of an infinite-horizon linear-quadratic problem."""

    K: FloatArray  #: the gain, for u = -Kx
    P: FloatArray  #: the cost-to-go is x'Px
    E: ComplexArray  #: the poles of A - BK


class _Problem(NamedTuple):
    A: FloatArray
    B: FloatArray
    Q: FloatArray
    R: FloatArray
    N: FloatArray


def dlqr(
    A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike, N: ArrayLike | None = None, discount: float = 1.0
) -> Regulator:
    """Minimise Σ γᵗ (x'Qx + u'Ru + 2x'Nu) for x⁺ = Ax + Bu.

    P is the stabilising solution of

        P = Q + γA'PA - (N + γA'PB) K,    K = (R + γB'PB)⁻¹ (N' + γB'PA).

    It is found by doubling, or by the QZ algorithm if R is singular or an unstable mode is unobservable in the
    cost. It exists if the plant is stabilisable and no mode on the unit circle is unobservable in the cost. The
    residual and the poles are verified. Leading axes of the matrices broadcast, to solve a batch of problems.

    The cost may be indefinite, as when a constant state carries linear terms. The stabilising solution must then
    exist and have a positive definite R + γB'PB, which makes it the minimum over all stabilising inputs.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.
        Q: The (n, n) state cost. A scalar or a vector is a diagonal.
        R: The (m, m) input cost, likewise.
        N: The (n, m) cross term, zero by default.
        discount: γ, in (0, 1]. Below 1 the optimal loop can be unstable, which gives a warning.

    Returns:
        The gain K, the cost matrix P and the closed-loop poles E.

    Raises:
        NoSolutionError: There is no stabilising solution. The message names the mode that causes it.

    >>> K, P, E = dlqr(2, 1, 1, 1)
    >>> print(K.round(4), P.round(4))
    [[1.618]] [[4.2361]]
    """
    regulator = solve_riccati(A, B, Q, R, N, discount)
    if discount < 1:
        warn_if_unstable(_exclude_constant_states(A, B, regulator.E), discount)
    return regulator


def solve_riccati(
    A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike, N: ArrayLike | None = None, discount: float = 1.0
) -> Regulator:
    """Run `dlqr` without its warning, for callers that check the poles themselves."""
    A, B = as_plant_batch(A, B)
    n, m = B.shape[-2:]
    N = np.zeros((n, m)) if N is None else as_matrix_batch("N", N, n, m)
    matrices = _Problem(A, B, as_matrix_batch("Q", Q, n, n), as_matrix_batch("R", R, m, m), N)
    batch_shape = _broadcast_batch_shapes(matrices)
    discount = check_range("discount", discount, 0, 1, "(]")
    batch = _Problem._make([_flatten_batch(matrix, batch_shape) for matrix in matrices])
    problem_count = len(batch.A)
    K = np.empty((problem_count, m, n))
    P = np.zeros((problem_count, n, n))
    E = np.empty((problem_count, n), complex)
    status = np.empty(problem_count, np.int64)
    if not solve_batch(*batch, discount, False, K, P, E, status):
        for index in np.flatnonzero(status != SOLVED):
            problem = _Problem._make([matrix[index] for matrix in batch])
            try:
                _check_solvable(problem, discount)
                if status[index] != MARGINAL:
                    K[index], P[index], E[index] = _solve_by_qz(problem, discount)
            except InputError as error:
                if not batch_shape:
                    raise
                batch_index = list(map(int, np.unravel_index(index, batch_shape)))
                raise type(error)(f"problem {batch_index}: {error}") from None
    return Regulator(K.reshape(*batch_shape, m, n), P.reshape(*batch_shape, n, n), E.reshape(*batch_shape, n))


def warn_if_unstable(poles: ComplexArray, discount: float) -> None:
    """Warn the caller's caller if the optimum of a discounted problem has a pole of magnitude 1 or more."""
    spectral_radius = abs(poles).max(initial=0)
    if spectral_radius >= 1:
        warnings.warn(
            f"the closed loop is unstable (spectral radius {spectral_radius:.4g}): with discount={discount:g} "
            "it is cheaper to let the state grow. Use discount=1 for a controller that will be deployed",
            CostToGoWarning,
            stacklevel=3,
        )


def _exclude_constant_states(A: ArrayLike, B: ArrayLike, poles: ComplexArray) -> ComplexArray:
    """Remove the poles at 1 that belong to states with x⁺ = x, which model constants and cause no growth."""
    is_unit_pole = abs(poles - 1) < _UNIT_POLE_TOLERANCE
    if not is_unit_pole.any():
        return poles
    A, B = as_plant_batch(A, B)
    is_constant = np.equal(A, np.eye(A.shape[-1])).all(axis=-1) & ~B.any(axis=-1)
    is_explained = is_unit_pole.sum(axis=-1, keepdims=True) <= is_constant.sum(axis=-1, keepdims=True)
    return poles[~(is_unit_pole & is_explained)]


def _broadcast_batch_shapes(matrices: _Problem) -> tuple[int, ...]:
    shapes = [matrix.shape[:-2] for matrix in matrices]
    try:
        return np.broadcast_shapes(*shapes) if any(shapes) else ()
    except ValueError:
        raise InputError(f"the batch axes of A, B, Q, R and N do not broadcast: {shapes}") from None


def _flatten_batch(matrix: FloatArray, batch_shape: tuple[int, ...]) -> FloatArray:
    """Broadcast `matrix` to the batch, with a single leading axis."""
    shape = matrix.shape[-2:]
    # Numba would compile the kernel again for a read-only array.
    if matrix.shape[:-2] != batch_shape or not matrix.flags.writeable:
        matrix = np.broadcast_to(matrix, batch_shape + shape).copy()
    return matrix.reshape(-1, *shape)


def _build_balanced_matrices(problem: _Problem) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Validate one problem, and return F and G for the variables (x, u) / scale, and `scale`."""
    n, m = problem.B.shape
    F = np.hstack([as_finite_array("A", problem.A), as_finite_array("B", problem.B)])
    G = build_symmetric_cost_matrix(problem.Q, problem.R, problem.N, n, m)
    scale = np.empty(n + m)
    balance_problem(F, G, scale)
    return F, G, scale


def _solve_by_qz(problem: _Problem, discount: float) -> Regulator:
    """Solve one problem with SciPy, and then refine and verify the solution."""
    n, m = problem.B.shape
    F, G, scale = _build_balanced_matrices(problem)
    F *= math.sqrt(discount)
    batch = _Problem._make([matrix[None] for matrix in problem])
    K = np.empty((1, m, n))
    E = np.empty((1, n), complex)
    status = np.empty(1, np.int64)
    for is_balanced in (True, False):
        try:
            with warnings.catch_warnings(action="ignore"):
                P = scipy.linalg.solve_discrete_are(
                    F[:, :n], F[:, n:], G[:n, :n], G[n:, n:], s=G[:n, n:], balanced=is_balanced
                )
                P = np.ascontiguousarray(P / np.outer(scale[:n], scale[:n]))
        except ValueError:  # includes LinAlgError
            continue
        solve_batch(*batch, discount, True, K, P[None], E, status)
        if status[0] != UNSOLVED:
            return Regulator(K[0], P, E[0])
    if not is_semidefinite(G):
        raise NoSolutionError(
            "the cost [[Q, N], [N', R]] is indefinite, and has no verifiable minimum over the stabilising inputs. "
            "Check the signs of Q and R, and the size of N"
        )
    raise NoSolutionError(
        "no stabilising solution could be verified: R + B'PB is singular, so the optimal input is not unique, "
        "or an unstable mode is nearly uncontrollable. Make R positive definite, or check B"
    )


def _format_mode(mode: complex) -> str:
    if abs(mode.imag) < _REAL_MODE_TOLERANCE:
        return f"{mode.real:.6g}"
    return f"{mode.real:.6g} ± {abs(mode.imag):.6g}i"


def _check_solvable(problem: _Problem, discount: float) -> None:
    """Raise an error that names the invalid matrix or the mode that rules out a stabilising solution."""
    F, G, _ = _build_balanced_matrices(problem)
    n = len(F)
    A = F[:, :n]
    B = F[:, n:]
    for mode in select_unstable_modes(np.linalg.eigvals(compute_uncontrollable_block(A, B)), discount):
        raise NoSolutionError(
            f"the plant is not stabilisable: its mode at {_format_mode(mode)} is uncontrollable. "
            "Add an input that acts on it, or remove that state"
        )

    # The substitution u = v - cross_gain·x removes the cross term from the cost.
    cross_gain = np.linalg.pinv(G[n:, n:], hermitian=True) @ G[n:, :n]
    Q = G[:n, :n] - G[:n, n:] @ cross_gain
    Q[abs(Q) < _CANCELLATION_TOLERANCE * abs(G[:n, :n])] = 0
    unobservable_block = math.sqrt(discount) * compute_uncontrollable_block((A - B @ cross_gain).T, Q)
    modes = np.linalg.eigvals(unobservable_block)
    for mode in modes[abs(abs(modes) - 1) < _REPEATED_MODE_SPREAD]:
        nearest_point = mode / abs(mode)  # on the unit circle
        shifted_block = unobservable_block - nearest_point * np.eye(len(modes))
        if np.linalg.svdvals(shifted_block)[-1] < _SINGULARITY_TOLERANCE:
            raise NoSolutionError(
                "there is no stabilising solution: the marginally stable mode at "
                f"{_format_mode(nearest_point / math.sqrt(discount))} is unobservable in the cost. "
                "Give that state a weight in Q"
            )
