"""The SIMD intrinsics against NumPy, for every remainder length and alignment."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from costtogo._compiler.dispatch import kernel
from costtogo._compiler.simd import copy_aligned, simd_axpby, simd_dot

SIZES = range(26)  # from no full vector to three
OFFSET_PAIRS = list(itertools.product(range(9), repeat=2))


@kernel
def call_dot(x, x_offset, y, y_offset, size):
    return simd_dot(x, x_offset, y, y_offset, size)


@kernel
def call_axpby(y, y_offset, beta, x, x_offset, alpha, size):
    simd_axpby(y, y_offset, beta, x, x_offset, alpha, size)


def make_operands():
    """Return integer-valued vectors, whose products and sums are exact in any order."""
    return np.random.default_rng(0).integers(1, 100, (2, 40)).astype(float)


@pytest.mark.parametrize("size", SIZES)
def test_dot_agrees_with_numpy(size):
    x, y = make_operands()
    for x_offset, y_offset in OFFSET_PAIRS:
        assert call_dot(x, x_offset, y, y_offset, size) == x[x_offset:][:size] @ y[y_offset:][:size]


@pytest.mark.parametrize("size", SIZES)
def test_axpby_changes_only_its_range(size):
    for x_offset, y_offset in OFFSET_PAIRS:
        x, y = make_operands()
        expected = y.copy()
        expected[y_offset:][:size] = 0.5 * y[y_offset:][:size] - 3 * x[x_offset:][:size]
        call_axpby(y, y_offset, 0.5, x, x_offset, -3.0, size)
        assert_array_equal(y, expected)


def test_offset_into_a_matrix_is_a_flat_index():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3, 13))
    vector = rng.normal(size=13)
    assert_allclose(call_dot(matrix, 2 * 13, vector, 0, 13), matrix[2] @ vector, rtol=1e-14)


@pytest.mark.parametrize("shape", [(1,), (7,), (8,), (3, 5), (1000,)])
def test_aligned_copy_starts_on_a_cache_line(shape):
    values = np.random.default_rng(0).normal(size=shape)
    copies = [copy_aligned(values) for _ in range(20)]  # all are kept, so their addresses differ
    for copy in copies:
        assert copy.ctypes.data % 64 == 0
        assert_array_equal(copy, values.ravel())
