"""SciPy's BLAS and LAPACK for compiled code, on C-ordered float64 matrices.

Numba's own wrappers allocate and copy on each call, take seconds to compile, and reject real matrices with
complex eigenvalues. Fortran reads a C-ordered matrix as its transpose, so the operands below are swapped.

SciPy can be built with 32-bit or 64-bit BLAS integers. Every integer here has 64 bits, and outputs start as zero.
On a little-endian machine a 32-bit library uses their low halves, so the same cached code serves both builds.
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import get_cython_function_address, intrinsic

from costtogo._compiler.dispatch import helper
from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.errors import CostToGoError

if sys.byteorder != "little":
    raise CostToGoError("the BLAS bindings need a little-endian machine, but this one is big-endian")

# Fortran's option characters.
_NO = ord("N")
_TRANSPOSE = ord("T")
_UPPER = ord("U")
_MIN_BLOCKED_SIZE = 100  # dgeev gains from its blocked algorithm on matrices with at least this many rows


def _make_pointer(
    context: BaseContext, builder: ir.IRBuilder, value_type: types.Type, value: ir.Value
) -> ir.Value:
    """Emit the address of an argument, since Fortran takes all of them by reference."""
    if isinstance(value_type, types.Array):
        pointer = context.make_array(value_type)(context, builder, value).data
    else:
        # A character is passed as an integer too: the routine reads its first byte.
        fortran_type = types.float64 if isinstance(value_type, types.Float) else types.int64
        pointer = cgutils.alloca_once_value(builder, context.cast(builder, value, value_type, fortran_type))
    return builder.bitcast(pointer, cgutils.voidptr_t)


def _bind_routine(library: str, name: str) -> Callable[[tuple[object, ...]], None]:
    """Make an intrinsic that calls the Fortran routine `name` with a tuple of arguments."""
    symbol = f"costtogo_{name}"  # linked by name, since an address could not be cached
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def emit_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        pointers = [_make_pointer(context, builder, *argument) for argument in arguments]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)
        return context.get_dummy_value()

    @intrinsic
    def call_routine(typing_context: Context, arguments: types.Type) -> tuple[Signature, object]:
        return types.none(arguments), emit_call

    return call_routine


_dgemm = _bind_routine("blas", "dgemm")
_dgesv = _bind_routine("lapack", "dgesv")
_dpotrf = _bind_routine("lapack", "dpotrf")
_dgeev = _bind_routine("lapack", "dgeev")


@helper
def _multiply_matrices(
    out: FloatArray, beta: float, alpha: float, a: FloatArray, a_mode: np.intp, b: FloatArray, b_mode: np.intp
) -> None:
    """The modes are not literals, for each of which Numba would compile another copy."""
    m, n = out.shape
    k = a.shape[1] if a_mode == _NO else a.shape[0]
    _dgemm((b_mode, a_mode, n, m, k, alpha, b, b.shape[1], a, a.shape[1], beta, out, n))


@helper
def gemm_nn(out: FloatArray, beta: float, alpha: float, a: FloatArray, b: FloatArray) -> None:
    """Set out = beta·out + alpha·a b."""
    _multiply_matrices(out, beta, alpha, a, np.intp(_NO), b, np.intp(_NO))


@helper
def gemm_tn(out: FloatArray, beta: float, alpha: float, a: FloatArray, b: FloatArray) -> None:
    """Set out = beta·out + alpha·a'b."""
    _multiply_matrices(out, beta, alpha, a, np.intp(_TRANSPOSE), b, np.intp(_NO))


@helper
def gemm_nt(out: FloatArray, beta: float, alpha: float, a: FloatArray, b: FloatArray) -> None:
    """Set out = beta·out + alpha·a b'."""
    _multiply_matrices(out, beta, alpha, a, np.intp(_NO), b, np.intp(_TRANSPOSE))


@helper
def solve_right(rows: FloatArray, matrix: FloatArray) -> bool:
    """Set rows = rows·matrix⁻¹, overwriting `matrix`. Return False if it is singular."""
    n = len(matrix)
    integers = np.zeros(n + 1, np.int64)  # the pivots, then the status code
    _dgesv((n, len(rows), matrix, n, integers, rows, n, integers[n:]))
    return integers[n] == 0


@helper
def is_positive_definite(matrix: FloatArray) -> bool:
    """Test a symmetric matrix by its Cholesky factorisation, which overwrites it."""
    status = np.zeros(1, np.int64)
    _dpotrf((_UPPER, len(matrix), matrix, len(matrix), status))
    return status[0] == 0


@helper
def compute_eigenvalues(matrix: FloatArray, out: ComplexArray) -> bool:
    """Write the eigenvalues of a finite matrix, which is overwritten, to `out`. Return False on failure."""
    n = len(matrix)
    work_size = 4 * n if n < _MIN_BLOCKED_SIZE else 80 * n + 5000
    storage = np.empty(2 * n + work_size)
    real = storage[:n]
    imaginary = storage[n : 2 * n]
    work = storage[2 * n :]
    status = np.zeros(1, np.int64)
    _dgeev((_NO, _NO, n, matrix, n, real, imaginary, work, 1, work, 1, work, work_size, status))
    for i in range(n):
        out[i] = complex(real[i], imaginary[i])
    return status[0] == 0
