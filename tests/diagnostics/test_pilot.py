import itertools
import math

import numpy as np
import pytest

import costtogo as ctg
from costtogo.diagnostics.pilot import PilotRuns
from costtogo.diagnostics.steady_state import SteadyState
from tests.diagnostics.problems import SCALAR_FEATURES, make_cycle

ONE_STATE = ctg.FiniteMDP([[1]], [1])


def test_the_measured_error_of_a_noise_free_run_is_exact():
    pilot = PilotRuns(SteadyState(ctg.TD([2], discount=0.5, step=0.01), ONE_STATE), root=np.array([1.0]))
    for sample_count, squared_error in itertools.islice(pilot.iterate_errors(), 10):
        assert squared_error == pytest.approx((2 * 0.98**sample_count) ** 2)  # 1 - αψ²(1 - γ) = 0.98


def test_a_diverged_run_has_an_infinite_error():
    pilot = PilotRuns(SteadyState(ctg.TD([2], discount=0.5, step=5), ONE_STATE), root=np.array([1.0]))
    *_, (_, squared_error) = pilot.iterate_errors()
    assert squared_error == math.inf


def test_runs_on_a_log_use_at_most_an_eighth_of_it():
    log = make_cycle(0.5).simulator().sample(800, rng=0)
    pilot = PilotRuns(SteadyState(ctg.LSTD(SCALAR_FEATURES, discount=0.9), log), root=np.zeros(1))
    *_, (sample_count, _) = pilot.iterate_errors()
    assert 100 / math.sqrt(2) < sample_count <= 100
