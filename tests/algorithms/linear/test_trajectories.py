"""Logs in replay order, against the exact values of the MDP that produced them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import costtogo as ctg
from tests.references.learning import compute_relative_error, feed_online, split_log

rng = np.random.default_rng(0)
# Unequal state frequencies make the rows that connect by accident a biased sample.
MDP = ctg.FiniteMDP(rng.dirichlet([6, 1, 1, 0.5], (4, 2)), rng.normal(size=(4, 2)) + np.c_[[0, 3, -3, 6]])
BEHAVIOUR = rng.dirichlet([2, 2], 4)
EXPECTED = ctg.solve(MDP, 0.8, BEHAVIOUR)


def shuffle_rows(log):
    order = np.random.default_rng(0).permutation(len(log))
    return ctg.Transitions(**{name: column[order] for name, column in log.get_columns().items()})


SHUFFLED = shuffle_rows(MDP.simulator(BEHAVIOUR).sample(300_000, rng=0))


@pytest.mark.parametrize("method_class", [ctg.TD, ctg.LSTD])
def test_traces_break_between_unrelated_rows(method_class):
    result = ctg.fit(method_class(discount=0.8, lam=0.9), SHUFFLED)
    assert compute_relative_error(result.value, EXPECTED.value) < 0.02


def test_next_actions_come_from_the_logged_behaviour():
    assert compute_relative_error(ctg.fit(ctg.LSTDQ(None, discount=0.8), SHUFFLED).q, EXPECTED.q) < 0.02


@pytest.mark.parametrize(
    "method", [ctg.TD(discount=0.8, lam=0.5), ctg.Sarsa(discount=0.8, lam=0.5)], ids=["TD", "Sarsa"]
)
def test_breaks_are_the_same_in_chunks_and_online(method):
    log = SHUFFLED[:500]
    expected = ctg.fit(method, log).theta
    assert_array_equal(ctg.fit(method, split_log(log, 3)).theta, expected)
    assert_array_equal(feed_online(ctg.Online(method, states=4, actions=2), log).result().theta, expected)


def test_shuffled_real_states_are_refused_where_the_next_action_is_needed():
    states = rng.normal(size=(1001, 2))
    log = shuffle_rows(ctg.Transitions(states[:-1], 1, states[1:], rng.integers(2, size=1000)))
    with pytest.raises(ctg.InputError, match="next action"):
        ctg.fit(ctg.QEvaluation(None, discount=0.8), log)
