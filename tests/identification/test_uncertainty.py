import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.identification.arx import fit_first_order_plant
from tests.references.plants import record_state_space


@pytest.fixture(scope="module")
def series():
    A = np.array([[0.9, 0.2], [-0.1, 0.6]])
    return ctg.identify_plant(*record_state_space(A, np.array([[0.0], [1.0]]), 300, 0.3)).series


def compute_inverse_gram(series):
    regressors = np.hstack([series.y, series.u])[1:-1]
    return np.linalg.inv(regressors.T @ regressors)


def test_the_prediction_variance_is_the_leverage_of_least_squares(series):
    variance = fit_first_order_plant(series, has_offset=False).compute_prediction_variance()
    assert_allclose(variance, compute_inverse_gram(series), rtol=0.02, atol=1e-5)


def test_samples_have_the_standard_errors_of_least_squares(series):
    plant = fit_first_order_plant(series, has_offset=False)
    samples = [np.hstack([system.A, system.B]) for system in plant.sample(4000, np.random.default_rng(0))]
    expected = np.sqrt(np.outer(np.diag(plant.noise_covariance), np.diag(compute_inverse_gram(series))))
    assert_allclose(np.std(samples, axis=0), expected, rtol=0.06)
