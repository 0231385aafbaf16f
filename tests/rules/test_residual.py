from numpy.testing import assert_allclose

import costtogo as ctg


def test_one_residual_gradient_step():
    # By hand: D = 2 + 0.5·3 - 3, and θ = (1, 1) + 0.1·D·((1, 2) - 0.5·(3, 0)).
    method = ctg.MSTD([[1, 2], [3, 0]], discount=0.5, step=0.1, initial=[1, 1])
    assert_allclose(ctg.fit(method, ctg.Transitions([0], [2.0], [1])).theta, [0.975, 1.1])
