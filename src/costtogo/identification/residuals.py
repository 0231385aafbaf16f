"""Correlation tests on the one-step prediction errors. Those of a right model owe nothing to past inputs."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.schema import declare_record
from costtogo.identification.dead_time import MAX_DEAD_TIME
from costtogo.identification.fitting import EVIDENCE_ROW_COUNT, compute_errors, select_common_sample
from costtogo.identification.time_series import MISSING, TimeSeries
from costtogo.identification.uncertainty import UncertainPlant

_BOUND_Z_SCORE = 2.576  # 99% of chance correlations
# The largest of a million chance correlations stays below this.
SIGNIFICANT_Z_SCORE = 5.5
# A model fails if one past input value explains this fraction of its error variance.
_MAX_EXPLAINED_FRACTION = 0.1
_MAX_CELL_COUNT = 10**6
_AUTOCORRELATION_LAG_COUNT = 50


@declare_record(
    "identification.residual_test",
    "input_correlation",
    "autocorrelation",
    "row_count",
    "peak_lags",
    "peak_correlations",
)
@dataclass(frozen=True)
class ResidualTest:
    """The correlations of the prediction errors e."""

    input_correlation: FloatArray  #: of e[t] with u[t - 1 - lag], as [lag, output, input]
    autocorrelation: FloatArray  #: of e[t] with e[t - 1 - lag], as [lag, output]
    row_count: int
    #: For each [output, input], the lag at which the input or its change correlates most, and that correlation.
    peak_lags: IntArray
    peak_correlations: FloatArray

    @property
    def bound(self) -> float:
        """The size that 99% of chance correlations stay below."""
        return _BOUND_Z_SCORE / self.row_count**0.5

    @property
    def peak_channel(self) -> tuple[int, int]:
        """The (output, input) with the largest correlation."""
        return divmod(int(self.peak_correlations.argmax()), self.peak_correlations.shape[1])

    @property
    def peak_lag(self) -> int:
        return int(self.peak_lags[self.peak_channel])

    @property
    def explained_fraction(self) -> float:
        """The fraction of an error's variance that the best past input value explains."""
        return float(self.peak_correlations.max() ** 2)

    @property
    def z_score(self) -> float:
        return (self.explained_fraction * self.row_count) ** 0.5

    @property
    def is_failed(self) -> bool:
        """Whether the correlation is both significant and large."""
        return self.z_score > SIGNIFICANT_Z_SCORE and self.explained_fraction > _MAX_EXPLAINED_FRACTION


def _normalize_columns(signals: FloatArray) -> FloatArray:
    return signals / (np.linalg.norm(signals, axis=0) + np.finfo(float).tiny)


def _compute_correlation(errors: FloatArray, signals: FloatArray, lag_count: int) -> FloatArray:
    """Return the correlation of errors[t] with signals[t - 1 - lag], as [lag, error, signal]."""
    size = scipy.fft.next_fast_len(len(errors) + lag_count, real=True)
    spectra = scipy.fft.rfft(_normalize_columns(signals).T, size).conj()
    error_spectra = scipy.fft.rfft(_normalize_columns(errors).T, size)
    rows = [
        scipy.fft.irfft(spectrum * spectra, size)[:, 1 : lag_count + 1].copy() for spectrum in error_spectra
    ]
    return np.array(rows).transpose(2, 0, 1)


def correlate_residuals(plant: UncertainPlant, series: TimeSeries) -> ResidualTest:
    """Correlate the errors with the inputs up to half the log's length before, whatever the model's lags."""
    channel_count = series.output_count * series.input_count
    series = series.select_window(min(EVIDENCE_ROW_COUNT, 20 * _MAX_CELL_COUNT // channel_count))
    sample = select_common_sample(series, plant.models)
    errors = np.zeros(series.y.shape)
    # Rounding errors of an exact model are correlated with everything.
    errors[sample.rows] = compute_errors(plant.models, sample) * (
        not all(model.is_exact for model in plant.models)
    )
    is_known = series.quality != MISSING
    inputs = (series.u - series.u[is_known].mean(axis=0)) * is_known[:, None]
    changes = np.diff(inputs, axis=0, prepend=inputs[:1]) * series.get_usable_rows(1)[:, None]
    lag_count = min(len(series) // 2, 2 * MAX_DEAD_TIME, _MAX_CELL_COUNT // channel_count)
    correlation = _compute_correlation(errors, inputs, lag_count)
    strongest = np.maximum(abs(correlation), abs(_compute_correlation(errors, changes, lag_count)))
    autocorrelation_lag_count = min(lag_count, _AUTOCORRELATION_LAG_COUNT)
    autocorrelations = [
        _compute_correlation(e[:, None], e[:, None], autocorrelation_lag_count)[:, 0] for e in errors.T
    ]
    return ResidualTest(
        input_correlation=correlation,
        autocorrelation=np.hstack(autocorrelations),
        row_count=max(sample.row_count, 1),
        peak_lags=strongest.argmax(axis=0),
        peak_correlations=strongest.max(axis=0),
    )
