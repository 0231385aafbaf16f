import json

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.solvers.riccati_kernels import solve_lyapunov_doubling
from tests.references.solvers import SEEDS, make_random_lq_problem

GOLDEN_RATIO = (1 + 5**0.5) / 2
UNIT_CHANGE_COUNT = 30


def make_problem(A, B, Q, R=1.0, N=0.0):
    """Return the full matrices of a single-input problem."""
    A = np.atleast_2d(A).astype(float)
    B = np.reshape(B, (len(A), 1)).astype(float)
    return A, B, np.atleast_2d(Q).astype(float), np.atleast_2d(R), np.full(B.shape, N)


def change_units(rng, A, B, Q, R, N):
    """Return the same problem in random units, and the factors that convert its gain to the original units."""
    state_unit = 10 ** rng.uniform(-9, 9, B.shape[0])
    input_unit = 10 ** rng.uniform(-9, 9, B.shape[1])
    cost_unit = 10 ** rng.uniform(-20, 20)
    problem = (
        A * state_unit / state_unit[:, None],
        B * input_unit / state_unit[:, None],
        cost_unit * Q * np.outer(state_unit, state_unit),
        cost_unit * R * np.outer(input_unit, input_unit),
        cost_unit * N * np.outer(state_unit, input_unit),
    )
    return problem, input_unit[:, None] / state_unit


def solve_with_scipy(A, B, Q, R, N, discount):
    P = scipy.linalg.solve_discrete_are(discount**0.5 * A, discount**0.5 * B, Q, R, s=N)
    return np.linalg.solve(R + discount * B.T @ P @ B, N.T + discount * B.T @ P @ A), P


RANDOM_PROBLEMS = given(SEEDS, st.integers(1, 8), st.integers(1, 3), st.sampled_from([1.0, 0.999]))


@RANDOM_PROBLEMS
def test_solution_agrees_with_scipy(seed, n, m, discount):
    problem = make_random_lq_problem(np.random.default_rng(seed), n, m)
    expected_K, expected_P = solve_with_scipy(*problem, discount)
    regulator = ctg.dlqr(*problem, discount)
    assert_allclose(regulator.P, expected_P, rtol=1e-7)
    assert_allclose(regulator.K, expected_K, rtol=1e-6, atol=1e-9)
    assert_allclose(np.poly(regulator.E), np.poly(problem[0] - problem[1] @ expected_K), atol=1e-7)


@RANDOM_PROBLEMS
def test_gain_does_not_depend_on_units(seed, n, m, discount):
    rng = np.random.default_rng(seed)
    problem = make_random_lq_problem(rng, n, m)
    rescaled_problem, gain_unit = change_units(rng, *problem)
    expected_K, _ = solve_with_scipy(*problem, discount)
    assert_allclose(ctg.dlqr(*rescaled_problem, discount).K * gain_unit, expected_K, rtol=1e-6, atol=1e-9)


# Scalar and decoupled problems are solved in closed form. The gains of the first two are SciPy's.
KNOWN_GAINS = {
    "rank-one Q": (
        make_problem([[0.9, 0.1], [0, 0.8]], [0, 1], np.outer([-100, 1], [-100, 1])),
        1,
        [7.150414, 1.587969],
    ),
    "double integrator": (make_problem([[1, 0.1], [0, 1]], [0.005, 0.1], np.eye(2)), 1, [0.917075, 1.635596]),
    "nilpotent A": (make_problem([[0, 1], [0, 0]], [0, 1], np.eye(2)), 1, [0, 0]),
    "stable uncontrollable mode": (make_problem(np.diag([2, 0.5]), [1, 0], np.eye(2)), 1, [GOLDEN_RATIO, 0]),
    "unstable unobservable mode": (make_problem(2, 1, 0), 1, [1.5]),
    "discount": (make_problem(1, 1, 1), 0.5, [2**0.5 - 1]),
    "cross term": (make_problem(2, 1, 2, N=1.0), 1, [GOLDEN_RATIO]),
    "cross term that cancels Q": (make_problem(3, 1, 1, N=1.0), 1, [2.5]),
    "linear term": (make_problem(np.eye(2), [1, 0], [[2, -5], [-5, 0]], R=12.0), 0.95, [0.313068, -0.782670]),
    "negative Q": (make_problem(0.5, 1, -0.2), 1, [-0.229844]),
    "negative R": (make_problem(0, 1, 2, R=-1.0), 1, [0]),
    "singular R": (make_problem(2, 1, 1, R=0.0), 1, [2]),
}


@pytest.mark.parametrize(("problem", "discount", "expected_K"), KNOWN_GAINS.values(), ids=KNOWN_GAINS)
def test_known_gain_in_any_units(problem, discount, expected_K):
    assert_allclose(ctg.dlqr(*problem, discount).K, [expected_K], atol=1e-6)
    rng = np.random.default_rng(0)
    for _ in range(UNIT_CHANGE_COUNT):
        rescaled_problem, gain_unit = change_units(rng, *problem)
        assert_allclose(ctg.dlqr(*rescaled_problem, discount).K * gain_unit, [expected_K], atol=1e-6)


@pytest.mark.parametrize(
    ("problem", "expected_message"),
    [
        (make_problem(0.5, 1, 1, N=2.0), "indefinite"),
        (make_problem(0.5, 1, -1), "indefinite"),
        (make_problem(0.5, 1, -1, R=-1.0), "indefinite"),  # the stabilising solution is a maximum
        (make_problem(np.diag([2, 0.5]), [0, 1], np.eye(2)), "mode at 2 is uncontrollable"),
        (make_problem(2 * np.eye(2), [1, 1], np.eye(2)), "mode at 2 is uncontrollable"),
        (make_problem(1, 1, 0), "no stabilising solution"),
        (make_problem([[0.6, 0.8], [-0.8, 0.6]], [0, 1], np.zeros((2, 2))), "mode at 0.6 ± 0.8i"),
        (make_problem([[1, 1], [0, 1]], [0, 1], np.diag([0, 1])), "mode at 1 is unobservable"),
        (make_problem(np.eye(2) / 2, [1, 1], [[1, 0.5], [0, 1]]), "Q must be symmetric"),
        (make_problem(0.5, 1, 0, R=0.0), "optimal input is not unique"),
        (make_problem(np.nan, 1, 1), r"A\[0, 0\] is nan"),
    ],
)
def test_error_names_the_cause_in_any_units(problem, expected_message):
    rng = np.random.default_rng(0)
    for variant in [problem] + [change_units(rng, *problem)[0] for _ in range(UNIT_CHANGE_COUNT)]:
        with pytest.raises(ctg.InputError, match=expected_message):
            ctg.dlqr(*variant)


@RANDOM_PROBLEMS
def test_telescoping_cost_term_does_not_change_the_gain(seed, n, m, discount):
    """Adding x'Sx - γ x⁺'Sx⁺ to the stage cost adds S to P, and makes the cost indefinite."""
    rng = np.random.default_rng(seed)
    A, B, Q, R, N = make_random_lq_problem(rng, n, m)
    expected_K, P = solve_with_scipy(A, B, Q, R, N, discount)
    S = rng.normal(scale=5, size=(n, n))
    S += S.T
    cost = (Q + S - discount * A.T @ S @ A, R - discount * B.T @ S @ B, N - discount * A.T @ S @ B)
    regulator = ctg.dlqr(A, B, *cost, discount)
    assert_allclose(regulator.K, expected_K, rtol=1e-6, atol=1e-8)
    assert_allclose(regulator.P, P + S, atol=1e-7 * abs(P).max())


def rotate_jordan_block(seed):
    """Return a random orthogonal basis, and in it a plant with a double integrator and a stable mode."""
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3))).Q
    return basis, basis @ np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0.5]]) @ basis.T


@given(SEEDS)
def test_repeated_unobservable_mode_is_found_in_any_basis(seed):
    basis, A = rotate_jordan_block(seed)
    with pytest.raises(ctg.NoSolutionError, match="is unobservable"):
        ctg.dlqr(A, basis @ [0, 1, 1], basis @ np.diag([0, 0, 1]) @ basis.T, 1)


@given(SEEDS)
def test_repeated_uncontrollable_mode_is_found_in_any_basis(seed):
    basis, A = rotate_jordan_block(seed)
    with pytest.raises(ctg.NoSolutionError, match="is uncontrollable"):
        ctg.dlqr(A, basis @ [1, 0, 1], 1, 1)


def test_asymmetry_from_rounding_is_accepted():
    Q = [[10, 3.3], [1.1 * 3, 10]]
    assert_allclose(ctg.dlqr(np.zeros((2, 2)), [0, 1], Q, 1).P, Q)  # P = Q if A = 0


def test_unstable_discounted_optimum_warns():
    with pytest.warns(ctg.CostToGoWarning, match=r"unstable \(spectral radius 1.18\)"):
        regulator = ctg.dlqr(1.2, 1, 1, 100, discount=0.5)
    assert_allclose(regulator.K, solve_with_scipy(*make_problem(1.2, 1, 1, R=100.0), 0.5)[0])


def test_integrator_that_is_left_uncontrolled_warns():
    with pytest.warns(ctg.CostToGoWarning, match="unstable"):
        ctg.dlqr(np.eye(2), [1, 0], 0, 1, discount=0.5)


def load_darex(data_directory):
    """Return the problems of the DAREX benchmark collection, and their exact solutions, by name."""
    cases = json.loads((data_directory / "darex.json").read_text())
    return {case["name"]: ([np.array(case[name]) for name in "ABQRS"], case["X_exact"]) for case in cases}


DAREX_SADDLE_POINTS = ("darex_1.2", "darex_1.4")


def test_darex_problems_are_solved(data_directory):
    for name, (problem, expected_P) in load_darex(data_directory).items():
        if name in DAREX_SADDLE_POINTS:
            continue
        A, B, Q, R, N = problem
        K, P, E = ctg.dlqr(*problem)
        cross_term = A.T @ P @ B + N
        residual = Q + A.T @ P @ A - cross_term @ np.linalg.solve(R + B.T @ P @ B, cross_term.T) - P
        assert np.linalg.norm(residual) < 1e-11 * np.linalg.norm(P), name
        assert max(abs(E).max(), abs(np.linalg.eigvals(A - B @ K)).max()) < 1, name
        if expected_P:
            assert np.linalg.norm(P - expected_P) < 1e-7 * np.linalg.norm(P), name


@pytest.mark.parametrize("name", DAREX_SADDLE_POINTS)
def test_darex_problem_without_a_minimum_is_rejected(data_directory, name):
    problem, _ = load_darex(data_directory)[name]
    with pytest.raises(ctg.InputError, match="indefinite"):
        ctg.dlqr(*problem)


def test_f16_gain_equals_the_published_gain(data_directory):
    plant = json.loads((data_directory / "plants.json").read_text())[0]
    gain = ctg.dlqr(plant["A"], plant["B"], [15, 18, 14], 2).K
    assert_allclose(gain, [[-0.1688, -0.2009, 0.1285]], atol=1e-4)


def test_batch_axes_broadcast():
    A = np.reshape([0.5, 2.0], (2, 1, 1, 1))
    Q = np.reshape([0.0, 1.0, 3.0], (3, 1, 1))
    half_sum = (A**2 + Q - 1) / 2  # of the roots of the scalar Riccati equation with B = R = 1
    assert_allclose(ctg.dlqr(A, 1, Q, 1).P, half_sum + np.sqrt(half_sum**2 + Q), atol=1e-12)


def test_error_in_a_batch_names_the_problem():
    A = np.reshape([0.25, 1.0], (2, 1, 1, 1))
    Q = np.reshape([0.0, 1.0, 3.0], (3, 1, 1))
    with pytest.raises(ctg.NoSolutionError, match=r"problem \[1, 0\]"):
        ctg.dlqr(A, 1, Q, 1)


def test_shape_error_names_the_matrix():
    with pytest.raises(ctg.InputError, match=r"Q must have shape \(2, 2\), but has shape \(3, 3\)"):
        ctg.dlqr(np.eye(2), [0, 1], np.eye(3), 1)


@given(SEEDS, st.integers(1, 8))
def test_lyapunov_doubling_agrees_with_scipy(seed, n):
    A, _, P, _, _ = make_random_lq_problem(np.random.default_rng(seed), n, 1)
    stable_A = A / 1.5
    expected = scipy.linalg.solve_discrete_lyapunov(stable_A, P)
    P = P.copy()
    assert solve_lyapunov_doubling(stable_A, P)
    assert_allclose(P, expected, atol=1e-10 * abs(expected).max())
