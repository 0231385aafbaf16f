import gymnasium
import numpy as np
import pytest
import scipy.linalg

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import (
    LINEAR_PLANT,
    MDP,
    SMALL_NETWORKS,
    STARTS,
    A,
    B,
    compute_quadratic_cost,
    make_real_log,
    simulate_total_cost,
    step_linear_plant,
)

LINEAR_SIMULATOR = ctg.LinearQuadratic(A, B, np.eye(2), 1).simulator()
CRITICS = (neural.HDP, neural.DHP, neural.ADHDP, neural.ADDHP)


@pytest.mark.parametrize(
    "method",
    [
        *(critic(updates=3000, **SMALL_NETWORKS) for critic in CRITICS),
        neural.BackpropagatedUtility(width=16, updates=600, horizon=25),
    ],
    ids=lambda method: type(method).__name__,
)
def test_each_method_comes_within_one_percent_of_the_riccati_cost(method):
    policy = ctg.fit(method, LINEAR_SIMULATOR, rng=0).policy
    cost = simulate_total_cost(policy, step_linear_plant, compute_quadratic_cost, STARTS, 100)
    P = scipy.linalg.solve_discrete_are(A, B, np.eye(2), 1)
    assert 1 < cost / np.sum(STARTS @ P * STARTS) < 1.01


def compute_drift(x):
    return 0.8 * x + 0.5 * np.sin(2 * x)


def compute_constructed_cost(x, u):
    """With x⁺ = drift(x) + u, V = 4x² solves the Bellman equation for this cost, at u = -0.8 drift(x)."""
    return (4 * x**2 - 0.8 * compute_drift(x) ** 2 + u**2).sum(axis=0)


@pytest.fixture(scope="module")
def result_in_odd_units():
    """The log holds the state as 10⁶ + x/100, the input as 50u, and 10⁵ times the cost."""
    x, u = np.random.default_rng(1).uniform(-3, 3, (2, 1, 5000))
    next_x = compute_drift(x) + u
    log = ctg.Transitions(
        1e6 + x.T / 100, 1e5 * compute_constructed_cost(x, u), 1e6 + next_x.T / 100, 50 * u.T
    )
    return ctg.fit(neural.HDP(updates=3000, **SMALL_NETWORKS), log, rng=0)


def test_the_optimal_policy_of_a_nonlinear_plant_is_learned_from_a_log(result_in_odd_units):
    starts = np.linspace(-2, 2, 41)[:, None]
    cost = simulate_total_cost(
        lambda x: result_in_odd_units.policy(1e6 + x / 100) / 50,
        lambda x, u: compute_drift(x) + u,
        compute_constructed_cost,
        starts,
        20,
    )
    assert cost == pytest.approx(np.sum(4 * starts**2), rel=0.02)


def test_values_are_in_the_units_of_the_log(result_in_odd_units):
    values = result_in_odd_units.value_at([1e6, 1e6 + 0.02])
    assert values[1] - values[0] == pytest.approx(1e5 * 4 * 2**2, rel=0.1)


def test_inputs_stay_within_the_logged_range(result_in_odd_units):
    assert -150 <= result_in_odd_units.low[0] < -149
    assert 149 < result_in_odd_units.high[0] <= 150


@pytest.mark.parametrize(
    ("method", "source", "expected_message"),
    [
        (neural.HDP(), MDP.simulator(), "real numbers"),
        (neural.HDP(), MDP.simulator().sample(100, rng=0), "real numbers"),
        (neural.HDP(equilibrium=([0, 0], 0)), LINEAR_SIMULATOR, "a Plant to start from an equilibrium"),
        (neural.HDP(equilibrium=([0, 0], 0)), make_real_log(100), "a Plant to start from an equilibrium"),
        (neural.HDP(together=2), gymnasium.make("Pendulum-v1"), "together is 2"),
        (neural.HDP(updates=1), LINEAR_PLANT, "at most 65,536 steps per update"),
    ],
)
def test_an_unsuitable_source_is_refused(method, source, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.fit(method, source, 10**5)


def test_backpropagated_utility_refuses_policy_iteration():
    with pytest.raises(ctg.InputError, match="no critic"):
        neural.BackpropagatedUtility(iteration="policy")
