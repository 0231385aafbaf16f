import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from costtogo.solvers.elimination import GTHFactorization
from costtogo.solvers.extended_floats import to_float, to_scaled_float
from tests.references.solvers import SEEDS, make_stiff_chain, solve_rational_system


@pytest.mark.parametrize("is_transposed", [False, True])
@given(SEEDS, st.integers(1, 9))
def test_every_entry_agrees_with_rational_arithmetic(is_transposed, seed, state_count):
    rng = np.random.default_rng(seed)
    P, termination_probability = make_stiff_chain(rng, state_count, 25)
    np.fill_diagonal(P, 0)
    b = rng.random(state_count) * rng.integers(2, size=state_count)
    x = GTHFactorization(scipy.sparse.csr_array(P), termination_probability).solve(b, is_transposed)
    assert_allclose(
        to_float(x), solve_rational_system(P, termination_probability, b, is_transposed), rtol=1e-14
    )


def make_potential_well(state_count):
    """Return a walk that drifts to its middle at odds of 99 to 1, and its termination probabilities at the ends."""
    up = np.where(np.arange(state_count) < state_count // 2, 0.99, 0.01)
    P = scipy.sparse.diags_array([1 - up[1:], up[:-1]], offsets=[-1, 1], format="csr")
    termination_probability = np.zeros(state_count)
    termination_probability[[0, -1]] = 0.01
    return P, termination_probability


def test_exit_probability_survives_intermediate_underflow():
    P, termination_probability = make_potential_well(2000)  # an excursion exits with probability 1e-1995
    left_exit = np.where(np.arange(2000) == 0, termination_probability, 0)
    probability = to_float(GTHFactorization(P, termination_probability).solve(left_exit))
    assert probability[1000] == pytest.approx(0.5, rel=1e-10)  # by symmetry


def test_visits_beyond_the_float_range_keep_their_ratios():
    visits = GTHFactorization(*make_potential_well(2000)).solve(np.ones(2000), is_transposed=True)
    scaled_visits = to_scaled_float(visits, np.zeros(2000, int))
    assert scaled_visits[999] / scaled_visits[998] == pytest.approx(99)  # detailed balance
