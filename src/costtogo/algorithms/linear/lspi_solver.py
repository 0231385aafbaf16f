"""Policy iteration on a fixed set of samples. An iteration redoes only the rows whose greedy action has changed."""

import itertools
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import compile_for
from costtogo._utils.memory import check_memory
from costtogo._utils.threads import map_ordered
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.algorithms.linear.batch_learner import solve_equations
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.backends.loops import UNKNOWN_ACTION
from costtogo.core.protocols import Estimate
from costtogo.core.results import CONVERGED, CYCLING, MAX_ITERATIONS
from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.features.lookup import FeatureTable, get_vector
from costtogo.rules.operations import add_outer, add_scaled, select_greedy_action

_MIN_PARTITION_ROWS = 2**15
_MAX_PARTITION_COUNT = 16
_MAX_BINS_PER_ROW = 8  # up to this, counting in a table is faster than sorting
_THETA_TOLERANCE = 1e-9  # relative; a smaller change means that only ties were broken differently


class WeightedRows(NamedTuple):
    state: IntArray
    action: IntArray
    cost: FloatArray  # summed over the repetitions
    next_state: IntArray
    next_action: IntArray  # the greedy one that A holds, or `UNKNOWN_ACTION`
    terminated: BoolArray
    weight: FloatArray  # the number of repetitions


def _add_current_terms(features: FeatureTable, rows: WeightedRows, A: FloatArray, b: FloatArray) -> None:
    for row in range(len(rows.weight)):
        vector = get_vector(features, rows.state[row], rows.action[row])
        add_outer(vector, vector, rows.weight[row], A, len(b))
        add_scaled(vector, rows.cost[row], b)


def _update_next_terms(
    features: FeatureTable,
    next_features: FeatureTable,
    discount: float,
    theta: FloatArray,
    action_mask: FloatArray,
    rows: WeightedRows,
    A: FloatArray,
) -> None:
    for row in range(len(rows.weight)):
        if rows.terminated[row]:
            continue
        next_state = rows.next_state[row]
        old_action = rows.next_action[row]
        new_action, _ = select_greedy_action(next_features, next_state, theta, action_mask)
        if new_action == old_action:
            continue
        vector = get_vector(features, rows.state[row], rows.action[row])
        scale = discount * rows.weight[row]
        add_outer(vector, get_vector(next_features, next_state, new_action), -scale, A, len(theta))
        if old_action != UNKNOWN_ACTION:
            add_outer(vector, get_vector(next_features, next_state, old_action), scale, A, len(theta))
        rows.next_action[row] = new_action


def _merge_repeated_rows(log: Transitions, state_count: int, action_count: int) -> WeightedRows:
    assert log.action is not None
    shape = (state_count, action_count, state_count, 2)
    keys = ((log.state * action_count + log.action) * state_count + log.next_state) * 2 + log.terminated
    if 2 * state_count**2 * action_count <= _MAX_BINS_PER_ROW * len(keys):
        counts = np.bincount(keys)
        distinct_keys = np.flatnonzero(counts)
        counts = counts[distinct_keys]
        costs = np.bincount(keys, log.cost)[distinct_keys]
    else:
        distinct_keys, positions, counts = np.unique(keys, return_inverse=True, return_counts=True)
        costs = np.bincount(positions, log.cost)
    state, action, next_state, terminated = map(np.ascontiguousarray, np.unravel_index(distinct_keys, shape))
    next_action = np.full(len(state), UNKNOWN_ACTION)
    return WeightedRows(state, action, costs, next_state, next_action, terminated > 0, counts.astype(float))


def _index_samples(
    problem: BoundProblem, log: Transitions
) -> tuple[WeightedRows, FeatureTable, FeatureTable]:
    """Return the rows, and the feature tables of their states and next states."""
    assert log.action is not None
    basis = problem.basis
    if basis.state_count:
        return _merge_repeated_rows(log, basis.state_count, problem.action_count), basis.table, basis.table
    check_memory(
        "the samples' features",
        4 * len(log) * basis.active_count * basis.rows_per_state,
        "use fewer, or ZapQ",
    )
    features = basis.make_table(basis.compute_matrix(as_float_matrix(log.state)))
    next_features = basis.make_table(basis.compute_matrix(as_float_matrix(log.next_state)))
    indices = np.arange(len(log))
    next_action = np.full(len(log), UNKNOWN_ACTION)
    rows = WeightedRows(
        indices, log.action, log.cost, indices, next_action, log.terminated, np.ones(len(log))
    )
    return rows, features, next_features


def _find_untried_actions(problem: BoundProblem, rows: WeightedRows) -> BoolArray:
    """Return [s, a], which is True where a visited state has no sample of the action."""
    is_untried = np.ones((problem.basis.state_count or 0, problem.action_count), bool)
    is_untried[rows.state, rows.action] = False
    is_untried[is_untried.all(axis=1)] = False
    return is_untried


def _partition_rows(rows: WeightedRows, parameter_count: int) -> list[WeightedRows]:
    """The partitions depend on the rows and not on the cores, so the result is bitwise identical everywhere."""
    row_count = len(rows.weight)
    partition_count = np.clip(
        row_count // max(_MIN_PARTITION_ROWS, parameter_count**2), 1, _MAX_PARTITION_COUNT
    )
    boundaries = np.linspace(0, row_count, partition_count + 1).astype(int)
    return [
        WeightedRows._make(column[start:stop] for column in rows)
        for start, stop in itertools.pairwise(boundaries)
    ]


def iterate_policies(
    problem: BoundProblem,
    log: Transitions,
    theta: FloatArray,
    *,
    discount: float,
    ridge: float,
    max_iterations: int,
    is_optimistic: bool,
) -> Estimate:
    """Run LSPI from the policy that is greedy for `theta`.

    With a table, an action without samples gets an infinite value. If `is_optimistic`, it keeps the value 0,
    which can lead the behaviour to try it.
    """
    size = problem.parameter_count
    rows, features, next_features = _index_samples(problem, log)
    action_mask = problem.action_mask
    is_untried = None
    if problem.basis.is_tabular and not is_optimistic:
        is_untried = _find_untried_actions(problem, rows)
        action_mask = np.where(is_untried, np.inf, action_mask)

    partitions = _partition_rows(rows, size)
    A = np.zeros((len(partitions), size * size))
    b = np.zeros((len(partitions), size))
    add_current_terms = partial(compile_for(_add_current_terms, features), features)
    update_next_terms = partial(compile_for(_update_next_terms, features), features, next_features, discount)
    list(map_ordered(partial(add_current_terms, *each) for each in zip(partitions, A, b, strict=True)))

    policy_hashes: list[int] = []
    while True:
        list(
            map_ordered(
                partial(update_next_terms, theta, action_mask, *each)
                for each in zip(partitions, A, strict=True)
            )
        )
        policy_hash = zlib.crc32(rows.next_action.data)
        if policy_hash in policy_hashes:
            status = CONVERGED if policy_hash == policy_hashes[-1] else CYCLING
            break
        if len(policy_hashes) == max_iterations:
            status = MAX_ITERATIONS
            break
        policy_hashes.append(policy_hash)
        previous_theta = theta
        theta = solve_equations(A.sum(axis=0).reshape(size, size), b.sum(axis=0), ridge)
        if len(policy_hashes) > 1 and np.allclose(theta, previous_theta, rtol=_THETA_TOLERANCE, atol=0):
            status = CONVERGED
            break
    if is_untried is not None:
        theta = np.where(is_untried.ravel(), np.inf, theta)
    return {"theta": theta, "iterations": len(policy_hashes), "status": status}
