"""The plan as a GPU sees it: a row of 64-bit words and a row of slots for each entry.

A row holds the entry's size and first chunk, then each tensor's address and dtype. A kernel
knows an `entry` by the addresses of its two rows.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from . import device, lowest
from .aliases import Address, Condition, Entry, EntryFinder, Number
from .formats import value_loader

_read_word, _read_slot = lowest.reader(np.int64, 1), lowest.reader(np.float64, 1)
_read_key, _write_slot = lowest.reader(np.uint64, 1), lowest.writer(np.float64, 1)

SIZE, FIRST_CHUNK, _TENSORS = range(3)
STORAGE_SLOTS = 2
"""After the kernel's own: the key for stochastic rounding, and the factor of scaled fields."""


def device_rows(
    sizes: NDArray[np.int64],
    first_chunks: NDArray[np.int64],
    addresses: NDArray[np.int64],
    dtype_codes: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Each argument has a row for each entry, and the last two a column for each tensor."""
    rows = np.empty((len(sizes), _TENSORS + 2 * addresses.shape[1]), np.int64)
    rows[:, SIZE], rows[:, FIRST_CHUNK] = sizes, first_chunks
    rows[:, _TENSORS::2], rows[:, _TENSORS + 1 :: 2] = addresses, dtype_codes
    return rows


def slot_rows(slots: bytes, entries: int) -> NDArray[np.float64]:
    """A plan without entries still has one row."""
    return np.frombuffer(slots).reshape(max(entries, 1), -1)


@cache
def entry_finder(tensor_count: int, slot_count: int) -> EntryFinder:
    row_bytes, slot_bytes = 8 * (_TENSORS + 2 * tensor_count), 8 * slot_count
    return device(lambda table, slots, i: (table + i * row_bytes, slots + i * slot_bytes))


@device
def word(address: Address, index: int) -> int:
    return int(_read_word(address + 8 * index)[0])


@device
def double(address: Address, index: int) -> Number:
    return _read_slot(address + 8 * index)[0]


@device
def set_double(address: Address, index: int, value: Number | Condition) -> None:
    _write_slot(address + 8 * index, (np.float64(value),))


@device
def slot(entry: Entry, index: int) -> Number:
    return double(entry[1], index)


@device
def key_in(entry: Entry, index: int) -> np.uint64:
    return _read_key(entry[1] + 8 * index)[0]


@device
def set_slot(entry: Entry, index: int, value: Number | Condition) -> None:
    set_double(entry[1], index, value)


@device
def address_of(entry: Entry, tensor: int) -> Address:
    return word(entry[0], _TENSORS + 2 * tensor)


@device
def dtype_of(entry: Entry, tensor: int) -> int:
    return word(entry[0], _TENSORS + 2 * tensor + 1)


@device
def find_job(jobs: Address, count: int, block: int) -> tuple[int, int]:
    """The block's job, and its own number among that job's blocks.

    `jobs` has two words for each: its first block, and what it is known by.
    """
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) >> 1
        if word(jobs, 2 * middle) <= block:
            low = middle
        else:
            high = middle
    return word(jobs, 2 * low + 1), block - word(jobs, 2 * low)


def scalars(tensor: int, *dtypes: str) -> Callable[[Entry], Number]:
    """`read(entry)` gives the entry's value of a per-entry or per-call tensor."""
    load = value_loader(*dtypes)

    def read(entry: Entry) -> Number:
        address = address_of(entry, tensor)  # Zero if it is absent or there are no entries.
        return load(address, dtype_of(entry, tensor)) if address else np.float64(0)

    return device(read)
