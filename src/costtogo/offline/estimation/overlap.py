"""How well the logged behaviour covers the actions of a policy."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray, IntArray

#: The upper edges of the bins of `Overlap.histogram`.
PROPENSITY_EDGES = np.array([0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1])
_SUPPORT_RATIO = 0.02  # of the probability that a uniform behaviour would give an action
_MAX_UNSUPPORTED_FRACTION = 0.02


class Overlap(NamedTuple):
    """The support that a log gives a policy.

    Attributes:
        histogram: The fractions of the logged rows in which the policy departs from the behaviour, by the
            behaviour's probability of the policy's action.
        unsupported_fraction: The fraction of decisions for actions that the log hardly ever shows in such states.
        is_poor: Whether those make the result untrusted. In a table, only the probability of reaching them does.
        effective_row_count: The effective sample size of the rows' weights in the direct estimate.
        effective_episode_count: That of the episodes' importance weights.
        weight_cap: The cap on the importance weights of the doubly robust estimate.
    """

    histogram: tuple[float, ...] = (0.0,) * len(PROPENSITY_EDGES)
    unsupported_fraction: float = 0.0
    is_poor: bool = False
    effective_row_count: float = 0.0
    effective_episode_count: float = 0.0
    weight_cap: float = 0.0


def get_min_propensity(action_count: int) -> float:
    """Return the behaviour's probability below which a regression only extrapolates an action's value."""
    return _SUPPORT_RATIO / action_count


def sum_by_propensity(propensities: FloatArray, weights: FloatArray) -> FloatArray:
    bins = PROPENSITY_EDGES[:-1].searchsorted(propensities)
    return np.bincount(bins, weights, len(PROPENSITY_EDGES)).astype(float)


class OverlapCounter:
    """Measures the overlap of a policy from the estimated probabilities of the behaviour in the logged states."""

    def __init__(self) -> None:
        self._sums = np.zeros(len(PROPENSITY_EDGES))
        self._unsupported_sums = np.zeros(2)  # over all rows, and over first rows
        self._row_counts = np.zeros(2)

    def add_rows(self, policy: FloatArray, behaviour: FloatArray, steps: IntArray) -> None:
        """Add probabilities [row, action]. The policy's are 0 where it keeps the behaviour."""
        is_chosen = policy > 0
        self._sums += sum_by_propensity(behaviour[is_chosen], policy[is_chosen])
        unsupported = (policy * (behaviour < get_min_propensity(policy.shape[1]))).sum(axis=1)
        self._unsupported_sums += [unsupported.sum(), unsupported[steps == 0].sum()]
        self._row_counts += [len(steps), (steps == 0).sum()]

    def get_overlap(self) -> Overlap:
        fractions = self._unsupported_sums / self._row_counts.clip(1)
        fraction = float(fractions.max())
        histogram = tuple((self._sums / self._row_counts[0]).tolist())
        return Overlap(histogram, fraction, fraction > _MAX_UNSUPPORTED_FRACTION)
