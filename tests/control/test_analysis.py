import control
import numpy as np
import pytest

import costtogo as ctg
from tests.references.control import SERVO, record_servo_log


@pytest.fixture(scope="module")
def servo_fit():
    return ctg.learn_controller(*record_servo_log(20_000), 1, 1, dt=1)


def build_open_loop(fit):
    return -fit.controller.to_statespace() * control.ss(SERVO.A, SERVO.B, SERVO.C, 0, 1)


def test_margins_match_python_control(servo_fit):
    loop = build_open_loop(servo_fit)
    frequencies = np.geomspace(1e-4, np.pi - 1e-6, 1000)
    _, phase, _, _, crossover, _ = control.stability_margins(control.frd(loop, frequencies))
    (margins,) = servo_fit.margins
    expected = phase, np.radians(phase) / crossover, control.disk_margins(loop, frequencies)[0]
    assert (margins.phase, margins.delay, margins.disk) == pytest.approx(expected, rel=0.03)


def test_the_loop_becomes_unstable_at_the_gain_margin(servo_fit):
    loop = servo_fit.margins[0].gain_high * build_open_loop(servo_fit)
    below, above = (abs(control.feedback(factor * loop).poles()).max() for factor in (0.95, 1.05))
    assert below < 1 < above


def test_the_predicted_cost_is_that_of_the_riccati_equation(servo_fit):
    expected = SERVO.process_noise**2 * np.trace(ctg.dlqr(SERVO.A, SERVO.B, 1, 1).P)
    assert servo_fit.predicted_cost == pytest.approx(expected, rel=0.05)


def test_the_set_point_figures_match_the_true_plant(process, pid_fit):
    y = process.run_controller(pid_fit.controller, 300, [1])[0][:, 0]
    (response,) = pid_fit.set_point_responses
    assert response.settling_time == pytest.approx(0.5 * (np.flatnonzero(abs(y - 1) > 0.05)[-1] + 1), abs=1)
    assert (response.overshoot, response.steady_state_error) == pytest.approx((y.max() - 1, 0), abs=0.01)


def test_the_load_figures_match_the_true_plant(process, process_fit):
    (response,) = process_fit.load_responses
    y = process.run_controller(process_fit.controller, 300, [0], response.size)[0][:, 0]
    assert response.peak_error == pytest.approx(y.max(), rel=0.03)
    assert response.recovery_time == pytest.approx(
        0.5 * (np.flatnonzero(abs(y) > 0.05 * y.max())[-1] + 1), abs=1
    )


def test_without_integral_action_a_load_leaves_an_error(process, process_model):
    fit = ctg.design_controller(process_model, 1, 0.1)
    (response,) = fit.load_responses
    y = process.run_controller(fit.controller, 300, [0], response.size)[0]
    assert response.steady_state_error == pytest.approx(y[-1, 0], rel=0.05)


def test_an_output_without_a_steady_value_has_no_set_point_response(servo_fit):
    assert [response.output for response in servo_fit.set_point_responses] == ["y1"]
