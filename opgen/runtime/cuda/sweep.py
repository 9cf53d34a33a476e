"""The kernel of a pass: a block for each chunk of all the entries that share their dtypes.

A thread takes a *group* of neighbouring elements at a time, 128 bits of the widest tensor, and a
block takes LANES. So a thread meets exactly the elements of its own lanes of a reduction.
"""

from collections.abc import Callable, Sequence, Set
from functools import cache
from typing import TypeAlias

from ..stages import Reducer
from ..tables import CHUNK, LANES
from . import device, each, groups, lowest
from .aliases import Address, EntryFinder, Main, Real, Values
from .folding import lane_folder
from .groups import Element, Group, Lanes, Places
from .language import Pass
from .operands import Operand, loader, locator, storer
from .table import FIRST_CHUNK, SIZE, find_job, set_double, word

block_index, thread_index = lowest.block_index, lowest.thread_index

Operands: TypeAlias = Sequence[Operand]
"""The tensors that a pass reads, then those that it writes."""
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
    clear = groups.cleared([kind for kind, _ in step.reductions], real, width)
    reduce = each([_reducer(kind, real, width) for kind, _ in step.reductions])

    def kernel(
        table: Address, slots: Address, partials: Address, chunks: int, jobs: Address, count: int
    ) -> None:
        index, chunk = find_job(jobs, count, block_index())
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
    reads = len(step.reads)
    loaders = [loader(it.dtype, it.is_scaled, real, width, whole) for it in operands[:reads]]
    storers = [storer(it.dtype, it.is_stochastic, real, width, whole) for it in operands[reads:]]
    return groups.group(loaders, element, storers, [kind for kind, _ in step.reductions], width)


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
