from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given
from hypothesis import strategies as st

from costtogo.control.loops import ClosedLoop, FrequencyGrid, compute_plant_responses
from costtogo.control.lqg import build_plain_observer
from costtogo.control.realization import compute_closed_loop_poles
from costtogo.control.regulator import RegulatorProblem
from tests.control.random_systems import expand_plant, make_random_plant


def design_optimal_law(plant):
    weights = np.eye(plant.output_count + plant.input_count)
    regulator = RegulatorProblem(plant, weights)
    feedback = regulator.build_feedback(regulator.solve(regulator.build_cost())[0])
    return build_plain_observer(plant, weights).build_law(feedback, plant.E)


def close_loop(law, plant):
    grid = FrequencyGrid.from_plant(plant, row_count=1000, refinement=2)
    return ClosedLoop(law, compute_plant_responses([plant], grid, has_noise=True), grid)


@given(st.integers(0, 2**32), st.floats(0, 4))
def test_nyquists_criterion_agrees_with_the_eigenvalues(seed, gain):
    plant = make_random_plant(seed)
    law = design_optimal_law(plant)
    changed_plant = replace(plant, B=gain * plant.B)
    radius = abs(compute_closed_loop_poles(changed_plant, law)[0])
    assume(abs(radius - 1) > 1e-3)
    assert close_loop(law, changed_plant).is_stable[0] == (radius < 1)


@given(st.integers(0, 2**32))
def test_the_noise_cost_of_the_optimal_law_is_that_of_the_riccati_equation(seed):
    plant = make_random_plant(seed, output_count=3)
    plant = replace(plant, A=plant.A[:3, :3], B=plant.B[:, :3], Bd=plant.Bd[:, :3], C=np.eye(3), E=np.eye(3))
    assume(abs(plant.poles).max() < 1.1)
    dense = expand_plant(plant)
    P = scipy.linalg.solve_discrete_are(dense.A, dense.B, dense.C.T @ dense.C, np.eye(plant.input_count))
    cost = close_loop(design_optimal_law(plant), plant).compute_noise_costs(np.eye(3 + plant.input_count))
    assert cost[0] == pytest.approx(np.trace(P[:3, :3] @ plant.noise_covariance), rel=0.01)


def test_step_costs_match_a_simulation(process_fit):
    analysis = process_fit.analysis
    problem = analysis.problem
    response = analysis.simulate_steps(2000)
    set_points, loads = analysis.steps
    steady_inputs = response.u[-1]
    y_errors = response.y - set_points
    expected = (y_errors**2).sum(axis=(0, 2)) + 0.1 * ((response.u - steady_inputs) ** 2).sum(axis=(0, 2))
    task = problem.task
    set_point_cost = analysis.loop.compute_set_point_cost(
        problem.weights, task.set_points.y, task.set_points.u
    )
    load_cost = analysis.loop.compute_load_cost(problem.weights, task.loads)
    assert steady_inputs[1] == pytest.approx(-loads[1])
    assert np.r_[set_point_cost, load_cost] == pytest.approx(expected, rel=0.005)
