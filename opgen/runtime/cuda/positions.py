"""How a walk finds, loads and stores its arrays' elements, by their positions in C order."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from numpy import int64, uint64

from . import device, each, operands, stochastic
from .aliases import Address, Entry, Numbers, Real
from .legs import WIDTH, Access, Y, Z
from .operands import Load, Place, Store
from .table import address_of, key_in, slot, word

Triple: TypeAlias = tuple[int, int, int]
"""Sizes or indices at X, Y and Z."""
Path: TypeAlias = tuple[Any, ...]
"""A thread's way through an array, as the constants below list it."""
_ADDRESS, _START, _STEP, _LAYOUT, _KEY, _FACTOR = range(6)
Site: TypeAlias = tuple[Entry, Address, Address, Address]
"""The entry, its job, and where the step's tables and its temporary arrays start."""
Locate: TypeAlias = Callable[[int, Site, Triple, Triple, Triple, int], Path]
"""`locate(_, site, sizes, start, step, count)`. The first group has `count` elements."""


@device
def divided(a: int, b: int) -> tuple[int, int]:
    """`divmod`, without the cost of negative numbers."""
    quotient = int(int64(uint64(a) // uint64(b)))
    return quotient, a - quotient * b


@cache
def _positioner(places: tuple[int, ...]) -> Callable[[Triple, Triple], int]:
    if not places:
        return device(lambda sizes, index: 0)
    outer, last = _positioner(places[:-1]), places[-1]
    return device(lambda sizes, index: outer(sizes, index) * sizes[last] + index[last])


@device
def _strided_offset(layout: Address, position: int) -> int:
    """A layout has each axis's size and stride, innermost first."""
    offset = 0
    while position >= word(layout, 0):
        position, index = divided(position, word(layout, 0))
        offset += index * word(layout, 1)
        layout += 16
    return offset + position * word(layout, 1)


def _placer(access: Access) -> Callable[[Path, int], Place]:
    """`place(path, position)` is for operands.py, with the offset `position & 1`.

    That offset picks an element's half of the random word that a pair shares.
    """
    tensor, size, noise_at = access.operand.tensor, access.operand.itemsize, stochastic.noise_at
    offset_of = _strided_offset if access.is_strided else device(lambda layout, position: position)

    def place(path: Path, position: int) -> Place:
        address = path[_ADDRESS] + (offset_of(path[_LAYOUT], position) - (position & 1)) * size
        return address, 0, noise_at(path[_KEY], tensor, position), path[_FACTOR]

    def plain_place(path: Path, position: int) -> Place:
        return (path[_ADDRESS] + (offset_of(path[_LAYOUT], position) - (position & 1)) * size,)

    is_plain = not (access.operand.is_scaled or access.operand.is_stochastic)
    return device(plain_place if is_plain else place)


def _is_fixed(access: Access, reduced: int | None) -> bool:
    """Whether it is the same at every step, and so is loaded once."""
    return (Y if reduced == Y else Z) not in access.places


def locator(access: Access, reduced: int | None, column: int, real: Real, key_slot: int) -> Locate:
    """`column` is the access's word in the job."""
    if access.operand.dtype is None:
        return lambda _, site, sizes, start, step, count: (0,)
    tensor, is_temporary = access.operand.tensor, access.is_temporary
    position = _positioner(tuple(access.places))

    def locate(_: int, site: Site, sizes: Triple, start: Triple, step: Triple, count: int) -> Path:
        """The compiler drops what the access does not use."""
        entry, job, tables, temporaries = site
        own = word(job, column)
        return (
            temporaries + own if is_temporary else address_of(entry, tensor),
            position(sizes, start),
            position(sizes, step),
            tables + own,
            key_in(entry, key_slot),
            real(slot(entry, key_slot + 1)),
        )

    if not _is_fixed(access, reduced):
        return locate
    path_of, load = device(locate), _loader(access, real, whole=False)
    return lambda _, site, sizes, start, step, count: load(
        path_of(0, site, sizes, start, step, count), 0, count
    )


def _is_packed(access: Access) -> bool:
    """Whether the elements of a group are neighbours in memory."""
    return access.operand.dtype is not None and Z in access.places and not access.is_strided


def alignment_test(accesses: Sequence[Access], reduced: int | None) -> Callable[[Path], bool]:
    """Whether each whole group on the paths can be moved in one access."""
    if not accesses:
        return device(lambda paths: True)
    others, last = alignment_test(accesses[:-1], reduced), len(accesses) - 1
    if not _is_packed(accesses[-1]) or _is_fixed(accesses[-1], reduced):
        return others
    mask = WIDTH * accesses[-1].operand.itemsize - 1

    def is_aligned(paths: Path) -> bool:
        path = paths[last]
        excess: int = path[_ADDRESS] & mask | (path[_START] | path[_STEP]) & WIDTH - 1
        return (excess == 0) & others(paths)

    return device(is_aligned)


def loader(access: Access, reduced: int | None, real: Real, whole: bool) -> Load:
    """`load(path, step, count)`. A group that is `whole` is aligned too."""
    if access.operand.dtype is None:
        return operands.loader(None, False, real, WIDTH, whole)
    return _LOADED if _is_fixed(access, reduced) else _loader(access, real, whole)


_LOADED: Load = device(lambda values, step, count: values)


def _loader(access: Access, real: Real, whole: bool) -> Load:
    operand, place, filler = access.operand, _placer(access), real(1)
    at_once = WIDTH if whole and _is_packed(access) else 1
    load = operands.loader(operand.dtype, operand.is_scaled, real, at_once, True)

    @device
    def load_at(path: Path, step: int, j: int) -> Numbers:
        position = path[_START] + step * path[_STEP] + j
        return load(place(path, position), position & 1, at_once)

    if at_once > 1:
        return device(lambda path, step, count: load_at(path, step, 0))
    if Z not in access.places:
        repeat = each([lambda j, value: value] * WIDTH)
        return device(lambda path, step, count: repeat(load_at(path, step, 0)[0]))
    return each(
        [lambda j, path, step, count: load_at(path, step, j)[0] if j < count else filler] * WIDTH
    )


def storer(access: Access, real: Real, whole: bool) -> Store:
    """`store(path, step, count, values)`. What a walk stores has all of its axes."""
    operand, place = access.operand, _placer(access)
    at_once = WIDTH if whole and _is_packed(access) else 1
    store = operands.storer(operand.dtype, operand.is_stochastic, real, at_once, True)
    if operand.dtype is None:
        return store

    def store_all(path: Path, step: int, count: int, values: Numbers) -> None:
        store(place(path, path[_START] + step * path[_STEP]), 0, count, values)

    def store_one(j: int, path: Path, step: int, count: int, values: Numbers) -> None:
        position = path[_START] + step * path[_STEP] + j
        if j < count:
            store(place(path, position), position & 1, 1, (values[j],))

    return device(store_all) if at_once > 1 else each([store_one] * WIDTH)
