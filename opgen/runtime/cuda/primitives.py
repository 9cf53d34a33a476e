"""All that kernels need from below Python, as Numba intrinsics. interfaces.py describes them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.compiler import CUDACompileResult, compile_cuda
from numba.cuda.extending import intrinsic
from numba.cuda.target import CUDATargetContext as Context
from numba.cuda.typing.templates import Signature

from .aliases import Address, Bits, Number
from .interfaces import Arguments, Item, Result

Definition: TypeAlias = tuple[types.Type, Callable[..., ir.Value]]
"""A result's type, and `emit(context, builder, *values)`, which computes it."""

_GLOBAL_MEMORY = 1
_WHOLE_WARP = 0xFFFFFFFF
_I32 = ir.IntType(32)

sqrt = cast(Callable[[Number], Number], math.sqrt)
"""In a kernel, this keeps its argument's precision."""


@cache
def _compiled(
    function: Callable[..., object], arguments: tuple[types.Type, ...]
) -> CUDACompileResult:
    # Only LLVM IR comes of this, and none that depends on the architecture named here.
    return compile_cuda(function, None, arguments, forceinline=True, cc=(7, 5))


def _primitive(define: Callable[..., Definition]) -> Callable[[*Arguments], Result]:
    """A device function, which `define(*types)` defines for the types of its arguments."""

    def typer(typing: object, *arguments: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
        result, emit = define(*arguments)

        def lower(
            context: Context,
            builder: ir.IRBuilder,
            signature: Signature,
            packed: Sequence[ir.Value],
        ) -> ir.Value:
            return emit(context, builder, *cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple.from_types(arguments)), lower

    primitive: Callable[[*Arguments], Result] = intrinsic(typer)
    return primitive


def _call(
    context: Context, builder: ir.IRBuilder, callee: CUDACompileResult, values: Sequence[ir.Value]
) -> ir.Value:
    context.add_linking_libs([callee.library])
    return context.call_internal(builder, callee.fndesc, callee.signature, values)


def device(function: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
    """Unlike `cuda.jit`, this compiles without a GPU."""
    return by_precision(function, function)


def by_precision(
    float32: Callable[[*Arguments], Result], float64: Callable[[*Arguments], Result]
) -> Callable[[*Arguments], Result]:
    def define(*arguments: types.Type) -> Definition:
        callee = _compiled(float32 if arguments[:1] == (types.float32,) else float64, arguments)
        return callee.signature.return_type, lambda c, b, *values: _call(c, b, callee, values)

    return _primitive(define)


def each(
    functions: Sequence[Callable[[int, *Arguments], Result]],
) -> Callable[[*Arguments], tuple[Result, ...]]:
    def define(*arguments: types.Type) -> Definition:
        callees = [_compiled(function, (types.int64, *arguments)) for function in functions]
        result = types.Tuple([callee.signature.return_type for callee in callees])

        def emit(context: Context, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
            items = [
                _call(context, builder, callee, [ir.IntType(64)(index), *values])
                for index, callee in enumerate(callees)
            ]
            return context.make_tuple(builder, result, items)

        return result, emit

    return _primitive(define)


def _access(
    context: Context, builder: ir.IRBuilder, address: ir.Value, item: types.Type, count: int
) -> tuple[ir.Value, int]:
    """A pointer for one access to `count` items, and how many of them share each of its members.

    NVVM would split a vector of 8-bit or 16-bit values, so those travel in words.
    """
    packing = min(max(32 // item.bitwidth, 1), count)
    member = ir.IntType(item.bitwidth * packing) if packing > 1 else context.get_value_type(item)
    whole = ir.VectorType(member, count // packing) if count > packing else member
    return builder.inttoptr(address, whole.as_pointer(_GLOBAL_MEMORY)), packing


def reader(item: type[Item], count: int) -> Callable[[Address], tuple[Item, ...]]:
    return _reader(getattr(types, np.dtype(item).name), count)


def writer(item: type[Item], count: int) -> Callable[[Address, tuple[Item, ...]], None]:
    return _writer(getattr(types, np.dtype(item).name), count)


@cache
def _reader(item: types.Type, count: int) -> Callable[[Address], tuple[Item, ...]]:
    def emit(context: Context, builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
        pointer, packing = _access(context, builder, address, item, count)
        whole = builder.load(pointer, align=item.bitwidth // 8 * count)
        items = [whole]
        if count > packing:
            items = [builder.extract_element(whole, _I32(i)) for i in range(count // packing)]
        if packing > 1:
            narrow, shifts = ir.IntType(item.bitwidth), [i * item.bitwidth for i in range(packing)]
            items = [
                builder.trunc(builder.lshr(x, x.type(s)), narrow) for x in items for s in shifts
            ]
        return context.make_tuple(builder, types.UniTuple(item, count), items)

    return _primitive(lambda address: (types.UniTuple(item, count), emit))


@cache
def _writer(item: types.Type, count: int) -> Callable[[Address, tuple[Item, ...]], None]:
    def emit(
        context: Context, builder: ir.IRBuilder, address: ir.Value, values: ir.Value
    ) -> ir.Value:
        pointer, packing = _access(context, builder, address, item, count)
        items = cgutils.unpack_tuple(builder, values)
        if packing > 1:
            member = ir.IntType(item.bitwidth * packing)
            parts = [
                builder.shl(builder.zext(x, member), member(i % packing * item.bitwidth))
                for i, x in enumerate(items)
            ]
            items = [reduce(builder.or_, parts[i : i + packing]) for i in range(0, count, packing)]
        whole = items[0]
        if count > packing:
            whole = pointer.type.pointee(ir.Undefined)
            for index, value in enumerate(items):
                whole = builder.insert_element(whole, value, _I32(index))
        builder.store(whole, pointer, align=item.bitwidth // 8 * count)
        return context.get_dummy_value()

    return _primitive(lambda address, values: (types.none, emit))


def _instruction(
    result: types.Type, argument: types.Type, text: str, registers: str
) -> Callable[[*Arguments], Result]:
    def define(given: types.Type) -> Definition:
        def emit(context: Context, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
            value = context.cast(builder, value, given, argument)
            kind = ir.FunctionType(context.get_value_type(result), [value.type])
            return builder.asm(kind, f"{text} $0, $1;", registers, [value], side_effect=False)

        return result, emit

    return _primitive(define)


def _bit_cast(given: types.Type) -> Definition:
    result = getattr(
        types, ("uint" if given in types.real_domain else "float") + str(given.bitwidth)
    )
    return result, lambda context, builder, x: builder.bitcast(x, context.get_value_type(result))


bits: Callable[[Number], Bits] = _primitive(_bit_cast)
from_bits: Callable[[Bits], Number] = _primitive(_bit_cast)
float32_bits: Callable[[np.float32], int]
float32_from_bits: Callable[[int], np.float32]
from_float16: Callable[[np.uint16], np.float32]
to_float16: Callable[[np.float32], np.uint16]
float32_bits = _instruction(types.uint32, types.float32, "mov.b32", "=r,f")
float32_from_bits = _instruction(types.float32, types.uint32, "mov.b32", "=f,r")
from_float16 = _instruction(types.float32, types.uint16, "cvt.f32.f16", "=f,h")
to_float16 = _instruction(types.uint16, types.float32, "cvt.rn.f16.f32", "=h,f")

block_index = device(lambda: types.int64(cuda.blockIdx.x))
thread_index = device(lambda: types.int64(cuda.threadIdx.x))


@cache
def team_maximum(threads: int) -> Callable[[np.int32], np.int32]:
    if threads == 1:
        return _ordered
    half, rest = threads // 2, team_maximum(threads // 2)
    return device(lambda x: rest(max(x, cuda.shfl_xor_sync(_WHOLE_WARP, x, half))))


@device
def _ordered(x: np.int32) -> np.int32:
    cuda.syncwarp(_WHOLE_WARP)  # A shuffle does not order accesses to memory.
    return x
