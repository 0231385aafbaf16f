"""The terms of a temporal-difference update in the steady state. A rule builds its mean update from them."""

import numpy as np
import scipy.sparse

from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import FloatArray
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.rules.mean_update import MeanTarget, MeanTerms


class TransitionTerms(MeanTerms):
    """The terms for one target and one λ. `MeanTerms` documents them."""

    def __init__(self, steady_state: SteadyState, target: MeanTarget, lam: float) -> None:
        distribution = steady_state.distribution
        discount = steady_state.method.discount
        self.steady_state = steady_state
        self.target = target
        self.lam = lam
        self.node = distribution.node
        self.eligibility = steady_state.eligibility
        self.gram = steady_state.gram
        self.slopes = self._compute_next_features()
        self.slopes *= np.where(distribution.terminated, 0.0, discount)[:, None]
        self.slopes -= steady_state.features[distribution.node]

        self._previous_discount = np.where(
            distribution.ends_episode, 0.0, discount * steady_state.importance_ratios
        )
        coefficients = np.broadcast_to(target.trace_coefficients, steady_state.feature_tensor.shape[:2])
        node_coefficients = coefficients[distribution.state, steady_state.feature_action]
        #: [transition], the factor of the trace on the way to the next node
        self.trace_decay = lam * self._previous_discount * node_coefficients[distribution.next_node]

    def _compute_next_features(self) -> FloatArray:
        distribution = self.steady_state.distribution
        feature_tensor = self.steady_state.feature_tensor
        if self.target.probabilities is None:
            next_action = self.steady_state.feature_action[distribution.next_node]
            return feature_tensor[distribution.next_state, next_action]
        return np.einsum("sa,sad->sd", self.target.probabilities, feature_tensor)[distribution.next_state]

    def compute_second_moment(self, node_values: FloatArray) -> FloatArray:
        return self.steady_state.compute_second_moment(node_values)

    def compute_follow_on_traces(self) -> FloatArray:
        ones = np.ones((len(self.eligibility), 1))
        return self.steady_state.distribution.compute_mean_traces(ones, self._previous_discount)[:, 0]

    def average_by_state(self, transition_values: FloatArray) -> FloatArray:
        distribution = self.steady_state.distribution
        state = distribution.state[self.node]
        conditional_probability = (
            distribution.probability / np.bincount(state, distribution.probability)[state]
        )
        averaging = scipy.sparse.csr_array((conditional_probability, (state, np.arange(len(state)))))
        return (averaging @ transition_values)[distribution.state]

    def regress_on_eligibility(self, transition_values: FloatArray) -> FloatArray:
        distribution = self.steady_state.distribution
        weighted = self.eligibility.T * distribution.node_probability
        moments = weighted @ distribution.average_by_node(transition_values)
        coefficients, _ = solve_least_norm(weighted @ self.eligibility, moments)
        return self.eligibility @ coefficients
