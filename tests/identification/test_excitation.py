import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg


def test_each_level_is_used_equally_often():
    signal = ctg.excitation(400, [2, 3], hold=4, centre=50)
    assert_array_equal(abs(signal - 50), np.tile([2, 3], (400, 1)))
    assert_array_equal(signal.mean(axis=0), 50)


def test_the_signal_switches_only_after_the_hold():
    assert not np.ptp(ctg.excitation(400, 1, hold=4).reshape(100, 4), axis=1).any()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"amplitude": 0}, "amplitude must be"),
        ({"centre": [1, 2]}, "centre must have"),
        ({"hold": 50}, "too few switches"),
    ],
)
def test_a_bad_argument_is_named(options, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.excitation(**{"rows": 100, "amplitude": 1} | options)
