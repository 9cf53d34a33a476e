"""The launches that run a program along named axes, given the sizes of a call's entries."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from ..tables import COLUMN_CHUNK
from .interfaces import Program
from .legs import THREADS, WIDTH, Job, Leg, Y, Z
from .walk_programs import WalkPrograms
from .walking import chunking

ALIGNMENT = 8 * WIDTH
"""Of the temporary arrays: a group of doubles."""

Dimensions: TypeAlias = tuple[tuple[int, int], ...]
"""The size and stride of each of a tensor's axes, outermost first."""


class Extent(NamedTuple):
    """What an itinerary knows of an entry."""

    entry: int
    programs: WalkPrograms
    sizes: tuple[int, ...]
    """Of the named axes."""
    strided: tuple[tuple[int, Dimensions], ...]
    """Each tensor that its programs take as strided."""


class Itinerary(NamedTuple):
    tables: bytes
    temporary_bytes: int
    launches: list[tuple[Program, int, int, int]]
    """Each with its blocks, where its list of jobs is in the tables, and how long that is."""


@lru_cache(maxsize=256)
def itinerary(extents: tuple[Extent, ...], overwrites: bool) -> Itinerary:
    """With `overwrites`, some tensor is both read and written. No address has a say in the rest."""
    writer = _Writer()
    for programs in dict.fromkeys(it.programs for it in extents):
        own = [it for it in extents if it.programs is programs]
        longest = max(it.sizes[-1] for it in own)
        for numbers in _launches(programs.legs, overwrites, _cut_row(longest, Z)[1] == 1):
            writer.add(programs, numbers, own)
    return Itinerary(np.array(writer.words, np.int64).tobytes(), writer.bytes, writer.launches)


def _launches(legs: Mapping[int, Leg], overwrites: bool, fuses: bool) -> Iterator[list[int]]:
    """The legs' numbers in running order, together where they can share a launch."""
    order = list(legs)
    if overwrites:  # Stores come last. All that read a tensor have its axes, or more.
        order.sort(key=lambda it: (1, legs[it].axes.count(None)) if legs[it].writes else (0, 0))
    while order:
        numbers = [order.pop(0)]
        while fuses and order and _continues(legs[numbers[-1]], legs[order[0]]):
            numbers.append(order.pop(0))
        yield numbers


def _continues(before: Leg, leg: Leg) -> bool:
    return before.reduced == Z and leg.reduced != Y and leg.axes == before.axes


def _ceiling(a: int, b: int) -> int:
    return -(-a // b)


def _cut_row(size: int, reduced: int | None) -> tuple[int, int]:
    """The threads of a team, which are a power of two, and the parts of the row."""
    chunk, threads = chunking(reduced)
    chunks = _ceiling(size, chunk)
    wanted = chunks * threads if chunks > 1 else min(_ceiling(size, WIDTH), threads)
    return (1 << max(wanted - 1, 0).bit_length(), 1) if wanted <= THREADS else (threads, chunks)


def _job(entry: int, sizes: Sequence[int], reduced: int | None) -> Job:
    x, y, z = sizes
    if reduced == Y:
        return Job(entry, x, y, z, _ceiling(z, WIDTH), max(_ceiling(y, COLUMN_CHUNK), 1))
    return Job(entry, x, y, z, *_cut_row(z, reduced))


def _teams(job: Job, reduced: int | None) -> int:
    return job.x * (1 if reduced == Y else job.y) * job.parts


def _sizes_after(job: Job, reduced: int | None) -> tuple[int, int, int]:
    """Those of a reduction's values."""
    return (job.x, job.parts, job.z) if reduced == Y else (job.x, job.y, job.parts)


def _merged(dimensions: Dimensions) -> list[int]:
    """As positions.py reads them: innermost first, and as few as can be."""
    words: list[int] = []
    for size, stride in reversed(dimensions):
        if words and stride == words[-2] * words[-1]:
            words[-2] *= size
        elif size > 1:
            words += [size, stride]
    return words or [1, 0]


class _Writer:
    def __init__(self) -> None:
        self.words: list[int] = []
        self.bytes = 0
        self.launches: list[tuple[Program, int, int, int]] = []
        self._arrays: dict[tuple[int, int], int] = {}
        """For an entry's reduction, where its latest values start."""

    def add(self, programs: WalkPrograms, numbers: list[int], extents: list[Extent]) -> None:
        """Launch those legs, and then fold the values of the parts until one is left."""
        legs = [programs.legs[number] for number in numbers]
        axes, reduced = legs[0].axes, legs[0].reduced
        jobs = {}
        for it in extents:
            sizes = dict(zip(programs.axes, it.sizes, strict=True))
            jobs[it] = _job(it.entry, [sizes[axis] if axis else 1 for axis in axes], reduced)
        self._launch(programs.walking(numbers), legs, jobs, programs.itemsize)
        while reduced is not None and any(job.parts > 1 for job in jobs.values()):
            jobs = {
                it: _job(it.entry, _sizes_after(job, reduced), reduced)
                for it, job in jobs.items()
                if job.parts > 1
            }
            fold = programs.folding_leg(numbers[0])
            self._launch(programs.folding(fold), [fold], jobs, programs.itemsize)

    def _launch(
        self, program: Program, legs: list[Leg], jobs: Mapping[Extent, Job], itemsize: int
    ) -> None:
        blocks, listed = 0, []
        for extent, job in jobs.items():
            words = [*job, *chain(*(self._words(it, extent, job, itemsize) for it in legs))]
            if threads := _teams(job, legs[0].reduced) * job.team:
                listed += [blocks, self._put(words)]
                blocks += _ceiling(threads, THREADS)
        if blocks:
            self.launches.append((program, blocks, self._put(listed), len(listed) // 2))

    def _words(self, leg: Leg, extent: Extent, job: Job, itemsize: int) -> list[int]:
        words = []
        for access in leg.accesses:
            number = access.operand.tensor
            if access.is_temporary:
                words.append(self._arrays[job.entry, number])
            elif access.is_strided:
                words.append(self._put(_merged(dict(extent.strided)[number])))
            else:
                words.append(0)
        x, y, z = _sizes_after(job, leg.reduced)
        for outcome in leg.outcomes:
            words.append(self.bytes)
            if outcome.array is not None:
                self._arrays[job.entry, outcome.array] = self.bytes
                self.bytes += _ceiling(x * y * z * itemsize, ALIGNMENT) * ALIGNMENT
        return words

    def _put(self, words: list[int]) -> int:
        self.words += words
        return 8 * (len(self.words) - len(words))
