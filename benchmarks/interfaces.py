"""The online learner, Gymnasium, decision logs and threads."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import polars as pl

import costtogo as ctg
from benchmarks.harness import Job


def make_online_job(d: int, step_count: int = 20_000) -> Job:
    X = np.random.default_rng(0).normal(size=(step_count + 1, d))
    rows = list(zip(X[:-1], X[:-1, 0].tolist(), X[1:], strict=True))

    def run_ours() -> Any:
        learner = ctg.Online(ctg.TD(discount=0.9, lam=0.8, step=0.001))
        for features_now, cost, next_features in rows:
            learner.update(features_now, cost, next_features)
        return learner.result().theta

    def run_peer() -> Any:
        theta = np.zeros(d)
        trace = np.zeros(d)
        for features_now, cost, next_features in rows:
            trace = 0.72 * trace + features_now
            theta += 0.001 * (cost + 0.9 * (next_features @ theta) - features_now @ theta) * trace
        return theta

    return Job(f"online TD(λ), d = {d}, {step_count:,} updates", run_ours, {"NumPy": run_peer}, 1.5)


def make_mountain_car_job(step_count: int) -> Job:
    env = gymnasium.make("MountainCar-v0")
    actions = np.random.default_rng(0).integers(3, size=step_count).tolist()
    method = ctg.Sarsa(ctg.features.Tiles([-1.2, -0.07], [0.6, 0.07]), discount=0.99, lam=0.8)

    def run_bare_environment() -> int:
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return step_count

    name = f"Sarsa(λ) on MountainCar-v0, {step_count:,} steps"
    return Job(
        name,
        lambda: ctg.fit(method, env, step_count, rng=0).steps,
        {"the bare environment": run_bare_environment},
        0.67,
    )


def make_threads_job() -> Job:
    method = ctg.QLearning(discount=0.9)
    source = ctg.problems.garnet(100, 4, rng=0).simulator()

    def run_fit(executor: Any = None) -> Any:
        return ctg.fit(method, source, 200_000, 100, rng=0, executor=executor).theta

    return Job("100 runs on all cores", run_fit, {"one thread": lambda: run_fit(ThreadPoolExecutor(1))}, 1.8)


def make_decisions_job(rows: int, path: Path) -> Job:
    rng = np.random.default_rng(0)
    columns = {
        "episode": np.arange(rows) // 20,
        "state": rng.integers(500, size=rows),
        "cost": rng.random(rows).round(4),
    }
    pl.DataFrame(columns).write_csv(path)

    def run_ours() -> int:
        evaluation = ctg.evaluate(ctg.read_decisions(path, "state", cost="cost", episode="episode"), 0.9)
        return evaluation.visits.sum()

    return Job(
        f"evaluate, {rows:,} rows of CSV",
        run_ours,
        {"Polars, reading only": lambda: len(pl.read_csv(path))},
        0.5,
    )


def make_jobs(is_quick: bool) -> Iterator[Job]:
    yield from (
        make_online_job(8),
        make_online_job(100),
        make_mountain_car_job(30_000 if is_quick else 100_000),
        make_threads_job(),
    )
    with tempfile.TemporaryDirectory() as directory:
        yield make_decisions_job(10**6 if is_quick else 10**7, Path(directory) / "log.csv")
