"""All that kernels need from below Python, as Numba intrinsics. simulator.py has their twins."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.compiler import compile_cuda
from numba.cuda.extending import intrinsic

Function: TypeAlias = Callable[..., Any]

_GLOBAL_MEMORY = 1
_I16, _I32 = ir.IntType(16), ir.IntType(32)

sqrt = math.sqrt


@cache
def _compiled(function: Function, arguments: tuple[Any, ...]) -> Any:
    # Only LLVM IR comes of this, and none that depends on the architecture named here.
    return compile_cuda(function, None, arguments, forceinline=True, cc=(7, 5))


def _primitive(define: Callable[..., tuple[Any, Function]]) -> Any:
    """`define(*types)` gives the result's type, and `emit(context, builder, *values)`."""

    def typer(typing: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments)

        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return emit(context, builder, *cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple.from_types(arguments)), lower

    return intrinsic(typer)


def _call(context: Any, builder: Any, callee: Any, values: Sequence[Any]) -> Any:
    context.add_linking_libs([callee.library])
    return context.call_internal(builder, callee.fndesc, callee.signature, values)


def device(function: Function) -> Any:
    """A function that kernels can call. Unlike `cuda.jit`, this compiles without a GPU."""
    return by_precision(function, function)


def by_precision(float32: Function, float64: Function) -> Any:
    """A device function that is one of two, by the type of its first argument."""

    def define(*arguments: Any) -> tuple[Any, Function]:
        callee = _compiled(float32 if arguments[:1] == (types.float32,) else float64, arguments)
        return callee.signature.return_type, lambda c, b, *values: _call(c, b, callee, values)

    return _primitive(define)


def each(functions: Sequence[Function]) -> Any:
    """A device function that gives `(functions[0](0, *args), functions[1](1, *args), ...)`.

    This is a loop that is sure to be unrolled, so that tuples stay in registers.
    """

    def define(*arguments: Any) -> tuple[Any, Function]:
        callees = [_compiled(function, (types.int64, *arguments)) for function in functions]
        result = types.Tuple([callee.signature.return_type for callee in callees])

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            items = [
                _call(context, builder, callee, [ir.IntType(64)(index), *values])
                for index, callee in enumerate(callees)
            ]
            return context.make_tuple(builder, result, items)

        return result, emit

    return _primitive(define)


def _access(context: Any, builder: Any, address: Any, item: Any, count: int) -> tuple[Any, int]:
    """A pointer for one access to `count` items, and how many of them share each of its members.

    NVVM would split a vector of 16-bit values, so those travel in pairs.
    """
    packing = 2 if item.bitwidth == 16 and count > 1 else 1
    member = _I32 if packing == 2 else context.get_value_type(item)
    whole = ir.VectorType(member, count // packing) if count > packing else member
    return builder.inttoptr(address, whole.as_pointer(_GLOBAL_MEMORY)), packing


@cache
def reader(name: str, count: int) -> Any:
    """`read(address)` loads a tuple of `count` values in one access, aligned to its size."""
    item = getattr(types, name)

    def emit(context: Any, builder: Any, address: Any) -> Any:
        pointer, packing = _access(context, builder, address, item, count)
        whole = builder.load(pointer, align=item.bitwidth // 8 * count)
        items = [whole]
        if count > packing:
            items = [builder.extract_element(whole, _I32(i)) for i in range(count // packing)]
        if packing == 2:
            items = [builder.trunc(builder.lshr(x, _I32(s)), _I16) for x in items for s in (0, 16)]
        return context.make_tuple(builder, types.UniTuple(item, count), items)

    return _primitive(lambda address: (types.UniTuple(item, count), emit))


@cache
def writer(name: str, count: int) -> Any:
    """`write(address, values)` is the reverse of `read`."""
    item = getattr(types, name)

    def emit(context: Any, builder: Any, address: Any, values: Any) -> Any:
        pointer, packing = _access(context, builder, address, item, count)
        items = cgutils.unpack_tuple(builder, values)
        if packing == 2:
            wide = [builder.zext(x, _I32) for x in items]
            pairs = zip(wide[::2], wide[1::2], strict=True)
            items = [builder.or_(low, builder.shl(high, _I32(16))) for low, high in pairs]
        whole = items[0]
        if count > packing:
            whole = pointer.type.pointee(ir.Undefined)
            for index, value in enumerate(items):
                whole = builder.insert_element(whole, value, _I32(index))
        builder.store(whole, pointer, align=item.bitwidth // 8 * count)
        return context.get_dummy_value()

    return _primitive(lambda address, values: (types.none, emit))


def _instruction(result: Any, argument: Any, text: str, registers: str) -> Any:
    def define(given: Any) -> tuple[Any, Function]:
        def emit(context: Any, builder: Any, value: Any) -> Any:
            value = context.cast(builder, value, given, argument)
            kind = ir.FunctionType(context.get_value_type(result), [value.type])
            return builder.asm(kind, f"{text} $0, $1;", registers, [value], side_effect=False)

        return result, emit

    return _primitive(define)


def _bit_cast(given: Any) -> tuple[Any, Function]:
    result = getattr(
        types, ("uint" if given in types.real_domain else "float") + str(given.bitwidth)
    )
    return result, lambda context, builder, x: builder.bitcast(x, context.get_value_type(result))


bit_cast = _primitive(_bit_cast)
"""From a float to an unsigned integer of its size, or back."""
bits_of = _instruction(types.uint32, types.float32, "mov.b32", "=r,f")
from_bits = _instruction(types.float32, types.uint32, "mov.b32", "=f,r")
from_float16 = _instruction(types.float32, types.uint16, "cvt.f32.f16", "=f,h")
to_float16 = _instruction(types.uint16, types.float32, "cvt.rn.f16.f32", "=h,f")

block_index = device(lambda: types.int64(cuda.blockIdx.x))
thread_index = device(lambda: types.int64(cuda.threadIdx.x))
