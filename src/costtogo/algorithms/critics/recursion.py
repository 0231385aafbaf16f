"""The recursions that the critics follow on average, for any map from P to the Q-function H."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_matrix, check_choice, check_integer, check_range
from costtogo._utils.matrices import as_plant_matrices, build_cost_matrix
from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.statistics import pack_symmetric, unpack_symmetric
from costtogo.errors import DivergenceError, NoSolutionError

_OVERFLOW_THRESHOLD = 1e150  # its square is still finite
_DIVERGED_BACKUP = 1e100
MAX_IMPROVEMENTS = 100
# Policy iteration stops at this relative improvement, or at the second where rounding ends its fast convergence.
_IMPROVEMENT_TOLERANCE = 1e-13
_STALLED_IMPROVEMENT_TOLERANCE = 1e-7
_SWEEP_COUNTS = 2 ** np.arange(2, 15)  # between attempts to jump to the limit


class Iterates(NamedTuple):
    """The gain, the value function and the Q-function."""

    K: FloatArray  #: for u = -Kx
    P: FloatArray  #: the cost-to-go is x'Px
    H: FloatArray  #: the Q-function is z'Hz, for z = (x, u)


def build_state_input_map(K: FloatArray) -> FloatArray:
    """Return the matrix that maps x to (x, -Kx)."""
    return np.vstack([np.eye(K.shape[1]), -K])


def compute_greedy_gain(H: FloatArray, n: int) -> FloatArray:
    """Return the gain that minimises z'Hz, for n states."""
    try:
        np.linalg.cholesky(H[n:, n:])
    except np.linalg.LinAlgError:
        raise NoSolutionError(
            "the Q-function has no minimum over the inputs; every input must have a cost"
        ) from None
    return np.linalg.solve(H[n:, n:], H[n:, :n])


def compute_value_matrix(H: FloatArray, K: FloatArray) -> FloatArray:
    """Return the P for which x'Px = z'Hz at u = -Kx."""
    state_input_map = build_state_input_map(K)
    P = state_input_map.T @ H @ state_input_map
    return (P + P.T) / 2


def mean_recursion(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    N: ArrayLike | None = None,
    discount: float = 1.0,
    *,
    sweeps: int,
    step: float = 1.0,
    function: str = "V",
    initial: ArrayLike = 0.0,
) -> Iterates:
    """Run the critics' mean recursion with identity gain. With F = [A B] and the cost matrix G:

        P ← P + step·(min_u (G + γF'PF) - P)        (31)
        H ← H + step·(G + γF'(min_u H)F - H)        (53)

    From any positive semidefinite start it converges to the Riccati solution, if the plant is stabilisable and
    the cost detects its unstable modes.

    Args:
        A: The state matrix.
        B: The input matrix.
        Q: The state cost.
        R: The input cost.
        N: The cross cost.
        discount: γ.
        sweeps: The number of iterations.
        step: The step size, above 0 and at most 1.
        function: "V" for (31), which is theorem B.1 (HDP and DHP). "Q" for (53), theorem B.2 (ADHDP and ADDHP).
        initial: The first P.

    Returns:
        K, P and H. Entry i of each is the iterate after sweep i + 1.

    >>> print(mean_recursion(2, 1, 1, 1, sweeps=4).P.ravel().round(3))
    [1.  3.  4.  4.2]
    """
    A, B = as_plant_matrices(A, B)
    n, m = B.shape
    F = np.hstack([A, B])
    G = build_cost_matrix(Q, R, N, n, m)
    P = as_matrix("initial", initial, n, n)
    step = check_range("step", step, 0, 1, "(]")
    discount = check_range("discount", discount, 0, 1)
    check_choice("function", function, ("V", "Q"))
    H = np.zeros_like(G)
    iterates = []
    for sweep in range(check_integer("sweeps", sweeps)):
        backup = G + discount * F.T @ P @ F
        if function == "V":
            P = P + step * (compute_value_matrix(backup, compute_greedy_gain(backup, n)) - P)
            H = G + discount * F.T @ P @ F
        else:
            H = H + step * (backup - H)
            P = compute_value_matrix(H, compute_greedy_gain(H, n))
        if not abs(H).max() < _OVERFLOW_THRESHOLD:
            raise DivergenceError(
                f"the cost-to-go overflowed at sweep {sweep}: no gain stabilises this plant"
            )
        iterates.append((compute_greedy_gain(H, n), P, H))
    return Iterates(*map(np.array, zip(*iterates, strict=True)))


class Backup(NamedTuple):
    """The map H = G + Σ pack_symmetric(P)ᵢ Tᵢ: the cost of a step plus the discounted expectation of x⁺'Px⁺."""

    G: FloatArray
    T: FloatArray

    @classmethod
    def from_model(cls, F: FloatArray, G: FloatArray, discount: float) -> Backup:
        basis_matrices = unpack_symmetric(np.eye(len(F) * (len(F) + 1) // 2))
        return cls(G, discount * F.T @ basis_matrices @ F)

    def __call__(self, P: FloatArray) -> FloatArray:
        return self.G + np.tensordot(pack_symmetric(P), self.T, 1)

    def evaluate_gain(self, K: FloatArray) -> FloatArray | None:
        """Return the P of applying K for ever, or None if K is not stabilising."""
        state_input_map = build_state_input_map(K)
        system = np.eye(len(self.T)) - pack_symmetric(state_input_map.T @ self.T @ state_input_map).T
        costs = np.array([compute_value_matrix(self.G, K), np.eye(K.shape[1])])
        try:
            P, lyapunov_matrix = unpack_symmetric(np.linalg.solve(system, pack_symmetric(costs).T).T)
            np.linalg.cholesky(lyapunov_matrix)  # positive definite exactly if the loop is stable
        except np.linalg.LinAlgError:
            return None
        return P


def run_policy_iteration(
    backup: Backup, K: FloatArray, max_improvements: int = MAX_IMPROVEMENTS
) -> Iterates | None:
    """Evaluate and improve K until it converges, or once if `max_improvements` is 1.

    Return None if a gain on the way is not stabilising.
    """
    previous_improvement = np.inf
    for _ in range(max_improvements):
        P = backup.evaluate_gain(K)
        if P is None:
            return None
        H = backup(P)
        K = compute_greedy_gain(H, len(P))
        improved_P = compute_value_matrix(H, K)
        scale = np.diag(H)[: len(P)]
        improvement = (abs(np.diag(P - improved_P)) / np.where(scale > 0, scale, np.inf)).max()
        has_stalled = previous_improvement / 4 < improvement < _STALLED_IMPROVEMENT_TOLERANCE
        if improvement < _IMPROVEMENT_TOLERANCE or has_stalled or max_improvements == 1:
            return Iterates(K, improved_P, H)
        previous_improvement = improvement
    return None


def run_greedy_iteration(backup: Backup, K: FloatArray, P: FloatArray) -> Iterates:
    """Return the limit of (53) at step size 1, from a positive definite P.

    Once a sweep's gain is stabilising, policy iteration reaches the same limit faster. K is tried first.
    """
    for sweep_count in _SWEEP_COUNTS:
        limit = run_policy_iteration(backup, K)
        if limit:
            return limit
        for _ in range(sweep_count):
            H = backup(P)
            if not abs(H).max() < _DIVERGED_BACKUP:
                break
            K = compute_greedy_gain(H, len(P))
            P = compute_value_matrix(H, K)
    raise NoSolutionError(
        "the cost-to-go grows without bound: no gain stabilises the plant that the samples show"
    )
