import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg

# A cycle of three states, each of which is left with probability 1/2. The steady state is uniform.
CYCLE = ctg.FiniteMDP((np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2, [1, 0, 2])
FEATURES = [1, 2, 3]


# The expected minimisers solve the scalar normal equation of each measure.
@pytest.mark.parametrize(
    ("measure", "minimizer", "expected"),
    [
        ("projected_bellman_error", "theta", 2.545455),
        ("msbe", "msbe_theta", 1.261538),
        ("mstd", "mstd_theta", 0.721831),
        ("distance", "nearest_theta", 4.423351),
    ],
)
def test_error_measure_is_least_at_its_minimiser(measure, minimizer, expected):
    projection = ctg.project(CYCLE, FEATURES, discount=0.9)
    theta = getattr(projection, minimizer)
    assert_allclose(theta, expected, atol=1e-6)
    assert getattr(projection, measure)(theta + [[-0.01], [0], [0.01]]).argmin() == 1


def test_fixed_point_for_lambda_one_is_the_projection_of_the_true_value():
    projection = ctg.project(CYCLE, FEATURES, discount=0.9, lam=1)
    assert_allclose(projection.theta, projection.nearest_theta)


def test_moments_equal_their_definitions():
    projection = ctg.project(CYCLE, FEATURES, discount=0.9)
    assert_allclose(projection.A, 0.9 * 25 / 6 - 14 / 3)  # γE[ψψ⁺] - E[ψ²]
    assert_allclose(projection.b, -7 / 3)  # -E[ψc]


def test_negative_weight_is_rejected():
    with pytest.raises(ctg.InputError, match="weights must be 3 non-negative numbers"):
        ctg.project(CYCLE, FEATURES, discount=0.9, weights=[1, -1, 1])


@pytest.mark.parametrize("measure", ["projected_bellman_error", "msbe", "mstd", "distance"])
def test_masked_parameter_is_rejected(measure):
    with pytest.raises(ctg.InputError, match=r"theta\[0\] is nan"):
        getattr(ctg.project(CYCLE, FEATURES, discount=0.9), measure)(np.ma.array([1.0], mask=True))
