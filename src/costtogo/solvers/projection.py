"""The exact limits of linear TD methods on a finite MDP, and the measures of their error.

ψ and ψ⁺ are the features of a state and of its successor, ζ is the eligibility trace, and c is the cost.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, check_range
from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray, Matrix
from costtogo.core.spaces import Space
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError
from costtogo.features.basis import Basis
from costtogo.features.maps import FeaturesLike
from costtogo.models.finite import FiniteMDP
from costtogo.models.finite_outcomes import expand_row_offsets
from costtogo.solvers.bellman import build_episodic_chain
from costtogo.solvers.chains import Resolvent, build_policy_chain, compute_stationary_distribution, to_dense
from costtogo.solvers.dynamic_programming import solve

_FEATURE_MATRIX_COPY_COUNT = 4  # the features, their differences, their traces and a temporary array


class _TransitionTerms(NamedTuple):
    """One row for each possible transition."""

    probability: FloatArray
    cost: FloatArray
    feature_difference: FloatArray  #: γψ⁺ - ψ


def _fit_least_squares(regressors: FloatArray, target: FloatArray, weights: FloatArray) -> FloatArray:
    gram = regressors.T @ (weights[:, None] * regressors)
    return solve_least_norm(gram, regressors.T @ (weights * target))[0]


@dataclass(frozen=True, repr=False)
class Projection:
    """The values of a policy in relation to the span of some features. Expectations are under `weights`."""

    mdp: FiniteMDP
    chances: FloatArray  #: [s, a], the action probabilities
    features: FloatArray  #: [s, d]
    weights: FloatArray  #: [s], the distribution of the state
    discount: float
    lam: float

    @cached_property
    def _transition_matrix(self) -> Matrix:
        return build_policy_chain(self.mdp.continuing, self.chances)

    @cached_property
    def _cost(self) -> FloatArray:
        return (self.chances * self.mdp.cost).sum(axis=1)

    @cached_property
    def _feature_differences(self) -> FloatArray:
        """E[γψ⁺ - ψ] in each state."""
        return self.discount * self._transition_matrix @ self.features - self.features

    @cached_property
    def _weighted_traces(self) -> FloatArray:
        """E[ζ] in each state, times the state's weight."""
        weighted_features = self.weights[:, None] * self.features
        return Resolvent()(self._transition_matrix.T, weighted_features, self.discount * self.lam)

    @cached_property
    def _transition_terms(self) -> _TransitionTerms:
        outcomes = self.mdp.outcomes
        pairs = expand_row_offsets(outcomes.row_offsets)
        probability = (self.weights[:, None] * self.chances).ravel()[pairs] * outcomes.probability
        next_discount = np.where(outcomes.terminated, 0, self.discount)
        next_features = next_discount[:, None] * self.features[outcomes.next_state]
        features = self.features[pairs // self.mdp.actions]
        return _TransitionTerms(probability, outcomes.cost, next_features - features)

    @property
    def A(self) -> FloatArray:
        """E[ζ(γψ⁺ - ψ)']"""
        return self._weighted_traces.T @ self._feature_differences

    @property
    def b(self) -> FloatArray:
        """-E[ζc]"""
        return -self._weighted_traces.T @ self._cost

    @cached_property
    def theta(self) -> FloatArray:
        """The projected fixed point A⁻¹b, to which TD(λ) and LSTD(λ) converge."""
        return solve_least_norm(self.A, self.b)[0]

    @property
    def value(self) -> FloatArray:
        """The value of each state at `theta`."""
        return self.features @ self.theta

    @cached_property
    def true_value(self) -> FloatArray:
        """The exact value of each state."""
        return solve(self.mdp, self.discount, self.chances).value

    @property
    def msbe_theta(self) -> FloatArray:
        """The parameters that minimise `msbe`."""
        return _fit_least_squares(-self._feature_differences, self._cost, self.weights)

    @property
    def mstd_theta(self) -> FloatArray:
        """The parameters that minimise `mstd`."""
        terms = self._transition_terms
        return _fit_least_squares(-terms.feature_difference, terms.cost, terms.probability)

    @property
    def nearest_theta(self) -> FloatArray:
        """The parameters that minimise `distance`."""
        return _fit_least_squares(self.features, self.true_value, self.weights)

    def _as_parameters(self, theta: ArrayLike) -> FloatArray:
        parameters = np.atleast_1d(as_finite_array("theta", theta))
        feature_count = self.features.shape[1]
        if parameters.shape[-1] != feature_count:
            raise InputError(
                f"theta must have shape (..., {feature_count}), but has shape {parameters.shape}"
            )
        return parameters

    def _compute_bellman_error(self, theta: ArrayLike) -> FloatArray:
        return self._cost + self._as_parameters(theta) @ self._feature_differences.T

    def msbe(self, theta: ArrayLike) -> FloatArray:
        """Compute the mean-square Bellman error.

        Args:
            theta: Parameters of shape (..., d).

        Returns:
            The error of each parameter vector.
        """
        return self._compute_bellman_error(theta) ** 2 @ self.weights

    def projected_bellman_error(self, theta: ArrayLike) -> FloatArray:
        """Compute the mean square of the Bellman error's projection on the features.

        Args:
            theta: Parameters of shape (..., d).

        Returns:
            The error of each parameter vector.
        """
        moments = (self._compute_bellman_error(theta) * self.weights) @ self.features
        gram = self.features.T @ (self.weights[:, None] * self.features)
        coefficients, _ = solve_least_norm(gram, moments.reshape(-1, len(gram)).T)
        return (moments * coefficients.T.reshape(moments.shape)).sum(axis=-1)

    def mstd(self, theta: ArrayLike) -> FloatArray:
        """Compute the mean-square temporal difference.

        Args:
            theta: Parameters of shape (..., d).

        Returns:
            The error of each parameter vector.
        """
        terms = self._transition_terms
        td_errors = terms.cost + self._as_parameters(theta) @ terms.feature_difference.T
        return td_errors**2 @ terms.probability

    def distance(self, theta: ArrayLike) -> FloatArray:
        """Compute the root-mean-square distance from the true value.

        Args:
            theta: Parameters of shape (..., d).

        Returns:
            The distance of each parameter vector.
        """
        errors = self._as_parameters(theta) @ self.features.T - self.true_value
        return np.sqrt(errors**2 @ self.weights)


def project(
    mdp: FiniteMDP,
    features: FeaturesLike = None,
    *,
    discount: float,
    lam: float = 0.0,
    policy: PolicyLike = None,
    weights: ArrayLike | None = None,
) -> Projection:
    """Compute the exact TD(λ) fixed point of a policy, and the measures of its error.

    Args:
        mdp: The model.
        features: A matrix [s, d], a feature map or a function of the state. The default is tabular.
        discount: γ, in [0, 1].
        lam: λ, in [0, 1].
        policy: A policy in any form that `FiniteMDP.chances` accepts. The default is uniform.
        weights: The distribution of the state, as in off-policy data. The default is the policy's steady state.

    Returns:
        The projection, whose members are computed on demand.

    >>> import costtogo as ctg
    >>> mdp, discount, features, *_ = ctg.problems.msbe_versus_mstd()
    >>> exact = project(mdp, features, discount=discount)
    >>> print(exact.msbe_theta, exact.mstd_theta)
    [5.] [3.75]
    """
    discount = check_range("discount", discount, 0, 1)
    lam = check_range("lam", lam, 0, 1)
    action_probabilities = mdp.chances(policy)
    basis = Basis(features, Space.of_indices(mdp.states), None)
    number_count = _FEATURE_MATRIX_COPY_COUNT * mdp.states * basis.parameter_count
    check_memory("a dense matrix of these features", number_count, "use fewer features, or `solve`")
    if weights is None:
        P, termination_probability = build_episodic_chain(mdp, action_probabilities)
        weights = compute_stationary_distribution(P, mdp.start, termination_probability)
    state_weights = as_finite_array("weights", weights)
    if state_weights.shape != (mdp.states,) or (state_weights < 0).any() or not state_weights.any():
        raise InputError(
            f"weights must be {mdp.states} non-negative numbers with a positive sum, but is {state_weights}"
        )
    distribution = state_weights / state_weights.sum()
    return Projection(mdp, action_probabilities, to_dense(basis.matrix), distribution, discount, lam)
