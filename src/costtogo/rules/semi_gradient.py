"""TD(λ) and its variants. With a greedy target they are Q-learning. The algorithms give the equations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costtogo._compiler.random import RngState, draw_uniform
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.features.lookup import get_vector
from costtogo.rules.mean_update import MeanTerms, MeanUpdate
from costtogo.rules.operations import add_scaled, dot, select_greedy_action
from costtogo.rules.protocols import LearnerState, Transition, accumulate_trace
from costtogo.rules.terms import (
    add_preconditioned,
    advance_step_size,
    compute_next_value,
    compute_td_error,
    compute_trace_decay,
    get_features,
    get_importance_ratio,
    update_trace,
)


class SemiGradientRule(NamedTuple):
    unused: int = 0  # Numba cannot type an empty NamedTuple

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = compute_td_error(learner, transition)
        trace = update_trace(learner, transition)
        step_size = advance_step_size(learner, transition)
        ratio = get_importance_ratio(learner, transition)
        add_preconditioned(learner, trace, step_size * ratio * td_error, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return MeanUpdate()


class AverageCostRule(NamedTuple):
    average_cost: FloatArray

    @classmethod
    def declare_state(cls, state: RunState) -> AverageCostRule:
        return cls(state.declare_array("average_cost"))

    def update(self, learner: LearnerState, transition: Transition) -> float:
        self.average_cost[0] += (transition.cost - self.average_cost[0]) / (transition.step_index + 1)
        td_error = compute_td_error(learner, transition) - self.average_cost[0]
        trace = update_trace(learner, transition)
        step_size = advance_step_size(learner, transition)
        add_preconditioned(learner, trace, step_size * td_error, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return MeanUpdate()  # the TD errors of an average-cost method come with the mean cost subtracted


class TrueOnlineRule(NamedTuple):
    """It needs λ > 0. The trajectory value is that of the current state before the previous update."""

    unused: int = 0

    def update(self, learner: LearnerState, transition: Transition) -> float:
        trace_values = learner.trace.values  # type: ignore[attr-defined]
        features = get_features(learner, transition)
        step_size = advance_step_size(learner, transition)
        decay = compute_trace_decay(learner, transition)
        value = dot(features, learner.theta)
        next_value = compute_next_value(learner, transition)
        old_value = learner.trajectory_value[0] if decay else value
        dutch_weight = step_size * (1 - decay * dot(features, trace_values))
        trace = accumulate_trace(learner.trace, features, decay, 0.0)
        add_preconditioned(learner, features, dutch_weight, trace_values)
        backup = transition.cost + transition.discount * next_value
        add_scaled(trace, backup - old_value, learner.theta)
        add_preconditioned(learner, features, step_size * (old_value - value), learner.theta)
        learner.trajectory_value[0] = next_value
        return backup - value

    def get_mean_update(self) -> MeanUpdate:
        return MeanUpdate()  # it differs from TD(λ) by terms of order α²


@dataclass(frozen=True, kw_only=True)
class EmphaticUpdate(MeanUpdate):
    is_normalized: bool

    has_markov_trace = False

    def compute_trace_inputs(self, terms: MeanTerms) -> FloatArray:
        return terms.eligibility * _compute_emphasis(terms)

    def compute_step_divisor(self, terms: MeanTerms) -> float:
        if not self.is_normalized:
            return 1.0
        return terms.compute_second_moment(np.sqrt(_compute_emphasis(terms))).item()


def _compute_emphasis(terms: MeanTerms) -> FloatArray:
    """Return the mean emphasis of each node, as a column."""
    return terms.lam + (1 - terms.lam) * terms.compute_follow_on_traces()[:, None]


class EmphaticRule(NamedTuple):
    """The trajectory value is the follow-on trace."""

    mean_emphasis: FloatArray
    is_normalized: bool  # whether the step size is divided by the mean emphasis

    @classmethod
    def declare_state(cls, state: RunState, is_normalized: bool) -> EmphaticRule:
        return cls(state.declare_array("mean_emphasis"), is_normalized)

    def update(self, learner: LearnerState, transition: Transition) -> float:
        follow_on = 1 + transition.previous_discount * learner.trajectory_value[0]
        learner.trajectory_value[0] = follow_on
        emphasis = learner.lam + (1 - learner.lam) * follow_on
        self.mean_emphasis[0] += (emphasis - self.mean_emphasis[0]) / (transition.step_index + 1)
        td_error = compute_td_error(learner, transition)
        step_size = advance_step_size(learner, transition)
        if self.is_normalized:
            step_size /= self.mean_emphasis[0]
        decay = compute_trace_decay(learner, transition)
        trace = accumulate_trace(learner.trace, get_features(learner, transition), decay, emphasis)
        ratio = get_importance_ratio(learner, transition)
        add_preconditioned(learner, trace, step_size * ratio * td_error, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return EmphaticUpdate(is_normalized=self.is_normalized)


class DoubleQUpdate(MeanUpdate):
    step_fraction = 0.5  # a step changes one of the two estimates


class DoubleQRule(NamedTuple):
    """θ is the mean of the two estimates."""

    estimates: FloatArray
    action_mask: FloatArray
    rng_state: RngState

    @classmethod
    def declare_state(
        cls, state: RunState, initial: FloatArray, action_mask: FloatArray, rng_state: RngState
    ) -> DoubleQRule:
        return cls(
            state.declare_array("estimates", (2, len(initial)), np.float64, initial), action_mask, rng_state
        )

    def update(self, learner: LearnerState, transition: Transition) -> float:
        selected = int(draw_uniform(self.rng_state) < 0.5)
        updated = self.estimates[selected]
        other = self.estimates[1 - selected]
        features = get_features(learner, transition)
        next_action, _ = select_greedy_action(
            learner.next_features, transition.next_state, updated, self.action_mask
        )
        next_value = dot(get_vector(learner.next_features, transition.next_state, next_action), other)
        td_error = transition.cost + transition.discount * next_value - dot(features, updated)
        change = advance_step_size(learner, transition) * td_error
        add_preconditioned(learner, features, change, updated)
        add_preconditioned(learner, features, change / 2, learner.theta)
        return td_error

    def get_mean_update(self) -> MeanUpdate:
        return DoubleQUpdate()
