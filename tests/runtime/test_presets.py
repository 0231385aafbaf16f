import gymnasium
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import costtogo as ctg
from tests.references.corridor import BlockedCorridor, Corridor


def test_train_on_a_vector_environment_with_unbounded_observations():
    # A random policy balances the pole for about 22 steps.
    result = ctg.train(gymnasium.make_vec("CartPole-v1", 4), 20_000, rng=0)
    assert ctg.returns(result, gymnasium.make("CartPole-v1"), 5, rng=0).mean() > 60


@pytest.mark.parametrize("observation_type", ["discrete", "box"])
def test_returns_respects_action_masks(observation_type):
    # The environment asserts that each action is allowed, and truncates an episode after three steps of cost 1.
    env = BlockedCorridor(observation_type)
    assert ctg.returns(ctg.train(env, 500, rng=0), env, 2).tolist() == [-3, -3]


def test_returns_refuses_a_vector_environment():
    with pytest.raises(ctg.InputError, match="VectorEnv"):
        ctg.returns(ctg.train(Corridor(), 10), SyncVectorEnv([Corridor]))


def test_too_many_variables_for_tile_coding_are_refused():
    env = Corridor()
    env.observation_space = spaces.Box(0, 1, (64, 64))
    with pytest.raises(ctg.InputError, match="4096 variables"):
        ctg.train(env, 100)
