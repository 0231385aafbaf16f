import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from costtogo._compiler.vectors import as_dense_vector
from costtogo.core.state import RunState
from costtogo.rules.inverse import RunningInverse, update_ridges


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_raising_ridges_gives_numpys_inverse_and_solution(seed, size):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(size, size)) + 2 * size * np.eye(size)
    b = rng.normal(size=(size, 2))
    inverse = RunningInverse.declare_state(RunState(), size, relative_ridge=1.0)
    inverse.ridges[:] = 1
    inverse.transposed[:] = np.linalg.inv(A + np.eye(size)).T.ravel()
    parameters = np.linalg.solve(A + np.eye(size), b)
    features = rng.uniform(2.1, 9, size)
    assert update_ridges(inverse, as_dense_vector(features), 1.0, parameters.reshape(-1))
    assert_allclose(inverse.transposed.reshape(size, size).T, np.linalg.inv(A + np.diag(features**2)))
    assert_allclose(parameters, np.linalg.solve(A + np.diag(features**2), b))
