import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.control import SERVO, make_binary_signal, make_process, record_servo_log


def test_the_reported_settings_reproduce_the_controller(pid_fit):
    (pid,) = pid_fit.pid
    controller = pid_fit.controller
    controller.reset()
    dt = controller.dt
    integral = filtered = 0.0
    for y, r in np.random.default_rng(0).normal(size=(30, 2)):
        derivative = (y - filtered) / (pid.filter_time + dt)
        expected = pid.kp * (pid.set_point_weight * r - y) + integral - pid.kd * derivative
        assert controller.step(controller.y0 + y, controller.y0 + r) - controller.u0 == pytest.approx(
            expected
        )
        filtered += dt * derivative
        integral += dt * pid.ki * (r - y)


def test_the_pid_keeps_the_margin_on_the_true_plant(process, pid_fit):
    assert pid_fit.trusted
    assert process.compute_peak_sensitivity(pid_fit.controller) < 2.1


def test_the_pid_costs_little_more_than_the_full_controller(pid_fit):
    assert 0.8 < pid_fit.cost_ratios["full controller"] < 1


def test_the_pid_beats_a_tuning_rule(pid_fit):
    # Skogestad's SIMC rule for gain 2, lag 5 s and dead time 2.75 s.
    assert pid_fit.compare_pid(kp=5 / (2 * 2 * 2.75), ti=5).cost_ratios["present PID"] > 1.05


def test_a_compared_pid_has_the_margin_of_its_transfer_function(process_fit):
    fit = process_fit.compare_pid(0.6, 5, 1)
    z = np.exp(1j * np.geomspace(1e-3, np.pi, 2000))
    pid = 0.6 * (1 + 0.5 / 5 / (z - 1) + (z - 1) / (0.6 * z - 0.1))
    plant = 2 * (1 - np.exp(-0.1)) / (z - np.exp(-0.1)) * z**-5
    expected = abs(1 / (1 + pid * plant)).max()
    assert fit.to_dict()["alternatives"]["present PID"]["peak_sensitivity"] == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize(
    ("kp", "ti", "expected"), [(5, 5, "unstable"), (-0.5, 5, "unstable"), (0.5, np.inf, "steady error")]
)
def test_a_compared_pid_that_fails_is_described(process_fit, kp, ti, expected):
    fit = process_fit.compare_pid(kp, ti)
    assert fit.cost_ratios["present PID"] == np.inf
    assert expected in str(fit).partition("present PID")[2]


@pytest.mark.parametrize("settings", [(0, 5), (1, 0), (1, 5, -1), (1, np.nan)])
def test_impossible_settings_are_refused(process_fit, settings):
    with pytest.raises(ctg.InputError, match="a PID needs"):
        process_fit.compare_pid(*settings)


def test_loops_are_paired_by_relative_gain_and_get_their_signs():
    plant = make_process([[([0.2], [8, 1], 1), ([-1], [10, 1], 1)], [([2], [6, 1], 1), ([0.3], [9, 1], 1)]])
    fit = ctg.learn_controller(*plant.record_log(make_binary_signal(1000, 5, 2)), structure="pid")
    assert [(pid.input, pid.output, pid.kp > 0) for pid in fit.pid] == [
        ("u1", "y2", True),
        ("u2", "y1", False),
    ]
    assert_allclose(plant.run_controller(fit.controller, 500, [1, -1], load=0.3)[0][-1], [1, -1], atol=1e-3)


def test_a_pid_stabilises_an_unstable_plant_through_the_output_that_has_a_steady_value():
    fit = ctg.learn_controller(*record_servo_log(), 1, 0.1, structure="pid")
    assert fit.pid[0].output == "y1"
    assert SERVO.is_stabilized_by(fit.controller)


def test_a_pid_needs_an_output_for_each_input():
    log = make_process([[([1], [8, 1], 0), ([1], [4, 1], 0)]]).record_log(make_binary_signal(300, 3, 2))
    with pytest.raises(ctg.InputError, match="as many outputs as inputs"):
        ctg.learn_controller(*log, structure="pid")


def test_a_pid_takes_over_a_steady_plant_without_moving_it(pid_fit):
    pid_fit.controller.reset(u=1.5)
    assert [pid_fit.controller.step(2.8, 2.8).item() for _ in range(50)] == pytest.approx([1.5] * 50)


def test_a_pid_does_not_wind_up(process, process_model):
    controller = ctg.design_controller(process_model, 1, 0.1, structure="pid", low=-1, high=1).controller
    y, _ = process.simulate(lambda t, y: controller.step(y, 10 if t < 500 else 0), 600, has_noise=False)
    assert abs(y[560:]).max() < 0.05
