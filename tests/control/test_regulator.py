import numpy as np
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from costtogo.control.regulator import RegulatorProblem
from tests.control.random_systems import expand_plant, make_random_plant


@given(st.integers(0, 2**32), st.booleans())
def test_the_predictor_gain_equals_scipys_gain_on_the_plant_with_delay_states(seed, has_cross_weight):
    plant = make_random_plant(seed)
    p = plant.output_count
    weights = np.eye(p + plant.input_count)
    weights[0, -1] = weights[-1, 0] = 0.3 * has_cross_weight
    regulator = RegulatorProblem(plant, weights)
    feedback = regulator.build_feedback(regulator.solve(regulator.build_cost())[0])

    dense = expand_plant(plant)
    A = dense.A
    B = dense.B
    C = dense.C
    N = C.T @ weights[:p, p:]
    P = scipy.linalg.solve_discrete_are(A, B, C.T @ C, weights[p:, p:], s=N)
    expected = np.linalg.solve(weights[p:, p:] + B.T @ P @ B, B.T @ P @ A + N.T)
    assert_allclose(np.hstack([feedback.state_gain, *feedback.input_gain[1:]]), expected, atol=1e-6)
