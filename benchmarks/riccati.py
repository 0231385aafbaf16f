"""dlqr against SciPy, QuantEcon and slycot. Every side computes the gain and the poles."""

from collections.abc import Callable, Iterator
from functools import partial

import control
import numpy as np
import quantecon
import scipy.linalg

import costtogo as ctg
from benchmarks.harness import Job
from costtogo._utils.types import FloatArray

BATCH_SIZE = 2000
PEER_BATCH_SIZE = 200  # the peers solve one problem at a time, so a sample gives their rate
TOLERANCE = 1e-6

type Problem = tuple[FloatArray, FloatArray, FloatArray, FloatArray]


def make_random_problem(n: int, m: int, seed: int = 0, radius: float = 1.05) -> Problem:
    """Return A, B, Q and R for a random plant with n states, m inputs and this spectral radius."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, n))
    A = A * radius / abs(np.linalg.eigvals(A)).max()
    return A, rng.normal(size=(n, m)), np.eye(n), np.eye(m)


def _compute_gain_and_poles(solve_riccati: Callable[..., FloatArray], problem: Problem) -> FloatArray:
    A, B, _, R = problem
    BP = B.T @ solve_riccati(*problem)
    K = np.linalg.solve(R + BP @ B, BP @ A)
    np.linalg.eigvals(A - B @ K)
    return K


PEERS: dict[str, Callable[[Problem], FloatArray]] = {
    "SciPy": partial(_compute_gain_and_poles, scipy.linalg.solve_discrete_are),
    "QuantEcon": partial(_compute_gain_and_poles, quantecon.solve_discrete_riccati),
    "slycot": lambda problem: control.dlqr(*problem, method="slycot")[0],
}


def _make_single_job(n: int) -> Job:
    problem = make_random_problem(n, max(n // 4, 2))
    peers = {name: partial(solve, problem) for name, solve in PEERS.items()}
    return Job(f"dlqr, n = {n}", lambda: ctg.dlqr(*problem).K, peers, 2, TOLERANCE)


def _make_batch_job() -> Job:
    problems = [make_random_problem(4, 2, seed) for seed in range(BATCH_SIZE)]
    batch = [np.array(matrices) for matrices in zip(*problems, strict=True)]

    def solve_batch() -> FloatArray:
        return ctg.dlqr(*batch).K[:PEER_BATCH_SIZE]

    def solve_sample(solve: Callable[[Problem], FloatArray]) -> list[FloatArray]:
        return [solve(problem) for problem in problems[:PEER_BATCH_SIZE]]

    peers = {name: partial(solve_sample, solve) for name, solve in PEERS.items()}
    name = f"dlqr, {BATCH_SIZE:,} problems of n = 4"
    return Job(name, solve_batch, peers, 10, TOLERANCE, PEER_BATCH_SIZE / BATCH_SIZE)


def make_jobs(is_quick: bool) -> Iterator[Job]:
    yield from map(_make_single_job, (4, 20, 100) if is_quick else (4, 20, 100, 400))
    yield _make_batch_job()
