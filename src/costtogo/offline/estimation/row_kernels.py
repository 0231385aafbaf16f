"""Compiled passes over the rows of a block, for any `BellmanModel`.

Tables of coefficients have the *stage* as their first axis: the step of the episode if there is a horizon, and
otherwise one stage that stands for all steps.
"""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._utils.types import FloatArray, IntArray
from costtogo.sources.episodes import CENSORED, LINKED, TERMINATED, UNOBSERVED

_NEGLIGIBLE_WEIGHT = 1e-13


class SparseRows(NamedTuple):
    """A matrix with the same number of stored entries in each row."""

    indices: IntArray
    values: FloatArray


class EncodedBlock(NamedTuple):
    """A `DecisionBlock` as a model of one policy sees it."""

    cost: FloatArray
    outcome: IntArray
    step: IntArray
    batch: IntArray
    pair: (
        SparseRows  #: features of the state and the logged action; the first is 0 if the model omits the row
    )
    policy: SparseRows  #: features of the state under the policy
    ratio: FloatArray  #: the logged action's probability under the policy, over its propensity


class Coefficients(NamedTuple):
    """Three linear functions, each [stage, feature], or [stage, feature, column] for several at once."""

    value: FloatArray  #: V(s), on the policy features
    q: FloatArray  #: Q(s, a), on the pair features
    successor: FloatArray  #: the mean of V(s') at the next stage if the episode goes on, on the pair features


class WeightedSums(NamedTuple):
    """The results of `sum_weighted_returns`. The first axis is the cap."""

    returns: FloatArray  #: [cap, batch]
    gradients: Coefficients  #: of the sum of the returns, [cap, stage, feature]
    #: [cap, 2]: two estimates of the discounted weight that is left to the model. The first is noisy, and the
    #: second misses paths that no episode takes.
    remainders: FloatArray
    weight_powers: FloatArray  #: [cap, 2]: the sums of the squares and of the cubes of the weights


@inline
def get_index(rows: SparseRows, row: int, entry: int) -> np.uintp:
    """An unsigned index spares compiled code the test for a negative one."""
    return np.uintp(rows.indices[row, entry])


@inline
def _dot(rows: SparseRows, row: int, table: FloatArray, stage: int) -> float:
    total = 0.0
    for entry in range(rows.indices.shape[1]):
        total += rows.values[row, entry] * table[stage, get_index(rows, row, entry)]
    return total


@inline
def _dot_held_out(
    rows: SparseRows, row: int, table: FloatArray, errors: FloatArray, stage: int, batch: int
) -> float:
    total = 0.0
    for entry in range(rows.indices.shape[1]):
        index = get_index(rows, row, entry)
        total += rows.values[row, entry] * (table[stage, index] - errors[stage, index, batch])
    return total


@inline
def _add_row(rows: SparseRows, row: int, weight: float, table: FloatArray, first: int, second: int) -> None:
    for entry in range(rows.indices.shape[1]):
        table[first, second, get_index(rows, row, entry)] += weight * rows.values[row, entry]


def sum_outer_products(block: EncodedBlock, grams: FloatArray, transitions: FloatArray) -> None:
    """Add φφᵀ to the lower triangle of grams[outcome], and for linked rows φ times the next policy features."""
    pair = block.pair
    policy = block.policy
    for row in range(len(block.cost)):
        outcome = block.outcome[row]
        if outcome == UNOBSERVED:
            continue
        for entry in range(pair.indices.shape[1]):
            value = pair.values[row, entry]
            if value == 0:
                continue
            index = get_index(pair, row, entry)
            for other in range(entry + 1):
                grams[outcome, index, get_index(pair, row, other)] += value * pair.values[row, other]
            if outcome == LINKED:
                for other in range(policy.indices.shape[1]):
                    transitions[index, get_index(policy, row + 1, other)] += (
                        value * policy.values[row + 1, other]
                    )


def multiply_rows(rows: SparseRows, table: FloatArray, stages: IntArray, products: FloatArray) -> None:
    """Write each row's product with the coefficients of its stage."""
    for row in range(len(products)):
        products[row] = _dot(rows, row, table, stages[row])


def compute_td_errors(
    block: EncodedBlock,
    fit: Coefficients,
    next_value: FloatArray,
    discount: float,
    stages: IntArray,
    td_errors: FloatArray,
) -> None:
    """Write δ = c + γV(s') - Q(s, a), with the mean successor's value in a censored row. It is 0 if unobserved."""
    for row in range(len(td_errors)):
        stage = stages[row]
        outcome = block.outcome[row]
        td_errors[row] = 0
        if outcome == UNOBSERVED or block.pair.values[row, 0] == 0:
            continue
        td_error = block.cost[row] - _dot(block.pair, row, fit.q, stage)
        if outcome == LINKED:
            td_error += discount * _dot(block.policy, row + 1, next_value, stage)
        elif outcome == CENSORED:
            td_error += discount * _dot(block.pair, row, fit.successor, stage)
        td_errors[row] = td_error


def sum_residuals(
    block: EncodedBlock,
    fit: Coefficients,
    next_value: FloatArray,
    discount: float,
    outcome_sums: FloatArray,
    successor_sums: FloatArray,
    moments: FloatArray,
) -> None:
    """Add the residuals of the model's two regressions, times the pair features, to [stage, batch, feature].

    `moments` receives the count of the first stage's TD errors δ, Σδ², and Σ|δ|³ for δ < 0 and for δ > 0.
    """
    count = 0.0
    square_sum = 0.0
    negative_cube_sum = 0.0
    positive_cube_sum = 0.0
    for stage in range(len(next_value)):
        for row in range(len(block.cost)):
            outcome = block.outcome[row]
            if outcome == UNOBSERVED or block.pair.values[row, 0] == 0:
                continue
            mean_successor = 0.0 if outcome == TERMINATED else _dot(block.pair, row, fit.successor, stage)
            td_error = block.cost[row] + discount * mean_successor - _dot(block.pair, row, fit.q, stage)
            _add_row(block.pair, row, td_error, outcome_sums, stage, block.batch[row])
            if outcome == LINKED:
                residual = _dot(block.policy, row + 1, next_value, stage) - mean_successor
                _add_row(block.pair, row, residual, successor_sums, stage, block.batch[row])
                td_error += discount * residual
            if stage == 0:
                square = td_error * td_error
                count += 1
                square_sum += square
                negative_cube_sum += square * max(-td_error, 0.0)
                positive_cube_sum += square * max(td_error, 0.0)
    moments[0] += count
    moments[1] += square_sum
    moments[2] += negative_cube_sum
    moments[3] += positive_cube_sum


def sum_weighted_returns(
    block: EncodedBlock,
    fit: Coefficients,
    errors: Coefficients,
    discount: float,
    horizon: int,
    caps: FloatArray,
    sums: WeightedSums,
) -> None:
    """Add each episode's doubly robust return V(s₀) + Σ Wₜδₜ, with Wₜ = min(γ·Wₜ₋₁·ratio, cap).

    An episode's values come from the fit without its batch. `horizon` is 0 if there is none. An infinite cap
    marks the logged behaviour.
    """
    for level in range(len(caps)):
        is_on_policy = np.isinf(caps[level])
        incoming_weight = 0.0
        remainder = 0.0
        capped_weight = 0.0
        censored_weight = 0.0
        square_sum = 0.0
        cube_sum = 0.0
        for row in range(len(block.cost)):
            step = block.step[row]
            if step == 0:
                incoming_weight = 1.0
            if step < 0 or (horizon and step >= horizon) or incoming_weight < _NEGLIGIBLE_WEIGHT:
                continue
            stage = step if horizon else 0
            batch = block.batch[row]
            outcome = block.outcome[row]
            weight = 0.0 if outcome == UNOBSERVED else min(incoming_weight * block.ratio[row], caps[level])
            total = weight * block.cost[row]
            if not is_on_policy or outcome == UNOBSERVED:  # otherwise V and Q cancel
                value = _dot_held_out(block.policy, row, fit.value, errors.value, stage, batch)
                q = _dot_held_out(block.pair, row, fit.q, errors.q, stage, batch)
                total += incoming_weight * value - weight * q
                _add_row(block.policy, row, incoming_weight, sums.gradients.value, level, stage)
                _add_row(block.pair, row, -weight, sums.gradients.q, level, stage)
            remainder += incoming_weight - weight
            if outcome != UNOBSERVED:
                capped_weight += incoming_weight * block.ratio[row] - weight
            square_sum += weight * weight
            cube_sum += weight * weight * weight
            incoming_weight = discount * weight
            if outcome == CENSORED and step + 1 != horizon:
                successor = _dot_held_out(block.pair, row, fit.successor, errors.successor, stage, batch)
                total += incoming_weight * successor
                _add_row(block.pair, row, incoming_weight, sums.gradients.successor, level, stage)
                censored_weight += incoming_weight
            sums.returns[level, batch] += total
        sums.remainders[level, 0] += censored_weight + remainder
        sums.remainders[level, 1] += censored_weight + capped_weight
        sums.weight_powers[level, 0] += square_sum
        sums.weight_powers[level, 1] += cube_sum
