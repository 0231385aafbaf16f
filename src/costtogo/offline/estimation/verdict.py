"""The interval of a start value or a gain, and whether to trust it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.batch_means import compute_half_width
from costtogo.offline.estimation.bellman_model import ValueFit, multiply_rows
from costtogo.offline.estimation.calibration import Calibration
from costtogo.offline.estimation.estimators import (
    Estimate,
    WeightedEstimate,
    estimate_importance_weighted,
)
from costtogo.offline.estimation.intervals import (
    MAX_UNKNOWN_PROBABILITY,
    Interval,
    compute_event_effects,
    compute_jumps,
    compute_unknown_margins,
    widen_for_rare_events,
)
from costtogo.offline.estimation.overlap import Overlap, get_min_propensity
from costtogo.offline.estimation.selection import EstimateSelector, subtract_estimates
from costtogo.offline.log import BATCH_COUNT
from costtogo.sources.episodes import UNOBSERVED

_MIN_EFFECTIVE_EPISODE_COUNT = 100  # with fewer, the bias of normalised weights exceeds their scatter
_MIN_EFFECTIVE_ROW_COUNT = 30
#: An event that occurs once in 100 steps may not show in 300 rows. A gain or a regression that rests on fewer is not
#: trusted if they are a small part of the log, since the policy then dwells where the behaviour seldom went.
_RARE_EVENT_ROW_COUNT = 300
_MIN_EFFECTIVE_FRACTION = 0.1
_MAX_EXTRAPOLATION = 5.0  # beyond it, a small error in a fitted hazard multiplies the value
_NOTED_REMAINDER = 0.1
_MAX_RATIO_ERROR = 0.1  # of the mean importance ratio from 1
_RATIO_Z_SCORE = 5.0


class StartEstimate(NamedTuple):
    """The value of an episode's start, or the policy's value minus the behaviour's, as a cost."""

    interval: Interval
    estimates: dict[str, Interval]
    overlap: Overlap
    calibration: Calibration
    reasons: list[str]  #: why the result is not trusted
    notes: list[str]


def _make_plain_interval(estimate: Estimate, level: float) -> Interval:
    half_width = float(compute_half_width(estimate.errors, level))
    return Interval(estimate.value, estimate.value - half_width, estimate.value + half_width)


@dataclass(frozen=True, eq=False, kw_only=True)
class StartAnalysis(EstimateSelector):
    """Gives the selected estimate its interval and its verdict."""

    #: Moments of TD errors from rows that `log` leaves out, which may show a rare cost.
    other_td_moments: FloatArray = field(default_factory=lambda: np.zeros(4))

    def _iterate_marginal_weights(self) -> Iterator[FloatArray]:
        def iterate_weights(fit: ValueFit) -> Iterator[FloatArray]:
            for block in fit.model.iterate_blocks():
                yield multiply_rows(block.pair, fit.weight_coefficients[None]) * (block.outcome != UNOBSERVED)

        if self.is_difference:
            return map(
                np.subtract,
                iterate_weights(self.fits.target),
                iterate_weights(self.fits.behaviour),
                strict=True,
            )
        return iterate_weights(self.fits.target)

    @cached_property
    def _event_effects(self) -> FloatArray:
        jumps = compute_jumps(self.fits.behaviour.td_moments + self.other_td_moments)
        effects = compute_event_effects(self._iterate_marginal_weights(), jumps)
        return np.maximum(effects, self.estimate.row_weight * jumps)

    def _compute_unknown_margins(self) -> FloatArray:
        estimate = self.estimate
        if not self.is_difference:
            return np.array(compute_unknown_margins(self.log, self.fits.target, np.array(estimate.unknown)))
        # Both policies meet the same unknown values, but not equally often.
        excess = np.array(min(abs(estimate.unknown - self.get_baseline(estimate).unknown), 1))
        typical_margins = compute_unknown_margins(
            self.log, self.fits.behaviour, np.array(MAX_UNKNOWN_PROBABILITY)
        )
        return np.full(2, excess * max(typical_margins) / MAX_UNKNOWN_PROBABILITY)

    def compute_interval(self, level: float) -> Interval:
        estimate = self.estimate
        half_width = float(compute_half_width(estimate.errors, level))
        margins = widen_for_rare_events(half_width, self._event_effects, level)
        margins += self._compute_unknown_margins() + self.model_error
        low = estimate.value - margins[0]
        high = estimate.value + margins[1]
        if self.is_difference:
            # What both policies lose to the unknown is credited with no gain, but may gain as the rest does.
            known = max(1 - min(estimate.unknown, self.get_baseline(estimate).unknown), 1e-9)
            low = min(low, low / known)
            high = max(high, high / known)
        return Interval(estimate.value, float(low), float(high))

    def _get_min_row_count(self) -> int:
        """Return the effective number of rows on which the estimate must rest."""
        logged_row_count = self.fits.behaviour.effective_row_count
        is_regression = self.log.state_matrix is None
        limits: list[float] = [_MIN_EFFECTIVE_ROW_COUNT]
        if self.is_difference or is_regression:
            limits.append(min(_MIN_EFFECTIVE_FRACTION * logged_row_count, _RARE_EVENT_ROW_COUNT))
        if is_regression:  # so small a part of a long log shows that the features extrapolate
            limits.append(get_min_propensity(len(self.log.actions)) * logged_row_count)
        return int(max(limits))

    def _find_reasons(self, weighted: WeightedEstimate | None) -> Iterator[str]:
        estimate = self.estimate
        if self.calibration.has_distinct_last_rows:
            yield (
                "The last rows of episodes have other costs than the rest, so they look like outcomes, but no row "
                "is terminal. Add a column that is true in those rows, and name it with terminal= (--terminal)."
            )
        if estimate.unknown > MAX_UNKNOWN_PROBABILITY and not self.is_difference:
            yield (
                f"With a discounted probability of {min(estimate.unknown, 1):.0%}, an episode reaches a state or "
                "an action whose outcome or successor the log does not show. A horizon may keep it within the log."
            )
        extrapolation = self.fits.behaviour.step_count / max(self.calibration.logged_step_count, 1)
        if (
            self.log.state_matrix is None
            and self.log.has_episode_folds
            and extrapolation > _MAX_EXTRAPOLATION
        ):
            yield (
                f"The regression expects episodes to last {extrapolation:.0f} times as long as the log shows them, in "
                "discounted steps. Give a horizon, or a smaller discount."
            )
        if self.fits.overlap.is_poor:
            yield (
                f"Overlap is poor: {self.fits.overlap.unsupported_fraction:.0%} of the policy's decisions are actions "
                "that the log hardly ever shows in such states."
            )
        min_row_count = self._get_min_row_count()
        if self.fits.target.effective_row_count < min_row_count:
            yield (
                f"Overlap is poor: the estimate rests on an effective {self.fits.target.effective_row_count:.0f} rows, "
                f"and needs {min_row_count}."
            )
        if weighted and self.log.has_propensities:
            ratio = weighted.mean_ratio
            if abs(ratio.value - 1) > max(_MAX_RATIO_ERROR, _RATIO_Z_SCORE * ratio.standard_error):
                yield (
                    f"The importance ratios average {ratio.value:.2f}, and should average 1. Either the propensities "
                    "are not those of the actions taken, or the policy takes actions that had no chance."
                )
        if self.model_error > max(float(compute_half_width(estimate.errors, self.level)), self.tolerance):
            yield (
                f"The logged returns reject the model, yet {estimate.remainder:.0%} of an episode's discounted weight "
                "is left to it, where episodes are censored or leave the policy. Add state columns, or give a "
                "horizon that the log covers."
            )

    def _make_notes(self) -> Iterator[str]:
        if self.duration_bias:
            yield (
                "The state is not Markov: the returns that follow a state depend on how long its episode has "
                "lasted. The values of single states are biased."
            )
        if self.delay_bias:
            yield "The state is not Markov: actions have effects on later steps that the next state does not show."
        if self.disagreement and not (self.duration_bias or self.delay_bias):
            yield (
                "The direct estimate disagrees with the doubly robust one, which is reported: the state is not "
                "Markov, or the model misses part of the value."
            )
        remainder = self.behaviour_estimates[-1].remainder
        if self.log.has_episode_folds and remainder > _NOTED_REMAINDER:
            yield (
                f"{remainder:.0%} of an episode's discounted weight lies beyond its last logged row. The model values "
                "that part, on the assumption that what follows a state does not change with an episode's age."
            )

    def estimate_start(self) -> StartEstimate:
        interval = self.compute_interval(self.level)
        estimates = {"doubly_robust": interval, "direct": _make_plain_interval(self.estimates[0], self.level)}
        weighted = None
        if self.log.has_episode_folds and not self.fits.is_on_policy:
            weighted = estimate_importance_weighted(self.fits.target)
            sampled = weighted.estimate
            if self.is_difference:
                sampled = subtract_estimates(sampled, self.behaviour_estimates[-1])
            if weighted.effective_episode_count < _MIN_EFFECTIVE_EPISODE_COUNT:
                sampled = sampled._replace(errors=np.full(BATCH_COUNT, np.inf))
            estimates["importance_sampling"] = _make_plain_interval(sampled, self.level)
        elif self.log.has_episode_folds:  # every ratio is 1
            estimates["importance_sampling"] = _make_plain_interval(self.estimate, self.level)
        overlap = self.fits.overlap._replace(
            effective_row_count=self.fits.target.effective_row_count,
            effective_episode_count=(
                weighted.effective_episode_count
                if weighted
                else float(self.fits.target.model.start_counts.sum())
            ),
            weight_cap=float(self.estimate.cap),
        )
        reasons = list(self._find_reasons(weighted))
        return StartEstimate(
            interval, estimates, overlap, self.calibration, reasons, list(self._make_notes())
        )
