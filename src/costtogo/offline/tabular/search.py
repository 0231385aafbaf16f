"""Choose a policy for a tabular log, by policy iteration in which each change is penalised by its standard error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from costtogo._utils.types import BoolArray, FloatArray, IntArray, SparseMatrix
from costtogo.offline.estimation.bellman_model import Objective, ValueFit, fit_values
from costtogo.offline.policies import MARGIN_STANDARD_ERRORS, MIN_TRIAL_COUNT
from costtogo.offline.tabular.counts import PairCounts
from costtogo.offline.tabular.model import build_tabular_model, compute_pair_values, make_logged_policy
from costtogo.solvers.chains import compute_graph_distance

_PRIOR_ROW_COUNT = 5  # the weight of the pooled variance in each state's
_MAX_ITERATION_COUNT = 50  # policy iteration takes about ten, but with a horizon it can cycle
_RELATIVE_TOLERANCE = 1e-9
_MIN_OCCUPANCY = 1e-12  # gives a state that is never reached equal weights for all stages


class TabularChoice(NamedTuple):
    actions: IntArray  #: by state; -1 keeps the logged behaviour
    td_moments: FloatArray  #: of the logged behaviour


def make_policy_matrix(actions: IntArray, action_count: int) -> SparseMatrix:
    states = np.flatnonzero(actions >= 0)
    return scipy.sparse.csr_array(
        (np.ones(len(states)), (states, actions[states])), (len(actions), action_count)
    )


def _compute_penalties(counts: PairCounts, behaviour: ValueFit) -> FloatArray:
    """Return `MARGIN_STANDARD_ERRORS` times the standard error of each pair's advantage over the logged behaviour."""
    objective = behaviour.model.objective
    next_value = objective.shift_stages(behaviour.values.value)[0]
    advantages = (
        compute_pair_values(counts, next_value, objective.discount) - behaviour.values.value[0, counts.states]
    )
    square_sums = -np.bincount(counts.states, counts.row_counts * advantages**2, counts.state_count)
    for block in behaviour.model.iterate_blocks():
        td_errors = behaviour.compute_td_errors(block, np.zeros(len(block.cost), np.int32))
        np.add.at(square_sums, block.policy.indices[:, 0], td_errors**2)
    pooled_variance = square_sums.sum() / counts.visits.sum()
    variances = (square_sums + _PRIOR_ROW_COUNT * pooled_variance) / (counts.visits + _PRIOR_ROW_COUNT)
    factors = 1 / counts.row_counts - 1 / counts.visits[counts.states]
    penalties: FloatArray = MARGIN_STANDARD_ERRORS * np.sqrt((variances[counts.states] * factors).clip(0))
    return penalties


def _find_candidates(counts: PairCounts, behaviour: ValueFit) -> BoolArray:
    model = behaviour.model
    # A pair that can lead where the log shows nothing would be credited with a value of 0 there.
    is_unknown = (model.unknown_choice > 0) | (model.policy @ (model.survival @ model.unknown_successor) > 0)
    is_unlinked = (counts.successor_counts.sum(axis=1) == 0) & (counts.censored_counts > 0)
    leads_to_unknown = (counts.successor_counts @ is_unknown > 0) | is_unlinked
    # Where no cost lies ahead there is nothing to gain, and a penalty would be paid for ever.
    has_cost = np.bincount(counts.states, counts.cost_sums != 0, counts.state_count) > 0
    can_reach_cost = np.isfinite(compute_graph_distance(model.chain, has_cost))
    is_candidate: BoolArray = (counts.row_counts >= MIN_TRIAL_COUNT) & (counts.frequencies < 1)
    is_candidate &= can_reach_cost[counts.states]
    return is_candidate if model.objective.horizon == 1 else is_candidate & ~leads_to_unknown


def _select_best_actions(counts: PairCounts, q: FloatArray, penalized_q: FloatArray) -> IntArray:
    """Return each state's action with the least `penalized_q`, or -1 unless that beats the behaviour."""
    kept_values = np.bincount(counts.states, counts.frequencies * q, counts.state_count)
    order = np.lexsort((penalized_q, counts.states))
    best = order[np.diff(counts.states[order], prepend=-1) > 0]
    best = best[penalized_q[best] < kept_values[counts.states[best]] - _RELATIVE_TOLERANCE * abs(q).max()]
    actions = np.full(counts.state_count, -1)
    actions[counts.states[best]] = counts.actions[best]
    return actions


def choose_tabular_policy(counts: PairCounts, objective: Objective) -> TabularChoice:
    """Return the best stationary policy for the log's counts, with a penalty on each change.

    With a horizon, a state's actions are compared by their mean Q over the stages at which it is reached.
    """
    behaviour = fit_values(build_tabular_model(counts, make_logged_policy(counts), objective))
    penalties = _compute_penalties(counts, behaviour)
    is_candidate = _find_candidates(counts, behaviour)
    model = behaviour.model
    values = behaviour.values.value
    actions = np.full(counts.state_count, -1)
    for _ in range(_MAX_ITERATION_COUNT):
        weights = model.compute_occupancy() + _MIN_OCCUPANCY if objective.horizon else np.ones_like(values)
        weights /= weights.sum(axis=0)
        q = np.zeros(len(counts.keys))
        for stage_weights, next_value in zip(weights, objective.shift_stages(values), strict=True):
            q += stage_weights[counts.states] * compute_pair_values(counts, next_value, objective.discount)
        new_actions = _select_best_actions(counts, q, np.where(is_candidate, q + penalties, np.inf))
        if (new_actions == actions).all():
            break
        is_chosen = new_actions[counts.states] == counts.actions
        penalized_counts = replace(
            counts, cost_sums=counts.cost_sums + is_chosen * penalties * counts.row_counts
        )
        new_policy = make_policy_matrix(new_actions, len(counts.log.actions))
        new_model = build_tabular_model(penalized_counts, new_policy, objective)
        is_endless = new_model.unknown_choice > behaviour.model.unknown_choice
        if is_endless.any():  # without a discount, a loop can look profitable only because no exit was logged
            is_candidate &= ~(is_chosen & is_endless[counts.states])
            continue
        actions = new_actions
        model = new_model
        values = model.solve_values()[0].value
    return TabularChoice(actions, behaviour.td_moments)
