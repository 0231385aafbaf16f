"""Simulated plants, and exact analyses of a controller on them that share no code with the library."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.signal

FREQUENCIES = np.unique(np.r_[np.geomspace(1e-5, np.pi, 400), np.linspace(0.01, np.pi, 200)])


@dataclass(frozen=True)
class TruePlant:
    """x⁺ = A x + B (u + load) + process noise,  y = C x + sensor noise. Noises are standard deviations."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    sensor_noise: float | np.ndarray = 0.0
    process_noise: float | np.ndarray = 0.0

    def simulate(self, control, sample_count, load=0.0, seed=0, has_noise=True):
        """Run u = control(t, y), and return the measured (y, u)."""
        rng = np.random.default_rng(seed)
        sensor_noise = has_noise * self.sensor_noise * rng.normal(size=(sample_count, len(self.C)))
        process_noise = has_noise * self.process_noise * rng.normal(size=(sample_count, len(self.A)))
        y = np.empty((sample_count, len(self.C)))
        u = np.empty((sample_count, self.B.shape[1]))
        x = np.zeros(len(self.A))
        for t in range(sample_count):
            y[t] = self.C @ x + sensor_noise[t]
            u[t] = control(t, y[t])
            x = self.A @ x + self.B @ (u[t] + load) + process_noise[t]
        return y, u

    def record_log(self, signal, gain=None, seed=0):
        """The log of u = signal - gain y."""
        gain = np.zeros((self.B.shape[1], len(self.C))) if gain is None else np.atleast_2d(gain)
        return self.simulate(lambda t, y: signal[t] - gain @ y, len(signal), seed=seed)

    def run_controller(self, controller, sample_count, set_point=None, load=0.0):
        """The noise-free loop from the origin."""
        controller.reset()
        return self.simulate(lambda _, y: controller.step(y, set_point), sample_count, load, has_noise=False)

    def build_loop_matrix(self, c):
        return np.block([[self.A + self.B @ c.D @ self.C, self.B @ c.C], [c.B @ self.C, c.A]])

    def is_stabilized_by(self, controller):
        return abs(np.linalg.eigvals(self.build_loop_matrix(controller))).max() < 1

    def compute_peak_sensitivity(self, c):
        """Ms at the worst input; infinite for an unstable loop."""
        if not self.is_stabilized_by(c):
            return np.inf
        loop = compute_response(c.A, c.B, c.C, c.D) @ compute_response(self.A, self.B, self.C, 0)
        return abs(np.linalg.inv(np.eye(len(c.D)) - loop).diagonal(axis1=1, axis2=2)).max()

    def _get_covariances(self):
        process = np.diag(np.broadcast_to(self.process_noise, len(self.A)) ** 2.0)
        return process, np.diag(np.broadcast_to(self.sensor_noise, len(self.C)) ** 2.0)

    def compute_average_cost(self, c, Q, R):
        """Of (C x)'Q(C x) + u'Ru, from the loop's Lyapunov equation; infinite for an unstable loop."""
        if not self.is_stabilized_by(c):
            return np.inf
        n = len(self.A)
        W, V = self._get_covariances()
        from_sensor = np.vstack([self.B @ c.D, c.B])
        forcing = from_sensor @ V @ from_sensor.T + scipy.linalg.block_diag(W, np.zeros_like(c.A))
        X = scipy.linalg.solve_discrete_lyapunov(self.build_loop_matrix(c), forcing, method="bilinear")
        to_input = np.hstack([c.D @ self.C, c.C])
        input_covariance = to_input @ X @ to_input.T + c.D @ V @ c.D.T
        return np.trace(self.C.T @ Q @ self.C @ X[:n, :n]) + np.trace(R @ input_covariance)

    def compute_excess_cost(self, controller, Q, R):
        """J / J* - 1, where J* is the LQG optimum by the separation theorem."""
        A = self.A
        C = self.C
        W, V = self._get_covariances()
        V += 1e-14 * np.eye(len(V))
        P = scipy.linalg.solve_discrete_are(A, self.B, C.T @ Q @ C, R)
        predicted = scipy.linalg.solve_discrete_are(A.T, C.T, W + 1e-14 * np.eye(len(A)), V)
        filtered = predicted - predicted @ C.T @ np.linalg.solve(C @ predicted @ C.T + V, C @ predicted)
        optimum = np.trace(P @ W) + np.trace((C.T @ Q @ C + A.T @ P @ A - P) @ filtered)
        return self.compute_average_cost(controller, Q, R) / optimum - 1


def compute_response(A, B, C, D):
    """C (zI - A)⁻¹ B + D at FREQUENCIES."""
    T, unitary = scipy.linalg.schur(A.astype(complex))
    rotated = unitary.conj().T @ B
    states = [
        scipy.linalg.solve_triangular(z * np.eye(len(A)) - T, rotated) for z in np.exp(1j * FREQUENCIES)
    ]
    return C @ unitary @ np.array(states) + D


def make_process(transfer_matrix, sensor_noise=0.02):
    """transfer_matrix[output][input] is (numerator, denominator, dead time), sampled once a second."""
    input_count = len(transfer_matrix[0])
    blocks = []
    for output, row in enumerate(transfer_matrix):
        for source, (numerator, denominator, dead_time) in enumerate(row):
            A, B, C, *_ = scipy.signal.cont2discrete(scipy.signal.tf2ss(numerator, denominator), 1.0)
            chain = scipy.linalg.block_diag(A, np.eye(dead_time + 1, k=1))
            chain[: len(A), len(A)] = B[:, 0]
            to_state = np.outer(chain[:-1, -1], np.eye(input_count)[source])
            to_output = np.outer(np.eye(len(transfer_matrix))[output], np.pad(C[0], (0, dead_time)))
            blocks.append((chain[:-1, :-1], to_state, to_output))
    A, B, C = zip(*blocks, strict=True)
    return TruePlant(scipy.linalg.block_diag(*A), np.vstack(B), np.hstack(C), sensor_noise)


def make_binary_signal(row_count, hold, input_count=1, seed=0):
    levels = np.random.default_rng([seed, 1]).choice([-1.0, 1.0], (-(-row_count // hold), input_count))
    return np.repeat(levels, hold, axis=0)[:row_count]


#: A slightly unstable double integrator whose whole state is measured, and a gain that stabilises it.
SERVO = TruePlant(
    np.array([[1.0, 0.1], [0, 1.02]]), np.array([[0.005], [0.1]]), np.eye(2), process_noise=0.03
)
SERVO_GAIN = (0.6, 1.2)


def record_servo_log(row_count=1000, dither=1.0, seed=0, plant=SERVO):
    signal = dither * np.random.default_rng([seed, 1]).normal(size=(row_count, 1))
    return plant.record_log(signal, SERVO_GAIN, seed)


def fit_long_arx(y, u, lag_count=10):
    """A high-order least-squares model of a measured log, as a stand-in for the true plant."""
    p = y.shape[1]
    m = u.shape[1]
    t = np.arange(lag_count - 1, len(y) - 1)
    regressors = np.hstack(
        [y[t - i] for i in range(lag_count)] + [u[t - i] for i in [*range(1, lag_count), 0]]
    )
    regressors -= regressors.mean(axis=0)
    targets = y[t + 1] - y[t + 1].mean(axis=0)
    coefficients = np.linalg.lstsq(regressors, targets)[0].T
    size = regressors.shape[1]
    n = size - m
    past_outputs = lag_count * p
    shifts = [
        np.eye(past_outputs - p, size),
        np.eye(m, size, n),
        np.eye(n - past_outputs - m, size, past_outputs),
    ]
    F = np.vstack([coefficients, *shifts])
    noise = np.pad((targets - regressors @ coefficients.T).std(axis=0), (0, n - p))
    return TruePlant(F[:, :n], F[:, n:], np.eye(p, n), process_noise=noise)


def run_gain_change(adaptive, seed, step_count=400):
    """Run y⁺ = 1.2 y + b u + noise with b = 1 and then 0.5. Returns the gain after each, and the largest |y|."""
    rng = np.random.default_rng(seed)
    outputs = [0.0]
    gains = []
    for input_gain in (1, 0.5):
        for _ in range(step_count):
            outputs.append(
                1.2 * outputs[-1] + input_gain * adaptive.act(outputs[-1]).item() + 0.1 * rng.normal()
            )
            adaptive.observe(outputs[-1])
        gains.append(adaptive.K.item())
    return *gains, max(map(abs, outputs))
