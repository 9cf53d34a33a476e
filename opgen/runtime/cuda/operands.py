"""How a pass finds, loads and stores a group of each of its tensors.

Unless a group is `whole`, only `count` of its elements exist, which may be none.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from numpy import uint8

from ..blocks import BLOCK, NAMES
from . import block_codes, device, each, formats, lowest, stochastic
from .aliases import Address, Entry, Numbers, Real, Values
from .table import SIZE, address_of, key_in, slot, word

Place: TypeAlias = tuple[Any, ...]
"""Where a chunk starts. Unless the operand is plain, then its scales, its noise and its factor."""
_SCALES, _NOISE, _FACTOR = 1, 2, 3

Load: TypeAlias = Callable[[Place, int, int], Numbers]
"""`load(place, offset, count)`"""
Store: TypeAlias = Callable[[Place, int, int, Numbers], object]
"""`store(place, offset, count, values)`"""

_read_byte, _write_byte = lowest.reader(uint8, 1), lowest.writer(uint8, 1)


class Operand(NamedTuple):
    """A tensor, as a pass either reads or writes it."""

    tensor: int
    dtype: str | None
    """None if it is absent."""
    is_scaled: bool = False
    is_stochastic: bool = False

    @property
    def itemsize(self) -> int:
        return formats.itemsize(self.dtype) if self.dtype else 0

    @property
    def in_blocks(self) -> bool:
        return self.dtype in NAMES


@cache
def locator(operand: Operand, real: Real, key_slot: int) -> Callable[[int, Entry, int], Place]:
    tensor, size, noise_at = operand.tensor, operand.itemsize, stochastic.noise_at
    if not (operand.in_blocks or operand.is_scaled or operand.is_stochastic):
        return lambda _, entry, start: (address_of(entry, tensor) + start * size,)

    def locate(_: int, entry: Entry, start: int) -> Place:
        """The compiler drops what the operand does not use."""
        address, codes = address_of(entry, tensor), word(entry[0], SIZE) + BLOCK - 1 & -BLOCK
        noise = noise_at(key_in(entry, key_slot), tensor, start)
        factor = real(slot(entry, key_slot + 1))
        return address + start * size, address + codes + start // BLOCK, noise, factor

    return locate


@cache
def loader(dtype: str | None, is_scaled: bool, real: Real, width: int, whole: bool) -> Load:
    if dtype is None:
        unused = (real(0),) * width
        return device(lambda place, offset, count: unused)
    if is_scaled:
        load = loader(dtype, False, real, width, whole)
        scale = each([lambda j, values, factor: values[j] * factor] * width)
        return device(
            lambda place, offset, count: scale(load(place, offset, count), place[_FACTOR])
        )
    if dtype in NAMES:
        return _block_loader(dtype, real, width, whole)
    read = formats.loader(dtype, real, width if whole else 1)
    return _group_reader(read, formats.itemsize(dtype), real(1), width, whole)


def _block_loader(dtype: str, real: Real, width: int, whole: bool) -> Load:
    read = _group_reader(lowest.reader(uint8, width if whole else 1), 1, uint8(1), width, whole)
    decode = block_codes.decoder(dtype, real, width)

    def load(place: Place, offset: int, count: int) -> Numbers:
        scale = _read_byte(place[_SCALES] + offset // BLOCK)[0] if count > 0 else uint8(127)
        return decode(read(place, offset, count), scale)

    return device(load)


def _group_reader(
    read: Callable[[Address], Values], size: int, filler: object, width: int, whole: bool
) -> Callable[[Place, int, int], Values]:
    if whole:
        return device(lambda place, offset, count: read(place[0] + offset * size))
    singly = each([lambda j, at, count: read(at + j * size)[0] if j < count else filler] * width)
    return device(lambda place, offset, count: singly(place[0] + offset * size, count))


@cache
def storer(dtype: str | None, is_stochastic: bool, real: Real, width: int, whole: bool) -> Store:
    if dtype is None:
        return device(lambda place, offset, count, values: None)
    if dtype in NAMES:
        return _block_storer(dtype, width, whole)
    size, at_once = formats.itemsize(dtype), width if whole else 1
    if not is_stochastic:
        return _group_writer(formats.storer(dtype, at_once), size, width, whole)
    write = _group_writer(lowest.writer(formats.stored_as(dtype), at_once), size, width, whole)
    draw, narrow_one = stochastic.randoms(width), stochastic.narrower(dtype, real)
    narrow = each([lambda j, values, randoms: narrow_one(values[j], randoms[j])] * width)
    return device(
        lambda place, offset, count, values: write(
            place, offset, count, narrow(values, draw(place[_NOISE], offset))
        )
    )


def _block_storer(dtype: str, width: int, whole: bool) -> Store:
    write = _group_writer(lowest.writer(uint8, width if whole else 1), 1, width, whole)
    draw, encode = stochastic.randoms(width), block_codes.encoder(dtype, width)

    def store(place: Place, offset: int, count: int, values: Numbers) -> None:
        codes, scale = encode(values, count, draw(place[_NOISE], offset))
        before = offset & BLOCK - 1
        if before + count > 0:  # The block exists, and gets its padding too.
            write(place, offset, width, codes)
            if before == 0:
                _write_byte(place[_SCALES] + offset // BLOCK, (scale,))

    return device(store)


def _group_writer(
    write: Callable[[Address, Values], None], size: int, width: int, whole: bool
) -> Callable[[Place, int, int, Values], object]:
    if whole:
        return device(lambda place, offset, count, values: write(place[0] + offset * size, values))

    def write_one(j: int, at: Address, count: int, values: Values) -> None:
        if j < count:
            write(at + j * size, (values[j],))

    singly = each([write_one] * width)
    return device(
        lambda place, offset, count, values: singly(place[0] + offset * size, count, values)
    )
