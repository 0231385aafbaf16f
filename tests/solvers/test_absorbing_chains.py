import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.solvers.absorbing_chains import AbsorbingChain
from tests.references.solvers import SEEDS, make_stiff_chain, solve_rational_system

# The exponents cover a single solve, iterative refinement, the threshold of elimination, and far beyond it.
STIFF_CHAINS = given(SEEDS, st.integers(2, 7), st.sampled_from([1, 6, 10, 14, 30]))
LAYOUTS = pytest.mark.parametrize("convert", [np.array, scipy.sparse.csr_array], ids=["dense", "sparse"])


@LAYOUTS
@STIFF_CHAINS
def test_total_cost_agrees_with_rational_arithmetic(convert, seed, state_count, max_exponent):
    rng = np.random.default_rng(seed)
    P, termination_probability = make_stiff_chain(rng, state_count, max_exponent)
    cost = rng.random(state_count)
    expected = solve_rational_system(P, termination_probability, cost)
    value = AbsorbingChain(convert(P), termination_probability).compute_total_cost(cost)
    assert_allclose(value, expected, rtol=0, atol=1e-11 * expected.max())


@LAYOUTS
@STIFF_CHAINS
def test_visit_fractions_agree_with_rational_arithmetic(convert, seed, state_count, max_exponent):
    rng = np.random.default_rng(seed)
    P, termination_probability = make_stiff_chain(rng, state_count, max_exponent)
    start = rng.dirichlet(np.ones(state_count))
    groups = np.arange(state_count) % 2
    visits = solve_rational_system(P, termination_probability, start, is_transposed=True)
    fractions = AbsorbingChain(convert(P), termination_probability).compute_visit_fractions(start, groups)
    assert_allclose(fractions, visits / np.bincount(groups, visits)[groups], rtol=0, atol=1e-11)


def test_large_chain_with_a_long_horizon_is_refined():
    rate = 1e-10
    P = (1 - rate) * ctg.problems.garnet(20_000, rng=0).P
    value = AbsorbingChain(P, np.full(20_000, rate)).compute_total_cost(np.ones(20_000))
    assert_allclose(value, 1 / rate, rtol=1e-11)  # the mean of a geometric distribution
