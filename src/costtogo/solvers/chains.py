"""Reachability, linear equations and stationary distributions of Markov chains, dense or sparse.

P[s, s'] is a transition matrix. Its rows may sum to less than 1, and the remainder is the termination probability.
"""

import itertools

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from costtogo._utils.types import BoolArray, FloatArray, IntArray, Matrix
from costtogo.errors import NoSolutionError
from costtogo.solvers.absorbing_chains import AbsorbingChain
from costtogo.solvers.linear_systems import MAX_SMALL_STATE_COUNT, ChainSystem, estimate_factorization_time
from costtogo.solvers.linear_systems import to_dense as to_dense

#: A row whose sum is closer to 1 than this is taken to sum to 1.
ROW_SUM_TOLERANCE = 1e-12
_POWER_STEPS_PER_CHECK = 8
_POWER_TOLERANCE = 1e-14  # on the relative change of each probability in one step
_MIN_POWER_REDUCTION = 4  # of that change between checks; a slower chain is solved faster as a linear system
_SPREADING_CHECK_COUNT = 3  # within so many checks, a chain that mixes fast has reached all of its states
_MIN_FIRST_STATE_PROBABILITY = 1e-8  # the drift from a rarer first state could stay below _POWER_TOLERANCE
_TINY = 1e-300
_ANCHOR_STEP_COUNT = 50


class Resolvent:
    """Solves x = b + γPx for a series of similar chains, and stops trying an iteration once one has failed.

    Its error grows with the expected time to termination. `AbsorbingChain` is accurate for any.
    """

    def __init__(self) -> None:
        self.is_iterative = True

    def __call__(
        self, P: Matrix, b: FloatArray, discount: float = 1.0, guess: FloatArray | None = None
    ) -> FloatArray:
        """Return x for a vector or a matrix b. An iteration starts from `guess`."""
        system = ChainSystem(P, discount, self.is_iterative)
        x = system.solve(b, guess)
        self.is_iterative = system.is_iterative
        return x


def build_policy_chain(P: Matrix, action_probabilities: FloatArray) -> Matrix:
    """Return the transition matrix [s, s'] of a policy [s, a], given P[s·actions + a, s']."""
    state_count, action_count = action_probabilities.shape
    pairs = np.flatnonzero(action_probabilities)
    is_deterministic = len(pairs) == state_count and (action_probabilities.sum(axis=1) == 1).all()
    if is_deterministic:
        return P[pairs]
    weights = action_probabilities.ravel()[pairs]
    return scipy.sparse.csr_array((weights, (pairs // action_count, pairs)), (state_count, P.shape[0])) @ P


def zero_columns(P: Matrix, is_removed: BoolArray) -> Matrix:
    """Return P without the transitions into the states where `is_removed` is True."""
    return P @ scipy.sparse.diags_array(~is_removed, dtype=float)


def compute_graph_distance(P: Matrix, targets: BoolArray) -> FloatArray:
    """Return the fewest transitions from each state to a target state, or infinity if there is no path."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    reversed_graph = scipy.sparse.csr_array(P > 0).T
    return scipy.sparse.csgraph.dijkstra(
        reversed_graph, indices=np.flatnonzero(targets), unweighted=True, min_only=True
    )


def find_closed_classes(P: Matrix) -> tuple[IntArray, IntArray]:
    """Return the label of each state's communicating class, and the labels with no transition to another class."""
    graph = scipy.sparse.csr_array(P > 0)
    _, labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    rows, columns = graph.nonzero()
    open_labels = labels[rows[labels[rows] != labels[columns]]]
    return labels, np.setdiff1d(labels, open_labels)


def estimate_termination_probability(P: Matrix) -> FloatArray:
    """Return 1 minus the row sums. The subtraction loses probabilities below `ROW_SUM_TOLERANCE`."""
    deficit = 1 - P @ np.ones(P.shape[1])
    return np.where(deficit > ROW_SUM_TOLERANCE, deficit, 0)


def terminate_on_entry(
    P: Matrix, termination_probability: FloatArray, is_final: BoolArray
) -> tuple[Matrix, FloatArray]:
    """Turn the transitions into the states where `is_final` is True into terminations."""
    return zero_columns(P, is_final), termination_probability + P @ is_final.astype(float)


def truncate_cost_free_states(
    P: Matrix, termination_probability: FloatArray, cost: FloatArray
) -> tuple[Matrix, FloatArray]:
    """Terminate the chain on entering a state from which all future costs are zero."""
    return terminate_on_entry(P, termination_probability, np.isinf(compute_graph_distance(P, cost != 0)))


def find_trapped_states(P: Matrix, termination_probability: FloatArray) -> BoolArray:
    """Mark the states from which there is no path to termination."""
    return np.isinf(compute_graph_distance(P, termination_probability > 0))


def find_improper_states(P: Matrix, cost: FloatArray) -> tuple[Matrix, BoolArray]:
    """Return P truncated where all future costs are zero, and the states from which it still cannot terminate."""
    P, termination_probability = truncate_cost_free_states(P, estimate_termination_probability(P), cost)
    return P, find_trapped_states(P, termination_probability)


def _run_power_iteration(P: Matrix) -> FloatArray | None:
    """Return the stationary distribution if the chain is irreducible and mixes fast, and otherwise None.

    It starts in one frequent state, and tests the relative change of every probability. A weakly connected set of
    states then keeps gaining mass, whereas from a uniform start it would appear to have converged.
    """
    state_count = P.shape[0]
    transposed_P = P.T
    first_state = (transposed_P @ np.ones(state_count)).argmax()
    distribution = np.zeros(state_count)
    distribution[first_state] = 1
    previous_change = np.inf
    for check_index in itertools.count():
        for _ in range(_POWER_STEPS_PER_CHECK):
            previous = distribution
            distribution = transposed_P @ distribution
        change = (abs(distribution - previous) / previous).max() if previous.min() > _TINY else np.inf
        if change < _POWER_TOLERANCE and distribution[first_state] > _MIN_FIRST_STATE_PROBABILITY:
            return distribution / distribution.sum()
        if check_index >= _SPREADING_CHECK_COUNT and not change < previous_change / _MIN_POWER_REDUCTION:
            break
        previous_change = change
    return None


def _compute_class_distributions(P: Matrix, labels: IntArray) -> FloatArray:
    """Return the stationary distribution within each class of a chain that has only recurrent classes."""
    # Count the visits between returns to one state of each class. A frequent one keeps the horizon short.
    transposed_P = P.T
    estimate = np.ones(len(labels))
    for _ in range(_ANCHOR_STEP_COUNT):
        estimate = (estimate + transposed_P @ estimate) / 2
    max_estimate = np.zeros(labels.max() + 1)
    np.maximum.at(max_estimate, labels, estimate)
    candidates = np.flatnonzero(estimate == max_estimate[labels])
    _, first_in_class = np.unique(labels[candidates], return_index=True)
    is_anchor = np.zeros(len(labels), bool)
    is_anchor[candidates[first_in_class]] = True
    # The power iteration has failed, so the chain probably mixes slowly.
    is_iterative = len(labels) > MAX_SMALL_STATE_COUNT and estimate_factorization_time(P) > 1
    chain = AbsorbingChain(*terminate_on_entry(P, np.zeros(len(labels)), is_anchor), is_iterative)
    return chain.compute_visit_fractions(is_anchor.astype(float), labels)


def _restrict_chain(P: Matrix, is_kept: BoolArray) -> Matrix:
    return P if is_kept.all() else P[is_kept][:, is_kept]


def _compute_reachable_distribution(
    P: Matrix, termination_probability: FloatArray, start: FloatArray, is_mixture_allowed: bool
) -> FloatArray:
    """Like `compute_stationary_distribution`, if all states can be reached from `start`."""
    can_terminate = termination_probability > 0
    labels, closed_labels = find_closed_classes(P)
    closed_labels = np.setdiff1d(closed_labels, labels[can_terminate])
    if len(closed_labels) == 0:
        return AbsorbingChain(P, termination_probability).compute_visit_fractions(
            start, np.zeros_like(labels)
        )
    if len(closed_labels) > 1 and not is_mixture_allowed:
        raise NoSolutionError(
            f"the chain can reach {len(closed_labels)} recurrent classes, so its steady state differs from run to "
            "run. Choose a start or a policy that leads to one class"
        )
    is_recurrent = np.isin(labels, closed_labels)
    distribution = np.zeros(len(start))
    recurrent_P = _restrict_chain(P, is_recurrent)
    distribution[is_recurrent] = _compute_class_distributions(recurrent_P, labels[is_recurrent])
    if len(closed_labels) > 1:
        # In the chain that terminates after its first recurrent state, the visits there are entry probabilities.
        transient_P = scipy.sparse.diags_array(~is_recurrent, dtype=float) @ P
        chain = AbsorbingChain(transient_P, np.where(is_recurrent, 1, termination_probability))
        entry_probability = chain.compute_visit_fractions(start, is_recurrent.astype(int))
        distribution *= np.bincount(labels, entry_probability)[labels]
    return distribution


def compute_stationary_distribution(
    P: Matrix,
    start: FloatArray,
    termination_probability: FloatArray | None = None,
    *,
    is_mixture_allowed: bool = False,
) -> FloatArray:
    """Return the long-run fraction of time in each state, if the chain restarts from `start` on termination.

    Args:
        P: The transition matrix.
        start: The distribution of the initial state.
        termination_probability: Its exact values. By default they are estimated from the row sums.
        is_mixture_allowed: Whether to weight several recurrent classes by the probability of entering each.
            Otherwise they are an error, since a single run then does not converge to the result.
    """
    if termination_probability is None:
        termination_probability = estimate_termination_probability(P)
    if len(start) > MAX_SMALL_STATE_COUNT and not termination_probability.any():
        distribution = _run_power_iteration(P)
        if distribution is not None:
            return distribution
    is_reachable = np.isfinite(compute_graph_distance(P.T, start > 0))
    distribution = np.zeros(len(start))
    distribution[is_reachable] = _compute_reachable_distribution(
        _restrict_chain(P, is_reachable),
        termination_probability[is_reachable],
        start[is_reachable],
        is_mixture_allowed,
    )
    return distribution
