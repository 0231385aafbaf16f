import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from costtogo.core.spaces import Space


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"period": 100}, "iteration='policy' to use period=100"),
        ({"iteration": "value"}, "iteration must be"),
        ({"step": 0}, "step must be"),
        ({"batch": None}, "batch must be"),
        ({"updates": 0.5}, "updates must be"),
        ({"width": 10**6}, "GB of memory"),
    ],
)
def test_an_unusable_setting_is_refused(settings, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        neural.HDP(**settings)


def test_bounds_are_intersected_with_those_of_the_source():
    space = Space(size=1, low=np.array([-2.0]), high=np.array([2.0]))
    np.testing.assert_array_equal(neural.HDP(bounds=(-5, 1)).resolve_bounds(space), [[-2], [1]])


def test_reversed_bounds_are_refused():
    with pytest.raises(ctg.InputError, match="low < high"):
        neural.HDP(bounds=(1, -1)).resolve_bounds(Space())
