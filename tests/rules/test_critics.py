"""Single steps of the gradient critics, against equations 29, 40, 51 and 64 worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

MODEL = {"A": 2, "B": 1, "Q": 1, "R": 1}
SETTINGS = {"update": "gradient", "step": 0.1, "normalise": False}
# x = 1 and u = 0, so the cost is 1 and the next x is 2. The critics below have the gain 1, so u explores.
ONE_ROW = ctg.Transitions([1.0], [1.0], [2.0], [0.0])
H = np.array([[2.0, 1], [1, 1]])  # its gain is 1, and its P is 1


@pytest.mark.parametrize("critic_class", [ctg.HDP, ctg.DHP])
def test_one_step_of_a_value_critic(critic_class):
    # At the gain's own input u = -1, the cost is 2 and the next x is 1.
    assert_allclose(ctg.fit(critic_class(initial=1, **MODEL, **SETTINGS), ONE_ROW).P, 1 + 0.1 * (2 + 1 - 1))


def test_one_step_of_adhdp():
    assert_allclose(
        ctg.fit(ctg.ADHDP(initial=H, **SETTINGS), ONE_ROW).H, H + [[0.1 * (1 + 4 - 2), 0], [0, 0]]
    )


def test_one_step_of_addhp():
    # Gz + F'Px⁺ - Hz = (1, 0) + (4, 2) - (2, 1), symmetrised against z = (1, 0).
    assert_allclose(
        ctg.fit(ctg.ADDHP(initial=H, **MODEL, **SETTINGS), ONE_ROW).H, H + [[0.3, 0.05], [0.05, 0]]
    )


def test_dhp_stays_symmetric():
    # The literal update 0.1·x(Qx)' is [[0.1, 0.2], [0.1, 0.2]].
    critic = ctg.DHP(A=np.zeros((2, 2)), B=[0, 1], Q=[1, 2], R=1, **SETTINGS)
    assert_allclose(
        ctg.fit(critic, ctg.Transitions([[1.0, 1]], [3], [[0.0, 0]], [0.0])).P, [[0.1, 0.15], [0.15, 0.2]]
    )
