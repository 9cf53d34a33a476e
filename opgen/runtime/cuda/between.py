"""The small kernels between and after the passes, which keep their results on the GPU."""

from collections.abc import Callable, Sequence

from numba import cuda

from ..stages import Reducer
from ..tables import CHUNK
from . import device, each, lowest
from .aliases import Address, Entry, EntryFinder, Main, Number, Values
from .folding import FOLD_THREADS, sequence_folder
from .formats import value_storer
from .language import Kernel, Pass, Total
from .table import FIRST_CHUNK, SIZE, address_of, double, dtype_of, set_double, slot, word

block_index, thread_index = lowest.block_index, lowest.thread_index


def gather(step: Pass, entry_at: EntryFinder) -> Main:
    """A block for each entry folds its chunks' results into its slots."""

    def gatherer(kind: Reducer, target: int) -> Callable[[int, Entry, Address, int], None]:
        fold = sequence_folder(kind, double)

        def gather_one(i: int, entry: Entry, partials: Address, chunks: int) -> None:
            first = partials + 8 * (i * chunks + word(entry[0], FIRST_CHUNK))
            result = fold(first, (word(entry[0], SIZE) + CHUNK - 1) // CHUNK)
            if thread_index() == 0:
                set_double(entry[1], target, result)

        return gather_one

    gather_all = each([gatherer(kind, target) for kind, target in step.reductions])

    def kernel(table: Address, slots: Address, partials: Address, chunks: int) -> None:
        gather_all(entry_at(table, slots, block_index()), partials, chunks)

    return kernel


def total(step: Total, entry_at: EntryFinder) -> Main:
    """One block adds up the entries' terms, and tells every entry the sum.

    The terms are left in `terms`, for a staged call to read.
    """
    term, target = step.term, step.slot

    def term_at(places: tuple[Address, Address, Address], index: int) -> Number:
        table, slots, terms = places
        value = term(entry_at(table, slots, index))
        set_double(terms, index, value)
        return value

    fold = sequence_folder("sum", device(term_at))

    def kernel(table: Address, slots: Address, terms: Address, entries: int) -> None:
        result = fold((table, slots, terms), entries)
        for index in range(thread_index(), max(entries, 1), FOLD_THREADS):
            set_double(entry_at(table, slots, index)[1], target, result)

    return kernel


def results(
    source: Kernel, dtypes: Sequence[Sequence[str]], per_call: Sequence[bool], entry_at: EntryFinder
) -> Main:
    """One block computes all results before it stores any, since one may be another's input."""
    finish, first = source.finish, source.slot_count - len(source.results)
    assert finish is not None

    def keep_one(i: int, entry: Entry, values: Values) -> None:
        set_double(entry[1], first + i, values[i])

    keep = each([keep_one] * len(source.results))

    def storer(tensor: int) -> Callable[[int, Entry, int, int], None]:
        store, once = value_storer(*dtypes[tensor]), per_call[tensor]

        def store_one(i: int, entry: Entry, index: int, entries: int) -> None:
            if index < (1 if once else entries) and address_of(entry, tensor):
                store(address_of(entry, tensor), dtype_of(entry, tensor), slot(entry, first + i))

        return store_one

    store_all = each([storer(tensor) for tensor in source.results])

    def kernel(table: Address, slots: Address, entries: int) -> None:
        for index in range(thread_index(), max(entries, 1), FOLD_THREADS):
            entry = entry_at(table, slots, index)
            keep(entry, finish(entry))
        cuda.syncthreads()
        for index in range(thread_index(), max(entries, 1), FOLD_THREADS):
            store_all(entry_at(table, slots, index), index, entries)

    return kernel
