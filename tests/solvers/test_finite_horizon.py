import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.solvers import SEEDS, make_random_lq_problem


@given(SEEDS, st.integers(1, 8), st.integers(1, 3), st.sampled_from([1.0, 0.999]))
def test_cost_of_the_optimal_gain_is_the_riccati_solution(seed, n, m, discount):
    A, B, Q, R, N = make_random_lq_problem(np.random.default_rng(seed), n, m)
    regulator = ctg.dlqr(A, B, Q, R, N, discount)
    assert_allclose(ctg.gain_cost(A, B, Q, R, regulator.K, N, discount), regulator.P, rtol=1e-7)


def test_cost_of_a_gain_does_not_transpose_the_loop():
    P = ctg.gain_cost([[0.5, 1], [0, 0.5]], [0, 1], 1, 1, [0, 0])
    assert_allclose(P, [[4 / 3, 8 / 9], [8 / 9, 116 / 27]])  # P = I + A'PA, solved by substitution


def test_gain_that_does_not_stabilise_is_rejected():
    with pytest.raises(ctg.NoSolutionError, match="spectral radius 2,"):
        ctg.gain_cost(2, 1, 1, 1, 0)


def minimize_stacked_cost(steps, terminal_cost, discount):
    """Return the first gain and the cost matrix, from one quadratic form in (x[0], u[0], u[1], ...)."""
    n, m = steps[0][1].shape
    variable_count = n + m * len(steps)
    x = np.eye(n, variable_count)
    total = np.zeros((variable_count, variable_count))
    for t, (A, B, Q, R, N) in enumerate(steps):
        u = np.eye(m, variable_count, n + m * t)
        total += discount**t * (x.T @ Q @ x + u.T @ R @ u + x.T @ N @ u + u.T @ N.T @ x)
        x = A @ x + B @ u
    total += discount ** len(steps) * x.T @ terminal_cost @ x
    gains = np.linalg.solve(total[n:, n:], total[n:, :n])
    return gains[:m], total[:n, :n] - total[:n, n:] @ gains


def test_time_varying_solution_minimises_the_stacked_cost():
    rng = np.random.default_rng(1)
    steps = [make_random_lq_problem(rng, 3, 2) for _ in range(4)]
    terminal_cost = np.diag([1.0, 2, 3])
    A, B, Q, R, N = map(np.array, zip(*steps, strict=True))
    solution = ctg.finite_horizon_lqr(A, B, Q, R, 4, terminal_cost, N, discount=0.9)
    expected_K, expected_P = minimize_stacked_cost(steps, terminal_cost, 0.9)
    assert_allclose(solution.K[0], expected_K)
    assert_allclose(solution.P[0], expected_P)


def test_wrong_number_of_steps_is_rejected():
    with pytest.raises(ctg.InputError, match=r"Q must be one matrix, or one for each of the 3 steps"):
        ctg.finite_horizon_lqr(1, 1, np.ones((2, 1, 1)), 1, horizon=3)


def test_overflow_is_reported():
    with pytest.raises(ctg.NoSolutionError, match="overflows"):
        ctg.finite_horizon_lqr(10, 0, 1, 1, horizon=1000)


# The state is (q, 1), so the indefinite Q holds the linear term -10q.
LINEAR_TERM_PROBLEM = (np.eye(2), [1, 0], [[2, -5], [-5, 0]], 12)


def test_indefinite_cost_of_the_optimal_gain_is_the_riccati_solution():
    regulator = ctg.dlqr(*LINEAR_TERM_PROBLEM, discount=0.95)
    assert_allclose(ctg.gain_cost(*LINEAR_TERM_PROBLEM, regulator.K, discount=0.95), regulator.P)


def test_long_horizon_with_an_indefinite_cost_approaches_the_riccati_solution():
    solution = ctg.finite_horizon_lqr(*LINEAR_TERM_PROBLEM, 1000, final=[[0, 1], [1, 0]], discount=0.95)
    assert_allclose(solution.P[0], ctg.dlqr(*LINEAR_TERM_PROBLEM, discount=0.95).P)


def test_cost_that_is_unbounded_below_is_rejected():
    with pytest.raises(ctg.NoSolutionError, match=r"at step 0 .* not positive definite"):
        ctg.finite_horizon_lqr(0.5, 1, -2, 1, horizon=2)
