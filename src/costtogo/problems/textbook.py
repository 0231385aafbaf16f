"""Finite problems from the literature. Where the source has rewards, the costs are the negated rewards."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from costtogo._utils.arguments import as_finite_array, check_integer, check_range, make_generator
from costtogo._utils.types import FloatArray, Matrix, Seed
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.models.finite_validation import MAX_SMALL_ENTRY_COUNT, check_model_size


class Example(NamedTuple):
    """A problem with the settings of its source."""

    mdp: FiniteMDP
    discount: float
    features: FloatArray | None = None  #: [s, d]
    policy: FloatArray | None = None  #: [s, a], the policy to evaluate
    behaviour: FloatArray | None = None  #: [s, a], the policy that generates the data


def baird() -> Example:
    """Build Baird's counterexample (Sutton and Barto, 11.2).

    Returns:
        A problem on which off-policy TD diverges from theta = (1, 1, 1, 1, 1, 1, 10, 1).
    """
    P = np.zeros((7, 2, 7))
    P[:, 0, :6] = 1 / 6
    P[:, 1, 6] = 1
    features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
    policy = np.tile([0.0, 1], (7, 1))
    behaviour = np.tile([6 / 7, 1 / 7], (7, 1))
    return Example(FiniteMDP(P, 0), 0.99, features, policy, behaviour)


def tsitsiklis_van_roy(epsilon: float = 0.05, discount: float = 0.99) -> Example:
    """Build the counterexample of Tsitsiklis and Van Roy (Sutton and Barto, 11.1).

    Args:
        epsilon: ε, the probability of termination in the second state.
        discount: The discount factor γ.

    Returns:
        A problem on which least-squares value iteration with equal weights multiplies theta by γ(6 - 4ε)/5.
    """
    epsilon = check_range("epsilon", epsilon, 0, 1)
    discount = check_range("discount", discount, 0, 1)
    P = [[0, 1, 0], [0, 1 - epsilon, epsilon], [0, 0, 1]]
    return Example(FiniteMDP(P, 0, terminal=[2]), discount, np.array([[1.0], [2], [0]]))


def random_walk(states: int = 19) -> Example:
    """Build the random walk with reward -1 at the left end and 1 at the right (Sutton and Barto, 7.1).

    Args:
        states: The number of states between the terminal states 0 and `states` + 1.

    Returns:
        An undiscounted problem that starts in the middle.
    """
    state_count = check_integer("states", states) + 2
    last = state_count - 1
    P = _densify_if_small(_build_walk(state_count, [-1, 1], np.array([[0.5, 0.5]])))
    cost = scipy.sparse.coo_array(([1, -1], ([1, last - 1], [0, last])), P.shape)
    return Example(FiniteMDP(P, cost, terminal=[0, last], start=state_count // 2), 1.0)


def boyan_chain() -> Example:
    """Build the chain from state 12 down to state 0 (Boyan, 2002).

    Returns:
        An undiscounted problem whose hat features, on states 12, 8, 4 and 0, represent the values exactly.
    """
    P = (np.eye(13, k=-1) + np.eye(13, k=-2)) / 2
    P[1, 0] = 1
    distance_to_center = abs(np.arange(13)[:, None] - [12, 8, 4, 0])
    features = (1 - distance_to_center / 4).clip(0)
    return Example(FiniteMDP(P, [0, 2] + [3] * 11, terminal=[0], start=12), 1.0, features)


def chain_walk(states: int = 4) -> Example:
    """Build the chain whose actions, left and right, succeed with probability 0.9 (Lagoudakis and Parr, 2003).

    Args:
        states: The number of states.

    Returns:
        With four states, a problem with rewards in the middle two and quadratic features. Otherwise the rewards
        are at the ends, and the features are quartic.
    """
    state_count = check_integer("states", states, 2)
    P = _densify_if_small(_build_walk(state_count, [-1, 1], np.array([[0.9, 0.1], [0.1, 0.9]])))
    rewarded_states, degree = ([1, 2], 2) if state_count == 4 else ([0, -1], 4)
    cost = np.zeros(state_count)
    cost[rewarded_states] = -1
    features = np.arange(1.0, state_count + 1)[:, None] ** np.arange(degree + 1)
    return Example(FiniteMDP(P, cost), 0.9, features)


def six_state_graph() -> Example:
    """Build the shortest-path problem on which Zap Q-learning was introduced (Devraj and Meyn, 2017).

    Returns:
        A problem whose action is the neighbour to move to, and whose goal is state 5.
    """
    allowed = np.eye(6, dtype=bool)
    for edge in [(0, 4), (1, 3), (1, 5), (2, 3), (3, 4), (4, 5)]:
        allowed[edge] = True
    allowed |= allowed.T
    random_move = allowed / allowed.sum(axis=1, keepdims=True)
    P = 0.8 * np.eye(6) + 0.2 * random_move[:, None]
    cost = np.where(np.arange(6) == 5, -100, 5 * (1 - np.eye(6)))
    return Example(FiniteMDP(P, cost, allowed=allowed), 0.8)


def msbe_versus_mstd() -> Example:
    """Build a chain on which the Bellman error and the temporal difference have different minimisers.

    Returns:
        A problem whose Bellman error is zero at theta = 5, while the mean-square TD error is least at 3.75.
    """
    mdp = FiniteMDP([[0, 0, 1], [0, 0, 1], [0.5, 0.5, 0]], [5, -5, 0])
    return Example(mdp, 3**-0.5, np.array([[1.0], [-1], [0]]))


def garnet(states: int, actions: int = 1, branching: int = 5, *, rng: Seed = None) -> FiniteMDP:
    """Build a random sparse MDP.

    Args:
        states: The number of states.
        actions: The number of actions.
        branching: The maximum number of next states of a state-action pair.
        rng: A seed or a NumPy generator.

    Returns:
        An MDP with costs between 0 and 1, which is irreducible under every policy.
    """
    state_count = check_integer("states", states)
    action_count = check_integer("actions", actions)
    branching = check_integer("branching", branching)
    check_model_size(state_count, action_count, branching, "reduce states, actions or branching")
    pair_count = state_count * action_count
    generator = make_generator(rng)
    next_states = generator.integers(state_count, size=(pair_count, branching))
    next_states[:, 0] = (
        np.arange(pair_count) // action_count + 1
    ) % state_count  # a cycle through all states
    probabilities = generator.dirichlet(np.ones(branching), pair_count)
    row_offsets = branching * np.arange(pair_count + 1)
    P = scipy.sparse.csr_array(
        (probabilities.ravel(), next_states.ravel(), row_offsets), (pair_count, state_count)
    )
    return FiniteMDP(P, generator.random((state_count, action_count)))


def queue(
    capacity: int = 50, arrival: float = 0.3, service: Sequence[float] = (0.2, 0.4, 0.6), price: float = 60
) -> FiniteMDP:
    """Build a queue with a controlled service rate. In one step at most one job arrives or is served.

    Args:
        capacity: The maximum length of the queue.
        arrival: The probability of an arrival.
        service: The probability of a service under each action.
        price: The weight of the service rate in the cost.

    Returns:
        An MDP whose state is the length, and whose cost is length + price·rate³.
    """
    state_count = check_integer("capacity", capacity) + 1
    arrival = check_range("arrival", arrival, 0, 1)
    price = check_range("price", price, -np.inf, np.inf, "()")
    rates = as_finite_array("service", service)
    if rates.ndim != 1 or not rates.size or rates.min() < 0:
        raise InputError(f"service must be a non-empty sequence of probabilities, but is {service!r}")
    check_range("arrival plus the fastest service", arrival + rates.max(), 0, 1)
    probabilities = np.column_stack([np.full(len(rates), arrival), rates, 1 - arrival - rates]).clip(0)
    P = _build_walk(state_count, [1, -1, 0], probabilities)
    return FiniteMDP(P, np.arange(state_count)[:, None] + price * rates**3)


def _build_walk(state_count: int, steps: Sequence[int], probabilities: FloatArray) -> scipy.sparse.coo_array:
    """Build P for a walk that stays in range. Action a adds steps[j] to the state with probabilities[a, j]."""
    check_model_size(state_count, len(probabilities), len(steps), "use fewer states")
    shape = (state_count, *probabilities.shape)
    next_states = (np.arange(state_count)[:, None, None] + steps).clip(0, state_count - 1)
    columns = np.broadcast_to(next_states, shape).ravel()
    rows = np.arange(len(columns)) // len(steps)
    values = np.broadcast_to(probabilities, shape).ravel()
    return scipy.sparse.coo_array((values, (rows, columns)), (state_count * len(probabilities), state_count))


def _densify_if_small(P: scipy.sparse.coo_array) -> Matrix:
    return P.toarray() if math.prod(P.shape) <= MAX_SMALL_ENTRY_COUNT else P
