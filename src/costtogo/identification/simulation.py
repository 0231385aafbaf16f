"""Simulate a state space on logged sources, from the initial state that fits the logged outputs best."""

import math
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray
from costtogo.identification.dead_time import delay_rows
from costtogo.identification.polynomials import apply_inverse_filter
from costtogo.identification.state_space import StateSpace
from costtogo.identification.time_series import MEASURED, MISSING, TimeSeries, find_segments

# The initial state is fitted to as many rows as fill this many cells with free responses.
_MAX_RESPONSE_CELL_COUNT = 2**22
# A model is restarted if the log spans fewer of its slowest time constant than this. Its free run would show
# the integral of the unmeasured load rather than the model's quality.
_MIN_TIME_CONSTANT_COUNT = 1.0
# The restart interval of an integrator is between these fractions of the log. It ends where the model's own
# noise would explain this fraction of an output's variance.
_RESTART_FRACTIONS = (0.01, 0.05)
_MAX_NOISE_VARIANCE = 0.1
_MIN_RESTART_INTERVAL = 20


class Simulation(NamedTuple):
    """Simulated outputs, and the rows in which they can be compared with measured ones."""

    outputs: FloatArray
    is_scored: BoolArray


def choose_restart_interval(system: StateSpace, row_count: int, has_integrator: bool) -> int | None:
    """Return the steps after which a model that is not stable is restarted from the log, or None."""
    growth_rate = math.log(abs(system.compute_poles()).max() + 1e-300)
    if growth_rate < -_MIN_TIME_CONSTANT_COUNT / row_count and not has_integrator:
        return None
    longest = max(int(_RESTART_FRACTIONS[1] * row_count), _MIN_RESTART_INTERVAL)
    shortest = max(int(_RESTART_FRACTIONS[0] * row_count), _MIN_RESTART_INTERVAL)
    if growth_rate * shortest > 1:
        return max(int(1 / growth_rate), 1)
    responses = np.zeros((int(1 / max(growth_rate, 1 / longest)), system.state_count, system.output_count))
    responses[0] = system.L @ np.linalg.cholesky(system.noise_covariance)
    variances = (
        np.square(propagate_states(system.A, responses)[:, : system.output_count]).sum(axis=2).cumsum(axis=0)
    )
    return max(int((variances.max(axis=1) < _MAX_NOISE_VARIANCE).sum()), shortest)


def propagate_states(A: FloatArray, drive: FloatArray, restart_interval: int | None = None) -> FloatArray:
    """Run x[t] = A x[t-1] + drive[t] in place, for drive [row, state] or [row, state, column].

    In the first row and after each `restart_interval`, x[t] is drive[t].
    """
    is_start = np.arange(len(drive)) % (restart_interval or len(drive)) == 0
    apply_inverse_filter(np.ascontiguousarray(A[None]), drive.reshape(len(drive), len(A), -1), is_start)
    return drive


def compute_drive(system: StateSpace, sources: FloatArray) -> FloatArray:
    """Return B v[t-1] + offset for each row t. Each source holds its first value before the start."""
    channels = zip(system.channel_sources, system.channel_delays, strict=True)
    delayed = np.column_stack([delay_rows(sources[:, source], 1 + delay) for source, delay in channels])
    return delayed @ system.B.T + system.offset


def _fit_states(A: FloatArray, drive: FloatArray, y: FloatArray, is_measured: BoolArray) -> FloatArray:
    """Return the states whose first entries are nearest to y, over all initial states."""
    output_count = y.shape[1]
    row_count = min(len(y), max(_MAX_RESPONSE_CELL_COUNT // (len(A) * output_count), len(A)))
    responses = np.zeros((row_count, len(A), output_count))
    responses[0] = np.eye(len(A), output_count)
    rows = np.flatnonzero(is_measured[:row_count])
    basis = propagate_states(A.T, responses)[rows].swapaxes(1, 2).reshape(-1, len(A))
    errors = y[rows] - propagate_states(A, drive[:row_count].copy())[rows, :output_count]
    norms = np.linalg.norm(basis, axis=0) + 1e-6  # the response of an unobservable state is rounding error
    drive = drive.copy()
    drive[0] += np.linalg.lstsq(basis / norms, errors.ravel(), rcond=1e-9)[0] / norms
    return propagate_states(A, drive)


def _simulate_segment(
    system: StateSpace, drive: FloatArray, y: FloatArray, is_measured: BoolArray, restart_interval: int | None
) -> FloatArray:
    if restart_interval is None:
        return _fit_states(system.A, drive, y, is_measured)[:, : system.output_count]
    predictor_drive = drive.copy()
    predictor_drive[1:] += y[:-1] @ system.K.T
    predicted = _fit_states(system.A - system.K @ system.C, predictor_drive, y, is_measured)
    drive = drive.copy()
    drive[::restart_interval] = predicted[::restart_interval]
    return propagate_states(system.A, drive, restart_interval)[:, : system.output_count]


def simulate_series(
    system: StateSpace,
    series: TimeSeries,
    restart_interval: int | None,
    start: int = 0,
    drift: FloatArray | None = None,
    has_free_offset: bool = False,
) -> Simulation:
    """Run a model on the sources of each segment.

    Args:
        system: The model.
        series: The log.
        restart_interval: If given, the state is set to the predictor's after each such number of rows.
        start: The first row to simulate.
        drift: The change of the model's offset from the first row of the series to the last.
        has_free_offset: Whether an offset is fitted to each segment, with its initial state.

    Returns:
        The outputs of all rows; NaN where they were not simulated.
    """
    if restart_interval is None:
        is_kept = system.find_reachable_states()
        system = system.remove_noise_states()
        drift = None if drift is None else drift[is_kept]
    if has_free_offset:
        system = system.add_offset_states()
        drift = None if drift is None else np.r_[drift, np.zeros(system.output_count)]
    # The initial state can fit this many rows exactly, and is the predictor's only after them.
    unscored_count = math.ceil(system.state_count / system.output_count)
    if restart_interval and unscored_count > 1:
        unscored_count = restart_interval * math.ceil(unscored_count / restart_interval)
    outputs = np.full(series.y.shape, np.nan)
    is_scored = np.zeros(len(series), bool)
    for segment in find_segments(series.quality != MISSING):
        # The first rows respond to sources from before the segment.
        delay = min(system.channel_delays.max(), (segment.stop - segment.start) // 2)
        rows = slice(max(segment.start + delay, start), segment.stop)
        if rows.start >= rows.stop:
            continue
        drive = compute_drive(system, series.sources[segment])[rows.start - segment.start :]
        if drift is not None:
            drive += np.outer(np.arange(rows.start, rows.stop) / len(series) - 0.5, drift)
        is_measured = series.quality[rows] == MEASURED
        outputs[rows] = _simulate_segment(system, drive, series.y[rows], is_measured, restart_interval)
        is_scored[rows] = is_measured
        is_scored[rows][:unscored_count] = False
    return Simulation(outputs, is_scored)


def compute_rms(values: FloatArray) -> FloatArray:
    """Return the root mean square of each column."""
    return np.sqrt(np.square(values).mean(axis=0))


def simulate_from_equilibrium(
    system: StateSpace, sources: FloatArray, output_mean: FloatArray, is_stable: bool
) -> FloatArray:
    """Return the outputs from the equilibrium at the first row of `sources`.

    If the plant is not stable the equilibrium may be undetermined, and the one nearest to `output_mean` is taken.
    """
    system = system.remove_noise_states()
    drive = compute_drive(system, sources)
    equations = np.eye(system.state_count) - system.A
    targets = drive[0]
    if not is_stable:
        equations = np.vstack([equations, system.C])
        targets = np.r_[targets, output_mean]
    drive[0] = np.linalg.lstsq(equations, targets)[0]
    return propagate_states(system.A, drive)[:, : system.output_count]
