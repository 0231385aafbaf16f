"""Solve the discrete Riccati equation by doubling, refine the solution by Newton's method, and verify it.

A problem with n states and m inputs is F = [A B] and G = [[Q, N], [N', R]], both with k = n + m columns.
H = G + F'PF is the matrix of the Q-function, and T = (A - BK)' is the transposed closed loop.
"""

import math

import numpy as np

from costtogo._compiler.blas import compute_eigenvalues, gemm_nn, gemm_nt, gemm_tn, solve_right
from costtogo._compiler.dispatch import helper, kernel
from costtogo._utils.matrices import SYMMETRY_TOLERANCE
from costtogo._utils.types import ComplexArray, FloatArray, IntArray
from costtogo.solvers.balancing import balance_problem
from costtogo.solvers.matrix_kernels import (
    ORIGIN,
    compute_squared_norm,
    copy_block,
    has_eigenvalues_above,
    symmetrize_matrix,
)

# Status codes.
SOLVED = 0
MARGINAL = 1  #: solved, but with a pole so near the unit circle that rounding may have put it inside
UNSOLVED = 2

_MAX_DOUBLING_COUNT = 50  # 2⁵⁰ steps sum any mode that float64 can tell from the unit circle
_NEGLIGIBLE_SQUARED_NORM = 1e-16  # of T, whose further terms are then below the rounding error
_DIVERGED_SQUARED_NORM = 1e200  # of T, which is then about to overflow
_MIN_CURVATURE = 1e-14  # a smaller scaled eigenvalue of the input block of H is a rounded zero
_MAX_NEWTON_STEP_COUNT = 12
_TARGET_RESIDUAL = 1e-12
_MAX_RESIDUAL = 1e-8  # accepted once Newton's method stagnates
_MIN_NEWTON_REDUCTION = 4  # a step that divides the residual by less has stagnated
_RESIDUAL_FLOOR = 1e-6  # the fraction of a typical entry of H against which smaller entries are measured
# Rounding moves an uncontrollable or unobservable mode on the unit circle inwards by up to these distances.
_DEFINITE_COST_MARGIN = 1e-7
_SINGULAR_COST_MARGIN = 1e-3
_MIN_DEFINITE_EIGENVALUE = 1e-8


@kernel
def solve_lyapunov_doubling(T: FloatArray, P: FloatArray) -> bool:
    """Set P = Σ Tʲ P T'ʲ, overwriting T. Return False if T is not stable."""
    product = np.empty(T.shape)
    for _ in range(_MAX_DOUBLING_COUNT):
        squared_norm = compute_squared_norm(T)
        if not _NEGLIGIBLE_SQUARED_NORM < squared_norm < _DIVERGED_SQUARED_NORM:
            symmetrize_matrix(P)
            return squared_norm < 1
        gemm_nn(product, 0.0, 1.0, T, P)
        gemm_nt(P, 1.0, 1.0, product, T)
        gemm_nn(product, 0.0, 1.0, T, T)
        T, product = product, T
    return False


@helper
def minimize_over_input(F: FloatArray, H: FloatArray, gain: FloatArray, T: FloatArray, P: FloatArray) -> bool:
    """Fill gain = K', T and P, where u = -Kx minimises z'Hz to x'Px. Return False without a unique minimum."""
    n, m = gain.shape
    curvature = copy_block(H, n, n, (m, m))
    if not has_eigenvalues_above(curvature, _MIN_CURVATURE):
        return False
    cross_term = copy_block(H, ORIGIN, n, (n, m))
    for i in range(n):
        for j in range(n):
            T[i, j] = F[j, i]
            P[i, j] = H[i, j]
        for j in range(m):
            gain[i, j] = cross_term[i, j]
    solve_right(gain, curvature)
    gemm_nt(T, 1.0, -1.0, gain, copy_block(F, ORIGIN, n, (n, m)))
    gemm_nt(P, 1.0, -1.0, gain, cross_term)
    symmetrize_matrix(P)
    return True


@helper
def _solve_by_doubling(F: FloatArray, G: FloatArray, P: FloatArray) -> bool:
    """Run the structure-preserving doubling algorithm, which needs a positive definite R.

    After iteration i, P is step 2ⁱ of value iteration from zero, and `gramian` is its dual.
    """
    n, k = F.shape
    m = k - n
    T = np.empty((n, n))
    if not minimize_over_input(F, G, np.empty((n, m)), T, P):
        return False
    weighted_B = copy_block(F, ORIGIN, n, (n, m))
    solve_right(weighted_B, copy_block(G, n, n, (m, m)))
    gramian = np.empty((n, n))
    gemm_nt(gramian, 0.0, 1.0, weighted_B, copy_block(F, ORIGIN, n, (n, m)))
    product = np.empty((n, n))
    divisor = np.empty((n, n))
    quotients = np.empty((2 * n, n))  # T and the Gramian, each times (I + P·gramian)⁻¹
    for _ in range(_MAX_DOUBLING_COUNT):
        squared_norm = compute_squared_norm(T)
        # The tenfold tolerance often saves an iteration, and Newton's method corrects what it leaves.
        if not 10 * _NEGLIGIBLE_SQUARED_NORM < squared_norm < _DIVERGED_SQUARED_NORM:
            return squared_norm < 1
        gemm_nn(divisor, 0.0, 1.0, P, gramian)
        for i in range(n):
            divisor[i, i] += 1.0
            for j in range(n):
                quotients[i, j] = T[i, j]
                quotients[n + i, j] = gramian[i, j]
        if not solve_right(quotients, divisor):
            return False
        gemm_nn(product, 0.0, 1.0, quotients[:n], P)
        gemm_nt(P, 1.0, 1.0, product, T)
        gemm_nn(product, 0.0, 1.0, quotients[n:], T)
        gemm_tn(gramian, 1.0, 1.0, T, product)
        gemm_nn(product, 0.0, 1.0, quotients[:n], T)
        T, product = product, T
        symmetrize_matrix(P)
        symmetrize_matrix(gramian)
    return False


@helper
def _compute_relative_residual(residual: FloatArray, H: FloatArray) -> float:
    """Return the largest entry of `residual`, each relative to the diagonal entries of H that give its units."""
    floor = _RESIDUAL_FLOOR * math.sqrt(compute_squared_norm(H)) / len(H) + 1e-300
    scale = np.empty(len(residual))
    largest = 0.0
    for i in range(len(residual)):
        scale[i] = math.sqrt(abs(H[i, i]) + floor)
        for j in range(i + 1):
            largest = max(largest, abs(residual[i, j]) / scale[i] / scale[j])
    return largest


@helper
def _refine_by_newton(F: FloatArray, G: FloatArray, P: FloatArray, gain: FloatArray, T: FloatArray) -> bool:
    """Reduce the residual of P to rounding error, and fill its `gain` and T. Return False on failure."""
    n, k = F.shape
    PF = np.empty((n, k))
    residual = np.empty((n, n))
    previous_error = np.inf
    for step_index in range(_MAX_NEWTON_STEP_COUNT):
        H = copy_block(G, ORIGIN, ORIGIN, G.shape)
        gemm_nn(PF, 0.0, 1.0, P, F)
        gemm_tn(H, 1.0, 1.0, F, PF)
        if not (math.isfinite(compute_squared_norm(H)) and minimize_over_input(F, H, gain, T, residual)):
            return False
        for i in range(n):
            for j in range(i + 1):
                residual[i, j] -= P[i, j]
                residual[j, i] = residual[i, j]
        error = _compute_relative_residual(residual, H)
        is_last_step = step_index == _MAX_NEWTON_STEP_COUNT - 1
        has_stagnated = is_last_step or error > previous_error / _MIN_NEWTON_REDUCTION
        if error < _TARGET_RESIDUAL or (has_stagnated and error < _MAX_RESIDUAL):
            return True
        if not solve_lyapunov_doubling(T, residual):
            return False
        for i in range(n):
            for j in range(n):
                P[i, j] += residual[i, j]
        previous_error = error
    return False


@helper
def _is_finite_and_symmetric(F: FloatArray, G: FloatArray) -> bool:
    for i in range(len(G)):
        for j in range(len(G)):
            if not math.isfinite(G[i, j]) or (i < len(F) and not math.isfinite(F[i, j])):
                return False
            scale = max(math.sqrt(abs(G[i, i])) * math.sqrt(abs(G[j, j])), abs(G[i, j]))
            if abs(G[i, j] - G[j, i]) > SYMMETRY_TOLERANCE * scale:
                return False
    return True


@helper
def _classify_solution(G: FloatArray, spectral_radius: float) -> int:
    """Return the status of a solution whose discounted closed loop has this spectral radius."""
    if spectral_radius >= 1:
        return UNSOLVED
    if spectral_radius > 1 - _DEFINITE_COST_MARGIN:
        return MARGINAL
    if spectral_radius > 1 - _SINGULAR_COST_MARGIN and not has_eigenvalues_above(G, _MIN_DEFINITE_EIGENVALUE):
        return MARGINAL
    return SOLVED


@helper
def _solve_problem(
    F: FloatArray,
    G: FloatArray,
    discount: float,
    has_initial_P: bool,
    K: FloatArray,
    P: FloatArray,
    poles: ComplexArray,
) -> int:
    """Fill K, P and `poles`, overwriting F and G, and return the status."""
    n, k = F.shape
    if not _is_finite_and_symmetric(F, G):
        return UNSOLVED
    symmetrize_matrix(G)
    scale = np.empty(k)
    balance_problem(F, G, scale)
    for i in range(n):
        for j in range(k):
            F[i, j] *= math.sqrt(discount)
        for j in range(n):
            P[i, j] *= scale[i] * scale[j]
    if not (has_initial_P or _solve_by_doubling(F, G, P)):
        return UNSOLVED
    gain = np.empty((n, k - n))
    T = np.empty((n, n))
    if not (_refine_by_newton(F, G, P, gain, T) and compute_eigenvalues(T, poles)):
        return UNSOLVED
    spectral_radius = 0.0
    for i in range(n):
        spectral_radius = max(spectral_radius, abs(poles[i]))
        poles[i] /= math.sqrt(discount)
        for j in range(n):
            P[i, j] /= scale[i] * scale[j]
        for j in range(k - n):
            K[j, i] = gain[i, j] * scale[n + j] / scale[i]
    return _classify_solution(G, spectral_radius)


@kernel
def solve_batch(
    A: FloatArray,
    B: FloatArray,
    Q: FloatArray,
    R: FloatArray,
    N: FloatArray,
    discount: float,
    has_initial_P: bool,
    K: FloatArray,
    P: FloatArray,
    poles: ComplexArray,
    status: IntArray,
) -> bool:
    """Fill K, P, `poles` and `status` for the problems on the first axis. Return whether all are SOLVED."""
    problem_count, n, m = B.shape
    F = np.empty((n, n + m))
    G = np.empty((n + m, n + m))
    is_batch_solved = True
    for index in range(problem_count):
        for i in range(n):
            for j in range(n):
                F[i, j] = A[index, i, j]
                G[i, j] = Q[index, i, j]
            for j in range(m):
                F[i, n + j] = B[index, i, j]
                G[i, n + j] = N[index, i, j]
                G[n + j, i] = N[index, i, j]
        for i in range(m):
            for j in range(m):
                G[n + i, n + j] = R[index, i, j]
        status[index] = _solve_problem(F, G, discount, has_initial_P, K[index], P[index], poles[index])
        if status[index] != SOLVED:
            is_batch_solved = False
    return is_batch_solved
