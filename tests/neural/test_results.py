import dataclasses

import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import SAVED_DIRECTORY

STATES = np.array([[0.5, -1.0], [2.0, 0.25]])


@pytest.fixture
def result():
    return ctg.load(SAVED_DIRECTORY / "neural_critic_1.npz")


def test_a_format_1_result_gives_the_outputs_of_the_release_that_saved_it(result):
    np.testing.assert_allclose(result.value_at(STATES), [1.249481876830763, 4.085328844585198], rtol=1e-6)
    np.testing.assert_allclose(result.policy(STATES), [[-0.37375164], [-0.65541571]], rtol=1e-6)


def test_a_format_1_result_keeps_its_settings(result):
    assert type(result.algorithm) is neural.DHP
    assert (result.algorithm.updates, result.algorithm.width, result.algorithm.step) == (50, 8, 0.003)


def test_a_saved_result_loads_unchanged(result, tmp_path):
    result.save(tmp_path / "result.npz")
    np.testing.assert_array_equal(ctg.load(tmp_path / "result.npz").value_at(STATES), result.value_at(STATES))


def test_the_input_for_one_state_is_a_vector_in_single_precision(result):
    action = result.policy(STATES[0])
    assert (action.shape, action.dtype) == ((1,), np.float32)


def test_a_method_with_no_critic_gives_no_values(result):
    result = dataclasses.replace(result, algorithm=neural.BackpropagatedUtility(width=8), critic=np.zeros(0))
    with pytest.raises(ctg.InputError, match="has no critic"):
        result.value_at(STATES)
