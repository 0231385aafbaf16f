"""The sums of the least-squares equations: for batch methods, and beside other rules for their intervals."""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import Vector, as_dense_vector, get_entry
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.mean_update import MeanUpdate
from costtogo.rules.operations import add_outer_products, add_scaled, copy_scaled, fill_zero
from costtogo.rules.protocols import LearnerState, Rule, Transition, accumulate_trace, apply_rule
from costtogo.rules.terms import (
    add_feature_difference,
    get_eligibility,
    get_features,
    get_importance_ratio,
    subtract_discounted_features,
    update_trace,
)

BLOCK_ROWS = 32  # enough for a matrix product to run near its peak rate


class LeastSquaresSums(NamedTuple):
    """Views of the flat array in which rules keep the sums. Leading axes are batches."""

    A: FloatArray  #: Σρζ(ψ - γψ⁺)'
    b: FloatArray  #: Σρζc
    trace: FloatArray  #: Σρζ
    cost: FloatArray  #: Σc

    @staticmethod
    def compute_length(parameter_count: int) -> int:
        """Return the length of the flat array."""
        return parameter_count * (parameter_count + 2) + 1

    @classmethod
    def from_flat(cls, sums: FloatArray) -> LeastSquaresSums:
        size = int(np.sqrt(sums.shape[-1])) - 1
        rows = sums[..., :-1].reshape(*sums.shape[:-1], size + 2, size)
        return cls(rows[..., :size, :], rows[..., size, :], rows[..., size + 1, :], sums[..., -1])


@inline
def _add_cost_terms(sums: FloatArray, size: int, trace: Vector, ratio: float, cost: float) -> None:
    add_scaled(trace, ratio * cost, sums, size * size)
    add_scaled(trace, ratio, sums, size * (size + 1))
    sums[size * (size + 2)] += cost


@inline
def _add_transition(learner: LearnerState, transition: Transition, trace: Vector, sums: FloatArray) -> None:
    size = len(learner.theta)
    ratio = get_importance_ratio(learner, transition)
    for number in range(trace.size):
        row, value = get_entry(trace, number)
        add_feature_difference(learner, transition, ratio * value, sums[row * size : (row + 1) * size])
    _add_cost_terms(sums, size, trace, ratio, transition.cost)


class BatchUpdate(MeanUpdate):
    """The mean of what batch methods sum. They solve for its root, and do not iterate."""

    is_least_squares = True


class SumsRule(NamedTuple):
    """Only adds to the sums. θ is solved for afterwards."""

    sums: FloatArray

    def update(self, learner: LearnerState, transition: Transition) -> float:
        _add_transition(learner, transition, update_trace(learner, transition), self.sums)
        return 0.0


class BlockSumsRule(NamedTuple):
    """The same for dense features, with one matrix product per block of rows."""

    sums: FloatArray
    A: FloatArray  # a view of `sums`
    traces: FloatArray
    differences: FloatArray

    @classmethod
    def declare_state(cls, state: RunState, sums: FloatArray) -> BlockSumsRule:
        A = LeastSquaresSums.from_flat(sums).A
        shape = (BLOCK_ROWS, len(A))
        return cls(sums, A, state.declare_array("traces", shape), state.declare_array("differences", shape))

    def update(self, learner: LearnerState, transition: Transition) -> float:
        trace = update_trace(learner, transition)
        ratio = get_importance_ratio(learner, transition)
        row = transition.step_index % BLOCK_ROWS
        copy_scaled(trace, 1.0, self.traces[row])  # type: ignore[arg-type]
        copy_scaled(get_features(learner, transition), ratio, self.differences[row])  # type: ignore[arg-type]
        subtract_discounted_features(learner, transition, ratio, self.differences[row])
        _add_cost_terms(self.sums, len(learner.theta), trace, ratio, transition.cost)
        if row == BLOCK_ROWS - 1:
            add_outer_products(self.traces, self.differences, self.A)
        return 0.0

    def compute_pending_sum(self, step_count: int) -> FloatArray:
        """Return what the incomplete block has yet to add to A."""
        row_count = step_count % BLOCK_ROWS
        return self.traces[:row_count].T @ self.differences[:row_count]


class RuleWithSums(NamedTuple):
    """Applies a rule that updates the trace, and then adds to the sums."""

    rule: Rule
    sums: FloatArray

    def update(self, learner: LearnerState, transition: Transition) -> float:
        td_error = apply_rule(self.rule, learner, transition)
        unchanged_trace = accumulate_trace(learner.trace, get_eligibility(learner, transition), 1.0, 0.0)
        _add_transition(learner, transition, unchanged_trace, self.sums)
        return td_error


class ResidualRuleWithSums(NamedTuple):
    """The same for descent on the squared TD error, whose equations have ψ - γψ⁺ in the position of the trace."""

    rule: Rule
    sums: FloatArray
    difference: FloatArray

    def update(self, learner: LearnerState, transition: Transition) -> float:
        fill_zero(self.difference)
        add_feature_difference(learner, transition, 1.0, self.difference)
        _add_transition(learner, transition, as_dense_vector(self.difference), self.sums)
        return apply_rule(self.rule, learner, transition)
