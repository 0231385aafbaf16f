import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from costtogo.solvers import chains
from tests.references.solvers import SEEDS

LAYOUTS = pytest.mark.parametrize("convert", [np.array, scipy.sparse.csr_array], ids=["dense", "sparse"])
# State 0 leads to the cycle of states 1 and 2, or to the absorbing state 3.
REDUCIBLE_P = [[0, 0.6, 0, 0.4], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]


@LAYOUTS
def test_policy_chain_averages_the_actions(convert):
    P = convert([[1.0, 0], [0, 1], [1, 0], [0, 1]])
    policy = np.array([[0.25, 0.75], [1, 0]])
    assert_allclose(chains.to_dense(chains.build_policy_chain(P, policy)), policy)


@LAYOUTS
def test_graph_distance_counts_transitions(convert):
    distance = chains.compute_graph_distance(convert(REDUCIBLE_P), np.arange(4) == 2)
    assert_array_equal(distance, [2, 1, 0, np.inf])


@LAYOUTS
def test_closed_classes(convert):
    labels, closed_labels = chains.find_closed_classes(convert(REDUCIBLE_P))
    assert {tuple(np.flatnonzero(labels == label)) for label in closed_labels} == {(1, 2), (3,)}


@LAYOUTS
def test_only_a_recurrent_class_with_costs_is_improper(convert):
    _, is_improper = chains.find_improper_states(convert(REDUCIBLE_P), np.array([0, 0, 1.0, 0]))
    assert_array_equal(is_improper, [False, True, True, False])


def test_several_recurrent_classes_are_rejected_by_default():
    with pytest.raises(ctg.NoSolutionError, match="2 recurrent classes"):
        chains.compute_stationary_distribution(np.array(REDUCIBLE_P), np.eye(4)[0])


@given(SEEDS)
def test_mixture_is_the_limit_of_the_lazy_chain(seed):
    rng = np.random.default_rng(seed)
    P = np.eye(12)[rng.integers(12, size=12)]
    P[:4] = rng.dirichlet(np.ones(12), 4)
    start = rng.dirichlet(np.ones(12))
    expected = start @ np.linalg.matrix_power((np.eye(12) + P) / 2, 2**14)
    distribution = chains.compute_stationary_distribution(P, start, is_mixture_allowed=True)
    assert_allclose(distribution, expected, atol=1e-10)


def make_weakly_coupled_chain(block_size, rate):
    """Return two random blocks, which are left with the probabilities `rate` and 3·`rate`."""
    blocks = [ctg.problems.garnet(block_size, rng=seed).P for seed in range(2)]
    identity = scipy.sparse.eye_array(block_size)
    return scipy.sparse.block_array(
        [[(1 - rate) * blocks[0], rate * identity], [3 * rate * identity, (1 - 3 * rate) * blocks[1]]],
        format="csr",
    )


@pytest.mark.parametrize(("block_size", "rate"), [(200, 1e-6), (200, 1e-15), (200, 1e-40), (10_000, 1e-9)])
def test_weakly_coupled_blocks_balance_their_flows(block_size, rate):
    P = make_weakly_coupled_chain(block_size, rate)
    distribution = chains.compute_stationary_distribution(P, np.full(2 * block_size, 0.5 / block_size))
    assert distribution[:block_size].sum() == pytest.approx(0.75, abs=1e-11)


def test_stiff_chain_that_is_too_large_for_elimination_is_rejected():
    P = make_weakly_coupled_chain(10_000, 1e-20)
    with pytest.raises(ctg.NoSolutionError, match="ill-conditioned chain of 20,000 states"):
        chains.compute_stationary_distribution(P, np.full(20_000, 1 / 20_000))
