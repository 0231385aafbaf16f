"""Targets: the next action that was taken, the greedy one, or the expectation under a policy."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.vectors import as_unsigned_index
from costtogo._utils.types import FloatArray
from costtogo.features.lookup import get_vector
from costtogo.policies import Greedy
from costtogo.rules.mean_update import MeanTarget
from costtogo.rules.operations import dot, select_greedy_action
from costtogo.rules.protocols import (
    LearnerState,
    Preconditioner,
    TargetPolicy,
    Transition,
    add_with_rates,
    compute_probabilities,
)


class SampledTarget(NamedTuple):
    ratios: FloatArray  # ρ[s, a]; empty if the behaviour itself is evaluated

    def evaluate_target(self, learner: LearnerState, transition: Transition) -> float:
        return dot(
            get_vector(learner.next_features, transition.next_state, transition.next_action), learner.theta
        )

    def add_target_features(
        self,
        learner: LearnerState,
        transition: Transition,
        preconditioner: Preconditioner,
        scale: float,
        array: FloatArray,
    ) -> None:
        vector = get_vector(learner.next_features, transition.next_state, transition.next_action)
        add_with_rates(preconditioner, vector, scale, array)

    def get_trace_coefficient(self, learner: LearnerState, transition: Transition) -> float:
        return 1.0

    def get_target_ratio(self, transition: Transition) -> float:
        if not len(self.ratios):
            return 1.0
        return self.ratios[as_unsigned_index(transition.state), as_unsigned_index(transition.action)]

    def compute_mean_target(self, feature_tensor: FloatArray, theta: FloatArray) -> MeanTarget:
        return MeanTarget(None, np.ones((1, 1)))


class GreedyTarget(NamedTuple):
    """A non-greedy action cuts the trace, as in Watkins' Q(λ)."""

    action_mask: FloatArray

    def evaluate_target(self, learner: LearnerState, transition: Transition) -> float:
        _, value = select_greedy_action(
            learner.next_features, transition.next_state, learner.theta, self.action_mask
        )
        return value

    def add_target_features(
        self,
        learner: LearnerState,
        transition: Transition,
        preconditioner: Preconditioner,
        scale: float,
        array: FloatArray,
    ) -> None:
        action, _ = select_greedy_action(
            learner.next_features, transition.next_state, learner.theta, self.action_mask
        )
        add_with_rates(
            preconditioner, get_vector(learner.next_features, transition.next_state, action), scale, array
        )

    def get_trace_coefficient(self, learner: LearnerState, transition: Transition) -> float:
        value = dot(get_vector(learner.features, transition.state, transition.action), learner.theta)
        _, least_value = select_greedy_action(
            learner.features, transition.state, learner.theta, self.action_mask
        )
        return 1.0 if value <= least_value else 0.0

    def get_target_ratio(self, transition: Transition) -> float:
        return 1.0

    def compute_mean_target(self, feature_tensor: FloatArray, theta: FloatArray) -> MeanTarget:
        probabilities = Greedy().chances(feature_tensor @ theta + self.action_mask)
        return MeanTarget(probabilities, (probabilities > 0).astype(float), is_greedy=True)


class ExpectedTarget(NamedTuple):
    """The trace coefficient is min(1, π / divisor): Retrace for the behaviour, tree backup for 1, and 1 for 0."""

    policy: TargetPolicy
    divisors: FloatArray  # [s, a]; the last row serves all later states

    def evaluate_target(self, learner: LearnerState, transition: Transition) -> float:
        table = learner.next_features
        probabilities = compute_probabilities(
            self.policy, table, transition.next_state, transition.step_index
        ).values
        value = 0.0
        for action in range(len(probabilities)):
            value += probabilities[action] * dot(
                get_vector(table, transition.next_state, action), learner.theta
            )
        return value

    def add_target_features(
        self,
        learner: LearnerState,
        transition: Transition,
        preconditioner: Preconditioner,
        scale: float,
        array: FloatArray,
    ) -> None:
        table = learner.next_features
        probabilities = compute_probabilities(
            self.policy, table, transition.next_state, transition.step_index
        ).values
        for action in range(len(probabilities)):
            vector = get_vector(table, transition.next_state, action)
            add_with_rates(preconditioner, vector, scale * probabilities[action], array)

    def get_trace_coefficient(self, learner: LearnerState, transition: Transition) -> float:
        divisor = self.divisors[min(transition.state, len(self.divisors) - 1), transition.action]
        if divisor == 0:
            return 1.0
        probabilities = compute_probabilities(
            self.policy, learner.features, transition.state, transition.step_index
        ).values
        return min(1.0, probabilities[transition.action] / divisor)

    def get_target_ratio(self, transition: Transition) -> float:
        return 1.0

    def compute_mean_target(self, feature_tensor: FloatArray, theta: FloatArray) -> MeanTarget:
        probabilities = self.policy.tabulate_probabilities(feature_tensor)
        is_corrected = self.divisors > 0
        ratios = probabilities / np.where(is_corrected, self.divisors, 1)
        return MeanTarget(probabilities, np.where(is_corrected, np.minimum(1, ratios), 1))
