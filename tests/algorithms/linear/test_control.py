"""The limits of the control methods with default settings, against `solve`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import compute_relative_error, make_random_mdp


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("method_class", "discount", "tolerance"),
    [
        (ctg.QLearning, 0.99, 0.005),
        (ctg.ZapQ, 0.99, 0.005),
        (ctg.LSPI, 0.99, 0.005),
        (ctg.MatrixQ, 0.99, 0.005),
        (ctg.DoubleQ, 0.9, 0.005),
        (ctg.GQ, 0.8, 0.03),
    ],
)
def test_control_reaches_the_optimal_q(method_class, discount, tolerance, seed):
    mdp = make_random_mdp(8, 3, seed)
    result = ctg.fit(method_class(discount=discount), mdp.simulator(), 2 * 10**6, rng=seed)
    assert compute_relative_error(result.q, ctg.solve(mdp, discount).q) < tolerance


@pytest.mark.parametrize("method_class", [ctg.QLearning, ctg.ZapQ, ctg.LSPI])
def test_actions_that_are_not_allowed_stay_out_of_the_minimum(method_class):
    mdp, discount, *_ = ctg.problems.six_state_graph()
    result = ctg.fit(method_class(discount=discount), mdp.simulator(), 10**6, rng=0)
    assert_allclose(result.q, ctg.solve(mdp, discount).q, rtol=0.005)


def test_zap_converges_with_redundant_features():
    mdp = make_random_mdp(4, 2)
    features = np.c_[np.eye(4) * 1e3, np.ones(4)]
    result = ctg.fit(ctg.ZapQ(features, discount=0.9), mdp.simulator(), 10**6, rng=0)
    assert compute_relative_error(result.q, ctg.solve(mdp, 0.9).q) < 0.01


@pytest.mark.parametrize("policy", [ctg.EpsilonGreedy(0.4), ctg.Gibbs(0.3)], ids=["epsilon-greedy", "Gibbs"])
def test_sarsa_learns_the_value_of_its_own_exploration(policy):
    mdp = make_random_mdp(5, 2)
    q = ctg.fit(ctg.Sarsa(discount=0.8, lam=0.5), mdp.simulator(policy), 10**6, rng=0).q
    assert compute_relative_error(q, ctg.solve(mdp, 0.8, policy.chances(q)).q) < 0.01
    assert compute_relative_error(q, ctg.solve(mdp, 0.8).q) > 0.01


@pytest.mark.parametrize("method_class", [ctg.TD, ctg.LSTD, ctg.QLearning, ctg.LSPI])
def test_a_time_limit_is_not_a_termination(method_class):
    result = ctg.fit(method_class(discount=0.9), ctg.FiniteMDP([[1]], 1).simulator(limit=10), 10**5)
    assert_allclose(result.value, 1 / (1 - 0.9), rtol=1e-3)


@pytest.mark.parametrize("method_class", [ctg.TD, ctg.LSTD, ctg.QLearning, ctg.LSPI])
def test_a_termination_ends_the_costs(method_class):
    log = ctg.Transitions([0] * 99, 1, [0] * 99, [0] * 99, terminated=True)
    assert_allclose(ctg.fit(method_class(discount=0.9), log).value, 1)
