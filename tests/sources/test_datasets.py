import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.corridor import MOVE, OPTIMAL_Q, STAY, Corridor


@pytest.fixture(params=["discrete", "tuple", "dict"])
def env(request):
    return Corridor(request.param)


@pytest.fixture
def dataset(env, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with warnings.catch_warnings(action="ignore"):
        import minari
        from minari.data_collector import EpisodeBuffer

        episodes = []
        for actions in ([MOVE, MOVE], [STAY, MOVE, STAY]):
            episode = EpisodeBuffer(observations=env.reset()[0])
            for action in actions:
                observation, reward, terminated, _, info = env.step(action)
                step = {
                    "observation": observation,
                    "action": np.int64(action),
                    "reward": reward,
                    "info": info,
                }
                episode = episode.add_step_data(step | {"terminated": terminated, "truncated": False})
            episodes.append(episode)
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        return minari.create_dataset_from_buffers("corridor-v0", episodes, data_format="arrow", **spaces)


def test_an_episode_that_just_stops_is_truncated(dataset):
    assert_array_equal(ctg.from_minari(dataset).truncated, [0, 0, 0, 0, 1])


def test_a_result_uses_the_data_sets_own_spaces(env, dataset):
    result = ctg.fit(ctg.LSPI(discount=0.9), dataset)
    assert_allclose([result.q_at(env.observe_cell(cell)) for cell in range(2)], OPTIMAL_Q)
    assert result.policy(env.observe_cell(0)) == MOVE
