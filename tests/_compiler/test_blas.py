"""The BLAS and LAPACK bindings against NumPy."""

import ctypes

import numpy as np
import pytest
import threadpoolctl
from llvmlite import binding
from numpy.testing import assert_allclose

from costtogo._compiler import blas
from costtogo._compiler.dispatch import kernel


@kernel
def call_gemm(mode, out, beta, alpha, a, b):
    if mode == 0:
        blas.gemm_nn(out, beta, alpha, a, b)
    elif mode == 1:
        blas.gemm_tn(out, beta, alpha, a, b)
    else:
        blas.gemm_nt(out, beta, alpha, a, b)


@kernel
def call_solve_right(rows, matrix):
    return blas.solve_right(rows, matrix)


@kernel
def call_is_positive_definite(matrix):
    return blas.is_positive_definite(matrix)


@kernel
def call_compute_eigenvalues(matrix, out):
    return blas.compute_eigenvalues(matrix, out)


@pytest.mark.parametrize("mode", range(3), ids=["nn", "tn", "nt"])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (2, 3, 5), (5, 3, 2), (1, 7, 4), (4, 1, 3), (33, 17, 1)]
)
def test_product_agrees_with_numpy(mode, m, k, n):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(m, k))
    b = rng.normal(size=(k, n))
    out = rng.normal(size=(m, n))
    expected = 0.5 * out - 2 * a @ b
    call_gemm(mode, out, 0.5, -2.0, a.T.copy() if mode == 1 else a, b.T.copy() if mode == 2 else b)
    assert_allclose(out, expected, atol=1e-13)


def test_product_with_zero_beta_ignores_uninitialised_output():
    out = np.full((2, 2), np.nan)
    call_gemm(0, out, 0.0, 1.0, np.eye(2), np.eye(2))
    assert_allclose(out, np.eye(2))


@pytest.mark.parametrize(("row_count", "n"), [(1, 1), (1, 4), (7, 3), (3, 7), (40, 20)])
def test_solve_right_agrees_with_numpy(row_count, n):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(row_count, n))
    matrix = rng.normal(size=(n, n))
    expected = rows @ np.linalg.inv(matrix)
    assert call_solve_right(rows, matrix)
    assert_allclose(rows, expected, atol=1e-10)


@pytest.mark.parametrize("matrix", [[[0.0]], [[1.0, 2], [2, 4]], np.diag([1.0, 0, 1])])
def test_solve_right_reports_a_singular_matrix(matrix):
    assert not call_solve_right(np.ones((2, len(matrix))), np.array(matrix))


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [([[2.0, 1], [1, 2]], True), ([[1.0, 1], [1, 1]], False), ([[1.0, 2], [2, 1]], False), ([[-1.0]], False)],
    ids=["definite", "singular", "indefinite", "negative"],
)
def test_is_positive_definite(matrix, expected):
    assert call_is_positive_definite(np.array(matrix)) == expected


@pytest.mark.parametrize("n", [1, 2, 5, 99, 100])  # the workspace grows at 100
def test_eigenvalues_agree_with_numpy(n):
    matrix = np.random.default_rng(0).normal(size=(n, n))
    expected = np.sort_complex(np.linalg.eigvals(matrix))
    eigenvalues = np.empty(n, complex)
    assert call_compute_eigenvalues(matrix, eigenvalues)
    assert_allclose(np.sort_complex(eigenvalues), expected, atol=1e-10)


@pytest.fixture
def ilp64_library():
    """Link new kernels to the OpenBLAS in NumPy's wheel, which has 64-bit integers."""
    libraries = [ctypes.CDLL(library["filepath"]) for library in threadpoolctl.threadpool_info()]
    libraries = [library for library in libraries if hasattr(library, "scipy_dgemm_64_")]
    if not libraries:
        pytest.skip("no OpenBLAS with 64-bit integers is loaded")
    addresses = {name: binding.address_of_symbol(f"costtogo_{name}") for name in ("dgemm", "dgesv")}
    for name in addresses:
        routine = getattr(libraries[0], f"scipy_{name}_64_")
        binding.add_symbol(f"costtogo_{name}", ctypes.cast(routine, ctypes.c_void_p).value)
    yield
    for name, address in addresses.items():
        binding.add_symbol(f"costtogo_{name}", address)


@pytest.mark.usefixtures("ilp64_library")
def test_bindings_work_with_64_bit_integers():
    @kernel
    def multiply_and_divide(out, a, b):
        blas.gemm_nn(out, 0.0, 1.0, a, b)
        return blas.solve_right(out, b)

    rng = np.random.default_rng(0)
    a = rng.normal(size=(3, 5))
    out = np.empty((3, 5))
    assert multiply_and_divide(out, a, rng.normal(size=(5, 5)))
    assert_allclose(out, a)
