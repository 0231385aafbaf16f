"""The rules with a matrix gain. A step costs O(d²)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import UnitVector, as_dense_vector
from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.inverse import SMALL_RELATIVE_RIDGE, RunningInverse, apply_rank_one_update, update_ridges
from costtogo.rules.mean_update import JointDynamics, MeanTerms, MeanUpdate
from costtogo.rules.operations import add_outer, add_scaled, dot, fill_zero
from costtogo.rules.preconditioners import CompiledSchedule, compute_step_size
from costtogo.rules.protocols import LearnerState, Transition
from costtogo.rules.terms import (
    add_feature_difference,
    advance_step_size,
    compute_td_error,
    get_features,
    get_importance_ratio,
    update_trace,
)
from costtogo.schedules import Schedule, power

_RIDGE_RENEWAL_PERIOD = 8  # steps
_RIDGE_RENEWAL_FRACTION = 1e-5  # of the initial ridge, per step of a feature's renewal cycle
_MAX_TOTAL_WEIGHT = 1e50  # the weights grow without bound under forgetting, and are rescaled here
_WARMUP_STEPS_PER_PARAMETER = 10


def _invert_matrix(matrix: FloatArray) -> FloatArray:
    return solve_least_norm(matrix, np.eye(len(matrix)))[0]


@inline
def _write_difference(
    learner: LearnerState, transition: Transition, inverse: RunningInverse, weight: float, out: FloatArray
) -> None:
    """Write ψ - γψ⁺, and make the ridges cover it. That can change θ, and with it a greedy ψ⁺."""
    has_changed = True
    while has_changed:
        fill_zero(out)
        add_feature_difference(learner, transition, 1.0, out)
        has_changed = update_ridges(inverse, as_dense_vector(out), weight, learner.theta)


class ZapUpdate(MeanUpdate):
    def compute_gain(self, terms: MeanTerms, A: FloatArray) -> FloatArray:
        return _invert_matrix(-A)


class ZapRule(NamedTuple):
    """A stochastic Newton step. With the forgetting schedule 1/n it is recursive LSTD."""

    inverse: RunningInverse  # of the weighted sum of ζ(ψ - γψ⁺)'
    forgetting: CompiledSchedule  # a new sample's fraction of the mean matrix
    total_weight: FloatArray
    difference: FloatArray

    @classmethod
    def declare_state(
        cls,
        state: RunState,
        parameter_count: int,
        forgetting: Schedule,
        ridge: float | None = None,
        relative_ridge: float = SMALL_RELATIVE_RIDGE,
    ) -> ZapRule:
        return cls(
            inverse=RunningInverse.declare_state(state, parameter_count, ridge, relative_ridge),
            forgetting=CompiledSchedule.from_schedule(forgetting),
            total_weight=state.declare_array("total_weight"),
            difference=state.declare_array("difference", parameter_count, is_scratch=True),
        )

    def update(self, learner: LearnerState, transition: Transition) -> float:
        inverse = self.inverse
        size = len(learner.theta)
        trace = update_trace(learner, transition)
        ratio = get_importance_ratio(learner, transition)
        fraction = compute_step_size(self.forgetting, transition.step_index)
        weight = self.total_weight[0] * fraction / (1 - fraction) if fraction < 1 else 1.0
        self.total_weight[0] += weight

        update_ridges(inverse, trace, weight, learner.theta)
        _write_difference(learner, transition, inverse, weight, self.difference)
        td_error = compute_td_error(learner, transition)
        if self.forgetting.exponent < 1 and (transition.step_index + 1) % _RIDGE_RENEWAL_PERIOD == 0:
            # Forgetting would remove the ridge, which redundant features need.
            unit = UnitVector(transition.step_index // _RIDGE_RENEWAL_PERIOD % size, 1)
            renewal = _RIDGE_RENEWAL_FRACTION * size * weight * inverse.ridges[unit.position]
            apply_rank_one_update(inverse, unit, unit, renewal)
        apply_rank_one_update(inverse, trace, as_dense_vector(self.difference), weight * ratio)

        scale = advance_step_size(learner, transition) * self.total_weight[0] * ratio * td_error
        add_scaled(as_dense_vector(inverse.solution), scale, learner.theta)
        if self.total_weight[0] > _MAX_TOTAL_WEIGHT:
            for index in range(len(inverse.transposed)):
                inverse.transposed[index] *= self.total_weight[0]
            self.total_weight[0] = 1.0
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return ZapUpdate()


@dataclass(frozen=True, kw_only=True)
class MatrixGainUpdate(MeanUpdate):
    gain_scale: float

    def compute_gain(self, terms: MeanTerms, A: FloatArray) -> FloatArray:
        return _invert_matrix(terms.compute_second_moment(terms.eligibility))

    def get_schedule(self) -> Schedule:
        return power(1, horizon=self.gain_scale)


class MatrixGainRule(NamedTuple):
    """The gain is `gain_scale` times the inverse of Σζζ', reduced while a step would overshoot."""

    inverse: RunningInverse
    gain_scale: float
    difference: FloatArray

    @classmethod
    def declare_state(
        cls, state: RunState, parameter_count: int, gain_scale: float, relative_ridge: float
    ) -> MatrixGainRule:
        inverse = RunningInverse.declare_state(state, parameter_count, relative_ridge=relative_ridge)
        return cls(inverse, gain_scale, state.declare_array("difference", parameter_count, is_scratch=True))

    def update(self, learner: LearnerState, transition: Transition) -> float:
        trace = update_trace(learner, transition)
        update_ridges(self.inverse, trace, 1.0, learner.theta)
        _write_difference(learner, transition, self.inverse, 1.0, self.difference)
        td_error = compute_td_error(learner, transition)
        apply_rank_one_update(self.inverse, trace, trace, 1.0)
        leverage = dot(trace, self.inverse.solution)
        scale = self.gain_scale / (1 + (self.gain_scale - 1) * leverage)
        add_scaled(as_dense_vector(self.inverse.solution), scale * td_error, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return MatrixGainUpdate(gain_scale=self.gain_scale)


class LSPEUpdate(MeanUpdate):
    is_least_squares = True

    def build_dynamics(self, terms: MeanTerms, A: FloatArray) -> JointDynamics:
        return JointDynamics(_invert_matrix(terms.gram), np.zeros((len(A), 0)))


class LSPERule(NamedTuple):
    """One projected Bellman iteration after each sample."""

    inverse: RunningInverse  # of Σψψ'
    A: FloatArray  # Σζ(ψ - γψ⁺)', flat
    b: FloatArray  # Σζc
    work: FloatArray

    @classmethod
    def declare_state(cls, state: RunState, parameter_count: int) -> LSPERule:
        return cls(
            inverse=RunningInverse.declare_state(state, parameter_count),
            A=state.declare_array("A", parameter_count**2),
            b=state.declare_array("b", parameter_count),
            work=state.declare_array("work", parameter_count, is_scratch=True),
        )

    def update(self, learner: LearnerState, transition: Transition) -> float:
        size = len(learner.theta)
        trace = update_trace(learner, transition)
        features = get_features(learner, transition)
        ratio = get_importance_ratio(learner, transition)
        update_ridges(self.inverse, features, 1.0, learner.theta)
        _write_difference(learner, transition, self.inverse, 1.0, self.work)
        td_error = compute_td_error(learner, transition)
        apply_rank_one_update(self.inverse, features, features, 1.0)
        add_outer(trace, as_dense_vector(self.work), ratio, self.A, size)
        add_scaled(trace, ratio * transition.cost, self.b)

        residual = self.work
        for row in range(size):
            residual[row] = self.b[row] - dot(as_dense_vector(learner.theta), self.A, row * size)
        # The iteration on the first samples can be far from a contraction, so the step size rises gradually.
        step_size = advance_step_size(learner, transition) * (transition.step_index + 1)
        step_size /= transition.step_index + _WARMUP_STEPS_PER_PARAMETER * size
        for row in range(size):
            learner.theta[row] += step_size * dot(
                as_dense_vector(residual), self.inverse.transposed, row * size
            )
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return LSPEUpdate()
