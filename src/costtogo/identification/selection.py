"""Select a model for a cleaned log: the best ARX model first, and then any that is better."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from costtogo.identification.arx import (
    COEFFICIENT_PENALTY,
    fit_least_squares,
    get_max_lag_count,
    select_arx_structure,
    select_own_sample,
)
from costtogo.identification.dead_time import DeadTimeScan
from costtogo.identification.families import FamilySearch
from costtogo.identification.fitting import get_row_limit, refit_plant
from costtogo.identification.moves import Constraints
from costtogo.identification.prediction import Sample, select_sample
from costtogo.identification.structure import FittedModel, PolynomialModel
from costtogo.identification.time_series import TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

# Structures are compared on at most this many rows, in at most this many segments.
_SEARCH_ROW_COUNT = 20_000
_JOINT_SEARCH_ROW_COUNT = 5000  # with more than two outputs
_SEARCH_SEGMENT_COUNT = 20
_MIN_SEGMENT_LENGTH = 20
# The ARX search starts this many lags before a dead time that the scan found.
_DELAY_MARGIN = 3


class Selection(NamedTuple):
    """The chosen plant, the best ARX model, and the rows to which the plant was fitted."""

    plant: UncertainPlant
    arx: FittedModel
    series: TimeSeries
    scan: DeadTimeScan


def select_search_window(series: TimeSeries) -> TimeSeries:
    return series.select_window(_SEARCH_ROW_COUNT if series.output_count <= 2 else _JOINT_SEARCH_ROW_COUNT)


def select_arx_model(series: TimeSeries, scan: DeadTimeScan, constraints: Constraints) -> FittedModel:
    """Fit the best ARX model, with or without the dead times of the scan."""
    candidates = np.array([np.zeros(series.source_count, int), *scan.get_source_delays()])
    candidates = np.maximum(candidates - _DELAY_MARGIN, 0)
    if constraints.dead_time is not None:
        candidates[:, : series.input_count] = constraints.dead_time.min(axis=0)
    max_delay = int(candidates.max())
    order = math.ceil(constraints.order / series.output_count) if constraints.order else None
    lag_count = max(get_max_lag_count(series, max_delay), order or 1)
    sample = select_sample(series, max_delay + lag_count)
    has_fixed_delays = constraints.dead_time is not None
    results = [
        select_arx_structure(sample, delays, lag_count, order, has_fixed_delays)
        for delays in np.unique(candidates, axis=0)
    ]
    structure = min(results, key=lambda result: result[0])[1]
    return fit_least_squares(structure, select_own_sample(series, structure))


def _select_search_sample(series: TimeSeries, scan: DeadTimeScan, arx: FittedModel) -> Sample:
    """All candidates are scored on the same rows, so these leave room for the dead times to grow."""
    longest = int(scan.dead_time.max())
    lag_count = max(
        arx.structure.lag_count + 1, longest + longest // 10 + int(np.clip(len(series) // 100, 3, 20))
    )
    return select_sample(series, lag_count, 1, _MIN_SEGMENT_LENGTH, _SEARCH_SEGMENT_COUNT)


def _remove_needless_offset(plant: UncertainPlant, series: TimeSeries) -> UncertainPlant:
    """Signals that are deviations from an equilibrium need no offset, which helps on a short log."""
    if series.scaling.output_center.any() or series.d.size or len(plant.models) > 1:
        return plant
    (model,) = plant.models
    if model.structure.has_trend or model.structure.noise_ar_order or plant.has_extra_offsets:
        return plant
    reduced = refit_plant(
        [model.convert_to(dataclasses.replace(model.structure, has_offset=False))], series, 3
    )
    loss_increase = model.row_count * (reduced.models[0].log_determinant - model.log_determinant)
    return plant if loss_increase > series.output_count * (math.log(model.row_count) - 1) + 2 else reduced


def _merge_equal_offsets(plant: UncertainPlant, series: TimeSeries) -> tuple[UncertainPlant, TimeSeries]:
    """If one offset fits all recordings, the differences between them show the steady gain."""
    if not series.extra_offset_count:
        return plant, series
    merged_series = dataclasses.replace(series, recording=None)
    models = [
        model.convert_to(dataclasses.replace(model.structure, extra_offset_count=0)) for model in plant.models
    ]
    merged = refit_plant(models, merged_series)
    pairs = zip(merged.models, plant.models, strict=True)
    loss_increase = sum(new.row_count * (new.log_determinant - old.log_determinant) for new, old in pairs)
    if loss_increase > COEFFICIENT_PENALTY * series.output_count * series.extra_offset_count:
        return plant, series
    return merged, merged_series


def select_plant(series: TimeSeries, scan: DeadTimeScan, constraints: Constraints) -> Selection:
    """Search the structures on a window of the series, and fit the best to all of it."""
    window = select_search_window(series)
    arx = select_arx_model(window, scan, constraints)
    sample = _select_search_sample(window, scan, arx)
    models: list[PolynomialModel] = [arx]
    if not arx.is_exact and sample.row_count > 2 * arx.structure.column_count:
        models = list(FamilySearch(sample, scan, constraints).choose_models(arx))
    if not all(model.structure.is_linear for model in models):
        series = series.select_window(min(get_row_limit(model.structure) for model in models))
    plant, series = _merge_equal_offsets(refit_plant(models, series), series)
    return Selection(_remove_needless_offset(plant, series), arx, series, scan)
