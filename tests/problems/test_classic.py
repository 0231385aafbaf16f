import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.core.readers import make_stepped_reader
from costtogo.core.state import RunState


class GymnasiumComparison:
    """A learner that repeats each action in Gymnasium's environment, and compares the outcomes."""

    def __init__(self, env_id):
        self.env = gymnasium.make(env_id)
        self.rng = np.random.default_rng(0)
        self.action = None
        self.termination_count = 0

    def make_step_callback(self):
        return self.compare_step

    def compare_step(self, state, cost, terminated, truncated):
        if self.action is None:
            self.env.reset(seed=0)
            self.env.unwrapped.state = state
        else:
            observation, *outcome, _ = self.env.step(self.action)
            assert_allclose(state, observation, atol=1e-6)
            assert [-cost, terminated, truncated] == outcome
            self.termination_count += terminated
        # Pushing along the velocity takes the mountain car to its goal.
        action = 2 * int(state[1] > 0) if len(state) == 2 else int(self.rng.integers(2))
        self.action = None if terminated or truncated else action
        return action


@pytest.mark.parametrize(
    ("make_source", "env_id"),
    [(ctg.problems.mountain_car, "MountainCar-v0"), (ctg.problems.cart_pole, "CartPole-v1")],
)
def test_a_compiled_simulator_follows_gymnasium_step_for_step(make_source, env_id):
    comparison = GymnasiumComparison(env_id)
    simulator = make_source().make_simulator(np.random.SeedSequence(0), RunState())
    make_stepped_reader(simulator).feed_learner(comparison, 1000)
    assert comparison.termination_count > 3
