"""The statistics behind `ValueResult.interval`: batch means of the least-squares equations."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.core.batch_means import scale_batch_errors
from costtogo.core.protocols import Estimate
from costtogo.rules.least_squares import LeastSquaresSums

BATCH_COUNT = 10
SNAPSHOT_CAPACITY = 64

# `python -m benchmarks.coverage` measures the coverage with these thresholds.
_MIN_STEP_COUNT = 250
_MAX_AUTOCORRELATION = 0.6  # of neighbouring short batches; above it, even the long ones are correlated
_TRANSIENT_TOLERANCE = 1e-4  # the trace of a constant feature takes a few steps to reach its level
_MIN_OCCUPIED_FRACTION = 0.7  # of the batches, in which a feature must occur


class SumsHistory(NamedTuple):
    """The flat least-squares sums of a run, at its end and at evenly spaced steps."""

    sums: FloatArray
    step_count: int
    snapshots: FloatArray
    steps_per_snapshot: int


def compute_interval_fields(
    history: SumsHistory, *, skips_transient: bool, is_average_cost: bool
) -> Estimate:
    """Compute the result's `centre` and `deviations`. NaN marks parameters for which the run is too short.

    Args:
        history: The sums. The samples between two snapshots are a *short batch*.
        skips_transient: Whether to leave out the first quarter, in which a greedy policy still changes.
        is_average_cost: Whether the mean cost is subtracted from each cost.
    """
    snapshot_count = len(history.snapshots)
    skipped_count = snapshot_count // 4 if skips_transient else 0
    # The last short batch takes in the steps after the last snapshot.
    boundaries = np.r_[np.arange(snapshot_count) * history.steps_per_snapshot, history.step_count][
        skipped_count:
    ]
    partial_sums = np.vstack([np.zeros_like(history.sums), history.snapshots[:-1], history.sums])[
        skipped_count:
    ]
    total = LeastSquaresSums.from_flat(partial_sums[-1] - partial_sums[0])
    batches = LeastSquaresSums.from_flat(np.diff(partial_sums, axis=0))
    batch_lengths = np.diff(boundaries)
    step_count = max(boundaries[-1] - boundaries[0], 1)
    mean_cost = total.cost / step_count if is_average_cost else 0.0
    centre, _ = solve_least_norm(total.A, total.b - mean_cost * total.trace)

    is_too_short = len(boundaries) <= 2 * BATCH_COUNT or history.step_count < _MIN_STEP_COUNT
    if is_too_short or _are_batches_correlated(batches.trace / batch_lengths[:, None]):
        return {"centre": centre, "deviations": np.full((BATCH_COUNT, len(centre)), np.nan)}
    residuals = batches.b - mean_cost * batches.trace - batches.A @ centre
    if is_average_cost:  # the error of the mean cost enters every equation
        residuals -= np.outer(batches.cost - mean_cost * batch_lengths, total.trace) / step_count
    errors, _ = solve_least_norm(total.A, residuals.T)
    is_occupied = np.diagonal(batches.A, axis1=1, axis2=2) != 0
    deviations = _merge_short_batches(errors.T, boundaries, is_occupied)
    deviations[:, _find_dependent_parameters(total.A, centre, deviations)] = np.nan
    return {"centre": centre, "deviations": deviations}


def _find_dependent_parameters(A: FloatArray, theta: FloatArray, deviations: FloatArray) -> BoolArray:
    """Find the parameters that a feature with no equation, such as a state that is never left, could move.

    They count if a value there as large as any other would move them by at least their standard error.
    """
    coupling = A[:, ~A.any(axis=1)].sum(axis=1)
    if not coupling.any():
        return np.zeros(len(theta), bool)
    sensitivity = abs(solve_least_norm(A, coupling)[0])
    return (sensitivity > 0) & (sensitivity * abs(theta).max() >= np.linalg.norm(deviations, axis=0))


def _are_batches_correlated(batch_means: FloatArray) -> bool:
    deviations = batch_means - batch_means.mean(axis=0)
    autocovariance = (deviations[1:] * deviations[:-1]).sum(axis=0)
    tolerance = _TRANSIENT_TOLERANCE * (batch_means**2).sum(axis=0)
    return bool((autocovariance > _MAX_AUTOCORRELATION * (deviations**2).sum(axis=0) + tolerance).any())


def _merge_short_batches(errors: FloatArray, boundaries: IntArray, is_occupied: BoolArray) -> FloatArray:
    edges = np.arange(BATCH_COUNT + 1) * len(errors) // BATCH_COUNT
    fractions = np.diff(boundaries[edges]) / (boundaries[-1] - boundaries[0])
    merged = scale_batch_errors(np.add.reduceat(errors, edges[:-1]), fractions)
    occupied_counts = np.logical_or.reduceat(is_occupied, edges[:-1]).sum(axis=0)
    merged[:, occupied_counts < _MIN_OCCUPIED_FRACTION * BATCH_COUNT] = np.nan
    return merged
