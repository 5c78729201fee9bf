"""Explicit SIMD for Numba: a vector type and a dozen operations on it.

LLVM's auto-vectoriser cannot keep a tile of sums in registers, which is what makes a small matrix
product fast. These operations emit portable LLVM vector instructions, so the same kernels compile
for AVX-512, AVX2 and NEON.

Pointers are not checked and do not keep their array alive, so kernels point only into their arguments.
An argument named `like` gives the width and precision of the result.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Pointer = Any
Vector = Any

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8  # float32 values in a register
WIDE = 32 if LANES == 16 else 8  # the widest vector of which eight fit in the registers, with room to work
TILE = 8  # the side of the square that `transpose_tile` turns

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype} x {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _emits(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    """What an intrinsic returns: its signature, and `emit(builder, *arguments)` as its code."""
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _constants(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_I32, len(values)), values)


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, _constants([0] * lanes))


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = _broadcast(builder, builder.trunc(count, _I32), lanes)
    return builder.icmp_signed("<", _constants(range(lanes)), limit)


def _call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any, **flags: Any) -> Any:
    bits = 32 if vector.element == ir.FloatType() else 64
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name % f"v{vector.count}f{bits}")
    return builder.call(function, arguments, **flags)


def _stored_type(pointer: Any, lanes: int) -> Any:
    return ir.VectorType(ir.FloatType() if pointer.dtype == types.float32 else ir.DoubleType(), lanes)


def _widened(builder: Any, value: Any, like: Any) -> Any:
    return value if value.type == like.type else builder.fpext(value, like.type)


@intrinsic
def at(_: Any, origin: Any, offset: Any) -> Any:
    """A pointer `offset` elements after the start of an array, or after another pointer."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start, step = arguments
        if isinstance(origin, types.Array):
            start = context.make_array(origin)(context, builder, start).data
        return builder.gep(start, [step])

    return types.CPointer(origin.dtype)(origin, types.int64), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, source: Any, lanes: Any) -> Any:
    """A vector of zeros with the precision of an array or pointer. `lanes` must be a constant."""
    vector = _VectorType(source.dtype, lanes.literal_value)
    return _emits(vector(source, lanes), lambda *_: _stored_type(source, vector.lanes)(None))


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    return _emits(like(like.dtype, like), lambda builder, value, _: _broadcast(builder, value, like.lanes))


@intrinsic
def load(_: Any, pointer: Any, like: Any) -> Any:
    def emit(builder: Any, address: Any, model: Any) -> Any:
        address = builder.bitcast(address, _stored_type(pointer, like.lanes).as_pointer())
        return _widened(builder, builder.load(address, align=4), model)

    return _emits(like(pointer, like), emit)


@intrinsic
def load_first(_: Any, pointer: Any, count: Any, like: Any) -> Any:
    """Load `count` values, or a whole vector if that is fewer. The other lanes are zero."""

    def emit(builder: Any, address: Any, count: Any, model: Any) -> Any:
        stored = _stored_type(pointer, like.lanes)
        address = builder.bitcast(address, stored.as_pointer())
        value = cgutils.alloca_once(builder, stored)
        # Processors do not fetch ahead of a masked load, so only a tail uses one.
        with builder.if_else(builder.icmp_signed(">=", count, _I64(like.lanes)), likely=True) as (whole, tail):
            with whole:
                builder.store(builder.load(address, align=4), value)
            with tail:
                mask, name = _first_lanes(builder, count, like.lanes), "llvm.masked.load.%s.p0"
                builder.store(_call(builder, name, stored, stored, address, _I32(4), mask, stored(None)), value)
        return _widened(builder, builder.load(value), model)

    return _emits(like(pointer, types.int64, like), emit)


@intrinsic
def store(_: Any, pointer: Any, vector: Any) -> Any:
    def emit(builder: Any, address: Any, value: Any) -> None:
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)

    return _emits(types.void(types.CPointer(vector.dtype), vector), emit)


@intrinsic
def store_first(_: Any, pointer: Any, count: Any, vector: Any) -> Any:
    def emit(builder: Any, address: Any, count: Any, value: Any) -> None:
        address = builder.bitcast(address, value.type.as_pointer())
        # A masked store is slow on some processors, so only a tail pays for it.
        with builder.if_else(builder.icmp_signed(">=", count, _I64(vector.lanes))) as (whole, tail):
            with whole:
                builder.store(value, address, align=4)
            with tail:
                mask = _first_lanes(builder, count, vector.lanes)
                name = "llvm.masked.store.%s.p0"
                _call(builder, name, value.type, ir.VoidType(), value, address, _I32(4), mask)

    return _emits(types.void(types.CPointer(vector.dtype), types.int64, vector), emit)


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start bringing a cache line near. The address need not be valid."""

    def emit(builder: Any, address: Any) -> None:
        arguments = [builder.bitcast(address, cgutils.voidptr_t), _I32(0), _I32(2), _I32(1)]
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)

    return _emits(types.void(pointer), emit)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda builder, a, b: builder.fsub(a, b))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _emits(a(a, a, a), lambda builder, a, b, c: _call(builder, "llvm.fmuladd.%s", a.type, a.type, a, b, c))


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` where a > b and `otherwise` elsewhere, which includes NaN."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _emits(a(a, a, a, a), emit)


@intrinsic
def equal_lanes(_: Any, vector: Any, value: Any) -> Any:
    """An integer whose bit i is set if lane i equals `value`."""

    def emit(builder: Any, lanes: Any, value: Any) -> Any:
        equal = builder.fcmp_ordered("==", lanes, _broadcast(builder, value, vector.lanes))
        return builder.zext(builder.bitcast(equal, ir.IntType(vector.lanes)), _I64)

    return _emits(types.int64(vector, vector.dtype), emit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, value: Any) -> Any:
        element = value.type.element
        name = "llvm.vector.reduce.fadd.%s"
        return _call(builder, name, value.type, element, element(-0.0), value, fastmath=("reassoc",))

    return _emits(vector.dtype(vector), emit)


@intrinsic
def transpose_tile(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Transpose a TILE x TILE square in registers."""
    half = TILE // 2
    zips = [_constants(start + i // 2 + i % 2 * TILE for i in range(TILE)) for start in (0, half)]

    def emit(builder: Any, first: Any, stride: Any, destination: Any, step: Any) -> None:
        def row(start: Any, stride: Any, index: int) -> Any:
            address = builder.gep(start, [builder.mul(stride, _I64(index))])
            return builder.bitcast(address, _stored_type(source, TILE).as_pointer())

        rows = [builder.load(row(first, stride, index), align=4) for index in range(TILE)]
        for _ in range(TILE.bit_length() - 1):  # log2(TILE) perfect shuffles make a transposition
            rows = [builder.shuffle_vector(rows[i], rows[i + half], mask) for i in range(half) for mask in zips]
        for index, value in enumerate(rows):
            builder.store(value, row(destination, step, index), align=4)

    return _emits(types.void(source, types.int64, source, types.int64), emit)
