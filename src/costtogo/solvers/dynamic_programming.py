"""Dynamic programming on a finite MDP."""

from typing import Literal

import numpy as np
import scipy.sparse

from costtogo._utils.arguments import check_choice, check_positive, check_range
from costtogo._utils.types import FloatArray
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.average_cost import evaluate_average_cost, minimize_average_cost
from costtogo.solvers.bellman import Solution as Solution
from costtogo.solvers.bellman import build_episodic_chain, compute_q
from costtogo.solvers.chains import (
    build_policy_chain,
    compute_graph_distance,
    compute_stationary_distribution,
    find_trapped_states,
    terminate_on_entry,
)
from costtogo.solvers.modified_policy_iteration import run_modified_policy_iteration
from costtogo.solvers.policy_iteration import PolicyEvaluator, build_solution, run_policy_iteration
from costtogo.solvers.proper_policies import find_proper_policy
from costtogo.solvers.value_iteration import run_discounted_value_iteration, run_undiscounted_value_iteration


def solve(
    mdp: FiniteMDP,
    discount: float | Literal["average"],
    policy: PolicyLike = None,
    *,
    method: Literal["policy-iteration", "value-iteration"] = "policy-iteration",
    tolerance: float = 1e-10,
) -> Solution:
    """Compute the optimal values, or those of a given policy.

        value[s] = min_a q[s, a],    q[s, a] = cost[s, a] + γ Σ P[s, a, s'] value[s']

    Args:
        mdp: The model.
        discount: γ, in [0, 1]. With 1 the value is the total cost of an episode, among the policies that
            terminate it; a state that cannot terminate may stay in a loop with zero cost. With "average" the
            objective is the long-run cost per step.
        policy: A policy to evaluate, in any form that `FiniteMDP.chances` accepts.
        method: Policy iteration is accurate to about 1e-11, relative to the largest value. Without a discount
            it also finishes a value iteration whose error is not bounded.
        tolerance: The relative error at which value iteration stops.

    Returns:
        The values, the Q-values and a greedy policy.

    Raises:
        NoSolutionError: The total cost is infinite, or the average cost depends on the initial state, or the
            chain is both too ill-conditioned for an iteration and too large for an exact elimination.

    >>> print(solve(FiniteMDP([[0.75, 0.25], [0.25, 0.75]], [1, 0]), discount=0.9).value.round(4))
    [5.9091 4.0909]
    """
    if not isinstance(mdp, FiniteMDP):
        raise InputError(f"mdp must be a FiniteMDP, but is a {type(mdp).__name__}")
    check_choice("method", method, ("policy-iteration", "value-iteration"))
    check_positive("tolerance", tolerance)
    if discount == "average":
        if mdp.continuing is not mdp.P:
            raise InputError(
                "discount='average' needs an MDP that never terminates; with terminal states use discount=1"
            )
        if policy is not None:
            return evaluate_average_cost(mdp, mdp.chances(policy))
        return minimize_average_cost(mdp, method == "value-iteration", tolerance)
    discount = check_range("discount", discount, 0, 1)
    if policy is not None:
        return build_solution(mdp, discount, PolicyEvaluator(mdp, discount)(mdp.chances(policy)))
    if method == "policy-iteration":
        return _solve_by_policy_iteration(mdp, discount)
    if discount == 1:
        return run_undiscounted_value_iteration(mdp, tolerance)
    return run_discounted_value_iteration(mdp, discount, tolerance)


def stationary_distribution(mdp: FiniteMDP, policy: PolicyLike = None) -> FloatArray:
    """Compute the expected long-run fraction of steps in each state.

    A terminated episode is followed by a new one from `mdp.start`, as in a simulator. If the chain can instead
    enter a recurrent class and never terminate, each class is weighted by the probability of entering it from
    `mdp.start`. An absorbing state that was not listed in `terminal` then counts as such a class.

    Args:
        mdp: The model.
        policy: A policy in any form that `FiniteMDP.chances` accepts. The default is uniform.

    Returns:
        One probability for each state.
    """
    action_probabilities = mdp.chances(policy)
    P, termination_probability = build_episodic_chain(mdp, action_probabilities)
    if mdp.implicitly_terminal.any():
        is_reachable = np.isfinite(compute_graph_distance(P.T, mdp.start > 0))
        if find_trapped_states(P, termination_probability)[is_reachable].any():
            is_listed = mdp.terminal & ~mdp.implicitly_terminal
            self_loops = scipy.sparse.diags_array(mdp.implicitly_terminal, dtype=float)
            P = build_policy_chain(mdp.P, action_probabilities) + self_loops
            P, termination_probability = terminate_on_entry(P, is_listed.astype(float), is_listed)
    return compute_stationary_distribution(P, mdp.start, termination_probability, is_mixture_allowed=True)


def _solve_by_policy_iteration(mdp: FiniteMDP, discount: float) -> Solution:
    if discount == 1:
        return run_policy_iteration(mdp, discount, find_proper_policy(mdp), PolicyEvaluator(mdp, discount))
    value, solution = run_modified_policy_iteration(mdp, discount)
    if solution is not None:
        return solution
    actions = compute_q(mdp, value, discount).argmin(axis=1)
    return run_policy_iteration(mdp, discount, actions, PolicyEvaluator(mdp, discount, value))
