"""With default settings, each method reaches the least-squares solution on the same log with every feature map."""

import functools

import gymnasium
import numpy as np
import pytest
import scipy.signal
import scipy.sparse

import costtogo as ctg
from costtogo.features import Fourier, Function, Polynomial, Radial, Tiles
from tests.references.learning import compute_relative_error, make_random_mdp

DISCOUNT = 0.8
ROW_COUNT = 40_000
MAP_NAMES = ["Radial", "wide Radial", "Fourier", "Tiles", "Polynomial", "Function"]
TOLERANCE = 0.06


@functools.cache
def simulate_log(scale):
    """A state between 0 and `scale` that starts at one end, so that most radial features start tiny."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=ROW_COUNT)
    inputs = np.r_[-12, rng.normal(size=ROW_COUNT) + action - 0.5]
    x = 1 / (1 + np.exp(-scipy.signal.lfilter([0.6], [1, -0.8], inputs)))
    return ctg.Transitions(scale * x[:-1], 1 + (x[:-1] - 0.3) ** 2 + 0.2 * action, scale * x[1:], action)


def make_features(name, scale):
    centres = np.linspace(0, scale, 8)
    return {
        "Radial": Radial(centres, 0.1 * scale),
        "wide Radial": Radial(centres, 0.2 * scale),
        "Fourier": Fourier(0, scale),
        "Tiles": Tiles(0, scale, tilings=4, bins=4),
        "Polynomial": Polynomial(2),
        "Function": Function(lambda x: np.exp(-50 * ((x - centres) / scale) ** 2), batched=True),
    }[name]


@functools.cache
def fit_values(method_class, name, scale, **settings):
    log = simulate_log(scale)
    method = method_class(features=make_features(name, scale), discount=DISCOUNT, **settings)
    pass_count = 5 if issubclass(method_class, ctg.GQ | ctg.GTD2) else 1  # their condition number is squared
    return ctg.fit(method, [log] * pass_count, rng=0).value_at(log.state[100::100])


def compute_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", MAP_NAMES)
@pytest.mark.parametrize(
    ("method_class", "lam"),
    [
        (ctg.TD, 0),
        (ctg.TrueOnlineTD, 0.5),
        (ctg.EmphaticTD, 0.5),
        (ctg.GTD2, 0),
        (ctg.TDC, 0),
        (ctg.TDRC, 0),
        (ctg.RecursiveLSTD, 0),
        (ctg.LSPE, 0),
    ],
)
def test_prediction_reaches_lstd(method_class, lam, name, scale):
    expected = fit_values(ctg.LSTD, name, scale, lam=lam)
    assert compute_error(fit_values(method_class, name, scale, lam=lam), expected) < TOLERANCE


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", MAP_NAMES)
@pytest.mark.parametrize("method_class", [ctg.QLearning, ctg.DoubleQ, ctg.GQ, ctg.MatrixQ, ctg.ZapQ])
def test_control_reaches_lspi(method_class, name, scale):
    assert compute_error(fit_values(method_class, name, scale), fit_values(ctg.LSPI, name, scale)) < TOLERANCE


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", MAP_NAMES)
def test_q_evaluation_reaches_lstdq(name, scale):
    settings = {"policy": None, "behaviour": (0.5, 0.5)}
    expected = fit_values(ctg.LSTDQ, name, scale, **settings)
    assert compute_error(fit_values(ctg.QEvaluation, name, scale, **settings), expected) < TOLERANCE


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", MAP_NAMES)
def test_mstd_reaches_the_least_squared_td_error(name, scale):
    log = simulate_log(scale)
    features = make_features(name, scale)
    current, following = (
        scipy.sparse.csr_array(features(states)).toarray() for states in (log.state, log.next_state)
    )
    differences = current - DISCOUNT * following
    norms = np.linalg.norm(differences, axis=0).clip(1e-300)
    expected = current[100::100] @ (np.linalg.lstsq(differences / norms, log.cost)[0] / norms)
    assert compute_error(fit_values(ctg.MSTD, name, scale), expected) < TOLERANCE


@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method_class", [ctg.TD, ctg.LSTD, ctg.RecursiveLSTD, ctg.TDC])
def test_redundant_features_in_any_units_reach_the_exact_projection(method_class, seed, lam):
    rng = np.random.default_rng(seed)
    mdp = make_random_mdp(10, 1, seed)
    mdp = ctg.FiniteMDP(mdp.P, mdp.cost - ctg.stationary_distribution(mdp) @ mdp.cost)
    features = np.c_[np.ones(10), rng.normal(size=(10, 3))]
    expected = ctg.project(mdp, features, discount=0.9, lam=lam).value
    features = np.c_[features, features[:, 1] - features[:, 2]] * 10 ** rng.uniform(-5, 5, 5)
    result = ctg.fit(method_class(features, discount=0.9, lam=lam), mdp.simulator(), 4 * 10**6, rng=0)
    assert compute_relative_error(result.value, expected) < 0.05


def test_an_array_of_radial_features_reaches_the_exact_projection_on_every_seed():
    mdp = ctg.problems.queue(30, arrival=0.4, service=(0.4,))
    features = Radial(np.linspace(0, 30, 8), 3)(np.arange(31))
    expected = ctg.project(mdp, features, discount=0.9).value
    result = ctg.fit(ctg.TD(features, discount=0.9), mdp.simulator(), 500_000, runs=8, rng=0)
    assert compute_relative_error(result.value, expected) < 0.05


@pytest.mark.parametrize("map_class", [Fourier, Tiles])
def test_sarsa_drives_the_mountain_car_to_its_goal(map_class):
    # In Gymnasium's environment, a policy that never reaches the goal scores -200.
    method = ctg.Sarsa(map_class([-1.2, -0.07], [0.6, 0.07]), discount=0.99, lam=0.8)
    result = ctg.fit(method, ctg.problems.mountain_car(), 200_000, rng=0)
    assert ctg.returns(result, gymnasium.make("MountainCar-v0"), 10, rng=0).mean() > -190


@pytest.mark.parametrize("method_class", [ctg.GTD2, ctg.TDC, ctg.EmphaticTD])
def test_table_converges_on_a_long_horizon(method_class):
    mdp = ctg.problems.random_walk().mdp
    result = ctg.fit(method_class(discount=0.99, intervals=False), mdp.simulator(), 300_000, runs=3, rng=1)
    expected = ctg.solve(mdp, 0.99).value  # dynamic programming
    assert max(compute_error(values, expected) for values in result.value) < 0.1
