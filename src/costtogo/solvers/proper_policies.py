"""Find a proper policy: one whose undiscounted total cost is finite."""

import numpy as np
import scipy.sparse

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import BoolArray, IntArray
from costtogo.errors import NoSolutionError
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.chains import build_policy_chain, compute_graph_distance


def make_infinite_cost_error(state: int) -> NoSolutionError:
    """Make the error for a state whose total cost does not converge."""
    return NoSolutionError(
        f"the total cost is infinite: from state {state} the episode never terminates, and costs keep accruing. "
        "Use a discount below 1, or discount='average' for the cost per step"
    )


def find_proper_policy(mdp: FiniteMDP) -> IntArray:
    """Choose actions that lead to termination or, from states that cannot terminate, to a loop with zero cost."""
    P = mdp.continuing
    graph = build_policy_chain(P, mdp.allowed.astype(float))
    exit_probability = mdp.termination_probability
    distance = compute_graph_distance(graph, exit_probability.any(axis=1))
    if np.isinf(distance).any():
        is_free_loop = mdp.allowed & (mdp.cost == 0) & np.isinf(distance)[:, None]
        predecessors = scipy.sparse.csc_array(P)
        _remove_escaping_actions(predecessors.indptr, predecessors.indices, is_free_loop)
        exit_probability = np.where(is_free_loop, 1.0, exit_probability)
        distance = compute_graph_distance(graph, exit_probability.any(axis=1))
        if np.isinf(distance).any():
            raise make_infinite_cost_error(int(distance.argmax()))
    transitions = scipy.sparse.coo_array(P)
    is_progress = distance[transitions.col] < distance[transitions.row // mdp.actions]
    progress_probability = np.bincount(
        transitions.row[is_progress], transitions.data[is_progress], mdp.cost.size
    )
    return (progress_probability.reshape(mdp.cost.shape) + exit_probability).argmax(axis=1)


@kernel
def _remove_escaping_actions(offsets: IntArray, predecessor_pairs: IntArray, is_kept: BoolArray) -> None:
    """Reduce is_kept[s, a] to its largest subset whose actions lead only to states that have a kept action.

    The pairs that can lead to state s are predecessor_pairs[offsets[s]:offsets[s + 1]].
    """
    state_count, action_count = is_kept.shape
    kept_counts = np.zeros(state_count, np.int64)
    stack = np.empty(state_count, np.int64)  # states that have no kept action, and are not yet processed
    stack_size = 0
    for state in range(state_count):
        for action in range(action_count):
            if is_kept[state, action]:
                kept_counts[state] += 1
        if kept_counts[state] == 0:
            stack[stack_size] = state
            stack_size += 1
    while stack_size > 0:
        stack_size -= 1
        removed_state = stack[stack_size]
        for entry in range(offsets[removed_state], offsets[removed_state + 1]):
            state, action = divmod(predecessor_pairs[entry], action_count)
            if is_kept[state, action]:
                is_kept[state, action] = False
                kept_counts[state] -= 1
                if kept_counts[state] == 0:
                    stack[stack_size] = state
                    stack_size += 1
