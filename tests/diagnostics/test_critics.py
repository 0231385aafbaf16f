import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.schedules import power

_x, _u = np.random.default_rng(0).normal(size=(2, 200_000))
OPEN_LOOP_LOG = ctg.Transitions(_x, _x**2 + _u**2, 2 * _x + _u, _u)


@pytest.mark.parametrize("critic_class", [ctg.HDP, ctg.DHP])
def test_a_gradient_critics_covariance_matches_monte_carlo(critic_class):
    source = ctg.LinearQuadratic(0.9, 1, 1, 1, noise=0.1).simulator()
    critic = critic_class("gradient", step=power(1, 0.2, 100), A=0.9, B=1, Q=1, R=1)
    variance = ctg.fit(critic, source, 20_000, 600, rng=0).P.var()
    assert 20_000 * variance == pytest.approx(ctg.diagnose(critic, source).covariance.item(), rel=0.2)


@pytest.mark.parametrize(
    ("critic", "expected"),
    [(ctg.ADHDP("gradient"), False), (ctg.ADHDP(), True), (ctg.ADDHP("gradient"), True)],
    ids=["gradient ADHDP", "least-squares ADHDP", "gradient ADDHP"],
)
def test_only_gradient_adhdp_diverges_on_open_loop_samples_of_an_unstable_plant(critic, expected):
    assert ctg.diagnose(critic, OPEN_LOOP_LOG).converges == expected


def test_the_unstable_eigenvalue_is_that_of_gaussian_moments():
    # For z ~ N(0, I), E[zz'·z'Ez] = 2E + tr(E)·I. The Bellman error of a change X of H is E = M'XM - X.
    M = np.array([[1], [-(1 + 5**0.5) / 2]]) @ np.array([[2, 1]])  # K is the golden ratio
    errors = [M.T @ change @ M - change for change in np.eye(4).reshape(4, 2, 2)]
    A = np.array([(2 * error + np.trace(error) * np.eye(2)).ravel() for error in errors])
    diagnosis = ctg.diagnose(ctg.ADHDP("gradient"), OPEN_LOOP_LOG)
    assert diagnosis.eigenvalues[0] == pytest.approx(np.linalg.eigvals(A).real.max(), rel=0.05)


def test_the_fixed_point_solves_the_riccati_equation():
    assert_allclose(ctg.diagnose(ctg.HDP(), OPEN_LOOP_LOG).fixed_point, [[2 + 5**0.5]])  # P² - 4P - 1 = 0


def test_a_noise_free_plant_leaves_no_variance():
    diagnosis = ctg.diagnose(ctg.HDP("gradient"), ctg.LinearQuadratic(0.9, 1, 1, 1))
    assert diagnosis.converges
    assert_allclose(diagnosis.covariance, 0)
