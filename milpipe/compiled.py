"""The numba decorator, and explicit SIMD vectors for the loops that need them.

LLVM vectorises plain element-wise loops by itself. It does not vectorise a search for the place of a minimum, nor keep
the sums of a loop as short as one bag in registers. Such loops use the vectors defined here, which support `+ - * /`
with each other and with numbers. LLVM maps them to whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, overload, register_model

from milpipe.machine_code import MachineCodeCache, stamp_of_imports

intrinsic: Any = numba.extending.intrinsic  # its own annotations keep the typing context as an argument

VECTOR_SIZE = 4
"""Doubles in the vector that `load` and `broadcast` return."""

WIDE_VECTOR_SIZE = 16
"""Doubles in the vector that `load_wide` returns. It takes several registers, whose operations overlap in time."""

_INT32 = ir.IntType(32)


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function with numba. It releases the GIL, and its machine code is kept on disk."""
    if function is None:
        return partial(compiled, **options)
    function.__qualname__ += "_" + stamp_of_imports(function)
    jitted: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # neither the package nor the home directory is writable
        jitted._cache = MachineCodeCache(function)
    return jitted


inlined = compiled(fastmath={"contract"}, forceinline=True, _nrt=False)
"""`compiled`, for a short function in a hot loop. It cannot allocate, and so spares counting references to arrays."""


@compiled(inline="always")
def padded(length: int) -> int:
    """Return `length` rounded up to a multiple of `VECTOR_SIZE`."""
    return (length + VECTOR_SIZE - 1) // VECTOR_SIZE * VECTOR_SIZE


@compiled
def aligned_zeros(length: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector read from them straddles two lines."""
    room = np.zeros(length + 8)
    first = (8 - np.intp(room.ctypes.data % 64) // 8) % 8
    return room[first : first + length]


class _Vector(numba.types.Type):
    """The numba type of a vector of `size` doubles."""

    def __init__(self, size: int = VECTOR_SIZE) -> None:
        self.size = size
        super().__init__(name=f"Vector{size}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.size))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: _Vector) -> Any:
    if array_type.dtype != numba.float64:
        raise TypeError(f"A vector holds doubles, and cannot stand for part of an {array_type}.")
    parts = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector.size - 1))):
            cgutils.do_boundscheck(context, builder, end, parts.nitems)
    return builder.bitcast(builder.gep(parts.data, [index]), context.get_value_type(vector).as_pointer())


def _loader(vector: _Vector) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        """Read a vector from a C-ordered array of doubles, at the flat position `index`."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, args[0], args[1], vector), align=8)

        return vector(array, numba.intp), emit

    return load


load, load_wide = _loader(_Vector()), _loader(_Vector(WIDE_VECTOR_SIZE))


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to a C-ordered array of doubles, at the flat position `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector), align=8)

    return numba.void(array, numba.intp, vector), emit


def _elementwise(kinds: tuple[Any, ...], operation: Callable[..., Any]) -> Any:
    """Return the signature and the code of an operation on vectors of one size. A number fills a whole vector."""
    vector = next((kind for kind in kinds if isinstance(kind, _Vector)), _Vector())

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def filled(number: Any) -> Any:
            first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), number, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.size)(None))

        return operation(builder, *(arg if isinstance(arg.type, ir.VectorType) else filled(arg) for arg in args))

    return vector(*(vector if isinstance(kind, _Vector) else numba.float64 for kind in kinds)), emit


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return a vector with `value` in every element."""
    return _elementwise((value,), lambda builder, vector: vector)


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if a > b else otherwise`, element by element."""
    return _elementwise(
        (a, b, then, otherwise),
        lambda builder, x, y, *choices: builder.select(builder.fcmp_ordered(">", x, y), *choices),
    )


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        # "contract" lets a multiplication and an addition become one instruction.
        return _elementwise((a, b), lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))

    overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if _Vector in (type(a), type(b)) else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def element_numbers(typing: Any) -> Any:
    """Return the vector (0, 1, 2, 3)."""
    return _Vector()(), lambda *_: ir.VectorType(ir.DoubleType(), VECTOR_SIZE)(list(map(float, range(VECTOR_SIZE))))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b, c, d = (builder.extract_element(args[0], _INT32(place)) for place in range(VECTOR_SIZE))
            return combine(builder, combine(builder, a, c), combine(builder, b, d))

        return numba.float64(_Vector()), emit

    return reduce


largest_element = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smallest_element = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
sum_of_elements = _reduction(lambda builder, a, b: builder.fadd(a, b))
