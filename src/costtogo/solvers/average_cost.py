"""Dynamic programming for the long-run average cost g, with relative values h: h + g = min_a (cost + Ph)."""

import dataclasses
from functools import partial

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.errors import NoSolutionError
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.absorbing_chains import AbsorbingChain
from costtogo.solvers.bellman import Solution, compute_q, minimize_over_actions
from costtogo.solvers.chains import (
    build_policy_chain,
    compute_stationary_distribution,
    find_closed_classes,
    terminate_on_entry,
)
from costtogo.solvers.policy_iteration import PolicyEvaluation, build_solution, run_policy_iteration

_MAX_SWEEP_COUNT = 100_000


class _MultichainError(NoSolutionError):
    """A policy's chain has several recurrent classes."""


def _evaluate_policy(mdp: FiniteMDP, policy: FloatArray) -> PolicyEvaluation:
    """Return g, and h relative to the most frequent state. It is infinite where it overflows."""
    P = build_policy_chain(mdp.P, policy)
    cost = np.vecdot(policy, mdp.cost)
    _, closed_labels = find_closed_classes(P)
    if len(closed_labels) > 1:
        raise _MultichainError(
            f"the average cost depends on the initial state, because the policy's chain has {len(closed_labels)} "
            "recurrent classes. Use a discount, or weight the costs by stationary_distribution"
        )
    no_termination = np.zeros(mdp.states)
    distribution = compute_stationary_distribution(P, np.full(mdp.states, 1 / mdp.states), no_termination)
    average_cost = float(distribution @ cost)
    is_anchor = np.arange(mdp.states) == distribution.argmax()
    chain = AbsorbingChain(*terminate_on_entry(P, no_termination, is_anchor))
    relative_cost = cost - average_cost
    value = chain.compute_total_cost(relative_cost)
    return PolicyEvaluation(value, partial(chain.compute_correction, relative_cost, value), average_cost)


def _shift_to_first_state(solution: Solution) -> Solution:
    """Make the values relative to state 0, unless its own has overflowed."""
    offset = solution.value[0]
    if np.isinf(offset):
        return solution
    return dataclasses.replace(solution, value=solution.value - offset, q=solution.q - offset)


def evaluate_average_cost(mdp: FiniteMDP, policy: FloatArray) -> Solution:
    """Evaluate a policy [s, a] whose chain has one recurrent class."""
    return _shift_to_first_state(build_solution(mdp, 1.0, _evaluate_policy(mdp, policy)))


def _run_unichain_policy_iteration(mdp: FiniteMDP) -> Solution | None:
    """Return the optimum, or None on meeting a policy with several recurrent classes."""
    actions = np.where(mdp.allowed, mdp.cost, np.inf).argmin(axis=1)
    try:
        return _shift_to_first_state(run_policy_iteration(mdp, 1.0, actions, partial(_evaluate_policy, mdp)))
    except _MultichainError:
        return None


def _run_relative_value_iteration(mdp: FiniteMDP, tolerance: float) -> Solution | None:
    """Return the optimum, or None without convergence. The changes of one sweep bound the average cost."""
    value = np.zeros(mdp.states)
    max_span = tolerance * abs(mdp.cost).max()
    for _ in range(_MAX_SWEEP_COUNT):
        q = compute_q(mdp, value, 1.0)
        change = minimize_over_actions(q) - value
        if np.ptp(change) <= max_span:
            return Solution(value, q - change.mean(), q.argmin(axis=1), float(change.mean()))
        value = value + (change - change[0]) / 2  # full steps would not converge on a periodic chain
    return None


def minimize_average_cost(mdp: FiniteMDP, is_value_iteration_first: bool, tolerance: float) -> Solution:
    """Run one method, and then the other if it fails. Value iteration needs fast mixing, but not a unichain MDP."""
    methods = [
        partial(_run_unichain_policy_iteration, mdp),
        partial(_run_relative_value_iteration, mdp, tolerance),
    ]
    for run_method in reversed(methods) if is_value_iteration_first else methods:
        solution = run_method()
        if solution is not None:
            return solution
    raise NoSolutionError(
        "the optimal average cost appears to depend on the initial state: a policy has several recurrent classes, "
        f"and relative value iteration did not converge in {_MAX_SWEEP_COUNT:,} sweeps. Use a discount"
    )
