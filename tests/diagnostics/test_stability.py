import numpy as np
import pytest

from costtogo.diagnostics.stability import (
    analyze_stability,
    compute_iterate_covariance,
    compute_least_correlation_eigenvalue,
)
from costtogo.schedules import power


def test_the_extreme_eigenvalues_set_the_safe_step_and_the_least_gain():
    # 1 - α·4 is zero at α = 1/4, and g·0.1 exceeds 1/2 for g > 5.
    assert analyze_stability(np.diag([-4, -0.1])) == pytest.approx((True, 0.25, 5))


@pytest.mark.parametrize("eigenvalues", [[-1, 0.1], [-1, 0], []])
def test_a_mode_that_does_not_decay_is_unstable(eigenvalues):
    assert not analyze_stability(np.diag(eigenvalues)).is_stable


def test_the_scalar_covariance_has_the_textbook_form():
    # g²σ² / (2ga - 1), with g = 3, a = 2 and σ² = 5
    assert compute_iterate_covariance(
        power(1, 3), np.array([[-2.0]]), np.array([[5.0]])
    ).item() == pytest.approx(45 / 11)


@pytest.mark.parametrize("schedule", [power(1, 0.2), power(0.7, 3), power(1, 3, np.inf)])
def test_a_small_gain_or_a_slow_decay_has_no_covariance(schedule):
    assert compute_iterate_covariance(schedule, np.array([[-2.0]]), np.array([[5.0]])) is None


def test_coverage_is_one_minus_the_correlation_of_two_features_in_any_units():
    assert compute_least_correlation_eigenvalue(np.array([[1e6, 800], [800, 1]])) == pytest.approx(0.2)
