"""One PID for each input.

u = kp (b r - y) + integral - kd (y - f) / (Tf + 1), in samples. The integral gains ki (r - y) after each step,
and f follows y with the time constant Tf (backward Euler). The derivative acts on the measurement only.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize

from costtogo._utils.types import ComplexArray, FloatArray, IntArray
from costtogo.control.equilibrium import compute_equilibrium_basis, compute_steady_targets
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.loops import FrequencyGrid, PlantResponses
from costtogo.control.plant import LinearPlant

#: Td / Tf where the user gives no filter; the default of most PID blocks.
DEFAULT_FILTER_RATIO = 10.0

_CROSSOVERS = np.geomspace(0.01, 10, 7)  # of the starts, times the response time
_SHAPES = ((0.3, 0.1), (2.0, 0.2), (6.0, 1.5))  # (Ti, Td) times the crossover: mostly I, PI and PD
_ROLL_OFF_RATIO = 3.0  # beyond this many times its crossover, a start has a loop gain of at most:
_MAX_START_PEAK = 0.45
_START_SET_POINT_WEIGHT = 0.7
_SET_POINT_WEIGHT_SCALE = 0.3  # the change in b that is as large as a change of 1 in a logarithm
_MAX_SET_POINT_WEIGHT = 2.0  # above 1 it speeds up a loop whose gain the dead time limits
_MAX_FILTER_RATIO = 30.0  # PID blocks offer Td / Tf up to about this
_MIN_FILTER_RATIO = 0.5
_NEGATIVE_PAIRING_PENALTY = 1e3  # a loop with a negative relative gain is unstable when another is opened


class PIDLoops(NamedTuple):
    """The settings of every loop, in scaled units and samples. Each array has one entry for each input."""

    outputs: IntArray  #: the output that the input controls
    gain: FloatArray
    integral_time: FloatArray
    derivative_time: FloatArray
    filter_time: FloatArray
    set_point_weight: FloatArray

    def build_law(self, feedforward: FloatArray, output_count: int) -> DelaySystem:
        """The law with the states (integrals, filtered outputs). `feedforward` is the static gain from d."""
        m = len(self.outputs)
        selection = np.eye(output_count)[self.outputs]
        has_integral = np.isfinite(self.integral_time)
        blend = 1 / (1 + self.filter_time)
        derivative_gain = self.gain * self.derivative_time * blend
        C = np.hstack([np.eye(m), np.diag(derivative_gain)])
        from_y = -(self.gain + derivative_gain)[:, None] * selection
        from_r = (self.gain * self.set_point_weight)[:, None] * selection
        D = np.hstack([from_y, from_r, feedforward, np.zeros((m, m))])
        to_integral = (self.gain / self.integral_time)[:, None] * selection
        A = np.diag(np.r_[has_integral, 1 - blend])
        B = np.zeros((2 * m, D.shape[1]))
        B[:m, : 2 * output_count] = np.hstack([-to_integral, to_integral])
        B[m:, :output_count] = blend[:, None] * selection
        # Back-calculation: the integral also gains (applied u - requested u) / tracking time.
        tracking = np.eye(2 * m, m) / self.tracking_time
        B[:, -m:] = tracking
        return DelaySystem(A - tracking @ C, (B - tracking @ D)[None], C, D[None])

    def without_derivative(self, index: int) -> PIDLoops:
        is_kept = np.arange(len(self.outputs)) != index
        return self._replace(
            derivative_time=np.where(is_kept, self.derivative_time, 0),
            filter_time=np.where(is_kept, self.filter_time, 0),
        )

    @property
    def tracking_time(self) -> FloatArray:
        """Of the anti-windup: half the integral time, and at least one sample."""
        return np.maximum(self.integral_time / 2, 1)


def compute_feedforward(plant: LinearPlant, outputs: IntArray) -> FloatArray:
    """The static gain from the measured disturbances that keeps these outputs steady."""
    weights = np.diag(np.isin(np.arange(plant.output_count + plant.input_count), outputs).astype(float))
    set_points = np.zeros((plant.output_count, plant.disturbance_count))
    return compute_steady_targets(plant, weights, set_points, plant.Bd.sum(axis=0)).u


def choose_pairing(plant: LinearPlant, weights: FloatArray, response: ComplexArray) -> IntArray:
    """The output for each input.

    The outputs are those whose steady values matter most. They are paired so that the relative gains (Bristol)
    of `response`, a [frequency, output, input] array at zero frequency and near crossover, are nearest to 1.
    """
    steady_outputs = (
        np.sqrt(np.diag(weights)[: plant.output_count, None]) * compute_equilibrium_basis(plant).y
    )
    outputs = np.sort(scipy.linalg.qr(steady_outputs.T, pivoting=True)[2][: plant.input_count])
    square = response[:, outputs]
    relative_gains = square.mT * np.linalg.pinv(square)
    distance = abs(relative_gains - 1).sum(axis=0) + _NEGATIVE_PAIRING_PENALTY * (relative_gains[0].real < 0)
    return outputs[scipy.optimize.linear_sum_assignment(distance)[1]]


def _build_start(
    channels: ComplexArray, frequencies: FloatArray, crossover: float, shape: tuple[float, float]
) -> FloatArray:
    """The parameters with a loop gain of 1 at `crossover`, or less if a resonance above it would come near 1."""
    integral_time, derivative_time = np.divide(shape, crossover)
    s = 1j * frequencies
    derivative = derivative_time * s / (1 + derivative_time / DEFAULT_FILTER_RATIO * s)
    magnitudes = abs(channels * (1 + 1 / (integral_time * s) + derivative)[:, None])
    high_frequency_peaks = magnitudes[frequencies > _ROLL_OFF_RATIO * crossover].max(axis=0, initial=0)
    gains = 1 / np.maximum(
        magnitudes[np.searchsorted(frequencies, crossover)], high_frequency_peaks / _MAX_START_PEAK
    )
    times = np.log([integral_time, derivative_time, DEFAULT_FILTER_RATIO])
    return np.ravel(
        [[np.log(gain), *times, _START_SET_POINT_WEIGHT / _SET_POINT_WEIGHT_SCALE] for gain in gains]
    )


class PIDFamily:
    """Each loop has the parameters log |kp|, log Ti, log Td, log (Td / Tf) and the scaled set-point weight."""

    def __init__(
        self,
        plant: LinearPlant,
        outputs: IntArray,
        signs: FloatArray,
        nominal: PlantResponses,
        grid: FrequencyGrid,
        response_time: float,
    ) -> None:
        self._outputs = outputs
        self._signs = signs
        self._output_count = plant.output_count
        self._feedforward = compute_feedforward(plant, outputs)
        channels = nominal.to_input[0][:, outputs, np.arange(len(outputs))]
        starts = [
            _build_start(channels, grid.frequencies, min(crossover, 1), shape)
            for crossover, shape in itertools.product(_CROSSOVERS / response_time, _SHAPES)
        ]
        loop_bounds = [
            *np.log([[1e-9, 1e9], [0.1, 1e8], [1e-3, 1e6], [_MIN_FILTER_RATIO, _MAX_FILTER_RATIO]]),
            [0, _MAX_SET_POINT_WEIGHT / _SET_POINT_WEIGHT_SCALE],
        ]
        self.bounds: FloatArray = np.tile(loop_bounds, (len(outputs), 1))
        self.starts: FloatArray = np.clip(starts, *self.bounds.T)

    def build_loops(self, parameters: FloatArray) -> PIDLoops:
        table = parameters.reshape(len(self._outputs), -1).T
        gain, integral_time, derivative_time, filter_ratio = np.exp(table[:4])
        filter_time = derivative_time / filter_ratio
        weight = table[4] * _SET_POINT_WEIGHT_SCALE
        return PIDLoops(
            self._outputs, self._signs * gain, integral_time, derivative_time, filter_time, weight
        )

    def realize_loops(self, loops: PIDLoops) -> DelaySystem:
        return loops.build_law(self._feedforward, self._output_count)

    def build_law(self, parameters: FloatArray) -> DelaySystem:
        return self.realize_loops(self.build_loops(parameters))
