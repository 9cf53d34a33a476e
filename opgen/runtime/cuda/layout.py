"""A plan's workspace on the GPU, and the launches that work in it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..extension import Plan
from ..tables import CHUNK
from .aliases import Address
from .interfaces import Gpu, Launch, Program, Workspace
from .itinerary import ALIGNMENT, Extent, itinerary
from .language import Pass, Step, Total, Walks
from .programs import Arrays, Programs
from .table import device_rows

Launches: TypeAlias = list[tuple[Launch, int, tuple[int, ...]]]
"""Each with its number of blocks and its arguments."""


class Layout(NamedTuple):
    workspace: Workspace
    tables: bytes
    """The rows and the jobs, with which the workspace starts."""
    slots: Address
    partials: Address
    """Right after the slots: a pass's chunks' results, a total's terms, or walks' temporaries."""
    steps: dict[int, Launches]
    """Of the steps that the plan needs."""
    results: Launches


def queue(launches: Launches) -> None:
    for launch, blocks, arguments in launches:
        launch(blocks, arguments)


def lay_out(
    gpu: Gpu,
    programs: Programs,
    plan: Plan,
    steps: Mapping[int, Step],
    skipped: Arrays,
    slot_bytes: int,
) -> Layout:
    """Every kernel is loaded here, so that none fails to compile after another has stored."""
    sizes, combinations = _words(plan.sizes()), _words(plan.combinations())
    addresses = _words(plan.addresses()).reshape(len(sizes), -1)
    dtype_codes = programs.dtype_codes[combinations]
    rows = device_rows(sizes, _words(plan.first_chunks()), addresses, dtype_codes)
    lengths = -(-sizes // CHUNK)
    chunks = int(lengths.sum())
    variants = np.take(programs.variant_of, combinations)
    groups = [] if programs.axes else list(_jobs(lengths, variants))
    tables = b"".join([rows.tobytes(), *(jobs.tobytes() for _, _, jobs in groups)])

    itineraries, offsets = {}, {}
    for index, step in steps.items():
        if isinstance(step, Walks):
            extents = _extents(programs, plan, index, variants.tolist(), skipped)
            itineraries[index] = itinerary(extents, _overwrites(step, addresses))
            offsets[index] = len(tables)
            tables += itineraries[index].tables

    def room(index: int, step: Step) -> int:
        if isinstance(step, Walks):
            return itineraries[index].temporary_bytes + ALIGNMENT
        return 8 * (len(step.reductions) * chunks if isinstance(step, Pass) else plan.entries)

    most = max((room(index, step) for index, step in steps.items()), default=0)
    workspace = gpu.workspace(len(tables) + slot_bytes + most)
    start = workspace.address
    slots = start + len(tables)
    partials = slots + slot_bytes

    def launch(program: Program, blocks: int, *arguments: int) -> Launches:
        return [(gpu.load(program), blocks, (start, slots, *arguments))] if blocks else []

    def launches_of(index: int, step: Step) -> Launches:
        if isinstance(step, Total):
            return launch(programs.folds[index], 1, partials, plan.entries)
        if isinstance(step, Walks):
            own, temporaries = start + offsets[index], partials + -partials % ALIGNMENT
            return [
                (gpu.load(program), blocks, (start, slots, own, temporaries, own + jobs, count))
                for program, blocks, jobs, count in itineraries[index].launches
            ]
        launches, address = [], start + rows.nbytes
        for variant, blocks, jobs in groups:
            sweep = programs.sweep(index, variant, plan.storage)
            launches += launch(sweep, blocks, partials, chunks, address, len(jobs))
            address += jobs.nbytes
        if step.reductions:
            launches += launch(programs.folds[index], plan.entries, partials, chunks)
        return launches

    by_step = {index: launches_of(index, step) for index, step in steps.items()}
    results = launch(programs.results, 1, plan.entries) if programs.results else []
    return Layout(workspace, tables, slots, partials, by_step, results)


def _words(data: bytes) -> NDArray[np.int64]:
    return np.frombuffer(data, np.int64)


def _extents(
    programs: Programs, plan: Plan, index: int, variants: list[int], skipped: Arrays
) -> tuple[Extent, ...]:
    """A tensor that is strided in one entry is taken as strided in all."""
    bits = int(np.bitwise_or.reduce(_words(plan.scattered())))
    strided = [tensor for tensor in range(bits.bit_length()) if bits >> tensor & 1]
    walks = {
        it: programs.walks(index, it, plan.storage, frozenset(strided), skipped)
        for it in set(variants)
    }
    return tuple(
        Extent(
            entry,
            walks[variants[entry]],
            tuple(plan.axis_size(entry, axis) for axis in range(len(programs.axes))),
            tuple((tensor, plan.dimensions(entry, tensor)) for tensor in strided),
        )
        for entry in range(plan.entries)
    )


def _overwrites(step: Walks, addresses: NDArray[np.int64]) -> bool:
    """Whether it writes what it reads. The planner lets tensors overlap only if they coincide."""
    tensors = range(addresses.shape[1])
    reads = addresses[:, [it for walk in step.walks for it in walk.reads if it in tensors]]
    writes = addresses[:, [it for walk in step.walks for it in walk.writes]]
    return bool(set(reads.ravel().tolist()).intersection(writes.ravel().tolist()) - {0})


def _jobs(
    lengths: NDArray[np.int64], variants: NDArray[np.int64]
) -> Iterator[tuple[int, int, NDArray[np.int64]]]:
    """Each variant in use, its number of blocks, and its entries' first blocks and indices."""
    for variant in np.unique(variants[lengths > 0]):
        indices = np.flatnonzero((variants == variant) & (lengths > 0))
        ends = np.cumsum(lengths[indices])
        yield int(variant), int(ends[-1]), np.stack([ends - lengths[indices], indices], axis=1)
