"""Exact policy evaluation, and policy iteration on top of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.errors import NoSolutionError
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.absorbing_chains import AbsorbingChain
from costtogo.solvers.bellman import (
    Solution,
    build_episodic_chain,
    compute_q,
    find_greedy_actions,
    to_one_hot_policy,
)
from costtogo.solvers.chains import find_trapped_states, truncate_cost_free_states
from costtogo.solvers.linear_systems import ChainSystem
from costtogo.solvers.proper_policies import make_infinite_cost_error
from costtogo.solvers.ties import resolve_ties

_MAX_WELL_CONDITIONED_DISCOUNT = 0.9999  # an ordinary solver then loses at most four digits
_MAX_ITERATION_COUNT = 1_000_000
_MAX_TIE_RESOLUTION_COUNT = 100  # ends a cycle among policies that differ by rounding error alone


class PolicyEvaluation(NamedTuple):
    """The values of one policy."""

    value: FloatArray
    #: Returns the error of `value`. It is None if the discount keeps the horizon short.
    compute_correction: Callable[[], FloatArray] | None = None
    average_cost: float | None = None


def _check_finite_values(value: FloatArray) -> None:
    if not np.isfinite(value).all():
        raise NoSolutionError(
            f"the value of state {np.isfinite(value).argmin()} exceeds the floating-point range, because a set of "
            "states is left too rarely. Use a discount below 1"
        )


class PolicyEvaluator:
    """Computes the discounted or total costs of a series of policies, each starting from the values of the last."""

    def __init__(self, mdp: FiniteMDP, discount: float, guess: FloatArray | None = None) -> None:
        self._mdp = mdp
        self._discount = discount
        self._guess = guess
        self._is_iterative = True

    def __call__(self, policy: FloatArray) -> PolicyEvaluation:
        """Evaluate a policy [s, a]."""
        P, termination_probability = build_episodic_chain(self._mdp, policy)
        cost = np.vecdot(policy, self._mdp.cost)
        discount = self._discount
        if discount <= _MAX_WELL_CONDITIONED_DISCOUNT:
            system = ChainSystem(P, discount, self._is_iterative)
            evaluation = PolicyEvaluation(system.solve(cost, self._guess))
        else:
            if discount == 1:
                P, termination_probability = truncate_cost_free_states(P, termination_probability, cost)
                is_trapped = find_trapped_states(P, termination_probability)
                if is_trapped.any():
                    raise make_infinite_cost_error(int(is_trapped.argmax()))
            else:  # discounting is termination with probability 1 - γ
                P = discount * P
                termination_probability = (1 - discount) + discount * termination_probability
            chain = AbsorbingChain(P, termination_probability, self._is_iterative)
            system = chain.system
            value = chain.compute_total_cost(cost, self._guess)
            evaluation = PolicyEvaluation(value, partial(chain.compute_correction, cost, value))
        _check_finite_values(evaluation.value)
        self._is_iterative = system.is_iterative
        self._guess = evaluation.value
        return evaluation


def build_solution(
    mdp: FiniteMDP, discount: float, evaluation: PolicyEvaluation, actions: IntArray | None = None
) -> Solution:
    """Add the Q-values and the actions, which are greedy by default."""
    q = compute_q(mdp, evaluation.value, discount)
    if evaluation.average_cost is not None:
        q -= evaluation.average_cost
    policy = q.argmin(axis=1) if actions is None else actions
    return Solution(evaluation.value, q, policy, evaluation.average_cost)


def run_policy_iteration(
    mdp: FiniteMDP, discount: float, actions: IntArray, evaluate: Callable[[FloatArray], PolicyEvaluation]
) -> Solution:
    """Evaluate and improve the policy `actions` until it is optimal."""
    has_choice = (mdp.allowed.sum(axis=1) > 1).any()
    tie_resolution_count = 0
    for _ in range(_MAX_ITERATION_COUNT):
        evaluation = evaluate(to_one_hot_policy(mdp, actions))
        solution = build_solution(mdp, discount, evaluation, actions)
        if not has_choice:
            return solution
        _check_finite_values(solution.value)
        # Only a strictly better action replaces one, so that ties cause no cycling and no improper policy.
        is_greedy = find_greedy_actions(solution.q)[np.arange(mdp.states), actions]
        if not is_greedy.all():
            actions = np.where(is_greedy, actions, solution.q.argmin(axis=1))
        elif evaluation.compute_correction and tie_resolution_count < _MAX_TIE_RESOLUTION_COUNT:
            tie_resolution_count += 1
            actions = resolve_ties(mdp, solution, discount, evaluation.compute_correction)
        if np.array_equal(actions, solution.policy):
            return solution
    raise NoSolutionError(f"policy iteration did not converge in {_MAX_ITERATION_COUNT:,} iterations")
