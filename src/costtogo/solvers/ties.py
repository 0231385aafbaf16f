"""Compare actions whose Q-values are equal up to the solver's error.

Over a long horizon even a tiny advantage adds up: an action that terminates with probability 1e-13 decides the whole
cost of a loop. The advantage is therefore summed from differences between values, which have twice the usual precision
as the sum of a value and its correction.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse

from costtogo._utils.types import FloatArray, IntArray, Matrix
from costtogo.errors import CostToGoWarning
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.bellman import Solution, build_episodic_chain, find_greedy_actions, to_one_hot_policy
from costtogo.solvers.chains import find_trapped_states

_MAX_SHORT_HORIZON = 1e3  # over this many steps, an advantage within the tie tolerance stays below 1e-8
_ADVANTAGE_TOLERANCE = 1e-12  # relative to the sum of the magnitudes of its terms
_MAX_UNRESOLVED_COST = 1e-4  # a possible loss per step, relative to the largest cost, that gives no warning


def _compute_advantages(
    mdp: FiniteMDP, solution: Solution, discount: float, correction: FloatArray, pairs: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Q-value of each pair minus the value of its state, and an estimate of its error."""
    value = solution.value
    states = pairs // mdp.actions

    def sum_td_errors(
        rows: Matrix, termination_probability: FloatArray, cost: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        entries = scipy.sparse.coo_array(rows)
        sources = states[entries.row]
        targets = entries.col
        weights = np.where(targets == sources, 0, discount * entries.data)
        terms = weights * ((value[targets] - value[sources]) + (correction[targets] - correction[sources]))
        term_magnitudes = abs(terms) + abs(weights) * abs(correction).max()
        lost_value = termination_probability * value[states]
        total = cost - lost_value + np.bincount(entries.row, terms, len(pairs))
        magnitude = abs(cost) + abs(lost_value) + np.bincount(entries.row, term_magnitudes, len(pairs))
        return total, _ADVANTAGE_TOLERANCE * magnitude

    P = mdp.continuing
    termination_probability = discount * mdp.termination_probability.ravel()
    cost = mdp.cost.ravel()
    # The direct sum is accurate for an action that rarely leaves its state.
    direct, direct_error = sum_td_errors(
        P[pairs], (1 - discount) + termination_probability[pairs], cost[pairs] - (solution.average_cost or 0)
    )
    # The policy's own advantage is zero. Subtracting it term by term is accurate for a similar action.
    policy_pairs = states * mdp.actions + solution.policy[states]
    relative, relative_error = sum_td_errors(
        P[pairs] - P[policy_pairs],
        termination_probability[pairs] - termination_probability[policy_pairs],
        cost[pairs] - cost[policy_pairs],
    )
    cost_error = _ADVANTAGE_TOLERANCE * abs(cost[pairs])
    error = np.minimum(direct_error, relative_error) + cost_error
    return np.where(direct_error < relative_error, direct, relative), error


def _keep_policy_proper(mdp: FiniteMDP, actions: IntArray, previous_actions: IntArray) -> IntArray:
    """Undo the changes that would close a loop, which only a rounding error can make look better."""
    is_trapped, was_trapped = (
        find_trapped_states(*build_episodic_chain(mdp, to_one_hot_policy(mdp, policy)))
        for policy in (actions, previous_actions)
    )
    return np.where(is_trapped & ~was_trapped, previous_actions, actions)


def resolve_ties(
    mdp: FiniteMDP, solution: Solution, discount: float, compute_correction: Callable[[], FloatArray]
) -> IntArray:
    """Improve a policy that is greedy up to the tie tolerance, and warn if even this precision is too low."""
    is_tied = find_greedy_actions(solution.q) & ~mdp.terminal[:, None]
    min_cost = mdp.cost[is_tied].min(initial=np.inf)
    is_tied[np.arange(mdp.states), solution.policy] = False
    # Where each step has a positive cost, the values bound the horizon.
    if not is_tied.any() or abs(solution.value).max() < _MAX_SHORT_HORIZON * min_cost:
        return solution.policy
    pairs = np.flatnonzero(is_tied)
    advantage, error = _compute_advantages(mdp, solution, discount, compute_correction(), pairs)
    improvement = np.zeros(mdp.cost.shape)
    improvement[is_tied] = np.where(advantage < -error, -advantage, 0)
    if improvement.any():
        actions = np.where(improvement.any(axis=1), improvement.argmax(axis=1), solution.policy)
        return _keep_policy_proper(mdp, actions, solution.policy) if discount == 1 else actions
    possible_loss = error - advantage
    if possible_loss.max() > _MAX_UNRESOLVED_COST * abs(mdp.cost).max():
        warnings.warn(
            "the values are exact for the returned policy, but it may not be optimal: at values up to "
            f"{abs(solution.value).max():.3g}, rounding hides which action is best in state "
            f"{pairs[possible_loss.argmax()] // mdp.actions}",
            CostToGoWarning,
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
    return solution.policy
