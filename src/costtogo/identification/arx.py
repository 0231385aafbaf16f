"""ARX models of all outputs together: least squares, and the choice of lags from one Gram matrix."""

import dataclasses

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.errors import PoorDataError
from costtogo.identification.prediction import Sample, build_regressors, select_sample
from costtogo.identification.structure import (
    AR,
    MIN_NOISE_VARIANCE,
    OFFSET,
    PRIOR_STD,
    Channel,
    FittedModel,
    Structure,
    compute_inverse_factor,
    estimate_covariance,
)
from costtogo.identification.time_series import TimeSeries, split_rows
from costtogo.identification.uncertainty import UncertainPlant

# For each coefficient. With Akaike's value of 2, chance adds lags too often.
COEFFICIENT_PENALTY = 2.5
_RIDGE = 1e-13  # relative; it keeps the Gram matrix of a noise-free log positive definite
_BLOCK_CELL_COUNT = 2**20


def make_arx_structure(
    series: TimeSeries, ar_order: int, delays: IntArray, numerator_order: int
) -> Structure:
    """Return the structure of all outputs with one channel for each source, in lag coefficients."""
    channels = tuple(Channel(source, int(delay), numerator_order) for source, delay in enumerate(delays))
    outputs = tuple(range(series.output_count))
    return Structure(
        outputs, channels, ar_order, has_difference_basis=False, extra_offset_count=series.extra_offset_count
    )


def compute_gram(structure: Structure, sample: Sample) -> FloatArray:
    """Return Σ v v' over the scored rows, for v = (regressors, outputs)."""
    size = structure.column_count + structure.output_count
    gram = np.zeros((size, size))
    for rows in split_rows(sample.rows[sample.is_scored], _BLOCK_CELL_COUNT // size):
        outputs = sample.series.y[rows][:, structure.outputs]
        block = np.hstack([build_regressors(structure, sample.series, rows), outputs])
        gram += block.T @ block
    return gram


def select_own_sample(series: TimeSeries, structure: Structure, min_length: int = 1) -> Sample:
    """Select all rows that a structure can predict. An imputed output is not used as a regressor, if possible."""
    strict = select_sample(series, structure.lag_count, max(structure.ar_order, 1), min_length)
    loose = select_sample(series, structure.lag_count, 1, min_length)
    sample = strict if strict.row_count > loose.row_count / 2 else loose
    if sample.row_count <= structure.column_count:
        raise PoorDataError(
            f"too few rows: {sample.row_count} have {structure.lag_count} consecutive rows before them, and the "
            f"model has {structure.column_count} coefficients for each output. Record longer segments"
        )
    return sample


def fit_least_squares(
    structure: Structure, sample: Sample, prior_std: FloatArray | float = PRIOR_STD
) -> FittedModel:
    """Fit a linear structure, with a Gaussian prior of mean zero on its coefficients."""
    gram = compute_gram(structure, sample)
    size = structure.column_count
    variance = MIN_NOISE_VARIANCE
    for _ in range(2):  # the weight of the prior depends on the noise variance
        factor = compute_inverse_factor(gram[:size, :size] + np.eye(size) * variance / np.square(prior_std))
        coefficients = gram[size:, :size] @ factor @ factor.T
        error_map = np.hstack([-coefficients, np.eye(structure.output_count)])
        eigenvalues, eigenvectors = np.linalg.eigh(error_map @ gram @ error_map.T)
        scatter = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
        covariance = estimate_covariance(scatter, sample.row_count, size)
        variance = np.trace(covariance) / structure.output_count
    return FittedModel(structure, coefficients, covariance, factor, sample.row_count)


def fit_first_order_plant(series: TimeSeries, has_offset: bool = True) -> UncertainPlant:
    """Fit y[t+1] = A y[t] + B w[t] + offset: the model whose state is the outputs."""
    structure = make_arx_structure(series, 1, np.zeros(series.source_count, int), 1)
    structure = dataclasses.replace(structure, has_offset=has_offset)
    model = fit_least_squares(structure, select_own_sample(series, structure))
    return UncertainPlant((model,), model.noise_covariance)


def get_max_lag_count(series: TimeSeries, delay: int = 0) -> int:
    """Return the most lags for which the log has 4 rows a coefficient, within 240 coefficients an output."""
    signal_count = series.output_count + series.source_count
    lag_count = max(1, min(max(10, 40 // signal_count), 240 // signal_count))
    while lag_count > 1 and series.get_usable_rows(delay + lag_count, 1).sum() < 4 * lag_count * signal_count:
        lag_count -= 1
    return lag_count


def select_arx_structure(
    sample: Sample, delays: IntArray, max_lag_count: int, ar_order: int | None, has_fixed_delays: bool
) -> tuple[float, Structure]:
    """Choose the lags, and a dead time that is added to all `delays`, by a corrected Akaike criterion.

    Returns:
        The criterion for one row, and the structure.
    """
    full = make_arx_structure(sample.series, ar_order or max_lag_count, delays, max_lag_count)
    gram = compute_gram(full, sample)
    candidates = []
    for order in [ar_order] if ar_order else range(1, max_lag_count + 1):
        best_score = np.inf
        for extra_delay in range(1 if has_fixed_delays else max_lag_count):
            score, numerator_order = _select_numerator_order(
                gram, full, order, extra_delay, max(sample.row_count, 1)
            )
            if score > best_score + 10 / max(sample.row_count, 1):
                break
            best_score = min(best_score, score)
            candidates.append((score, order, extra_delay, numerator_order))
    score, order, extra_delay, numerator_order = min(candidates)
    return score, make_arx_structure(sample.series, order, delays + extra_delay, numerator_order)


def _select_numerator_order(
    gram: FloatArray, full: Structure, ar_order: int, extra_delay: int, row_count: int
) -> tuple[float, int]:
    """Return the best score and its number of input lags. One Cholesky factor serves all the nested models."""
    output_count = full.output_count
    first_lags = np.array([full.blocks["B", index].start for index in range(len(full.channels))])
    lags = np.arange(extra_delay, full.channels[0].numerator_order)
    columns = np.concatenate(
        [
            full.blocks[AR].start + np.arange(ar_order * output_count),
            full.blocks[OFFSET].start + np.arange(1 + full.extra_offset_count),
            (lags[:, None] + first_lags).ravel(),
            full.column_count + np.arange(output_count),
        ]
    )
    square = gram[columns][:, columns]
    ridge = _RIDGE * (np.diag(square) + row_count)
    factor = np.linalg.cholesky(square + np.diag(ridge))[-output_count:]
    orders = np.arange(min(ar_order, len(lags)), len(lags) + 1)
    counts = ar_order * output_count + 1 + full.extra_offset_count + orders * len(first_lags)
    covariances = np.array([factor[:, count:] @ factor[:, count:].T for count in counts]) / row_count
    # All exact models must tie, although the ridge leaves each a small residual.
    losses = np.log(np.linalg.eigvalsh(covariances).clip(30 * ridge.max() / row_count)).sum(axis=1)
    # A dead time is picked from many, so it is penalised too.
    penalties = COEFFICIENT_PENALTY * output_count * counts + 2 * extra_delay
    # A held state needs as many input lags as output lags. More must pass the Bayesian criterion.
    penalties += max(np.log(row_count) - COEFFICIENT_PENALTY, 0) * output_count * (counts - counts[0]) / 2
    scores = losses + penalties / np.maximum(row_count - counts - output_count - 2, 1)
    return float(scores.min()), int(orders[scores.argmin()])
