"""Other dead times that fit a log nearly as well as the chosen ones."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from costtogo._utils.types import FloatArray, IntArray
from costtogo.identification.dead_time import get_max_dead_time
from costtogo.identification.estimation import LINEAR_BLOCKS, Estimator
from costtogo.identification.fitting import EVIDENCE_ROW_COUNT, refit_plant
from costtogo.identification.moves import Constraints
from costtogo.identification.prediction import select_sample
from costtogo.identification.structure import PolynomialModel
from costtogo.identification.time_series import MISSING, TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

_SHIFTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 96, 128)
# Rises of -2 log likelihood. A dead time is plausible below the first: 3.84 for 95%, and more since the
# structure was chosen for the other dead time. The profile has local minima, so it is followed up to the second.
_PLAUSIBLE_LOSS = 6.0
_FINAL_LOSS = 25.0
_MAX_PARAMETER_COUNT = 60
_MIN_ROWS_PER_COLUMN = 8
_ITERATION_COUNT = 3
# An input repeats if its autocorrelation returns to this size after it has been below the second.
_PERIODIC_CORRELATION = 0.995
_DECAYED_CORRELATION = 0.5
# A dead time below this fraction of the period is accepted: a long one would hardly come so near to a multiple.
_MAX_UNAMBIGUOUS_FRACTION = 0.15


class DeadTimeProfile(NamedTuple):
    margins: IntArray  #: how far each dead time may be lower and higher, as [2, output, source]
    latest_plant: UncertainPlant  #: the plant with the longest plausible dead times


def _shift_channel(model: PolynomialModel, index: int, shift: int) -> PolynomialModel:
    channel = model.structure.channels[index]
    return model.convert_to(
        model.structure.replace_channel(index, channel._replace(delay=channel.delay + shift))
    )


def _find_margin(model: PolynomialModel, index: int, direction: int, series: TimeSeries) -> int:
    """Return the largest plausible shift of a channel's dead time in one direction, by its profile likelihood."""
    delay = model.structure.channels[index].delay
    shifts = _SHIFTS if direction > 0 else sorted({min(shift, delay) for shift in _SHIFTS} - {0})
    margin = 0
    for shift in shifts:
        shifted = _shift_channel(model, index, direction * shift)
        lag_count = max(model.structure.lag_count, shifted.structure.lag_count)
        sample = select_sample(series, lag_count, min_length=2 * model.structure.initial_state_count + 1)
        if sample.row_count < _MIN_ROWS_PER_COLUMN * model.structure.column_count:
            break
        loss = Estimator(model.structure, sample).fit(model, 1).loss
        estimator = Estimator(shifted.structure, sample)
        increase = (
            estimator.fit(
                shifted, _ITERATION_COUNT, first_blocks=LINEAR_BLOCKS, target=loss + _FINAL_LOSS
            ).loss
            - loss
        )
        if increase > _FINAL_LOSS:
            break
        if increase < _PLAUSIBLE_LOSS:
            margin = shift
    return margin


def profile_dead_times(
    plant: UncertainPlant, series: TimeSeries, constraints: Constraints
) -> DeadTimeProfile:
    """Vary each estimated dead time of the models that are small enough to refit many times."""
    margins = np.zeros((2, series.output_count, series.source_count), int)
    window = series.select_window(EVIDENCE_ROW_COUNT)
    latest_models: list[PolynomialModel] = []
    for model in plant.models:
        structure = model.structure
        latest: PolynomialModel = model
        is_profiled = structure.parameter_count <= _MAX_PARAMETER_COUNT and not model.is_exact
        for index, channel in enumerate(structure.channels if is_profiled else ()):
            if channel.fixed_pole or constraints.is_delay_fixed(channel.source):
                continue
            lower, upper = (_find_margin(model, index, direction, window) for direction in (-1, 1))
            # Behind two lags, another numerator can move the dead time by one sample.
            is_smooth = structure.ar_order + channel.denominator_order > channel.numerator_order
            least = int(is_smooth and channel.delay > 0)
            margins[0, structure.outputs, channel.source] = max(lower, least)
            margins[1, structure.outputs, channel.source] = max(upper, least)
            if upper > 1 and channel.source < series.input_count:
                latest = _shift_channel(latest, index, upper)
        latest_models.append(latest)
    is_unchanged = all(latest is model for latest, model in zip(latest_models, plant.models, strict=True))
    return DeadTimeProfile(margins, plant if is_unchanged else refit_plant(latest_models, window))


def _find_period(signal: FloatArray, is_known: FloatArray, max_lag: int) -> int:
    """Return the first lag at which a signal repeats itself or its mirror image, or 0."""
    size = scipy.fft.next_fast_len(len(signal) + max_lag + 1, real=True)
    values, squares, weights = scipy.fft.rfft(
        np.array([signal, signal**2, np.ones(len(signal))]) * is_known, size
    )
    products = scipy.fft.irfft(abs(values) ** 2, size)[: max_lag + 1]
    energies = scipy.fft.irfft((squares * weights.conj()).real, size)[: max_lag + 1]
    correlation = abs(products) / np.maximum(energies, 1e-9)
    has_decayed = np.minimum.accumulate(correlation) < _DECAYED_CORRELATION
    return int((has_decayed & (correlation > _PERIODIC_CORRELATION)).argmax())


def find_ambiguous_periods(plant: UncertainPlant, series: TimeSeries, constraints: Constraints) -> IntArray:
    """Return for each input the lag after which it repeats, if a dead time that much longer is plausible; else 0."""
    periods = np.zeros(series.input_count, int)
    if constraints.dead_time is not None:
        return periods
    series = series.select_window(EVIDENCE_ROW_COUNT)
    is_known = series.quality != MISSING
    system = plant.nominal
    for source, signal in enumerate(series.u.T):
        delay = system.channel_delays[system.channel_sources == source].min()
        middle = (signal[is_known].min() + signal[is_known].max()) / 2
        period = (
            _find_period(signal - middle, is_known.astype(float), get_max_dead_time(series)) if delay else 0
        )
        if delay > _MAX_UNAMBIGUOUS_FRACTION * period:
            periods[source] = period
    return periods
