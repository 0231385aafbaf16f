"""Predict the mean-square error of the values after n samples, from the method's initial θ and its own step sizes.

The error is a bias plus a variance. The bias follows the mean dynamics, which are nonlinear for a greedy target.
The variance is that of an ensemble of deviations, which follow the linearised dynamics driven by Gaussian noise of
the residual's long-run covariance. Both are integrated over geometrically growing intervals of n, by an implicit
method, so the time grows only like log n.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray
from costtogo.diagnostics.equations import DIVERGENCE_THRESHOLD, LinearEquations
from costtogo.diagnostics.first_visits import FirstVisitModel
from costtogo.diagnostics.linearization import Linearization

_DOUBLING_COUNT = 50  # of n
MAX_SAMPLE_COUNT = 2.0**_DOUBLING_COUNT  # 10¹⁵, which takes a year at 30 ns a sample
_INTERVALS_PER_DOUBLING = 4  # the step size is constant in each, which overstates a variance by up to 9%
_ENSEMBLE_SIZE = 256  # gives a variance a standard error of at most 9%
_ASYMPTOTE_TOLERANCE = 0.25  # a variance this close to the exact asymptote is replaced by it
_STAGE_WEIGHT = 1 - math.sqrt(0.5)  # of the two-stage L-stable method of second order (SDIRK2)
_REFINEMENT_RATIO = 4  # of successive intervals in `_refine_deviations`
_RELAXATION_TIME_CONSTANTS = 2  # of the slowest mode, after which its variance is within 2% of the steady one


class PredictedError(NamedTuple):
    sample_count: float
    squared_bias: float  #: including that from features that have not occurred
    variance: float
    is_relaxed: bool  #: whether the variance has stopped building up, so that the error will not rise again

    @property
    def squared_error(self) -> float:
        return self.squared_bias + self.variance


class _LocalDynamics(NamedTuple):
    """The dynamics of θ and the auxiliary vector, stacked, for a step size of one."""

    equations: LinearEquations
    residual_gain: FloatArray
    auxiliary_gain: FloatArray
    jacobian: FloatArray
    noise_gain: FloatArray


def _compute_square_root(covariance: FloatArray) -> FloatArray:
    """Return L with LL' = covariance. Scaling keeps the entries of features in small units accurate."""
    scales = np.sqrt(abs(np.diag(covariance)))
    scales[scales == 0] = 1
    variances, directions = np.linalg.eigh(covariance / np.outer(scales, scales))
    return scales[:, None] * directions * np.sqrt(variances.clip(0))


def _bound_spectral_radius(matrix: FloatArray) -> float:
    """Return the norm of the balanced matrix, which does not grow with the differences between the features' units."""
    balanced, *_ = scipy.linalg.lapack.dgebal(matrix, scale=1)
    return float(abs(balanced).sum(axis=1).max())


class _TransientModel:
    """Integrates the mean, which is column 0 of the state, together with the deviations in the other columns."""

    def __init__(self, linearization: Linearization) -> None:
        steady_state = linearization.steady_state
        self._linearization = linearization
        self._size = steady_state.parameter_count
        self._metric = steady_state.compute_value_metric()
        self._rng = np.random.default_rng(0)
        self._noise_factor = _compute_square_root(linearization.noise)
        initial_theta = linearization.method.make_initial_theta(steady_state.problem)
        self._dynamics = self._linearize_dynamics(initial_theta)
        self._state = np.zeros((len(self._dynamics.jacobian), 1 + _ENSEMBLE_SIZE))
        self._state[: self._size, 0] = initial_theta
        self._elapsed_time = 0.0  # the sum of the step sizes
        self._first_visits = FirstVisitModel(steady_state, linearization.theta)
        # Until its matrix has seen every feature, a matrix gain steps toward the values of a wrong greedy policy.
        self._idle_sample_count = 0.0
        if (
            linearization.method.count_matrices(steady_state.problem)
            and linearization.equations.terms.target.is_greedy
        ):
            self._idle_sample_count = max(self._first_visits.compute_cover_time(), linearization.rank)

    def _linearize_dynamics(self, theta: FloatArray) -> _LocalDynamics:
        equations = self._linearization.mean_equations.fix_target(theta)
        A = equations.compute_secant_matrix(theta)
        residual_gain, auxiliary_gain = equations.update.build_dynamics(equations.terms, A)
        jacobian = np.hstack([residual_gain @ A, auxiliary_gain])
        return _LocalDynamics(
            equations, residual_gain, auxiliary_gain, jacobian, residual_gain @ self._noise_factor
        )

    def _update_dynamics(self) -> None:
        theta = self._state[: self._size, 0]
        equations = self._linearization.mean_equations.fix_target(theta)
        if equations is not self._dynamics.equations or equations.update.transform is not None:
            self._dynamics = self._linearize_dynamics(theta)

    def _compute_step_sizes(self, sample_count: float) -> FloatArray:
        """Return the step size of each row of the state, as a column."""
        step_sizes = self._linearization.step_factor * self._linearization.steps.compute_step_sizes(
            sample_count
        )
        return np.tile(step_sizes, len(self._state) // self._size)[:, None]

    def _compute_drift(self, deviations: FloatArray, length: float) -> FloatArray:
        """Return the deviations' mean update over `length` samples, with new noise."""
        normals = self._rng.standard_normal((self._size, _ENSEMBLE_SIZE))
        return self._dynamics.jacobian @ deviations + self._dynamics.noise_gain @ normals / math.sqrt(length)

    def _factorize_step(self, implicit_steps: FloatArray) -> tuple[FloatArray, FloatArray]:
        matrix = np.eye(len(self._state)) - implicit_steps * self._dynamics.jacobian
        factors, pivots, _ = scipy.linalg.lapack.dgetrf(matrix)
        return factors, pivots

    def _advance_state(self, start: float, end: float) -> FloatArray:
        """Integrate from `start` samples to `end`, and return the sum of the states over them."""
        length = end - start
        middle = (start + end) / 2
        if middle < self._idle_sample_count:
            return length * self._state
        self._update_dynamics()
        dynamics = self._dynamics
        theta, auxiliary = np.split(self._state[:, 0], [self._size])
        mean_drift = dynamics.residual_gain @ dynamics.equations.compute_residual(theta)
        mean_drift += dynamics.auxiliary_gain @ auxiliary
        steps = length * self._compute_step_sizes(middle)
        explicit_change = steps * np.column_stack(
            [mean_drift, self._compute_drift(self._state[:, 1:], length)]
        )

        factors = self._factorize_step(_STAGE_WEIGHT * steps)
        first_change = scipy.linalg.lu_solve(factors, explicit_change, check_finite=False)
        correction = (1 - _STAGE_WEIGHT) / _STAGE_WEIGHT * (first_change - explicit_change)
        second_change = scipy.linalg.lu_solve(factors, explicit_change + correction, check_finite=False)
        first_stage = self._state + _STAGE_WEIGHT * first_change
        self._state += (1 - _STAGE_WEIGHT) * first_change + _STAGE_WEIGHT * second_change
        self._elapsed_time += length * self._linearization.steps.compute_common_step_size(middle)
        return length * ((1 - _STAGE_WEIGHT) * first_stage + _STAGE_WEIGHT * self._state)

    def _refine_deviations(self, sample_count: float, interval_length: float) -> FloatArray:
        """Return the deviations of the last iterate, with the variance of the modes that a long interval smooths out.

        The trapezoidal rule keeps the exact steady variance at any interval, and brings the modes whose time
        constant is near the interval to it. So it is applied with ever shorter intervals.
        """
        deviations = self._state[:, 1:]
        step_sizes = self._compute_step_sizes(sample_count)
        length = interval_length / _REFINEMENT_RATIO
        fastest_rate = _bound_spectral_radius(step_sizes * self._dynamics.jacobian)
        while length * fastest_rate > 1 / _REFINEMENT_RATIO:
            steps = length * step_sizes
            change = steps * self._compute_drift(deviations, length)
            deviations = deviations + scipy.linalg.lu_solve(
                self._factorize_step(steps / 2), change, check_finite=False
            )
            length /= _REFINEMENT_RATIO
        return deviations

    def _compute_mean_square(self, columns: FloatArray) -> float:
        errors = columns[: self._size]
        return max(float(np.vdot(errors, self._metric @ errors)) / errors.shape[1], 0.0)

    def _measure_error(self, sample_count: float, mean: FloatArray, deviations: FloatArray) -> PredictedError:
        linearization = self._linearization
        variance = self._compute_mean_square(deviations)
        asymptote = linearization.error_variance / sample_count
        if (
            linearization.update.is_least_squares
            or abs(variance - asymptote) < _ASYMPTOTE_TOLERANCE * asymptote
        ):
            variance = asymptote
        squared_bias = self._compute_mean_square((mean[: self._size] - linearization.theta)[:, None])
        squared_bias = max(squared_bias, self._first_visits.compute_squared_error(sample_count))
        time_constants = self._elapsed_time * linearization.slowest_rate
        return PredictedError(
            sample_count, squared_bias, variance, time_constants > _RELAXATION_TIME_CONSTANTS
        )

    def iterate_errors(self) -> Iterator[PredictedError]:
        """Yield the errors, up to the divergence of the mean if there is one."""
        previous_sum = self._advance_state(0, 1)
        for doubling in range(_DOUBLING_COUNT):
            counts = np.geomspace(2.0**doubling, 2.0 ** (doubling + 1), _INTERVALS_PER_DOUBLING + 1)
            state_sum = np.zeros_like(self._state)
            for start, end in itertools.pairwise(counts):
                state_sum += self._advance_state(start, end)
                if not abs(self._state).max() < DIVERGENCE_THRESHOLD:
                    return
            sample_count = float(counts[-1])
            if self._linearization.is_averaged:  # over the last three quarters, which are two doublings
                average = (previous_sum + state_sum) / (sample_count - sample_count // 4)
                yield self._measure_error(sample_count, average[:, 0], average[:, 1:])
            else:
                deviations = self._refine_deviations(sample_count, counts[-1] - counts[-2])
                yield self._measure_error(sample_count, self._state[:, 0], deviations)
            previous_sum = state_sum


def _iterate_batch_errors(linearization: Linearization) -> Iterator[PredictedError]:
    first_visits = FirstVisitModel(linearization.steady_state, linearization.theta)
    for doubling in range(_DOUBLING_COUNT):
        sample_count = 2.0 ** (doubling + 1)
        squared_bias = first_visits.compute_squared_error(sample_count)
        if sample_count < linearization.rank:  # the equations are still singular
            squared_bias = first_visits.compute_squared_error(0)
        yield PredictedError(
            sample_count, squared_bias, linearization.error_variance / sample_count, is_relaxed=True
        )


def predict_errors(linearization: Linearization) -> Iterator[PredictedError]:
    """Yield the error of a method that converges, after 2, 4, 8, ... samples."""
    if linearization.method.is_batch:
        return _iterate_batch_errors(linearization)
    return _TransientModel(linearization).iterate_errors()
