"""Feature maps, the other exact solvers, diagnosis and the readers, against NumPy, SciPy and Polars."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.linalg
import scipy.sparse.linalg
from scipy.spatial.distance import cdist

import costtogo as ctg
from benchmarks.harness import Job

RNG = np.random.default_rng(0)


def make_feature_jobs(row_count: int) -> Iterator[Job]:
    X = RNG.random((row_count, 6))[:, ::2]
    centres = RNG.random((50, 3))
    frequencies = np.pi * np.array(list(itertools.product(range(4), repeat=3))).T
    terms = [term for k in range(4) for term in itertools.combinations_with_replacement(range(3), k)]

    def compute_polynomial() -> Any:
        out = np.ones((len(terms), row_count))
        columns = X.T.copy()
        for i, term in enumerate(terms[1:], 1):
            np.multiply(out[terms.index(term[:-1])], columns[term[-1]], out[i])
        return out.T

    def compute_tiles() -> Any:
        cells = (X[:, None] * 8 + np.arange(8)[:, None] * [1, 3, 5] % 8 / 8).astype(int)
        columns = cells @ [81, 9, 1] + 729 * np.arange(8)
        return scipy.sparse.csr_array((np.ones(8 * row_count), columns.ravel(), 8 * np.arange(row_count + 1)))

    for run_ours, run_peer in [
        (ctg.features.Polynomial(3), compute_polynomial),
        (ctg.features.Radial(centres, 0.5), lambda: np.exp(-2 * cdist(X, centres, "sqeuclidean"))),
        (ctg.features.Fourier(0, 1, 3), lambda: np.cos(X @ frequencies)),
        (ctg.features.Tiles(0, 1), compute_tiles),
    ]:
        sides = [
            lambda compute=compute: compute()[:100].sum(axis=1)
            for compute in (lambda run_ours=run_ours: run_ours(X), run_peer)
        ]
        yield Job(f"{type(run_ours).__name__}, {row_count:,} strided rows", sides[0], {"NumPy": sides[1]}, 2)


def make_quadratic_jobs(n: int) -> Iterator[Job]:
    A = RNG.normal(size=(n, n)) / n**0.5
    B = RNG.normal(size=(n, 2))
    Q = np.eye(n)
    R = np.eye(2)
    K = ctg.dlqr(A, B, Q, R)[0]

    def run_recursion() -> Any:
        P = 0 * Q
        for _ in range(200):
            PB = P @ B
            P = Q + A.T @ (P @ A - PB @ np.linalg.solve(R + B.T @ PB, PB.T @ A))
        return P

    peer = {"SciPy": lambda: scipy.linalg.solve_discrete_lyapunov((A - B @ K).T, Q + K.T @ K)}
    yield Job(f"`gain_cost`, n = {n}", lambda: ctg.gain_cost(A, B, Q, R, K), peer, 2)
    yield Job(
        f"`finite_horizon_lqr`, n = {n}",
        lambda: ctg.finite_horizon_lqr(A, B, Q, R, 200).P[0],
        {"NumPy": run_recursion},
        2,
    )


def make_chain_jobs(state_count: int) -> Iterator[Job]:
    mdp = ctg.problems.garnet(state_count, rng=0)
    features = RNG.normal(size=(state_count, 11))
    system = scipy.sparse.eye_array(state_count) - 0.95 * mdp.P

    def compute_distribution() -> Any:
        vector = scipy.sparse.linalg.eigs(mdp.P.T, 1, v0=np.ones(state_count))[1].real.ravel()
        return vector / vector.sum()

    def compute_fixed_point() -> Any:
        weighted = features.T * compute_distribution()
        return np.linalg.solve(weighted @ (system @ features), weighted @ mdp.cost.ravel())

    def compute_value() -> Any:
        return scipy.sparse.linalg.bicgstab(system, mdp.cost.ravel(), rtol=1e-12)[0]

    for name, run_ours, run_peer in [
        ("a policy's value", lambda: ctg.solve(mdp, 0.95).value, compute_value),
        ("`stationary_distribution`", lambda: ctg.stationary_distribution(mdp), compute_distribution),
        ("`project`", lambda: ctg.project(mdp, features, discount=0.95).theta, compute_fixed_point),
    ]:
        yield Job(f"{name}, {state_count:,} states", run_ours, {"SciPy": run_peer}, 2)
    method = ctg.LSTD(features, discount=0.95)
    source = mdp.simulator()

    def sample_covariance() -> Any:
        return 2000 * np.cov(ctg.fit(method, source, 2000, 2000, rng=0).theta.T)

    peer = {"our own 2,000 runs": sample_covariance}
    yield Job(
        f"`diagnose`, {state_count:,} states", lambda: ctg.diagnose(method, mdp).covariance, peer, 2, 0.2
    )


def make_reader_jobs(row_count: int, directory: Path) -> Iterator[Job]:
    """The target is to stay near the library that does the parsing."""
    frame = pl.DataFrame(RNG.normal(size=(row_count, 4)).round(4), list("abcd"))
    for suffix, size in [("csv", row_count), ("parquet", row_count), ("excel", 20_000)]:
        getattr(frame[:size], f"write_{suffix}")(path := directory / f"log.{suffix.replace('excel', 'xlsx')}")
        peer = {"Polars": lambda path=path, suffix=suffix: getattr(pl, f"read_{suffix}")(path).to_numpy()}
        yield Job(
            f"`read_log`, {size:,} rows of {suffix}",
            lambda path=path: ctg.read_log(path, "abcd").signals,
            peer,
            0.5,
        )


def make_jobs(is_quick: bool) -> Iterator[Job]:
    yield from make_feature_jobs(20_000 if is_quick else 300_000)
    for n in (5,) if is_quick else (5, 70):
        yield from make_quadratic_jobs(n)
    yield from make_chain_jobs(1000 if is_quick else 30_000)
    with tempfile.TemporaryDirectory() as directory:
        yield from make_reader_jobs(200_000 if is_quick else 2_000_000, Path(directory))
