"""Explicit SIMD for kernels, as generic LLVM vectors that compile for any processor.

A vector holds a fixed number of floats and supports ``+ - * /``, with a vector or a scalar
on either side. One wider than a register takes several, which is how a kernel blocks its registers.
`load` and `store` index a C-contiguous array as if it were flat.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from .compiler import check_index


def _has_avx512() -> bool:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


#: The float32 values in one register.
LANES = 16 if _has_avx512() else 8

_FLAGS = ("contract", "nsz", "arcp")
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


def padded(count: int) -> int:
    """Round `count` up to whole registers."""
    return -(-count // LANES) * LANES


class Vector(types.Type):
    """The Numba type of `width` floats."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT32(0))
    return _shuffle(builder, first, empty, [0] * vector.width)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments)


def _suffix(vector: Vector) -> str:
    return f"v{vector.width}f{vector.dtype.bitwidth}"


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for lane in (0, width - 1):
            check_index(context, builder, builder.add(index, index.type(lane)), array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(_: Any, array: Any, width: Any) -> Any:
    """``zeros(array, width)``: a vector of the array's dtype.

    `width` must be a constant, and a power of two: LLVM keeps other widths in memory, lane by lane.
    """
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)
    return vector(array, width), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def width_of(_: Any, vector: Any) -> Any:
    """``width_of(vector)``: its number of lanes."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.width)


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """``load(array, index, like)``: the values from `index` on, as a vector of the type of `like`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, values[0], values[1], like.width), align=1)
        return _convert(context, builder, loaded, array.dtype, like.dtype)

    return (like(array, types.intp, like), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """``store(array, index, vector)``: write the lanes from `index` on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], vector.width)
        builder.store(_convert(context, builder, values[2], vector.dtype, array.dtype), address, align=1)

    return (types.void(array, types.intp, vector), generate) if array.layout == "C" else None


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    resize = builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc
    return resize(value, ir.VectorType(context.get_value_type(target), value.type.count))


def _lanewise(emit: Callable[..., Any], *operands: Any, result: Any = None) -> Any:
    """Type an operation whose scalar operands are repeated in every lane."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) != 1:
        return None
    (vector,) = vectors

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = [_broadcast(context, builder, *pair, vector) for pair in zip(values, operands, strict=True)]
        return emit(builder, *lanes)

    return (result or vector)(*operands), generate


def _define_arithmetic(instruction: str, *operations: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FLAGS), a, b)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares annotations with the lambda's.
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) or isinstance(b, Vector) else None

    for operation in operations:
        overload(operation)(choose)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    """``magnitude(a)``: the absolute value of each lane."""
    return _lanewise(lambda builder, x: _call(builder, f"llvm.fabs.{_suffix(a)}", x.type, x), a)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``if_less(a, b, then, otherwise)``: `then` in the lanes where a < b, else `otherwise`."""

    def emit(builder: Any, x: Any, y: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), yes, no)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def less_bits(_: Any, a: Any, b: Any) -> Any:
    """``less_bits(a, b)``: an int64 whose bit i says that a < b in lane i. At most 64 lanes."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(x.type.count))
        return builder.zext(bits, _INT64)

    return _lanewise(emit, a, b, result=types.int64)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """``count_bits(bits)``: the number of ones in a 64-bit integer."""
    return types.int64(bits), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """``lowest_bit(bits)``: the position of the lowest one in a 64-bit integer; 64 if there is none."""
    return types.int64(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


def _define_reduction(name: str, start: bool) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            lane = context.get_value_type(vector.dtype)
            arguments = (lane(0), values[0]) if start else values
            call = _call(builder, f"llvm.vector.reduce.{name}.{_suffix(vector)}", lane, *arguments)
            call.fastmath.update(("reassoc", "nsz", "nnan"))
            return call

        return vector.dtype(vector), generate

    return reduce


#: ``total(v)``, ``smallest(v)``, ``largest(v)``: the sum, minimum and maximum of lanes that hold no NaN.
total = _define_reduction("fadd", start=True)
smallest = _define_reduction("fmin", start=False)
largest = _define_reduction("fmax", start=False)


@intrinsic
def transpose_block(
    _: Any, source: Any, start: Any, step: Any, out: Any, out_start: Any, out_step: Any
) -> Any:
    """Transpose LANES × LANES values. Rows begin at `start` and lie `step` apart, likewise in `out`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def row(kind: Any, place: Any, index: int) -> Any:
            array, first, distance = place
            position = builder.add(first, builder.mul(distance, distance.type(index)))
            return _address(context, builder, kind, array, position, LANES)

        rows = [builder.load(row(source, values[:3], index), align=1) for index in range(LANES)]
        half = LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        for _ in range(half.bit_length()):  # log2(LANES) perfect shuffles are a transposition.
            rows = [
                _shuffle(builder, rows[index], rows[index + half], lanes)
                for index in range(half)
                for lanes in (zipped[:LANES], zipped[LANES:])
            ]
        for index, vector in enumerate(rows):
            builder.store(vector, row(out, values[3:], index), align=1)

    return types.void(source, types.intp, types.intp, out, types.intp, types.intp), generate
