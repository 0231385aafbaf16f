"""Least-squares methods on long logs, against NumPy and SciPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.signal

import costtogo as ctg
from benchmarks.harness import Job


def make_lstd_job(row_count: int, d: int, dtype: type = np.float64) -> Job:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + 1, d)).astype(dtype)
    cost = X[:-1, 0] + rng.normal(size=row_count)

    def run_ours() -> Any:
        return ctg.fit(ctg.LSTD(discount=0.9, lam=0.8), ctg.Transitions(X[:-1], cost, X[1:])).theta

    def run_peer() -> Any:
        traces = scipy.signal.lfilter([1], [1, -0.72], X[:-1], axis=0)
        return np.linalg.solve(traces.T @ X[:-1] - 0.9 * (traces.T @ X[1:]), cost @ traces)

    return Job(f"LSTD(λ), {row_count:,} × {d} {dtype.__name__}", run_ours, {"lfilter": run_peer}, 3)


def make_lspi_job(row_count: int, d: int, action_count: int) -> Job:
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(row_count), rng.normal(size=(row_count, d - 1))]
    action = rng.integers(action_count, size=row_count)
    next_state = np.c_[X[:, :1], 0.8 * X[:, 1:] + 0.3 * rng.normal(size=(action_count, d - 1))[action]]
    cost = (X * rng.normal(size=(action_count, d))[action]).sum(axis=1)

    def run_ours() -> Any:
        return ctg.fit(ctg.LSPI(discount=0.9), ctg.Transitions(X, cost, next_state, action)).theta

    def run_peer() -> Any:
        groups = [
            (X[chosen], next_state[chosen], cost[chosen])
            for chosen in (action == a for a in range(action_count))
        ]
        current_terms = scipy.linalg.block_diag(
            *(features_now.T @ features_now for features_now, _, _ in groups)
        )
        b = np.concatenate([c @ features_now for features_now, _, c in groups])
        theta = np.zeros(d * action_count)
        for _ in range(50):
            next_terms = []
            for features_now, next_features, _ in groups:
                greedy_actions = (next_features @ theta.reshape(action_count, d).T).argmin(axis=1)
                next_terms.append(
                    [
                        features_now[greedy_actions == a].T @ next_features[greedy_actions == a]
                        for a in range(action_count)
                    ]
                )
            theta, previous_theta = np.linalg.solve(current_terms - 0.9 * np.block(next_terms), b), theta
            if np.allclose(theta, previous_theta, rtol=1e-9, atol=0):
                break
        return theta

    return Job(f"LSPI, {row_count:,} × {d} × {action_count} actions", run_ours, {"NumPy": run_peer}, 3)


def make_jobs(is_quick: bool) -> Iterator[Job]:
    row_count = 200_000 if is_quick else 1_000_000
    yield from (
        make_lstd_job(row_count, 64),
        make_lstd_job(row_count, 13),
        make_lstd_job(row_count, 37, np.float32),
        make_lspi_job(row_count, 16, 3),
    )
