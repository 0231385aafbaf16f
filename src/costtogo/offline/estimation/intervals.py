"""Intervals that allow for rare large costs, and for what a log does not show."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from costtogo._utils.types import FloatArray
from costtogo.offline.estimation.bellman_model import Objective, ValueFit
from costtogo.offline.log import DecisionLog

MAX_UNKNOWN_PROBABILITY = 0.01  #: of reaching what the log does not show, in a trusted result
_ORDINARY_JUMP = 2.0  # in standard deviations; Gaussian errors give 0.8, and exponential ones 2.2


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def apply_sign(self, sign: int) -> Interval:
        """Return the interval of `sign` times the quantity."""
        low, high = sorted([sign * self.low + 0.0, sign * self.high + 0.0])
        return Interval(sign * self.value + 0.0, low, high)

    def clip_bounds(self, least: float, most: float) -> Interval:
        """Return the part of the interval from `least` to `most`, extended to hold the value."""
        return Interval(
            self.value, min(max(self.low, least), self.value), max(min(self.high, most), self.value)
        )


def compute_jumps(td_moments: FloatArray) -> FloatArray:
    """Return the sizes of the rare downward and upward TD errors, which are 0 if the tails are ordinary.

    For errors that are mostly the jumps of a Poisson process, Σδ³ / Σδ² is the size of a jump.
    """
    count, square_sum, *cube_sums = td_moments
    if not square_sum:
        return np.zeros(2)
    jumps: FloatArray = np.divide(cube_sums, square_sum) - _ORDINARY_JUMP * np.sqrt(square_sum / count)
    return jumps.clip(0)


def compute_event_effects(weight_blocks: Iterable[FloatArray], jumps: FloatArray) -> FloatArray:
    """Return how far one more rare event would lower, and raise, an estimate with these weights on its rows."""
    if not jumps.any():
        return jumps
    square_sums, cube_sums = np.zeros((2, 2))
    for weights in weight_blocks:
        for index, magnitudes in enumerate([weights.clip(0), (-weights).clip(0)]):
            square_sums[index] += magnitudes @ magnitudes
            cube_sums[index] += magnitudes**2 @ magnitudes
    positive_weight, negative_weight = cube_sums / (square_sums.sum() or 1)
    effects: FloatArray = np.maximum(positive_weight * jumps, negative_weight * jumps[::-1])
    return effects


def widen_for_rare_events(half_width: FloatArray | float, effect: FloatArray, level: float) -> FloatArray:
    """Return the score interval's distance from the estimate, if each rare event moves the estimate by `effect`.

    With no event in the log, and so no scatter, it is 3.84 events at the 95% level.
    """
    shift = ndtri((1 + level) / 2) ** 2 * effect / 2
    distance: FloatArray = shift + np.hypot(half_width, shift)
    return distance


def compute_value_bounds(log: DecisionLog, objective: Objective) -> tuple[float, float]:
    """Return the range of all values that the range of the logged costs allows."""
    low, high = (cost * objective.max_step_count if cost else 0.0 for cost in log.cost_range)
    return low, high


def compute_unknown_margins(
    log: DecisionLog, fit: ValueFit, unknown: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return how much lower and higher a value can be, if it reaches an unknown value with probability `unknown`."""
    margins = []
    bounds = compute_value_bounds(log, fit.model.objective)
    for bound, cost, extreme in zip(bounds, log.cost_range, (np.min, np.max), strict=True):
        typical_bound = bound
        if np.isinf(bound):
            is_tabular = log.state_matrix is not None
            typical_bound = extreme(fit.values.value, initial=cost) if is_tabular else cost * fit.step_count
        margins.append(abs(unknown * np.where(unknown > MAX_UNKNOWN_PROBABILITY, bound, typical_bound)))
    return margins[0], margins[1]
