"""Random plants with delayed inputs, and their dense forms."""

import numpy as np
import scipy.linalg

from costtogo.control.plant import LinearPlant
from tests.references.control import TruePlant


def make_random_plant(seed, output_count=None):
    """Up to four states and two inputs, each of which acts at two lags; sometimes unstable."""
    rng = np.random.default_rng(seed)
    m = rng.integers(1, 3)
    p = output_count or rng.integers(1, 4)
    n = max(p, m) + rng.integers(2)
    A = rng.normal(size=(n, n))
    A *= rng.uniform(0.5, 1.05) / abs(np.linalg.eigvals(A)).max()
    B = np.zeros((12, n, m))
    shared_dead_time = rng.integers(6)
    for index in range(m):
        B[shared_dead_time + rng.integers(6, size=2), :, index] = rng.normal(size=(2, n))
    return LinearPlant(A, B, np.zeros((12, n, 0)), np.eye(p, n), np.eye(n, p), 0.01 * np.eye(p))


def expand_plant(plant):
    """The state is z and then u[t-1], u[t-2], ...; the innovation is the process noise."""
    n = plant.state_count
    m = plant.input_count
    stored_count = (plant.lag_count - 1) * m
    A = scipy.linalg.block_diag(plant.A, np.eye(stored_count, k=-m))
    A[:n, n:] = np.hstack(list(plant.B[1:]))
    B = np.vstack([plant.B[0], np.eye(stored_count, m)])
    noise = np.pad(np.diag(plant.noise_covariance) ** 0.5, (0, len(A) - plant.output_count))
    return TruePlant(A, B, np.eye(plant.output_count, len(A)), process_noise=noise)
