import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.control.conftest import record_heater_log
from tests.references.control import SERVO, TruePlant, fit_long_arx, make_process, record_servo_log

Y, U = record_servo_log()


def compute_excess_cost(fit, plant=SERVO):
    return plant.compute_excess_cost(fit.controller, np.eye(2), np.eye(1))


@pytest.mark.parametrize(("critic", "tolerance"), [("hdp", 0.01), ("DHP", 0.01), ("adhdp", 0.1)])
def test_a_clean_log_gives_a_nearly_optimal_gain(critic, tolerance):
    fit = ctg.learn_controller(*record_servo_log(4000), 1, 1, critic)
    assert fit.trusted
    assert compute_excess_cost(fit) < tolerance
    assert_allclose(np.poly(fit.poles), np.poly(SERVO.A - SERVO.B @ fit.controller.K), atol=0.02)


def test_the_model_free_critic_takes_integral_action():
    fit = ctg.learn_controller(*record_servo_log(4000), 1, 1, "adhdp", integral=True)
    assert SERVO.run_controller(fit.controller, 2000, [1, 0], load=0.5)[0][-1, 0] == pytest.approx(
        1, abs=1e-3
    )


def test_sensor_noise_gets_a_filter_unless_the_gain_is_static():
    plant = TruePlant(SERVO.A, SERVO.B, SERVO.C, 0.15, SERVO.process_noise)
    model = ctg.identify_plant(*record_servo_log(2000, plant=plant))
    assert compute_excess_cost(ctg.design_controller(model, 1, 1), plant) < 0.02
    assert ctg.design_controller(model, 1, 1, static=True).controller.A.shape == (0, 0)


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_units_and_offsets_do_not_change_the_gain(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-6, 6, 3)
    signals = (np.hstack([Y, U]) + rng.uniform(100, 1000, 3)) * scale
    K = ctg.learn_controller(signals[:, :2], signals[:, 2], scale[:2] ** -2, scale[2] ** -2).controller.K
    expected = ctg.learn_controller(Y + 100, U + 100, 1, 1).controller.K
    assert_allclose(K * scale[:2] / scale[2], expected, rtol=1e-4)


def test_outliers_and_missing_cells_are_survived_and_reported():
    y = Y.copy()
    y[[0, 100, 300, 301, 302, 999], 0] = 7, -999, 5, 5, 5, 4
    y[500, 1] = np.nan
    fit = ctg.learn_controller(y, U, 1, 1)
    assert fit.trusted
    assert compute_excess_cost(fit) < 0.02
    assert "spikes" in " ".join(fit.notes)


def test_several_exact_recordings_give_the_riccati_gain():
    plant = TruePlant(SERVO.A, SERVO.B, SERVO.C)
    y, u = zip(*(record_servo_log(30, seed=seed, plant=plant) for seed in range(4)), strict=True)
    assert_allclose(
        ctg.learn_controller(y, u, 1, 1).controller.K, ctg.dlqr(SERVO.A, SERVO.B, 1, 1).K, rtol=1e-4
    )


def test_a_saved_model_gives_the_same_controller(process_model, process_fit, tmp_path):
    process_model.save(tmp_path / "model.npz")
    fit = ctg.design_controller(ctg.load(tmp_path / "model.npz"), 1, 0.1, integral=True)
    assert_allclose(fit.controller.D, process_fit.controller.D)
    assert fit.to_dict()["logged_cost"] is None


def test_an_option_that_needs_the_log_says_so_for_a_loaded_model(process_model, tmp_path):
    process_model.save(tmp_path / "model.npz")
    with pytest.raises(ctg.InputError, match="static=True needs the log"):
        ctg.design_controller(ctg.load(tmp_path / "model.npz"), static=True)


def test_weights_are_learned_from_a_cost_column():
    cost = 2 * Y[:, 0] ** 2 + Y[:, 1] ** 2 + 0.5 * U[:, 0] ** 2 + 0.4 * Y[:, 0] * U[:, 0]
    fit = ctg.learn_controller(Y, U, cost=cost)
    assert_allclose(fit.weights, [[2, 0, 0.2], [0, 1, 0], [0.2, 0, 0.5]], atol=1e-8)
    assert_allclose(fit.controller.K, ctg.dlqr(SERVO.A, SERVO.B, [2, 1], 0.5, [0.2, 0]).K, rtol=0.1)
    assert fit.logged_cost == pytest.approx(cost.mean(), rel=0.01)


def test_the_default_weights_are_the_inverse_variances():
    assert_allclose(np.diag(ctg.learn_controller(Y, U).weights), 1 / np.hstack([Y, U]).var(axis=0))


@pytest.mark.parametrize("operating_point", [{}, {"y0": 29.5}, {"u0": 5.2}])
def test_the_operating_point_is_an_equilibrium_of_the_plant(operating_point):
    y, u, d = record_heater_log(saturation=5.5)
    c = ctg.learn_controller(y, u, disturbances=d, high=5.5, **operating_point).controller
    assert c.y0 == pytest.approx(2 * c.u0 + c.d0 + 20, abs=0.05)
    assert np.r_[c.y0, c.u0] == pytest.approx(
        [operating_point.get("y0", c.y0[0]), operating_point.get("u0", c.u0[0])]
    )


def test_outputs_that_cannot_be_held_together_get_a_note():
    assert "nearest equilibrium" in ctg.learn_controller(Y, U, y0=[0.1, 0.1]).notes[-1]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"critic": "td"}, "critic must be one of"),
        ({"structure": "mpc"}, "structure must be one of"),
        ({"max_sensitivity": 1}, r"max_sensitivity must be .*\(1, inf\]"),
        ({"max_sensitivity": np.nan}, "max_sensitivity must be"),
        ({"static": True, "integral": True}, "needs memory"),
        ({"structure": "pid", "critic": "adhdp"}, "excludes critic"),
        ({"Q": 1, "cost": U}, "not both"),
        ({"R": 0}, "R must give every input a positive weight"),
        ({"Q": 0}, "Q must give some output"),
        ({"rate": 0}, "rate must be positive"),
        ({"y0": [1]}, "y0 must have 2 entries"),
        ({"cost": np.sin(9 * Y[:, 0])}, "not close to a quadratic"),
    ],
)
def test_a_bad_option_names_its_cause(options, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        ctg.learn_controller(Y, U, **options)


def test_design_controller_refuses_what_is_not_a_model():
    with pytest.raises(ctg.InputError, match="must be a PlantModel"):
        ctg.design_controller(Y)


def read_measured_pair(directory, plant):
    """Two logs of one plant, and its number of outputs."""
    if plant == "heaters":
        columns = ["Temperature 1", "Temperature 2", "Heater 1", "Heater 2"]
        slow, fast = (
            ctg.read_log(directory / f"tclab_apmonitor/steps_{n}s.txt", columns).signals for n in (3, 1)
        )
        return slow, fast[::3], 2
    if plant == "motor":
        signals = ctg.read_log(directory / "dc_motor/DCmotor_prbs_open_exp.csv", ["y", "u"]).signals
        return *np.array_split(signals, 2), 1
    paths = sorted(directory.glob("tclab_notre_dame/validation*"))
    return *(ctg.read_log(path, ["T1", "T2", "Q1"]).signals for path in paths), 2


@pytest.mark.parametrize(
    ("plant", "has_integral"), [("heaters", True), ("motor", True), ("one_heater", False)]
)
def test_a_measured_log_gives_a_controller_that_is_robust_on_another(data_directory, plant, has_integral):
    signals, other_signals, p = read_measured_pair(data_directory / "logs", plant)
    fit = ctg.learn_controller(*np.hsplit(signals, [p]), integral=has_integral)
    assert fit.trusted
    assert fit_long_arx(*np.hsplit(other_signals, [p])).compute_peak_sensitivity(fit.controller) < 2


def test_the_measured_rotary_pendulum_is_trusted_and_stable_on_another_run(data_directory):
    paths = sorted(data_directory.glob("logs/rotary_pendulum/*.csv"))
    signals, other_signals = (ctg.read_log(path, ["theta", "alpha", "plant_input"]).signals for path in paths)
    fit = ctg.learn_controller(*np.hsplit(signals, [2]), low=-10, high=10)
    assert fit.trusted
    assert fit_long_arx(other_signals[:, :2], other_signals[:, 2:].clip(-10, 10), 50).is_stabilized_by(
        fit.controller
    )


def test_a_measured_swing_up_is_not_trusted(data_directory):
    for path in data_directory.glob("logs/pendulum/*.csv"):
        signals = ctg.read_log(path, ["position", "velocity", "torque"]).signals
        assert not ctg.learn_controller(*np.hsplit(signals, [2])).trusted


def test_the_default_operating_point_lies_within_a_log_that_warms_up():
    y, u = make_process([[([1], [20, 1], 8)]]).record_log(np.repeat([0.0, 1, -1, 0], 200)[:, None])
    y += 8 * np.exp(-np.arange(800) / 600)[:, None]
    assert y.min() < ctg.learn_controller(y, u, integral=True).controller.y0 < y.max()
