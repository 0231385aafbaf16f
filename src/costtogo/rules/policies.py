"""Compiled policies."""

import math
from typing import NamedTuple

import numpy as np

from costtogo._compiler.random import RngState, draw_uniform
from costtogo._compiler.vectors import DenseVector, as_dense_vector
from costtogo._utils.types import FloatArray
from costtogo.features.lookup import FeatureTable, get_vector
from costtogo.models.sampling import compute_cumulative_probabilities, draw_from_row
from costtogo.policies import ValueBasedPolicy
from costtogo.rules.operations import dot, get_mask_row
from costtogo.rules.protocols import compute_probabilities


class UniformPolicy(NamedTuple):
    action_count: int

    def sample_action(self, features: FeatureTable, state: int, step_index: int, rng_state: RngState) -> int:
        return int(draw_uniform(rng_state) * self.action_count) if self.action_count > 1 else 0


class TabularPolicy(NamedTuple):
    probabilities: FloatArray  # [s, a]; the last row serves all later states
    cumulative: FloatArray

    @classmethod
    def from_probabilities(cls, probabilities: FloatArray) -> TabularPolicy:
        return cls(np.ascontiguousarray(probabilities), compute_cumulative_probabilities(probabilities))

    def compute_probabilities(self, features: FeatureTable, state: int, step_index: int) -> DenseVector:
        return as_dense_vector(self.probabilities[min(state, len(self.probabilities) - 1)])

    def sample_action(self, features: FeatureTable, state: int, step_index: int, rng_state: RngState) -> int:
        return draw_from_row(self.cumulative, min(state, len(self.cumulative) - 1), rng_state)

    def tabulate_probabilities(self, feature_tensor: FloatArray) -> FloatArray:
        return np.broadcast_to(self.probabilities, feature_tensor.shape[:2])


class GibbsMixturePolicy(NamedTuple):
    """A Gibbs policy mixed with the uniform one. At temperature zero it is ε-greedy, with ties broken at random."""

    theta: FloatArray
    action_mask: FloatArray
    epsilon: float
    epsilon_change: float  # per step
    temperature: float
    probabilities: FloatArray  # scratch

    def compute_probabilities(self, features: FeatureTable, state: int, step_index: int) -> DenseVector:
        out = self.probabilities
        mask_row = get_mask_row(self.action_mask, state)
        least_value = np.inf
        allowed_count = 0
        for action in range(len(out)):
            out[action] = (
                dot(get_vector(features, state, action), self.theta) + self.action_mask[mask_row, action]
            )
            least_value = min(least_value, out[action])
            allowed_count += self.action_mask[mask_row, action] == 0
        total_weight = 0.0
        for action in range(len(out)):
            if self.temperature:
                out[action] = math.exp((least_value - out[action]) / self.temperature)
            else:
                out[action] = out[action] == least_value
            total_weight += out[action]
        epsilon = self.epsilon + self.epsilon_change * step_index
        gibbs_factor = (1 - epsilon) / total_weight
        uniform_probability = epsilon / allowed_count
        for action in range(len(out)):
            is_allowed = self.action_mask[mask_row, action] == 0
            out[action] = gibbs_factor * out[action] + uniform_probability * is_allowed
        return as_dense_vector(out)

    def sample_action(self, features: FeatureTable, state: int, step_index: int, rng_state: RngState) -> int:
        probabilities = compute_probabilities(self, features, state, step_index).values
        remainder = draw_uniform(rng_state)
        selected = 0
        for action in range(len(probabilities)):
            selected = action if remainder >= 0 and probabilities[action] > 0 else selected
            remainder -= probabilities[action]
        return selected

    def tabulate_probabilities(self, feature_tensor: FloatArray) -> FloatArray:
        policy = ValueBasedPolicy(self.epsilon, temperature=self.temperature)
        return policy.chances(feature_tensor @ self.theta + self.action_mask)
