"""Sample counts against independent runs. `python -m benchmarks.sample_counts` covers many more cases."""

import math
import re

import gymnasium
import numpy as np
import pytest

import costtogo as ctg
from costtogo.diagnostics.linearization import Linearization
from costtogo.diagnostics.sample_count import SampleCounter, extrapolate_crossing, find_last_crossing
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.schedules import per_visit, power
from tests.diagnostics.problems import CYCLE_FEATURES, EPISODIC, make_clipped_td, make_cycle

GARNET = ctg.problems.garnet(20, 3, rng=0)
CLIFF = ctg.FiniteMDP.from_gymnasium(gymnasium.make("CliffWalking-v1"))
CYCLE = make_cycle(0.2)
TOLERATED_FACTOR = 3


def compute_norm(method, mdp, theta):
    """Return the root mean square of the values, over runs and over the steady state of uniform actions."""
    weights = ctg.stationary_distribution(mdp)
    if method.is_control:
        weights = np.repeat(weights, mdp.actions) / mdp.actions
    values = theta if method.features is None else theta @ method.features.T
    return np.sqrt(np.mean(values**2 @ weights))


def assert_count_is_bracketed(method, mdp, error, count, run_count=24):
    """Check that independent runs are above `error` at a third of `count`, and below it at three times that."""
    root = ctg.MeanField(method, mdp).fixed_point()
    steps = [round(count / TOLERATED_FACTOR), round(count * TOLERATED_FACTOR)]
    theta = ctg.fit(method, mdp.simulator(), steps[-1], run_count, rng=1, record=steps).curve.theta
    early_error, late_error = (compute_norm(method, mdp, theta[:, index] - root) for index in range(2))
    assert late_error < error < early_error


def compute_one_percent(method, mdp):
    return 0.01 * compute_norm(method, mdp, ctg.MeanField(method, mdp).fixed_point())


@pytest.mark.parametrize(
    ("method", "mdp", "run_count"),
    [
        pytest.param(ctg.GQ(discount=0.9), GARNET, 2, id="GQ on a garnet"),
        pytest.param(ctg.QLearning(discount=0.9), CLIFF, 24, id="QLearning on cliff walking"),
        pytest.param(
            ctg.ZapQ(discount=0.9, intervals=False), ctg.problems.garnet(6, 2, rng=0), 24, id="ZapQ"
        ),
    ],
)
def test_the_printed_count_is_right_within_a_factor_of_three(method, mdp, run_count):
    count = float(
        re.search(r"About (\S+) samples bring the values within 1%", repr(ctg.diagnose(method, mdp)))[1]
    )
    assert_count_is_bracketed(method, mdp, compute_one_percent(method, mdp), count, run_count)


@pytest.mark.parametrize(
    ("method", "mdp"),
    [
        pytest.param(ctg.QLearning(discount=0.9), GARNET, id="default step"),
        pytest.param(ctg.QLearning(discount=0.8, step=per_visit(0.7)), GARNET, id="slow per-visit step"),
        pytest.param(ctg.QLearning(discount=0.9, step=0.05, initial=1000), GARNET, id="distant start"),
        pytest.param(ctg.DoubleQ(discount=0.9), GARNET, id="DoubleQ"),
        pytest.param(ctg.GQ(discount=0.5), GARNET, id="GQ"),
        pytest.param(
            ctg.TD(CYCLE_FEATURES, discount=0.9, step=power(0.6, 0.01, 100), average=True),
            CYCLE,
            id="averaged",
        ),
        pytest.param(ctg.TD(CYCLE_FEATURES, discount=0.9, step=0.0003), CYCLE, id="constant step"),
        pytest.param(ctg.TD(CYCLE_FEATURES, discount=0.9, step=power(0.6, 0.1, 10)), CYCLE, id="slow step"),
        pytest.param(ctg.LSTD(CYCLE_FEATURES, discount=0.9), CYCLE, id="LSTD"),
        pytest.param(make_clipped_td(limit=0.8, initial=30), EPISODIC, id="clipped"),
    ],
)
def test_the_prediction_without_pilot_runs_is_right_within_a_factor_of_three(method, mdp):
    error = 2 * compute_one_percent(method, mdp)
    count = SampleCounter(Linearization(SteadyState(method, mdp))).predict_count(error**2)
    assert_count_is_bracketed(method, mdp, error, count)


@pytest.mark.parametrize(
    ("method", "mdp"),
    [
        pytest.param(ctg.QLearning(discount=0.9, initial=1000), GARNET, id="distant start"),
        pytest.param(ctg.QLearning(discount=0.3, step=per_visit()), GARNET, id="Watkins"),
        pytest.param(
            ctg.TD(CYCLE_FEATURES * [100, 0.01], discount=0.9), CYCLE, id="bias from correlated samples"
        ),
    ],
)
def test_pilot_runs_correct_the_prediction_where_step_sizes_are_large(method, mdp):
    error = 2 * compute_one_percent(method, mdp)
    assert_count_is_bracketed(method, mdp, error, ctg.diagnose(method, mdp).samples_for(error))


@pytest.mark.parametrize("row_count", [2000, 400_000])
def test_a_short_or_a_long_log_gives_the_count_of_its_model(row_count):
    method = ctg.LSTD(CYCLE_FEATURES, discount=0.9)
    error = compute_one_percent(method, CYCLE)
    count = ctg.diagnose(method, CYCLE.simulator().sample(row_count, rng=0)).samples_for(error)
    assert_count_is_bracketed(method, CYCLE, error, count)


def test_the_count_for_a_tiny_error_is_the_asymptotic_one():
    diagnosis = ctg.diagnose(ctg.TD(CYCLE_FEATURES, discount=0.9), CYCLE)
    for error in (1e-5, 1e-10):
        assert diagnosis.samples_for(error) == pytest.approx(diagnosis.value_variance / error**2, rel=0.05)


@pytest.mark.parametrize("step", [0.1, 5], ids=["noise floor", "divergence"])
def test_a_constant_step_that_is_too_large_never_reaches_the_error(step):
    diagnosis = ctg.diagnose(ctg.TD(CYCLE_FEATURES, discount=0.9, step=step), CYCLE)
    assert diagnosis.samples_for(0.01) == math.inf
    assert "no practical number of samples" in diagnosis.findings[-1]


def test_a_bias_that_outlasts_the_pilot_runs_is_extrapolated():
    method = ctg.TD(CYCLE_FEATURES, discount=0.9)
    log = CYCLE.simulator().sample(40_000, rng=0)  # its pilot runs end before the default step size decays
    error = 2 * compute_one_percent(method, CYCLE)
    assert_count_is_bracketed(method, CYCLE, error, ctg.diagnose(method, log).samples_for(error))


def test_a_start_at_the_fixed_point_still_waits_for_the_noise_to_decay():
    root = ctg.project(CYCLE, CYCLE_FEATURES, discount=0.9).theta
    method = ctg.TD(CYCLE_FEATURES, discount=0.9, step=power(1, 0.01, 2000), initial=root)
    assert_count_is_bracketed(method, CYCLE, 0.05, ctg.diagnose(method, CYCLE).samples_for(0.05))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(1, 16), (16, 1)], 4),  # on the power law 16 / n
        ([(1, 1), (2, 8), (8, 2)], 4),
        ([(1, math.inf), (2, 1)], 2),
        ([(2, 1), (4, 1)], 1),
        ([(1, 1), (2, 5)], math.inf),
    ],
)
def test_the_last_crossing_is_interpolated_on_logarithmic_axes(points, expected):
    assert find_last_crossing(points, 4) == pytest.approx(expected)


@pytest.mark.parametrize(("exponent", "expected"), [(1, 1e3), (0.5, 1e6), (0, math.inf)])
def test_a_power_law_is_extrapolated(exponent, expected):
    points = [(count, count**-exponent) for count in (1, 2, 4, 8)]
    assert extrapolate_crossing(points, 1e-3) == pytest.approx(expected)
