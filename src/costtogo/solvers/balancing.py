"""Rescale the variables z = (x, u) of the plant F = [A B] and the cost z'Gz, so that their units do not matter."""

import math

from costtogo._compiler.dispatch import helper, kernel
from costtogo._utils.types import FloatArray

_MAX_SWEEP_COUNT = 50
_MAX_IMBALANCE = 64  # of squared norms; a state within this ratio gains too little from rescaling


@helper
def _round_to_power_of_two(value: float) -> float:
    """Scaling by a power of two causes no rounding error."""
    return math.ldexp(1.0, math.frexp(value * math.sqrt(0.5))[1])


@helper
def _compute_cost_weight(G: FloatArray, i: int) -> float:
    """Return |G[i, i]|, or its equivalent for a variable of an indefinite cost that has only cross terms."""
    if G[i, i] != 0:
        return abs(G[i, i])
    weight = 0.0
    for j in range(len(G)):
        if G[j, j] != 0:
            weight = max(weight, G[i, j] ** 2 / abs(G[j, j]))
    return weight


@helper
def _compute_imbalance(F: FloatArray, G: FloatArray, scale: FloatArray, i: int) -> float:
    """Return the fourth power of the factor that equalises the norms of the row and the column of state i."""
    n, k = F.shape
    squared_row_norm = 0.0
    squared_column_norm = _compute_cost_weight(G, i) * scale[i] ** 2
    for j in range(k):
        if j != i:
            squared_row_norm += (F[i, j] * scale[j] / scale[i]) ** 2
            if j < n:
                squared_column_norm += (F[j, i] * scale[i] / scale[j]) ** 2
    if squared_row_norm > 0 and squared_column_norm > 0:
        return squared_row_norm / squared_column_norm
    # If one norm is zero, bring the other to 1.
    if squared_row_norm > 0:
        return squared_row_norm**2
    if squared_column_norm > 0:
        return squared_column_norm**-2
    return 1.0


@kernel
def balance_problem(F: FloatArray, G: FloatArray, scale: FloatArray) -> None:
    """Rewrite F and G in place for the variables z / scale, and fill `scale`."""
    n, k = F.shape
    for j in range(k):
        weight = _compute_cost_weight(G, j)
        scale[j] = 1 / _round_to_power_of_two(math.sqrt(weight)) if weight > 0 else 1.0
    for _ in range(_MAX_SWEEP_COUNT):
        is_balanced = True
        for i in range(n):
            imbalance = _compute_imbalance(F, G, scale, i)
            if not 1 / _MAX_IMBALANCE < imbalance < _MAX_IMBALANCE and math.isfinite(imbalance):
                scale[i] *= _round_to_power_of_two(math.sqrt(math.sqrt(imbalance)))
                is_balanced = False
        if is_balanced:
            break
    for i in range(k):
        for j in range(k):
            G[i, j] *= scale[i] * scale[j]
            if i < n:
                F[i, j] *= scale[j] / scale[i]
