"""Dense dot and axpby operations in explicit SIMD vectors of eight float64 values.

LLVM's vectoriser pays off only on long arrays, and sums only under a fast-math flag that makes the rounding
depend on the surrounding code. Arrays must be contiguous, and no bounds are checked.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from costtogo._utils.types import Array, FloatArray

_LANE_COUNT = 8  # one cache line
_SCALAR = ir.DoubleType()
_VECTOR = ir.VectorType(_SCALAR, _LANE_COUNT)
_INT32 = ir.IntType(32)

#: Emits one iteration, given the type that it loads (_VECTOR or _SCALAR) and a pointer into each array.
type _LoopBody = Callable[[ir.Type, list[ir.Value]], None]


def copy_aligned(values: Array) -> FloatArray:
    """Return a flat float64 copy that starts on a cache line, so that no vector load spans two."""
    storage = np.empty(values.size + _LANE_COUNT)
    address = storage.__array_interface__["data"][0]
    start = -address // storage.itemsize % _LANE_COUNT
    copy = storage[start : start + values.size]
    copy[:] = values.reshape(-1)
    return copy


def _emit_address(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Type, array: ir.Value, offset: ir.Value
) -> ir.Value:
    """Emit the address of array.flat[offset]."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _disable_loop_transformations(builder: ir.IRBuilder) -> None:
    """Tell LLVM neither to unroll nor to vectorise the loop that was emitted last."""
    module = builder.module
    no_unrolling = module.add_metadata(["llvm.loop.unroll.disable"])
    no_vectorization = module.add_metadata(["llvm.loop.isvectorized", _INT32(1)])
    loop_id = module.add_metadata([f"loop {len(module.metadata)}"])
    loop_id.operands = (loop_id, no_unrolling, no_vectorization)  # LLVM requires the self-reference
    body = next(block for block in reversed(builder.function.blocks) if block.name.startswith("for.body"))
    body.terminator.set_metadata("llvm.loop", loop_id)


def _emit_loops(
    builder: ir.IRBuilder, size: ir.Value, addresses: list[ir.Value], emit_body: _LoopBody
) -> None:
    """Emit a loop over the full vectors, and then a scalar loop over the remainder."""
    index_type = size.type
    vectorized_size = builder.and_(size, index_type(-_LANE_COUNT))
    loops = [
        (_VECTOR, index_type(0), vectorized_size, _LANE_COUNT),
        (_SCALAR, vectorized_size, size, 1),
    ]
    for value_type, start, stop, stride in loops:
        with cgutils.for_range_slice(builder, start, stop, index_type(stride)) as (index, _):
            elements = [builder.gep(address, [index]) for address in addresses]
            emit_body(value_type, [builder.bitcast(element, value_type.as_pointer()) for element in elements])
        _disable_loop_transformations(builder)


def _emit_load(builder: ir.IRBuilder, pointer: ir.Value, value_type: ir.Type) -> ir.Value:
    return builder.load(pointer, align=8, typ=value_type)


def _emit_multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """Emit a·b + c, fused where the processor supports it."""
    suffix = f"v{_LANE_COUNT}f64" if a.type == _VECTOR else "f64"
    prototype = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.fmuladd.{suffix}")
    return builder.call(function, [a, b, c])


def _emit_shuffle(builder: ir.IRBuilder, vector: ir.Value, lanes: Sequence[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def _emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value, value_type: ir.Type) -> ir.Value:
    if value_type is _SCALAR:
        return scalar
    return _emit_shuffle(builder, builder.insert_element(_VECTOR(None), scalar, _INT32(0)), [0] * _LANE_COUNT)


def _emit_lane_sum(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    while vector.type.count > 1:
        half = vector.type.count // 2
        low_lanes = _emit_shuffle(builder, vector, range(half))
        high_lanes = _emit_shuffle(builder, vector, range(half, 2 * half))
        vector = builder.fadd(low_lanes, high_lanes)
    return builder.extract_element(vector, _INT32(0))


def _emit_dot(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    x, x_offset, y, y_offset, size = arguments
    x_address = _emit_address(context, builder, signature.args[0], x, x_offset)
    y_address = _emit_address(context, builder, signature.args[2], y, y_offset)
    vector_sum = cgutils.alloca_once_value(builder, _VECTOR(None))
    scalar_sum = cgutils.alloca_once_value(builder, _SCALAR(None))

    def emit_body(value_type: ir.Type, pointers: list[ir.Value]) -> None:
        accumulator = vector_sum if value_type is _VECTOR else scalar_sum
        x_value = _emit_load(builder, pointers[0], value_type)
        y_value = _emit_load(builder, pointers[1], value_type)
        builder.store(_emit_multiply_add(builder, x_value, y_value, builder.load(accumulator)), accumulator)

    _emit_loops(builder, size, [x_address, y_address], emit_body)
    return builder.fadd(_emit_lane_sum(builder, builder.load(vector_sum)), builder.load(scalar_sum))


def _emit_axpby(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    y, y_offset, beta, x, x_offset, alpha, size = arguments
    y_address = _emit_address(context, builder, signature.args[0], y, y_offset)
    x_address = _emit_address(context, builder, signature.args[3], x, x_offset)

    def emit_body(value_type: ir.Type, pointers: list[ir.Value]) -> None:
        y_value = _emit_load(builder, pointers[0], value_type)
        x_value = _emit_load(builder, pointers[1], value_type)
        scaled_y = builder.fmul(y_value, _emit_broadcast(builder, beta, value_type))
        result = _emit_multiply_add(builder, x_value, _emit_broadcast(builder, alpha, value_type), scaled_y)
        builder.store(result, pointers[0], align=8)

    _emit_loops(builder, size, [y_address, x_address], emit_body)
    return context.get_dummy_value()


@intrinsic
def simd_dot(
    typing_context: Context,
    x: types.Type,
    x_offset: types.Type,
    y: types.Type,
    y_offset: types.Type,
    size: types.Type,
) -> tuple[Signature, object]:
    """Return x.flat[x_offset:][:size] · y.flat[y_offset:][:size]."""
    return types.float64(x, types.intp, y, types.intp, types.intp), _emit_dot


@intrinsic
def simd_axpby(
    typing_context: Context,
    y: types.Type,
    y_offset: types.Type,
    beta: types.Type,
    x: types.Type,
    x_offset: types.Type,
    alpha: types.Type,
    size: types.Type,
) -> tuple[Signature, object]:
    """Scale y.flat[y_offset:][:size] by `beta`, and add alpha·x.flat[x_offset:][:size] to it."""
    return types.none(y, types.intp, types.float64, x, types.intp, types.float64, types.intp), _emit_axpby
