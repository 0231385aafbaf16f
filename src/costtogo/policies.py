"""Policies. An array of probabilities [s, a], an array of actions [s] or a function of the state is one too."""

from dataclasses import dataclass, replace

import numpy as np

from costtogo._utils.arguments import as_finite_array, check_positive, check_range
from costtogo._utils.types import BoolArray, FloatArray
from costtogo.core.schema import declare_record
from costtogo.core.value_function import PolicyLike, ValueFunction
from costtogo.errors import InputError

_ROW_SUM_TOLERANCE = 1e-5  # accepts probabilities in single precision


@declare_record("Soft", "epsilon", "final", "temperature", "of")
@dataclass(frozen=True, eq=False)
class ValueBasedPolicy:
    """A policy that prefers actions of low value. `EpsilonGreedy`, `Greedy` and `Gibbs` make one."""

    epsilon: float = 0.0  #: the probability of a uniformly random action
    final: float | None = None  #: epsilon at the end of the run
    temperature: float = 0.0  #: of the Gibbs distribution; zero is greedy
    of: ValueFunction | None = None  #: the values to follow; None means the learner's own

    def compute_epsilon_change(self, step_count: int | None) -> float:
        """Return the change of epsilon per step, in a run of `step_count` steps."""
        if self.final is None or not step_count:
            return 0.0
        return (self.final - self.epsilon) / step_count

    def freeze_at(self, step_index: int, step_count: int | None) -> ValueBasedPolicy:
        """Return the policy with the epsilon of this step."""
        epsilon = self.epsilon + self.compute_epsilon_change(step_count) * step_index
        return replace(self, epsilon=epsilon, final=None)

    def chances(self, q: FloatArray) -> FloatArray:
        """Compute the action probabilities.

        Args:
            q: The values [..., action], which are infinite where an action is not allowed.

        Returns:
            The probabilities, of the same shape.
        """
        advantage = q - q.min(axis=-1, keepdims=True)
        weights = np.exp(-advantage / self.temperature) if self.temperature else advantage == 0
        is_allowed = np.isfinite(q)
        preferred = weights / weights.sum(axis=-1, keepdims=True)
        uniform = is_allowed / is_allowed.sum(axis=-1, keepdims=True)
        return (1 - self.epsilon) * preferred + self.epsilon * uniform


def EpsilonGreedy(
    epsilon: float, final: float | None = None, *, of: ValueFunction | None = None
) -> ValueBasedPolicy:
    """Make the policy that takes any allowed action with probability ε, and otherwise a best one.

    Args:
        epsilon: ε at the start.
        final: If given, ε changes linearly to this value over the run.
        of: The result whose Q-function to follow. By default, the learner's own.

    Returns:
        The policy.

    >>> print(EpsilonGreedy(0.1).chances(np.array([1.0, 1.0, 5.0, 7.0])))
    [0.475 0.475 0.025 0.025]
    """
    if final is not None:
        final = check_range("final", final, 0, 1)
    return ValueBasedPolicy(check_range("epsilon", epsilon, 0, 1), final, of=of)


def Greedy(*, of: ValueFunction | None = None) -> ValueBasedPolicy:
    """Make the policy that takes a best action, with ties broken at random.

    Args:
        of: The result whose Q-function to follow. By default, the learner's own.

    Returns:
        The policy.
    """
    return ValueBasedPolicy(of=of)


def Gibbs(temperature: float, *, of: ValueFunction | None = None) -> ValueBasedPolicy:
    """Make the policy whose probabilities are proportional to exp(-q / temperature).

    Args:
        temperature: A positive number, in the units of the cost.
        of: The result whose Q-function to follow. By default, the learner's own.

    Returns:
        The policy.
    """
    return ValueBasedPolicy(temperature=check_positive("temperature", temperature), of=of)


def _tabulate_policy(policy: PolicyLike, state_count: int) -> FloatArray:
    if isinstance(policy, ValueBasedPolicy):
        if policy.of is None:
            raise InputError(
                "a fixed policy is needed here; say whose values to follow, as in Greedy(of=result)"
            )
        return as_finite_array("policy", policy.chances(policy.of.q_at(None)))
    if callable(policy):
        return as_finite_array("policy", [np.array(policy(state)) for state in range(state_count)])
    return as_finite_array("policy", policy)  # type: ignore[arg-type]


def as_probabilities(
    policy: PolicyLike,
    state_count: int,
    action_count: int,
    allowed: BoolArray | None = None,
    is_ignored: BoolArray | None = None,
) -> FloatArray:
    """Convert any fixed policy to probabilities [s, a]. None is uniform over the allowed actions.

    The rows of states marked in `is_ignored` are not checked, and become uniform.
    """
    shape = (state_count, action_count)
    if allowed is None:
        allowed = np.ones(shape, bool)
    uniform = allowed / allowed.sum(axis=1, keepdims=True)
    if policy is None:
        return uniform
    array = _tabulate_policy(policy, state_count)
    if array.shape == (state_count,) and np.isin(array, np.arange(action_count)).all():
        array = (array[:, None] == np.arange(action_count)).astype(float)
    is_common_row = array.shape == (action_count,) and action_count != state_count
    if array.shape != shape and not is_common_row:
        raise InputError(
            f"a policy must be probabilities of shape {shape}, or one action below {action_count} for each "
            f"state, but has shape {array.shape}"
        )
    array = np.broadcast_to(array, shape)
    if is_ignored is not None:
        array = np.where(np.reshape(is_ignored, (-1, 1)), uniform, array)
    row_sums = array.sum(axis=1)
    is_invalid = (abs(row_sums - 1) > _ROW_SUM_TOLERANCE) | (array < 0).any(axis=1)
    if is_invalid.any():
        state = is_invalid.argmax()
        raise InputError(f"row {state} of the policy is {array[state]}, expected probabilities that sum to 1")
    is_forbidden = (array > 0) & ~allowed
    if is_forbidden.any():
        state, action = np.argwhere(is_forbidden)[0]
        raise InputError(f"the policy takes action {action} in state {state}, which is not allowed")
    return np.ascontiguousarray(array / row_sums[:, None])
