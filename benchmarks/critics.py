"""The gradient critics against the same rules in a NumPy loop, simulation included."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import costtogo as ctg
from benchmarks.harness import Job
from benchmarks.riccati import make_random_problem

A, B, Q, R = make_random_problem(4, 2, radius=0.7)
F = np.hstack([A, B])
G = np.eye(6)
STEP = 0.3


def run_in_numpy(name: str, step_count: int) -> Any:
    rng = np.random.default_rng(0)
    is_action_dependent = name.startswith("AD")
    W = np.eye(6) if is_action_dependent else np.zeros((4, 4))
    K = np.zeros((2, 4))
    intercept = 0.0
    H = G
    noise = rng.normal(size=(step_count, 2))
    for t in range(step_count):
        if t % 20 == 0:
            x = rng.normal(size=4)
        z = np.concatenate([x, noise[t] - K @ x])
        next_state = F @ z
        cost = z @ G @ z
        v, next_point = (
            (z, np.concatenate([next_state, -K @ next_state])) if is_action_dependent else (x, next_state)
        )
        if name.endswith("HDP"):
            td_error = cost + next_point @ W @ next_point - v @ W @ v - intercept
            if not is_action_dependent:
                td_error -= noise[t] @ H[4:, 4:] @ noise[t]
            td_error *= STEP / (1 + (v @ v) ** 2)
            W = W + td_error * np.outer(v, v)
            intercept = intercept + td_error
        else:
            gradient = W @ next_point
            target = G @ z + F.T @ (gradient[:4] - K.T @ gradient[4:] if is_action_dependent else gradient)
            change = np.outer(target[: len(v)] - W @ v - (0 if is_action_dependent else K.T @ target[4:]), v)
            W = W + STEP / 2 / (1 + v @ v) * (change + change.T)
        H = W if is_action_dependent else G + F.T @ W @ F
        K = np.linalg.solve(H[4:, 4:], H[4:, :4])
        x = next_state
    return K


def run_compiled(name: str, step_count: int) -> Any:
    model = {} if name == "ADHDP" else {"A": A, "B": B, "Q": Q, "R": R}
    critic = getattr(ctg, name)("gradient", step=STEP, **model)
    return ctg.fit(critic, ctg.LinearQuadratic(A, B, Q, R).simulator(), step_count, rng=0).K


def make_jobs(is_quick: bool) -> Iterator[Job]:
    for name in ("HDP", "DHP", "ADHDP", "ADDHP"):
        peers = {"NumPy": partial(run_in_numpy, name, 20_000)}
        yield Job(
            f"gradient {name}, n = 4, 1M steps", partial(run_compiled, name, 10**6), peers, 100, 0.01, 0.02
        )
