"""Gradient descent on the projected Bellman error. A faster estimate ω tracks E[ψψ']⁻¹E[ζD]."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costtogo._compiler.vectors import as_dense_vector
from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.mean_update import JointDynamics, MeanTerms, MeanUpdate
from costtogo.rules.operations import add_scaled, dot
from costtogo.rules.protocols import LearnerState, Transition
from costtogo.rules.terms import (
    add_next_features,
    add_preconditioned,
    advance_step_size,
    compute_td_error,
    get_features,
    get_importance_ratio,
    update_trace,
)

_RESIDUAL_FORGETTING = 4  # the running mean weights step n like n³, so that it forgets the transient


@dataclass(frozen=True, kw_only=True)
class GradientTDUpdate(MeanUpdate):
    step_size_ratio: float
    regularization: float
    has_td_term: bool
    is_scale_free: bool

    instability_hint = "The auxiliary vector ω adapts too slowly for θ. Raise `ratio`, or lower `shrink`."

    def compute_gain(self, terms: MeanTerms, A: FloatArray) -> FloatArray:
        return -solve_least_norm(terms.gram, A)[0].T

    def build_dynamics(self, terms: MeanTerms, A: FloatArray) -> JointDynamics:
        identity = np.eye(len(A))
        correction = (A + terms.gram).T  # E[γ(1 - λ)ρψ⁺ζ']
        if self.has_td_term:
            theta_rows = JointDynamics(identity, -correction)
        else:
            theta_rows = JointDynamics(np.zeros_like(A), terms.gram - correction)
        squared_units = np.diag((terms.eligibility**2).max(axis=0)) if self.is_scale_free else identity
        omega_decay = terms.gram + self.regularization * squared_units
        return JointDynamics(
            np.vstack([theta_rows.residual_gain, self.step_size_ratio * identity]),
            np.vstack([theta_rows.auxiliary_gain, -self.step_size_ratio * omega_decay]),
        )

    def get_step_size_ratio(self) -> float:
        return self.step_size_ratio


class GradientTDRule(NamedTuple):
    omega: FloatArray
    residual: FloatArray  # a running mean of ω'ψ·D, which converges to the projected Bellman error
    step_size_ratio: float  # of ω to θ
    regularization: float  # of ω
    has_td_term: bool  # True for TDC and GQ, False for GTD2
    is_scale_free: bool  # whether the rates undo the features' units, in which ω is then regularised too

    @classmethod
    def declare_state(
        cls,
        state: RunState,
        parameter_count: int,
        step_size_ratio: float,
        regularization: float,
        has_td_term: bool,
        is_scale_free: bool,
    ) -> GradientTDRule:
        omega = state.declare_array("omega", parameter_count)
        return cls(
            omega,
            state.declare_array("residual"),
            step_size_ratio,
            regularization,
            has_td_term,
            is_scale_free,
        )

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = compute_td_error(learner, transition)
        trace = update_trace(learner, transition)
        features = get_features(learner, transition)
        step_size = advance_step_size(learner, transition)
        ratio = get_importance_ratio(learner, transition)
        predicted_error = dot(features, self.omega)

        correction = transition.discount * (1 - learner.lam) * ratio * dot(trace, self.omega)
        add_next_features(learner, transition, -step_size * correction, learner.theta)
        if self.has_td_term:
            add_preconditioned(learner, trace, step_size * ratio * td_error, learner.theta)
        else:
            add_preconditioned(learner, features, step_size * predicted_error, learner.theta)

        omega_step_size = self.step_size_ratio * step_size
        omega_decay = omega_step_size * self.regularization
        if omega_decay and self.is_scale_free:
            add_scaled(as_dense_vector(self.omega), -min(omega_decay, 1.0), self.omega)
        elif omega_decay:
            add_preconditioned(learner, as_dense_vector(self.omega), -omega_decay, self.omega)
        add_preconditioned(learner, trace, omega_step_size * ratio * td_error, self.omega)
        add_preconditioned(learner, features, -omega_step_size * predicted_error, self.omega)

        innovation = predicted_error * ratio * td_error - self.residual[0]
        self.residual[0] += innovation * _RESIDUAL_FORGETTING / (transition.step_index + _RESIDUAL_FORGETTING)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return GradientTDUpdate(
            step_size_ratio=self.step_size_ratio,
            regularization=self.regularization,
            has_td_term=self.has_td_term,
            is_scale_free=self.is_scale_free,
        )
