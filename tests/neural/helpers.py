"""Problems that the tests share. Tests use the same network sizes where they can, so that JAX compiles less."""

from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import costtogo as ctg
from costtogo.runtime.job import Job

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
SMALL_NETWORKS = {"width": 16, "batch": 64}
TINY_NETWORKS = {"width": 8, "batch": 16}

A = np.array([[1.1, 0.3], [0, 0.9]])
B = np.array([[0.1], [0.5]])
STARTS = np.random.default_rng(0).normal(size=(200, 2))
MDP = ctg.problems.garnet(6, 3, rng=0)
PENDULUM = ctg.problems.pendulum()


def step_linear_plant(x, u):
    return A @ x + B @ u


def compute_quadratic_cost(x, u):
    return (x**2).sum(axis=0) + (u**2).sum(axis=0)


LINEAR_PLANT = ctg.Plant(step_linear_plant, compute_quadratic_cost, STARTS, limit=20)


def simulate_total_cost(policy, step, cost, starts, step_count):
    """Sum the costs from all starts. `step` and `cost` take one column for each state."""
    states = starts
    total = 0
    for _ in range(step_count):
        inputs = policy(states)
        total += np.sum(cost(states.T, inputs.T))
        states = step(states.T, inputs.T).T
    return total


def make_real_log(row_count, seed=0):
    """One trajectory of random two-dimensional states, with random inputs."""
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(row_count + 1, 2))
    return ctg.Transitions(
        states[:-1], (states[:-1] ** 2).sum(axis=1), states[1:], rng.normal(size=(row_count, 1))
    )


def fit_with_interruptions(method, source, steps, directory, steps_per_call, **options):
    """Interrupt a fit after every call to its learner, and resume it. Return the result and the interruption count."""

    def save_and_interrupt(writer):
        writer.save()
        raise KeyboardInterrupt

    with (
        mock.patch("costtogo.runtime.fit.Job", partial(Job, steps_per_call=steps_per_call)),
        mock.patch("costtogo.runtime.checkpoints.CheckpointWriter.save_if_due", save_and_interrupt),
    ):
        for interruption_count in range(30):
            try:
                return ctg.fit(method, source, steps, checkpoint=directory, **options), interruption_count
            except KeyboardInterrupt:
                continue
    raise AssertionError("the fit makes no progress between interruptions")
