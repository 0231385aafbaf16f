"""Gradient descent on the mean-square TD error and on the mean-square Bellman error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costtogo._compiler.vectors import as_dense_vector
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.inverse import RunningInverse, apply_rank_one_update, update_ridges
from costtogo.rules.mean_update import MeanTerms, MeanUpdate
from costtogo.rules.operations import add_outer, add_weighted_rows, fill_zero
from costtogo.rules.protocols import LearnerState, Transition, advance_schedule
from costtogo.rules.terms import (
    add_feature_difference,
    add_next_features,
    add_preconditioned,
    advance_step_size,
    compute_td_error,
    get_eligibility,
    get_features,
    get_importance_ratio,
)

_WARMUP_STEPS_PER_REGRESSOR = 4  # with fewer samples the regression extrapolates badly


class ResidualGradientRule(NamedTuple):
    unused: int = 0  # Numba cannot type an empty NamedTuple

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = compute_td_error(learner, transition)
        change = advance_step_size(learner, transition) * get_importance_ratio(learner, transition) * td_error
        add_preconditioned(learner, get_features(learner, transition), change, learner.theta)
        add_next_features(learner, transition, -transition.discount * change, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return MeanUpdate(direction=np.subtract)


@dataclass(frozen=True, kw_only=True)
class BellmanErrorUpdate(MeanUpdate):
    """The direction is an estimate of E[ψ - γψ⁺ | state]."""

    is_regressed: bool

    def _estimate_mean(self, terms: MeanTerms, values: FloatArray) -> FloatArray:
        return terms.regress_on_eligibility(values) if self.is_regressed else terms.average_by_state(values)

    def compute_trace_inputs(self, terms: MeanTerms) -> FloatArray:
        return self._estimate_mean(terms, -terms.slopes)

    def compute_estimation_noise(
        self, terms: MeanTerms, directions: FloatArray, td_errors: FloatArray
    ) -> FloatArray:
        bellman_errors = self._estimate_mean(terms, td_errors)
        return -(terms.slopes + directions) * bellman_errors[terms.node, None]


class CountedBellmanRule(NamedTuple):
    """Estimates E[ψ - γψ⁺ | state] from the earlier visits to each state."""

    difference_sums: FloatArray  # [state, parameter]
    visits: FloatArray

    @classmethod
    def declare_state(cls, state: RunState, state_count: int, parameter_count: int) -> CountedBellmanRule:
        difference_sums = state.declare_array("difference_sums", (state_count, parameter_count))
        return cls(difference_sums, state.declare_array("visits", state_count))

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = compute_td_error(learner, transition)
        step_size = advance_step_size(learner, transition)
        difference_sum = self.difference_sums[transition.state]
        scale = step_size * td_error / max(self.visits[transition.state], 1)
        add_preconditioned(learner, as_dense_vector(difference_sum), scale, learner.theta)
        add_feature_difference(learner, transition, 1.0, difference_sum)
        self.visits[transition.state] += 1
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return BellmanErrorUpdate(is_regressed=False)


class RegressedBellmanRule(NamedTuple):
    """Estimates E[ψ - γψ⁺ | state] by recursive least squares on the learner's eligibility features."""

    inverse: RunningInverse
    coefficients: FloatArray  # [auxiliary feature, parameter], flat
    prediction: FloatArray

    @classmethod
    def declare_state(
        cls, state: RunState, auxiliary_count: int, parameter_count: int
    ) -> RegressedBellmanRule:
        return cls(
            inverse=RunningInverse.declare_state(state, auxiliary_count),
            coefficients=state.declare_array("coefficients", auxiliary_count * parameter_count),
            prediction=state.declare_array("prediction", parameter_count, is_scratch=True),
        )

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = compute_td_error(learner, transition)
        auxiliary = get_eligibility(learner, transition)
        update_ridges(self.inverse, auxiliary, 1.0, self.coefficients)
        fill_zero(self.prediction)
        add_weighted_rows(auxiliary, self.coefficients, self.prediction)
        step_size = advance_schedule(
            learner.preconditioner, get_features(learner, transition), transition.step_index
        )
        if transition.step_index >= _WARMUP_STEPS_PER_REGRESSOR * len(self.inverse.ridges):
            add_preconditioned(learner, as_dense_vector(self.prediction), step_size * td_error, learner.theta)

        prediction_error = self.prediction
        add_feature_difference(learner, transition, -1.0, prediction_error)
        apply_rank_one_update(self.inverse, auxiliary, auxiliary, 1.0)
        gain = as_dense_vector(self.inverse.solution)
        add_outer(gain, as_dense_vector(prediction_error), -1.0, self.coefficients, len(learner.theta))
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return BellmanErrorUpdate(is_regressed=True)
