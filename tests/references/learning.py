"""Problems and reference computations for the tests of the learners."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

import costtogo as ctg


def compute_relative_error(estimate, expected):
    return abs(estimate - expected).max() / abs(expected).max()


def make_random_mdp(state_count, action_count, seed=0):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(state_count, 0.5), (state_count, action_count))
    return ctg.FiniteMDP(P, rng.random((state_count, action_count)))


def get_class_name(value):
    return value.__name__ if isinstance(value, type) else type(value).__name__


def split_log(log, row_count):
    return (log[start : start + row_count] for start in range(0, len(log), row_count))


def feed_online(online, log):
    actions = [None] * len(log) if log.action is None else log.action
    for row in zip(log.state, log.cost, log.next_state, actions, log.terminated, log.truncated, strict=True):
        online.update(*row)
    return online


def solve_riccati_with_scipy(plant, discount=1.0):
    """Return (K, P). Scaling A and B by √discount gives the equivalent undiscounted problem."""
    A = np.sqrt(discount) * plant.A
    B = np.sqrt(discount) * plant.B
    P = scipy.linalg.solve_discrete_are(A, B, plant.Q, plant.R, s=plant.N)
    return np.linalg.solve(plant.R + B.T @ P @ B, plant.N.T + B.T @ P @ A), P


def sample_white_log(plant, row_count, noise=0.0):
    """Transitions from independent standard normal states and inputs."""
    rng = np.random.default_rng(0)
    x, u = (rng.normal(size=(row_count, size)) for size in plant.B.shape)
    z = np.hstack([x, u])
    next_x = x @ plant.A.T + u @ plant.B.T + noise * rng.normal(size=x.shape)
    return ctg.Transitions(x, ((z @ plant.G) * z).sum(axis=1), next_x, u)


# A short log with both kinds of episode end, on which rules are compared with their equations in plain NumPy.
DISCOUNT = 0.9
LAMBDA = 0.7
STEP_SIZE = 0.05
INITIAL = 0.1
SETTINGS = {"discount": DISCOUNT, "step": STEP_SIZE, "initial": INITIAL}

_rng = np.random.default_rng(0)
BEHAVIOUR, POLICY = _rng.dirichlet([3, 3], (2, 5))
_MDP = ctg.FiniteMDP(_rng.dirichlet(np.ones(5), (5, 2)), _rng.normal(size=(5, 2)), terminal=[4])
LOG = _MDP.simulator(BEHAVIOUR, limit=8).sample(200, rng=0)
FEATURES = _rng.normal(size=(5, 11)) / 3
ELIGIBILITY = _rng.normal(size=(5, 11)) / 9
PAIR_FEATURES = _rng.normal(size=(5, 2, 3))


class Row(NamedTuple):
    state: int
    action: int
    cost: float
    discount: float  # zero at termination
    next_state: int
    next_action: int | None
    is_continued: bool  # False at the start of an episode


def iterate_rows():
    has_ended = LOG.terminated | LOG.truncated
    for index in range(len(LOG)):
        next_action = None
        if LOG.terminated[index]:
            next_action = 0
        elif not has_ended[index] and index + 1 < len(LOG):
            next_action = LOG.action[index + 1]
        yield Row(
            LOG.state[index],
            LOG.action[index],
            LOG.cost[index],
            0.0 if LOG.terminated[index] else DISCOUNT,
            LOG.next_state[index],
            next_action,
            index > 0 and not has_ended[index - 1],
        )


def fit_theta(method):
    return ctg.fit(method, LOG).theta
