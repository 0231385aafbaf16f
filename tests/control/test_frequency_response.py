import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from costtogo.control.frequency_response import DelaySystem, compute_frequency_response


@given(st.integers(0, 2**32))
def test_response_and_characteristic_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    n, p, m, lag_count = rng.integers(1, 6, size=4)
    is_used = rng.random((lag_count, 1, m)) < 0.6
    A = rng.normal(size=(n, n))
    B = is_used * rng.normal(size=(lag_count, n, m))
    C = rng.normal(size=(p, n))
    D = is_used[::-1] * rng.normal(size=(lag_count, p, m))
    points = np.exp(1j * rng.uniform(0, np.pi, 5))
    result = compute_frequency_response(DelaySystem(A, B, C, D), points)
    for z, response, characteristic in zip(points, *result, strict=True):
        terms = [z**-k * (C @ np.linalg.solve(z * np.eye(n) - A, B[k]) + D[k]) for k in range(lag_count)]
        assert_allclose(response, sum(terms), atol=1e-9)
        assert_allclose(
            characteristic, np.prod([1 - pole / z for pole in np.linalg.eigvals(A) if abs(pole) > 0.9])
        )
