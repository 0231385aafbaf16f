"""The default step size against the best constant one: python -m benchmarks.default_step [STEPS]

An error is the root-mean-square distance from LSTD's values on the same log, relative to their root mean square.
"""

import sys
import warnings

import numpy as np
import scipy.signal

import costtogo as ctg
from costtogo.features import Fourier, Function, Polynomial, Radial, Tiles

DISCOUNT = 0.9
LOG_COUNT = 5
CONSTANT_STEPS = 10.0 ** np.arange(-14, 0.5, 0.5)


def simulate_log(step_count: int, scale: float, seed: int) -> ctg.Transitions:
    """A slowly mixing state between 0 and `scale`, which starts at one end."""
    noise = np.random.default_rng(seed).normal(size=step_count + 1)
    noise[0] = -10
    x = 1 / (1 + np.exp(-scipy.signal.lfilter([0.5], [1, -0.9], noise)))
    return ctg.Transitions(scale * x[:-1], 1 + np.sin(5 * x[:-1]), scale * x[1:])


def make_feature_maps(scale: float) -> dict[str, object]:
    centres = np.linspace(0, scale, 8)
    return {
        "Radial": Radial(centres, 0.1 * scale),
        "radial, as a function": Function(lambda x: np.exp(-50 * ((x - centres) / scale) ** 2), batched=True),
        "Fourier": Fourier(0, scale),
        "Tiles": Tiles(0, scale),
        "Polynomial": Polynomial(3),
    }


def measure_error(method: ctg.LinearMethod, log: ctg.Transitions, expected: np.ndarray) -> float:
    try:
        values = ctg.fit(method, log).value_at(log.state[::50])
    except ctg.DivergenceError:
        return np.inf
    return float(np.linalg.norm(values - expected) / np.linalg.norm(expected))


def compare_steps(features: object, logs: list[ctg.Transitions]) -> tuple[float, float, float]:
    """Return the worst error of the default, that of the best constant step size, and that step size."""
    limits = [ctg.fit(ctg.LSTD(features, discount=DISCOUNT), log).value_at(log.state[::50]) for log in logs]

    def measure_worst_error(step: float | None) -> float:
        method = ctg.TD(features, discount=DISCOUNT, step=step)
        return max(measure_error(method, log, limit) for log, limit in zip(logs, limits, strict=True))

    best_error, best_step = min((measure_worst_error(step), step) for step in CONSTANT_STEPS)
    return measure_worst_error(None), best_error, best_step


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    print(
        "| Features | Range of the state | Default | Best constant | Its step size |\n|---|--:|--:|--:|--:|"
    )
    for scale in (1, 100):
        logs = [simulate_log(step_count, scale, seed) for seed in range(LOG_COUNT)]
        for name, features in make_feature_maps(scale).items():
            default_error, best_error, best_step = compare_steps(features, logs)
            print(
                f"| {name} | {scale} | {default_error:.2%} | {best_error:.2%} | {best_step:.0e} |", flush=True
            )
