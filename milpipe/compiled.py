"""What the hot loops share: the numba decorator, and a vector of four doubles.

LLVM vectorises plain element-wise loops by itself, but not searches for the place of a minimum, nor loops as short
as one bag. `Lanes` spells those out. LLVM maps it to whatever vector registers the processor has.
"""

import hashlib
import operator
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.extending import models, overload, register_model

intrinsic: Any = numba.extending.intrinsic  # its own annotations keep the typing context as an argument

WIDTH = 4
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT32 = ir.IntType(32)


@cache
def _source_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def _stamp_of_imports(function: Callable[..., Any]) -> str:
    """numba's cache watches a function's own file alone, yet holds copies of the functions and constants it imports.

    The cache's files are named after the function, so a stamp in the name keeps an update from running stale code.
    It covers the function's own file too: numba unpickles an old index before it checks it, and fails on a moved class.
    """
    parts = [_source_hash(__file__), _source_hash(function.__code__.co_filename)]
    for name in function.__code__.co_names:
        used: Any = function.__globals__.get(name)
        if isinstance(used, int | float):
            parts.append(repr(used))
        elif hasattr(used, "py_func"):
            parts += [used.__qualname__, _source_hash(used.py_func.__code__.co_filename)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` that releases the GIL (Dask's heartbeats need it) and keeps its machine code on disk."""
    if function is None:
        return partial(compiled, **options)
    function.__qualname__ += "_" + _stamp_of_imports(function)
    jit = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # neither the package nor the home directory is writable
        return jit(function)


@compiled(inline="always")
def padded(length: int) -> int:
    """`length`, rounded up to whole vectors."""
    return (length + WIDTH - 1) // WIDTH * WIDTH


class _LanesType(numba.types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


Lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Four doubles of a C-ordered array, from flat position `index`. Nothing checks the bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return Lanes(array, numba.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return numba.void(array, numba.intp, Lanes), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)([0] * WIDTH))

    return Lanes(numba.float64), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, 3."""
    return Lanes(), lambda context, builder, signature, args: _VECTOR([float(lane) for lane in range(WIDTH)])


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a > b else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return Lanes(Lanes, Lanes, Lanes, Lanes), emit


def _lane_reduction(comparison: str) -> Any:
    @intrinsic
    def reduce(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def better(a: Any, b: Any) -> Any:
                return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

            a, b, c, d = (builder.extract_element(args[0], _INT32(lane)) for lane in range(WIDTH))
            return better(better(a, c), better(b, d))

        return numba.float64(Lanes), emit

    return reduce


largest_lane = _lane_reduction(">")
smallest_lane = _lane_reduction("<")


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])  # lets a multiply and an add fuse

        return Lanes(Lanes, Lanes), emit

    overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == Lanes else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def reinterpret_as_float(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return numba.float64(numba.int64), emit


@intrinsic
def reinterpret_as_int(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return numba.int64(numba.float64), emit
