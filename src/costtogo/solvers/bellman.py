"""The Bellman operator of a finite MDP, and greedy policies."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from costtogo._utils.types import BoolArray, FloatArray, IntArray, Matrix
from costtogo.models.finite import FiniteMDP
from costtogo.solvers.chains import build_policy_chain

#: Q-values that differ by less than this, relative to the largest value, may differ by the solver's error alone.
TIE_TOLERANCE = 1e-11
_MAX_SHORT_ROW_LENGTH = 16  # NumPy reduces shorter rows faster column by column


@dataclass(frozen=True)
class Solution:
    """The exact values of a policy, or the optimal values."""

    value: FloatArray  #: [s]; for the average cost, relative to the value of one state
    q: FloatArray  #: [s, a]; infinite where an action is not allowed
    policy: IntArray  #: [s], an action that minimises q
    average_cost: float | None = None  #: set only for discount="average"


def build_episodic_chain(mdp: FiniteMDP, policy: FloatArray) -> tuple[Matrix, FloatArray]:
    """Return the non-terminating transitions [s, s'] of a policy [s, a], and its termination probabilities."""
    return build_policy_chain(mdp.continuing, policy), np.vecdot(policy, mdp.termination_probability)


def compute_q(mdp: FiniteMDP, value: FloatArray, discount: float) -> FloatArray:
    """Return cost[s, a] + γ Σ P[s, a, s'] value[s'], or infinity where an action is not allowed."""
    P = mdp.continuing
    if isinstance(P, np.ndarray) and np.isinf(value).any():
        P = scipy.sparse.csr_array(P)  # which does not multiply an infinite value by zeros
    q = (P @ (discount * value)).reshape(mdp.cost.shape)
    q += mdp.cost
    q[~mdp.allowed] = np.inf
    return q


def minimize_over_actions(q: FloatArray) -> FloatArray:
    """Return the minimum of each row."""
    if q.shape[1] > _MAX_SHORT_ROW_LENGTH:
        return q.min(axis=1)
    return np.minimum.reduce(list(q.T))


def find_greedy_actions(q: FloatArray) -> BoolArray:
    """Mark the actions whose q is minimal up to `TIE_TOLERANCE`."""
    value = minimize_over_actions(q)
    return q <= (value + TIE_TOLERANCE * abs(value).max())[:, None]


def split_change(mdp: FiniteMDP, min_change: float, max_change: float) -> tuple[float, float]:
    """Return the change of a sweep that is common to all states, and the spread around it.

    By MacQueen's bounds the common change can be summed to its limit at once, so only the spread has to converge.
    In an episodic MDP, termination is one more state, whose change is 0.
    """
    if mdp.continuing is mdp.P:
        return (min_change + max_change) / 2, (max_change - min_change) / 2
    return 0.0, max(max_change, -min_change)


def to_one_hot_policy(mdp: FiniteMDP, actions: IntArray) -> FloatArray:
    """Convert actions [s] to probabilities [s, a]."""
    return (actions[:, None] == np.arange(mdp.actions)).astype(float)
