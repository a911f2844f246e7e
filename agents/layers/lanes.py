"""Sixteen float32 at a time, for kernels.

LLVM maps these vectors onto whatever the processor has (AVX-512, AVX2, NEON). They are explicit
because its vectoriser gives up on the value iteration's loops. A plain number in place of a
vector stands for sixteen copies of itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gridnav_env.jit import Kernel, helper, kernel

WIDTH = 16
Lanes = Any
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """``array.flat[start : start + WIDTH]`` of a contiguous array, with no check of bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Writes what ``load`` reads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES), emit


def _lanewise(operation: Callable[..., Any], *operands: Any) -> Any:
    """Types and emits an operation on vectors, spreading any number among its operands."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

        return operation(builder, *map(vector, arguments, signature.args, strict=True))

    return _LANES(*operands), emit


@intrinsic
def spread(_typing: Any, number: Any) -> Any:
    """Sixteen copies of a number."""
    return _lanewise(lambda _builder, vector: vector, number)


@intrinsic
def multiply_add(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``."""

    def operation(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32")
        return builder.call(function, vectors)

    return _lanewise(operation, left, right, addend)


def _selector(comparison: str) -> Kernel:
    def operation(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, left, right), then, otherwise)

    return intrinsic(lambda _typing, a, b, c, d: _lanewise(operation, a, b, c, d))


if_greater = _selector(">")
"""``if_greater(left, right, then, otherwise)``, lane by lane."""
if_equal = _selector("==")
"""``if_equal(left, right, then, otherwise)``, lane by lane."""


@intrinsic
def any_nonzero(_typing: Any, vector: Any) -> Any:
    """Whether some lane is not zero."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.fcmp_unordered("!=", arguments[0], _VECTOR(None))
        mask = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(bits, mask), mask(0))

    return types.boolean(_LANES), emit


@intrinsic
def lane_sum(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in pairs."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (total,), index = arguments, ir.IntType(32)
        for shift in (8, 4, 2, 1):
            partners = ir.VectorType(index, WIDTH)([lane ^ shift for lane in range(WIDTH)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return builder.extract_element(total, index(0))

    return types.float32(_LANES), emit


@helper
def aligned_zeros(rows: int, length: int) -> np.ndarray:
    """A float32 array whose rows begin on cache lines, if ``length`` is a multiple of WIDTH."""
    memory = np.zeros(rows * length + WIDTH, np.float32)
    skip = -np.int64(memory.ctypes.data // 4) % WIDTH
    return memory[skip : skip + rows * length].reshape(rows, length)


@kernel
def try_out() -> None:
    """Uses each operation once, and raises if one does not compile or gives a wrong result."""
    line = aligned_zeros(1, WIDTH)[0]
    seven = multiply_add(spread(2), 3, if_equal(load(line, 0), 0, 1, 0))
    store(line, 0, if_greater(seven, 0, seven, 0))
    if not any_nonzero(seven) or line[0] != 7 or lane_sum(load(line, 0)) != 7 * WIDTH:
        raise ArithmeticError("the vector operations are wrong")
