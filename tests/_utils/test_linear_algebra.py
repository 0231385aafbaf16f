import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from costtogo._utils.linear_algebra import solve_least_norm
from tests.references.solvers import SEEDS


@given(SEEDS)
def test_solution_does_not_depend_on_the_units_of_the_features(seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-9, 9, 4)
    features = rng.normal(size=(20, 4)) * units
    expected = rng.normal(size=(4, 2)) / units[:, None]
    gram = features.T @ features
    solution, is_consistent = solve_least_norm(gram, gram @ expected)
    assert is_consistent
    assert_allclose(solution, expected, rtol=1e-8)


def test_duplicate_features_get_equal_weights():
    solution, is_consistent = solve_least_norm(np.ones((2, 2)), np.array([4.0, 4]))
    assert is_consistent
    assert_allclose(solution, [2, 2])


def test_inconsistent_equations_are_reported():
    _, is_consistent = solve_least_norm(np.diag([1.0, 0]), np.array([1.0, 1]))
    assert not is_consistent
