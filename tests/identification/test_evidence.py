import itertools

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.plants import (
    generate_binary_signal,
    record_closed_loop,
    record_process,
    record_servo,
    simulate_channel,
)


def record_fast_lag(feedthrough=0.0):
    rng = np.random.default_rng(0)
    u = rng.normal(size=600)
    return scipy.signal.lfilter([0, 0.3], [1, -0.7], u) + feedthrough * u + 0.02 * rng.normal(size=600), u


def test_a_right_model_has_no_findings(lag_model):
    assert (lag_model.problems, lag_model.notes, lag_model.timing) == ([], [], None)


def test_the_held_out_fit_is_limited_only_by_the_sensor_noise(lag_model, lag_log):
    expected = 1 - 0.02 / lag_log[0][1050:].std()
    assert lag_model.free_run.fit.item() == pytest.approx(expected, abs=0.002)


def test_an_input_without_effect_is_named():
    rng = np.random.default_rng(0)
    y = scipy.signal.lfilter([1], [1, -0.95], rng.normal(size=800))
    model = ctg.identify_plant(y, generate_binary_signal(800, 20, rng))
    assert "'u1' does not measurably move" in model.problems[0]


def test_feedback_without_a_test_signal_is_not_taken_for_the_plant():
    model = ctg.identify_plant(*record_closed_loop(0.95, 0.1, 0, 1.0, dither=0))
    assert "'u1' does not measurably move" in model.problems[0]


def test_a_wrong_dead_time_fails_the_residual_test():
    model = ctg.identify_plant(*record_process([1], [5, 1], 45), dead_time=0)
    assert not model.trusted
    assert model.residual_test.is_failed
    assert model.residual_test.peak_lag == 45


def test_the_validation_plant_corrects_a_wrong_dead_time():
    model = ctg.identify_plant(*record_process([1], [5, 1], 45), dead_time=0)
    frequencies = np.array([0.1])
    response = model.validation_plant.nominal.compute_frequency_response(frequencies) * model.gain_scale
    expected = np.exp(-45.5j * frequencies) / (5j * frequencies + 1)  # the hold adds half a sample
    assert_allclose(response.ravel(), expected, rtol=0.2)


def test_a_plant_that_reverses_its_gain_cannot_be_simulated():
    y, u = record_process([1], [5, 1])
    y[1100:] = 40 - y[1100:]
    assert "cannot simulate the log" in ctg.identify_plant(y, u).problems[0]


def test_a_late_input_gets_one_diagnosis_that_names_feedthrough_and_the_option():
    y, u = record_fast_lag()
    model = ctg.identify_plant(y[1:], u[:-1])
    (message,) = [text for text in model.problems + model.notes if "row" in text]
    assert "direct feedthrough" in message
    assert "--input-shift -1" in message


def test_the_suggested_shift_restores_the_plant():
    y, u = record_fast_lag()
    shift = ctg.identify_plant(y[1:], u[:-1]).to_dict()["suggested_input_shift"]
    model = ctg.identify_plant(y[1:], u[:-1], input_shift=shift)
    assert (model.trusted, model.dead_time.item()) == (True, 0)
    assert model.steady_gain.item() == pytest.approx(1, rel=0.02)


def test_direct_feedthrough_is_diagnosed():
    assert ctg.identify_plant(*record_fast_lag(feedthrough=0.2)).timing.input_shift == -1


def test_a_dead_time_of_one_sample_is_trusted_but_may_be_an_early_input():
    y, u = record_fast_lag()
    model = ctg.identify_plant(y[:-1], u[1:])
    assert (model.trusted, model.timing.input_shift) == (True, 1)
    assert not model.timing.plant.nominal.channel_delays.any()


@pytest.mark.parametrize(
    ("dead_zone", "expected_kind"), [(0.0, None), (0.2, "dead zone"), (0.6, "dead zone")]
)
def test_a_dead_zone_is_named(dead_zone, expected_kind):
    model = ctg.identify_plant(*record_servo(dead_zone))
    assert model.to_dict()["nonlinearity"] == expected_kind
    assert any("dead zone" in note for note in model.notes) == bool(dead_zone)


def test_a_quadratic_plant_has_no_linear_model():
    u = np.random.default_rng(0).normal(size=1000)
    model = ctg.identify_plant(scipy.signal.lfilter([0, 1], [1, -0.5], 0.5 * u + u**2), u)
    assert "No one linear model" in model.problems[0]


def test_a_log_of_few_time_constants_gets_a_note():
    model = ctg.identify_plant(*record_process([1], [150, 1], row_count=500, hold=40, noise=0.002))
    assert "steady gains are extrapolated" in model.notes[-1]


def test_the_measured_rotary_pendulum_is_trusted_and_not_called_nonlinear(data_directory):
    path = min(data_directory.glob("logs/rotary_pendulum/*.csv"))
    model = ctg.identify_plant(*np.hsplit(ctg.read_log(path, ["theta", "alpha", "plant_input"]).signals, [2]))
    assert (model.problems, model.nonlinearity, model.modes[0].kind) == ([], None, "unstable")


@pytest.mark.parametrize("name", ["energy_shaping", "ilqr"])
def test_a_measured_swing_up_is_not_trusted(data_directory, name):
    log = ctg.read_log(
        data_directory / f"logs/pendulum/{name}_measured.csv", ["position", "velocity", "torque"]
    )
    assert not ctg.identify_plant(*np.hsplit(log.signals, [2])).trusted


@pytest.mark.parametrize(("band", "expected_kind"), [(0.0, None), (0.3, "stiction or backlash")])
def test_stiction_is_named(band, expected_kind):
    rng = np.random.default_rng(0)
    levels = rng.uniform(-1, 1, 40)
    positions = list(
        itertools.accumulate(levels, lambda held, level: level if abs(level - held) > band else held)
    )
    y = simulate_channel([2], [20, 1], 5, np.repeat(positions, 40)) + rng.normal(0, 0.02, 1600)
    assert ctg.identify_plant(y, np.repeat(levels, 40)).to_dict()["nonlinearity"] == expected_kind
