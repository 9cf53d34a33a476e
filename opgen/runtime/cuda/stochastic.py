"""The random bits of noise.h, and the rounding of stochastic.c.

Numba widens all integer arithmetic to 64 bits. The casts bring it back.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy import float32, int32, int64, uint16, uint32, uint64

from . import device, each, lowest
from .aliases import Number, Real
from .formats import encoder

bits, from_bits = lowest.bits, lowest.from_bits

Noise: TypeAlias = tuple[uint32, uint32]
"""The counter of a chunk's first word, and the salt."""

_FIELDS = 32
_HALF = 0x8000
_FORMATS = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127)}
"""Each dtype's bits of mantissa, and its greatest exponent."""
_LARGEST_BFLOAT16 = float.fromhex("0x1.FEp127")


@device
def noise_at(entry_key: uint64, field: int, position: int) -> Noise:
    x = entry_key + uint64((position >> 32) * _FIELDS + field) + uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> uint64(27)) * uint64(0x94D049BB133111EB)
    x ^= x >> uint64(31)
    return uint32(x + uint64((position & 0xFFFFFFFF) >> 1)), uint32(x >> uint64(32))


@device
def _word(noise: Noise, index: int) -> uint32:
    counter, salt = noise
    x = uint32(counter + uint32(index))
    x = uint32(uint32(x ^ x >> 16) * uint32(0x21F0AAAD))
    x = uint32(uint32(x ^ x >> 15 ^ salt) * uint32(0x735A2D97))
    return uint32(x ^ x >> 15)


@cache
def randoms(width: int) -> Callable[[Noise, int], tuple[int32, ...]]:
    """`draw(noise, offset)` gives 16 bits for each element of a group. A pair shares a word."""

    def random(j: int, noise: Noise, offset: int) -> int32:
        word, is_upper = _word(noise, offset // 2 + j // 2), (j if width > 1 else offset) & 1
        return int32(uint16(word >> 16) if is_upper else uint16(word))

    return each([random] * width)


@device
def _float_to_bfloat16(x: Number, random: int32) -> uint16:
    """bfloat16 is the upper half of a float, so this is one addition."""
    excess = uint32(random) if abs(x) <= float32(_LARGEST_BFLOAT16) else uint32(_HALF)
    return uint16(0xFFFF) if x != x else uint16(uint32(bits(x) + excess) >> 16)


@cache
def narrower(dtype: str, real: Real) -> Callable[[Number, int32], np.generic]:
    """`narrow(x, random)` gives what is stored for one of x's two neighbours in `dtype`."""
    if dtype == "bfloat16" and real is float32:
        return _float_to_bfloat16
    mantissa, exponent = _FORMATS[dtype]
    eps, steps = real(2.0**-mantissa), real(2.0 ** (mantissa + 16))
    largest = real((2 - 2.0**-mantissa) * 2.0**exponent)
    unsigned, signed = (uint32, int32) if real is float32 else (uint64, int64)
    tiny, one, infinity, sign = (
        unsigned(real(number).view(unsigned).item())
        for number in (2.0 ** (1 - exponent), 1, np.inf, -0.0)
    )
    encode = encoder(dtype)

    def narrow(x: Number, random: int32) -> np.generic:
        has_neighbours = abs(x) <= largest
        size = abs(x) if has_neighbours else real(0)
        power = max(unsigned(bits(size) & infinity), tiny)
        inverse = from_bits(unsigned(one + one - power))
        places = signed(signed(signed(size * inverse * steps) + random) >> 16)
        rounded = bits(real(places) * from_bits(power) * eps)
        return encode(from_bits(unsigned(rounded | bits(x) & sign)) if has_neighbours else x)

    return device(narrow)
