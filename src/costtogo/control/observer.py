"""Kalman filters, with or without estimates of constant disturbances, and the control laws built on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray
from costtogo.control.equilibrium import RANK_TOLERANCE, compute_equilibrium_basis, compute_steady_targets
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.plant import LinearPlant
from costtogo.control.regulator import StateFeedback
from costtogo.solvers.riccati import solve_riccati


def find_disturbance_directions(plant: LinearPlant) -> tuple[FloatArray, FloatArray]:
    """Choose one constant disturbance for each output, so that together they are detectable.

    With that many, the innovation is zero at every steady state, and so there is no steady-state error.

    Returns:
        `(loads, biases)`. The columns of `loads` are directions of the input that move the steady outputs.
        Those of `biases` are the directions of the output that no input reaches.
    """
    basis = compute_equilibrium_basis(plant)
    output_directions, singular_values, combinations = np.linalg.svd(basis.y)
    rank = int((singular_values > RANK_TOLERANCE).sum())
    neutral_inputs = basis.u @ combinations[rank:].T
    loads = np.linalg.svd(neutral_inputs)[0][:, plant.input_count - rank :]
    return loads, output_directions[:, rank:]


@dataclass(frozen=True, eq=False)
class ObserverModel:
    """A plant whose state is extended by constant loads on its inputs and constant biases on its outputs."""

    plant: LinearPlant
    weights: FloatArray  #: of (y, u); they choose the steady target
    loads: FloatArray  #: [input, load state]
    biases: FloatArray  #: [output, bias state]

    @cached_property
    def _forcing(self) -> FloatArray:
        """What the load and bias states add to z⁺."""
        return np.pad(self.plant.B.sum(axis=0) @ self.loads, [(0, 0), (0, self.biases.shape[1])])

    @cached_property
    def A(self) -> FloatArray:
        A = scipy.linalg.block_diag(self.plant.A, np.eye(self._forcing.shape[1]))
        A[: self.plant.state_count, self.plant.state_count :] = self._forcing
        return np.asarray(A)

    @cached_property
    def C(self) -> FloatArray:
        return np.hstack(
            [self.plant.C, np.zeros((self.plant.output_count, self.loads.shape[1])), self.biases]
        )

    @cached_property
    def _taps(self) -> FloatArray:
        """The effect of (y, r, d, u) on the next state, without the filter's correction."""
        padding = [(0, 0), (0, self._forcing.shape[1]), (2 * self.plant.output_count, 0)]
        return np.pad(np.concatenate([self.plant.Bd, self.plant.B], axis=2), padding)

    @cached_property
    def _target_map(self) -> FloatArray:
        """The steady (z, u) as a map of (load and bias states, r, d)."""
        p = self.plant.output_count
        forcing = np.hstack([self._forcing, np.zeros((self.plant.state_count, p)), self.plant.Bd.sum(axis=0)])
        output_offsets = self.C[:, self.plant.state_count :]
        set_points = np.hstack([-output_offsets, np.eye(p, p + self.plant.disturbance_count)])
        targets = compute_steady_targets(self.plant, self.weights, set_points, forcing)
        return np.vstack([targets.z, targets.u])

    def _solve_filter(
        self, process_covariance: FloatArray, sensor_covariance: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The Kalman gain and the innovation's covariance, for as many states as `process_covariance` has."""
        size = len(process_covariance)
        C = self.C[:, :size]
        P = solve_riccati(self.A[:size, :size].T, C.T, process_covariance, sensor_covariance).P
        innovation_covariance = C @ P @ C.T + sensor_covariance
        return np.linalg.solve(innovation_covariance, C @ P).T, innovation_covariance

    def compute_filter_gain(
        self,
        state_covariance: FloatArray,
        sensor_covariance: FloatArray,
        load_drift: float = 0.0,
        bias_time: float = 1.0,
    ) -> FloatArray:
        """Compute the Kalman gain.

        Args:
            state_covariance: Covariance of white noise on the plant's state.
            sensor_covariance: Covariance of white noise on the outputs; positive definite.
            load_drift: Standard deviation of a load's change in one sample.
            bias_time: The time constant, in samples, that the estimates of the biases should have.

        Returns:
            M, such that the estimate is the prediction plus M times the innovation.
        """
        covariance = scipy.linalg.block_diag(state_covariance, load_drift**2 * np.eye(self.loads.shape[1]))
        gain, innovation_covariance = self._solve_filter(covariance, sensor_covariance)
        if not self.biases.size:
            return gain
        # The estimate of a random walk converges at the rate sqrt(variance of a step × information of a sample).
        A = self.A[: len(gain), : len(gain)]
        C = self.C[:, : len(gain)]
        steady_states = np.linalg.solve(np.eye(len(A)) - A + A @ gain @ C, A @ gain @ self.biases)
        innovations = self.biases - C @ steady_states
        information = innovations.T @ np.linalg.solve(innovation_covariance, innovations)
        bias_covariance = np.linalg.pinv(information, hermitian=True) / bias_time**2
        return self._solve_filter(scipy.linalg.block_diag(covariance, bias_covariance), sensor_covariance)[0]

    def build_law(self, feedback: StateFeedback, filter_gain: FloatArray) -> DelaySystem:
        """Run `feedback` on the estimated state, about the steady target.

        The law's state is the prediction of the extended state from the applied inputs, so it cannot wind up.
        """
        p = self.plant.output_count
        m = self.plant.input_count
        steady_gain = np.hstack([feedback.state_gain, np.eye(m) + feedback.input_gain.sum(axis=0)])
        from_disturbances, from_signals = np.hsplit(steady_gain @ self._target_map, [self._forcing.shape[1]])
        from_estimate = np.hstack([-feedback.state_gain, from_disturbances])
        from_prediction = np.eye(len(self.A)) - filter_gain @ self.C
        B = self._taps.copy()
        B[0, :, :p] = self.A @ filter_gain
        D = np.zeros((len(B), m, B.shape[2]))
        D[0, :, :-m] = np.hstack([from_estimate @ filter_gain, from_signals])
        D[:, :, -m:] = -feedback.input_gain
        return DelaySystem(self.A @ from_prediction, B, from_estimate @ from_prediction, D)

    def add_innovation_filter(
        self, law: DelaySystem, A: FloatArray, B: FloatArray, C: FloatArray
    ) -> DelaySystem:
        """Add C f to the input that `law` requests, where f[t] = A f[t-1] + B innovation[t].

        This is Youla's parameter: on the model it keeps the loop stable and the set-point response as it is.
        """
        p = self.plant.output_count
        from_state = np.hstack([-B @ self.C, np.eye(len(A))])
        state_matrix = np.vstack([np.pad(law.A, [(0, 0), (0, len(A))]), A @ from_state])
        state_taps = np.pad(law.B, [(0, 0), (0, len(A)), (0, 0)])
        state_taps[0, len(law.A) :, :p] = A @ B
        direct_taps = law.D.copy()
        direct_taps[0, :, :p] += C @ B
        return DelaySystem(
            state_matrix, state_taps, np.pad(law.C, [(0, 0), (0, len(A))]) + C @ from_state, direct_taps
        )
