import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from tests.references.learning import solve_riccati_with_scipy

PLANT = ctg.LinearQuadratic([[3, 1], [0, 0]], [0, 1], 1, 1)


@pytest.mark.parametrize("function", ["V", "Q"])
@pytest.mark.parametrize("step", [1, 0.3])
def test_the_mean_recursion_goes_from_the_state_cost_to_the_riccati_solution(function, step):
    iterates = ctg.mean_recursion(PLANT.A, PLANT.B, 1, 1, sweeps=300, step=step, function=function)
    assert_allclose(iterates.P[0], step * np.eye(2))
    assert_allclose(iterates.P[-1], solve_riccati_with_scipy(PLANT)[1])
