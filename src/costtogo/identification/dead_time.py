"""A search of all dead times at once, with a regression that presumes no model order.

An output is regressed on its own past and on each source's, both seen through a bank of low-pass filters
that spans all time scales. That is an ARMAX model of high order with a fixed noise filter, so it also suits
oversampled logs, closed loops and unstable plants. The normal equations for every dead time of one source
are cross-correlations, and come from the FFT.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from costtogo._utils.types import BoolArray, ComplexArray, FloatArray, IntArray
from costtogo.identification.polynomials import apply_lowpass_filter
from costtogo.identification.structure import MIN_NOISE_VARIANCE, compute_inverse_factor
from costtogo.identification.time_series import MISSING, TimeSeries, find_segments, hold_last_value
from costtogo.identification.uncertainty import to_z_score

MAX_DEAD_TIME = 2000
MAX_SCANNED_CHANNEL_COUNT = 100
_TIME_CONSTANTS = (2, 7, 25, 90, 300, 1000)
_LAG_COUNT = 2  # unfiltered lags beside the filters
_MIN_ROW_COUNT = 60
# The penalty is this times log(1 + dead time). The best of n chance fits gains about 2 log n, and more with
# the several coefficients of a bank.
_SELECTION_PENALTY = 4.0
# Times the fraction of the log that a dead time removes from every fit.
_ROW_LOSS_PENALTY = 100.0
_MIN_Z_SCORE = 2.5
_RIDGE = 1e-9


class DeadTimeScan(NamedTuple):
    """The results for each [output, source]."""

    dead_time: IntArray
    z_score: FloatArray  #: of the source helping to predict the output; NaN if it was not scanned
    loss: float  #: the sum over the outputs of the log of the error variance, with Akaike's correction

    @property
    def is_significant(self) -> BoolArray:
        """False where the source does not measurably help."""
        return ~(self.z_score <= _MIN_Z_SCORE)

    def get_source_delays(self) -> tuple[IntArray, IntArray]:
        """Return the shortest and the longest dead time of each source, over the outputs that it affects."""
        delays = np.ma.masked_array(self.dead_time, ~self.is_significant)
        return delays.min(axis=0).filled(0), delays.max(axis=0).filled(0)


def get_max_dead_time(series: TimeSeries) -> int:
    """Return the longest dead time that leaves most of the longest segment to fit."""
    lengths = [rows.stop - rows.start for rows in find_segments(series.quality != MISSING)]
    return min(max(lengths, default=0) // 3, MAX_DEAD_TIME)


def build_filter_bank(signal: FloatArray, series: TimeSeries) -> FloatArray:
    """Return the recent values and the low-passed versions of a signal, as [filter, row]."""
    signal = hold_last_value(signal, series.quality != MISSING)
    signal = signal - signal.mean()
    is_start = ~series.get_usable_rows(1)
    poles = [np.exp(-1 / constant) for constant in _TIME_CONSTANTS if 15 * constant <= len(series)]
    lags = [delay_rows(signal, lag) for lag in range(_LAG_COUNT)]
    return np.array(lags + [apply_lowpass_filter(signal, pole, is_start) for pole in poles])


def delay_rows(signals: FloatArray, delay: int) -> FloatArray:
    """Delay along the last axis; the first value is held before the start."""
    return signals[..., np.maximum(np.arange(signals.shape[-1]) - delay, 0)]


class DelayedRegression:
    """Regressions on one source's filter bank, at every dead time."""

    def __init__(self, bank: FloatArray, is_scored: BoolArray, max_dead_time: int) -> None:
        self.bank = bank
        self._delay_count = max_dead_time + 1
        padded = np.hstack([np.repeat(bank[:, :1], self._delay_count, axis=1), bank])
        self._size = scipy.fft.next_fast_len(padded.shape[1], real=True)
        self._spectra = scipy.fft.rfft(padded, self._size)
        first, second = np.triu_indices(len(bank))
        products = scipy.fft.rfft(padded[first] * padded[second], self._size)
        self._grams = np.empty((self._delay_count, len(bank), len(bank)))
        self._grams[:, first, second] = self._compute_correlation(is_scored[None].astype(float), products)[
            :, 0
        ]
        self._grams[:, second, first] = self._grams[:, first, second]

    def _compute_correlation(self, signals: FloatArray, spectra: ComplexArray) -> FloatArray:
        """Return Σₜ signals[i, t] bank[j, t - 1 - delay], as [delay, i, j]."""
        products = scipy.fft.rfft(signals, self._size).conj()[:, None] * spectra
        return scipy.fft.irfft(products, self._size)[:, :, self._delay_count - 1 :: -1].transpose(2, 0, 1)

    def compute_residual_sums(self, target: FloatArray, regressors: FloatArray) -> tuple[float, FloatArray]:
        """Regress `target` on `regressors`, [regressor, row], which are both zero in unscored rows.

        Returns:
            The residual sum of squares without the bank, and with it at each dead time.
        """
        gram = regressors @ regressors.T
        basis = compute_inverse_factor(gram + np.diag(1e-12 * np.diag(gram) + 1e-12)).T @ regressors
        residual = target - (basis @ target) @ basis
        cross = self._compute_correlation(np.vstack([residual, basis]), self._spectra)
        schur = self._grams - cross[:, 1:].swapaxes(1, 2) @ cross[:, 1:]
        schur += _RIDGE * (self._grams.max() + 1) * np.eye(len(self.bank))
        explained = (cross[:, :1] @ np.linalg.solve(schur, cross[:, 0, :, None]))[:, 0, 0]
        total = float(residual @ residual)
        floor = MIN_NOISE_VARIANCE * len(target)
        return total + floor, np.maximum(total - explained, 0) + floor


def scan_dead_times(series: TimeSeries, fixed: IntArray | None = None) -> DeadTimeScan:
    """Find the dead time of each channel, by coordinate descent over the sources of each output.

    `fixed` holds the dead times [output, input] that the user has given.
    """
    shape = series.output_count, series.source_count
    dead_time = np.zeros(shape, int)
    fixed_count = 0
    if fixed is not None:
        fixed_count = fixed.shape[1]
        dead_time[:, :fixed_count] = fixed
    z_score = np.full(shape, np.nan)
    is_scored = series.get_usable_rows(_LAG_COUNT + 1, 1)
    row_count = int(is_scored.sum())
    is_short = row_count < max(_MIN_ROW_COUNT, 20 * (1 + series.source_count))
    if is_short or dead_time.size > MAX_SCANNED_CHANNEL_COUNT or fixed_count == series.source_count:
        return DeadTimeScan(dead_time, z_score, np.inf)
    max_dead_time = get_max_dead_time(series)
    regressions = [
        DelayedRegression(build_filter_bank(source, series), is_scored, max_dead_time)
        for source in series.sources.T
    ]
    delays = np.arange(max_dead_time + 1)
    penalty = _SELECTION_PENALTY * np.log1p(delays) + _ROW_LOSS_PENALTY * delays / row_count
    offsets = series.build_offset_regressors(np.arange(len(series)), series.extra_offset_count).T
    deterministic = [offsets, np.linspace(-1, 1, len(series)), np.ones(len(series))]
    loss = 0.0
    for output, target in enumerate(series.y.T):
        past = delay_rows(build_filter_bank(target, series), 1)
        own_regressors = [past, delay_rows(past[:1], _LAG_COUNT), *deterministic]
        pending = list(range(fixed_count, series.source_count))
        for _ in range(2 * series.source_count):
            if not pending:
                break
            source = pending.pop(0)
            others = [index for index in range(series.source_count) if index != source]
            banks = [delay_rows(regressions[index].bank, 1 + dead_time[output, index]) for index in others]
            regressors = np.vstack(own_regressors + banks) * is_scored
            total, sums = regressions[source].compute_residual_sums(target * is_scored, regressors)
            costs = (row_count - len(regressors)) * np.log(sums / total) + penalty
            z_score[output, source] = to_z_score(-costs.min(), len(regressions[source].bank))
            best = int(costs.argmin()) if z_score[output, source] > _MIN_Z_SCORE else 0
            if best != dead_time[output, source]:
                pending += [index for index in others if index >= fixed_count and index not in pending]
            dead_time[output, source] = best
        regressor_count = len(regressors) + len(regressions[source].bank)
        loss += np.log(sums[best] / row_count) + 2 * regressor_count / row_count
    return DeadTimeScan(dead_time, z_score, loss)
