"""The codes and scales of block8 and ublock8, computed as blocks.c computes and explains them."""

from collections.abc import Callable
from functools import cache
from math import inf

from numpy import float32, int32, uint8, uint32

from ..blocks import BLOCK
from . import device, each, lowest
from .aliases import Number, Numbers, Real
from .folding import halving
from .formats import odd_float

bits, from_bits = lowest.bits, lowest.from_bits

_LEAST_SCALE = 16
_MANTISSA_EXCESS = 0x7FFFFF - 0x500000
_LARGEST_BITS, _INFINITY_BITS = 0x7F700000, 0x7F800000
_NAN_CODES = {"int8": 0x7F, "uint8": 0xFF}

Codes = tuple[uint8, ...]


@cache
def decoder(dtype: str, real: Real, width: int) -> Callable[[Codes, uint8], Numbers]:
    """`decode(codes, scale)` gives the values of some elements of a block."""
    nan_code = _NAN_CODES[dtype]

    def decode(j: int, codes: Codes, scale: uint8) -> Number:
        code, unit = uint32(codes[j]), from_bits(uint32(uint32(scale) << 23))
        size = uint32(code & nan_code)
        normal = from_bits(uint32(size + (129 << 3) << 20))
        small = normal * float32(2) - float32(8)
        finite = bits((small if small < normal else normal) * unit)
        special = uint32(_INFINITY_BITS | (size & 1) << 22)
        sign = uint32((code ^ size) << 24)
        return real(from_bits(uint32((finite if size < nan_code - 1 else special) | sign)))

    return each([decode] * width)


@cache
def encoder(
    dtype: str, width: int
) -> Callable[[Numbers, int, tuple[int32, ...]], tuple[Codes, uint8]]:
    """`encode(values, count, randoms)` gives a group's codes, and the scale of its block.

    Values after the first `count` are taken as zero. All threads of a launch's block call it
    together, and none returns until those that share its scale have loaded the old one.
    """
    is_signed, nan_code = dtype == "int8", _NAN_CODES[dtype]
    size_mask, top_exponent = (0x7FFFFFFF, 17) if is_signed else (0xFFFFFFFF, 33)

    def size_of(j: int, floats: Numbers) -> int32:
        size = uint32(bits(floats[j]) & size_mask)
        return min(int32(size) if size < _INFINITY_BITS else int32(0), int32(_LARGEST_BITS))

    def code_of(
        j: int,
        floats: Numbers,
        sizes: tuple[int32, ...],
        factor: Number,
        randoms: tuple[int32, ...],
    ) -> uint8:
        x, scaled = floats[j], from_bits(uint32(sizes[j])) * factor
        normal = int32(int32(bits(scaled) >> 4) - (129 + 16 << 19))
        small = int32(scaled if scaled < float32(1 << 19) else float32(1 << 19))
        code = int32(int32(max(normal, small) + randoms[j]) >> 16)
        if abs(x) == float32(inf):
            code = int32(nan_code - 1)
        if is_signed:
            return uint8(code | int32(bits(x) >> 31 << 7)) if x == x else uint8(nan_code)
        return uint8(max(code, int32(x > float32(0)))) if x >= float32(0) else uint8(nan_code)

    floats_of = each(
        [lambda j, values, count: odd_float(values[j]) if j < count else float32(0)] * width
    )
    sizes_of, codes_of = each([size_of] * width), each([code_of] * width)
    own_largest, largest = halving(_greater, width), lowest.team_maximum(BLOCK // width)

    def encode(values: Numbers, count: int, randoms: tuple[int32, ...]) -> tuple[Codes, uint8]:
        floats = floats_of(values, count)
        sizes = sizes_of(floats)
        exponent = int32(largest(own_largest(sizes)) + _MANTISSA_EXCESS) >> 23
        scale = max(int32(exponent - top_exponent), int32(_LEAST_SCALE))
        factor = from_bits(uint32(2 * 127 + 16 - scale << 23))
        return codes_of(floats, sizes, factor, randoms), uint8(scale)

    return device(encode)


@device
def _greater(a: int32, b: int32) -> int32:
    return max(a, b)
