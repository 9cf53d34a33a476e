"""Values between memory and registers, rounded as arithmetic.h rounds them."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32, float64, uint16

from ..tables import DTYPES
from . import device, each, lowest
from .aliases import Address, Number, Numbers, Real

reader, writer = lowest.reader, lowest.writer
bits_of, from_bits = lowest.float32_bits, lowest.float32_from_bits
from_float16, _to_float16 = lowest.from_float16, lowest.to_float16

CODES = {name: code for code, name in enumerate(DTYPES)}
_STORED_AS = {"float16": "uint16", "bfloat16": "uint16", "bool": "uint8"}


def itemsize(dtype: str) -> int:
    return DTYPES[dtype][1] // 8


def stored_as(dtype: str) -> type[np.generic]:
    return np.dtype(_STORED_AS.get(dtype, dtype)).type


@device
def odd_float(x: Number) -> float32:
    """x rounded to odd: rounding that again, to 16 bits, equals rounding x once."""
    nearest = float32(x)
    if nearest < x or nearest > x:
        return from_bits((bits_of(nearest) - (1 if abs(nearest) > abs(x) else 0)) | 1)
    return nearest


@device
def to_float16(x: Number) -> uint16:
    return _to_float16(odd_float(x))


@device
def to_bfloat16(x: Number) -> uint16:
    # In integers, since the instruction for it is missing before sm_80.
    bits = bits_of(odd_float(x))
    return uint16(0x7FC0 if x != x else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@device
def from_bfloat16(bits: uint16) -> float32:
    return from_bits(int(bits) << 16)


@cache
def loader(dtype: str, real: Real, count: int) -> Callable[[Address], Numbers]:
    """`load(address)` gives `count` values of `dtype`, each as a `real`."""
    read = reader(stored_as(dtype), count)
    decode = {"float16": from_float16, "bfloat16": from_bfloat16}.get(dtype, real)
    widen = each([lambda index, stored: real(decode(stored[index]))] * count)
    return device(lambda address: widen(read(address)))


def encoder(dtype: str) -> Callable[[Number], np.generic]:
    """`encode(x)` gives what is stored for the nearest value of `dtype`."""
    return {"float16": to_float16, "bfloat16": to_bfloat16}.get(dtype, stored_as(dtype))


@cache
def storer(dtype: str, count: int) -> Callable[[Address, Numbers], None]:
    """`store(address, values)` rounds `count` values to `dtype`."""
    write, encode = writer(stored_as(dtype), count), encoder(dtype)
    narrow = each([lambda index, values: encode(values[index])] * count)
    return device(lambda address, values: write(address, narrow(values)))


@cache
def value_loader(*dtypes: str) -> Callable[[Address, int], Number]:
    """`load(address, code)` gives one value as a double. `code` names one of `dtypes`."""
    load, first = loader(dtypes[0], float64, 1), CODES[dtypes[0]]
    if len(dtypes) == 1:
        return device(lambda address, code: load(address)[0])
    other = value_loader(*dtypes[1:])
    return device(lambda address, code: load(address)[0] if code == first else other(address, code))


@cache
def value_storer(*dtypes: str) -> Callable[[Address, int, Number], None]:
    """`store(address, code, value)` is the reverse of `value_loader`'s function."""
    store, first = storer(dtypes[0], 1), CODES[dtypes[0]]
    if len(dtypes) == 1:
        return device(lambda address, code, x: store(address, (x,)))
    other = value_storer(*dtypes[1:])
    return device(
        lambda address, code, x: store(address, (x,)) if code == first else other(address, code, x)
    )
