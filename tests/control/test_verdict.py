import numpy as np
import pytest
import scipy.signal

import costtogo as ctg
from tests.control.conftest import record_heater_log
from tests.references.control import TruePlant, make_binary_signal, make_process, record_servo_log

FAST_PLANT = TruePlant(
    np.array([[1.3, 0.4], [-0.9, 0.2]]), np.array([[1.0], [0.3]]), np.eye(2), process_noise=0.03
)


def record_shifted_log(shift, seed):
    """The input of row t is logged in row t + shift."""
    signal = np.random.default_rng([seed, 1]).normal(size=(500, 1))
    y, u = FAST_PLANT.record_log(signal, (0.3, 0.1), seed)
    return y[1:-1], np.roll(u, shift)[1:-1]


def test_a_log_without_excitation_is_refused_for_that_reason_alone():
    (reason,) = ctg.learn_controller(*record_servo_log(dither=0), 1, 1).reasons
    assert "'u1' does not measurably move" in reason
    assert "costtogo excite" in reason


def test_an_input_from_another_log_is_refused():
    fit = ctg.learn_controller(record_servo_log()[0], record_servo_log(seed=1)[1], 1, 1, integral=True)
    assert "does not measurably move" in fit.reasons[0]


def test_an_operating_point_outside_the_log_is_refused(process_model):
    fit = ctg.design_controller(process_model, y0=5)
    assert "outside the log: it has 'y1' at 5" in fit.reasons[0]


def test_an_operating_point_beyond_the_input_limits_is_refused():
    y, u, d = record_heater_log()
    assert "beyond its limits" in ctg.learn_controller(y, u, disturbances=d, y0=40, high=8).reasons[0]


def test_a_model_that_cannot_simulate_the_log_is_refused():
    log = make_process([[([1], [5, 1], 45)]]).record_log(make_binary_signal(3000, 40))
    assert not ctg.learn_controller(*log, dead_time=0, order=1).trusted


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize("seed", range(2))
def test_an_input_a_row_off_is_refused_or_survived(shift, seed):
    fit = ctg.learn_controller(*record_shifted_log(shift, seed), 10, 1)
    assert not fit.trusted or FAST_PLANT.is_stabilized_by(fit.controller)


def test_a_late_input_gets_one_diagnosis_whose_option_mends_it():
    log = record_shifted_log(1, 0)
    (reason,) = ctg.learn_controller(*log, 10, 1).reasons
    assert "--input-shift -1" in reason
    assert "feedthrough" in reason
    assert "row early" not in reason
    fit = ctg.learn_controller(*log, 10, 1, input_shift=-1)
    assert fit.trusted
    assert FAST_PLANT.is_stabilized_by(fit.controller)


def test_a_dead_zone_is_named():
    rng = np.random.default_rng(0)
    servo = make_process([[([0.05], [20, 1, 0], 0)]], sensor_noise=1e-3)
    signal = np.repeat(rng.uniform(-1, 1, 300), 10)
    commands = []

    def compute_input(t, y):
        commands.append(np.clip(signal[t] - 0.5 * y[0], -1, 1))
        return np.sign(commands[-1]) * max(abs(commands[-1]) - 0.05, 0)

    y, _ = servo.simulate(compute_input, len(signal))
    fit = ctg.learn_controller(y, np.array(commands), integral=True)
    assert "dead zone" in " ".join(fit.notes)
    assert "does not cover a limit cycle" in fit.notes[-1]


@pytest.mark.parametrize("is_smooth", [True, False])
def test_a_loop_that_acts_above_the_excited_band_gets_a_note(is_smooth):
    signal = make_binary_signal(3000, 20)
    if is_smooth:
        signal = scipy.signal.lfilter(*scipy.signal.butter(6, 0.02), signal, axis=0)
    fit = ctg.learn_controller(*make_process([[([1], [20, 1], 0)]]).record_log(signal), integral=True)
    assert any("A resonance there would not show" in note for note in fit.notes) == is_smooth


def record_unstable_log(dead_time):
    """A pole at 1.05 with a dead time, under a predictor."""
    plant = make_process([[([1], [20, -1], dead_time)]], sensor_noise=0.001)
    signal = make_binary_signal(1500, 3)
    gain = ctg.dlqr(plant.A, plant.B, plant.C.T @ plant.C, 1).K
    state = np.zeros(len(plant.A))

    def compute_input(t, y):
        state[0] += (y[0] - plant.C[0] @ state) / plant.C[0, 0]
        u = signal[t] - gain @ state
        state[:] = plant.A @ state + plant.B @ u
        return u

    return plant.simulate(compute_input, len(signal))


def test_a_plant_that_does_not_allow_the_limit_comes_near_it_with_a_note():
    fit = ctg.learn_controller(*record_unstable_log(17), 1, 1)
    least_peak = np.exp(18 / 20)  # |T| >= exp(delay × pole), and |S| >= |T| - 1
    assert fit.trusted
    assert least_peak - 1 < fit.peak_sensitivity < 1.3 * (least_peak + 1)
    assert "No controller of this structure" in fit.notes[-1]


def test_a_peak_sensitivity_above_four_is_refused_unless_margins_are_waived():
    model = ctg.identify_plant(*record_unstable_log(36))
    assert "margins are too small" in ctg.design_controller(model, 1, 1).reasons[0]
    fit = ctg.design_controller(model, 1, 1, max_sensitivity=np.inf)
    assert fit.trusted
    assert "margins were not checked" in " ".join(str(fit).split())


def test_another_log_of_the_same_plant_passes_validation(process, process_fit):
    fit = process_fit.validate(*process.record_log(make_binary_signal(500, 8, seed=1), seed=1))
    assert fit.trusted
    assert fit.to_dict()["validation_fit"][0] > 0.95


def test_a_log_of_another_plant_fails_validation(process_fit):
    log = make_process([[([0.7], [10, 1], 12)]]).record_log(make_binary_signal(500, 8, seed=1))
    assert "does not carry over" in process_fit.validate(*log).reasons[0]


def test_the_headline_counts_the_plants_that_were_checked(process_fit):
    assert "stable on 120 of 120 linear plants" in str(process_fit)


def test_only_a_two_level_input_gets_a_note_that_linearity_was_not_checked(process_fit, heater_fit):
    assert "Only two values of 'u1'" in process_fit.notes[-1]
    assert "Only two values" not in " ".join(heater_fit.notes)
