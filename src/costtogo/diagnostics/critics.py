"""Diagnose a quadratic critic from its mean dynamics near the optimum.

W is the critic, P or H, and v its argument, x or z = (x, u). Vectors over W are in the layout of `pack_symmetric`.
"""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.gradient import make_default_schedule
from costtogo.algorithms.critics.methods import HDP, Critic
from costtogo.algorithms.critics.recursion import build_state_input_map
from costtogo.algorithms.critics.statistics import (
    compute_quadratic_features,
    pack_symmetric,
    unpack_symmetric,
)
from costtogo.backends.feedback_loop import FixedGain, run_feedback_loop
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.diagnostics.diagnosis import Diagnosis
from costtogo.diagnostics.stability import (
    analyze_stability,
    compute_condition_number,
    compute_iterate_covariance,
    compute_least_correlation_eigenvalue,
)
from costtogo.models.linear_quadratic import LinearQuadratic, LinearSimulator
from costtogo.runtime.fit import fit
from costtogo.runtime.runs import check_algorithm
from costtogo.schedules import as_schedule
from costtogo.sources.conversion import SourceLike, collect_log

_SAMPLE_COUNT = 50_000  # gives fourth moments of Gaussian samples a standard error of 1.5%
_EXACT_MODEL_TOLERANCE = 1e-9  # a smaller residual of the plant, relative to the states, is rounding error
_SAFE_NORMALIZED_STEP = 0.25  # the first step size of the default schedule
_SAFE_ERROR_FRACTION = 0.5  # of a sample's error, which an unnormalised step may remove


class _Dynamics(NamedTuple):
    A: FloatArray  #: the derivative of the mean update
    updates: FloatArray  #: each sample's update at the optimum


def _compute_symmetric_part(matrices: FloatArray) -> FloatArray:
    return (matrices + matrices.swapaxes(-1, -2)) / 2


def _sample_optimal_loop(simulator: LinearSimulator, discount: float) -> Transitions:
    """Normalised steps have no mean in closed form, so even a model is sampled."""
    K = np.ascontiguousarray(fit(HDP(discount=discount), simulator, _SAMPLE_COUNT, rng=0).K)
    m, n = K.shape
    rows = np.empty((_SAMPLE_COUNT, 2 * n + m + 1))
    run_feedback_loop(simulator.make_simulator(np.random.SeedSequence(0), RunState()), FixedGain(K), rows)
    return Transitions(
        state=rows[:, :n], cost=rows[:, -1], next_state=rows[:, n + m : -1], action=rows[:, n : n + m]
    )


class _CriticLinearization:
    """A critic's update on the samples of a log, near the optimum that least squares finds in them."""

    def __init__(self, critic: Critic, log: Transitions) -> None:
        optimum = fit(
            HDP(discount=critic.discount, A=critic.A, B=critic.B, Q=critic.Q, R=critic.R, N=critic.N), log
        )
        assert log.action is not None
        self.critic = critic
        self.P = optimum.P
        self.z = np.hstack([as_float_matrix(log.state), as_float_matrix(log.action)])
        self.next_x = as_float_matrix(log.next_state)
        F = np.linalg.lstsq(self.z, self.next_x)[0].T
        self.predicted_x = self.z @ F.T
        state_input_map = build_state_input_map(optimum.K)
        if critic.action_dependent:
            self.W = optimum.H
            closed_loop = state_input_map @ F
            self.next_state_map = F
        else:
            self.W = optimum.P
            closed_loop = F @ state_input_map
            self.next_state_map = closed_loop
        size = len(self.W)
        self.v = self.z[:, :size]
        changes = unpack_symmetric(np.eye(size * (size + 1) // 2))
        #: The Bellman error that a unit change of each entry of W causes. The gain's change is of second order.
        self.bellman_errors = critic.discount * closed_loop.T @ changes @ closed_loop - changes

    @property
    def is_noise_free(self) -> bool:
        return bool(
            abs(self.next_x - self.predicted_x).max() < _EXACT_MODEL_TOLERANCE * abs(self.next_x).max()
        )

    def compute_squared_norms(self, scaled_v: FloatArray) -> FloatArray:
        """Return the squared norm of each sample's regressor, which is v or its quadratic features."""
        squared_norms = (self.v * scaled_v).sum(axis=1)
        return squared_norms if self.critic.fits_gradient else squared_norms**2

    def compute_dynamics(
        self, metric: FloatArray | float, is_normalized: bool, has_intercept: bool
    ) -> _Dynamics:
        """Linearise the gradient rule. `metric` is one over each variable's squared scale."""
        scaled_v = self.v * metric
        weights = np.ones((len(scaled_v), 1))
        if is_normalized:
            weights /= 1 + self.compute_squared_norms(scaled_v)[:, None]
        if self.critic.fits_gradient:
            return self._compute_gradient_dynamics(weights * scaled_v)
        intercept = np.ones((len(scaled_v), int(has_intercept)))
        directions = weights * np.hstack([compute_quadratic_features(scaled_v), intercept])
        return self._compute_value_dynamics(directions, intercept)

    def _compute_gradient_dynamics(self, directions: FloatArray) -> _Dynamics:
        mean_updates = self.bellman_errors @ (self.v.T @ directions) / len(directions)
        errors = self.critic.discount * (self.next_x - self.predicted_x) @ self.P @ self.next_state_map
        updates = errors[:, :, None] * directions[:, None]
        return _Dynamics(
            pack_symmetric(_compute_symmetric_part(mean_updates)).T,
            pack_symmetric(_compute_symmetric_part(updates)),
        )

    def _compute_value_dynamics(self, directions: FloatArray, intercept: FloatArray) -> _Dynamics:
        slopes = np.hstack(
            [compute_quadratic_features(self.v) @ pack_symmetric(self.bellman_errors).T, -intercept]
        )
        feature_errors = compute_quadratic_features(self.next_x) - compute_quadratic_features(
            self.predicted_x
        )
        td_errors = self.critic.discount * feature_errors @ pack_symmetric(self.P)
        updates = directions * (td_errors - td_errors.mean())[:, None]
        return _Dynamics(directions.T @ slopes / len(directions), updates)

    def compute_covariance(self, dynamics: _Dynamics, is_stable: bool) -> FloatArray | None:
        """Return n times the covariance of W and the intercept, or None if the error does not fall like 1/√n."""
        noise = dynamics.updates.T @ dynamics.updates / len(dynamics.updates)
        if self.critic.update != "gradient":
            inverse = np.linalg.pinv(dynamics.A)
            return inverse @ noise @ inverse.T
        if not is_stable:
            return None
        if self.is_noise_free:
            return np.zeros_like(noise)
        step = self.critic.step
        schedule = make_default_schedule(self.z.shape[1]) if step is None else as_schedule(step)
        return compute_iterate_covariance(schedule, dynamics.A, noise)

    def compute_safe_step(self) -> float:
        """Return a step size at which no single sample overshoots."""
        if self.critic.normalise:
            return _SAFE_NORMALIZED_STEP
        return _SAFE_ERROR_FRACTION / self.compute_squared_norms(self.v).max()


def _describe_critic(is_gradient: bool, is_stable: bool, condition: float, safe_step: float) -> str:
    if not is_gradient:
        return "Least squares has no step size, and reaches the optimum once the samples have full rank."
    if not is_stable:
        return "On these samples the gradient rule is unstable at any step size. Use update='least-squares'."
    return (
        f"Near the optimum its mean dynamics are stable, with condition number {condition:.3g}; a constant step "
        f"of {safe_step:.2g} is safe there. From a distant start it can still diverge, which least squares cannot."
    )


def diagnose_critic(critic: Critic, source: LinearQuadratic | SourceLike) -> Diagnosis:
    """Diagnose a quadratic critic on a linear plant or a log."""
    check_algorithm(critic)
    if isinstance(source, LinearQuadratic):
        source = source.simulator()
    log = (
        _sample_optimal_loop(source, critic.discount)
        if isinstance(source, LinearSimulator)
        else collect_log(source)
    )
    linearization = _CriticLinearization(critic, log)
    v = linearization.v
    metric = 1 / (v**2).mean(axis=0) / v.shape[1] if critic.step is None else 1.0
    dynamics = linearization.compute_dynamics(metric, critic.normalise, critic.intercept)
    is_gradient = critic.update == "gradient"
    if is_gradient:
        A = linearization.compute_dynamics(1.0, is_normalized=False, has_intercept=False).A
        drift = dynamics.A
    else:
        A = pack_symmetric(linearization.bellman_errors).T
        drift = A
    stability = analyze_stability(drift)
    condition = compute_condition_number(drift)
    safe_step = min(stability.safe_step, linearization.compute_safe_step())
    covariance = linearization.compute_covariance(dynamics, stability.is_stable)
    return Diagnosis(
        name=type(critic).__name__,
        converges=stability.is_stable,
        A=A,
        fixed_point=linearization.W,
        condition=condition,
        safe_step=safe_step,
        least_gain=stability.min_step_gain,
        covariance=np.full(A.shape, np.inf) if covariance is None else covariance[: len(A), : len(A)],
        coverage=compute_least_correlation_eigenvalue(linearization.z.T @ linearization.z),
        _findings=[_describe_critic(is_gradient, stability.is_stable, condition, safe_step)],
    )
