"""Modified policy iteration: the fastest method for a discounted MDP whose chains mix fast."""

import itertools
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np

from costtogo._utils.threads import get_cpu_count
from costtogo._utils.types import FloatArray, Matrix
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.bellman import Solution, split_change
from costtogo.solvers.bellman_kernels import apply_backup, multiply_sparse_rows

_ACCURACY = 1e-11  # relative to the largest value
_TIE_TOLERANCE = 1e-15  # likewise; rounding error
_MAX_ROUNDING_RATIO = (
    100  # of rounding error to the final spread; beyond it, rounding may have stalled the sweeps
)
_MIN_THREADED_ENTRY_COUNT = 200_000  # a smaller product takes less time than waking a thread
_MAX_IMPROVEMENT_COUNT = 200
_MAX_SWEEP_COUNT = 1000
# An exact evaluation is faster than sweeps that contract more slowly than this, after a transient.
_MAX_CONTRACTION_RATE = 0.9
_TRANSIENT_SWEEP_COUNT = 4


def _multiply_into(P: Matrix, value: FloatArray, out: FloatArray, pool: Executor) -> None:
    """Set out.flat = P·value."""
    if isinstance(P, np.ndarray):
        np.dot(P, value, out.reshape(-1))
        return
    arguments = (P.indptr, P.indices, P.data, value, out.reshape(-1))
    if len(P.data) <= _MIN_THREADED_ENTRY_COUNT:
        multiply_sparse_rows(*arguments, 0, out.size)
        return
    thread_count = get_cpu_count()
    boundaries = [out.size * index // thread_count for index in range(thread_count + 1)]
    own_rows, *other_rows = itertools.pairwise(boundaries)
    futures = [pool.submit(multiply_sparse_rows, *arguments, *rows) for rows in other_rows]
    multiply_sparse_rows(*arguments, *own_rows)
    for future in futures:
        future.result()


def run_modified_policy_iteration(mdp: FiniteMDP, discount: float) -> tuple[FloatArray, Solution | None]:
    """Return an estimate of the optimal values, and the solution unless the sweeps converge too slowly."""
    P = mdp.continuing
    cost = np.where(mdp.allowed, mdp.cost, np.inf)
    discount_sum = discount / (1 - discount)
    first_pairs = np.arange(0, cost.size, mdp.actions)
    value = np.zeros(mdp.states)
    actions = np.zeros(mdp.states, np.intp)
    q = np.zeros(cost.shape)
    policy_q = np.empty((mdp.states, 1))
    value_scale = 0.0
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        for iteration in range(_MAX_IMPROVEMENT_COUNT):
            if iteration > 0:
                _multiply_into(P, value, q, pool)
            min_change, max_change, changed_count = apply_backup(
                q, cost, discount, value, actions, _TIE_TOLERANCE * value_scale
            )
            common_change, initial_spread = split_change(mdp, min_change, max_change)
            offset = discount_sum * common_change
            value_scale = abs(value + offset).max()
            final_spread = _ACCURACY * value_scale * (1 - discount)
            if initial_spread <= final_spread:
                if _TIE_TOLERANCE * abs(value).max() > _MAX_ROUNDING_RATIO * final_spread:
                    return value + offset, None
                return value + offset, Solution(value + offset, q + offset, actions)
            if changed_count or iteration == 0:
                policy_P = P[first_pairs + actions]
                policy_cost = cost.reshape(-1, 1)[first_pairs + actions]

            # The fewer actions still change, the more an accurate evaluation gains. The constants are empirical.
            target_spread = max(final_spread / 4, 0.3 * initial_spread * (changed_count / mdp.states) ** 1.5)
            for sweep_count in range(1, _MAX_SWEEP_COUNT):
                _multiply_into(policy_P, value, policy_q, pool)
                min_change, max_change, _ = apply_backup(policy_q, policy_cost, discount, value, actions, 0.0)
                common_change, spread = split_change(mdp, min_change, max_change)
                if spread <= target_spread:
                    break
                max_spread = initial_spread * _MAX_CONTRACTION_RATE ** (sweep_count - _TRANSIENT_SWEEP_COUNT)
                if sweep_count >= 2 * _TRANSIENT_SWEEP_COUNT and spread > max_spread:
                    return value + discount_sum * common_change, None
    return value, None
