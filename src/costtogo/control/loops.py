"""Stability, sensitivity and cost of a feedback loop, from frequency responses.

A *control law* is a stable `DelaySystem` from (y, r, d, applied u) to the requested u. Its responses to y and
to u are the coprime factors of the controller, so the loop is (I - law_u) u = law_y y + law_r r. All signals
are scaled deviations from the operating point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from costtogo._utils.types import BoolArray, ComplexArray, FloatArray, IntArray
from costtogo.control.frequency_response import DelaySystem, compute_frequency_response
from costtogo.control.plant import LinearPlant

# Frequencies are in radians per sample.
_ZERO_FREQUENCY = 1e-9  # stands for 0, where the response of an integrator is infinite
_MIN_FREQUENCY = 1e-6  # a time constant of a million samples
_RELATIVE_SPACING = 0.1  # finds a sensitivity peak of 2 within 0.5%
_COARSE_RELATIVE_SPACING = 0.5  # at periods longer than the log
_MAX_SPACING = 0.1
_DELAY_PHASE_STEP = 0.2  # radians of the dead time's phase between neighbours
_MIN_RELATIVE_SPACING = 0.02  # bounds the grid for a long dead time
_RESONANCE_DAMPING = 0.2  # a pole with less damping has a peak that is narrower than the spacing resolves
_RESONANCE_OFFSETS = np.array([-8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8])  # in half-widths of the peak


@dataclass(frozen=True, eq=False)
class FrequencyGrid:
    frequencies: FloatArray

    @classmethod
    def from_plant(cls, plant: LinearPlant, row_count: int, refinement: int = 1) -> Self:
        """A grid that resolves the plant's resonances and dead time, and what a log of `row_count` rows shows."""
        spacing = min(_MAX_SPACING, _DELAY_PHASE_STEP / plant.lag_count)
        frequencies = [_ZERO_FREQUENCY, _MIN_FREQUENCY]
        while frequencies[-1] < np.pi:
            last = frequencies[-1]
            relative_spacing = _RELATIVE_SPACING if last * row_count > 1 else _COARSE_RELATIVE_SPACING
            step = min(max(spacing, _MIN_RELATIVE_SPACING * last), relative_spacing * last)
            frequencies.append(last + step / refinement)
        upper_poles = plant.poles[plant.poles.imag > 0]
        angles = np.angle(upper_poles)
        half_widths = abs(1 - abs(upper_poles)) + _MIN_FREQUENCY * angles
        is_resonant = half_widths < np.minimum(_RESONANCE_DAMPING * angles, spacing)
        peaks = angles[is_resonant, None] + half_widths[is_resonant, None] * _RESONANCE_OFFSETS
        return cls(np.unique(np.r_[frequencies, peaks[peaks > _MIN_FREQUENCY]].clip(max=np.pi)))

    @cached_property
    def z(self) -> ComplexArray:
        return np.exp(1j * self.frequencies)

    @cached_property
    def noise_weights(self) -> FloatArray:
        """Parseval's theorem by the trapezoid rule: Σₜ |x[t]|² = noise_weights · |X(z)|²."""
        inner = self.frequencies[1:]  # rounding dominates at the zero frequency
        edges = np.r_[0, 0, (inner[1:] + inner[:-1]) / 2, np.pi]
        return np.diff(edges) / np.pi

    @cached_property
    def step_weights(self) -> FloatArray:
        """The same for the response of X to a unit step."""
        return self.noise_weights / abs(1 - self.z) ** 2


class PlantResponses(NamedTuple):
    """The frequency responses of several plants, which share the leading axis."""

    to_input: ComplexArray  #: [plant, frequency, output, input]
    characteristic: ComplexArray  #: [plant, frequency]
    #: [plant, frequency, output, innovation of unit variance]; only of the first plants, whose cost is needed
    to_noise: ComplexArray

    def select_plants(self, indices: IntArray) -> PlantResponses:
        """Those plants, without their noise."""
        return PlantResponses(self.to_input[indices], self.characteristic[indices], self.to_noise[:0])

    def concatenate(self, other: PlantResponses) -> PlantResponses:
        """These plants, and then the others without their noise."""
        to_input = np.concatenate([self.to_input, other.to_input])
        return PlantResponses(
            to_input, np.concatenate([self.characteristic, other.characteristic]), self.to_noise
        )


def compute_plant_responses(
    plants: Sequence[LinearPlant], grid: FrequencyGrid, has_noise: bool = False
) -> PlantResponses:
    results = [compute_frequency_response(plant.to_system(has_noise), grid.z) for plant in plants]
    to_input, to_noise = np.split(
        np.array([result.response for result in results]), [plants[0].input_count], axis=3
    )
    characteristics = np.array([result.characteristic for result in results])
    return PlantResponses(to_input, characteristics, to_noise if has_noise else to_noise[:0])


def _invert_matrices(matrices: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """The inverses and the determinants. Cramer's rule is ten times as fast as LAPACK for one or two inputs."""
    size = matrices.shape[-1]
    if size > 2:
        return np.linalg.inv(matrices), np.linalg.det(matrices)
    adjugates = np.ones_like(matrices) if size == 1 else matrices[..., ::-1, ::-1].mT * [[1, -1], [-1, 1]]
    determinants = np.einsum("...i,...i", matrices[..., 0, :], adjugates[..., 0])
    if not determinants.all():
        raise np.linalg.LinAlgError("the loop has a pole on the unit circle")
    return adjugates / determinants[..., None, None], determinants


class ClosedLoop:
    """One control law in feedback with each of several plants. Arrays are indexed [plant, frequency, ...]."""

    def __init__(self, law: DelaySystem, plants: PlantResponses, grid: FrequencyGrid) -> None:
        output_count, input_count = plants.to_input.shape[2:]
        response, self._law_characteristic = compute_frequency_response(law, grid.z)
        self.plants = plants
        self.grid = grid
        self.feedback = response[..., :output_count]
        self.feedforward = response[..., output_count : 2 * output_count]
        self.denominator = np.eye(input_count) - response[..., -input_count:]
        self._inverse, self._determinant = _invert_matrices(
            self.denominator - self.feedback @ plants.to_input
        )

    @cached_property
    def _characteristic(self) -> ComplexArray:
        return self._determinant * self.plants.characteristic * self._law_characteristic

    @property
    def has_steady_gain_reversal(self) -> BoolArray:
        """Whether the feedback is positive at zero frequency, which puts a real pole above 1."""
        return self._characteristic[:, 0].real < 0

    @cached_property
    def is_stable(self) -> BoolArray:
        """Nyquist's criterion: the characteristic polynomial in 1/z does not encircle the origin.

        A pole that is too slow for the grid counts as unstable. It shows as a rise from zero frequency.
        """
        characteristic = self._characteristic
        winding = np.angle(characteristic[:, 1:] / characteristic[:, :-1]).sum(axis=1)
        is_resolved = abs(characteristic[:, 1]) < np.sqrt(2) * abs(characteristic[:, 0])
        return (abs(winding) < np.pi / 2) & is_resolved & ~self.has_steady_gain_reversal

    @cached_property
    def sensitivity(self) -> ComplexArray:
        """S, from a load on the inputs to the total input of the plant."""
        return self._inverse @ self.denominator

    @cached_property
    def loop_sensitivity(self) -> ComplexArray:
        """[plant, frequency, input]: S with the loop broken at one input and the other loops closed."""
        return self.sensitivity.diagonal(axis1=2, axis2=3)

    @cached_property
    def peak_sensitivity(self) -> FloatArray:
        """Ms of each plant's worst input; infinite if the loop is unstable."""
        return np.where(self.is_stable, abs(self.loop_sensitivity).max(axis=(1, 2)), np.inf)

    @cached_property
    def noise_to_input(self) -> ComplexArray:
        """From the innovations to the input, for each plant that has its noise."""
        return self._inverse[: len(self.plants.to_noise)] @ self.feedback @ self.plants.to_noise

    def _compute_power(self, y: ComplexArray, u: ComplexArray, weights: FloatArray) -> FloatArray:
        """The weighted power of signals [..., signal, column], summed over the columns."""
        signals = np.concatenate([y.mT, u.mT], axis=-1)
        weighted = (signals.reshape(-1, len(weights)) @ weights).reshape(signals.shape)
        return np.vecdot(signals.reshape(*y.shape[:-2], -1), weighted.reshape(*y.shape[:-2], -1)).real

    def compute_noise_costs(self, weights: FloatArray) -> FloatArray:
        """The average cost of a sample for each plant that has its noise. Meaningful only for a stable loop."""
        noise = self.plants.to_noise
        u = self.noise_to_input
        y = self.plants.to_input[: len(noise)] @ u + noise
        return self._compute_power(y, u, weights) @ self.grid.noise_weights

    def compute_sensor_noise_cost(self, weights: FloatArray, sensor_noise: FloatArray) -> float:
        """The average cost of a sample on the first plant, under white sensor noise of these standard deviations."""
        u = self._inverse[0] @ (self.feedback * sensor_noise)
        return float(self._compute_power(self.plants.to_input[0] @ u, u, weights) @ self.grid.noise_weights)

    def compute_load_cost(self, weights: FloatArray, loads: FloatArray) -> float:
        """The total cost on the first plant of a step in the input load, summed over the columns of `loads`."""
        u = self.sensitivity[0] @ loads
        return float(self._compute_power(self.plants.to_input[0] @ u, u, weights) @ self.grid.step_weights)

    def compute_set_point_cost(self, weights: FloatArray, y: FloatArray, u: FloatArray) -> float:
        """The total cost on the first plant of a step to an equilibrium, summed over the columns of (y, u)."""
        inputs = self._inverse[0] @ (self.feedforward @ y)
        power = self._compute_power(self.plants.to_input[0] @ inputs - y, inputs - u, weights)
        return float(power @ self.grid.step_weights)
