"""Exact solutions of finite problems, to a relative 1e-11, against QuantEcon and mdpsolver. Set-up is not timed."""

from collections.abc import Callable, Iterator

import mdpsolver
import numpy as np
import quantecon
import scipy.sparse

import costtogo as ctg
from benchmarks.harness import Job
from costtogo._utils.types import FloatArray

DISCOUNT = 0.99
RELATIVE_ACCURACY = 1e-11


def _prepare_quantecon(mdp: ctg.FiniteMDP, accuracy: float, method: str) -> Callable[[], FloatArray]:
    states, actions = np.divmod(np.arange(mdp.cost.size), mdp.actions)
    # QuantEcon would compile its kernels again for read-only arrays.
    problem = quantecon.markov.DiscreteDP(-mdp.cost.ravel(), mdp.P.copy(), DISCOUNT, states, actions)
    return lambda: -problem.solve(method, epsilon=accuracy, max_iter=10**5).v


def _prepare_mdpsolver(mdp: ctg.FiniteMDP, accuracy: float) -> Callable[[], FloatArray]:
    rows = scipy.sparse.lil_array(mdp.P)
    model = mdpsolver.model()
    model.mdp(
        DISCOUNT,
        (-mdp.cost).tolist(),
        tranMatProbs=rows.data.reshape(mdp.cost.shape).tolist(),
        tranMatColumns=rows.rows.reshape(mdp.cost.shape).tolist(),
    )
    # Without these it would start from its previous solution.
    initial_policy = [0] * mdp.states
    initial_values = [0.0] * mdp.states

    def solve_model() -> FloatArray:
        model.solve(tolerance=accuracy, initPolicy=initial_policy, initValueVector=initial_values)
        return -np.array(model.getValueVector())

    return solve_model


def _make_job(name: str, mdp: ctg.FiniteMDP, quantecon_methods: tuple[str, ...]) -> Job:
    accuracy = RELATIVE_ACCURACY * abs(ctg.solve(mdp, DISCOUNT).value).max()
    peers = {f"QuantEcon {method}": _prepare_quantecon(mdp, accuracy, method) for method in quantecon_methods}
    peers["mdpsolver"] = _prepare_mdpsolver(mdp, accuracy)
    label = f"optimal policy, {name}, {mdp.states:,} × {mdp.actions}"
    return Job(label, lambda: ctg.solve(mdp, DISCOUNT).value, peers, 2, 1e-9)


def _make_dense_mdp(state_count: int, action_count: int) -> ctg.FiniteMDP:
    rng = np.random.default_rng(0)
    shape = (state_count, action_count)
    return ctg.FiniteMDP(rng.dirichlet(np.ones(state_count), shape), rng.random(shape))


def make_jobs(is_quick: bool) -> Iterator[Job]:
    for shape in [(1000, 4)] if is_quick else [(1000, 4), (5000, 37), (100_000, 5)]:
        yield _make_job("sparse", ctg.problems.garnet(*shape, rng=0), ("mpi",))
    for shape in [(300, 7)] if is_quick else [(50, 3), (300, 7), (1500, 4)]:
        yield _make_job("dense", _make_dense_mdp(*shape), ("mpi", "pi"))
    yield _make_job("a queue", ctg.problems.queue(999 if is_quick else 19_999), ("mpi", "pi"))
