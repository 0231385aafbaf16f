import numpy as np
import pytest

import costtogo as ctg
from costtogo.neural.models import LinearBaseline, ResidualModel, check_excitation
from costtogo.neural.samples import as_samples
from tests.neural.helpers import STARTS, compute_quadratic_cost, make_real_log, step_linear_plant


def test_a_new_model_is_exact_for_a_linear_quadratic_plant():
    inputs = np.random.default_rng(1).normal(size=(len(STARTS), 1))
    costs = compute_quadratic_cost(STARTS.T, inputs.T)
    baseline = LinearBaseline(
        as_samples(ctg.Transitions(STARTS, costs, step_linear_plant(STARTS.T, inputs.T).T, inputs))
    )
    model = ResidualModel(baseline, baseline.make_correction(3, 4, np.random.default_rng(0)))
    x = np.array([0.5, -2.0])
    u = np.array([1.5])
    outcome = model(x, u)
    np.testing.assert_allclose(outcome.next_state, step_linear_plant(x, u), rtol=1e-5)
    np.testing.assert_allclose(
        [outcome.cost, outcome.not_terminated], [compute_quadratic_cost(x, u), 1], rtol=1e-5
    )


def test_a_log_under_pure_state_feedback_is_refused():
    with pytest.raises(ctg.PoorDataError, match="add exploration"):
        check_excitation(as_samples(ctg.Transitions(STARTS, 1, STARTS, 2 * STARTS[:, 0])))


def test_a_short_log_is_refused():
    with pytest.raises(ctg.PoorDataError, match="has 29 rows, and at least 30"):
        check_excitation(as_samples(make_real_log(29)))
