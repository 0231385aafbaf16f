"""Predicted covariances, against the scatter of many runs and against an autocovariance series."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.schedules import power
from tests.diagnostics.problems import (
    CYCLE_FEATURES,
    EPISODIC,
    EPISODIC_FEATURES,
    EPISODIC_POLICY,
    SCALAR_FEATURES,
    get_method_name,
    make_clipped_td,
    make_cycle,
)
from tests.references.diagnostics import compute_lstd_covariance

CYCLE = make_cycle(0.2)
LSTD_COVARIANCE = compute_lstd_covariance(CYCLE.P, CYCLE.cost[:, 0], CYCLE_FEATURES, 0.5)


@pytest.mark.parametrize("method_class", [ctg.LSTD, ctg.RecursiveLSTD, ctg.LSPE])
def test_least_squares_methods_have_the_covariance_of_the_autocovariance_series(method_class):
    assert_allclose(
        ctg.diagnose(method_class(CYCLE_FEATURES, discount=0.5), CYCLE).covariance, LSTD_COVARIANCE
    )


def test_a_log_of_finitely_many_states_estimates_the_covariance():
    log = CYCLE.simulator().sample(200_000, rng=0)
    assert_allclose(
        ctg.diagnose(ctg.LSTD(CYCLE_FEATURES, discount=0.5), log).covariance, LSTD_COVARIANCE, rtol=0.05
    )


def test_a_log_of_real_valued_states_estimates_the_variances():
    log = CYCLE.simulator().sample(200_000, rng=0)
    real_log = ctg.Transitions(CYCLE_FEATURES[log.state], log.cost, CYCLE_FEATURES[log.next_state])
    covariance = ctg.diagnose(ctg.LSTD(discount=0.5), real_log).covariance
    assert_allclose(np.diag(covariance), np.diag(LSTD_COVARIANCE), rtol=0.2)


def test_the_variance_of_logged_costs_is_included():
    costs = np.random.default_rng(0).normal(size=1000)
    log = ctg.Transitions(np.zeros(1000, int), costs, np.zeros(1000, int), terminated=np.ones(1000, bool))
    assert ctg.diagnose(ctg.LSTD(discount=0.5), log).covariance.item() == pytest.approx(
        costs.var()
    )  # a sample mean


@pytest.mark.parametrize(
    "method",
    [
        ctg.LSTD(EPISODIC_FEATURES, discount=0.9, lam=0.8, policy=EPISODIC_POLICY),
        ctg.LSTDQ(EPISODIC_POLICY, EPISODIC_FEATURES, discount=0.9, lam=0.8),
        ctg.QLearning(discount=0.8),
        ctg.ZapQ(discount=0.8, intervals=False),
        ctg.MSTD(EPISODIC_FEATURES, discount=0.9, step=power(1, 0.05, 200)),
        make_clipped_td(limit=0.8),
    ],
    ids=get_method_name,
)
def test_the_covariance_matches_monte_carlo(method):
    run_count = 600
    step_count = 20_000
    diagnosis = ctg.diagnose(method, EPISODIC)
    errors = ctg.fit(method, EPISODIC.simulator(), step_count, run_count, rng=0).theta - diagnosis.fixed_point
    four_standard_errors = 4 * np.sqrt(2 / run_count)
    assert_allclose(
        step_count * (errors**2).mean(axis=0),
        np.diag(diagnosis.covariance),
        rtol=four_standard_errors,
        atol=1e-9,
    )


@pytest.mark.parametrize(
    "method",
    [
        ctg.MSBE(SCALAR_FEATURES, discount=0.5, auxiliary="counts", step=power(0.75, 0.05, 10), average=True),
        ctg.EmphaticTD(SCALAR_FEATURES, discount=0.5, step=power(1, 0.02, 20)),
        ctg.AverageCostTD(SCALAR_FEATURES, lam=0.5, step=power(0.75, 0.1, 10), average=True),
        ctg.AverageCostLSTD(SCALAR_FEATURES, lam=0.5),
    ],
    ids=get_method_name,
)
def test_the_covariance_with_an_estimate_inside_the_update_matches_monte_carlo(method):
    step_count = 32_768
    theta = ctg.fit(method, make_cycle(0.5).simulator(), step_count, 800, rng=0).theta
    assert step_count * theta.var() == pytest.approx(
        ctg.diagnose(method, make_cycle(0.5)).covariance.item(), rel=0.2
    )


def test_double_q_has_the_covariance_of_q_learning_at_half_the_step_size():
    # Near the fixed point, the mean of the two estimates gets half of each update of Q-learning.
    double = ctg.diagnose(ctg.DoubleQ(discount=0.8, step=power(1, 0.2, 1000)), EPISODIC)
    single = ctg.diagnose(ctg.QLearning(discount=0.8, step=power(1, 0.1, 1000)), EPISODIC)
    assert np.isfinite(single.covariance).all()
    assert_allclose(double.covariance, single.covariance, atol=1e-9)
