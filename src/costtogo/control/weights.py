"""The cost of (y, u) and the operating point that it is measured from, both in scaled units."""

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.matrices import build_cost_matrix
from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.statistics import (
    Regression,
    compute_quadratic_features,
    project_to_psd,
    unpack_symmetric,
)
from costtogo.control.equilibrium import (
    compute_forced_equilibria,
    find_nearest_equilibria,
    get_output_weights,
)
from costtogo.control.linear import as_vector
from costtogo.control.plant import LinearPlant
from costtogo.errors import InputError
from costtogo.identification.model import PlantModel
from costtogo.identification.time_series import TimeSeries

_MAX_COST_ROWS = 50_000  # enough for a quadratic fit
_MAX_COST_CONDITION = 1e10
_MAX_UNEXPLAINED_FRACTION = 0.5  # of the variance of a cost column
_NEGLIGIBLE_WEIGHT = 1e-9  # relative to the largest
_MAX_ORIGIN_DISTANCE = (
    2.0  # in standard deviations: a mean this near the origin is taken to be sampling error
)


def get_signal_scale(model: PlantModel) -> FloatArray:
    return np.r_[model.scaling.output_scale, model.scaling.input_scale]


def get_signal_center(model: PlantModel) -> FloatArray:
    return np.r_[model.scaling.output_center, model.scaling.input_center]


def get_measured_signals(series: TimeSeries) -> FloatArray:
    """The scaled (y, u) of the rows that were measured."""
    return np.hstack([series.y, series.u])[series.get_usable_rows(0, 0)]


def scale_weights(model: PlantModel, Q: ArrayLike | None, R: ArrayLike | None) -> FloatArray:
    """[[Q, 0], [0, R]] in scaled units. A weight that is not given is one over each signal's variance."""
    p = len(model.names.outputs)
    Q = model.summary.output_std**-2.0 if Q is None else Q
    R = model.summary.input_std**-2.0 if R is None else R
    weights = build_cost_matrix(Q, R, None, p, len(model.names.inputs))
    if not (np.diag(weights)[p:] > 0).all():
        raise InputError(
            f"R must give every input a positive weight, but its diagonal is {np.diag(weights)[p:]}"
        )
    if not weights[:p].any():
        raise InputError("Q must give some output a positive weight, but is zero")
    scale = get_signal_scale(model)
    return np.asarray(weights * np.outer(scale, scale))


def learn_weights(series: TimeSeries, cost: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit a quadratic to the logged costs. Returns its weights and the (y, u) at which it is least."""
    measured_cost = cost[series.get_usable_rows(0, 0)]
    rows = np.flatnonzero(np.isfinite(measured_cost))
    rows = rows[:: 1 + len(rows) // _MAX_COST_ROWS]
    signals = get_measured_signals(series)[rows]
    mean = signals.mean(axis=0)
    size = len(mean)
    features = np.hstack(
        [compute_quadratic_features(signals - mean), signals - mean, np.ones((len(rows), 1))]
    )
    regression = Regression("the cost", features.shape[1], 1, _MAX_COST_CONDITION)
    regression.add(features, measured_cost[rows, None])
    coefficients = regression.solve()[0]
    quadratic, gradient, _ = np.split(coefficients, [-size - 1, -1])
    weights = project_to_psd(unpack_symmetric(quadratic), np.ones(size))
    residuals = measured_cost[rows] - features @ coefficients
    if residuals.var() > _MAX_UNEXPLAINED_FRACTION * measured_cost[rows].var():
        raise InputError("cost is not close to a quadratic function of the outputs and inputs; give Q and R")
    if np.diag(weights)[series.y.shape[1] :].min() < _NEGLIGIBLE_WEIGHT * weights.max():
        raise InputError("cost gives an input no weight, so there is no optimal gain; give Q and R")
    return weights, mean - np.linalg.pinv(weights, rtol=_NEGLIGIBLE_WEIGHT, hermitian=True) @ gradient / 2


def get_logged_range(model: PlantModel) -> tuple[FloatArray, FloatArray]:
    """The least and the greatest (y, u), in the units of the log."""
    summary = model.summary
    return np.r_[summary.output_min, summary.input_min], np.r_[summary.output_max, summary.input_max]


def _is_within_log(model: PlantModel, point: FloatArray) -> bool:
    low, high = get_logged_range(model)
    signals = get_signal_center(model) + get_signal_scale(model) * point
    return bool(((low <= signals) & (signals <= high)).all())


def find_operating_point(
    model: PlantModel,
    plant: LinearPlant,
    weights: FloatArray,
    y0: ArrayLike | None,
    u0: ArrayLike | None,
    cost_minimum: FloatArray | None,
) -> FloatArray:
    """The equilibrium (y, u) that is nearest to `y0` or `u0`, else to `cost_minimum`, else to the log's mean."""
    p = plant.output_count
    target = np.r_[model.summary.output_mean, model.summary.input_mean]
    if y0 is not None:
        target[:p] = as_finite_array("y0", as_vector("y0", y0, p))
    if u0 is not None:
        target[p:] = as_finite_array("u0", as_vector("u0", u0, plant.input_count))
    target = (target - get_signal_center(model)) / get_signal_scale(model)
    offset = model.state_space.offset
    distance_weights = np.eye(len(target))
    if y0 is not None and u0 is not None:
        return target
    if y0 is not None:
        distance_weights = get_output_weights(weights, p)
    elif u0 is not None:
        distance_weights[:p] = 0
    elif cost_minimum is not None:
        target = cost_minimum
        distance_weights = weights
    elif not model.plant.has_offset and abs(target).max() < _MAX_ORIGIN_DISTANCE:
        return np.zeros(len(target))
    start = compute_forced_equilibria(plant, offset[:, None])
    point = find_nearest_equilibria(plant, start, target[:, None], distance_weights).signals[:, 0]
    # A slow disturbance can keep a whole log away from the model's equilibria. Its mean is then the better guess.
    is_default = y0 is None and u0 is None and cost_minimum is None
    return target if is_default and not _is_within_log(model, point) else point
