import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.schedules import per_visit, power
from tests.diagnostics.problems import CYCLE_FEATURES, ONE_STATE, SCALAR_FEATURES, get_method_name, make_cycle

BAIRD = ctg.problems.baird()
GARNET = ctg.problems.garnet(5, 2, rng=0)


@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.parametrize(("method_class", "expected"), [(ctg.TD, False), (ctg.TDC, True), (ctg.LSTD, True)])
def test_only_td_diverges_on_bairds_example(method_class, expected, is_logged):
    simulator = BAIRD.mdp.simulator(BAIRD.behaviour)
    method = method_class(
        BAIRD.features, discount=BAIRD.discount, policy=BAIRD.policy, behaviour=BAIRD.behaviour
    )
    assert (
        ctg.diagnose(method, simulator.sample(20_000, rng=0) if is_logged else simulator).converges
        == expected
    )


def test_strong_regularization_makes_tdrc_diverge_like_td():
    method = ctg.TDRC(BAIRD.features, discount=BAIRD.discount, policy=BAIRD.policy, shrink=1000)
    assert not ctg.diagnose(method, BAIRD.mdp.simulator(BAIRD.behaviour)).converges


def test_an_uncorrected_trace_has_the_matrix_of_the_closed_form():
    method = ctg.QEvaluation([[1, 0]], discount=0.99, lam=0.9, correction="none", step=0.01)
    behaviour = np.array([0.9, 0.1])
    mean_traces = np.eye(2) + 0.99 * 0.9 / (1 - 0.99 * 0.9) * behaviour  # one row for each action
    slopes = 0.99 * np.array([1, 0]) - np.eye(2)
    assert_allclose(ctg.diagnose(method, ONE_STATE).A, mean_traces.T @ (behaviour[:, None] * slopes))


def test_retrace_converges_where_the_uncorrected_trace_does_not():
    methods = (
        ctg.QEvaluation([[1, 0]], discount=0.99, lam=0.9, correction=name, step=0.01)
        for name in ("none", "retrace")
    )
    assert [ctg.diagnose(method, ONE_STATE).converges for method in methods] == [False, True]


def test_off_policy_features_give_the_positive_drift_of_the_closed_form():
    diagnosis = ctg.diagnose(ctg.QEvaluation([[0, 1]], [[[1], [2]]], discount=0.9), ONE_STATE)
    assert_allclose(diagnosis.A, 0.9 * 1 * (1.8 - 1) + 0.1 * 2 * (1.8 - 2))


def test_the_free_constant_of_relative_values_is_no_instability():
    assert ctg.diagnose(ctg.AverageCostTD(), make_cycle(0.5)).converges


@pytest.mark.parametrize(
    "method",
    [ctg.QLearning(discount=0.9, step=per_visit()), ctg.MatrixQ(discount=0.9, boost=1)],
    ids=get_method_name,
)
def test_watkins_has_the_eigenvalue_discount_minus_one(method):
    diagnosis = ctg.diagnose(method, GARNET)
    assert_allclose([diagnosis.eigenvalues[0], diagnosis.least_gain], [-0.1, 5])  # Devraj and Meyn, 2017


@pytest.mark.parametrize(("method_class", "exponent"), [(ctg.QLearning, 1), (ctg.GQ, 2)])
def test_the_condition_number_grows_as_a_power_of_the_horizon(method_class, exponent):
    near, nearer = (
        ctg.diagnose(method_class(discount=discount), GARNET).condition for discount in (0.99, 0.999)
    )
    assert nearer / near == pytest.approx(
        10**exponent, rel=0.1
    )  # GQ's matrix is a product of two of Q-learning's


@pytest.mark.parametrize(("factor", "is_finite"), [(0.99, False), (1.01, True)])
def test_the_covariance_is_finite_from_the_least_gain(factor, is_finite):
    A = ctg.project(make_cycle(0.2), CYCLE_FEATURES, discount=0.5).A
    least_gain = 0.5 / abs(np.linalg.eigvals(A).real).min()
    method = ctg.TD(CYCLE_FEATURES, discount=0.5, step=power(1, factor * least_gain))
    diagnosis = ctg.diagnose(method, make_cycle(0.2))
    assert diagnosis.least_gain == pytest.approx(least_gain)
    assert np.isfinite(diagnosis.covariance).all() == is_finite


def test_runs_at_the_safe_step_stay_near_the_fixed_point():
    diagnosis = ctg.diagnose(ctg.TD(SCALAR_FEATURES, discount=0.9), make_cycle(0.5))
    method = ctg.TD(SCALAR_FEATURES, discount=0.9, step=diagnosis.safe_step)
    theta = ctg.fit(method, make_cycle(0.5).simulator(), 10**5, 20, rng=0).theta
    assert abs(theta - diagnosis.fixed_point).max() < abs(diagnosis.fixed_point)
