"""The expected values are those published in the source that each problem cites."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg


def compute_optimal_return(example):
    return -ctg.solve(example.mdp, example.discount).value


def test_six_state_graph_values():
    expected = [375.4465, 489.9259, 287.3176, 374.0725, 486.6816, 495.9317]  # by value iteration
    assert_allclose(compute_optimal_return(ctg.problems.six_state_graph()), expected, atol=1e-4)


def test_four_state_chain_walk_values():
    assert_allclose(compute_optimal_return(ctg.problems.chain_walk()), [8.1, 9.1, 9.1, 8.1])


def test_twenty_state_chain_walk_value_at_the_end():
    expected = 9.0226  # by value iteration
    assert_allclose(compute_optimal_return(ctg.problems.chain_walk(20))[0], expected, atol=1e-4)


def test_random_walk_values_are_linear():
    value = compute_optimal_return(ctg.problems.random_walk())
    assert_allclose(value[1:-1], np.arange(-9, 10) / 10, atol=1e-12)


def test_boyan_chain_parameters():
    example = ctg.problems.boyan_chain()
    theta = ctg.project(example.mdp, example.features, discount=example.discount).theta
    assert_allclose(theta, [24, 16, 8, 0], atol=1e-9)


def test_baird_expected_updates_diverge():
    mdp, discount, features, policy, _ = ctg.problems.baird()
    A = ctg.project(mdp, features, discount=discount, policy=policy, weights=np.ones(7)).A
    theta = np.linalg.matrix_power(np.eye(8) + 0.01 * A, 1000) @ [1, 1, 1, 1, 1, 1, 10, 1]
    assert_allclose(theta[[0, 6, 7]], [114.43, 6.85, 335], atol=0.01)  # the run of figure 11.2, recomputed


def test_tsitsiklis_van_roy_growth_factor():
    example = ctg.problems.tsitsiklis_van_roy(0.05, 0.99)
    A = ctg.project(example.mdp, example.features, discount=example.discount, weights=[1, 1, 0]).A
    mean_squared_feature = (1 + 4) / 2
    assert_allclose(1 + A / mean_squared_feature, 0.99 * (6 - 4 * 0.05) / 5)


def test_garnet_is_reproducible():
    assert_array_equal(ctg.problems.garnet(30, 2, rng=1).P.data, ctg.problems.garnet(30, 2, rng=1).P.data)


def test_queue_length_is_geometric():
    expected = 0.75 ** np.arange(11)  # detailed balance, with arrival / service = 0.75
    assert_allclose(
        ctg.stationary_distribution(ctg.problems.queue(10, 0.3, [0.4])), expected / expected.sum()
    )


def test_long_random_walk_values_are_linear():
    value = compute_optimal_return(ctg.problems.random_walk(200_000))
    assert_allclose(value[1:-1], np.linspace(-1, 1, 200_002)[1:-1], atol=1e-11)


def test_random_walk_has_costs_only_on_its_last_transitions():
    outcomes = ctg.problems.random_walk(200).mdp.outcomes
    assert_array_equal(outcomes.next_state[outcomes.cost != 0], [0, 201])


def test_long_chain_walk_is_sparse():
    assert ctg.problems.chain_walk(200_000).mdp.P.nnz == 4 * 200_000


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("garnet", [10**12]),
        ("garnet", [10, 10**12]),
        ("garnet", [10, 1, 10**12]),
        ("random_walk", [10**12]),
        ("chain_walk", [10**12]),
        ("queue", [10**12]),
    ],
)
def test_problem_that_exceeds_the_memory_is_rejected(name, arguments):
    with pytest.raises(ctg.InputError, match="GB of memory"):
        getattr(ctg.problems, name)(*arguments)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"arrival": -0.1}, "arrival must be"),
        ({"service": [-0.1, 0.2]}, "service must be"),
        ({"service": []}, "service must be"),
        ({"arrival": 0.5}, "arrival plus the fastest service"),
    ],
)
def test_invalid_queue_is_rejected(settings, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.problems.queue(**settings)
