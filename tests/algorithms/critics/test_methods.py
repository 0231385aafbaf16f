"""The quadratic critics, against SciPy's Riccati solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.algorithms.catalogue import QUADRATIC_CRITICS
from tests.references.learning import sample_white_log, solve_riccati_with_scipy

STABLE_PLANT = ctg.LinearQuadratic([[0.9, 0.2], [0, 0.8]], [0, 1], 1, 1)
UNSTABLE_PLANT = ctg.LinearQuadratic(2, 1, 1, 1)
NOISY_PLANT = ctg.LinearQuadratic(0.9, 1, 1, 1, noise=1)

for_every_critic = pytest.mark.parametrize("critic_class", QUADRATIC_CRITICS)
for_both_updates = pytest.mark.parametrize("update", ["least-squares", "gradient"])


def compute_error(estimate, expected):
    return np.linalg.norm(estimate - expected) / np.linalg.norm(expected)


@st.composite
def draw_plant(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, 12))
    m = draw(st.integers(1, 4))
    A = rng.normal(size=(n, n))
    A *= draw(st.floats(0.5, 1.3)) / abs(np.linalg.eigvals(A)).max()
    cost_factor = rng.normal(size=(n + m, n + m + 2))
    G = cost_factor @ cost_factor.T
    return ctg.LinearQuadratic(A, rng.normal(size=(n, m)), G[:n, :n], G[n:, n:], G[:n, n:])


@for_every_critic
@given(draw_plant())
def test_least_squares_needs_about_two_samples_per_cost_entry(critic_class, plant):
    size = len(plant.G)
    K, P = solve_riccati_with_scipy(plant)
    result = ctg.fit(critic_class(), plant.simulator(), 20 + size * (size + 1), rng=0)
    assert max(compute_error(result.K, K), compute_error(result.P, P)) < 1e-4


@pytest.mark.parametrize("critic_class", [ctg.HDP, ctg.DHP, ctg.ADDHP])
@given(draw_plant())
def test_with_a_known_cost_the_samples_grow_only_linearly(critic_class, plant):
    result = ctg.fit(
        critic_class(Q=plant.Q, R=plant.R, N=plant.N), plant.simulator(), 20 + 4 * len(plant.G), rng=0
    )
    assert compute_error(result.K, solve_riccati_with_scipy(plant)[0]) < 1e-4


@for_every_critic
@for_both_updates
@pytest.mark.parametrize("iteration", ["greedy", "policy"])
def test_discount_and_cross_term(critic_class, update, iteration):
    plant = ctg.LinearQuadratic(STABLE_PLANT.A, STABLE_PLANT.B, 1, 1, N=[0.3, -0.2])
    result = ctg.fit(
        critic_class(update, discount=0.9, iteration=iteration), plant.simulator(), 20_000, rng=0
    )
    K, P = solve_riccati_with_scipy(plant, 0.9)
    assert max(compute_error(result.K, K), compute_error(result.P, P)) < 0.01


@for_every_critic
@for_both_updates
def test_defaults_do_not_depend_on_units(critic_class, update):
    x_unit = np.array([1e4, 1e-3])
    u_unit = 1e2
    A = STABLE_PLANT.A * x_unit[:, None] / x_unit
    B = STABLE_PLANT.B * x_unit[:, None] / u_unit
    simulator = ctg.LinearQuadratic(A, B, 1e-9 / x_unit**2, 1e-9 / u_unit**2).simulator(
        start=x_unit, exploration=u_unit
    )
    result = ctg.fit(critic_class(update), simulator, 20_000, rng=0)
    assert compute_error(result.K * x_unit / u_unit, solve_riccati_with_scipy(STABLE_PLANT)[0]) < 0.01


@for_every_critic
@for_both_updates
def test_process_noise_leaves_no_bias(critic_class, update):
    result = ctg.fit(critic_class(update), NOISY_PLANT.simulator(), 400_000, runs=8, rng=0)
    assert_allclose(
        [result.K.mean(), result.P.mean()], np.ravel(solve_riccati_with_scipy(NOISY_PLANT)), rtol=0.02
    )


def test_without_the_intercept_noise_biases_adhdp():
    plant = ctg.LinearQuadratic(0.9, 1, 1, 0.1)
    log = sample_white_log(plant, 200_000, noise=1)
    # For white z, the regression on (x², xu, u²) turns the noise's cost P into P/4 on each diagonal entry of H.
    H = plant.G
    for _ in range(200):
        P = H[0, 0] - H[0, 1] ** 2 / H[1, 1]
        H = plant.G + P * np.outer([0.9, 1], [0.9, 1]) + P / 4 * np.eye(2)
    assert_allclose(ctg.fit(ctg.ADHDP(intercept=False), log).K, H[0, 1] / H[1, 1], atol=0.01)
    assert_allclose(ctg.fit(ctg.ADHDP(), log).K, solve_riccati_with_scipy(plant)[0], atol=0.01)


def test_the_gradient_rule_diverges_on_an_unstable_plant():
    with pytest.raises(ctg.DivergenceError, match="least-squares"):
        ctg.fit(ctg.ADHDP("gradient"), sample_white_log(UNSTABLE_PLANT, 20_000))


def test_least_squares_solves_that_plant_from_three_samples():
    result = ctg.fit(ctg.ADHDP(intercept=False), sample_white_log(UNSTABLE_PLANT, 3))
    assert_allclose(result.K, solve_riccati_with_scipy(UNSTABLE_PLANT)[0], atol=1e-6)


@for_every_critic
def test_samples_without_exploration_are_refused(critic_class):
    with pytest.raises(ctg.PoorDataError, match="exploration"):
        ctg.fit(critic_class(), STABLE_PLANT.simulator(exploration=0), 500, rng=0)


@for_every_critic
def test_too_few_samples_are_refused(critic_class):
    with pytest.raises(ctg.PoorDataError, match="at least"):
        ctg.fit(critic_class(), sample_white_log(STABLE_PLANT, 2))


@for_every_critic
def test_negated_costs_are_refused(critic_class):
    log = sample_white_log(STABLE_PLANT, 50)
    with pytest.raises(ctg.PoorDataError, match="rewards"):
        ctg.fit(critic_class(), ctg.Transitions(log.state, -log.cost, log.next_state, log.action))


@for_every_critic
def test_policy_iteration_refuses_a_gain_that_is_not_stabilising(critic_class):
    with pytest.raises(ctg.NoSolutionError, match="stabilising gain"):
        ctg.fit(critic_class(iteration="policy"), UNSTABLE_PLANT.simulator(), 100, rng=0)


@for_every_critic
def test_policy_iteration_converges_from_a_stabilising_gain(critic_class):
    result = ctg.fit(critic_class(iteration="policy", K=1.5), UNSTABLE_PLANT.simulator(), 100, rng=0)
    assert_allclose(result.K, solve_riccati_with_scipy(UNSTABLE_PLANT)[0], atol=1e-6)


def test_policy_iteration_survives_noisy_early_evaluations():
    result = ctg.fit(ctg.ADHDP(iteration="policy", K=0.5), NOISY_PLANT.simulator(), 10_000, runs=100, rng=0)
    assert abs(result.K - solve_riccati_with_scipy(NOISY_PLANT)[0]).max() < 0.1
