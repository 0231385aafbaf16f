import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.diagnostics.problems import EPISODIC, EPISODIC_POLICY, SCALAR_FEATURES, make_cycle


@pytest.mark.parametrize("lam", [0, 0.5, 1])
def test_the_approximation_error_is_that_of_the_exact_projection(lam):
    diagnosis = ctg.diagnose(ctg.TD(SCALAR_FEATURES, discount=0.9), make_cycle(0.5))
    projection = ctg.project(make_cycle(0.5), SCALAR_FEATURES, discount=0.9, lam=lam)
    assert diagnosis.approximation_error[lam] == pytest.approx(projection.distance(projection.theta))


@pytest.mark.parametrize(
    "method",
    [
        ctg.TD(discount=0.9, policy=EPISODIC_POLICY),
        ctg.QLearning(discount=0.9),
        ctg.Sarsa(discount=0.9),
        ctg.Sarsa(discount=0.9, expected=True),
        ctg.QEvaluation(EPISODIC_POLICY, discount=0.9),
    ],
    ids=["off-policy TD", "QLearning", "Sarsa", "expected Sarsa", "QEvaluation"],
)
def test_a_table_has_no_approximation_error(method):
    errors = ctg.diagnose(method, EPISODIC).approximation_error
    assert_allclose([errors[0], errors[0.9]], 0, atol=1e-10)


def test_relative_values_are_compared_up_to_a_constant():
    errors = ctg.diagnose(ctg.AverageCostTD(), make_cycle(0.5)).approximation_error
    assert errors == pytest.approx({0: 0, 0.5: 0, 0.8: 0, 0.9: 0}, abs=1e-10)


def test_a_method_without_traces_lists_only_lambda_zero():
    assert list(ctg.diagnose(ctg.MSTD(discount=0.9), make_cycle(0.5)).approximation_error) == [0]
