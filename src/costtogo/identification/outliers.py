"""Find sensor glitches, and replace them and missing outputs by their prediction."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from costtogo._compiler.dispatch import helper, kernel
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.identification.arx import fit_least_squares
from costtogo.identification.prediction import Sample, build_regressors
from costtogo.identification.structure import AR, Channel, PolynomialModel, Structure
from costtogo.identification.time_series import IMPUTED, MEASURED, MISSING, TimeSeries, split_rows

_TRAINING_ROW_COUNT = 50_000  # enough to learn what is normal
_MAX_PASS_COUNT = 8
# Distances in standard deviations of the output: from its median, and from its prediction.
_IMPOSSIBLE_DISTANCE = 30
_GROSS_ERROR = 2.0
# In standard deviations of the noise. Gaussian noise exceeds it once in 25 million rows.
_SUSPECT_ERROR = 5.5
# A longer burst of glitches is not imputed, and after the second limit the predictor restarts.
_MAX_IMPUTED_BURST = 2
_MAX_PREDICTED_BURST = 8
# The median and the 85% quantile of |noise|. The upper one keeps heavy tails from passing for glitches.
_QUANTILE_LEVELS = (0.5, 0.85)
_GAUSSIAN_QUANTILES = (0.6745, 1.4395)


@helper
def _predict_output(A: FloatArray, y: FloatArray, exogenous: FloatArray, t: int, output: int) -> float:
    prediction = exogenous[t, output]
    for lag in range(len(A)):
        for other in range(y.shape[1]):
            prediction += A[lag, output, other] * y[t - 1 - lag, other]
    return prediction


@helper
def _compute_squared_error(
    A: FloatArray, y: FloatArray, exogenous: FloatArray, noise: FloatArray, t: int
) -> float:
    total = 0.0
    for output in range(y.shape[1]):
        total += ((y[t, output] - _predict_output(A, y, exogenous, t, output)) / noise[output]) ** 2
    return total


@kernel
def replace_outliers(
    A: FloatArray,
    y: FloatArray,
    exogenous: FloatArray,
    noise: FloatArray,
    is_predictable: BoolArray,
    quality: NDArray[np.int8],
) -> None:
    """Replace glitches and NaN in y by Σ A[k] y[t-1-k] + exogenous[t], and mark their rows in `quality`.

    A large error is a glitch if it is gross, or if the next row is predicted far better without it. A
    real disturbance stays in the plant, so it fails that test. In rows that are not predictable, because they
    respond to sources from before the segment, only impossible values are replaced.
    """
    history_length = 0
    burst_length = 0
    for t in range(len(y)):
        is_replaced = False
        for output in range(y.shape[1]):
            measured = y[t, output]
            if history_length < len(A):
                if not abs(measured) < np.inf:
                    y[t, output] = 0.0
                    quality[t] = MISSING
                continue
            predicted = _predict_output(A, y, exogenous, t, output)
            error = abs(measured - predicted)
            if error <= (_SUSPECT_ERROR * noise[output] if is_predictable[t] else _IMPOSSIBLE_DISTANCE):
                continue
            is_glitch = not error < _GROSS_ERROR
            if not is_glitch and t + 1 < len(y):
                next_error = _compute_squared_error(A, y, exogenous, noise, t + 1)
                y[t, output] = predicted
                is_glitch = 4 * _compute_squared_error(A, y, exogenous, noise, t + 1) < next_error
            y[t, output] = predicted if is_glitch else measured
            is_replaced |= is_glitch
        is_break = quality[t] == MISSING
        burst_length = burst_length + 1 if is_replaced else 0
        if is_replaced and not is_break:
            quality[t] = IMPUTED if burst_length <= _MAX_IMPUTED_BURST else MISSING
        history_length = 0 if is_break or burst_length >= _MAX_PREDICTED_BURST else history_length + 1


def mask_impossible_outputs(raw: TimeSeries) -> TimeSeries:
    """Mark as missing the rows whose outputs are NaN or far beyond their range."""
    median = _compute_median(raw)
    is_impossible = ~(abs(raw.y - median) <= _IMPOSSIBLE_DISTANCE)
    quality = np.where(is_impossible.any(axis=1), np.int8(MISSING), raw.quality)
    return dataclasses.replace(raw, y=np.where(is_impossible, median, raw.y), quality=quality)


def _compute_median(raw: TimeSeries) -> FloatArray:
    return np.array([np.median(column[np.isfinite(column)][:_TRAINING_ROW_COUNT]) for column in raw.y.T])


def _estimate_resolution(column: FloatArray) -> float:
    steps = np.diff(np.unique(column[np.isfinite(column)][:_TRAINING_ROW_COUNT]))
    return float(np.median(steps)) if len(steps) else 0.0


def _make_structure(series: TimeSeries, dead_times: IntArray) -> Structure:
    """Return an ARX structure with a few lags at no delay, and as many around each longer dead time."""
    signal_count = series.output_count + series.source_count
    order = int(np.clip(min(len(series) // (12 * signal_count), 60 // signal_count), 1, 4))
    channels = []
    for source, delays in enumerate(dead_times.T):
        starts = {0} | {int(delay) - order // 2 for delay in delays if delay >= order}
        lags = {start + lag for start in starts for lag in range(order)}
        channels += [Channel(source, lag, 1) for lag in sorted(lags)]
    return Structure(
        tuple(range(series.output_count)),
        tuple(channels),
        order,
        has_difference_basis=False,
        extra_offset_count=series.extra_offset_count,
    )


def _compute_exogenous_term(model: PolynomialModel, series: TimeSeries) -> FloatArray:
    """Return what the sources and the offset add to the prediction of each row."""
    coefficients = model.coefficients.copy()
    coefficients[:, model.structure.blocks[AR]] = 0
    blocks = split_rows(np.arange(len(series)), 2**14)
    return np.vstack([build_regressors(model.structure, series, rows) @ coefficients.T for rows in blocks])


def _select_training_sample(series: TimeSeries, is_predictable: BoolArray, order: int) -> Sample:
    """Select evenly spread rows whose past outputs were measured."""
    rows = np.flatnonzero(is_predictable & series.get_usable_rows(order, order))
    rows = rows[:: 1 + len(rows) // _TRAINING_ROW_COUNT]
    return Sample(series, rows, np.ones(len(rows), bool), order)


def remove_outliers(raw: TimeSeries, dead_times: IntArray) -> TimeSeries:
    """Fit an ARX model, replace what it cannot explain, and repeat until the same rows are replaced.

    Args:
        raw: A series with NaN in its missing outputs.
        dead_times: Estimates for each [output, source]. Without them a delayed response looks like a glitch.

    Returns:
        A series of finite values.
    """
    series = mask_impossible_outputs(raw)
    structure = _make_structure(raw, dead_times)
    order = structure.ar_order
    resolution = np.array([_estimate_resolution(column) for column in raw.y.T])
    is_predictable = raw.get_usable_rows(structure.lag_count)
    for _ in range(_MAX_PASS_COUNT):
        sample = _select_training_sample(series, is_predictable, order)
        if sample.row_count < 5 * structure.column_count:
            break
        model = fit_least_squares(structure, sample)
        exogenous = _compute_exogenous_term(model, series)
        errors = (
            series.y[sample.rows] - build_regressors(structure, series, sample.rows) @ model.coefficients.T
        )
        noise = (np.quantile(abs(errors), _QUANTILE_LEVELS, axis=0).T / _GAUSSIAN_QUANTILES).max(axis=1)
        noise = np.maximum(noise, resolution / 2) + 1e-6
        cleaned = dataclasses.replace(raw, y=raw.y.copy(), quality=raw.quality.copy())
        A = np.ascontiguousarray(model.get_polynomial(AR))
        replace_outliers(A, cleaned.y, exogenous, noise, is_predictable, cleaned.quality)
        cleaned = _mask_opening_outliers(cleaned, order, noise)
        if cleaned.get_usable_rows(order, order).sum() < 0.2 * series.get_usable_rows(order, order).sum():
            break
        has_converged = np.array_equal(cleaned.quality, series.quality)
        series = cleaned
        if has_converged:
            break
    return series


def _mask_opening_outliers(series: TimeSeries, order: int, noise: FloatArray) -> TimeSeries:
    """The first rows of a segment cannot be predicted, so they must at least lie in the usual range."""
    distance = abs(series.y - _compute_median(series))
    is_measured = series.quality == MEASURED
    if not is_measured.any():
        return series
    limit = (
        np.quantile(distance[is_measured][:: 1 + len(series) // _TRAINING_ROW_COUNT], 0.99, axis=0)
        + 6 * noise
        + 1
    )
    is_outlier = ~series.get_usable_rows(order) & (distance > limit).any(axis=1)
    return dataclasses.replace(series, quality=np.where(is_outlier, np.int8(MISSING), series.quality))
