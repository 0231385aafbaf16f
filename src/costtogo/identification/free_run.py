"""Validation by simulation of rows that the model was not fitted to."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray
from costtogo.core.schema import declare_record
from costtogo.errors import PoorDataError
from costtogo.identification.fitting import refit_plant
from costtogo.identification.simulation import (
    Simulation,
    choose_restart_interval,
    compute_rms,
    propagate_states,
    simulate_series,
)
from costtogo.identification.time_series import MEASURED, MISSING, TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

TRAINING_FRACTION = 0.7
_MAX_ROW_COUNT = 50_000
_MIN_SCORED_ROW_COUNT = 3
# An output's error is compared with at least this fraction of its standard deviation in the whole log.
_MIN_RELATIVE_STD = 0.3
# An error is put down to noise if it is within this factor of the 80% quantile over the plausible plants.
_NOISE_FACTOR = 3
_SAMPLE_COUNT = 20


@declare_record(
    "identification.free_run",
    "fit",
    "horizon",
    "rows",
    "measured",
    "simulated",
    "is_low_variance",
    "is_explained_by_noise",
)
@dataclass(frozen=True)
class FreeRun:
    """The simulation of the last 30% of a log by the model refitted to the first 70%."""

    fit: FloatArray  #: for each output, 1 - |error| / |output - its mean|; NaN if the log is too short
    horizon: int | None  #: a model that is not stable is restarted from the log after this many rows
    rows: tuple[int, int]  #: the start and the stop of the held-out rows
    measured: FloatArray  #: in the user's units; NaN in rows that are not scored
    simulated: FloatArray
    #: The outputs that hardly move in those rows. Their fit is relative to their variation in the whole log.
    is_low_variance: BoolArray
    is_explained_by_noise: bool  #: whether noise and the parameters' uncertainty account for any negative fit


def hold_out_rows(series: TimeSeries, start: int) -> TimeSeries:
    """Mark the rows from `start` on as missing. The length is kept, since a trend is relative to it."""
    quality = series.quality.copy()
    quality[start:] = MISSING
    return dataclasses.replace(series, quality=quality)


def simulate_held_out(
    plant: UncertainPlant, series: TimeSeries, has_integrator: bool, rng: np.random.Generator
) -> FreeRun:
    """Refit the plant to the first part of the series, and simulate the rest from its sources alone."""
    series = series.select_window(_MAX_ROW_COUNT)
    start = int(TRAINING_FRACTION * len(series))
    unknown = np.full(series.output_count, np.nan)
    empty = np.empty((0, series.output_count))
    result = FreeRun(unknown, None, (start, start), empty, empty, np.zeros(series.output_count, bool), True)
    try:
        trained = refit_plant(plant.models, hold_out_rows(series, start), 5)
    except PoorDataError:
        return result
    horizon = choose_restart_interval(trained.nominal, start, has_integrator)
    simulation = simulate_series(
        trained.nominal, series, horizon, start, trained.drift, trained.has_extra_offsets
    )
    if simulation.is_scored.sum() < _MIN_SCORED_ROW_COUNT:
        return result

    measured = series.y[simulation.is_scored]
    error = compute_rms(measured - simulation.outputs[simulation.is_scored])
    centered = series.center_recordings(series.y)
    std = centered[simulation.is_scored].std(axis=0)
    min_std = _MIN_RELATIVE_STD * centered[series.quality == MEASURED].std(axis=0)
    fit = 1 - error / (np.maximum(std, min_std) + 1e-12)
    is_explained = fit >= 0
    if not is_explained.all():
        is_explained |= error < _NOISE_FACTOR * _estimate_noise_error(
            trained, series, simulation, horizon, rng
        )

    def restore_units(outputs: FloatArray) -> FloatArray:
        scored = np.where(simulation.is_scored[start:, None], outputs[start:], np.nan)
        return scored * series.scaling.output_scale + series.scaling.output_center

    return FreeRun(
        fit=fit,
        horizon=horizon,
        rows=(start, len(series)),
        measured=restore_units(series.y),
        simulated=restore_units(simulation.outputs),
        is_low_variance=std < min_std,
        is_explained_by_noise=bool(is_explained.all()),
    )


def _estimate_noise_error(
    plant: UncertainPlant,
    series: TimeSeries,
    simulation: Simulation,
    horizon: int | None,
    rng: np.random.Generator,
) -> FloatArray:
    """Return a high quantile of the error that the model's own noise and uncertainty would cause."""
    start = int(simulation.is_scored.argmax())
    is_scored = simulation.is_scored[start:]
    noise_factor = plant.nominal.L @ np.linalg.cholesky(plant.noise_covariance)
    errors = []
    for system in plant.sample(_SAMPLE_COUNT, rng):
        if horizon is None and abs(system.compute_poles()).max() > 1 + 10 / len(series):
            errors.append(np.full(series.output_count, np.inf))
            continue
        noise = rng.normal(size=(len(is_scored), series.output_count)) @ noise_factor.T
        outputs = simulate_series(
            system, series, horizon, start, plant.drift, plant.has_extra_offsets
        ).outputs[start:]
        outputs += propagate_states(system.A, noise, horizon)[:, : series.output_count]
        errors.append(compute_rms(np.nan_to_num(outputs - simulation.outputs[start:])[is_scored]))
    return np.quantile(errors, 0.8, axis=0, method="higher")
