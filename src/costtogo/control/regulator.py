"""The optimal state feedback of a plant with dead time."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.control.plant import LinearPlant
from costtogo.errors import NoSolutionError, PoorDataError
from costtogo.solvers.riccati import solve_riccati


class StateFeedback(NamedTuple):
    """u[t] = -state_gain z[t] - Σₖ input_gain[k] u[t-k], with input_gain[0] = 0."""

    state_gain: FloatArray
    input_gain: FloatArray  #: [lag, input, past input]


class RegulatorProblem:
    """The linear-quadratic problem of a plant, with the dead time that all inputs share taken out.

    Its variables are z, the past inputs that still act, and the present input. The gain of the delay-free
    problem, applied to the prediction of z over the shared dead time, is optimal for the plant.
    """

    def __init__(self, plant: LinearPlant, weights: FloatArray) -> None:
        self.plant = plant
        self.weights = weights
        n = plant.state_count
        m = plant.input_count
        # A cross weight ties u[t] to y[t], so the two cannot be shifted against each other.
        has_cross_weight = weights[:-m, -m:].any()
        self.shift = 0 if has_cross_weight else plant.common_dead_time
        taps = plant.B[self.shift :]
        is_stored = np.logical_or.accumulate(taps.any(axis=1)[::-1])[::-1]
        is_stored[0] = False
        self._stored_lags, self._stored_inputs = np.nonzero(is_stored)
        # Indices into (z, u[t - shift], u[t - shift - 1], ...).
        self._variables = np.r_[:n, n + np.flatnonzero(is_stored), n : n + m]
        self.state_count = len(self._variables) - m
        successors = np.vstack([np.hstack([plant.A, *taps]), np.eye(len(taps) * m, n + len(taps) * m, n - m)])
        self.transition = successors[np.ix_(self._variables[:-m], self._variables)]

    def build_cost(self, input_weight_factor: float = 1.0) -> FloatArray:
        """The cost matrix of the problem's variables, with R multiplied by `input_weight_factor`."""
        m = self.plant.input_count
        variable_count = len(self._variables)
        outputs = self.plant.C @ np.eye(self.plant.state_count, variable_count)
        signals = np.vstack([outputs, np.eye(m, variable_count, self.state_count)])
        cost = signals.T @ self.weights @ signals
        cost[-m:, -m:] *= input_weight_factor
        return cost

    def select_channels(self, delays: IntArray, sources: IntArray) -> FloatArray:
        """The map from the problem's variables to z followed by the delayed inputs u[t - delays, sources].

        The row of a measured disturbance, or of an input without effect, is zero.
        """
        n = self.plant.state_count
        m = self.plant.input_count
        is_input = (sources < m) & (delays >= self.shift)
        indices = np.r_[:n, np.where(is_input, n + (delays - self.shift) * m + sources, -1)]
        return np.asarray(indices[:, None] == self._variables, float)

    def solve(self, cost: FloatArray) -> tuple[FloatArray, float]:
        """The limit of the greedy recursion, and its average cost under the plant's noise without the shift."""
        n = self.state_count
        F = self.transition
        try:
            K, P, _ = solve_riccati(F[:, :n], F[:, n:], cost[:n, :n], cost[n:, n:], cost[:n, n:])
        except NoSolutionError as error:
            raise PoorDataError(f"the identified plant cannot be controlled: {error}") from None
        E = self.plant.E
        return K, float(np.trace(E.T @ P[: len(E), : len(E)] @ E @ self.plant.noise_covariance))

    def build_feedback(self, K: FloatArray) -> StateFeedback:
        """Apply the delay-free gain `K` to the prediction of z over the shift."""
        plant = self.plant
        input_gain = np.zeros((plant.lag_count, plant.input_count, plant.input_count))
        input_gain[self._stored_lags, :, self._stored_inputs] = K[:, plant.state_count :].T
        powers = np.empty((self.shift + 1, plant.input_count, plant.state_count))  # K A^j
        powers[0] = K[:, : plant.state_count]
        for j in range(self.shift):
            powers[j + 1] = powers[j] @ plant.A
        for lag in np.flatnonzero(plant.B.any(axis=(1, 2))):
            input_gain[lag - self.shift + 1 : lag + 1] += powers[:-1] @ plant.B[lag]
        return StateFeedback(powers[-1], input_gain)
