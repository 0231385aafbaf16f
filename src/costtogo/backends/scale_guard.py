"""Protects the default step size from features whose first values are far below their later ones.

`ScaleFreePreconditioner` gives a parameter the rate 1/s², for the largest magnitude s of its feature so far. If
the feature has only been seen in its tail, as a radial basis function is from a distance, the parameter grows
like 1/s. That is harmless until the feature takes an ordinary value, and then the estimate diverges.
"""

from typing import NamedTuple, Protocol

from costtogo._compiler.dispatch import helper, make_generic
from costtogo._compiler.vectors import Vector, get_entry
from costtogo._utils.types import FloatArray
from costtogo.backends.snapshots import SnapshotBuffer
from costtogo.features.lookup import get_vector
from costtogo.rules.operations import dot
from costtogo.rules.protocols import LearnerState, Transition
from costtogo.rules.terms import compute_next_value, get_features

_SUSPECT_SQUARED_GROWTH = 4.0  # a feature that doubles its largest magnitude is suspect


class Guard(Protocol):
    def reset_misscaled(self, learner: LearnerState, transition: Transition, max_cost: float, /) -> bool:
        """Reset the parameters that were learned at the wrong scale, and return whether there were any."""


reset_misscaled = make_generic(Guard.reset_misscaled)


class NoGuard(NamedTuple):
    unused: int = 0  # Numba cannot type an empty NamedTuple

    def reset_misscaled(self, learner: LearnerState, transition: Transition, max_cost: float) -> bool:
        return False


class ScaleGuard(NamedTuple):
    """Acts only when a value is impossible, which is to say above the largest cost times the horizon."""

    rates: FloatArray  # of the preconditioner
    parameter_copies: FloatArray  # rows that the rule updates at those rates, beside θ
    theta_history: SnapshotBuffer
    horizon: float
    action_count: int

    def reset_misscaled(self, learner: LearnerState, transition: Transition, max_cost: float) -> bool:
        max_value = self.horizon * max_cost
        value = dot(get_features(learner, transition), learner.theta)
        if max(abs(value), abs(compute_next_value(learner, transition))) <= max_value:
            return False
        has_reset = _reset_grown_entries(self, get_features(learner, transition), learner.theta, max_value)
        for action in range(self.action_count):
            vector = get_vector(learner.next_features, transition.next_state, action)
            has_reset |= _reset_grown_entries(self, vector, learner.theta, max_value)
        return has_reset


@helper
def _reset_grown_entries(guard: ScaleGuard, vector: Vector, theta: FloatArray, max_value: float) -> bool:
    has_reset = False
    for number in range(vector.size):
        index, feature = get_entry(vector, number)
        squared_growth = feature * feature * guard.rates[index]
        is_too_large = squared_growth > 1 and abs(feature * theta[index]) > max_value
        if not (is_too_large or squared_growth > _SUSPECT_SQUARED_GROWTH):
            continue
        has_reset = True
        guard.rates[index] = 1 / (feature * feature)
        theta[index] = 0.0
        for row in range(len(guard.parameter_copies)):
            guard.parameter_copies[row, index] = 0.0
        if len(guard.theta_history.running_sum):
            guard.theta_history.running_sum[index] = 0.0
            for row in range(len(guard.theta_history.snapshots)):
                guard.theta_history.snapshots[row, index] = 0.0
    return has_reset
