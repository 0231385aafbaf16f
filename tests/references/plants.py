"""Logs of plants with known transfer functions, simulated by SciPy."""

import numpy as np
import scipy.signal


def generate_binary_signal(row_count, hold, rng):
    """A signal of ±1 that switches after `hold` rows on average."""
    return (-1.0) ** np.cumsum(rng.random(row_count) < 1 / hold)


def simulate_channel(numerator, denominator, dead_time, u):
    """The response of a continuous transfer function to an input that is held for samples of 1 s."""
    b, a, _ = scipy.signal.cont2discrete((numerator, denominator), 1.0)
    return scipy.signal.lfilter(np.r_[np.zeros(dead_time), b.ravel()], a, u)


def record_process(numerator, denominator, dead_time=0, row_count=1500, hold=15, noise=0.02, seed=0):
    """An open-loop log (y, u) around y = 20 and u = 5, which starts in the middle of the experiment."""
    rng = np.random.default_rng(seed)
    lead_count = 500
    u = generate_binary_signal(lead_count + row_count, hold, rng)
    y = simulate_channel(numerator, denominator, dead_time, u)[lead_count:]
    return 20 + y + noise * rng.normal(size=row_count), 5 + u[lead_count:]


def record_closed_loop(pole, input_gain, dead_time, feedback_gain, dither=1.0, row_count=1500, seed=0):
    """The log (y, u) of x⁺ = pole x + input_gain u[t - dead_time] + noise under u = dither - feedback_gain y."""
    rng = np.random.default_rng(seed)
    u = dither * generate_binary_signal(row_count, 10, rng)
    y = 0.01 * rng.normal(size=row_count)
    x = 0.0
    for t in range(row_count):
        y[t] += x
        u[t] -= feedback_gain * y[t]
        x = pole * x + input_gain * u[t - dead_time] * (t >= dead_time) + 0.003 * rng.normal()
    return y, u


def record_servo(dead_zone, row_count=2000, seed=0):
    """The log (position, voltage) of a servo under PD control, whose amplifier ignores ±dead_zone."""
    rng = np.random.default_rng(seed)
    u = 4 * generate_binary_signal(row_count, 20, rng)
    y = 0.001 * rng.normal(size=row_count)
    position = speed = 0.0
    for t in range(row_count):
        y[t] += position
        u[t] -= 12 * y[t] + 0.8 * speed
        applied = u[t] - np.clip(u[t], -dead_zone, dead_zone)
        position += 0.005 * speed + 0.00025 * applied
        speed = 0.96 * speed + 0.1 * applied
    return y, u


def record_state_space(A, B, row_count, process_noise, sensor_noise=0.0, seed=0):
    """The log (y, u) of x⁺ = A x + B u + noise with white inputs, in which the whole state is measured."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(row_count, B.shape[1]))
    x = np.zeros((row_count, len(A)))
    for t in range(row_count - 1):
        x[t + 1] = A @ x[t] + B @ u[t] + process_noise * rng.normal(size=len(A))
    return x + sensor_noise * rng.normal(size=x.shape), u
