import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo import parts
from tests.diagnostics.problems import (
    EPISODIC,
    EPISODIC_FEATURES,
    EPISODIC_POLICY,
    SCALAR_FEATURES,
    ClippedTD,
    DescribedTD,
    make_clipped_td,
    make_cycle,
)

PROJECTION = ctg.project(make_cycle(0.5), SCALAR_FEATURES, discount=0.9)


def find_root(method, source):
    return ctg.MeanField(method, source).fixed_point()


@pytest.mark.parametrize("method_class", [ctg.TD, ctg.TrueOnlineTD, ctg.TDC, ctg.GTD2, ctg.LSTD, ctg.LSPE])
def test_prediction_methods_all_find_the_projected_fixed_point(method_class):
    expected = ctg.project(EPISODIC, EPISODIC_FEATURES, discount=0.9, lam=0.7).theta
    assert_allclose(find_root(method_class(EPISODIC_FEATURES, discount=0.9, lam=0.7), EPISODIC), expected)


@pytest.mark.parametrize(
    "method_class", [ctg.QLearning, ctg.DoubleQ, ctg.GQ, ctg.MatrixQ, ctg.ZapQ, ctg.LSPI]
)
def test_tabular_control_methods_all_find_the_optimal_q_function(method_class):
    mdp = ctg.problems.garnet(5, 2, rng=0)
    assert_allclose(find_root(method_class(discount=0.9), mdp), ctg.solve(mdp, 0.9).q.ravel())


@pytest.mark.parametrize("correction", ["retrace", "tree-backup", "none"])
def test_tabular_q_evaluation_has_the_policys_q_function_as_its_root(correction):
    method = ctg.QEvaluation(EPISODIC_POLICY, discount=0.9, lam=0.8, correction=correction)
    assert_allclose(find_root(method, EPISODIC), ctg.solve(EPISODIC, 0.9, EPISODIC_POLICY).q.ravel())


def test_mstd_has_the_least_mean_square_td_error():
    assert_allclose(
        find_root(ctg.MSTD(SCALAR_FEATURES, discount=0.9), make_cycle(0.5)), PROJECTION.mstd_theta
    )


@pytest.mark.parametrize("auxiliary", ["counts", np.eye(3)], ids=["counts", "regression"])
def test_msbe_has_the_least_bellman_error(auxiliary):
    method = ctg.MSBE(SCALAR_FEATURES, discount=0.9, auxiliary=auxiliary)
    assert_allclose(find_root(method, make_cycle(0.5)), PROJECTION.msbe_theta)


def test_on_policy_emphasis_is_constant_and_leaves_the_fixed_point():
    assert_allclose(
        find_root(ctg.EmphaticTD(SCALAR_FEATURES, discount=0.9), make_cycle(0.5)), PROJECTION.theta
    )


def test_a_direction_of_the_users_gives_its_root():
    mean_update = parts.MeanUpdate(direction=lambda features, next_features: features - next_features)
    method = DescribedTD(SCALAR_FEATURES, discount=0.9, mean_update=mean_update)
    assert_allclose(find_root(method, make_cycle(0.5)), PROJECTION.mstd_theta)


def test_clipping_on_a_log_gives_hubers_location_estimate():
    log = ctg.Transitions(state=[0] * 4, cost=[0, 0, 0, 100], next_state=[0] * 4, terminated=[True] * 4)
    # 3·(0 - θ) + 1 = 0, where merging the rows would give the mean cost, 25.
    assert_allclose(find_root(ClippedTD(discount=0.9, limit=1), log), [1 / 3])


def test_a_smooth_transform_gives_the_risk_sensitive_value():
    log = ctg.Transitions(state=[0, 0], cost=[0, 2], next_state=[0, 0], terminated=[True, True])
    method = DescribedTD(discount=0.9, mean_update=parts.MeanUpdate(transform=np.expm1))
    assert_allclose(find_root(method, log), [np.log((1 + np.e**2) / 2)])  # log E[exp(c)]


@given(
    seed=st.integers(0, 1000),
    limit=st.sampled_from([1e-3, 0.03, 0.3, 10]),
    discount=st.sampled_from([0.5, 0.9, 0.99]),
)
def test_the_root_of_clipped_td_balances_the_clipped_errors_of_each_state(seed, limit, discount):
    mdp = ctg.problems.garnet(6, rng=seed)
    values = find_root(ClippedTD(discount=discount, limit=limit), mdp)
    td_errors = mdp.cost + discount * values - values[:, None]
    assert_allclose((mdp.P * np.clip(td_errors, -limit, limit)).sum(axis=1), 0, atol=1e-6 * limit)


def test_the_root_of_clipped_td_is_the_limit_of_long_runs():
    method = make_clipped_td(limit=0.3)
    unclipped = make_clipped_td(limit=np.inf)
    theta = ctg.fit(method, EPISODIC.simulator(), 10**6, 8, rng=0).theta.mean(axis=0)
    shift = np.linalg.norm(find_root(unclipped, EPISODIC) - theta)
    assert np.linalg.norm(find_root(method, EPISODIC) - theta) < 0.05 * shift


def test_a_transform_without_a_zero_has_no_root():
    method = DescribedTD(
        discount=0.9, mean_update=parts.MeanUpdate(transform=lambda errors: 2 + np.tanh(errors))
    )
    assert find_root(method, make_cycle(0.5)) is None


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"transform": np.mean}, r"transform returned shape \(\), expected \(6,\)"),
        ({"transform": lambda errors: errors + np.nan}, "result of MeanUpdate's transform"),
        (
            {"direction": lambda features, _: features[0]},
            r"direction returned shape \(3,\), expected \(6, 3\)",
        ),
    ],
)
def test_a_bad_output_of_the_users_function_is_refused(arguments, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        find_root(DescribedTD(discount=0.9, mean_update=parts.MeanUpdate(**arguments)), make_cycle(0.5))
