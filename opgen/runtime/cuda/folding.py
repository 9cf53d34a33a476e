"""The orders of fold.h and axis_folds.h, for threads that hold a few neighbouring lanes each."""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import TypeVar

from numba import cuda
from numpy import float64
from numpy.typing import NDArray

from ..stages import Reducer
from ..tables import LANES
from . import device, each, lowest
from .aliases import Number, Numbers, Real
from .interfaces import Item

thread_index = lowest.thread_index

_Source = TypeVar("_Source")

_WARP = 32
_FIRST_ROUND = 16
_DOUBLES_PER_THREAD = 4
FOLD_THREADS = LANES // _DOUBLES_PER_THREAD


@device
def _sum(a: Number, b: Number) -> Number:
    return a + b


@device
def _greater(a: Number, b: Number) -> Number:
    """The kernel language's `max`: a if they are equal, and NaN is passed on."""
    return b if b != b else (b if b > a else a)


COMBINE: dict[Reducer, Callable[[Number, Number], Number]] = {"sum": _sum, "amax": _greater}
IDENTITY: dict[Reducer, float] = {"sum": 0.0, "amax": -inf}


@cache
def halving(
    combine: Callable[[Item, Item], Item], count: int
) -> Callable[[tuple[Item, ...]], Item]:
    """`fold(values)` joins a tuple's upper half to its lower half until one value is left."""
    if count == 1:
        return device(lambda values: values[0])
    half, rest = count // 2, halving(combine, count // 2)
    halve = each([lambda i, values: combine(values[i], values[i + half])] * half)
    return device(lambda values: rest(halve(values)))


@cache
def lane_folder(kind: Reducer, real: Real, width: int) -> Callable[[Numbers], Number]:
    """`fold(lanes)`, called by all threads of a block with `width` lanes each, gives the result.

    Halving never joins lanes whose numbers differ modulo 32 until only 32 are left. So one warp
    does all those rounds in registers, and two barriers are enough.
    """
    depth = LANES // _WARP
    put = each([lambda j, shared, first, lanes: _put(shared, first + j, lanes[j])] * width)
    column = each([lambda i, shared, thread: shared[thread + i * _WARP]] * depth)
    row = each([lambda i, shared: shared[i]] * _WARP)
    fold_column = halving(COMBINE[kind], depth)
    fold_row: Callable[[Numbers], Number] = halving(COMBINE[kind], _WARP)

    def fold(lanes: Numbers) -> Number:
        every_lane = cuda.shared.array(LANES, real)
        last_lanes = cuda.shared.array(_WARP, real)
        thread = thread_index()
        put(every_lane, thread * width, lanes)
        cuda.syncthreads()
        if thread < _WARP:
            last_lanes[thread] = fold_column(column(every_lane, thread))
        cuda.syncthreads()
        return fold_row(row(last_lanes))

    return device(fold)


@device
def _put(array: NDArray[Number], index: int, value: Number) -> None:
    array[index] = value


@cache
def _pairing(
    combine: Callable[[Item, Item], Item], count: int
) -> Callable[[tuple[Item, ...]], Item]:
    """`fold(values)` joins neighbours in pairs until one value is left."""
    if count == 1:
        return device(lambda values: values[0])
    pair = each([lambda i, values: combine(values[2 * i], values[2 * i + 1])] * (count // 2))
    rest = _pairing(combine, count // 2)
    return device(lambda values: rest(pair(values)))


@cache
def team_folder(
    kind: Reducer, real: Real, width: int, threads: int
) -> Callable[[Numbers, int], Number]:
    """`fold(lanes, team)` joins neighbours in pairs, and gives a team's first thread the result.

    A team is a power of two of neighbouring threads. All `threads` of a block call it together.
    Each round has its own array, so that no call overwrites what the last one still reads.
    """
    identity, step = real(IDENTITY[kind]), _FIRST_ROUND

    def rounds(count: int, stride: int) -> Callable[[NDArray[Number], int, int], Number]:
        def value(i: int, shared: NDArray[Number], first: int, team: int) -> Number:
            found: Number = shared[first + (i * stride & team - 1)]  # Loads need no branches.
            return found if i * stride < team else identity

        values, fold = each([value] * count), _pairing(COMBINE[kind], count)
        return device(lambda shared, first, team: fold(values(shared, first, team)))

    fold_own = _pairing(COMBINE[kind], width)
    first_round, second_round = rounds(step, 1), rounds(threads // step, step)

    def fold(lanes: Numbers, team: int) -> Number:
        by_thread = cuda.shared.array(threads, real)
        by_round = cuda.shared.array(threads, real)
        thread = thread_index()
        by_thread[thread] = fold_own(lanes)
        cuda.syncthreads()
        if thread & min(team, step) - 1 == 0:
            by_round[thread] = first_round(by_thread, thread, team)
        cuda.syncthreads()
        return second_round(by_round, thread, team) if thread & team - 1 == 0 else identity

    return device(fold)


def sequence_folder(
    kind: Reducer, value_at: Callable[[_Source, int], Number]
) -> Callable[[_Source, int], Number]:
    """`fold(source, count)` folds the doubles `value_at(source, i)` with FOLD_THREADS threads."""
    combine, identity = COMBINE[kind], IDENTITY[kind]
    fold_lanes = lane_folder(kind, float64, _DOUBLES_PER_THREAD)

    def lane(j: int, source: _Source, count: int) -> Number:
        result: Number = float64(identity)
        for index in range(thread_index() * _DOUBLES_PER_THREAD + j, count, LANES):
            result = combine(result, value_at(source, index))
        return result

    lanes = each([lane] * _DOUBLES_PER_THREAD)
    return device(lambda source, count: fold_lanes(lanes(source, count)))
