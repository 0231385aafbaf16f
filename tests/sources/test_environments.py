import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.corridor import MOVE, OBSERVATIONS, OPTIMAL_Q, BlockedCorridor, Corridor

Q_LEARNING = ctg.QLearning(discount=0.9, step=1)
LSPI = ctg.LSPI(discount=0.9)


@pytest.mark.parametrize("observation_type", OBSERVATIONS)
@pytest.mark.parametrize("method", [Q_LEARNING, LSPI], ids=["QLearning", "LSPI"])
def test_a_saved_result_takes_the_environments_observations(observation_type, method, tmp_path):
    env = Corridor(observation_type)
    ctg.fit(method, env, 1500, rng=0).save(tmp_path / "result.npz")
    result = ctg.load(tmp_path / "result.npz")
    assert env.step_count == 1500
    assert_allclose([result.q_at(env.observe_cell(cell)) for cell in range(2)], OPTIMAL_Q)
    assert result.policy(env.observe_cell(0)) == MOVE


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_reset_is_never_a_transition(mode):
    env = SyncVectorEnv([Corridor] * 3, autoreset_mode=mode)
    result = ctg.fit(ctg.QLearning(discount=0.9, step=1, lam=0.5), env, 2000, rng=0)
    assert_allclose(result.q, [*OPTIMAL_Q, [0, 0]])
    assert 2000 <= sum(inner.step_count for inner in env.envs) < 2003


@pytest.mark.parametrize(
    ("method", "observation_type"),
    [(Q_LEARNING, "discrete"), (Q_LEARNING, "box"), (LSPI, "discrete"), (ctg.LSTD(discount=0.9), "discrete")],
)
def test_action_masks_restrict_the_behaviour_and_the_target(method, observation_type):
    env = BlockedCorridor(observation_type)
    result = ctg.fit(method, env, 5000, rng=0)
    assert_allclose(result.value_at(env.observe_cell(0)), 10)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_action_masks_of_a_vector_environment(mode):
    result = ctg.fit(Q_LEARNING, SyncVectorEnv([BlockedCorridor] * 3, autoreset_mode=mode), 5000, rng=0)
    assert_allclose(result.q[:2], [[10, 10], [10, np.inf]])


def test_a_method_that_cannot_follow_action_masks_is_refused():
    with pytest.raises(ctg.InputError, match="action masks"):
        ctg.fit(LSPI, BlockedCorridor("box"), 10)


def test_one_seed_determines_the_whole_run():
    method = ctg.Sarsa(ctg.features.Tiles([-3, -3, -0.3, -3], [3, 3, 0.3, 3]), discount=0.99, lam=0.8)
    first, second, other = (
        ctg.fit(method, gymnasium.make("CartPole-v1"), 500, rng=seed).theta for seed in (1, 1, 2)
    )
    assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_an_unsupported_space_is_refused():
    env = Corridor()
    env.observation_space = spaces.Text(5)
    with pytest.raises(ctg.InputError, match="Text"):
        ctg.fit(Q_LEARNING, env, 10)
