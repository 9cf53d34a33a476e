"""A *group* of neighbouring elements, which one thread takes from loads to stores together."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from ..stages import Reducer
from . import device, each
from .aliases import Number, Numbers, Real, Values
from .folding import COMBINE, IDENTITY
from .operands import Load, Place, Store

Places: TypeAlias = tuple[Place, ...]
"""Where the thread finds each operand: those that it reads, then those that it writes."""
Lanes: TypeAlias = tuple[Numbers, ...]
"""For each reduction, the thread's lanes."""
Outputs: TypeAlias = tuple[Values, ...]
"""For each element of a group, what is stored and then the reductions' terms."""
Element: TypeAlias = Callable[[Values, Values], Values]
Group: TypeAlias = Callable[[Values, Places, int, int, Lanes], Lanes]


def group(
    loaders: Sequence[Load],
    element: Element,
    storers: Sequence[Store],
    reducers: Sequence[Reducer],
    width: int,
) -> Group:
    """Only `count` of its elements join the lanes."""
    reads, writes = len(loaders), len(storers)
    load = each([_loading(it, i) for i, it in enumerate(loaders)])
    inputs = each([_transposed] * reads)
    compute = each([lambda j, uniform, loaded: element(uniform, inputs(loaded, j))] * width)
    store = each([_storing(it, i, width) for i, it in enumerate(storers, reads)])
    add = each([_adder(kind, writes, width) for kind in reducers])

    def run(uniform: Values, places: Places, offset: int, count: int, lanes: Lanes) -> Lanes:
        outputs = compute(uniform, load(places, offset, count))
        store(places, offset, count, outputs)
        return add(lanes, count, outputs)

    return device(run)


def cleared(reducers: Sequence[Reducer], real: Real, width: int) -> Callable[[], Lanes]:
    return each([_clearer(kind, real, width) for kind in reducers])


def _transposed(row: int, rows: Sequence[Numbers], column: int) -> Number:
    return rows[row][column]


@cache
def _loading(load: Load, operand: int) -> Callable[[int, Places, int, int], Numbers]:
    """Places differ in type, so Numba needs a constant to pick one."""
    return lambda _, places, offset, count: load(places[operand], offset, count)


@cache
def _storing(
    store: Store, operand: int, width: int
) -> Callable[[int, Places, int, int, Outputs], object]:
    column = each([_transposed] * width)
    return lambda i, places, offset, count, outputs: store(
        places[operand], offset, count, column(outputs, i)
    )


@cache
def _clearer(kind: Reducer, real: Real, width: int) -> Callable[[int], Numbers]:
    cleared = (real(IDENTITY[kind]),) * width
    return lambda _: cleared


@cache
def _adder(kind: Reducer, writes: int, width: int) -> Callable[[int, Lanes, int, Outputs], Numbers]:
    combine = COMBINE[kind]

    def add_one(j: int, lanes: Numbers, count: int, outputs: Outputs, output: int) -> Number:
        return combine(lanes[j], outputs[j][output]) if j < count else lanes[j]

    add = each([add_one] * width)
    return lambda i, lanes, count, outputs: add(lanes[i], count, outputs, writes + i)
