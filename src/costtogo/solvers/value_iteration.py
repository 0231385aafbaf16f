"""Value iteration for the discounted and the total cost."""

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.errors import NoSolutionError
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.bellman import TIE_TOLERANCE, Solution, split_change, to_one_hot_policy
from costtogo.solvers.bellman_kernels import apply_backup
from costtogo.solvers.policy_iteration import (
    PolicyEvaluation,
    PolicyEvaluator,
    build_solution,
    run_policy_iteration,
)
from costtogo.solvers.proper_policies import find_proper_policy

_MAX_SWEEP_COUNT = 1_000_000
_MAX_UNDISCOUNTED_SWEEP_COUNT = 10_000  # policy iteration then continues from the result
_ROUNDING_CHANGE = 1e-15  # a smaller relative change of the values is rounding error


def _apply_sweep(
    mdp: FiniteMDP, cost: FloatArray, discount: float, value: FloatArray, actions: IntArray
) -> tuple[float, float]:
    """Update `value` and `actions` in place, and return the common change and the spread."""
    next_value = (mdp.continuing @ value).reshape(cost.shape)
    tie_tolerance = TIE_TOLERANCE * abs(value).max()
    min_change, max_change, _ = apply_backup(next_value, cost, discount, value, actions, tie_tolerance)
    return split_change(mdp, min_change, max_change)


def run_discounted_value_iteration(mdp: FiniteMDP, discount: float, tolerance: float) -> Solution:
    """Sweep until the error of the values is at most `tolerance`, relative to the largest."""
    cost = np.where(mdp.allowed, mdp.cost, np.inf)
    value = np.zeros(mdp.states)
    actions = cost.argmin(axis=1)
    discount_sum = discount / (1 - discount)
    for _ in range(_MAX_SWEEP_COUNT):
        common_change, spread = _apply_sweep(mdp, cost, discount, value, actions)
        estimate = value + discount_sum * common_change
        max_error = tolerance * abs(estimate).max()
        rounding_error = _ROUNDING_CHANGE * abs(value).max()
        if discount_sum * max(spread, rounding_error) <= max_error:
            return build_solution(mdp, discount, PolicyEvaluation(estimate))
        if spread <= rounding_error:  # the sweeps have stalled short of the tolerance
            return run_policy_iteration(mdp, discount, actions, PolicyEvaluator(mdp, discount, estimate))
    raise NoSolutionError(
        f"value iteration did not converge in {_MAX_SWEEP_COUNT:,} sweeps; use method='policy-iteration'"
    )


def run_undiscounted_value_iteration(mdp: FiniteMDP, tolerance: float) -> Solution:
    """Sweep until the change is small. That does not bound the error, so policy iteration verifies the result."""
    cost = np.where(mdp.allowed, mdp.cost, np.inf)
    # Start from above, since a zero-cost loop can keep values that are too low from rising.
    actions = find_proper_policy(mdp)
    evaluate = PolicyEvaluator(mdp, 1.0)
    value = evaluate(to_one_hot_policy(mdp, actions)).value.copy()
    for _ in range(_MAX_UNDISCOUNTED_SWEEP_COUNT):
        common_change, spread = _apply_sweep(mdp, cost, 1.0, value, actions)
        if abs(common_change) + spread <= tolerance * abs(value).max():
            break
    return run_policy_iteration(mdp, 1.0, actions, evaluate)
