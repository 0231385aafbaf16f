"""Steady gains, modes and dead times, with 95% intervals from plausible plants."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, ComplexArray, FloatArray, IntArray
from costtogo.identification.polynomials import compute_roots
from costtogo.identification.simulation import propagate_states
from costtogo.identification.state_space import StateSpace
from costtogo.identification.structure import AR
from costtogo.identification.uncertainty import UncertainPlant, sample_coefficients

LAG = "lag"
RESONANCE = "resonance"
INTEGRATOR = "integrator"
UNSTABLE = "unstable"

_LEVELS = (0.025, 0.975)
_SAMPLE_COUNT = 400
# A plant with more states than this gets the smaller number of samples.
_MAX_SMALL_STATE_COUNT = 40
_SMALL_SAMPLE_COUNT = 60
_MIN_POLE = 0.1  # a faster mode is over within a sample
# A pole is an integrator if it is within this many standard errors of 1, and its time constant is at least this
# fraction of the log. Beyond the second fraction the log cannot tell it from one, however small its error.
_INTEGRATOR_Z_SCORE = 3.0
_MIN_INTEGRATOR_FRACTION = 0.05
_CERTAIN_INTEGRATOR_FRACTION = 3.0
_MAX_INTEGRATOR_DISTANCE = 0.03  # from 1, however short the log
# A mode shows in a channel if, at its own frequency, it is this fraction of the response there, and this
# fraction of the channel's peak response. Less is a pole that a zero cancels.
_MIN_LOCAL_FRACTION = 0.15
_MIN_PEAK_FRACTION = 0.01
_SIGNIFICANT_Z_SCORE = 3.0
_STEADY_POINT = 1 + 1e-9  # beside z = 1, where an exact integrator has its pole


class Mode(NamedTuple):
    """A real pole or a complex pair. Times are in samples, and intervals are 95%."""

    kind: str  #: "lag", "resonance", "integrator" or "unstable"
    pole: complex
    time_constant: float  #: of the decay or the growth; infinite for an integrator
    time_constant_interval: tuple[float, float]
    period: float  #: infinite for a real pole
    period_interval: tuple[float, float]
    damping: float
    damping_interval: tuple[float, float]
    channels: BoolArray  #: [output, source]: where the mode shows


def _compute_residues(system: StateSpace) -> tuple[ComplexArray, ComplexArray]:
    """Return the poles above `_MIN_POLE`, and G's residue at each as [pole, output, source]."""
    poles, right = np.linalg.eig(system.A)
    left_poles, left = np.linalg.eig(system.A.T)
    is_slow = abs(poles) > _MIN_POLE
    poles = poles[is_slow].astype(complex)
    right = right[:, is_slow]
    left = left[:, np.argsort(-abs(left_poles), kind="stable")[: len(poles)]]
    inputs = np.linalg.pinv(left.T @ right, rtol=1e-14) @ left.T @ system.B
    inputs = (
        inputs * poles[:, None] ** np.where(abs(poles[:, None]) > 0.9, -system.channel_delays, 0)
    ) @ system.channel_matrix
    return poles, right[: system.output_count].T[:, :, None] * inputs[:, None, :]


def _get_interval(values: FloatArray) -> tuple[float, float]:
    low, high = np.quantile(values, _LEVELS, method="nearest")
    return float(low), float(high)


def _invert_rates(rates: FloatArray) -> FloatArray:
    return np.divide(1, rates, out=np.full(rates.shape, np.inf), where=rates > 0)


@dataclass(frozen=True)
class Characteristics:
    """What an engineer reads from a plant, in scaled units. Each quantity is computed on first use."""

    plant: UncertainPlant
    seed: int

    @cached_property
    def _system(self) -> StateSpace:
        return self.plant.nominal.remove_noise_states()

    @cached_property
    def samples(self) -> list[StateSpace]:
        count = _SAMPLE_COUNT if self._system.state_count <= _MAX_SMALL_STATE_COUNT else _SMALL_SAMPLE_COUNT
        return [
            system.remove_noise_states()
            for system in self.plant.sample(count, np.random.default_rng(self.seed))
        ]

    @cached_property
    def _sampled_poles(self) -> ComplexArray:
        return np.linalg.eigvals([system.A for system in self.samples]).astype(complex)

    def _match_pole(self, pole: complex) -> ComplexArray:
        """Return the nearest pole of each sample."""
        return np.take_along_axis(
            self._sampled_poles, abs(self._sampled_poles - pole).argmin(axis=1)[:, None], 1
        )[:, 0]

    @cached_property
    def _integrator_poles(self) -> ComplexArray:
        """The roots of each A that the log cannot tell from 1. The denominators Fⱼ are stable by construction."""
        poles = []
        rng = np.random.default_rng(self.seed)
        for model in self.plant.models:
            has_differences = model.structure.has_difference_basis
            roots = compute_roots(model.get_polynomial(AR), has_differences)
            roots = roots[abs(1 - roots) * self.plant.row_count * _MIN_INTEGRATOR_FRACTION < 1]
            roots = roots[abs(1 - roots) < _MAX_INTEGRATOR_DISTANCE]
            if not len(roots):
                continue
            samples = sample_coefficients(model, _SMALL_SAMPLE_COUNT, rng)
            sampled = compute_roots(
                np.array([model.structure.get_polynomial(s, AR) for s in samples]), has_differences
            )
            for root in roots:
                error = np.sqrt(np.mean(abs(sampled - root).min(axis=1) ** 2))
                tolerance = max(
                    _INTEGRATOR_Z_SCORE * error, 1 / (_CERTAIN_INTEGRATOR_FRACTION * self.plant.row_count)
                )
                if abs(1 - root) < tolerance:
                    poles.append(root)
        return np.array(poles, complex)

    @cached_property
    def _modal_form(self) -> tuple[ComplexArray, ComplexArray, BoolArray, BoolArray]:
        """The poles, their residues, whether each is an integrator, and the channels in which each shows."""
        poles, residues = _compute_residues(self._system)
        is_integrator = (abs(poles[:, None] - self._integrator_poles) < 1e-6).any(axis=1)
        frequencies = np.where(poles.imag == 0, abs(np.log(poles)), np.angle(poles))
        frequencies[is_integrator] = 1 / (_MIN_INTEGRATOR_FRACTION * self.plant.row_count)
        points = np.exp(1j * np.minimum(frequencies, np.pi))
        parts = abs(residues / (points - poles + 1e-12)[:, None, None])
        responses = abs(self._system.evaluate_transfer_function(points * _STEADY_POINT))
        peaks = responses[~is_integrator].max(axis=0, initial=0)
        is_growing = (abs(poles) > 1) & ~is_integrator
        min_fractions = np.where(is_growing, _MIN_PEAK_FRACTION, _MIN_LOCAL_FRACTION)[:, None, None]
        is_visible = (parts > min_fractions * responses) & (parts > _MIN_PEAK_FRACTION * peaks + 1e-9)
        return poles, residues, is_integrator, is_visible

    @property
    def has_integrator(self) -> bool:
        return bool(len(self._integrator_poles))

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes that show in some channel, slowest first."""
        poles, _, is_integrator, is_visible = self._modal_form
        modes = []
        for index in np.argsort(-abs(poles)):
            pole = complex(poles[index])
            is_stable = abs(pole) < 1
            is_alternating = (
                is_stable and pole.real < 0 and not pole.imag
            )  # it has no continuous-time counterpart
            if (pole.imag < 0 and not is_integrator[index]) or is_alternating or not is_visible[index].any():
                continue
            exponents = np.log(np.r_[pole, self._match_pole(pole)] + 1e-300)
            time_constants = _invert_rates(-exponents.real if is_stable else exponents.real)
            periods = 2 * np.pi * _invert_rates(abs(exponents.imag))
            dampings = -exponents.real / (abs(exponents) + 1e-300)
            kind = RESONANCE if pole.imag else LAG
            if is_integrator[index]:
                kind = INTEGRATOR
                time_constants = np.r_[np.inf, _invert_rates(-exponents.real[1:])]
                periods[:] = np.inf
            elif not is_stable:
                kind = UNSTABLE
            values = [(float(v[0]), _get_interval(v[1:])) for v in (time_constants, periods, dampings)]
            modes.append(Mode(kind, pole, *values[0], *values[1], *values[2], is_visible[index]))
        return modes

    def _compute_finite_gain(self, system: StateSpace, integrator_count: int) -> FloatArray:
        """Return G(1) without the terms of the `integrator_count` poles nearest to 1."""
        point = 1 + 1e-5 if integrator_count else _STEADY_POINT
        gain = system.evaluate_transfer_function(np.array([point]))[0]
        if integrator_count:
            poles, residues = _compute_residues(system)
            nearest = np.argsort(abs(1 - poles))[:integrator_count]
            gain -= (residues[nearest] / (point - poles[nearest, None, None])).sum(axis=0)
        return gain.real

    def _compute_gain(self, system: StateSpace) -> FloatArray:
        _, _, is_integrator, is_visible = self._modal_form
        gain = self._compute_finite_gain(system, int(is_integrator.sum()))
        is_infinite = is_visible[is_integrator].any(axis=0)
        if not is_infinite.any():
            return gain
        point = 1 + 1 / (_MIN_INTEGRATOR_FRACTION * self.plant.row_count)
        direction = system.evaluate_transfer_function(np.array([point]))[0].real
        return np.where(is_infinite, np.copysign(np.inf, direction), gain)

    @cached_property
    def steady_gain(self) -> FloatArray:
        """As [output, source]."""
        return self._compute_gain(self._system)

    @cached_property
    def steady_gain_interval(self) -> FloatArray:
        return np.quantile(
            [self._compute_gain(system) for system in self.samples], _LEVELS, axis=0, method="nearest"
        )

    @cached_property
    def dead_time(self) -> IntArray:
        """For each [output, source], the first lag with a significant impulse response, or else the structure's."""
        dead_time = np.zeros((self._system.output_count, self._system.source_count), int)
        for model in self.plant.models:
            for channel in model.structure.channels:
                dead_time[model.structure.outputs, channel.source] = channel.delay
        (first, *others) = self.plant.models
        structure = first.structure
        lag_count = (
            max(channel.numerator_order for channel in structure.channels) + structure.output_count - 1
        )
        is_searched = structure.has_difference_basis and structure.output_count == 1
        if others or is_searched or lag_count == 1:  # the search has trimmed each channel's numerator
            return dead_time
        lag_count = min(lag_count, 12)
        nominal = _compute_impulse_response(self._system, lag_count)
        std = np.std(
            [_compute_impulse_response(system, lag_count) for system in self.samples[:_SMALL_SAMPLE_COUNT]],
            axis=0,
        )
        return dead_time + (abs(nominal) > _SIGNIFICANT_Z_SCORE * std + 1e-7).argmax(axis=0)


def _compute_impulse_response(system: StateSpace, lag_count: int) -> FloatArray:
    """Return C Aᵏ B without the dead times, as [k, output, source]."""
    drive = np.zeros((lag_count, system.state_count, system.source_count))
    drive[0] = system.B @ system.channel_matrix
    return propagate_states(system.A, drive)[:, : system.output_count]
