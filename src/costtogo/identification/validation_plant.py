"""Models with more freedom than the chosen one, on which a controller can be judged."""

import dataclasses

import numpy as np

from costtogo.errors import PoorDataError
from costtogo.identification.arx import (
    fit_least_squares,
    get_max_lag_count,
    make_arx_structure,
    select_own_sample,
)
from costtogo.identification.fitting import (
    EVIDENCE_ROW_COUNT,
    get_row_limit,
    join_models,
    refit_model,
    select_fitting_sample,
)
from costtogo.identification.residuals import SIGNIFICANT_Z_SCORE, ResidualTest
from costtogo.identification.structure import AR, PRIOR_STD, Channel, FittedModel, Structure
from costtogo.identification.time_series import TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

_EXTRA_LAG_COUNT = 2
# Where the log is silent about an extra past output, its coefficient must not create unstable modes.
_EXTRA_AR_PRIOR_STD = 0.3
_MIN_ROWS_PER_COLUMN = 4


def enlarge_arx_structure(arx: FittedModel, series: TimeSeries) -> Structure:
    """Add lags to an ARX structure, and start each channel before its dead time."""
    structure = arx.structure
    extra_count = 0 if arx.is_exact else _EXTRA_LAG_COUNT
    delays = np.array([channel.delay for channel in structure.channels])
    lead = min(delays.max(), 2 * _EXTRA_LAG_COUNT)
    delays = np.maximum(delays - lead, 0)
    numerator_order = structure.channels[0].numerator_order + lead
    limit = get_max_lag_count(series, delays.max())
    ar_order = max(min(structure.ar_order + extra_count, limit), structure.ar_order)
    numerator_order = max(min(numerator_order + extra_count, limit), numerator_order)
    return make_arx_structure(series, ar_order, delays, int(numerator_order))


def fit_enlarged_arx(structure: Structure, original_ar_order: int, series: TimeSeries) -> FittedModel:
    """Fit an enlarged ARX structure, with a tight prior on its extra past outputs."""
    prior_std = np.full(structure.column_count, PRIOR_STD)
    prior_std[structure.blocks[AR]][original_ar_order * structure.output_count :] = _EXTRA_AR_PRIOR_STD
    return fit_least_squares(structure, select_own_sample(series, structure), prior_std)


def _find_missed_channels(structure: Structure, residual_test: ResidualTest) -> list[Channel]:
    """Return a channel for each input that the errors correlate with, at the lag where they do."""
    correlations = residual_test.peak_correlations[list(structure.outputs)]
    lags = residual_test.peak_lags[list(structure.outputs)]
    return [
        Channel(source, int(lags[correlations[:, source].argmax(), source]), 1)
        for source in range(lags.shape[1])
        if correlations[:, source].max() * residual_test.row_count**0.5 > SIGNIFICANT_Z_SCORE
    ]


def _make_error_channels(model: FittedModel, input_count: int) -> list[Channel]:
    """Return channels with fixed poles that can take up errors in the dead time and in the slow response."""
    structure = model.structure
    radii = abs(model.compute_poles())
    slowest_decay = 1 - radii[radii < 1].max(initial=0)
    slow_pole = 1 - max(float(slowest_decay) / 3, 20 / model.row_count)
    channels = []
    for channel in structure.channels:
        if channel.source >= input_count or channel.fixed_pole:
            continue
        delays = (
            {0, channel.delay - 1, channel.lag_count} - set(range(channel.delay, channel.lag_count)) - {-1}
        )
        channels += [Channel(channel.source, delay, 1) for delay in sorted(delays)]
        if radii.max(initial=0) < 1 - 1 / model.row_count and slow_pole > 0:
            channels.append(Channel(channel.source, channel.delay, 1, fixed_pole=float(slow_pole)))
    return channels


def _extend_model(model: FittedModel, channels: list[Channel], series: TimeSeries) -> FittedModel:
    """Refit with extra channels, if the log has the rows for them."""
    structure = dataclasses.replace(model.structure, channels=(*model.structure.channels, *channels))
    if not channels or _MIN_ROWS_PER_COLUMN * structure.column_count > model.row_count:
        return model
    try:
        window = series.select_window(max(get_row_limit(structure), EVIDENCE_ROW_COUNT * structure.is_linear))
        return refit_model(model.convert_to(structure), select_fitting_sample(window, structure), 3)
    except PoorDataError:
        return model


def fit_validation_plant(
    plant: UncertainPlant, enlarged_arx: FittedModel | None, residual_test: ResidualTest, series: TimeSeries
) -> UncertainPlant:
    """Refit the plant with a model of its own error.

    The extra channels have no estimated poles, so that no unstable mode arises from a near cancellation. A plain
    ARX plant is replaced by `enlarged_arx`, if that is given.
    """
    is_arx = len(plant.models) == 1 and not plant.has_noise_filter and not plant.drift.any()
    models = []
    for model in (enlarged_arx,) if is_arx and enlarged_arx else plant.models:
        channels = _find_missed_channels(model.structure, residual_test)
        if model is not enlarged_arx:
            channels += _make_error_channels(model, series.input_count)
        models.append(_extend_model(model, list(dict.fromkeys(channels)), series))
    return join_models(models, series)
