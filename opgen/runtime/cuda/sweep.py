"""The kernel of a pass: a block for each chunk of all the entries that share their dtypes.

A thread takes a *group* of neighbouring elements at a time, 128 bits of the widest tensor, and a
block takes LANES. So a thread meets exactly the elements of its own lanes of a reduction.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from ..stages import Reducer
from ..tables import CHUNK, LANES
from . import device, each, lowest
from .aliases import Address, Entry, EntryFinder, Main, Number, Numbers, Real, Values
from .folding import COMBINE, IDENTITY, lane_folder
from .formats import itemsize, loader, storer
from .language import Pass
from .table import FIRST_CHUNK, SIZE, address_of, set_double, word

block_index, thread_index = lowest.block_index, lowest.thread_index

Dtypes: TypeAlias = Sequence[str | None]
"""Each per-element tensor's dtype; None for absent tensors and the others."""
Operands: TypeAlias = Sequence[tuple[int, str | None]]
"""The number and dtype of each tensor that a pass reads, then of each that it writes."""
Addresses: TypeAlias = tuple[Address, ...]
"""Where the block's chunk of each operand starts."""
Lanes: TypeAlias = tuple[Numbers, ...]
"""For each reduction, the thread's lanes."""
Outputs: TypeAlias = tuple[Values, ...]
"""For each element of a group, what is stored and then the reductions' terms."""
Element: TypeAlias = Callable[[Values, Values], Values]
Group: TypeAlias = Callable[[Values, Addresses, int, int, Lanes], Lanes]
Rest: TypeAlias = Callable[[Values, Addresses, int, int, int, Lanes], Lanes]


def group_width(step: Pass, dtypes: Dtypes) -> int:
    used = [dtypes[tensor] for tensor in (*step.reads, *step.writes)]
    return 16 // max((itemsize(dtype) for dtype in used if dtype), default=4)


def sweep(step: Pass, dtypes: Dtypes, real: Real, entry_at: EntryFinder) -> Main:
    width = group_width(step, dtypes)
    uniforms, element = step.loop(real, *(dtypes[tensor] is not None for tensor in step.guards))
    operands = [(tensor, dtypes[tensor]) for tensor in (*step.reads, *step.writes)]

    locate = each([_locator(tensor, dtype) for tensor, dtype in operands])
    is_aligned = _alignment_test(tuple(dtype for _, dtype in operands), width)
    whole_group = _group(step, operands, element, real, width, whole=True)
    rest = (_masked_rest if step.reductions else _single_rest)(step, operands, element, real, width)
    clear = each([_clearer(kind, real, width) for kind, _ in step.reductions])
    reduce = each([_reducer(kind, real, width) for kind, _ in step.reductions])

    def kernel(
        table: Address, slots: Address, partials: Address, chunks: int, jobs: Address, count: int
    ) -> None:
        index, chunk = _find_job(jobs, count, block_index())
        entry = entry_at(table, slots, index)
        size = min(word(entry[0], SIZE) - chunk * CHUNK, CHUNK)
        addresses = locate(entry, chunk * CHUNK)
        uniform = uniforms(entry)

        lanes = clear()
        grouped = size & -width if is_aligned(addresses) else 0
        offset = thread_index() * width
        while offset < grouped:
            lanes = whole_group(uniform, addresses, offset, width, lanes)
            offset += LANES
        lanes = rest(uniform, addresses, offset, grouped, size, lanes)
        reduce(lanes, partials, word(entry[0], FIRST_CHUNK) + chunk, chunks)

    return kernel


def _single_rest(step: Pass, operands: Operands, element: Element, real: Real, width: int) -> Rest:
    """What whole groups leave, an element to a thread. That takes the fewest registers."""
    single, threads = _group(step, operands, element, real, 1, whole=True), LANES // width

    def rest(
        uniform: Values, addresses: Addresses, _: int, grouped: int, size: int, lanes: Lanes
    ) -> Lanes:
        offset = grouped + thread_index()
        while offset < size:
            single(uniform, addresses, offset, 1, lanes)
            offset += threads
        return lanes

    return device(rest)


def _masked_rest(step: Pass, operands: Operands, element: Element, real: Real, width: int) -> Rest:
    """The same for a pass with reductions, whose elements must stay with their lanes' thread."""
    group = _group(step, operands, element, real, width, whole=False)

    def rest(
        uniform: Values, addresses: Addresses, offset: int, _: int, size: int, lanes: Lanes
    ) -> Lanes:
        while offset < size:
            lanes = group(uniform, addresses, offset, size - offset, lanes)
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
def _locator(tensor: int, dtype: str | None) -> Callable[[int, Entry, int], Address]:
    size = itemsize(dtype) if dtype else 0
    return lambda _, entry, start: address_of(entry, tensor) + start * size


@cache
def _alignment_test(dtypes: tuple[str | None, ...], width: int) -> Callable[[Addresses], bool]:
    if not dtypes:
        return device(lambda addresses: True)
    others = _alignment_test(dtypes[:-1], width)
    if dtypes[-1] is None:
        return others
    last, mask = len(dtypes) - 1, itemsize(dtypes[-1]) * width - 1
    return device(lambda addresses: (addresses[last] & mask == 0) & others(addresses))


def _group(
    step: Pass, operands: Operands, element: Element, real: Real, width: int, whole: bool
) -> Group:
    """One group from loads to stores. Unless it is `whole`, only `count` elements of it exist."""
    reads, writes = len(step.reads), len(step.writes)
    load = each([_loader(dtype, real, width, whole) for _, dtype in operands[:reads]])
    inputs = each([_transposed] * reads)
    compute = each([lambda j, uniform, loaded: element(uniform, inputs(loaded, j))] * width)
    store = each([_storer(dtype, reads, width, whole) for _, dtype in operands[reads:]])
    add = each([_adder(kind, writes, width) for kind, _ in step.reductions])

    def group(
        uniform: Values, addresses: Addresses, offset: int, count: int, lanes: Lanes
    ) -> Lanes:
        outputs = compute(uniform, load(addresses, offset, count))
        store(addresses, offset, count, outputs)
        return add(lanes, count, outputs)

    return device(group)


def _transposed(row: int, rows: Sequence[Numbers], column: int) -> Number:
    return rows[row][column]


@cache
def _loader(
    dtype: str | None, real: Real, width: int, whole: bool
) -> Callable[[int, Addresses, int, int], Numbers]:
    if dtype is None:
        unused = (real(0),) * width
        return lambda i, addresses, offset, count: unused
    size, load = itemsize(dtype), loader(dtype, real, width if whole else 1)
    if whole:
        return lambda i, addresses, offset, count: load(addresses[i] + offset * size)
    singly = each([lambda j, at, count: load(at + j * size)[0] if j < count else real(1)] * width)
    return lambda i, addresses, offset, count: singly(addresses[i] + offset * size, count)


@cache
def _storer(
    dtype: str | None, reads: int, width: int, whole: bool
) -> Callable[[int, Addresses, int, int, Outputs], object]:
    if dtype is None:
        return lambda i, addresses, offset, count, outputs: None
    size, store = itemsize(dtype), storer(dtype, width if whole else 1)
    column = each([_transposed] * width)

    def store_one(j: int, at: Address, count: int, values: Numbers) -> None:
        if j < count:
            store(at + j * size, (values[j],))

    singly = each([store_one] * width)
    if whole:
        return lambda i, addresses, offset, count, outputs: store(
            addresses[reads + i] + offset * size, column(outputs, i)
        )
    return lambda i, addresses, offset, count, outputs: singly(
        addresses[reads + i] + offset * size, count, column(outputs, i)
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
