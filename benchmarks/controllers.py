"""The manual's figures on controllers: python -m benchmarks.controllers [--logs N] [TABLE...]

Every plant is simulated, and every controller is judged on the true plant by code that the library does not use.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.signal

import costtogo as ctg
from tests.references.control import FREQUENCIES, TruePlant, make_binary_signal, make_process, run_gain_change

#: The row count, and the sensor noise as a fraction of each output's standard deviation.
NOISE_SCENARIOS = [(50, 0.0), (200, 0.0), (2000, 0.0), (1000, 0.1), (1000, 0.3)]
#: The numerator, the denominator and the dead time, in samples; and the time scale of the response.
PROCESSES = {
    "Lag": ([1], [25, 1], 2, 15),
    "Dead time of 8 lags": ([1], [5, 1], 40, 40),
    "Two lags, oversampled": ([1], [300 * 60, 360, 1], 0, 150),
    "Inverse response": ([-8, 1], [120, 26, 1], 1, 25),
    "Resonance": ([1], [400, 2, 1], 0, 30),
    "Integrator with dead time": ([0.04], [1, 0], 8, 25),
}
INPUT_WEIGHT = 0.05
LOAD = 0.5
SENSOR_NOISE = 0.02
MAX_SENSITIVITY = 2.0


class StaticGain(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


def record_random_log(seed, row_count, noise_fraction):
    """A plant of 2 to 5 states, all measured, with a spectral radius of 0.85 to 1.1, under a slow gain."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 6)
    m = rng.integers(1, 3)
    A = scipy.linalg.expm(0.3 * rng.normal(size=(n, n)))
    A *= rng.uniform(0.85, 1.1) / abs(np.linalg.eigvals(A)).max()
    B = 0.3 * rng.normal(size=(n, m))
    gain = ctg.dlqr(A, B, 1, 20).K
    covariance = scipy.linalg.solve_discrete_lyapunov(A - B @ gain, B @ B.T + 0.01 * np.eye(n))
    plant = TruePlant(A, B, np.eye(n), noise_fraction * np.diag(covariance) ** 0.5, 0.1)
    return plant, *plant.record_log(rng.normal(size=(row_count, m)), gain, seed)


def design_by_least_squares(y, u):
    p = y.shape[1]
    m = u.shape[1]
    A, B = np.hsplit(np.linalg.lstsq(np.hstack([y[:-1], u[:-1]]), y[1:])[0].T, [p])
    return StaticGain(np.zeros((0, 0)), np.zeros((0, p)), np.zeros((m, 0)), -ctg.dlqr(A, B, 1, 1).K)


def print_excess_costs(log_count):
    print(
        "| Rows | Sensor noise | Excess cost | Unstable | Trusted | Least squares: excess cost | Unstable |"
    )
    print("|--:|--:|--:|--:|--:|--:|--:|")
    false_verdict_count = trusted_count = 0
    for row_count, noise_fraction in NOISE_SCENARIOS:
        rows = []
        for seed in range(10 * log_count):
            plant, y, u = record_random_log(seed, row_count, noise_fraction)
            fit = ctg.learn_controller(y, u, 1, 1, max_sensitivity=np.inf, rng=seed)
            weights = np.eye(y.shape[1]), np.eye(u.shape[1])
            excesses = [
                plant.compute_excess_cost(c, *weights)
                for c in (fit.controller, design_by_least_squares(y, u))
            ]
            rows.append([*excesses, fit.trusted])
        ours, baseline, is_trusted = np.array(rows).T
        trusted_count += is_trusted.sum()
        false_verdict_count += is_trusted @ np.isinf(ours)
        print(
            f"| {row_count:,} | {noise_fraction:.0%} | {np.median(ours):.2%} | {np.isinf(ours).mean():.0%} | "
            f"{is_trusted.mean():.0%} | {np.median(baseline):.2%} | {np.isinf(baseline).mean():.0%} |",
            flush=True,
        )
    print(f"{false_verdict_count:.0f} of {trusted_count:.0f} trusted loops are unstable")


class StepTest:
    """A set-point step, then a load step, under sensor noise, on a process with one input and one output."""

    def __init__(self, numerator, denominator, dead_time, time_scale):
        self.plant = make_process([[(numerator, denominator, dead_time)]], SENSOR_NOISE)
        sampled_numerator, self.denominator, _ = scipy.signal.cont2discrete((numerator, denominator), 1.0)
        self.numerator = np.r_[np.zeros(dead_time), sampled_numerator[0]]
        self.steady_input = denominator[-1] / numerator[-1]
        self.time_scale = time_scale
        self.loads = np.repeat([0, LOAD], 10 * time_scale)
        self.noise = SENSOR_NOISE * np.random.default_rng(0).normal(size=len(self.loads))

    def _sum_costs(self, y, total_input):
        return ((y - 1) ** 2).sum() + INPUT_WEIGHT * ((total_input - self.steady_input) ** 2).sum()

    def compute_cost(self, controller):
        controller.reset()

        def compute_input(t, y):
            return controller.step(y + self.noise[t], 1) + self.loads[t]

        return self._sum_costs(*self.plant.simulate(compute_input, len(self.loads), has_noise=False))

    def _compute_pid_cost(self, parameters):
        """By polynomials in the delay, with a penalty on a peak sensitivity above the limit."""
        polynomial = np.polynomial.Polynomial
        gain, integral_time, derivative_time, filter_time = np.exp(parameters[:4])
        difference = polynomial([1, -1])
        lag = 1 + filter_time * difference
        integral = polynomial([0, 1 / integral_time]) * lag
        from_y = gain * (difference * lag + integral + derivative_time * difference**2)
        from_r = gain * (parameters[4] * difference * lag + integral)
        denominator = polynomial(self.denominator)
        characteristic = difference * lag * denominator + from_y * polynomial(self.numerator)
        if abs(characteristic.roots()).min() <= 1:
            return 1e12
        u = sum(
            scipy.signal.lfilter((factor * denominator).coef, characteristic.coef, signal)
            for factor, signal in [
                (from_r, 1 + 0 * self.loads),
                (difference * lag, self.loads),
                (-from_y, self.noise),
            ]
        )
        delay = np.exp(-1j * FREQUENCIES)
        peak = abs((difference * lag * denominator)(delay) / characteristic(delay)).max()
        cost = self._sum_costs(scipy.signal.lfilter(self.numerator, self.denominator, u), u)
        return cost * (1 + 30 * max(peak - MAX_SENSITIVITY, 0))

    def find_best_pid_cost(self):
        """The least cost of a PID that is tuned on this very test."""
        times = self.time_scale * np.array([1, 0.2, 0.05])
        starts = [[*np.log([gain, *factor * times]), 0.7] for gain in (0.1, 0.4, 2) for factor in (0.5, 2, 6)]
        best = np.array(min(starts, key=self._compute_pid_cost))
        for _ in range(2):
            options = {"maxfev": 300, "initial_simplex": best + 0.5 * np.eye(6, 5, -1)}
            best = scipy.optimize.minimize(
                self._compute_pid_cost, best, method="Nelder-Mead", options=options
            ).x
        return self._compute_pid_cost(best)

    def record_log(self, seed, row_count=3000):
        """An integrator is logged under proportional control."""
        signal = make_binary_signal(row_count, self.time_scale // 2, seed=seed)
        return self.plant.record_log(signal, 0.0 if self.steady_input else 0.5, seed)


def print_step_costs(log_count):
    print("| Plant | Full controller | PID | Largest true Ms | Trusted |\n|---|--:|--:|--:|--:|")
    for name, process in PROCESSES.items():
        test = StepTest(*process)
        best_cost = test.find_best_pid_cost()
        models = [ctg.identify_plant(*test.record_log(seed)) for seed in range(log_count)]
        fits = [
            ctg.design_controller(model, 1, INPUT_WEIGHT, y0=0, u0=0, integral=True, structure=structure)
            for structure in ("lqg", "pid")
            for model in models
        ]
        ratios = np.reshape([test.compute_cost(fit.controller) / best_cost for fit in fits], (2, -1))
        full_ratio, pid_ratio = np.median(ratios, axis=1)
        peak = max(test.plant.compute_peak_sensitivity(fit.controller) for fit in fits)
        trusted = f"{sum(fit.trusted for fit in fits)} of {len(fits)}"
        print(f"| {name} | {full_ratio:.2f} | {pid_ratio:.2f} | {peak:.2f} | {trusted} |", flush=True)


def print_band_coverage(log_count):
    plant = TruePlant(
        np.array([[1.3, -0.4], [1, 0]]), np.array([[0.3], [0]]), np.eye(1, 2), 0, np.array([0.2, 0])
    )
    is_covered = []
    for seed in range(20 * log_count):
        y, u = plant.record_log(make_binary_signal(400, 1, seed=seed), seed=seed)
        analysis = ctg.learn_controller(y, u, y0=0, u0=0, rng=seed).analysis
        low, high = analysis.compute_response_band(0, 30)
        response, _ = plant.run_controller(analysis.controller, 30, analysis.steps[0][0])
        is_covered.append(((low < response) & (response < high))[1:])
    print(f"The 90% band of the step response covers {np.mean(is_covered):.1%}")


def print_adaptation(log_count):
    rows = []
    for seed in range(2 * log_count):
        adaptive = ctg.AdaptiveController(
            0.9, 1, 5, exploration=0.5, forgetting=0.99, low=-9, high=9, rng=seed
        )
        rows.append(run_gain_change(adaptive, seed, 300))
    before, after, peak = np.array(rows).T
    optimal_before, optimal_after = (ctg.dlqr(1.2, input_gain, 1, 5).K.item() for input_gain in (1, 0.5))
    print(
        f"Adaptive gain {np.median(before):.3f} (optimum {optimal_before:.3f}), then {np.median(after):.3f} "
        f"({optimal_after:.3f}); largest output {peak.max():.2f}"
    )


def print_times(_):
    print("| Plant | Rows | Identification | Plain | Integral | PID |\n|---|--:|--:|--:|--:|--:|")
    lag = make_process([[([1], [25, 1], 2)]])
    two_by_two = make_process(
        [[([2], [15, 1], 2), ([1], [20, 1], 9)], [([-0.8], [10, 1], 6), ([1.5], [12, 1], 3)]]
    )
    ctg.learn_controller(*lag.record_log(make_binary_signal(500, 10)))  # compiles
    for name, plant, row_count in [
        ("Lag", lag, 3000),
        ("Lag", lag, 300_000),
        ("Dead time of 300 samples", make_process([[([1], [25, 1], 300)]]), 3000),
        ("Two inputs and outputs", two_by_two, 3000),
    ]:
        log = plant.record_log(make_binary_signal(row_count, 12, plant.B.shape[1]))
        stamps = [time.process_time()]
        model = ctg.identify_plant(*log)
        stamps.append(time.process_time())
        for options in ({}, {"integral": True}, {"structure": "pid"}):
            if not ctg.design_controller(model, 1, INPUT_WEIGHT, **options).trusted:
                raise SystemExit(f"{name}: the controller with {options} is not trusted")
            stamps.append(time.process_time())
        print(f"| {name} | {row_count:,} | " + " | ".join(f"{span:.2f} s" for span in np.diff(stamps)) + " |")


TABLES = {
    "noise": print_excess_costs,
    "steps": print_step_costs,
    "band": print_band_coverage,
    "adaptive": print_adaptation,
    "time": print_times,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES, help="all by default")
    parser.add_argument(
        "--logs", type=int, default=5, help="logs of each process; other tables use multiples"
    )
    arguments = parser.parse_args()
    for table in arguments.tables or TABLES:
        TABLES[table](arguments.logs)
        print()
