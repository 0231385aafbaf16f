"""The cost of a given gain, and the optimal gains over a finite horizon, for a plant x⁺ = Ax + Bu.

The plant F = [A B] has n states and m inputs, and G = [[Q, N], [N', R]] is the cost.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.blas import gemm_nn, gemm_tn
from costtogo._compiler.dispatch import kernel
from costtogo._utils.arguments import as_finite_array, as_matrix, as_matrix_batch, check_integer, check_range
from costtogo._utils.matrices import (
    as_plant_batch,
    as_plant_matrices,
    build_symmetric_cost_matrix,
    check_symmetric,
)
from costtogo._utils.memory import check_memory
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError, NoSolutionError
from costtogo.solvers.riccati_kernels import minimize_over_input, solve_lyapunov_doubling

_MIN_THREADED_STATE_COUNT = 200  # on smaller matrices, BLAS threads cost more than they gain
_OVERFLOW_THRESHOLD = 1e300
_NO_FAILURE = -1


class FiniteHorizonSolution(NamedTuple):
    """The solution of a finite-horizon linear-quadratic problem."""

    K: FloatArray  #: u[t] = -K[t] x[t], for t < horizon
    P: FloatArray  #: the cost-to-go from time t is x'P[t]x, for t <= horizon


def gain_cost(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    K: ArrayLike,
    N: ArrayLike | None = None,
    discount: float = 1.0,
) -> FloatArray:
    """Compute the infinite-horizon cost of the feedback u = -Kx.

    It solves P = C + γ(A - BK)'P(A - BK), where x'Cx is the stage cost. Under process noise of covariance W and
    no discount, the average stage cost is trace(PW). The cost may be indefinite.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.
        Q: The (n, n) state cost. A scalar or a vector is a diagonal.
        R: The (m, m) input cost, likewise.
        K: The (m, n) gain.
        N: The (n, m) cross term, zero by default.
        discount: γ, in (0, 1].

    Returns:
        The matrix P for which x'Px is the cost from the state x.

    Raises:
        NoSolutionError: √γ(A - BK) is not stable.

    >>> print(gain_cost(1, 1, 1, 0, 0.5).round(4))
    [[1.3333]]
    """
    A, B = as_plant_matrices(A, B)
    n, m = B.shape
    K = as_matrix("K", K, m, n)
    state_input_map = np.vstack([np.eye(n), -K])
    P = state_input_map.T @ build_symmetric_cost_matrix(Q, R, N, n, m) @ state_input_map
    closed_loop = A - B @ K
    discount = check_range("discount", discount, 0, 1, "(]")
    if not solve_lyapunov_doubling((math.sqrt(discount) * closed_loop).T.copy(), P):
        spectral_radius = abs(np.linalg.eigvals(closed_loop)).max()
        raise NoSolutionError(
            f"K does not stabilise the plant: A - BK has spectral radius {spectral_radius:.6g}, "
            f"and must have less than {discount**-0.5:.6g}"
        )
    return P


def finite_horizon_lqr(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    horizon: int,
    final: ArrayLike = 0.0,
    N: ArrayLike | None = None,
    discount: float = 1.0,
) -> FiniteHorizonSolution:
    """Minimise the cost of `horizon` steps plus a terminal cost, by the backward Riccati recursion.

        K[t] = (R + γB'P[t+1]B)⁻¹ (N' + γB'P[t+1]A),    P[t] = Q + γA'P[t+1]A - (N + γA'P[t+1]B) K[t]

    Each of A, B, Q, R and N is one matrix, or one for each step along a leading axis. The cost may
    be indefinite, if R + γB'P[t+1]B is positive definite at every step.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.
        Q: The (n, n) state cost. A scalar or a vector is a diagonal.
        R: The (m, m) input cost, likewise.
        horizon: The number of steps.
        final: The (n, n) terminal cost P[horizon].
        N: The (n, m) cross term, zero by default.
        discount: γ, in [0, 1].

    Returns:
        The gains K, of shape (horizon, m, n), and the cost matrices P, of shape (horizon + 1, n, n).

    Raises:
        NoSolutionError: At some step the cost has no unique minimum over the input, or overflows.

    >>> print(finite_horizon_lqr(1, 1, 1, 1, horizon=3).K.ravel())
    [0.6 0.5 0. ]
    """
    A, B = as_plant_batch(A, B)
    n, m = B.shape[-2:]
    horizon = check_integer("horizon", horizon)
    discount = check_range("discount", discount, 0, 1)
    check_memory(f"horizon={horizon}", horizon * n * (n + m), "shorten the horizon, or use dlqr")
    plants = _iterate_steps(horizon, A=A, B=B)
    costs = _iterate_steps(
        horizon,
        Q=as_matrix_batch("Q", Q, n, n),
        R=as_matrix_batch("R", R, m, m),
        N=np.zeros((n, m)) if N is None else as_matrix_batch("N", N, n, m),
    )
    F = np.array([np.hstack(plant) for plant in plants])
    G = np.array([build_symmetric_cost_matrix(Q, R, N, n, m) for Q, R, N in costs])
    transposed_gains = np.empty((horizon, n, m))
    P = np.empty((horizon + 1, n, n))
    P[-1] = check_symmetric("final", as_matrix("final", final, n, n))
    with limit_blas_threads() if n < _MIN_THREADED_STATE_COUNT else contextlib.nullcontext():
        failed_step = _run_backward_riccati(F, G, discount, transposed_gains, P)
    if failed_step != _NO_FAILURE:
        raise NoSolutionError(
            f"at step {failed_step} the cost overflows, or R + B'PB is not positive definite, so that it has no "
            "unique minimum over the input. Increase R, or shorten the horizon"
        )
    return FiniteHorizonSolution(transposed_gains.swapaxes(1, 2), P)


def _iterate_steps(horizon: int, **matrices: FloatArray) -> Iterator[tuple[FloatArray, ...]]:
    """Iterate over the named matrices of each step, or of a single step if all are constant."""
    for name, matrix in matrices.items():
        if as_finite_array(name, matrix).shape[:-2] not in ((), (horizon,)):
            raise InputError(
                f"{name} must be one matrix, or one for each of the {horizon} steps, but has shape {matrix.shape}"
            )
    is_time_varying = any(matrix.ndim > 2 for matrix in matrices.values())
    step_count = horizon if is_time_varying else 1
    sequences = [np.broadcast_to(matrix, (step_count, *matrix.shape[-2:])) for matrix in matrices.values()]
    return zip(*sequences, strict=True)


@kernel
def _run_backward_riccati(
    F: FloatArray, G: FloatArray, discount: float, transposed_gains: FloatArray, P: FloatArray
) -> int:
    """Fill K' and P backwards from P[-1], and return the step that failed. F and G hold one step or all."""
    n, k = F.shape[1:]
    PF = np.empty((n, k))
    H = np.empty((k, k))
    transposed_loop = np.empty((n, n))
    for t in range(len(transposed_gains) - 1, -1, -1):
        plant = F[min(t, len(F) - 1)]
        cost = G[min(t, len(G) - 1)]
        for i in range(k):
            for j in range(k):
                H[i, j] = cost[i, j]
        gemm_nn(PF, 0.0, discount, P[t + 1], plant)
        gemm_tn(H, 1.0, 1.0, plant, PF)
        if not minimize_over_input(plant, H, transposed_gains[t], transposed_loop, P[t]):
            return t
        for i in range(n):
            if not abs(P[t, i, i]) < _OVERFLOW_THRESHOLD:
                return t
    return _NO_FAILURE
