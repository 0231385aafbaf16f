"""The experiment that a refusal asks for leads to a trusted controller."""

import shlex

import numpy as np
import pytest

import costtogo as ctg
from costtogo.control.experiment import Experiment
from tests.references.control import SERVO, SERVO_GAIN, make_binary_signal, make_process

SLOW_PLANT = make_process([[([1], [60, 1], 5)]], sensor_noise=0.3)
TWO_INPUT_PLANT = make_process(
    [[([1], [8, 1], 0), ([0.5], [5, 1], 1)], [([0.3], [6, 1], 1), ([1], [9, 1], 0)]], 0.05
)
ILL_CONDITIONED_PLANT = make_process(
    [[([1], [20, 1], 0), ([0.99], [10, 1], 0)], [([0.99], [10, 1], 0), ([1], [20, 1], 0)]], sensor_noise=0.1
)


def record_curved_log(signal, seed):
    """y⁺ = 0.5 y + 0.5 u + u², with a static curve that reverses its slope at u = -0.25."""
    return make_process([[([1], [1.5, 1], 0)]], 0.002).record_log(signal + 2 * signal**2, seed=seed)[
        0
    ], signal


def make_recorder(plant, gain=None):
    return lambda signal, seed: plant.record_log(signal, gain, seed)


SCENARIOS = {
    "feedback_alone": (make_recorder(SERVO, SERVO_GAIN), np.zeros((1000, 1)), "does not measurably move"),
    "signal_too_fast": (
        make_recorder(SLOW_PLANT),
        0.3 * make_binary_signal(400, 1),
        "does not measurably move",
    ),
    "one_weak_input": (
        make_recorder(TWO_INPUT_PLANT),
        make_binary_signal(400, 4, 2) * [1, 0.01],
        "'u2' does not measurably move",
    ),
    "steady_gain": (
        make_recorder(ILL_CONDITIONED_PLANT),
        make_binary_signal(300, 2, 2),
        "steady gain too uncertain",
    ),
    "nonlinear": (record_curved_log, np.random.default_rng(0).normal(size=(1000, 1)), "No one linear model"),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_next_experiment_leads_to_a_trusted_controller(name):
    record_log, first_signal, expected_message = SCENARIOS[name]
    refused = ctg.learn_controller(*record_log(first_signal, 0), 1, 1, integral=True)
    assert expected_message in refused.reasons[0]
    log = record_log(refused.experiment.generate_signal(), 1)
    assert ctg.learn_controller(*log, 1, 1, integral=True).reasons == []


def test_an_experiment_at_the_operating_point_leads_to_a_trusted_controller(process, process_model):
    refused = ctg.design_controller(process_model, y0=10)
    log = process.record_log(5 + refused.experiment.generate_signal())
    assert ctg.learn_controller(*log, y0=10).trusted


def test_the_printed_command_writes_the_same_signal(run_cli, tmp_path):
    experiment = Experiment(("flow, hot", "valve's lift"), (2.0, 0.5), 400, 5)
    _, *arguments = shlex.split(str(experiment).partition("(")[2].removesuffix(")."))
    assert run_cli(*arguments, "--out", tmp_path / "signal.csv")[0] == 0
    signal = ctg.read_log(tmp_path / "signal.csv", experiment.inputs).signals
    assert np.array_equal(signal, experiment.generate_signal())
