"""The limits of the prediction methods with default settings, against the exact solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import compute_relative_error, get_class_name, make_random_mdp

CYCLE = ctg.FiniteMDP((np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2, [1, 0, 2])
FEATURES = np.array([[1.0], [2], [3]])
TD_0 = ctg.project(CYCLE, FEATURES, discount=0.9)
TD_1 = ctg.project(CYCLE, FEATURES, discount=0.9, lam=1)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        *[
            (each(FEATURES, discount=0.9), TD_0.theta)
            for each in (ctg.TD, ctg.LSTD, ctg.RecursiveLSTD, ctg.LSPE, ctg.GTD2, ctg.TDC, ctg.TDRC)
        ],
        *[
            (each(FEATURES, discount=0.9, lam=1), TD_1.theta)
            for each in (ctg.TD, ctg.LSTD, ctg.TrueOnlineTD, ctg.EmphaticTD)
        ],
        (ctg.MSTD(FEATURES, discount=0.9), TD_0.mstd_theta),
        (ctg.MSBE(FEATURES, discount=0.9, auxiliary="counts"), TD_0.msbe_theta),
        (ctg.MSBE(FEATURES, discount=0.9, auxiliary=np.vander([1, 2, 3])), TD_0.msbe_theta),
        (ctg.MSBE(FEATURES, discount=0.9, auxiliary=FEATURES), TD_0.theta),
    ],
    ids=get_class_name,
)
def test_each_method_reaches_its_own_limit(method, expected):
    assert_allclose(ctg.fit(method, CYCLE.simulator(), 10**6, rng=0).theta, expected, rtol=0.02)


@pytest.mark.parametrize("method_class", [ctg.AverageCostTD, ctg.AverageCostLSTD])
def test_average_cost_and_relative_values(method_class):
    mdp = make_random_mdp(6, 1)
    expected = ctg.solve(mdp, "average")
    result = ctg.fit(method_class(), mdp.simulator(), 10**6, rng=0)
    assert result.average_cost == pytest.approx(expected.average_cost, rel=0.005)
    assert compute_relative_error(result.value - result.value[0], expected.value) < 0.02


@pytest.mark.parametrize(
    ("lam", "step", "expected"), [(0, 0.4, 0.413), (0.4, 0.6, 0.281), (0.8, 0.3, 0.264), (0.9, 0.2, 0.292)]
)
def test_errors_on_the_nineteen_state_walk(lam, step, expected):
    # The experiment of Sutton and Barto's figure 12.6: the mean error over the first ten episodes.
    simulator = ctg.problems.random_walk().mdp.simulator()
    true_values = -np.arange(-9, 10) / 10
    errors = []
    for seed in range(100):
        log = simulator.sample(4000, rng=seed)
        episode_ends = np.flatnonzero(log.terminated)[:10] + 1
        method = ctg.TD(ctg.features.Tabular(21), discount=1, lam=lam, step=step)
        values = ctg.fit(method, log, record=episode_ends).curve.value[:, 1:20]
        errors.append(np.sqrt(((values - true_values) ** 2).mean(axis=1)).mean())
    assert np.mean(errors) == pytest.approx(expected, abs=0.015)


def fit_bairds_example(method_class, **settings):
    mdp, discount, features, policy, behaviour = ctg.problems.baird()
    method = method_class(features, discount=discount, policy=policy, initial=[1] * 6 + [10, 1], **settings)
    return ctg.fit(method, mdp.simulator(behaviour), 10**5, rng=0)


def test_td_diverges_on_bairds_example():
    with pytest.raises(ctg.DivergenceError, match="TDC"):
        fit_bairds_example(ctg.TD, step=0.01)


@pytest.mark.parametrize("method_class", [ctg.TDC, ctg.GTD2])
def test_gradient_td_is_stable_on_bairds_example(method_class):
    # The initial values reach 12, and the true ones are 0.
    assert abs(fit_bairds_example(method_class).value).max() < 3


def test_real_states_are_their_own_features():
    def step(x, action, rng):
        return [0.5 * x[0] + rng.normal(), 1.0], x[0] + 1

    # The value is x / (1 - 0.5·0.8) + 1 / (1 - 0.8).
    result = ctg.fit(ctg.LSTD(discount=0.8), ctg.Simulator(step, lambda rng: [0.0, 1.0]), 30_000, rng=0)
    assert_allclose(result.theta, [1 / 0.6, 5], rtol=0.03)
