"""The one-step prediction errors of a polynomial model, and their derivatives.

The predictor's initial conditions enter the errors linearly, so they are estimated by least squares in each
segment and projected out (variable projection).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.identification.polynomials import (
    apply_inverse_filter,
    apply_lowpass_filter,
    change_basis,
    compute_past_differences,
    get_basis_matrix,
)
from costtogo.identification.structure import (
    AR,
    EXTRA_OFFSETS,
    MA,
    NOISE_AR,
    OFFSET,
    TREND,
    Channel,
    Structure,
)
from costtogo.identification.time_series import TimeSeries, find_segments


@dataclass(frozen=True)
class Sample:
    """The rows of a series that are predicted: segments of consecutive rows, one after another."""

    series: TimeSeries
    rows: IntArray
    is_scored: BoolArray  #: whether a row's error counts; it does not where outputs were imputed
    lag_count: int  #: the number of rows of the series that precede each segment

    @cached_property
    def is_start(self) -> BoolArray:
        return np.diff(self.rows, prepend=-2) > 1

    @cached_property
    def segments(self) -> list[slice]:
        starts = np.flatnonzero(self.is_start).tolist()
        return [
            slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(self.rows)], strict=False)
        ]

    @cached_property
    def row_count(self) -> int:
        """The number of scored rows."""
        return int(self.is_scored.sum())

    @cached_property
    def unscored_indices(self) -> IntArray:
        return np.flatnonzero(~self.is_scored)


def select_sample(
    series: TimeSeries,
    lag_count: int,
    measured_lag_count: int = 1,
    min_length: int = 1,
    max_count: int | None = None,
) -> Sample:
    """Select the `max_count` longest segments that have `min_length` rows after their first `lag_count`."""
    is_selected = series.get_usable_rows(lag_count)
    segments = sorted(find_segments(is_selected), key=lambda rows: rows.start - rows.stop)
    for rank, rows in enumerate(segments):
        if rows.stop - rows.start < min_length or (max_count is not None and rank >= max_count):
            is_selected[rows] = False
    is_scored = series.get_usable_rows(lag_count, min(measured_lag_count, lag_count))
    return Sample(series, np.flatnonzero(is_selected), is_scored[is_selected], lag_count)


def _gather_differences(signal: FloatArray, rows: IntArray, order: int, has_differences: bool) -> FloatArray:
    """Return Δᵏ signal[t-1] for t in `rows` and k < order, as [row, k * signal]."""
    indices = (rows - 1 - np.arange(order)[:, None]).clip(0, len(signal) - 1)
    lags = signal[indices]  # `take` would first copy all of a strided signal, for each block of rows
    differences = get_basis_matrix(order, has_differences).T @ lags.reshape(
        order, len(rows) * signal.shape[1]
    )
    return differences.reshape(lags.shape).transpose(1, 0, 2).reshape(len(rows), order * signal.shape[1])


def _prefilter_source(series: TimeSeries, channel: Channel) -> FloatArray:
    signal = series.sources[:, channel.source]
    if channel.fixed_pole:
        signal = apply_lowpass_filter(signal, channel.fixed_pole, ~series.get_usable_rows(1))
    if channel.has_sampling_zero:
        signal = (signal + np.roll(signal, 1)) / 2
    return signal[:, None]


def build_regressors(structure: Structure, series: TimeSeries, rows: IntArray) -> FloatArray:
    """Return the measured regressors of `rows`, with zeros in the columns of C, D and the Fⱼ."""
    blocks = structure.blocks
    has_differences = structure.has_difference_basis
    regressors = np.zeros((len(rows), structure.column_count))
    outputs = series.y if structure.output_count == series.output_count else series.y[:, structure.outputs]
    regressors[:, blocks[AR]] = _gather_differences(outputs, rows, structure.ar_order, has_differences)
    regressors[:, blocks[OFFSET]] = 1
    regressors[:, blocks[EXTRA_OFFSETS]] = series.build_offset_regressors(rows, structure.extra_offset_count)
    regressors[:, blocks[TREND]] = rows[:, None] / len(series) - 0.5
    for index, channel in enumerate(structure.channels):
        signal = _prefilter_source(series, channel)
        order = channel.numerator_order
        regressors[:, blocks["B", index]] = _gather_differences(
            signal, rows - channel.delay, order, has_differences
        )
    return regressors


class Prediction(NamedTuple):
    """The errors of a model, and the intermediate signals that their derivatives need."""

    coefficients: FloatArray
    whitener: FloatArray  #: W, such that W e has about unit covariance
    errors: FloatArray  #: e, as [row, p]
    disturbance: FloatArray  #: D⁻¹ C e
    channel_outputs: dict[int, FloatArray]  #: of the channels that have a denominator
    initial_responses: FloatArray  #: the effect of each initial condition on W e, as [row, p, condition]


class Predictor:
    """Evaluates models of one structure on one sample."""

    def __init__(self, structure: Structure, sample: Sample) -> None:
        self.structure = structure
        self.sample = sample
        self.regressors = build_regressors(structure, sample.series, sample.rows)
        self._targets = sample.series.y[sample.rows][:, structure.outputs]
        self._filtered_channels = [
            i for i, channel in enumerate(structure.channels) if channel.denominator_order
        ]
        self._is_direct = np.ones(structure.column_count)
        for index in self._filtered_channels:
            self._is_direct[structure.blocks["B", index]] = 0
        self._noise_order = max(structure.ma_order, structure.noise_ar_order)
        order = max(self._noise_order, *(channel.denominator_order for channel in structure.channels))
        self._impulses = compute_past_differences(np.r_[sample.is_start, 0.0], order)[1:]

    def predict(self, coefficients: FloatArray, whitener: FloatArray) -> Prediction:
        """Compute the errors, with the initial conditions that minimise |whitener · e|²."""
        row_count, size = self._targets.shape
        disturbance = self._targets - self.regressors @ (coefficients * self._is_direct).T
        responses = {index: self._simulate_channel(coefficients, index) for index in self._filtered_channels}
        for response in responses.values():
            disturbance -= response[:, :, 0]
        if self.structure.is_linear:
            return Prediction(
                coefficients, whitener, disturbance, disturbance, {}, np.empty((row_count, size, 0))
            )

        columns = np.concatenate(
            [disturbance[:, :, None], *(r[:, :, 1:] for r in responses.values())], axis=2
        )
        columns = self._apply_noise_ar(coefficients, columns)
        columns[:, :, 0] = columns[:, :, 0] @ whitener.T
        impulses = self._impulses[:, None, None, : self._noise_order] * np.eye(size)[:, :, None]
        columns = np.concatenate([columns, impulses.reshape(row_count, size, -1)], axis=2)
        self._apply_inverse_ma(coefficients, whitener, columns)

        errors = columns[:, :, :1].copy()
        initial_responses = columns[:, :, 1:].copy()
        conditions = self._remove_initial_responses(initial_responses, errors)
        channel_outputs = {}
        start = 0
        for index, response in responses.items():
            stop = start + response.shape[2] - 1
            free_response = np.empty((row_count, 1))
            for rows, condition in zip(self.sample.segments, conditions, strict=True):
                free_response[rows] = response[rows, 0, 1:] @ condition[start:stop] / whitener
            channel_outputs[index] = (response[:, :, 0] + free_response)[:, 0]
            disturbance -= free_response
            start = stop
        errors = errors[:, :, 0] @ np.linalg.inv(whitener).T
        return Prediction(coefficients, whitener, errors, disturbance, channel_outputs, initial_responses)

    def compute_jacobian(self, prediction: Prediction) -> FloatArray:
        """Return the derivative of -W e by the coefficients, as [row * p, p * column]; 0 in unscored rows."""
        structure = self.structure
        blocks = structure.blocks
        coefficients = prediction.coefficients
        row_count, size = self._targets.shape
        regressors = np.repeat(self.regressors[:, None, :], size, axis=1)
        for index, output in prediction.channel_outputs.items():
            order = structure.channels[index].denominator_order
            regressors[:, 0, blocks["F", index]] = compute_past_differences(output, order)
            columns = slice(blocks["B", index].start, blocks["F", index].stop)
            filtered = regressors[:, :, columns].copy()
            self._apply_inverse_denominator(coefficients, index, filtered)
            regressors[:, :, columns] = filtered
        regressors = self._apply_noise_ar(coefficients, regressors)
        regressors[:, :, blocks[NOISE_AR]] = compute_past_differences(
            prediction.disturbance, structure.noise_ar_order
        )
        past_errors = compute_past_differences(prediction.errors, structure.ma_order)
        regressors[:, :, blocks[MA]] = -past_errors.transpose(0, 2, 1).reshape(row_count, 1, -1)

        jacobian = (prediction.whitener[:, :, None] * regressors[:, None]).reshape(row_count, size, -1)
        self._apply_inverse_ma(coefficients, prediction.whitener, jacobian)
        self._remove_initial_responses(prediction.initial_responses, jacobian)
        jacobian[self.sample.unscored_indices] = 0
        return jacobian.reshape(row_count * size, -1)

    def get_scored_errors(self, prediction: Prediction) -> FloatArray:
        """Return the errors, with zeros in the rows that are not scored."""
        return prediction.errors * self.sample.is_scored[:, None]

    def _simulate_channel(self, coefficients: FloatArray, index: int) -> FloatArray:
        """Return the response of B/F from rest, and then its free responses, as [row, 1, 1 + order]."""
        columns = self.structure.blocks["B", index]
        order = self.structure.channels[index].denominator_order
        response = np.empty((len(self._targets), 1, 1 + order))
        response[:, 0, 0] = self.regressors[:, columns] @ coefficients[0, columns]
        response[:, 0, 1:] = self._impulses[:, :order]
        self._apply_inverse_denominator(coefficients, index, response)
        return response

    def _apply_inverse_denominator(self, coefficients: FloatArray, index: int, signals: FloatArray) -> None:
        lags = change_basis(self.structure.get_polynomial(coefficients, ("F", index)))
        apply_inverse_filter(lags, signals, self.sample.is_start)

    def _apply_noise_ar(self, coefficients: FloatArray, signals: FloatArray) -> FloatArray:
        """Multiply by D. What leaks across the start of a segment is absorbed by the initial conditions."""
        if not self.structure.noise_ar_order:
            return signals
        filtered = signals.copy()
        for lag, weights in enumerate(change_basis(coefficients[:, self.structure.blocks[NOISE_AR]].T), 1):
            filtered[lag:] -= weights[:, None] * signals[:-lag]
        return filtered

    def _apply_inverse_ma(self, coefficients: FloatArray, whitener: FloatArray, signals: FloatArray) -> None:
        if not self.structure.ma_order:
            return
        lags = (
            whitener @ change_basis(self.structure.get_polynomial(coefficients, MA)) @ np.linalg.inv(whitener)
        )
        apply_inverse_filter(lags, signals, self.sample.is_start)

    def _remove_initial_responses(self, responses: FloatArray, signals: FloatArray) -> list[FloatArray]:
        """Subtract from `signals` their least-squares fit by `responses` in each segment; return its weights."""
        count = responses.shape[2]
        if not count:
            return []
        scored = responses
        if len(self.sample.unscored_indices):
            scored = responses * self.sample.is_scored[:, None, None]
        weights = []
        for rows in self.sample.segments:
            basis = responses[rows].reshape(-1, count)
            scored_basis = scored[rows].reshape(-1, count)
            targets = signals[rows].reshape(len(basis), -1)
            gram = scored_basis.T @ scored_basis
            gram.flat[:: count + 1] = np.diag(gram) * (1 + 1e-12) + 1e-30  # equal poles give equal responses
            weights.append(np.linalg.solve(gram, scored_basis.T @ targets))
            targets -= basis @ weights[-1]
        return weights
