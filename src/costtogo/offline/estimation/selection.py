"""Choose among the direct and the doubly robust estimates, and bound the bias of a model that fails its checks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo.core.batch_means import compute_t_quantile
from costtogo.offline.estimation.bellman_model import ValueFit
from costtogo.offline.estimation.calibration import Calibration, check_calibration
from costtogo.offline.estimation.estimators import (
    Estimate,
    estimate_direct,
    estimate_doubly_robust,
    estimate_from_few_episodes,
)
from costtogo.offline.estimation.markov_checks import has_distinct_episodes, measure_delayed_effect
from costtogo.offline.estimation.overlap import Overlap
from costtogo.offline.log import BATCH_COUNT, DecisionLog
from costtogo.sources.episodes import TERMINATED

#: Caps on the weights, in units of √episodes, at which bias and variance fall at one rate.
_CAPS = np.array([1 / 8, 1 / 2, 2])
_MIN_CAP = 3.0
#: The standard error that the weights may cost, as a multiple of the direct estimate's. They earn more the
#: more they can correct: features that miss part of the value, or choices that depended on what the state lacks.
_TABLE_ERROR_BUDGET = 1.1
_REGRESSION_ERROR_BUDGET = 2.0
_LOGGED_PROPENSITY_ERROR_BUDGET = 3.0
_DISAGREEMENT_LEVEL = 0.999
_MATERIAL_FRACTION = 0.01  # of the value; a long log rejects any model, and a smaller error matters to no one
_MIN_RETURN_COUNT = 3  # episodes whose returns give an interval


class PolicyFits(NamedTuple):
    behaviour: ValueFit
    target: ValueFit
    overlap: Overlap

    @property
    def is_on_policy(self) -> bool:
        return self.target is self.behaviour


def subtract_estimates(first: Estimate, second: Estimate) -> Estimate:
    return first._replace(
        value=first.value - second.value,
        errors=first.errors - second.errors,
        remainder=max(first.remainder, second.remainder),
    )


def _is_significant(difference: Estimate, tolerance: float) -> bool:
    quantile = compute_t_quantile(BATCH_COUNT, _DISAGREEMENT_LEVEL)
    return abs(difference.value) > max(quantile * difference.standard_error, tolerance)


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimateSelector:
    """Estimates the start value of the target policy, or if `is_difference`, that value minus the behaviour's."""

    log: DecisionLog
    fits: PolicyFits
    level: float
    is_difference: bool = False

    @cached_property
    def calibration(self) -> Calibration:
        return check_calibration(self.fits.behaviour, self.level, bool(self.log.outcome_counts[TERMINATED]))

    @cached_property
    def tolerance(self) -> float:
        """The size of an error that is too small to matter."""
        scale = max(abs(estimate_direct(self.fits.behaviour).value), np.sqrt(self.fits.behaviour.td_variance))
        return float(_MATERIAL_FRACTION * scale)

    @cached_property
    def behaviour_estimates(self) -> list[Estimate]:
        """The direct estimate, and then the one from the logged returns if there are enough of them."""
        behaviour = self.fits.behaviour
        estimates = [estimate_direct(behaviour)]
        if self.log.has_episode_folds:
            estimates += estimate_doubly_robust(behaviour, np.array([np.inf]))
        elif self.log.episode_count >= _MIN_RETURN_COUNT and self.log.selected_folds is None:
            estimates.append(estimate_from_few_episodes(behaviour))
        return estimates

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The direct estimate, and then doubly robust ones with growing caps."""
        if self.fits.is_on_policy:
            return self.behaviour_estimates
        estimates = [estimate_direct(self.fits.target)]
        if self.log.has_episode_folds:
            caps = _CAPS * np.sqrt(self.fits.target.model.start_counts.sum())
            estimates += estimate_doubly_robust(
                self.fits.target, np.append(_MIN_CAP, caps[caps > 2 * _MIN_CAP])
            )
        if self.is_difference:
            return [subtract_estimates(estimate, self.get_baseline(estimate)) for estimate in estimates]
        return estimates

    def get_baseline(self, estimate: Estimate) -> Estimate:
        """Return the behaviour's estimate whose errors cancel most of this one's."""
        return self.behaviour_estimates[-1 if estimate.cap else 0]

    def _measure_disagreement(self, estimates: list[Estimate]) -> float:
        """Return the model's bias that the last estimate implies, or 0 if none differs from the direct one."""
        direct, *others = estimates
        if not any(
            _is_significant(subtract_estimates(other, direct), self.tolerance / 10) for other in others
        ):
            return 0.0
        return abs(others[-1].value - direct.value) / max(1 - others[-1].remainder, _MATERIAL_FRACTION)

    @cached_property
    def disagreement(self) -> float:
        return self._measure_disagreement(self.estimates)

    @cached_property
    def duration_bias(self) -> float:
        """How far the logged returns show the model's values to be off; 0 if they do not reject it."""
        if self.log.has_episode_folds:
            bias = self.calibration.step_bias * self.fits.behaviour.step_count
        else:
            bias = self._measure_disagreement(self.behaviour_estimates)
        return bias if bias > self.tolerance else 0.0

    @cached_property
    def delay_bias(self) -> float:
        """How far delayed effects of the policy's actions put the model's value off; 0 if none shows."""
        if self.fits.is_on_policy:
            return 0.0
        bias = measure_delayed_effect(self.fits.target) * self.fits.target.step_count
        return bias if bias > self.tolerance else 0.0

    @cached_property
    def estimate(self) -> Estimate:
        """The estimate with the largest cap that the variance allows, or the largest of all if the model fails."""
        if self.duration_bias or self.delay_bias or self.disagreement or len(self.estimates) == 1:
            return self.estimates[-1]
        if self.fits.is_on_policy:
            needs_returns = self.log.has_episode_folds or has_distinct_episodes(self.fits.behaviour)
            return self.estimates[-1 if needs_returns else 0]
        budget = _REGRESSION_ERROR_BUDGET if self.log.state_matrix is None else _TABLE_ERROR_BUDGET
        if self.log.has_propensities:
            budget = _LOGGED_PROPENSITY_ERROR_BUDGET
        # Heavy-tailed weights often show too little scatter, so the error that they predict must fit too.
        max_error = budget * self.estimates[0].standard_error
        is_affordable = [
            max(entry.standard_error, entry.predicted_error) <= max_error for entry in self.estimates
        ]
        return self.estimates[max(int(np.cumprod(is_affordable).sum()) - 1, 0)]

    @property
    def model_error(self) -> float:
        """A bound on the bias of the part of the estimate that a failed model supplies."""
        return self.estimate.remainder * max(self.duration_bias, self.delay_bias, self.disagreement)
