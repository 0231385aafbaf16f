"""Estimates of a policy's value from the start of an episode.

The doubly robust estimate is the mean over episodes of V(s₀) + Σₜ Wₜδₜ, where δ is the model's TD error and
Wₜ = γᵗρ₀…ρₜ the discounted product of importance ratios. On a complete episode under the logged behaviour the
sum telescopes to the logged return, whatever the model. Where an episode is censored, or its weight is capped,
the remainder is the model's value, whose sampling error enters the interval through its influence function.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import compile_for, kernel
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.batch_means import compute_t_quantile, scale_batch_errors
from costtogo.offline.estimation import row_kernels
from costtogo.offline.estimation.bellman_model import ValueFit, multiply_rows
from costtogo.offline.estimation.markov_checks import iterate_episode_batches
from costtogo.offline.estimation.row_kernels import Coefficients, WeightedSums
from costtogo.offline.log import BATCH_COUNT
from costtogo.sources.episodes import CENSORED, LINKED, UNOBSERVED

_MAX_WEIGHTED_STEP_COUNT = 10_000  # the model values what follows
_USUAL_LEVEL = 0.95
_MAX_WEIGHT = 1e100  # keeps the squares of products of ratios finite


class Estimate(NamedTuple):
    value: float
    errors: FloatArray  #: scaled batch errors
    cap: float = 0.0  #: on the importance weights; with 0 the estimate is the model's own
    remainder: float = 1.0  #: the discounted probability with which an episode is left to the model
    unknown: float = 0.0  #: the discounted probability of reaching what the log does not show
    row_weight: float = (
        0.0  #: the importance weight of a typical influential row, over the number of episodes
    )
    #: The standard error that its importance weights would give TD errors of the pooled variance.
    predicted_error: float = 0.0

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.errors))


def _compute_mean_errors(sums: FloatArray, counts: FloatArray) -> tuple[float, FloatArray]:
    mean = float(sums.sum() / counts.sum())
    return mean, (sums - mean * counts) / counts.sum()


def estimate_direct(fit: ValueFit) -> Estimate:
    """Return the model's mean value of the first states."""
    model = fit.model
    value, errors = _compute_mean_errors(model.start_sums @ fit.values.value[0], model.start_counts)
    errors += model.start @ fit.errors.value[0]
    return Estimate(value, scale_batch_errors(errors), unknown=float(model.start @ fit.unknown.value[0]))


def estimate_doubly_robust(fit: ValueFit, caps: FloatArray) -> list[Estimate]:
    """Return the cross-fitted estimate for each cap. Only the logged behaviour may have an infinite one."""
    model = fit.model
    objective = model.objective
    gradients = Coefficients(
        *(np.zeros((len(caps), objective.stage_count, size)) for size in model.table_sizes)
    )
    sums = WeightedSums(
        np.zeros((len(caps), BATCH_COUNT)), gradients, np.zeros((len(caps), 2)), np.zeros((len(caps), 2))
    )
    for block in model.iterate_blocks():
        sum_returns = compile_for(row_kernels.sum_weighted_returns, block, sums)
        sum_returns(block, fit.values, fit.errors, objective.discount, objective.horizon or 0, caps, sums)
    episode_count = model.start_counts.sum()
    estimates = []
    for index, cap in enumerate(caps):
        value, errors = _compute_mean_errors(sums.returns[index], model.start_counts)
        unknown = 0.0
        for gradient, table_errors, table_unknown in zip(gradients, fit.errors, fit.unknown, strict=True):
            errors += np.tensordot(gradient[index], table_errors) / episode_count
            unknown += np.vdot(gradient[index], table_unknown) / episode_count
        square_sum, cube_sum = sums.weight_powers[index]
        estimate = Estimate(
            value,
            scale_batch_errors(errors),
            cap=cap,
            remainder=float(np.clip(sums.remainders[index].max() / episode_count, 0, 1)),
            unknown=max(unknown, 0),
            row_weight=cube_sum / square_sum / episode_count if square_sum else 0.0,
            predicted_error=np.sqrt(fit.td_variance * square_sum) / episode_count,
        )
        estimates.append(estimate)
    return estimates


def estimate_from_few_episodes(behaviour: ValueFit) -> Estimate:
    """Return the logged behaviour's doubly robust estimate, for a log whose batches are stretches of rows.

    Its errors are scaled so that the usual quantile gives the t interval for this few episodes.
    """
    model = behaviour.model
    episode_count = int(model.start_counts.sum())
    start_counts = np.bincount(np.arange(1, episode_count + 1) % BATCH_COUNT, minlength=BATCH_COUNT)
    episode_model = replace(
        model,
        start_counts=start_counts.astype(float),
        iterate_blocks=lambda: iterate_episode_batches(model.iterate_blocks()),
    )
    (estimate,) = estimate_doubly_robust(replace(behaviour, model=episode_model), np.array([np.inf]))
    batch_count = min(episode_count, BATCH_COUNT)
    scale = compute_t_quantile(batch_count, _USUAL_LEVEL) / compute_t_quantile(BATCH_COUNT, _USUAL_LEVEL)
    scale *= np.sqrt((1 - 1 / BATCH_COUNT) / (1 - 1 / batch_count))
    return estimate._replace(errors=scale * estimate.errors)


class WeightedEstimate(NamedTuple):
    estimate: Estimate
    effective_episode_count: float  #: Kish's effective sample size of the episodes' last weights
    mean_ratio: Estimate  #: of single rows; it is 1 if the propensities are right and the policy is covered


@kernel
def _sum_by_step(
    step: IntArray,
    batch: IntArray,
    outcome: IntArray,
    ratio: FloatArray,
    costs: FloatArray,
    cost_sums: FloatArray,
    weight_sums: FloatArray,
    final_weight_sums: FloatArray,
) -> float:
    """Add weighted costs and weights to [batch, step]. Return the sum of the squares of the episodes' last weights."""
    last_step = cost_sums.shape[1] - 1
    square_sum = 0.0
    weight = 0.0
    for row in range(len(step)):
        if not 0 <= step[row] <= last_step:
            continue
        weight = 1.0 if step[row] == 0 else weight
        if outcome[row] != UNOBSERVED:
            weight = min(weight * ratio[row], _MAX_WEIGHT)
        cost_sums[batch[row], step[row]] += weight * costs[row]
        weight_sums[batch[row], step[row]] += weight
        if outcome[row] != LINKED or step[row] == last_step:
            final_weight_sums[batch[row], step[row]] += weight
            square_sum += weight**2
    return square_sum


def estimate_importance_weighted(fit: ValueFit) -> WeightedEstimate:
    """Return the per-decision weighted importance-sampling estimate, with no cap.

    Each step's weights are normalised over all episodes, those that have ended included. Only a censored
    remainder comes from the model, and the interval leaves out its error.
    """
    objective = fit.model.objective
    step_count = objective.horizon or _MAX_WEIGHTED_STEP_COUNT
    cost_sums, weight_sums, final_weight_sums = np.zeros((3, BATCH_COUNT, step_count))
    ratio_sums, row_counts = np.zeros((2, BATCH_COUNT))
    square_sum = 0.0
    for block in fit.model.iterate_blocks():
        stages = fit.get_stages(block.step)
        is_observed = block.outcome != UNOBSERVED
        is_left_to_model = (block.outcome == CENSORED) | (
            (block.outcome == LINKED) & (block.step == step_count - 1)
        )
        remainders = objective.discount * multiply_rows(block.pair, fit.values.successor, stages)
        values = multiply_rows(block.policy, fit.values.value, stages)
        costs = np.where(is_observed, block.cost + is_left_to_model * remainders, values)
        square_sum += _sum_by_step(
            block.step,
            block.batch,
            block.outcome,
            block.ratio,
            costs,
            cost_sums,
            weight_sums,
            final_weight_sums,
        )
        ratio_sums += np.bincount(block.batch, block.ratio * is_observed, BATCH_COUNT)
        row_counts += np.bincount(block.batch, is_observed, BATCH_COUNT)
    weight_sums[:, 1:] += final_weight_sums.cumsum(axis=1)[:, :-1]
    totals = weight_sums.sum(axis=0)
    factors = np.divide(
        objective.discount ** np.arange(step_count), totals, np.zeros(step_count), where=totals > 0
    )
    mean_costs = np.divide(cost_sums.sum(axis=0), totals, np.zeros(step_count), where=totals > 0)
    errors = (cost_sums - mean_costs * weight_sums) @ factors
    has_weight = totals[-1] > 0  # otherwise no episode follows the policy to its end
    value = float(cost_sums.sum(axis=0) @ factors) if has_weight else np.nan
    mean_ratio, ratio_errors = _compute_mean_errors(ratio_sums, row_counts)
    return WeightedEstimate(
        Estimate(value, scale_batch_errors(errors), np.inf),
        float(final_weight_sums.sum() ** 2 / square_sum) if square_sum else 0.0,
        Estimate(mean_ratio, scale_batch_errors(ratio_errors)),
    )
