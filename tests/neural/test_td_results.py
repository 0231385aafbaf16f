import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import SAVED_DIRECTORY, make_real_log

STATES = np.array([[0.5, -1.0], [2.0, 0.25]])


def compute_linear_value(theta, state):
    return theta @ state


@pytest.fixture
def path_with_function(tmp_path):
    path = tmp_path / "result.npz"
    ctg.fit(neural.TD(compute_linear_value, np.ones(2), step=0.01), make_real_log(10)).save(path)
    return path


def test_a_format_1_result_gives_the_values_of_the_release_that_saved_it():
    result = ctg.load(SAVED_DIRECTORY / "neural_td_1.npz")
    np.testing.assert_allclose(result.value_at(STATES), [71.00815074477819, 74.49044414947])
    np.testing.assert_allclose(result.curve.value_at(STATES[0]), [14.309122912772695, 61.93236488279542])


def test_a_result_loads_with_its_function(path_with_function):
    result = ctg.load(path_with_function, compute_linear_value)
    np.testing.assert_allclose(result.value_at(STATES), STATES @ result.theta)


def test_loading_without_the_function_is_refused(path_with_function):
    with pytest.raises(ctg.InputError, match="needs its Python function"):
        ctg.load(path_with_function)


def test_there_are_no_intervals():
    with pytest.raises(ctg.InputError, match="no error bars"):
        ctg.load(SAVED_DIRECTORY / "neural_td_1.npz").interval()
