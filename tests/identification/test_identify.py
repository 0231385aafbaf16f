"""Each expected gain, time constant and dead time is that of the simulated plant."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.plants import (
    generate_binary_signal,
    record_closed_loop,
    record_process,
    record_state_space,
    simulate_channel,
)

# The distillation column of Wood and Berry.
COLUMN_GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
COLUMN_LAGS = np.array([[16.7, 21], [10.9, 14.4]])
COLUMN_DEAD_TIMES = np.array([[1, 3], [7, 3]])


def record_column():
    rng = np.random.default_rng(0)
    u = np.column_stack([generate_binary_signal(1000, 12, rng) for _ in range(2)])
    y = 0.1 * rng.normal(size=u.shape)
    for i, j in np.ndindex(2, 2):
        y[:, i] += simulate_channel(
            [COLUMN_GAINS[i, j]], [COLUMN_LAGS[i, j], 1], COLUMN_DEAD_TIMES[i, j], u[:, j]
        )
    return y, u


def get_time_constants(model):
    return [mode.time_constant for mode in model.modes]


@pytest.mark.parametrize("dead_time", [0, 30, 45, 60, 400])
def test_a_dead_time_is_found_exactly(dead_time):
    model = ctg.identify_plant(*record_process([1], [5, 1], dead_time, row_count=2000))
    assert model.dead_time.item() == dead_time
    assert model.steady_gain.item() == pytest.approx(1, rel=0.01)
    assert model.trusted


def test_a_pure_delay_is_not_taken_for_glitches():
    model = ctg.identify_plant(*record_process([1], [0.1, 1], 50, noise=0.1))
    assert (model.dead_time.item(), model.notes) == (50, [])


def test_each_channel_has_its_own_dead_time():
    model = ctg.identify_plant(*record_column())
    assert_array_equal(model.dead_time, COLUMN_DEAD_TIMES)
    assert_allclose(model.steady_gain, COLUMN_GAINS, rtol=0.02)


def test_an_oversampled_log_gives_both_lags():
    model = ctg.identify_plant(*record_process([1], [50_000, 600, 1], row_count=8000, hold=300))
    assert_allclose(get_time_constants(model), [500, 100], rtol=0.05)


def test_a_noise_free_log_gives_the_exact_plant():
    model = ctg.identify_plant(*record_process([1], [200, 30, 1], 20, noise=0))
    assert_allclose(get_time_constants(model), [20, 10], rtol=1e-4)
    assert model.dead_time.item() == 20


def test_a_resonance_has_its_period_and_damping():
    (mode,) = ctg.identify_plant(*record_process([1], [100, 1, 1])).modes
    assert mode.kind == "resonance"
    assert_allclose([mode.period, mode.damping], [20 * np.pi / np.sqrt(1 - 0.05**2), 0.05], rtol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_drift_of_2_on_a_range_of_19_leaves_the_gain(seed):
    y, u = record_process([1], [30, 1], 3, hold=40, seed=seed)
    model = ctg.identify_plant(10 * y + np.linspace(0, 2, len(y)), 10 * u)
    assert model.steady_gain.item() == pytest.approx(1, rel=0.02)


def test_a_drift_is_reported_with_its_size(lag_log):
    y, u = lag_log
    assert ctg.identify_plant(y + np.linspace(0, 3, len(y)), u).notes[0].startswith("'y1' drifts by 3")


def test_an_integrator_has_an_infinite_gain_of_the_right_sign():
    model = ctg.identify_plant(*record_closed_loop(1.0, -0.03, 10, -1.0))
    assert (model.steady_gain.item(), model.dead_time.item(), model.modes[0].kind) == (
        -np.inf,
        10,
        "integrator",
    )


def test_an_unstable_plant_is_identified_in_closed_loop():
    model = ctg.identify_plant(*record_closed_loop(1.02, 0.05, 8, 1.0))
    assert (model.modes[0].kind, model.dead_time.item(), model.trusted) == ("unstable", 8, True)
    assert model.modes[0].pole == pytest.approx(1.02, abs=0.001)
    assert model.summary.has_feedback


def test_a_measured_disturbance_has_its_own_channel():
    y, u = record_process([2], [20, 1], 40)
    disturbance = scipy.signal.lfilter([0.2], [1, -0.98], np.random.default_rng(1).normal(size=len(u)))
    results = ctg.identify_plant(
        y + simulate_channel([-1], [8, 1], 15, disturbance), u, disturbances=disturbance
    ).to_dict()
    assert_allclose([results["steady_gain"], results["disturbance_gain"]], [[[2]], [[-1]]], rtol=0.02)
    assert (results["dead_time"], results["disturbance_dead_time"]) == ([[40]], [[15]])


def test_recordings_with_different_offsets_are_joined():
    logs = [record_process([1], [10, 1], 40, row_count=400, seed=seed) for seed in range(4)]
    model = ctg.identify_plant([y + 0.3 * index for index, (y, _) in enumerate(logs)], [u for _, u in logs])
    assert model.dead_time.item() == 40
    assert model.steady_gain.item() == pytest.approx(1, rel=0.02)


def test_a_single_step_test_is_enough():
    u = 1.0 * (np.arange(400) >= 50)
    model = ctg.identify_plant(
        simulate_channel([2], [40, 1], 25, u) + np.random.default_rng(0).normal(0, 0.02, 400), u
    )
    assert_allclose(
        [model.steady_gain.item(), *get_time_constants(model), model.dead_time.item()], [2, 40, 25], rtol=0.05
    )


def test_a_log_of_twelve_rows_gives_a_first_order_model():
    model = ctg.identify_plant(*record_process([1], [3, 1], row_count=12, hold=2))
    low, high = model.steady_gain_interval.ravel()
    assert low < 1 < high


def test_a_measured_state_with_many_signals_gives_its_matrices():
    rng = np.random.default_rng(1)
    A = 0.8 * np.linalg.qr(rng.normal(size=(30, 30)))[0]
    B = rng.normal(size=(30, 10))
    model = ctg.identify_plant(*record_state_space(A, B, 1500, 0.05))
    assert_allclose(model.steady_gain, np.linalg.solve(np.eye(30) - A, B), atol=0.05)


def test_sensor_noise_on_a_measured_state_does_not_bias_the_poles():
    A = np.array([[0.95, 0.1], [0, 0.7]])
    model = ctg.identify_plant(*record_state_space(A, np.array([[0.0], [0.3]]), 2000, 0.1, 0.3))
    assert_allclose([mode.pole for mode in model.modes], [0.95, 0.7], atol=0.03)


def test_the_gain_interval_covers_the_truth_under_a_wandering_offset():
    """Of 12 intervals at 95%, fewer than 9 cover with a probability of 0.2%."""
    covered_count = 0
    for seed in range(12):
        y, u = record_process([1], [10, 1], 3, row_count=500, seed=seed)
        offset = np.random.default_rng([1, seed]).normal(0, 0.01, len(y)).cumsum()
        low, high = ctg.identify_plant(y + offset, u).steady_gain_interval.ravel()
        covered_count += low < 1 < high and high - low < 0.2
    assert covered_count >= 9


@settings(max_examples=4)
@given(st.floats(-6, 6), st.floats(-6, 6))
def test_units_scale_the_gain_and_change_nothing_else(output_exponent, input_exponent):
    y, u = record_process([1], [5, 1], 4, row_count=300)
    expected = ctg.identify_plant(y, u).steady_gain * 10 ** (output_exponent - input_exponent)
    assert_allclose(
        ctg.identify_plant(y * 10**output_exponent, u * 10**input_exponent).steady_gain, expected, rtol=1e-4
    )


def test_a_fixed_order_is_kept():
    model = ctg.identify_plant(*record_process([1], [200, 30, 1]), order=1)
    assert np.count_nonzero(abs(model.state_space.compute_poles()) > 1e-3) == 1


@pytest.mark.parametrize("dead_time", [[[1, 3], [7, 4]], [2, 3]])
def test_fixed_dead_times_are_kept(dead_time):
    model = ctg.identify_plant(*record_column(), dead_time=dead_time, order=1)
    assert_array_equal(model.dead_time_interval, np.broadcast_to(dead_time, (2, 2, 2)))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"nonlinear": True}, "linear models only"),
        ({"order": 0}, "order must be an integer of at least 1"),
        ({"order": 50}, "order must be at most 12"),
        ({"dead_time": -1}, "dead_time must hold integer numbers"),
        ({"dead_time": 2.5}, "dead_time must hold integer numbers"),
        ({"dead_time": 1400}, "from 0 to 1000 for this log"),
        ({"dead_time": [1, 2]}, r"dead_time must be one number, or have shape \(1,\)"),
        ({"input_shift": 0.5}, "input_shift must be an integer"),
        ({"input_shift": 5000}, "input_shift must be"),
        ({"dt": 0}, "dt must be a number in"),
        ({"low": 6, "high": 4}, "low must be below high"),
        ({"names": [["a", "b"], ["c"]]}, "names must list 1 outputs"),
    ],
)
def test_a_bad_option_is_named(lag_log, options, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.identify_plant(*lag_log, **options)


def test_recordings_whose_offsets_oppose_the_gain_do_not_reverse_it():
    rng = np.random.default_rng(0)
    step = np.repeat([0, 0.5], [40, 160])
    y = [simulate_channel([2], [40, 1], 10, step) - level + rng.normal(0, 0.02, 200) for level in (0, 2, 4)]
    model = ctg.identify_plant(y, [step + level for level in (0, 2, 4)])
    assert model.steady_gain.item() == pytest.approx(2, rel=0.05)
    assert model.summary.input_std.item() == pytest.approx(step.std(), rel=0.05)
    assert model.trusted


def test_an_integrator_is_identified_from_recordings_under_different_loads():
    logs = [record_closed_loop(1.0, 0.03, 5, 1.0, row_count=400, seed=seed) for seed in range(3)]
    model = ctg.identify_plant([y for y, _ in logs], [u + load for load, (_, u) in enumerate(logs)])
    assert (model.steady_gain.item(), model.dead_time.item(), model.trusted) == (np.inf, 5, True)
    assert model.free_run.fit.item() > 0.8


def test_recordings_with_one_offset_keep_it():
    logs = [record_process([1], [10, 1], row_count=200, seed=seed) for seed in range(2)]
    assert not ctg.identify_plant(*map(list, zip(*logs, strict=True))).plant.has_extra_offsets
