"""The values and Q-values of single states, as costs. They are the model's own."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray, IntArray, SparseMatrix
from costtogo.core.batch_means import compute_half_width
from costtogo.offline.estimation.bellman_model import ValueFit, multiply_rows
from costtogo.offline.estimation.intervals import (
    compute_jumps,
    compute_unknown_margins,
    compute_value_bounds,
    widen_for_rare_events,
)
from costtogo.offline.policies import PolicyFunction
from costtogo.offline.regression.basis import Basis, compress_probabilities, select_actions, to_sparse_matrix
from costtogo.offline.regression.fitting import Regression
from costtogo.offline.tabular.counts import PairCounts
from costtogo.offline.tabular.model import compute_pair_values

MIN_VISIT_COUNT = 20  #: below it, a normal approximation is not to be relied on
_LISTED_STATE_COUNT = 1000


class StateValues(NamedTuple):
    matrix: FloatArray
    value: FloatArray
    low: FloatArray
    high: FloatArray
    visits: IntArray
    #: The index of the state and of the action of each entry of `q`.
    pair_states: IntArray
    pair_actions: IntArray
    q: FloatArray
    notes: list[str]


def compute_tabular_values(
    counts: PairCounts,
    matrix: FloatArray,
    policy: SparseMatrix,
    fit: ValueFit,
    jumps_fit: ValueFit,
    level: float,
) -> StateValues:
    """Return the value of every state. The TD errors of `jumps_fit` show the size of the rare costs."""
    model = fit.model
    objective = model.objective
    value = fit.values.value[0]
    # The number of equally weighted rows that would give the state's one-step mean the same variance.
    square_sums = (model.policy * model.policy) @ (1 / model.feature_sums.clip(1))
    support = np.divide(1, square_sums, np.zeros_like(value), where=square_sums > 0)
    return_count = 1 / (1 - objective.discount * model.chain.diagonal()).clip(1e-12)
    row_weights = return_count.clip(max=objective.max_step_count) / support.clip(1)
    half_width = compute_half_width(fit.scaled_value_errors, level)
    lower, upper = widen_for_rare_events(
        half_width, np.outer(compute_jumps(jumps_fit.td_moments), row_weights), level
    )
    unknown = fit.unknown.value[0].round(9)
    unknown_lower, unknown_upper = compute_unknown_margins(counts.log, fit, unknown)
    least, most = compute_value_bounds(counts.log, objective)
    is_rare = support.round(6) < MIN_VISIT_COUNT
    low = np.where(is_rare, least, (value - lower - unknown_lower).clip(least))
    high = np.where(is_rare, most, (value + upper + unknown_upper).clip(max=most))
    notes = []
    kept = np.flatnonzero(policy.sum(axis=1) == 0)
    if 0 < len(kept) < len(value):
        notes.append(
            f"The policy leaves out {len(kept):,} states, such as {counts.log.states[kept[0]]!r}; there the logged "
            "behaviour is followed."
        )
    if is_rare.any():
        notes.append(
            f"{is_rare.sum():,} states have too little data (under {MIN_VISIT_COUNT} visits); their intervals are "
            "the range that the logged costs allow."
        )
    if unknown.any():
        notes.append(
            "Some paths lead to a state or action of which the log shows no outcome. It is valued at 0, and the "
            "intervals are widened to allow for other values there."
        )
    q = compute_pair_values(counts, objective.shift_stages(fit.values.value)[0], objective.discount)
    return StateValues(
        matrix, value, low, high, counts.visits.astype(int), counts.states, counts.actions, q, notes
    )


def compute_fitted_values(
    regression: Regression, basis: Basis, policy: PolicyFunction | None, fit: ValueFit, level: float
) -> StateValues:
    """Return the values of evenly spaced logged states."""
    sample = regression.sample.state
    matrix, visits = np.unique(
        sample[:: 1 + len(sample) // (_LISTED_STATE_COUNT + 1)], axis=0, return_counts=True
    )
    probabilities = (policy or regression.keep_behaviour)(matrix)
    is_kept = ~probabilities.any(axis=1)
    if basis.action_count > 1:
        batches = np.zeros(is_kept.sum(), int)
        probabilities[is_kept] = regression.behaviour.compute_probabilities(matrix[is_kept], batches)
    states = basis.encode_states(matrix)
    choices = compress_probabilities(probabilities, basis.reference_action)
    features = to_sparse_matrix(basis.add_actions(states, choices), basis.feature_count)
    value = features @ fit.values.value[0]
    half_width = compute_half_width(features @ fit.scaled_value_errors.T, level, batch_axis=1)
    actions = np.arange(basis.action_count if basis.action_count == len(regression.log.actions) else 0)
    q = [
        multiply_rows(basis.add_actions(states, select_actions(np.full(len(matrix), action))), fit.values.q)
        for action in actions
    ]
    notes = [
        f"{len(matrix):,} of the logged states are listed. Their intervals cover the best fit that the features "
        "allow, which need not be the true value."
    ]
    return StateValues(
        matrix,
        value,
        value - half_width,
        value + half_width,
        visits,
        np.arange(len(matrix)).repeat(len(actions)),
        np.tile(actions, len(matrix)),
        np.transpose(q).ravel(),
        notes,
    )
