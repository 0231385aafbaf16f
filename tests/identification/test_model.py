"""`lag_model` is identified from 2 e^(-30 s) / (5 s + 1), in samples of 0.5 s, around y = 20 and u = 5."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.plants import record_closed_loop, record_process, simulate_channel

STEP = np.ones(100)


def test_a_simulation_from_a_given_input_matches_the_plant(lag_model):
    expected = 18 + simulate_channel([2], [5, 1], 30, 2 * STEP)
    assert_allclose(lag_model.simulate(6 * STEP, initial_input=4)[:, 0], expected, atol=0.01)


def test_a_simulation_starts_at_the_mean_of_the_log(lag_model, lag_log):
    assert lag_model.simulate(6 * STEP)[0, 0] == pytest.approx(20 + 2 * (lag_log[1].mean() - 5), abs=0.01)


def test_a_simulated_integrator_ramps():
    model = ctg.identify_plant(*record_closed_loop(1.0, 0.03, 10, 1.0))
    assert_allclose(np.diff(model.simulate(STEP[:40])[11:, 0]), 0.03, rtol=0.05)


def test_a_simulation_applies_the_input_shift(lag_log):
    model = ctg.identify_plant(*lag_log, input_shift=10)
    assert model.dead_time.item() == 20
    assert_allclose(
        model.simulate(6 * STEP, initial_input=5)[:, 0],
        20 + simulate_channel([2], [5, 1], 30, STEP),
        atol=0.01,
    )


@pytest.mark.parametrize(
    ("u", "expected_message"), [(np.ones((5, 2)), r"shape \(rows, 1\)"), ([1, np.nan], "finite")]
)
def test_a_simulation_refuses_bad_inputs(lag_model, u, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        lag_model.simulate(u)


def test_the_fit_on_another_log_is_limited_only_by_its_noise(lag_model):
    y, u = record_process([2], [5, 1], 30, noise=0.1, seed=1)
    assert lag_model.compute_fit(y, u).item() == pytest.approx(1 - 0.1 / y.std(), abs=0.005)


def test_the_fit_on_a_plant_of_twice_the_gain_is_a_half(lag_model):
    assert lag_model.compute_fit(*record_process([4], [5, 1], 30, seed=1)).item() == pytest.approx(
        0.5, abs=0.02
    )


def test_a_log_of_another_plant_fails_validation(lag_model):
    assert "validation log" in lag_model.validate(*record_process([-2], [5, 1], 30)).problems[0]


def test_a_log_at_a_longer_sample_time_is_refused(lag_model, lag_log):
    with pytest.raises(ctg.InputError, match=r"the model's sample time is 0\.5 s"):
        lag_model.compute_fit(*lag_log, time=np.arange(1500))


def test_a_log_with_other_signals_is_refused(lag_model, lag_log):
    with pytest.raises(ctg.InputError, match=r"but the log has \(1, 1, 1\)"):
        lag_model.compute_fit(*lag_log, disturbances=lag_log[1])


def test_python_control_gets_the_step_response_in_the_units_of_the_log(lag_model):
    control = pytest.importorskip("control")
    system = lag_model.to_statespace()
    response = control.step_response(system, 0.5 * np.arange(100))
    assert (system.dt, system.input_labels, system.output_labels) == (0.5, ["valve"], ["level"])
    assert_allclose(response.outputs, simulate_channel([2], [5, 1], 30, STEP), atol=0.01)


def test_a_loaded_model_has_the_same_results(lag_model, lag_log, tmp_path):
    lag_model.save(tmp_path / "model.npz")
    loaded = ctg.load(tmp_path / "model.npz")
    assert loaded.to_dict() == lag_model.to_dict()
    assert_allclose(loaded.compute_fit(*lag_log), lag_model.compute_fit(*lag_log))


def test_the_printed_model_is_in_seconds(lag_model):
    text = " ".join(str(lag_model).split())
    assert "valve -> level: gain 2" in text
    assert "time constant 2.5 s" in text
    assert "dead time 15 s" in text


def test_an_infinite_gain_is_null_in_json():
    results = ctg.identify_plant(*record_closed_loop(1.0, 0.03, 0, 1.0, row_count=600)).to_dict()
    assert json.loads(json.dumps(results, allow_nan=False))["steady_gain"] == [[None]]
