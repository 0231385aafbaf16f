"""What a model remembers of its log."""

from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record
from costtogo.identification.state_space import StateSpace
from costtogo.identification.time_series import MEASURED, TimeSeries

_MIN_CHANGING_FRACTION = 0.9  # of the rows
_MIN_SMOOTH_HOLD = 2.5  # white noise has 2


@declare_record(
    "identification.log_summary",
    "row_count",
    "output_mean",
    "output_std",
    "output_min",
    "output_max",
    "input_mean",
    "input_std",
    "input_min",
    "input_max",
    "disturbance_mean",
    "disturbance_std",
    "disturbance_min",
    "disturbance_max",
    "sensor_noise",
    "input_hold",
    "has_feedback",
    "has_smooth_input",
)
@dataclass(frozen=True)
class LogSummary:
    """Statistics of the measured rows, in the user's units."""

    row_count: int
    output_mean: FloatArray
    output_std: FloatArray
    output_min: FloatArray
    output_max: FloatArray
    input_mean: FloatArray
    input_std: FloatArray
    input_min: FloatArray
    input_max: FloatArray
    disturbance_mean: FloatArray
    disturbance_std: FloatArray
    disturbance_min: FloatArray
    disturbance_max: FloatArray
    #: The standard deviation of white noise at the floor of each output's noise spectrum.
    sensor_noise: FloatArray
    #: The mean number of samples between switches of a binary input with the same correlation.
    input_hold: float
    has_feedback: bool  #: whether the inputs respond to the outputs
    #: Whether an input varies smoothly in nearly every row, and so may not be held between samples.
    has_smooth_input: bool


def _describe_columns(
    series: TimeSeries, signals: FloatArray, center: FloatArray, scale: FloatArray
) -> list[FloatArray]:
    """Return the mean, the standard deviation within recordings, the minimum and the maximum."""
    is_measured = series.quality == MEASURED
    values = center + scale * signals[is_measured]
    std = scale * series.center_recordings(signals)[is_measured].std(axis=0)
    return [values.mean(axis=0), std, values.min(axis=0), values.max(axis=0)]


def summarize_log(series: TimeSeries, system: StateSpace, has_feedback: bool) -> LogSummary:
    scaling = series.scaling
    is_measured = series.quality == MEASURED
    noise_response = system.compute_noise_response(np.linspace(np.pi / 4, np.pi, 7))
    spectra = np.square(abs(noise_response @ np.linalg.cholesky(system.noise_covariance))).sum(axis=2)
    changes = np.diff(series.u, axis=0)[series.get_usable_rows(1)[1:]]
    holds = (
        4
        * series.center_recordings(series.u)[is_measured].var(axis=0)
        / (np.square(changes).mean(axis=0) + 1 / len(series))
    )
    is_smooth = ((changes != 0).mean(axis=0) > _MIN_CHANGING_FRACTION) & (holds > _MIN_SMOOTH_HOLD)
    output_statistics = _describe_columns(series, series.y, scaling.output_center, scaling.output_scale)
    input_statistics = _describe_columns(series, series.u, scaling.input_center, scaling.input_scale)
    disturbance_statistics = _describe_columns(
        series, series.d, scaling.disturbance_center, scaling.disturbance_scale
    )
    statistics = {
        f"{signal}_{name}": value
        for signal, values in (
            ("output", output_statistics),
            ("input", input_statistics),
            ("disturbance", disturbance_statistics),
        )
        for name, value in zip(("mean", "std", "min", "max"), values, strict=True)
    }
    return LogSummary(
        row_count=int(is_measured.sum()),
        sensor_noise=np.sqrt(spectra.min(axis=0)) * scaling.output_scale,
        input_hold=float(np.median(holds)),
        has_feedback=has_feedback,
        has_smooth_input=bool(is_smooth.any()),
        **statistics,
    )
