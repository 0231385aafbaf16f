import pytest
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg


def test_a_cycle_is_reported():
    # With features (1, 2) and cost -1, the evaluation of either action makes the other one greedy.
    log = ctg.Transitions([0] * 10, -1, [0] * 10, [0] * 9 + [1])
    with pytest.warns(ctg.CostToGoWarning, match="cycling"):
        assert ctg.fit(ctg.LSPI([[[1], [2]]], discount=0.9), log).status == "cycling"


def test_the_iteration_limit_is_reported():
    simulator = ctg.problems.chain_walk(20).mdp.simulator()
    with pytest.warns(ctg.CostToGoWarning, match="capped"):
        assert ctg.fit(ctg.LSPI(discount=0.9, iterations=1), simulator, 9999, rng=0).iterations == 1


def test_an_action_without_samples_is_never_preferred():
    result = ctg.fit(ctg.LSPI(discount=0.5), ctg.Transitions([0, 1], [1, 1], [1, 0], [1, 0]))
    assert_array_equal(result.policy([0, 1]), [1, 0])
    assert_allclose(result.value, 1 / (1 - 0.5))
