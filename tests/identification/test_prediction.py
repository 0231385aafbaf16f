import numpy as np
import pytest
from numpy.testing import assert_allclose

from costtogo.identification.prediction import Predictor, select_sample
from costtogo.identification.time_series import IMPUTED, MISSING, Scaling, TimeSeries
from tests.identification.models import STRUCTURES, make_random_model


@pytest.mark.parametrize("name", ["joint_armax", "box_jenkins"])
def test_the_gradient_matches_finite_differences_across_gaps_and_imputed_rows(name):
    rng = np.random.default_rng(0)
    model = make_random_model(STRUCTURES[name])
    output_count = model.structure.output_count
    quality = np.zeros(300, np.int8)
    quality[[100, 180]] = MISSING, IMPUTED
    scaling = Scaling(*np.ones((2, output_count)), *np.ones((2, 2)), *np.ones((2, 0)))
    series = TimeSeries(rng.normal(size=(300, output_count)), rng.normal(size=(300, 2)), quality, scaling)
    predictor = Predictor(model.structure, select_sample(series, 10))
    whitener = np.tril(np.ones((output_count, output_count))) * 1.5

    def compute_errors(coefficients):
        return (predictor.get_scored_errors(predictor.predict(coefficients, whitener)) @ whitener.T).ravel()

    jacobian = predictor.compute_jacobian(predictor.predict(model.coefficients, whitener))
    steps = 1e-6 * np.eye(model.coefficients.size).reshape(-1, *model.coefficients.shape)
    losses = [
        [np.square(compute_errors(model.coefficients + sign * step)).sum() for sign in (1, -1)]
        for step in steps
    ]
    expected = np.diff(losses).ravel() / 4e-6
    assert_allclose(compute_errors(model.coefficients) @ jacobian, expected, rtol=1e-3, atol=1e-2)
