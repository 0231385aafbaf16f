"""A method's features and policies, bound to a source. This is what the runs of a fit share.

Kernels check no bounds. Every table that they index is sized and checked here against the source's spaces, and
every chunk of a log passes `check_chunk`.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix, check_index_range
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError
from costtogo.features.basis import Basis
from costtogo.features.maps import FeaturesLike
from costtogo.policies import ValueBasedPolicy, as_probabilities
from costtogo.rules.policies import GibbsMixturePolicy, TabularPolicy, UniformPolicy
from costtogo.rules.protocols import BehaviourPolicy, TargetPolicy

# How a control method explores by default, in a run of known and of unknown length.
_DECAYING_EXPLORATION = ValueBasedPolicy(epsilon=0.2, final=0.001)
_CONSTANT_EXPLORATION = ValueBasedPolicy(epsilon=0.1)

#: Fixed probabilities [s, a], of which the last row serves all later states; or a policy that follows values.
type Behaviour = FloatArray | ValueBasedPolicy


class ProblemSettings(NamedTuple):
    """The settings of a method that depend on the source."""

    method_name: str
    learns_q_function: bool
    is_control: bool
    features: FeaturesLike = None
    eligibility: FeaturesLike = None
    auxiliary: FeaturesLike = None
    policy: PolicyLike = None  #: to evaluate
    behaviour: PolicyLike = None
    #: Whether a step needs the allowed actions of no state but the latest.
    reads_only_latest_mask: bool = False


def _get_shape(policy: PolicyLike) -> tuple[int, ...]:
    try:
        return np.shape(policy)  # type: ignore[arg-type]
    except ValueError as error:
        raise InputError(f"policy must have rows of equal length: {error}") from None


class BoundProblem:
    """What `make_rule` is told about the source.

    Attributes:
        parameter_count: The length of θ.
        action_count: The number of actions.
        step_count: The number of transitions in a run, if it is known.
        spaces: The source's states and actions.
    """

    def __init__(self, settings: ProblemSettings, spaces: Spaces, step_count: int | None) -> None:
        self.settings = settings
        follows_own_values = settings.behaviour is None or isinstance(settings.behaviour, ValueBasedPolicy)
        if spaces.action_mask is not None and (settings.policy is not None or not follows_own_values):
            spaces = dataclasses.replace(
                spaces, allowed=None, action_mask=None
            )  # a stated policy is taken as it is
        self.spaces = spaces
        self.step_count = step_count
        self.uses_actions = settings.learns_q_function or settings.policy is not None
        self.action_count = self._count_actions()
        self.basis = Basis(
            settings.features,
            self._get_state_space(),
            self.action_count if settings.learns_q_function else None,
        )
        self._set_action_count(self.basis.action_count or self.action_count)
        self.parameter_count = self.basis.parameter_count
        #: The eligibility or auxiliary features if there are any, else `basis`.
        self.second_basis = self._bind_second_features()
        #: [s, a]: zero where an action is allowed, else infinite. The last row serves all later states.
        self.action_mask = self._get_action_mask()
        self.behaviour = self._resolve_behaviour()  #: None if it is unknown
        self.is_closed_loop = isinstance(self.behaviour, ValueBasedPolicy)
        self._fixed_policy: BehaviourPolicy = UniformPolicy(self.action_count)
        if isinstance(self.behaviour, np.ndarray) and np.ptp(self.behaviour):
            self._fixed_policy = TabularPolicy.from_probabilities(self.behaviour)
        self.importance_ratios = self._compute_importance_ratios()

    def make_requirement_error(self, requirement: str) -> InputError:
        return InputError(f"{self.settings.method_name} needs {requirement}")

    def _count_actions(self) -> int:
        space = self.spaces.action
        if space is None or not space.cardinality:
            if self.uses_actions or (self.spaces.is_interactive and space):
                raise self.make_requirement_error(
                    "actions of an integer type; real inputs suit HDP, DHP, ADHDP and ADDHP"
                )
            return 1
        policy_shape = _get_shape(self.settings.policy)
        if len(policy_shape) == 2 and not space.is_cardinality_known:  # a log may miss the last actions
            return max(space.cardinality, policy_shape[1])
        return space.cardinality

    def _set_action_count(self, action_count: int) -> None:
        if (
            action_count != self.action_count
            and self.spaces.action
            and self.spaces.action.is_cardinality_known
        ):
            raise InputError(f"features has {action_count} actions, but the source has {self.action_count}")
        self.action_count = action_count

    def _get_state_space(self) -> Space:
        space = self.spaces.state
        policy_shape = _get_shape(self.settings.policy)
        if space.cardinality and not space.is_cardinality_known and len(policy_shape) in (1, 2):
            return Space(max(space.cardinality, policy_shape[0]))  # a log may miss the last states
        return space

    def _bind_second_features(self) -> Basis:
        basis = self.basis
        is_eligibility = self.settings.eligibility is not None
        name = "eligibility" if is_eligibility else "auxiliary"
        features = self.settings.eligibility if is_eligibility else self.settings.auxiliary
        if features is None:
            return basis
        second = Basis(features, basis.space, basis.action_count)
        if (second.state_count or 0) < (basis.state_count or 0):
            raise InputError(
                f"{name} must have one row per state: expected {basis.state_count} rows, got {second.state_count}"
            )
        if is_eligibility and second.parameter_count != basis.parameter_count:
            raise InputError(
                f"eligibility must have one column per feature: "
                f"expected {basis.parameter_count}, got {second.parameter_count}"
            )
        return second

    def _get_action_mask(self) -> FloatArray:
        spaces = self.spaces
        if spaces.action_mask is None:
            return (
                np.zeros((1, self.action_count))
                if spaces.allowed is None
                else np.where(spaces.allowed, 0, np.inf)
            )
        if self.settings.learns_q_function and not (
            self.basis.state_count or self.settings.reads_only_latest_mask
        ):
            raise self.make_requirement_error(
                "discrete observations to respect action masks; for real-valued ones use Sarsa, or QLearning with lam=0"
            )
        return spaces.action_mask

    def as_probabilities(self, policy: PolicyLike) -> FloatArray:
        """Convert a fixed policy to probabilities [s, a]. For real-valued states there is one row."""
        if self.basis.state_count is None and (callable(policy) or len(_get_shape(policy)) > 1):
            raise InputError(
                "with real-valued states a policy is one row of probabilities, or like Greedy(of=result)"
            )
        state_count = self.basis.state_count or 1
        return as_probabilities(
            policy, state_count, self.action_count, self.spaces.allowed, self.spaces.terminal
        )

    def _is_value_based(self, policy: PolicyLike) -> bool:
        """Return whether the policy has to be computed from values at each step, and cannot be tabulated."""
        return isinstance(policy, ValueBasedPolicy) and (policy.of is None or self.basis.state_count is None)

    def _as_behaviour(self, policy: PolicyLike) -> Behaviour:
        if isinstance(policy, ValueBasedPolicy) and self._is_value_based(policy):
            if not self.settings.learns_q_function:
                raise self.make_requirement_error(
                    "a fixed behaviour, since it has no Q-function to be greedy about"
                )
            return policy
        return self.as_probabilities(policy)

    def _resolve_behaviour(self) -> Behaviour | None:
        given = [policy for policy in (self.spaces.policy, self.settings.behaviour) if policy is not None]
        behaviours = list(map(self._as_behaviour, given))
        if len(behaviours) == 2 and not _is_same_behaviour(*behaviours):
            raise InputError("behaviour differs from the simulator's policy; give only one of the two")
        if behaviours:
            return behaviours[0]
        if not self.spaces.is_interactive:
            return None
        if self.spaces.default_policy is not None:
            return self.as_probabilities(self.spaces.default_policy)
        if self.settings.is_control:
            return _DECAYING_EXPLORATION if self.step_count else _CONSTANT_EXPLORATION
        if self.spaces.action_mask is not None:
            return ValueBasedPolicy(epsilon=1.0)  # uniform over the actions that each step allows
        return np.full((1, self.action_count), 1 / self.action_count)

    def _compute_importance_ratios(self) -> FloatArray:
        """Return ρ[s, a], or an empty array unless the state values of another policy are learned."""
        if self.settings.policy is None or self.settings.learns_q_function:
            return np.empty((0, 0))
        if not isinstance(self.behaviour, np.ndarray) or self.basis.state_count is None:
            raise self.make_requirement_error(
                "finitely many states and the probabilities `behaviour` to evaluate another policy"
            )
        target = self.as_probabilities(self.settings.policy)
        is_uncovered = (target > 0) & (self.behaviour == 0)
        if is_uncovered.any():
            state, action = np.argwhere(is_uncovered)[0]
            raise InputError(
                f"the behaviour never takes action {action} in state {state}, but the policy does"
            )
        return target / np.where(target > 0, self.behaviour, 1)

    def make_behaviour_policy(self, theta: FloatArray, state: RunState) -> BehaviourPolicy:
        """Make the component that chooses a run's actions."""
        if isinstance(self.behaviour, ValueBasedPolicy):
            return self.make_target_policy(self.behaviour, theta, state)
        return self._fixed_policy

    def make_target_policy(self, policy: PolicyLike, theta: FloatArray, state: RunState) -> TargetPolicy:
        """Make the component for any policy, which may follow the run's own `theta`."""
        if not (isinstance(policy, ValueBasedPolicy) and self._is_value_based(policy)):
            return TabularPolicy.from_probabilities(self.as_probabilities(policy))
        if policy.of is not None:
            theta = np.array(policy.of.theta, float)
            if theta.shape != (self.parameter_count,):
                raise InputError("a policy can follow only the result of one run with the same features")
        return GibbsMixturePolicy(
            theta=theta,
            action_mask=self.action_mask,
            epsilon=policy.epsilon,
            epsilon_change=policy.compute_epsilon_change(self.step_count),
            temperature=policy.temperature,
            probabilities=state.declare_array("probabilities", self.action_count, is_scratch=True),
        )

    def check_chunk(self, chunk: Transitions) -> None:
        """Raise an error unless every state and action of the chunk has a row in the tables."""
        basis = self.basis
        if basis.state_count:
            remedy = (
                "; if the log comes in chunks, give the number as features=Tabular(states)"
                if basis.is_tabular
                else ""
            )
            check_index_range("state", chunk.state, basis.state_count, remedy)
            check_index_range("next_state", chunk.next_state, basis.state_count, remedy)
        elif as_float_matrix(chunk.state[:1]).shape[1] != basis.space.size:
            raise InputError(
                f"a state must have {basis.space.size} entries, but state has shape {chunk.state.shape}"
            )
        if self.uses_actions:
            if chunk.action is None:
                raise self.make_requirement_error("the actions that were taken, as `action`")
            check_index_range("action", chunk.action, self.action_count)


def _is_same_behaviour(first: Behaviour, second: Behaviour) -> bool:
    if isinstance(first, ValueBasedPolicy) and isinstance(second, ValueBasedPolicy):
        return vars(first) == vars(second)
    return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.allclose(first, second)
