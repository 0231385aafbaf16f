"""Accuracy, coverage and time of `evaluate` and `improve`.

python -m benchmarks.decisions boosting | million | sepsis DYNAMICS.npz
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor

import costtogo as ctg
from tests.references.decision_logs import COLUMNS
from tests.references.decision_processes import (
    Process,
    compute_true_value,
    make_accounts,
    make_interaction,
    simulate_log,
)

MONTH_COUNT = 12
BOOSTING_TOLERANCE = 0.005  # the discounted survival at which fitted Q evaluation stops
SEPSIS_STEPS_PER_EPISODE = 14  # more than the mean, so that a sample holds enough episodes


def measure_call[T](function: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """Return the result, and the CPU seconds of all threads."""
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def evaluate_rule(process: Process, table: pl.DataFrame | Path) -> ctg.Evaluation:
    log = ctg.read_decisions(table, process.state_columns, **COLUMNS)
    return ctg.evaluate(log, process.discount, lambda states: process.rule(states).astype(int))


def evaluate_by_boosting(process: Process, table: pl.DataFrame) -> float:
    """Fitted Q evaluation with scikit-learn's default gradient boosting.

    The rows of the export date serve only as successors, whether or not they terminate, so censoring biases nothing.
    """
    table = table.sort("id", "date")
    states = table.select(process.state_columns)
    is_categorical = [not dtype.is_float() for dtype in states.dtypes] + [True]
    matrix = states.with_columns((~pl.selectors.float()).rank("dense") - 1).to_numpy()
    logged = np.column_stack([matrix, table["action"]])
    chosen = np.column_stack([matrix, process.rule(states)])
    rows = np.flatnonzero(table["date"] < table["date"].max())
    rewards = table["reward"].to_numpy()[rows]
    discounts = process.discount * ~table["ended"].to_numpy()[rows]
    next_rows = (rows + 1).clip(max=len(table) - 1)
    values = np.zeros(len(table))
    for _ in range(int(np.log(BOOSTING_TOLERANCE) / np.log(discounts.mean())) + 1):
        model = HistGradientBoostingRegressor(categorical_features=is_categorical, random_state=0)
        values = model.fit(logged[rows], rewards + discounts * values[next_rows]).predict(chosen)
    return float(values[table["id"].is_first_distinct().to_numpy()].mean())


def compare_with_boosting(log_count: int) -> None:
    print("| Process | Rows | Our error | Covered | Our CPU s | Boosting's error | Its CPU s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, process in {"accounts": make_accounts(), "interaction": make_interaction()}.items():
        expected = compute_true_value(process, process.rule, 200_000)
        evaluate_rule(process, simulate_log(process, 500, MONTH_COUNT, seed=0))  # compiles
        results = []
        for seed in range(log_count):
            table = simulate_log(process, 5000, MONTH_COUNT, seed)
            evaluation, our_seconds = measure_call(evaluate_rule, process, table)
            peer_value, peer_seconds = measure_call(evaluate_by_boosting, process, table)
            value, low, high = evaluation.start
            results.append(
                [value, peer_value, low <= expected <= high, our_seconds, peer_seconds, len(table)]
            )
        our_error, peer_error = np.sqrt(np.mean((np.array(results)[:, :2] / expected - 1) ** 2, axis=0))
        coverage, our_seconds, peer_seconds, row_count = np.mean(results, axis=0)[2:]
        print(
            f"| {name} | {row_count:,.0f} | {our_error:.1%} | {coverage * log_count:.0f} of {log_count} "
            f"| {our_seconds:.2g} | {peer_error:.1%} | {peer_seconds:.2g} |",
            flush=True,
        )


def time_million_rows() -> None:
    process = make_accounts(noise_column_count=7)

    def improve_policy(table: pl.DataFrame | Path) -> ctg.Improvement:
        return ctg.improve(ctg.read_decisions(table, process.state_columns, **COLUMNS), process.discount)

    table = simulate_log(process, 146_000, MONTH_COUNT, seed=0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv")
        table.write_csv(path, float_precision=3)
        for name, run in {
            "evaluate": lambda source: evaluate_rule(process, source),
            "improve": improve_policy,
        }.items():
            run(table.filter(pl.col("id") < 1000))  # compiles
            start = time.perf_counter()
            result, cpu_seconds = measure_call(run, path)
            print(
                f"{name}, {len(table):,} rows of CSV: {time.perf_counter() - start:.1f} s, {cpu_seconds:.1f} s of CPU. "
                f"{result.headline}",
                flush=True,
            )


def score_sepsis(path: Path, log_count: int) -> None:
    """Draw logs from the ICU-Sepsis MDP under the expert's policy, and solve for the true returns."""
    with np.load(path) as file:
        mdp = ctg.FiniteMDP(file["tx_mat"], -file["r_mat"], start=file["d_0"])
        expert = mdp.chances(file["expert_policy"])
    simulator = mdp.simulator(expert)
    logged_return = -mdp.start @ ctg.solve(mdp, 1, expert).value
    print(
        "| Episodes | Logs | Value covered | Gain covered | Improvements claimed | Of those, true | Mean true return |"
    )
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for episode_count, seed_count in [(1000, log_count), (10_000, log_count), (100_000, log_count // 4)]:
        results = []
        for seed in range(seed_count):
            rows = simulator.sample(SEPSIS_STEPS_PER_EPISODE * episode_count, rng=seed)
            rows = rows[: np.flatnonzero(rows.terminated)[episode_count - 1] + 1]
            table = {
                "state": rows.state,
                "action": rows.action,
                "reward": -rows.cost,
                "ended": rows.terminated,
            }
            log = ctg.read_decisions(table, "state", **COLUMNS | {"episode": None})
            start = ctg.evaluate(log, 1).start
            improvement = ctg.improve(log, 1)
            changed = np.array(log.states)[improvement.changed]
            policy = expert.copy()
            policy[changed] = 0
            policy[
                changed, np.array(log.actions)[improvement.chances[improvement.changed].argmax(axis=1)]
            ] = 1
            true_return = -mdp.start @ ctg.solve(mdp, 1, policy).value
            gain = true_return - logged_return
            counts = [
                start.low <= logged_return <= start.high,
                improvement.gain.low <= gain <= improvement.gain.high,
                improvement.trusted,
                improvement.trusted and gain > 0,
            ]
            results.append([*counts, true_return / seed_count])
        *totals, mean_return = np.sum(results, axis=0)
        cells = " | ".join(f"{total:.0f}" for total in totals)
        print(f"| {episode_count:,} | {seed_count} | {cells} | {mean_return:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("boosting").add_argument("--logs", type=int, default=20)
    commands.add_parser("million")
    sepsis = commands.add_parser("sepsis")
    sepsis.add_argument("dynamics", type=Path)
    sepsis.add_argument("--logs", type=int, default=40)
    arguments = parser.parse_args()
    match arguments.command:
        case "boosting":
            compare_with_boosting(arguments.logs)
        case "million":
            time_million_rows()
        case "sepsis":
            score_sepsis(arguments.dynamics, arguments.logs)


if __name__ == "__main__":
    main()
