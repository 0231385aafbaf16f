"""The sample counts of `diagnose`, against independent runs: python -m benchmarks.sample_counts [PROBLEM ...]"""

import sys
import time
import warnings
from collections.abc import Iterator

import gymnasium
import numpy as np

import costtogo as ctg
from costtogo.schedules import per_visit, power

RELATIVE_ERRORS = (0.1, 0.01)
RUN_COUNT = 12
MAX_STEP_COUNT = 2 * 10**7
MAX_MATRIX_ENTRY_STEPS = 4 * 10**9  # limits the runs of methods whose step costs O(d²)
SEARCH_FACTOR = 4  # runs are this much longer than the count, and are recorded back to this much shorter


def list_control_methods(features, discount: float) -> Iterator[tuple[str, object]]:
    horizon = 1 / (1 - discount)
    for method_class in (ctg.QLearning, ctg.DoubleQ, ctg.GQ, ctg.MatrixQ, ctg.ZapQ, ctg.LSPI):
        yield "", method_class(features, discount=discount)
    yield "initial=100", ctg.QLearning(features, discount=discount, initial=100)
    yield "step=0.01", ctg.QLearning(features, discount=discount, step=0.01)
    yield "per_visit(0.8)", ctg.QLearning(features, discount=discount, step=per_visit(0.8))
    yield "per_visit(1)", ctg.QLearning(features, discount=discount, step=per_visit(horizon=horizon / 2))


def list_prediction_methods(features, discount: float) -> Iterator[tuple[str, object]]:
    for method_class in (ctg.TD, ctg.TDC, ctg.GTD2, ctg.EmphaticTD, ctg.MSTD, ctg.LSTD, ctg.LSPE):
        yield "", method_class(features, discount=discount)
    yield "lam=0.8", ctg.TD(features, discount=discount, lam=0.8)
    yield "initial=100", ctg.TD(features, discount=discount, initial=100)
    yield "step=0.002", ctg.TD(features, discount=discount, step=0.002)
    yield "step=0.02, average", ctg.TD(features, discount=discount, step=0.02, average=True)
    yield "power(0.6)", ctg.TD(features, discount=discount, step=power(0.6, 0.1, 100))


def make_problems() -> dict[str, tuple[ctg.FiniteMDP, Iterator[tuple[str, object]]]]:
    dense_features = np.column_stack([np.ones(40), np.random.default_rng(0).normal(size=(40, 4))])
    cliff = ctg.FiniteMDP.from_gymnasium(gymnasium.make("CliffWalking-v1"))
    walk = ctg.problems.random_walk()
    return {
        "garnet": (ctg.problems.garnet(20, 3, rng=0), list_control_methods(None, 0.9)),
        "garnet-0.99": (ctg.problems.garnet(10, 2, rng=1), list_control_methods(None, 0.99)),
        "cliff": (cliff, list_control_methods(None, 0.9)),
        "queue": (ctg.problems.queue(20), list_control_methods(None, 0.9)),
        "dense": (ctg.problems.garnet(40, rng=2), list_prediction_methods(dense_features, 0.95)),
        "walk": (walk.mdp, list_prediction_methods(None, 0.99)),
    }


def compute_value_weights(method, mdp: ctg.FiniteMDP) -> np.ndarray:
    """Return the steady-state probability of each value, under uniformly random actions."""
    weights = ctg.stationary_distribution(mdp)
    return (weights[:, None] * mdp.chances(None)).ravel() if method.is_control else weights


def measure_count(method, mdp: ctg.FiniteMDP, root: np.ndarray, error: float, count: float) -> float:
    """Return the last recorded step with an error above `error`, within `SEARCH_FACTOR` of `count`."""
    steps = np.unique(np.geomspace(count / SEARCH_FACTOR, count * SEARCH_FACTOR, 17).astype(int) + 1)
    with warnings.catch_warnings(action="ignore"):
        curve = ctg.fit(method, mdp.simulator(), steps[-1], RUN_COUNT, rng=1, record=steps).curve
    errors = compute_values(method, mdp, curve.theta - root)
    is_above = ~((errors**2 @ compute_value_weights(method, mdp)).mean(axis=0) <= error**2)
    return steps[is_above].max(initial=steps[0])


def compute_values(method, mdp: ctg.FiniteMDP, theta: np.ndarray) -> np.ndarray:
    return theta if method.features is None else theta @ method.features.T


def print_counts(problem_name: str, mdp: ctg.FiniteMDP, setting: str, method) -> None:
    diagnosis = ctg.diagnose(method, mdp)
    root = diagnosis.fixed_point
    size = np.sqrt(compute_values(method, mdp, root) ** 2 @ compute_value_weights(method, mdp))
    max_step_count = MAX_STEP_COUNT
    if isinstance(method, ctg.ZapQ | ctg.LSPE | ctg.LSPI):
        max_step_count = min(MAX_STEP_COUNT, MAX_MATRIX_ENTRY_STEPS / len(root) ** 2)
    for relative_error in RELATIVE_ERRORS:
        start_time = time.process_time()
        count = diagnosis.samples_for(relative_error * size)
        seconds = time.process_time() - start_time
        ratio = "not simulated"
        if count * SEARCH_FACTOR <= max_step_count:
            ratio = f"{measure_count(method, mdp, root, relative_error * size, count) / count:.2f}"
        cells = [problem_name, f"{diagnosis.name} {setting}", f"{relative_error:.0%}", f"{count:.2g}", ratio]
        print("| " + " | ".join([*cells, f"{seconds:.2f}"]) + " |", flush=True)


if __name__ == "__main__":
    print("| Problem | Method | Error | Count | Measured / count | CPU seconds |\n|---|---|--:|--:|--:|--:|")
    problems = make_problems()
    for name in sys.argv[1:] or problems:
        problem, methods = problems[name]
        for label, each_method in methods:
            print_counts(name, problem, label, each_method)
