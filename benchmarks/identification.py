"""The accuracy and the speed of `identify_plant`.

    python -m benchmarks.identification                  # simulated logs
    python -m benchmarks.identification DATA_DIRECTORY   # measured logs, against N4SID and ARMAX of sippy-unipi

On measured logs, each method is fitted to the first 70% of a log and simulates the rest, or is fitted to one
run and simulates another. Each peer gets the order that simulates its training rows best. All models are
simulated by the same code: the initial state is fitted, and if ours is not stable, all are restarted at the
same interval.
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg
import sippy_unipi

import costtogo as ctg
from costtogo.identification.simulation import compute_rms, simulate_series
from costtogo.identification.state_space import StateSpace
from costtogo.identification.time_series import TimeSeries
from tests.references.plants import generate_binary_signal, simulate_channel

TRAINING_FRACTION = 0.7
PEER_ORDERS = range(1, 7)
SIMULATED_LOG_COUNT = 20


class Log(NamedTuple):
    path: str
    outputs: list[str]
    inputs: list[str]
    other_run: str | None = None  #: validate on this file, not on the last rows


HEATER = ["Temperature 1", "Temperature 2"], ["Heater 1", "Heater 2"]
SINE_RUNS = [
    f"tclab_notre_dame/validation_experiment_env_2_sin_{name}.csv" for name in ("2_50_run_1", "5_50_run_2")
]
QUBE_RUNS = [
    f"rotary_pendulum/qube_20230828T{name}.csv" for name in ("161155_317_133_447", "161301_532_620_833")
]
DRONE_RUNS = [
    "quarter_drone/sinal2_degraus_malha_fechada.csv",
    "quarter_drone/sinal4_multiseno_malha_fechada.csv",
]
LOGS = [
    Log("tclab_apmonitor/steps_1s.txt", *HEATER),
    Log("tclab_apmonitor/steps_3s.txt", *HEATER),
    Log("tclab_notre_dame/tclab_sine_test_5min_period.csv", ["T1", "T2"], ["Q1"]),
    *(Log(path, ["T1", "T2"], ["Q1"]) for path in SINE_RUNS),
    Log(SINE_RUNS[0], ["T1", "T2"], ["Q1"], SINE_RUNS[1]),
    Log(SINE_RUNS[1], ["T1", "T2"], ["Q1"], SINE_RUNS[0]),
    Log("dc_motor/DCmotor_prbs_open_exp.csv", ["y"], ["u"]),
    Log("dc_motor/DCmotor_prbs_open_exp.csv", ["y"], ["u"], "dc_motor/DCmotor_step_open_exp.csv"),
    Log("dc_motor/DCmotor_stairs_closed_exp.csv", ["y"], ["u"]),
    Log("building/demo_data.csv", ["Ti"], ["Ph", "Ta"]),
    *(Log(path, ["Saida_y"], ["Controle_u"]) for path in DRONE_RUNS),
    Log("quarter_drone/14_drone_seq_20260529_195254.csv", ["angulo_deg"], ["u_pct"]),
    *(Log(path, ["theta", "alpha"], ["plant_input"]) for path in QUBE_RUNS),
    Log("pendulum/energy_shaping_measured.csv", ["position", "velocity"], ["torque"]),
    Log("pendulum/ilqr_measured.csv", ["position", "velocity"], ["torque"]),
]


def read_split(directory: Path, log: Log) -> list[list[np.ndarray]]:
    """Return (y, u) for training and for validation. Rows are taken as evenly spaced, as the peers need."""
    paths = [log.path, log.other_run] if log.other_run else [log.path]
    tables = [
        ctg.read_log(directory / "logs" / path, log.outputs + log.inputs, time=False).signals
        for path in paths
    ]
    if not log.other_run:
        tables = np.split(tables[0], [int(TRAINING_FRACTION * len(tables[0]))])
    return [np.hsplit(table, [len(log.outputs)]) for table in tables]


def convert_innovations_form(A, B, C, K, y_mean, u_mean) -> StateSpace:
    """Convert x⁺ = A x + B u + K e, y = C x + e in deviations from the means. The new state is (y, A x + K e)."""
    output_count = len(C)
    output_map = np.vstack([C, A])
    B = output_map @ B
    return StateSpace(
        A=np.hstack([np.zeros((len(B), output_count)), output_map]),
        B=B,
        L=np.vstack([np.eye(output_count), K]),
        offset=np.r_[y_mean, np.zeros(len(A))] - B @ u_mean,
        noise_covariance=np.eye(output_count),
        channel_sources=np.arange(len(u_mean)),
        channel_delays=np.zeros(len(u_mean), int),
        source_count=len(u_mean),
    )


def fit_n4sid(y, u, order):
    horizon = min(20, len(y) // 10)
    model = sippy_unipi.system_identification(y.T, u.T, "N4SID", SS_fixed_order=order, SS_f=horizon)
    return model.A, model.B, model.C, np.asarray(model.K).reshape(len(model.A), y.shape[1])


def fit_armax(y, u, order):
    """SIPPY's ARMAX has one equation for each output; each becomes an observer canonical form."""
    output_count = y.shape[1]
    shape = output_count, u.shape[1]
    orders = [
        [order] * output_count,
        np.full(shape, order).tolist(),
        [order] * output_count,
        np.zeros(shape, int).tolist(),
    ]
    model = sippy_unipi.system_identification(y.T, u.T, "ARMAX", ARMAX_orders=orders)
    blocks = []
    for output in range(output_count):
        denominator = np.array(model.DENOMINATOR[output][0])
        A = scipy.linalg.companion(denominator).T
        K = np.array(model.NUMERATOR_H[output][0])[1:] - denominator[1:]
        blocks.append((A, np.array(model.NUMERATOR[output]).T, np.eye(1, order), K[:, None]))
    A, B, C, K = zip(*blocks, strict=True)
    return scipy.linalg.block_diag(*A), np.vstack(B), scipy.linalg.block_diag(*C), scipy.linalg.block_diag(*K)


def fit_peer_orders(fit: Callable, series: TimeSeries) -> Iterator[StateSpace]:
    y_mean = series.y.mean(axis=0)
    u_mean = series.u.mean(axis=0)
    for order in PEER_ORDERS:
        # The peer prints its warnings, and fails at some orders.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(ValueError):
            yield convert_innovations_form(*fit(series.y - y_mean, series.u - u_mean, order), y_mean, u_mean)


def compute_mean_fit(
    system: StateSpace, series: TimeSeries, restart_interval: int | None, is_scored=True
) -> float:
    try:
        simulation = simulate_series(system, series, restart_interval)
    except np.linalg.LinAlgError:  # the simulation overflowed
        return -np.inf
    is_scored = is_scored & simulation.is_scored
    measured = series.y[is_scored]
    fit = 1 - compute_rms(measured - simulation.outputs[is_scored]) / measured.std(axis=0)
    return float(np.nan_to_num(fit.mean(), nan=-np.inf))


def compare_methods(directory: Path, log: Log) -> tuple[list[float], list[float]]:
    """Return the mean fit over the outputs, and the CPU seconds, of our method and of each peer."""
    training, validation = read_split(directory, log)
    model, duration = time_identification(*training)
    seconds = [duration]
    training_series = model.prepare_log(*training)
    series = model.prepare_log(*validation)
    interval = model.restart_interval
    is_scored = simulate_series(model.state_space, series, interval).is_scored
    systems = [model.state_space]
    with warnings.catch_warnings(action="ignore"):
        for fit in (fit_n4sid, fit_armax):
            start = time.process_time()
            candidates = list(fit_peer_orders(fit, training_series))
            seconds.append(time.process_time() - start)
            systems.append(
                max(candidates, key=lambda system: compute_mean_fit(system, training_series, interval))
            )
        return [compute_mean_fit(system, series, interval, is_scored) for system in systems], seconds


def print_measured_table(directory: Path) -> None:
    print("| Log | Validated on | costtogo | N4SID | ARMAX | CPU seconds |\n|---|---|--:|--:|--:|--:|")
    best_count = 0
    for log in LOGS:
        fits, seconds = compare_methods(directory, log)
        best_count += fits[0] >= max(fits)
        cells = [log.path, Path(log.other_run).name if log.other_run else "last 30%"]
        cells += [f"{fit:.1%}" if fit > -10 else "diverges" for fit in fits]
        print(f"| {' | '.join(cells)} | {' / '.join(f'{value:.1f}' for value in seconds)} |", flush=True)
    print(f"\ncosttogo fits at least as well as both peers on {best_count} of {len(LOGS)}")


class Process(NamedTuple):
    """A plant of gain 1 under a binary input of ±1."""

    denominator: list[float]
    dead_time: int
    noise: float = 0.03
    drift: float = 0.0
    load: float = 0.0  #: the size of an unmeasured binary signal at the input

    def record_log(self, row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        u = generate_binary_signal(row_count, 30, rng)
        load = self.load * generate_binary_signal(row_count, 150, rng)
        y = simulate_channel([1], self.denominator, self.dead_time, u + load)
        return y + np.linspace(0, self.drift, row_count) + self.noise * rng.normal(size=row_count), u


PROCESSES = {
    "Lag 20, dead time 300": Process([20, 1], 300),
    "Lag 30, dead time 3, drift 0.2": Process([30, 1], 3, drift=0.2),
    "Lag 30, dead time 50, sensor noise 0.5": Process([30, 1], 50, noise=0.5),
    "Lags 30 and 10, dead time 12, load 0.1": Process([300, 40, 1], 12, load=0.1),
}


def time_identification(y: np.ndarray, u: np.ndarray) -> tuple[ctg.PlantModel, float]:
    start = time.process_time()
    return ctg.identify_plant(y, u), time.process_time() - start


def print_simulated_table() -> None:
    print(
        "| Plant, 3,000 rows | RMS gain error | Gain covered | Dead time exact | Dead time covered | CPU seconds |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, process in PROCESSES.items():
        runs = [time_identification(*process.record_log(3000, seed)) for seed in range(SIMULATED_LOG_COUNT)]
        models, seconds = zip(*runs, strict=True)
        error = compute_rms(np.array([model.steady_gain.item() - 1 for model in models]))
        counts = [
            sum(m.steady_gain_interval.min() <= 1 <= m.steady_gain_interval.max() for m in models),
            sum(m.dead_time.item() == process.dead_time for m in models),
            sum(
                m.dead_time_interval.min() <= process.dead_time <= m.dead_time_interval.max() for m in models
            ),
        ]
        cells = " | ".join(f"{count}/{len(models)}" for count in counts)
        print(f"| {name} | {error:.1%} | {cells} | {np.median(seconds):.2f} |", flush=True)
    for row_count in (10_000, 100_000, 1_000_000):
        _, duration = time_identification(*Process([20, 1], 300).record_log(row_count, 0))
        print(f"{row_count:,} rows: {duration:.1f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "data_directory", type=Path, nargs="?", help="holds logs/, with a directory for each plant"
    )
    directory = parser.parse_args().data_directory
    ctg.identify_plant(*Process([5, 1], 0).record_log(200, 0))  # compiles
    if directory:
        print_measured_table(directory)
    else:
        print_simulated_table()


if __name__ == "__main__":
    main()
