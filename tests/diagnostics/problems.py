"""Small problems and a user's rule, which the tests of the diagnostics share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import costtogo as ctg
from costtogo import parts
from costtogo.schedules import power

CYCLE_FEATURES = np.array([[1.0, -1], [1, 0], [1, 1]])
SCALAR_FEATURES = [1, 2, 3]
ONE_STATE = ctg.FiniteMDP(np.ones((1, 2, 1)), 1).simulator([[0.9, 0.1]])

_rng = np.random.default_rng(0)
EPISODIC = ctg.FiniteMDP(_rng.dirichlet(np.ones(4), (4, 2)), _rng.normal(size=(4, 2, 4)), terminal=[3])
EPISODIC_FEATURES = _rng.normal(size=(4, 2))
EPISODIC_POLICY = np.tile([0.3, 0.7], (4, 1))


def make_cycle(advance_probability):
    """Three states in a ring, with the costs 1, 0 and 2."""
    P = (1 - advance_probability) * np.eye(3) + advance_probability * np.roll(np.eye(3), 1, axis=1)
    return ctg.FiniteMDP(P, [1, 0, 2])


def get_method_name(method):
    return type(method).__name__


class ClippedRule(NamedTuple):
    limit: float

    def update(self, learner, transition):
        td_error = parts.compute_td_error(learner, transition)
        trace = parts.update_trace(learner, transition)
        scale = parts.advance_step_size(learner, transition) * parts.get_importance_ratio(learner, transition)
        clipped_error = min(max(td_error, -self.limit), self.limit)
        parts.add_preconditioned(learner, trace, scale * clipped_error, learner.theta)
        return td_error

    def get_mean_update(self):
        return parts.MeanUpdate(transform=lambda td_errors: np.clip(td_errors, -self.limit, self.limit))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClippedTD(ctg.TD):
    limit: float = 1.0

    has_intervals = False

    def make_rule(self, problem, state, rng_state):
        return ClippedRule(float(self.limit))


class DescribedRule(NamedTuple):
    """It only describes itself, and cannot run."""

    mean_update: object

    def get_mean_update(self):
        return self.mean_update


@dataclass(frozen=True, eq=False, kw_only=True)
class DescribedTD(parts.Prediction):
    mean_update: object = None

    def make_rule(self, problem, state, rng_state):
        return DescribedRule(self.mean_update)


def make_clipped_td(**settings):
    """The runs of the tests use this one combination of components, since a user's rule is never cached."""
    features = np.array([[1, 0], [0.5, 1], [1, -1], [0, 0]])
    return ClippedTD(
        features, discount=0.6, lam=0.5, step=power(1, 0.05, 600), policy=EPISODIC_POLICY, **settings
    )
