"""A linear method's mean dynamics and noise near its fixed point."""

import math
from functools import cached_property

import numpy as np
import scipy.linalg

from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import FloatArray
from costtogo.diagnostics.equations import MeanEquations
from costtogo.diagnostics.noise import compute_residual_noise
from costtogo.diagnostics.stability import Stability, analyze_stability, compute_iterate_covariance
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.diagnostics.steps import MeanSteps

_RANK_TOLERANCE = 1e-10  # a smaller eigenvalue of the features' correlation matrix is rounding error
_AVERAGED_FRACTION = 0.75  # of the iterates; Polyak averaging leaves out the first quarter
_MIN_TRACE_FORGETTING = 0.01  # added to 1 - γλ, so that an undiscounted λ = 1 has a safe step too


def _find_null_directions(steady_state: SteadyState) -> FloatArray:
    """Return, as columns, the directions of θ that change no value in the steady state."""
    norms = np.sqrt(np.diag(steady_state.gram))
    norms[norms == 0] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(steady_state.compute_value_metric() / np.outer(norms, norms))
    return eigenvectors[:, eigenvalues < _RANK_TOLERANCE] / norms[:, None]


def _compute_complement(directions: FloatArray) -> FloatArray:
    """Return orthonormal columns that are orthogonal to the columns of `directions`."""
    if not directions.size:
        return np.eye(len(directions))
    return scipy.linalg.null_space((directions / abs(directions).max(axis=0)).T)


class Linearization:
    """The dynamics at the fixed point, or at θ = 0 if there is none.

    Attributes:
        root: The fixed point, or None.
        jacobian: The derivative of the residual.
        A: The derivative of the mean update.
        span: Orthonormal columns for the directions of θ that change some value.
    """

    def __init__(self, steady_state: SteadyState) -> None:
        self.steady_state = steady_state
        self.method = steady_state.method
        self.update = steady_state.update
        self.steps = MeanSteps(steady_state)
        self.mean_equations = MeanEquations(steady_state, self.method.lam)
        self.root = self.mean_equations.find_root()
        self.theta = np.zeros(steady_state.parameter_count) if self.root is None else self.root
        self.equations = self.mean_equations.fix_target(self.theta)
        self.jacobian = self.equations.compute_jacobian(self.theta)
        self._gain = self.steps.scale_gain(self.update.compute_gain(self.equations.terms, self.jacobian))
        self.A = self._gain @ self.jacobian
        self.step_factor = self.update.step_fraction / self.update.compute_step_divisor(self.equations.terms)

        null_directions = _find_null_directions(steady_state)
        self.span = _compute_complement(null_directions)
        self.rank = self.span.shape[1]
        self.reduced_A = self.span.T @ self.A @ self.span
        # In the coordinates of these columns, the default step gives all parameters the same rate.
        rate_roots = np.sqrt(self.steps.default_rates)[:, None]
        self._scaled_span = rate_roots * _compute_complement(null_directions / rate_roots)
        self._scaled_A = self._scaled_span.T @ self.A @ self._scaled_span

    @cached_property
    def stability(self) -> Stability:
        """Of the mean update with one step size for all parameters."""
        return analyze_stability(self.update.step_fraction * self.reduced_A)

    @cached_property
    def slowest_rate(self) -> float:
        """The decay rate of the slowest mode under the method's own rates, or zero if a mode does not decay."""
        return 0.5 / analyze_stability(self.step_factor * self._scaled_A).min_step_gain

    @cached_property
    def converges(self) -> bool:
        """Whether the method converges from near the fixed point, for small enough step sizes."""
        if self.root is None:
            return False
        if self.method.is_batch:
            return True
        return self.slowest_rate > 0 and self._is_auxiliary_vector_stable()

    def _is_auxiliary_vector_stable(self) -> bool:
        """Return whether θ and the rule's auxiliary vector, if it has one, are stable together."""
        dynamics = self.update.build_dynamics(self.equations.terms, self.jacobian)
        if not dynamics.auxiliary_gain.size:
            return True
        joint_A = np.hstack([dynamics.residual_gain @ self.jacobian, dynamics.auxiliary_gain])
        joint_span = scipy.linalg.block_diag(self.span, self.span)
        return analyze_stability(joint_span.T @ joint_A @ joint_span).is_stable

    @cached_property
    def noise(self) -> FloatArray:
        """The long-run covariance of the residual."""
        return compute_residual_noise(self.equations, self.theta)

    @cached_property
    def is_averaged(self) -> bool:
        """Whether the result is the Polyak average of the iterates."""
        return not self.method.is_batch and self.method.is_averaged(self.steady_state.problem)

    @cached_property
    def covariance(self) -> FloatArray | None:
        """n times the covariance of the result, or None if its error does not fall like 1/√n."""
        if not self.converges:
            return None
        if self.update.is_least_squares or self.is_averaged:
            inverse, _ = solve_least_norm(self.jacobian, np.eye(len(self.jacobian)))
            least_covariance = inverse @ self.noise @ inverse.T
            return least_covariance if self.update.is_least_squares else least_covariance / _AVERAGED_FRACTION
        noise_gain = self.step_factor * self._scaled_span.T @ self._gain
        covariance = compute_iterate_covariance(
            self.steps.schedule, self.step_factor * self._scaled_A, noise_gain @ self.noise @ noise_gain.T
        )
        return None if covariance is None else self._scaled_span @ covariance @ self._scaled_span.T

    @cached_property
    def error_variance(self) -> float:
        """The limit of n times the mean-square error of the values. Relative values are compared up to a constant."""
        if self.covariance is None:
            return math.inf
        return max(float(np.vdot(self.covariance, self.steady_state.compute_value_metric())), 0.0)

    def compute_safe_step(self) -> float:
        """Return a constant step size at which neither the mean nor a single sample overshoots."""
        steady_state = self.steady_state
        terms = self.equations.terms
        feature_norms = np.linalg.norm(steady_state.features, axis=1)[terms.node]
        slope_norms = np.maximum(np.linalg.norm(terms.slopes, axis=1), feature_norms)
        direction_norms = np.linalg.norm(self.equations.directions, axis=1)
        sample_gains = steady_state.importance_ratios * direction_norms * slope_norms
        max_error_slope = abs(self.equations.compute_error_slopes(self.theta)).max()
        max_sample_gain = sample_gains.max() * max_error_slope * self.update.get_step_size_ratio()
        if not max_sample_gain:
            return self.stability.safe_step
        trace_forgetting = 1 - self.method.discount * self.method.lam + _MIN_TRACE_FORGETTING
        return float(min(self.stability.safe_step, trace_forgetting / (2 * max_sample_gain)))
