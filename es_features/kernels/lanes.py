"""Eight float32 values that one instruction handles together (SIMD), for use in kernels.

Numba vectorizes long loops only. Our inner step is short: the same sum for eight models at once.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FOUR = ir.VectorType(ir.IntType(64), 4)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_lanes = _Lanes()


def _address(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, *, vector: Any = _VECTOR
) -> Any:
    """Of eight items of an array or a `data_pointer`."""
    if isinstance(array_type, types.Array):
        array = context.make_array(array_type)(context, builder, array)
        if context.enable_boundscheck:
            last = builder.add(index, index.type(LANES - 1))
            cgutils.do_boundscheck(context, builder, last, array.nitems)
        array = array.data
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _spread(builder: Any, value: Any, vector: Any = _VECTOR) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_VECTOR)

    return _lanes(array, types.intp), emit


def _store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, _lanes), emit


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c = (_spread(builder, value) for value in args)
        flags = ["contract", "nsz"]
        return builder.fadd(builder.fmul(a, b, flags=flags), c, flags=flags)

    return _lanes(*(kind if kind == _lanes else types.float32 for kind in (a, b, c))), emit


def _value_in_bucket(_: Any, table: Any, bucket: Any, key: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, table, *args[:2], vector=_FOUR)
        keys, values = (
            builder.load(builder.gep(address, [cgutils.int32_t(half)]), align=8, typ=_FOUR)
            for half in (0, 1)
        )
        is_equal = builder.icmp_signed("==", keys, _spread(builder, args[2], _FOUR))
        shape = ir.FunctionType(_FOUR.element, [_FOUR])
        any_of = cgutils.get_or_insert_function(
            builder.module, shape, "llvm.vector.reduce.or.v4i64"
        )
        return builder.call(any_of, [builder.select(is_equal, values, _FOUR(None))])

    return types.int64(table, types.intp, types.int64), emit


#: Of the eight int64 at `table[bucket]`, four keys and their values: the value of `key`, or 0.
value_in_bucket: Callable[[Any, Any, Any], int] = intrinsic(_value_in_bucket)
#: `array.flat[index : index + LANES]` of a contiguous float32 array.
load: Callable[[Any, Any], Any] = intrinsic(_load)
#: `array.flat[index : index + LANES] = values`.
store: Callable[[Any, Any, Any], None] = intrinsic(_store)
#: `a * b + c` in each lane. A plain number stands in every lane.
multiply_add: Callable[[Any, Any, Any], Any] = intrinsic(_multiply_add)
