import gymnasium
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import costtogo as ctg

P = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]])  # [a, s, s']
REWARD = np.array([[5, 10], [-1, 2]])  # [s, a]
TRANSITION_REWARD = np.repeat(REWARD.T[:, :, None], 2, axis=2)  # [a, s, s']
PAIRS = (np.array([1, 0, 0, 1]), np.array([1, 0, 1, 0]))


def make_sparse(matrices):
    return [scipy.sparse.csr_array(matrix) for matrix in matrices]


CONVERSIONS = {
    "mdptoolbox": (ctg.FiniteMDP.from_mdptoolbox, (P, REWARD)),
    "mdptoolbox, float32": (ctg.FiniteMDP.from_mdptoolbox, (P.astype(np.float32), TRANSITION_REWARD)),
    "mdptoolbox, sparse": (ctg.FiniteMDP.from_mdptoolbox, (make_sparse(P), make_sparse(TRANSITION_REWARD))),
    "mdptoolbox, sparse rewards": (ctg.FiniteMDP.from_mdptoolbox, (P, make_sparse(TRANSITION_REWARD))),
    "mdptoolbox, dense rewards": (ctg.FiniteMDP.from_mdptoolbox, (make_sparse(P), TRANSITION_REWARD)),
    "quantecon": (ctg.FiniteMDP.from_quantecon, (REWARD, P.swapaxes(0, 1))),
    "quantecon, pairs": (ctg.FiniteMDP.from_quantecon, (REWARD[PAIRS], P.swapaxes(0, 1)[PAIRS], *PAIRS)),
}


@pytest.mark.parametrize(("convert", "arguments"), CONVERSIONS.values(), ids=CONVERSIONS)
def test_every_layout_gives_the_same_model(convert, arguments):
    mdp = convert(*arguments)
    assert_allclose(scipy.sparse.csr_array(mdp.P).toarray(), P.swapaxes(0, 1).reshape(4, 2), rtol=1e-7)
    assert_allclose(mdp.cost, -REWARD)


# The optimal returns from the initial state, by value iteration on the environments' own tables.
@pytest.mark.parametrize("method", ["policy-iteration", "value-iteration"])
@pytest.mark.parametrize(
    ("name", "discount", "expected_return"),
    [
        ("FrozenLake-v1", 0.99, 0.542026),
        ("FrozenLake-v1", 1, 14 / 17),
        ("CliffWalking-v1", 0.99, -12.247898),
        ("CliffWalking-v1", 1, -13),
        ("Taxi-v4", 0.99, 6.327464),
        ("Taxi-v4", 1, 7.93),
    ],
)
def test_gymnasium_optimum_and_its_policy_have_the_known_return(method, name, discount, expected_return):
    mdp = ctg.FiniteMDP.from_gymnasium(gymnasium.make(name))
    optimum = ctg.solve(mdp, discount, method=method)
    evaluation = ctg.solve(mdp, discount, optimum.policy)
    assert_allclose([-mdp.start @ optimum.value, -mdp.start @ evaluation.value], expected_return, atol=1e-6)


def test_gymnasium_time_limit_is_kept():
    assert ctg.FiniteMDP.from_gymnasium(gymnasium.make("FrozenLake-v1", max_episode_steps=7)).limit == 7


def test_environment_without_a_table_is_rejected():
    with pytest.raises(ctg.InputError, match="transition table"):
        ctg.FiniteMDP.from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("s_indices", "a_indices", "expected_message"),
    [
        ([0, 0, 1, 1], [0, 1, 0, -1], r"a_indices\[3\] must be an integer in \[0, inf\), but is -1"),
        ([0, 0, 1, 2], [0, 1, 0, 1], r"s_indices\[3\] must be an integer in \[0, 2\), but is 2"),
        ([0, 0, 1, 1], [0, 1, 0, 0.5], r"a_indices\[3\] must be an integer"),
        ([0, 0, 1, 1], np.ma.array([0, 1, 0, 1], mask=[0, 0, 0, 1]), r"a_indices\[3\] is nan"),
        ([0, 0, 1], [0, 1, 0], r"s_indices must have shape \(4,\)"),
        ([0, 0, 1, 1], [0, 1, 1, 1], "state 1 with action 1 more than once"),
        ([0, 0, 0, 0], [0, 1, 2, 3], "state 1 allows no action"),
        ([0, 0, 1, 1], [0, 1, 0, 1e30], "number the actions from 0"),
        (None, [0, 1, 0, 1], "must be given together"),
    ],
)
def test_invalid_quantecon_indices_are_rejected(s_indices, a_indices, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.FiniteMDP.from_quantecon(np.ones(4), np.full((4, 2), 0.5), s_indices, a_indices)


def test_reward_wrappers_apply_from_the_inside_out():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: 3 * reward)
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.ClipReward(env, -5, 5))
    mdp = ctg.FiniteMDP.from_gymnasium(env)
    for action in range(4):
        state, _ = env.reset(seed=0)
        assert mdp.cost[state, action] == -env.step(action)[1]


def test_shortest_time_limit_applies():
    env = gymnasium.wrappers.TimeLimit(gymnasium.make("FrozenLake-v1", max_episode_steps=7), 50)
    assert ctg.FiniteMDP.from_gymnasium(env).limit == 7


def test_observation_wrapper_leaves_the_model_unchanged():
    env = gymnasium.make("FrozenLake-v1")
    wrapped = ctg.FiniteMDP.from_gymnasium(gymnasium.wrappers.FlattenObservation(env))
    assert_allclose(wrapped.cost, ctg.FiniteMDP.from_gymnasium(env).cost)


class StateBonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + self.unwrapped.s


@pytest.mark.parametrize(
    ("wrap", "expected_message"),
    [
        (StateBonus, "wrapped in StateBonus"),
        (gymnasium.wrappers.NormalizeReward, "wrapped in NormalizeReward"),
        (lambda env: gymnasium.wrappers.StickyAction(env, 0.5), "wrapped in StickyAction"),
        (
            lambda env: gymnasium.wrappers.TransformReward(env, np.random.default_rng(0).normal),
            "deterministic",
        ),
    ],
)
def test_wrapper_with_an_unknown_effect_is_rejected(wrap, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.FiniteMDP.from_gymnasium(wrap(gymnasium.make("FrozenLake-v1")))


def test_dynamics_outside_the_table_are_rejected():
    with pytest.raises(ctg.InputError, match="fickle_passenger"):
        ctg.FiniteMDP.from_gymnasium(gymnasium.make("Taxi-v4", fickle_passenger=True))
