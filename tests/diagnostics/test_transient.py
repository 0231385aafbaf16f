"""The predicted error alone, against closed forms. `test_sample_count.py` compares it with runs."""

import itertools

import numpy as np
import pytest

import costtogo as ctg
from costtogo.diagnostics.linearization import Linearization
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.diagnostics.transient import predict_errors
from costtogo.schedules import power
from tests.diagnostics.problems import ClippedTD

# Each episode is one step from state 0, at the cost 0 or 2. So TD estimates a mean of 1 from samples of variance 1.
COIN = ctg.FiniteMDP(
    [[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], [[[0, 0, 2]], [[0] * 3], [[0] * 3]], terminal=[1, 2]
)


def predict_error(method, source, doubling_count):
    """Return the prediction for 2 ** doubling_count samples."""
    predictions = predict_errors(Linearization(SteadyState(method, source)))
    return next(itertools.islice(predictions, doubling_count - 1, None))


def test_the_bias_of_a_constant_step_decays_exponentially():
    prediction = predict_error(ctg.TD(discount=1, step=0.002, initial=11), COIN, 10)
    assert prediction.squared_bias == pytest.approx((10 * 0.998**1024) ** 2, rel=0.03)


def test_the_bias_of_a_harmonic_step_decays_as_a_power():
    prediction = predict_error(ctg.TD(discount=1, step=power(1, 0.003, 100)), COIN, 30)
    assert prediction.squared_bias == pytest.approx(
        (2**30 / 100) ** (-2 * 0.3), rel=0.03
    )  # (n / horizon)^(-2g)


@pytest.mark.parametrize("doubling_count", [12, 20, 40])
def test_the_variance_of_a_constant_step_is_half_the_step(doubling_count):
    prediction = predict_error(ctg.TD(discount=1, step=0.01), COIN, doubling_count)
    assert prediction.variance == pytest.approx(0.01 / 2, rel=0.27)  # three standard errors of the ensemble


def test_the_variance_of_a_slowly_decaying_step_follows_the_step():
    prediction = predict_error(ctg.TD(discount=1, step=power(0.5, 0.1)), COIN, 24)
    assert prediction.variance == pytest.approx(0.1 / 2**12 / 2, rel=0.27)


def test_an_average_has_the_variance_of_the_mean_of_three_quarters_of_the_samples():
    prediction = predict_error(ctg.TD(discount=1, step=0.01, average=True), COIN, 20)
    assert prediction.variance == pytest.approx(1 / (0.75 * 2**20), rel=0.27)


def test_a_saturated_rule_moves_at_a_constant_speed():
    prediction = predict_error(ClippedTD(discount=1, step=0.001, limit=2, initial=101), COIN, 15)
    assert np.sqrt(prediction.squared_bias) == pytest.approx(100 - 0.001 * 2 * 2**15, rel=0.1)


def test_a_batch_method_errs_on_the_states_that_it_has_not_visited():
    mdp = ctg.FiniteMDP(np.full((64, 64), 1 / 64), 1)
    prediction = predict_error(ctg.LSTD(discount=0), mdp, 8)
    assert prediction.squared_error == pytest.approx((1 - 1 / 64) ** 256, rel=0.05)
