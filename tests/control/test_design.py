"""Designs from simulated logs, judged on the true plant."""

import numpy as np
import pytest

import costtogo as ctg
from tests.control.conftest import record_heater_log, run_heater
from tests.references.control import (
    SERVO,
    TruePlant,
    make_binary_signal,
    make_process,
    record_servo_log,
)

TRUE_PEAK_LIMIT = 2.2  # the limit of 2 on the model, and 10% for the model's error


@pytest.mark.parametrize(("dead_time", "has_integral"), [(30, False), (45, True), (60, True)])
def test_a_long_dead_time_gives_a_robust_loop(dead_time, has_integral):
    plant = make_process([[([1], [5, 1], dead_time)]])
    fit = ctg.learn_controller(
        *plant.record_log(make_binary_signal(3000, 15)), 1, 0.01, integral=has_integral
    )
    assert fit.trusted
    assert fit.model.dead_time == dead_time
    assert plant.compute_peak_sensitivity(fit.controller) < TRUE_PEAK_LIMIT


def test_a_loop_with_dead_time_survives_a_change_of_it():
    log = make_process([[([1], [5, 1], 60)]], sensor_noise=1e-3).record_log(make_binary_signal(2000, 15))
    controller = ctg.learn_controller(*log, 1, 1e-4, integral=True).controller
    assert all(make_process([[([1], [5, 1], delay)]]).is_stabilized_by(controller) for delay in (58, 62))


def test_an_oversampled_log_gives_a_stable_loop():
    plant = make_process([[([1], [500 * 100, 600, 1], 0)]])
    fit = ctg.learn_controller(*plant.record_log(make_binary_signal(10_000, 150)), 1, 0.1, integral=True)
    assert fit.trusted
    assert abs(fit.poles).max() < 1
    assert plant.compute_peak_sensitivity(fit.controller) < TRUE_PEAK_LIMIT


def test_drift_does_not_change_the_steady_gain_that_the_controller_assumes():
    plant = make_process([[([1], [30, 1], 3)]], sensor_noise=0.2)
    y, u = plant.record_log(10 * make_binary_signal(2000, 20))
    fit = ctg.learn_controller(y + np.linspace(0, 2, 2000)[:, None], u, 1, 1)
    controller = fit.controller
    y, _ = plant.run_controller(controller, 400, controller.y0 + 1)
    resting_y, _ = plant.run_controller(controller, 400)
    assert y[-1] - resting_y[-1] == pytest.approx(1, abs=0.05)


def test_a_resonance_whose_input_was_not_held_keeps_its_margin_or_is_refused():
    fine_plant = make_process([[([1], [40, 0.6, 1], 0)]], sensor_noise=0.002)
    signal = np.convolve(np.random.default_rng(0).normal(size=12_000), np.hanning(12), "same")[:, None]
    y, u = fine_plant.record_log(signal)
    held_B = sum(np.linalg.matrix_power(fine_plant.A, k) for k in range(4)) @ fine_plant.B
    plant = TruePlant(np.linalg.matrix_power(fine_plant.A, 4), held_B, fine_plant.C)
    fit = ctg.learn_controller(y[::4], u[::4], 1, 0.01)
    assert not fit.trusted or plant.compute_peak_sensitivity(fit.controller) < 1.3 * 2


def test_a_load_is_rejected_about_as_fast_as_the_dead_time_allows(process, process_fit):
    y, _ = process.run_controller(process_fit.controller, 200, process_fit.controller.y0 * 0, load=1.0)
    # Nothing can act for the first 11 samples, in which the load reaches 2 (1 - exp(-0.6)) = 0.90.
    assert abs(y).max() < 1.25 * 0.90
    assert abs(y[50:]).max() < 0.05


@pytest.mark.parametrize("limit", [1.3, 1.6])
def test_the_limit_on_the_peak_sensitivity_binds(process, process_model, limit):
    fit = ctg.design_controller(process_model, 1, 0.001, integral=True, max_sensitivity=limit)
    assert 0.95 * limit < fit.peak_sensitivity <= limit
    assert process.compute_peak_sensitivity(fit.controller) == pytest.approx(fit.peak_sensitivity, rel=0.03)


def test_the_plain_optimum_is_detuned_only_when_a_limit_is_set():
    plant = TruePlant(np.array([[1.0, 0.1], [0, 1]]), SERVO.B, np.eye(1, 2), 0.003, np.array([0.01, 0.3]))
    rng = np.random.default_rng(0)
    errors = [0.0]

    def compute_input(_, y):
        errors.append(y[0])
        return 3 * rng.normal() - 2 * errors[-1] - 15 * (errors[-1] - errors[-2])

    model = ctg.identify_plant(*plant.simulate(compute_input, 3000))
    optimal = ctg.design_controller(model, 1, 1e-4, max_sensitivity=np.inf)
    robust = ctg.design_controller(model, 1, 1e-4)
    assert plant.compute_excess_cost(optimal.controller, np.eye(1), 1e-4 * np.eye(1)) < 0.1
    assert robust.peak_sensitivity <= 2 < optimal.peak_sensitivity
    assert robust.predicted_cost > optimal.predicted_cost


def test_integral_action_tracks_on_a_plant_that_has_changed(heater_fit):
    assert run_heater(heater_fit.controller, [31] * 300, gain=0.16)[0, -1] == pytest.approx(31, abs=1e-6)


def test_integral_action_removes_the_error_with_more_outputs_than_inputs():
    plant = make_process([[([1], [10, 1], 1)], [([0.5], [25, 1], 0)]])
    changed_plant = make_process([[([1.3], [10, 1], 1)], [([0.3], [25, 1], 0)]])
    fit = ctg.learn_controller(*plant.record_log(make_binary_signal(1500, 10)), 1, 0.1, integral=True)
    y, _ = changed_plant.run_controller(fit.controller, 1500, [1.3, 0.3], load=0.4)
    assert y[-1] == pytest.approx([1.3, 0.3], abs=1e-3)


def test_integral_action_removes_the_error_with_more_inputs_than_outputs():
    plant = make_process([[([1], [10, 1], 1), ([-0.5], [4, 1], 6)]])
    fit = ctg.learn_controller(*plant.record_log(make_binary_signal(1500, 6, 2)), 1, 0.1, integral=True)
    y, _ = plant.run_controller(fit.controller, 400, [1], load=np.array([0.4, -1]))
    assert fit.trusted
    assert y[-1] == pytest.approx(1, abs=1e-3)


def test_channels_with_different_dead_times_give_a_robust_loop():
    plant = make_process(
        [[([2], [15, 1], 2), ([1], [20, 1], 25)], [([-0.8], [10, 1], 12), ([1.5], [12, 1], 7)]]
    )
    fit = ctg.learn_controller(*plant.record_log(make_binary_signal(2000, 10, 2)), 1, 0.05, integral=True)
    assert fit.trusted
    assert plant.compute_peak_sensitivity(fit.controller) < TRUE_PEAK_LIMIT


def test_an_unstable_plant_gets_integral_action():
    fit = ctg.learn_controller(*record_servo_log(), 1, 0.1, integral=True)
    y, _ = SERVO.run_controller(fit.controller, 2000, [1, 0], load=0.5)
    assert fit.trusted
    assert y[-1] == pytest.approx([1, 0], abs=1e-3)


def test_a_measured_disturbance_is_fed_forward():
    y, u, d = record_heater_log()
    fit = ctg.learn_controller(y, u, disturbances=d, y0=30)
    assert run_heater(fit.controller, [None] * 200, d=2.0)[0, -1] == pytest.approx(30, abs=0.05)


@pytest.mark.parametrize("structure", ["lqg", "pid"])
def test_a_load_step_in_the_log_does_not_slow_the_rejection_of_loads(structure):
    plant = make_process([[([2], [30, 1], 10)]])
    u = make_binary_signal(1500, 15)
    y, _ = plant.record_log(u + 1.5 * (np.arange(1500) > 700)[:, None])
    controller = ctg.learn_controller(y, u, integral=True, structure=structure, y0=0, u0=0).controller
    errors, _ = plant.run_controller(controller, 400, [0], load=1.0)
    assert abs(errors[200:]).max() < 0.05 * abs(errors).max()
