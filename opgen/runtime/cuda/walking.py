"""The kernel that runs some legs of a program, for all the entries that share their dtypes.

A *team* of threads takes one part of one row, or of the columns side by side. Along a row, a thread
holds WIDTH lanes of one chunk. Down columns, it holds the running results of WIDTH of them. Either
way that is the order of axis_folds.h.

Legs share a launch only if each row is one part. A team is within a block, so a barrier then shows
it the results of the leg before.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from numba import cuda

from ..tables import COLUMN_CHUNK, ROW_CHUNK, ROW_LANES
from . import device, each, lowest, positions
from .aliases import Address, EntryFinder, Main, Number, Real
from .folding import team_folder
from .groups import Lanes, cleared, group
from .legs import THREADS, WIDTH, Job, Leg, Outcome, Y, Z
from .positions import Site, Triple, divided
from .table import find_job, set_slot, word

block_index, thread_index = lowest.block_index, lowest.thread_index

_ENTRY, _X, _Y, _Z, _TEAM, _PARTS = range(len(Job._fields))

Route: TypeAlias = tuple[Triple, Triple, int, int]
"""A thread's first index, what each step adds to it, the steps, and the elements left along Z."""
Member: TypeAlias = tuple[int, int]
"""A thread's team, counted through the entry, and its own number in that."""


class Chunking(NamedTuple):
    """How a row is cut."""

    size: int
    threads: int
    """Those that share a chunk, unless it is too short for them."""


def chunking(reduced: int | None) -> Chunking:
    """Stores alone have no order to keep, so there a whole block works side by side."""
    if reduced is None:
        return Chunking(4 * THREADS * WIDTH, THREADS)
    return Chunking(ROW_CHUNK, ROW_LANES // WIDTH)


def walking(legs: Sequence[Leg], real: Real, entry_at: EntryFinder, key_slot: int) -> Main:
    runs, column = [], len(Job._fields)
    for leg in legs:
        runs.append(_running(leg, column, real, key_slot, waits=leg is not legs[-1]))
        column += len(leg.accesses) + len(leg.outcomes)
    run_all = each(runs)
    route_of = _down_columns if legs[0].reduced == Y else _along_rows(chunking(legs[0].reduced))

    def kernel(
        table: Address,
        slots: Address,
        tables: Address,
        temporaries: Address,
        jobs: Address,
        count: int,
    ) -> None:
        offset, block = find_job(jobs, count, block_index())
        job = tables + offset
        site = entry_at(table, slots, word(job, _ENTRY)), job, tables, temporaries
        sizes = word(job, _X), word(job, _Y), word(job, _Z)
        member = divided(block * THREADS + thread_index(), word(job, _TEAM))
        run_all(site, sizes, member, route_of(sizes, word(job, _PARTS), member))

    return kernel


def _along_rows(chunks: Chunking) -> Callable[[Triple, int, Member], Route]:
    size, threads, stride = *chunks, chunks.threads * WIDTH

    def route(sizes: Triple, parts: int, member: Member) -> Route:
        """A team of several chunks has the whole row, so then `part` is 0."""
        row, part = divided(member[0], parts)
        x, y = divided(row, sizes[1])
        first = (part + member[1] // threads) * size
        z = first + member[1] % threads * WIDTH
        left = min(first + size, sizes[2]) - z
        return (x, y, z), (0, 0, stride), (left + stride - 1) // stride, left

    return device(route)


@device
def _down_columns(sizes: Triple, parts: int, member: Member) -> Route:
    x, part = divided(member[0], parts)
    y, z = part * COLUMN_CHUNK, member[1] * WIDTH
    return (x, y, z), (0, 1, 0), min(sizes[1] - y, COLUMN_CHUNK), sizes[2] - z


def _running(
    leg: Leg, column: int, real: Real, key_slot: int, waits: bool
) -> Callable[[int, Site, Triple, Member, Route], None]:
    """`column` is the first of the leg's words in a job."""
    uniforms, element = leg.loop()
    kinds, accesses = [it.kind for it in leg.outcomes], leg.accesses
    locate = each(
        [
            positions.locator(it, leg.reduced, own, real, key_slot)
            for own, it in enumerate(accesses, column)
        ]
    )
    is_aligned = positions.alignment_test(accesses, leg.reduced)
    whole_group, any_group = (
        group(
            [positions.loader(it, leg.reduced, real, whole) for it in leg.reads],
            element,
            [positions.storer(it, real, whole) for it in leg.writes],
            kinds,
            WIDTH,
        )
        for whole in (True, False)
    )
    clear = cleared(kinds, real, WIDTH)
    ending = _row_ending if leg.reduced == Z else _column_ending
    end = each(
        [
            _skipped if it.array is None else ending(it, own, real)
            for own, it in enumerate(leg.outcomes, column + len(accesses))
        ]
    )

    def run(_: int, site: Site, sizes: Triple, member: Member, route: Route) -> None:
        start, step, steps, left = route
        lanes, exists = clear(), start[0] < sizes[0]
        if exists and steps > 0:
            uniform, paths = uniforms(site[0]), locate(site, sizes, start, step, left)
            whole = 0
            if left >= WIDTH and is_aligned(paths):
                whole = steps if left - (steps - 1) * step[2] >= WIDTH else steps - 1
            for number in range(whole):
                lanes = whole_group(uniform, paths, number, WIDTH, lanes)
            for number in range(whole, steps):
                lanes = any_group(uniform, paths, number, left - number * step[2], lanes)
        end(site, member, exists, lanes)

    if not waits:
        return run
    run_leg = device(run)
    return lambda i, site, sizes, member, route: _barrier(run_leg(i, site, sizes, member, route))


@device
def _barrier(after: None) -> None:
    cuda.syncthreads()


_Ending: TypeAlias = Callable[[int, Site, Member, bool, Lanes], None]
"""Keeps the results of outcome number i. All threads call it, also those past the entry's end."""


def _skipped(i: int, site: Site, member: Member, exists: bool, lanes: Lanes) -> None:
    pass


def _row_ending(outcome: Outcome, column: int, real: Real) -> _Ending:
    fold = team_folder(outcome.kind, real, WIDTH, THREADS)
    keep = _keeper(outcome, column, real)

    def end(i: int, site: Site, member: Member, exists: bool, lanes: Lanes) -> None:
        result = fold(lanes[i], word(site[1], _TEAM))
        if exists and member[1] == 0:
            keep(site, member[0], result)

    return end


def _column_ending(outcome: Outcome, column: int, real: Real) -> _Ending:
    keep = _keeper(outcome, column, real)

    def keep_lane(j: int, site: Site, member: Member, lanes: Sequence[Number]) -> None:
        z, size = member[1] * WIDTH + j, word(site[1], _Z)
        if z < size:
            keep(site, member[0] * size + z, lanes[j])

    keep_all = each([keep_lane] * WIDTH)

    def end(i: int, site: Site, member: Member, exists: bool, lanes: Lanes) -> None:
        if exists:
            keep_all(site, member, lanes[i])

    return end


def _keeper(outcome: Outcome, column: int, real: Real) -> Callable[[Site, int, Number], None]:
    write, size = lowest.writer(type(real(0)), 1), real(0).itemsize
    is_scalar, target = outcome.slot is not None, outcome.slot or 0

    def keep(site: Site, position: int, value: Number) -> None:
        entry, job, _, temporaries = site
        write(temporaries + word(job, column) + position * size, (value,))
        if is_scalar and word(job, _PARTS) == 1:
            set_slot(entry, target, value)

    return device(keep)
