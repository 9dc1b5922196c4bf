"""Vectors of LANES numbers, for compiled loops whose rows are too short for the compiler to vectorise well.

LLVM maps one onto whatever registers the CPU has. Cells are counted through a C-contiguous array as if it
were flat, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 16
_CACHE_LINE = 64
_REBIAS = 112 << 23  # between the exponents of a half and a float
_LEAST_HALF, _MOST_HALF = 2.0**-14, 65504.0

Typed = tuple[object, Callable[..., object]]  # an operation's signature, and what emits its code


class Vector(Protocol):
    def __add__(self, other: "Vector") -> "Vector": ...
    def __sub__(self, other: "Vector") -> "Vector": ...
    def __mul__(self, other: "Vector") -> "Vector": ...


class _VectorType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(_VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        lanes = ir.VectorType(manager[kind.element].get_value_type(), LANES)
        super().__init__(manager, kind, lanes)  # type: ignore[no-untyped-call]


_FLOATS, _HALVES = _VectorType(types.float32), _VectorType(types.int16)
_FLOAT_LANES, _INT_LANES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


def _operation(signature: Any, emit: Callable[..., ir.Value]) -> Typed:
    return signature, lambda _context, builder, _signature, arguments: emit(builder, *arguments)


def _pointer(context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, cell: ir.Value) -> Any:
    assert kind.layout == "C"
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [cell])
    return builder.bitcast(address, context.get_value_type(_VectorType(kind.dtype)).as_pointer())


def _load(_: object, array: types.Array, cell: object) -> Typed:
    def emit(context: Any, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> object:
        return builder.load(_pointer(context, builder, array, *arguments), align=1)

    return _VectorType(array.dtype)(array, types.intp), emit


def _store(_: object, array: types.Array, cell: object, vector: object) -> Typed:
    def emit(context: Any, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> object:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, _VectorType(array.dtype)), emit


def _prefetch(_: object, array: types.Array, cell: object, cells: object) -> Typed:
    def emit(context: Any, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> object:
        number, (*place, cells) = ir.IntType(32), arguments
        start = builder.bitcast(_pointer(context, builder, array, *place), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [start.type], kind)
        size = builder.mul(cells, cells.type(context.get_abi_sizeof(context.get_data_type(array.dtype))))
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(_CACHE_LINE)) as (byte, _):
            builder.call(function, [builder.gep(start, [byte]), number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp), emit


def _splat(_: object, value: object) -> Typed:
    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        first = builder.insert_element(_FLOAT_LANES(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INT_LANES(0))

    return _operation(_FLOATS(types.float32), emit)


def _multiply_add(_: object, one: object, other: object, total: object) -> Typed:
    def emit(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        kind = ir.FunctionType(_FLOAT_LANES, [_FLOAT_LANES] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, vectors)

    return _operation(_FLOATS(_FLOATS, _FLOATS, _FLOATS), emit)


def _total(_: object, vector: object) -> Typed:
    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        for step in (8, 4, 2, 1):
            moved = builder.shuffle_vector(vector, vector, _INT_LANES([lane ^ step for lane in range(LANES)]))
            vector = builder.fadd(vector, moved)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _operation(types.float32(_FLOATS), emit)


def _either(builder: ir.IRBuilder, one: ir.Value, test: str, other: ir.Value) -> ir.Value:
    compare = builder.fcmp_ordered if one.type == _FLOAT_LANES else builder.icmp_signed
    return builder.select(compare(test, one, other), one, other)


def _maximum(_: object, one: _VectorType, other: object) -> Typed:
    return _operation(one(one, one), lambda builder, one, other: _either(builder, one, ">", other))


def _from_bytes(_: object, vector: object) -> Typed:
    return _operation(_FLOATS(_VectorType(types.int8)), lambda builder, v: builder.sitofp(v, _FLOAT_LANES))


def _from_halves(_: object, vector: object) -> Typed:
    def emit(builder: ir.IRBuilder, halves: ir.Value) -> ir.Value:
        bits = builder.shl(builder.zext(halves, _INT_LANES), _INT_LANES(13))
        return builder.bitcast(builder.add(bits, _INT_LANES(_REBIAS)), _FLOAT_LANES)

    return _operation(_FLOATS(_HALVES), emit)


def _to_halves(_: object, vector: object) -> Typed:
    def emit(builder: ir.IRBuilder, floats: ir.Value) -> ir.Value:
        floats = _either(builder, floats, ">", _FLOAT_LANES(_LEAST_HALF))
        bits = builder.bitcast(_either(builder, floats, "<", _FLOAT_LANES(_MOST_HALF)), _INT_LANES)
        rounded = builder.lshr(builder.add(bits, _INT_LANES((1 << 12) - _REBIAS)), _INT_LANES(13))
        return builder.trunc(rounded, ir.VectorType(ir.IntType(16), LANES))

    return _operation(_HALVES(_FLOATS), emit)


def _define(sign: Callable[..., object], emit: Callable[..., ir.Value]) -> None:
    apply: Any = intrinsic(lambda _, one, other: _operation(_FLOATS(_FLOATS, _FLOATS), emit))
    overload(sign)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _FLOATS else None)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)

load = cast(Callable[[NDArray[Any], int], Vector], intrinsic(_load))
store = cast(Callable[[NDArray[Any], int, Vector], None], intrinsic(_store))
# Starts to fetch so many cells, and does not wait. They may lie outside the array.
prefetch = cast(Callable[[NDArray[Any], int, int], None], intrinsic(_prefetch))
splat = cast(Callable[[float], Vector], intrinsic(_splat))  # a float in every lane
multiply_add = cast(Callable[[Vector, Vector, Vector], Vector], intrinsic(_multiply_add))
sum_of_lanes = cast(Callable[[Vector], float], intrinsic(_total))
maximum = cast(Callable[[Vector, Vector], Vector], intrinsic(_maximum))
from_bytes = cast(Callable[[Vector], Vector], intrinsic(_from_bytes))
# Halves are the bits of float16, which Numba has no type for. None is negative, and 0 counts as 0.00003.
from_halves = cast(Callable[[Vector], Vector], intrinsic(_from_halves))
to_halves = cast(Callable[[Vector], Vector], intrinsic(_to_halves))
