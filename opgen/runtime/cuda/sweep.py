"""The kernel of a pass: a block for each chunk of all the entries that share their dtypes.

A thread takes a *group* of neighbouring elements at a time, 128 bits of the widest tensor, and a
block takes LANES. So a thread meets exactly the elements of its own lanes of a reduction.
"""

from collections.abc import Callable, Sequence, Set
from functools import cache
from typing import TypeAlias

from ..stages import Reducer
from ..tables import CHUNK, LANES
from . import device, each, lowest
from .aliases import Address, EntryFinder, Main, Number, Numbers, Real, Values
from .folding import COMBINE, IDENTITY, lane_folder
from .language import Pass
from .operands import Load, Operand, Place, Store, loader, locator, storer
from .table import FIRST_CHUNK, SIZE, set_double, word

block_index, thread_index = lowest.block_index, lowest.thread_index

Operands: TypeAlias = Sequence[Operand]
"""The tensors that a pass reads, then those that it writes."""
Places: TypeAlias = tuple[Place, ...]
"""Where the block's chunk of each operand is."""
Lanes: TypeAlias = tuple[Numbers, ...]
"""For each reduction, the thread's lanes."""
Outputs: TypeAlias = tuple[Values, ...]
"""For each element of a group, what is stored and then the reductions' terms."""
Element: TypeAlias = Callable[[Values, Values], Values]
Group: TypeAlias = Callable[[Values, Places, int, int, Lanes], Lanes]
Rest: TypeAlias = Callable[[Values, Places, int, int, int, Lanes], Lanes]


def group_width(operands: Operands) -> int:
    """Sixteen codes to a thread would take too many registers."""
    return 16 // max((max(it.itemsize, 2) for it in operands if it.dtype), default=4)


def sweep(
    step: Pass,
    operands: Operands,
    absent: Set[int],
    real: Real,
    entry_at: EntryFinder,
    key_slot: int,
) -> Main:
    width = group_width(operands)
    uniforms, element = step.loop(real, *(tensor not in absent for tensor in step.guards))
    # Threads that share scales must take every round of LANES together, the last one too.
    in_step = any(it.in_blocks for it in operands[len(step.reads) :])
    grain = LANES if in_step else width

    locate = each([locator(it, real, key_slot) for it in operands])
    is_aligned = _alignment_test(tuple(it.itemsize * width for it in operands))
    whole_group = _group(step, operands, element, real, width, whole=True)
    if step.reductions or in_step:
        rest = _masked_rest(_group(step, operands, element, real, width, whole=False), in_step)
    else:
        rest = _single_rest(_group(step, operands, element, real, 1, whole=True), LANES // width)
    clear = each([_clearer(kind, real, width) for kind, _ in step.reductions])
    reduce = each([_reducer(kind, real, width) for kind, _ in step.reductions])

    def kernel(
        table: Address, slots: Address, partials: Address, chunks: int, jobs: Address, count: int
    ) -> None:
        index, chunk = _find_job(jobs, count, block_index())
        entry = entry_at(table, slots, index)
        size = min(word(entry[0], SIZE) - chunk * CHUNK, CHUNK)
        places = locate(entry, chunk * CHUNK)
        uniform = uniforms(entry)

        lanes = clear()
        grouped = size & -grain if is_aligned(places) else 0
        offset = thread_index() * width
        while offset < grouped:
            lanes = whole_group(uniform, places, offset, width, lanes)
            offset += LANES
        lanes = rest(uniform, places, offset, grouped, size, lanes)
        reduce(lanes, partials, word(entry[0], FIRST_CHUNK) + chunk, chunks)

    return kernel


def _single_rest(single: Group, threads: int) -> Rest:
    """What whole groups leave, an element to a thread. That takes the fewest registers."""

    def rest(
        uniform: Values, places: Places, _: int, grouped: int, size: int, lanes: Lanes
    ) -> Lanes:
        offset = grouped + thread_index()
        while offset < size:
            single(uniform, places, offset, 1, lanes)
            offset += threads
        return lanes

    return device(rest)


def _masked_rest(group: Group, in_step: bool) -> Rest:
    """The same where reductions or scales need elements to stay with their lanes' thread."""
    mask = -LANES if in_step else -1

    def rest(
        uniform: Values, places: Places, offset: int, _: int, size: int, lanes: Lanes
    ) -> Lanes:
        while offset & mask < size:
            lanes = group(uniform, places, offset, size - offset, lanes)
            offset += LANES
        return lanes

    return device(rest)


@device
def _find_job(jobs: Address, count: int, block: int) -> tuple[int, int]:
    """The block's entry and its chunk of that. A job is an entry's first block, then its index."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) >> 1
        if word(jobs, 2 * middle) <= block:
            low = middle
        else:
            high = middle
    return word(jobs, 2 * low + 1), block - word(jobs, 2 * low)


@cache
def _alignment_test(sizes: tuple[int, ...]) -> Callable[[Places], bool]:
    """`sizes` has the bytes of a group of each operand."""
    if not sizes:
        return device(lambda places: True)
    others, last, mask = _alignment_test(sizes[:-1]), len(sizes) - 1, sizes[-1] - 1
    if not sizes[-1]:
        return others
    return device(lambda places: (places[last][0] & mask == 0) & others(places))


def _group(
    step: Pass, operands: Operands, element: Element, real: Real, width: int, whole: bool
) -> Group:
    """One group from loads to stores. Unless it is `whole`, only `count` elements of it exist."""
    reads, writes = len(step.reads), len(step.writes)
    loaders = [loader(it.dtype, it.is_scaled, real, width, whole) for it in operands[:reads]]
    storers = [storer(it.dtype, it.is_stochastic, real, width, whole) for it in operands[reads:]]
    load = each([_loading(it, i) for i, it in enumerate(loaders)])
    inputs = each([_transposed] * reads)
    compute = each([lambda j, uniform, loaded: element(uniform, inputs(loaded, j))] * width)
    store = each([_storing(it, i, width) for i, it in enumerate(storers, reads)])
    add = each([_adder(kind, writes, width) for kind, _ in step.reductions])

    def group(uniform: Values, places: Places, offset: int, count: int, lanes: Lanes) -> Lanes:
        outputs = compute(uniform, load(places, offset, count))
        store(places, offset, count, outputs)
        return add(lanes, count, outputs)

    return device(group)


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


@cache
def _reducer(
    kind: Reducer, real: Real, width: int
) -> Callable[[int, Lanes, Address, int, int], None]:
    fold = lane_folder(kind, real, width)

    def reduce(i: int, lanes: Lanes, partials: Address, chunk: int, chunks: int) -> None:
        result = fold(lanes[i])
        if thread_index() == 0:
            set_double(partials, i * chunks + chunk, result)

    return reduce
