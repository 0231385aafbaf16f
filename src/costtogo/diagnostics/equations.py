"""The equations E[ρ·f(D)·v] = 0 that a rule's limit solves, and their root. `MeanUpdate` defines f and v."""

from functools import cached_property

import numpy as np

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import FloatArray
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.diagnostics.terms import TransitionTerms
from costtogo.errors import InputError
from costtogo.rules.mean_update import MeanTarget

DIVERGENCE_THRESHOLD = 1e100  # of a parameter; its square is still far from overflow
_MAX_ITERATION_COUNT = 200  # policy iteration that has not ended by then is cycling
_VALUE_TOLERANCE = 1e-10  # on the relative change of the values in one iteration
_COST_TOLERANCE = 1e-12  # on their absolute change, relative to the largest cost
_RESIDUAL_TOLERANCE = 1e-6  # relative to the mean magnitude of the terms that have to cancel
_PLATEAU_TOLERANCE = (
    0.1  # a step that changes the residual by less than this fraction has passed no large kink
)
_DIFFERENCE_WIDTH = 1e-6  # of central differences, relative to a typical TD error; about ∛(rounding error)
# Of the secant matrix against the Jacobian, which is singular where f saturates. A weight of 1 gives iteratively
# reweighted least squares.
_DAMPING_WEIGHTS = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def _check_output(name: str, output: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    array = as_finite_array(f"the result of MeanUpdate's {name}", output)
    if array.shape != shape:
        raise InputError(f"MeanUpdate's {name} returned shape {array.shape}, expected {shape}")
    return array


def _is_progress(residual: FloatArray, new_residual: FloatArray) -> bool:
    """Return whether a step has halved the residual, or has left it much the same, as where f saturates."""
    norm = np.linalg.norm(residual)
    is_halved = np.linalg.norm(new_residual) <= norm / 2
    return bool(is_halved or np.linalg.norm(new_residual - residual) <= _PLATEAU_TOLERANCE * norm)


def _is_same_target(first: MeanTarget, second: MeanTarget) -> bool:
    if first.probabilities is None or second.probabilities is None:
        return first.probabilities is second.probabilities
    return np.array_equal(first.probabilities, second.probabilities)


class LinearEquations:
    """The residual Aθ - b, for f(D) = D and with the target of some θ held fixed."""

    def __init__(self, terms: TransitionTerms) -> None:
        steady_state = terms.steady_state
        self.terms = terms
        self.steady_state = steady_state
        self.update = steady_state.update
        self.trace_inputs = self.update.compute_trace_inputs(terms)
        #: [transition, parameter], the mean of v
        self.directions = self._compute_directions()
        self._weights = steady_state.distribution.probability * steady_state.importance_ratios

    @cached_property
    def traces(self) -> FloatArray:
        """[node, parameter], the mean of ζ."""
        return self.steady_state.distribution.compute_mean_traces(self.trace_inputs, self.terms.trace_decay)

    def _compute_directions(self) -> FloatArray:
        if self.update.direction is None:
            return self.traces[self.terms.node]
        features = self.steady_state.features[self.terms.node]
        directions = self.update.direction(features, features + self.terms.slopes)
        return _check_output("direction", directions, features.shape)

    def _compute_matrix(self, error_slopes: FloatArray | float) -> FloatArray:
        """Return E[ρ·v·s·(γψ⁺ - ψ)'], for a slope s of f at each transition."""
        return (self.directions.T * (self._weights * error_slopes)) @ self.terms.slopes

    @cached_property
    def _A(self) -> FloatArray:
        return self._compute_matrix(1.0)

    @cached_property
    def _b(self) -> FloatArray:
        return -(self._weights * self.steady_state.cost) @ self.directions

    def compute_errors(self, theta: FloatArray) -> FloatArray:
        """Return f(D) for each transition."""
        return self.compute_td_errors(theta)

    def compute_td_errors(self, theta: FloatArray) -> FloatArray:
        """Return D for each transition."""
        return self.steady_state.cost + self.terms.slopes @ theta

    def compute_error_slopes(self, theta: FloatArray) -> FloatArray:
        """Return the derivative of f at each transition."""
        return np.ones(len(self.directions))

    def compute_residual(self, theta: FloatArray) -> FloatArray:
        """Return E[ρ·f(D)·v]."""
        return self._A @ theta - self._b

    def compute_jacobian(self, theta: FloatArray) -> FloatArray:
        """Return the derivative of the residual."""
        return self._A

    def compute_secant_matrix(self, theta: FloatArray) -> FloatArray:
        """Return a substitute for the Jacobian with which long steps do not overshoot where f saturates."""
        return self._A

    def improve_root(self, theta: FloatArray) -> tuple[FloatArray, bool]:
        """Return a better estimate of the root, and whether it solves these equations."""
        return solve_least_norm(self._A, self._b)


class NonlinearEquations(LinearEquations):
    """The same for a rule's own f. Given the node, the trace is independent of D, so the mean is still exact."""

    def _apply_transform(self, td_errors: FloatArray) -> FloatArray:
        assert self.update.transform is not None
        return _check_output("transform", self.update.transform(td_errors.copy()), td_errors.shape)

    def _compute_width(self, td_errors: FloatArray) -> FloatArray:
        typical_cost = abs(self.steady_state.cost) @ self.steady_state.distribution.probability
        return _DIFFERENCE_WIDTH * (abs(td_errors) + (typical_cost or 1.0))

    def compute_errors(self, theta: FloatArray) -> FloatArray:
        return self._apply_transform(self.compute_td_errors(theta))

    def compute_error_slopes(self, theta: FloatArray) -> FloatArray:
        td_errors = self.compute_td_errors(theta)
        width = self._compute_width(td_errors)
        return (self._apply_transform(td_errors + width) - self._apply_transform(td_errors - width)) / (
            2 * width
        )

    def compute_residual(self, theta: FloatArray) -> FloatArray:
        return (self._weights * self.compute_errors(theta)) @ self.directions

    def compute_jacobian(self, theta: FloatArray) -> FloatArray:
        return self._compute_matrix(self.compute_error_slopes(theta))

    def compute_secant_matrix(self, theta: FloatArray) -> FloatArray:
        td_errors = self.compute_td_errors(theta)
        nonzero_errors = td_errors + np.copysign(self._compute_width(td_errors), td_errors)
        change = self._apply_transform(nonzero_errors) - self._apply_transform(np.zeros_like(td_errors))
        return self._compute_matrix(change / nonzero_errors)

    def improve_root(self, theta: FloatArray) -> tuple[FloatArray, bool]:
        """Take the least damped Newton step that makes progress, or else the most damped one."""
        scale = self._weights @ abs(self.directions)
        scale[scale == 0] = 1
        residual = self.compute_residual(theta)
        jacobian = self.compute_jacobian(theta)
        secant_matrix = self.compute_secant_matrix(theta)
        for damping in _DAMPING_WEIGHTS:
            improved = (
                theta - solve_least_norm((1 - damping) * jacobian + damping * secant_matrix, residual)[0]
            )
            new_residual = self.compute_residual(improved) / scale
            if _is_progress(residual / scale, new_residual):
                break
        error_scale = abs(self.compute_errors(improved)).max() + abs(self.steady_state.cost).max()
        return improved, bool(abs(new_residual).max() <= _RESIDUAL_TOLERANCE * error_scale)


class MeanEquations:
    """A method's equations for one λ, at any θ. They are rebuilt only when the target changes."""

    def __init__(self, steady_state: SteadyState, lam: float) -> None:
        self.steady_state = steady_state
        self.lam = lam
        self._latest: LinearEquations | None = None

    def fix_target(self, theta: FloatArray) -> LinearEquations:
        """Return the equations with the target of this θ."""
        target = self.steady_state.compute_mean_target(theta)
        if self._latest is None or not _is_same_target(target, self._latest.terms.target):
            is_linear = self.steady_state.update.transform is None
            equations_class = LinearEquations if is_linear else NonlinearEquations
            self._latest = equations_class(TransitionTerms(self.steady_state, target, self.lam))
        return self._latest

    def find_root(self) -> FloatArray | None:
        """Return a root, by policy iteration where the target is greedy, or None if that finds none."""
        features = self.steady_state.features
        absolute_tolerance = _COST_TOLERANCE * abs(self.steady_state.cost).max()
        theta = np.zeros(self.steady_state.parameter_count)
        for _ in range(_MAX_ITERATION_COUNT):
            previous_values = features @ theta
            theta, is_solution = self.fix_target(theta).improve_root(theta)
            if not abs(theta).max() < DIVERGENCE_THRESHOLD:
                return None
            if np.allclose(features @ theta, previous_values, _VALUE_TOLERANCE, absolute_tolerance):
                return theta if is_solution else None
        return None
