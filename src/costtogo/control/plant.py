"""The form of an identified plant that the design works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.identification.state_space import StateSpace


@dataclass(frozen=True, eq=False)
class LinearPlant:
    """z⁺ = A z + Σₖ B[k] u[t-k] + Σₖ Bd[k] d[t-k] + E e⁺,  y = C z, in scaled deviations from an equilibrium.

    e is the innovation of y, so C E = I, and E is the gain of the plant's Kalman filter.
    """

    A: FloatArray
    B: FloatArray  #: [lag, state, input]
    Bd: FloatArray  #: [lag, state, disturbance], with as many lags as B
    C: FloatArray
    E: FloatArray
    noise_covariance: FloatArray  #: of e

    @classmethod
    def from_state_space(cls, system: StateSpace, input_count: int) -> Self:
        """Sort the delayed channels of an identified system into taps."""
        taps = np.zeros((system.channel_delays.max() + 1, system.source_count, system.state_count))
        np.add.at(taps, (system.channel_delays, system.channel_sources), system.B.T)
        B, Bd = np.split(taps.mT, [input_count], axis=2)
        return cls(system.A, B, Bd, system.C, system.L, system.noise_covariance)

    @property
    def state_count(self) -> int:
        return len(self.A)

    @property
    def output_count(self) -> int:
        return len(self.C)

    @property
    def input_count(self) -> int:
        return self.B.shape[2]

    @property
    def disturbance_count(self) -> int:
        return self.Bd.shape[2]

    @property
    def lag_count(self) -> int:
        return len(self.B)

    @property
    def common_dead_time(self) -> int:
        """The number of samples by which every input is delayed."""
        return int(self.B.any(axis=(1, 2)).argmax())

    @cached_property
    def poles(self) -> ComplexArray:
        return np.linalg.eigvals(self.A).astype(complex)

    def compute_input_covariance(self, input_noise: float) -> FloatArray:
        """What white noise of this standard deviation on each input adds to z⁺, if the delays are ignored."""
        taps = input_noise * self.B.sum(axis=0)
        return np.asarray(taps @ taps.T)

    def to_system(self, has_noise: bool) -> DelaySystem:
        """The system from u, and from e scaled to unit covariance if `has_noise`, to y."""
        taps = self.B
        if has_noise:
            noise_taps = np.zeros((self.lag_count, *self.E.shape))
            noise_taps[0] = self.E @ np.linalg.cholesky(self.noise_covariance)
            taps = np.concatenate([taps, noise_taps], axis=2)
        return DelaySystem(self.A, taps, self.C, np.zeros((self.lag_count, self.output_count, taps.shape[2])))
