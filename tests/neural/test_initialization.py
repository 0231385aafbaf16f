import numpy as np
import pytest
import scipy.linalg

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import LINEAR_PLANT, SMALL_NETWORKS, STARTS, A, B

DISCOUNT = 0.9
# The discounted problem is the undiscounted one with A and B scaled by √γ, which SciPy solves.
P = scipy.linalg.solve_discrete_are(DISCOUNT**0.5 * A, DISCOUNT**0.5 * B, np.eye(2), 1)
K = np.linalg.solve(1 + DISCOUNT * B.T @ P @ B, DISCOUNT * B.T @ P @ A)


@pytest.fixture(scope="module")
def result():
    method = neural.ADHDP(
        iteration="policy",
        period=300,
        equilibrium=([0, 0], 0),
        discount=DISCOUNT,
        updates=3000,
        **SMALL_NETWORKS,
    )
    return ctg.fit(method, LINEAR_PLANT, rng=0, record=[0])


def test_the_initial_actor_is_the_riccati_gain(result):
    np.testing.assert_allclose(result.curve.policy(STARTS)[0], -STARTS @ K.T, atol=1e-3)


def test_the_initial_critic_is_the_riccati_solution(result):
    expected = np.sum(STARTS @ P * STARTS, axis=1)
    np.testing.assert_allclose(result.curve.value_at(STARTS)[0], expected, rtol=1e-3, atol=1e-3)


def test_policy_iteration_stays_at_the_riccati_gain(result):
    np.testing.assert_allclose(result.policy(STARTS), -STARTS @ K.T, atol=0.15)


@pytest.mark.parametrize(
    ("equilibrium", "expected_message"),
    [
        (([1, 0], 0), "not a fixed point"),
        (([-16, 5], 1), "gradient of the cost is not zero"),  # solves x = Ax + Bu
        (([0], 0), "with 2 and 1 entries"),
        (0, "with 2 and 1 entries"),
    ],
)
def test_a_wrong_equilibrium_is_refused(equilibrium, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.fit(neural.HDP(equilibrium=equilibrium, updates=3000), LINEAR_PLANT)
