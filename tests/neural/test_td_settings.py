import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural


def get_parameter(theta, state):
    return theta


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"lam": 0.5}, "keeps no trace"),
        ({"step": ctg.schedules.per_visit()}, "not per visit"),
        ({"function": get_parameter}, "with the initial theta"),
        ({"initial": 1.0}, "with the initial theta"),
        ({"function": "tanh", "initial": 1.0}, "with the initial theta"),
        ({"function": get_parameter, "initial": 1.0, "width": 8}, "only to the default network"),
        ({"control": 0.5}, "a function of the state as control"),
    ],
)
def test_an_unusable_setting_is_refused(settings, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        neural.MSTD(**settings)


def test_the_initial_parameters_are_copied():
    initial = np.zeros(2)
    method = neural.TD(get_parameter, initial)
    initial += 1
    np.testing.assert_array_equal(method.initial, 0)
