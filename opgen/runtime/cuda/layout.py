"""A plan's workspace on the GPU, and the launches that work in it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..extension import Plan
from ..tables import CHUNK
from .aliases import Address
from .interfaces import Gpu, Launch, Program, Workspace
from .language import Pass, Total
from .programs import Programs
from .table import device_rows

Launches: TypeAlias = list[tuple[Launch, int, tuple[int, ...]]]
"""Each with its number of blocks and its arguments."""


class Layout(NamedTuple):
    workspace: Workspace
    tables: bytes
    """The rows and the jobs, with which the workspace starts."""
    slots: Address
    partials: Address
    """Right after the slots: the chunks' results of a pass, or the entries' terms of a total."""
    steps: dict[int, Launches]
    """Of the steps that the plan needs."""
    results: Launches


def queue(launches: Launches) -> None:
    for launch, blocks, arguments in launches:
        launch(blocks, arguments)


def lay_out(
    gpu: Gpu, programs: Programs, plan: Plan, steps: Mapping[int, Pass | Total], slot_bytes: int
) -> Layout:
    """Every kernel is loaded here, so that none fails to compile after another has stored."""
    sizes, combinations = _words(plan.sizes()), _words(plan.combinations())
    addresses = _words(plan.addresses()).reshape(len(sizes), -1)
    dtype_codes = programs.dtype_codes[combinations]
    rows = device_rows(sizes, _words(plan.first_chunks()), addresses, dtype_codes)
    lengths = -(-sizes // CHUNK)
    chunks = int(lengths.sum())
    groups = list(_jobs(lengths, np.take(programs.variant_of, combinations)))
    tables = b"".join([rows.tobytes(), *(jobs.tobytes() for _, _, jobs in groups)])

    counts = [
        len(step.reductions) * chunks if isinstance(step, Pass) else plan.entries
        for step in steps.values()
    ]
    workspace = gpu.workspace(len(tables) + slot_bytes + 8 * max(counts, default=0))
    start = workspace.address
    slots = start + len(tables)
    partials = slots + slot_bytes

    def launch(program: Program, blocks: int, *arguments: int) -> Launches:
        return [(gpu.load(program), blocks, (start, slots, *arguments))] if blocks else []

    def launches_of(index: int, step: Pass | Total) -> Launches:
        if isinstance(step, Total):
            return launch(programs.folds[index], 1, partials, plan.entries)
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


def _jobs(
    lengths: NDArray[np.int64], variants: NDArray[np.int64]
) -> Iterator[tuple[int, int, NDArray[np.int64]]]:
    """Each variant in use, its number of blocks, and its entries' first blocks and indices."""
    for variant in np.unique(variants[lengths > 0]):
        indices = np.flatnonzero((variants == variant) & (lengths > 0))
        ends = np.cumsum(lengths[indices])
        yield int(variant), int(ends[-1]), np.stack([ends - lengths[indices], indices], axis=1)
