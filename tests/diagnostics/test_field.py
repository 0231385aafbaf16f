import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.diagnostics.problems import CYCLE_FEATURES, ClippedTD, make_cycle

MDP = ctg.problems.garnet(4, 2, rng=1)
Q = np.random.default_rng(0).normal(size=(4, 2))
BELLMAN_ERROR = (MDP.cost - Q).ravel() + 0.9 * MDP.P @ Q.min(axis=1)
OPTIMAL_Q = ctg.solve(MDP, 0.9).q.ravel()


def test_q_learning_follows_the_bellman_error_weighted_by_visits():
    pair_probabilities = np.repeat(ctg.stationary_distribution(MDP), 2) / 2
    field = ctg.MeanField(ctg.QLearning(discount=0.9), MDP)
    assert_allclose(field(Q.ravel()), pair_probabilities * BELLMAN_ERROR)


def test_the_matrix_gain_removes_the_weights():
    assert_allclose(ctg.MeanField(ctg.MatrixQ(discount=0.9), MDP)(Q.ravel()), BELLMAN_ERROR)


def test_the_newton_gain_points_at_the_fixed_point():
    field = ctg.MeanField(ctg.RecursiveLSTD(CYCLE_FEATURES, discount=0.9), make_cycle(0.5))
    expected = ctg.project(make_cycle(0.5), CYCLE_FEATURES, discount=0.9).theta - [1, 2]
    assert_allclose(field([1, 2]), expected)


def test_the_field_of_clipped_td_saturates():
    field = ctg.MeanField(ClippedTD(discount=0.9, limit=0.5), make_cycle(0.5))
    assert_allclose(field(1000), -0.5 / 3)  # each state has probability 1/3


def test_the_flow_of_watkins_contracts_at_one_minus_the_discount():
    times = np.arange(0, 40, 10)
    errors = abs(ctg.MeanField(ctg.MatrixQ(discount=0.9), MDP).flow(Q.ravel(), times) - OPTIMAL_Q).max(axis=1)
    assert (errors <= 1.000001 * errors[0] * np.exp(-0.1 * times)).all()


def test_the_flow_at_time_zero_is_the_start():
    assert_allclose(ctg.MeanField(ctg.QLearning(discount=0.9), MDP).flow(3, 0), np.full((1, 8), 3))


def test_the_distance_of_a_constant_offset_is_that_offset():
    field = ctg.MeanField(ctg.MatrixQ(discount=0.9), MDP)
    assert_allclose(field.distance([OPTIMAL_Q + 2, OPTIMAL_Q - 3]), [2, 3])


def test_a_log_has_no_true_values():
    field = ctg.MeanField(ctg.TD(discount=0.9), ctg.Transitions([0], [1], [0]))
    with pytest.raises(ctg.InputError, match="only from a model"):
        field.distance([0])


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda field: field([1, 2]), "theta must be one number or 8"),
        (lambda field: field.distance([1, 2]), "last axis of length 8"),
        (lambda field: field.flow(0, [2, 1]), "times must be increasing"),
    ],
)
def test_bad_arguments_are_refused(call, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        call(ctg.MeanField(ctg.QLearning(discount=0.9), MDP))


def test_a_critic_has_no_mean_field():
    with pytest.raises(ctg.InputError, match="method must have linear features"):
        ctg.MeanField(ctg.HDP(), MDP)
