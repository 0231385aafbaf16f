"""A linear plant in innovations form, with its dead times outside the state.

    v[t, i] = w[t - channel_delays[i], channel_sources[i]]
    z[t+1]  = A z[t] + B v[t] + offset + L e[t+1]
    y[t]    = C z[t],   C = [I 0],   C L = I

w holds the sources: the inputs, then the measured disturbances. e is the white one-step prediction error.
z[t] is the filtered state, a function of the measurements up to t, so a regulator of (A, B) is the LQG optimum.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from costtogo._utils.types import BoolArray, ComplexArray, FloatArray, IntArray

_BLOCK_CELL_COUNT = 2**21


@dataclass(frozen=True)
class StateSpace:
    """The matrices of the equations above."""

    A: FloatArray
    B: FloatArray
    L: FloatArray
    offset: FloatArray
    noise_covariance: FloatArray
    channel_sources: IntArray
    channel_delays: IntArray
    source_count: int

    @property
    def state_count(self) -> int:
        return len(self.A)

    @property
    def output_count(self) -> int:
        return self.L.shape[1]

    @property
    def C(self) -> FloatArray:
        return np.eye(self.output_count, self.state_count)

    @property
    def K(self) -> FloatArray:
        """The Kalman gain of the predictor x⁺ = A x + B v + offset + K (y - C x)."""
        return self.A @ self.L

    @property
    def channel_matrix(self) -> FloatArray:
        """The [channel, source] matrix that gives v from constant sources."""
        return np.eye(self.source_count)[self.channel_sources]

    def evaluate_transfer_function(self, points: ComplexArray | FloatArray) -> ComplexArray:
        """Return G(z) from the sources to the outputs, dead times included, as [point, output, source]."""
        response = self._apply_resolvent(points.astype(complex), self.B)
        return (response * points[:, None, None] ** -self.channel_delays) @ self.channel_matrix

    def compute_frequency_response(self, frequencies: FloatArray) -> ComplexArray:
        """Return G at frequencies in radians per sample, as [frequency, output, source]."""
        return self.evaluate_transfer_function(np.exp(1j * np.asarray(frequencies)))

    def compute_noise_response(self, frequencies: FloatArray) -> ComplexArray:
        """Return the frequency response from e to y, as [frequency, output, output]."""
        points = np.exp(1j * np.asarray(frequencies))
        return self._apply_resolvent(points, self.L) * points[:, None, None]

    def _apply_resolvent(self, points: ComplexArray, matrix: FloatArray) -> ComplexArray:
        """Return C (zI - A)⁻¹ matrix at each point z."""
        block_count = 1 + len(points) * self.A.size // _BLOCK_CELL_COUNT
        identity = np.eye(self.state_count)
        blocks = (block[:, None, None] * identity - self.A for block in np.array_split(points, block_count))
        return np.concatenate([np.linalg.solve(block, matrix)[:, : self.output_count] for block in blocks])

    def compute_poles(self) -> ComplexArray:
        """Return the eigenvalues of the part of A that the sources reach."""
        return np.linalg.eigvals(self.remove_noise_states().A).astype(complex)

    def find_reachable_states(self) -> BoolArray:
        """Mark the outputs, and the states to which a path of nonzero entries leads from them or a source."""
        is_reached = self.B.any(axis=1)
        is_reached[: self.output_count] = True
        reached_count = 0
        while is_reached.sum() > reached_count:
            reached_count = int(is_reached.sum())
            is_reached |= self.A[:, is_reached].any(axis=1)
        return is_reached

    def remove_noise_states(self) -> StateSpace:
        """Drop the states that no source reaches. G is unchanged, and the noise model is lost."""
        is_reached = self.find_reachable_states()
        return dataclasses.replace(
            self,
            A=self.A[is_reached][:, is_reached],
            B=self.B[is_reached],
            L=self.L[is_reached],
            offset=self.offset[is_reached],
        )

    def add_offset_states(self) -> StateSpace:
        """Append constant states that act like a bias of e. Their initial values make the offset free."""
        size = self.state_count + self.output_count
        padding = np.eye(size, self.state_count)
        A = np.vstack([np.hstack([self.A, self.L]), np.eye(self.output_count, size, self.state_count)])
        return dataclasses.replace(
            self, A=A, B=padding @ self.B, L=padding @ self.L, offset=padding @ self.offset
        )

    def expand_delays(self) -> StateSpace:
        """Append a delay line for each source to the state, newest value first. The channels are then the sources."""
        lengths = [
            self.channel_delays[self.channel_sources == s].max(initial=0) for s in range(self.source_count)
        ]
        starts = self.state_count + np.cumsum([0, *lengths])
        size = starts[-1]
        transition = np.zeros((size, size + self.source_count))
        transition[: self.state_count, : self.state_count] = self.A
        for source, length in enumerate(lengths):
            line = starts[source] + np.arange(length)
            columns = np.r_[size + source, line]  # the source at each delay
            transition[line, columns[:-1]] = 1
            for channel in np.flatnonzero(self.channel_sources == source):
                transition[: self.state_count, columns[self.channel_delays[channel]]] += self.B[:, channel]
        padding = np.eye(size, self.state_count)
        return dataclasses.replace(
            self,
            A=transition[:, :size],
            B=transition[:, size:],
            L=padding @ self.L,
            offset=padding @ self.offset,
            channel_sources=np.arange(self.source_count),
            channel_delays=np.zeros(self.source_count, int),
        )
