"""Fit chosen structures to all rows of a series."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.identification.arx import fit_least_squares, select_own_sample
from costtogo.identification.estimation import Estimate, Estimator
from costtogo.identification.polynomials import compute_root_radius
from costtogo.identification.prediction import Predictor, Sample, select_sample
from costtogo.identification.structure import (
    AR,
    MA,
    NOISE_AR,
    OFFSET,
    FittedModel,
    PolynomialModel,
    Structure,
)
from costtogo.identification.time_series import TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

# The Jacobian of a model with a noise filter is held in memory, so its rows are limited.
_MAX_JACOBIAN_CELL_COUNT = 2**22
_MIN_ROW_LIMIT = 5000
_MAX_OFFSET_LOSS = 9.0  # an offset is moved by at most 3 standard errors
# Evidence that needs the errors, or more fits, uses this many rows.
EVIDENCE_ROW_COUNT = 20_000


def get_row_limit(structure: Structure) -> int:
    """Return the number of rows to which a structure with a noise filter is fitted."""
    return max(
        _MAX_JACOBIAN_CELL_COUNT // (structure.output_count * structure.parameter_count), _MIN_ROW_LIMIT
    )


def select_fitting_sample(series: TimeSeries, structure: Structure) -> Sample:
    """Select the segments that are longer than their initial conditions are many."""
    return select_own_sample(
        series, structure, 1 + 2 * structure.initial_state_count // structure.output_count
    )


def refit_model(model: PolynomialModel, sample: Sample, max_iterations: int = 10) -> FittedModel:
    """Fit the structure of `model` to `sample`, starting from its coefficients."""
    if model.structure.is_linear:
        return fit_least_squares(model.structure, sample)
    estimator = Estimator(model.structure, sample)
    fitted = estimator.add_uncertainty(estimator.fit(model, max_iterations))
    return _center_disturbance(fitted, sample) if model.structure.noise_ar_order else fitted


def _fit_simulation_offset(model: PolynomialModel, sample: Sample) -> Estimate:
    """Fit the offset and the trend of a stable model by simulation error: the prediction error with C = A, D = 1."""
    structure = dataclasses.replace(model.structure, ma_order=model.structure.ar_order, noise_ar_order=0)
    start = model.convert_to(structure, {MA: model.get_polynomial(AR)})
    return Estimator(structure, sample, is_constrained=False).fit(start, 0, first_blocks=("offset", "trend"))


def _center_disturbance(model: FittedModel, sample: Sample) -> FittedModel:
    """A noise pole that is slower than the plant hides the offset from the prediction errors."""
    if compute_root_radius(model.get_polynomial(NOISE_AR)) <= compute_root_radius(model.get_polynomial(AR)):
        return model
    centered = _fit_simulation_offset(model, sample)
    coefficients = model.coefficients.copy()
    coefficients[:, model.structure.blocks[OFFSET]] = centered.coefficients[
        :, centered.structure.blocks[OFFSET]
    ]
    result = dataclasses.replace(model, coefficients=coefficients)
    estimator = Estimator(model.structure, sample)
    loss_increase = estimator.fit(result, 0).loss - estimator.fit(model, 0).loss
    return result if loss_increase < _MAX_OFFSET_LOSS else model


def select_common_sample(series: TimeSeries, models: Sequence[PolynomialModel]) -> Sample:
    """Select the rows that all models can predict."""
    return select_sample(series, max(model.structure.lag_count for model in models))


def compute_errors(models: Sequence[FittedModel], sample: Sample) -> FloatArray:
    """Return the one-step prediction errors of all outputs, with zeros in unscored rows."""
    errors = np.empty((len(sample.rows), sample.series.output_count))
    for model in models:
        predictor = Predictor(model.structure, sample)
        prediction = predictor.predict(model.coefficients, model.whitener)
        errors[:, model.structure.outputs] = predictor.get_scored_errors(prediction)
    return errors


def compute_simulation_errors(models: Sequence[PolynomialModel], sample: Sample) -> FloatArray:
    """Return the errors of a simulation of stable models."""
    return np.hstack([_fit_simulation_offset(model, sample).errors for model in models])


def join_models(models: Sequence[FittedModel], series: TimeSeries) -> UncertainPlant:
    """Join the models of all outputs, and estimate the correlation between their errors."""
    if len(models) == 1:
        return UncertainPlant(tuple(models), models[0].noise_covariance)
    sample = select_common_sample(series.select_window(EVIDENCE_ROW_COUNT), models)
    errors = compute_errors(models, sample)
    scatter = errors.T @ errors
    scatter += np.diag(np.diag(scatter) / len(errors) + np.finfo(float).tiny)
    factors = np.sqrt([model.noise_covariance.item() for model in models] / np.diag(scatter))
    return UncertainPlant(tuple(models), scatter * np.outer(factors, factors))


def refit_plant(
    models: Sequence[PolynomialModel], series: TimeSeries, max_iterations: int = 10
) -> UncertainPlant:
    """Fit each model to all rows that it can predict, and join them."""
    fitted = [
        refit_model(model, select_fitting_sample(series, model.structure), max_iterations) for model in models
    ]
    return join_models(fitted, series)
